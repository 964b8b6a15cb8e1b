#include "collector/capture/drain.h"

#include "collector/capture/objects.h"

enum {
    STEP_EVENTS = 2048,
    /* A ring's share of a pass, after which the others have their turn. */
    STEPS_A_PASS = 16,
    LAST_STEPS = RING_BLOCKS * BLOCK_SLOTS / STEP_EVENTS * 2,
    /* A process that claims more live threads is lying, and the rest are taken for its first. */
    MAX_THREADS = 4 * ARENA_RINGS,
    /* Each reads /proc, so a process that fakes thread after thread could hold up a pass. */
    MAX_TRANSLATIONS_A_PASS = 1024,
};

static int64_t time_of(const struct feed *feed, uint64_t ticks, int64_t earliest)
{
    int64_t time = clock_map_time(&feed->clock, MIN(ticks, feed->now.ticks));

    return MAX(time, earliest);
}

static struct live_thread *owner(struct agents *agents, struct live_process *process,
                                 const struct ring_cursor *cursor, int64_t time)
{
    return tasks_thread(agents->tasks, process, cursor->tid ? cursor->tid : process->entry.pid,
                        time);
}

static struct live_thread *begin_thread(struct agents *agents, struct live_process *process,
                                        struct ring_cursor *cursor, const struct event *event)
{
    struct tasks *tasks = agents->tasks;
    int64_t time = time_of(agents->feed, (uint64_t)event->time, 0);
    pid_t own_tid = (pid_t)(event->id & INT32_MAX);
    bool in_namespace = process->agent->own_pid != process->entry.pid;

    if (own_tid == process->agent->own_pid || process->threads.count >= MAX_THREADS ||
        (in_namespace && process->agent->translations++ >= MAX_TRANSLATIONS_A_PASS))
        cursor->tid = process->entry.pid;
    else if (in_namespace)
        cursor->tid = tasks_translate_tid(tasks, process, own_tid, time);
    else
        cursor->tid = own_tid;

    uint32_t known = tasks->thread_count;
    struct live_thread *thread = owner(agents, process, cursor, time);

    if (tasks_is_polled(process) && tasks->thread_count != known)
        tasks_infer_creator(tasks, thread, process);
    thread->ids.own_tid = own_tid;
    thread->speaks = true;
    /* A thread's destructors may emit events after it has given up its ring. */
    if (!tasks->kernel_reports && !process->gone)
        tasks_set_thread_end(tasks, thread, TIME_UNKNOWN);
    return thread;
}

/* These leave `last_event` alone, as a tap may stamp a message with the time of an earlier write.
 */
static void take_wait_event(struct agents *agents, struct live_thread *thread, struct event *event)
{
    event->time = time_of(agents->feed, (uint64_t)event->time, 0);
    if (event->time >= agents->paused && event->time < agents->resumed)
        return;

    int64_t start = MIN(time_of(agents->feed, event->id, 0), event->time);

    objects_take_event(agents->objects, thread, event, start);
    if (tasks_is_polled(thread->process))
        polled_take_event(thread, event->kind, start, event->time);
}

/* Returns whether the event belongs in the recording's stream. */
static bool take_event(struct agents *agents, struct live_thread *thread, struct event *event)
{
    uint64_t ticks = (uint64_t)event->time;

    if (event->kind >= EVENT_READ && event->kind <= EVENT_WAKE) {
        take_wait_event(agents, thread, event);
        return false;
    }
    tasks_stir(agents->tasks, thread);
    event->thread = thread->ids.thread;
    event->time = thread->last_event = time_of(agents->feed, ticks, thread->last_event);
    switch (event->kind) {
    case EVENT_THREAD_NAME:
        tasks_name_thread(agents->tasks, thread, event->name, true);
        return false;
    case EVENT_PROCESS_NAME:
        tasks_name_process(agents->tasks, thread->process, event->name, true);
        return false;
    case EVENT_THREAD_END:
        windows_end_thread(agents->windows, thread);
        if (!agents->tasks->kernel_reports && thread->ids.tid != thread->ids.pid)
            tasks_set_thread_end(agents->tasks, thread, event->time);
        return false;
    case EVENT_STACK:
        thread->sent_stack = true;
        return true;
    case EVENT_CAVEAT:
    case EVENT_CONNECTION:
    case EVENT_STACK_DATA:
        return true;
    default:
        break;
    }
    if (event->time >= agents->paused && event->time < agents->resumed)
        return false;
    if (event->kind == EVENT_LOST) {
        event->aux[0] = (uint64_t)time_of(agents->feed, event->aux[0], event->time);
        agents->lost_events += event->id;
    } else {
        agents->events++;
    }
    if (tasks_is_polled(thread->process))
        polled_take_event(thread, event->kind, event->time, event->time);
    if (event->time >= thread->look.last_brief_end)
        tasks_hurry_for_window(agents->tasks, thread);
    windows_take_event(agents->windows, thread, event, MIN(ticks, agents->feed->now.ticks));
    return true;
}

/* Reads into the end of the batch's events, and keeps there those that belong. Returns whether the
 * ring may hold more. */
static bool step(struct agents *agents, struct live_process *process, size_t ring, bool last)
{
    struct feed *feed = agents->feed;
    struct ring_reader *reader = &process->agent->reader;
    struct ring_cursor *cursor = &reader->rings.items[ring];
    struct live_thread *thread = NULL;

    vec_reserve(&feed->batch->events, feed->batch->events.count + STEP_EVENTS);

    struct event *events = feed->batch->events.items + feed->batch->events.count;
    size_t count = ring_read(reader, ring, feed->now.ticks, last, events, STEP_EVENTS);
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        if (events[i].kind == EVENT_THREAD_BEGIN) {
            thread = begin_thread(agents, process, cursor, &events[i]);
            continue;
        }
        if (!thread)
            thread = owner(agents, process, cursor, feed->now.time);
        if (take_event(agents, thread, &events[i]) && kept++ != i)
            events[kept - 1] = events[i];
    }
    feed->batch->events.count += kept;
    return STEP_EVENTS - count < RING_READ_MIN_ROOM;
}

static void drain_ringless(struct agents *agents, struct live_process *process)
{
    struct event event;

    if (ring_read_ringless(&process->agent->reader, &event) &&
        take_event(agents, owner(agents, process, &(struct ring_cursor){0}, 0), &event))
        vec_push(&agents->feed->batch->events, event);
}

void drain_agent(struct agents *agents, struct live_process *process, bool last)
{
    struct feed *feed = agents->feed;
    size_t rings = ring_reader_count(&process->agent->reader);

    process->agent->translations = 0;
    /* While the writing thread is far behind, the rings fill, and the agents count what they drop.
     */
    for (size_t ring = 0; ring < rings && (last || !feed->congested); ring++) {
        int steps = last ? LAST_STEPS : STEPS_A_PASS;

        if (ring_is_quiet(&process->agent->reader, ring))
            continue;
        while (steps && step(agents, process, ring, last)) {
            feed_submit_if_due(feed);
            steps--;
        }
        agents->behind |= !steps;
    }
    agents->behind |= feed->congested;
    drain_ringless(agents, process);
    windows_settle(agents->windows, process);
}

void drain_note_exec(struct agents *agents, struct live_process *process, int64_t time)
{
    struct live_thread *leader = tasks_thread(agents->tasks, process, process->entry.pid, time);

    leader->last_event = MAX(leader->last_event, time);
    vec_push(&agents->feed->batch->events, (struct event){.kind = EVENT_EXEC,
                                                          .time = leader->last_event,
                                                          .thread = leader->ids.thread});
}
