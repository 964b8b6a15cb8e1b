#include "collector/capture/tasks.h"

enum {
    /* Above every real tid. */
    FIRST_UNPLACED_TID = 1 << 22,
    /* Of the waits that are long enough for a look, one in so many may be brief and unreported. */
    RARE_WAITS = 16,
    MOST_WAIT_CREDIT = 4 * RARE_WAITS,
};

#define YOUTH (10 * MILLISECOND)
/* Shorter waits get no look even in a hurry, and longer ones get theirs without. But a process with
 * no agent is known only by looks, so none of its waits may go by. */
#define BRIEF_WAIT_LEAST (1500 * MICROSECOND)
#define BRIEF_WAIT_MOST (UNHURRIED_PASS + 2 * MILLISECOND)

static void publish_process(struct tasks *tasks, const struct live_process *process)
{
    feed_add(tasks->feed, ITEM_PROCESS, process->id, 0)->process_entry = process->entry;
}

static void publish_thread(struct tasks *tasks, const struct live_thread *thread)
{
    struct item *item = feed_add(tasks->feed, ITEM_THREAD, thread->process->id, 0);

    item->thread = thread->ids.thread;
    item->thread_entry = thread->entry;
}

void tasks_free(struct tasks *tasks)
{
    tasks->agentless.warn = NULL; /* any process that is left never ran */
    while (tasks->processes.count)
        tasks_remove_process(tasks, 0);
    vec_free(&tasks->processes);
    vec_free(&tasks->restless);
    map_free(&tasks->by_pid);
    map_free(&tasks->by_tid);
    map_free(&tasks->agentless.warned);
}

struct live_process *tasks_find_process(const struct tasks *tasks, pid_t pid)
{
    return map_get_pointer(&tasks->by_pid, (uint64_t)pid, 0);
}

static struct live_thread *add_thread(struct tasks *tasks, struct live_process *process, pid_t tid,
                                      int64_t time)
{
    struct live_thread *thread = memory_new(1, sizeof(*thread));
    struct proc_entry seen;

    thread->ids = (struct traced_thread){
        ++tasks->thread_count, process->id, process->entry.pid, tid, tid, NULL};
    thread->entry = (struct thread){time, TIME_UNKNOWN, tid, process->id, process->entry.name};
    thread->process = process;
    thread->files = (struct proc_thread){process->entry.pid, tid, .keeps_files = true};
    thread->polled =
        (struct polled_thread){.is_newborn = tasks_is_polled(process), .last.time = time};
    if (!tasks->kernel_reports && !tasks_is_polled(process) && proc_read(tid, &seen))
        thread->entry.name = strtab_intern(&tasks->feed->strings, seen.name);
    vec_push(&process->threads, thread);
    process->running_threads++;
    map_put_pointer(&tasks->by_tid, process->id, (uint64_t)tid, thread);
    publish_thread(tasks, thread);
    return thread;
}

struct live_process *tasks_add_process(struct tasks *tasks, pid_t pid, struct live_process *parent,
                                       int64_t time)
{
    struct live_process *earlier = tasks_find_process(tasks, pid);
    struct live_process *process = memory_new(1, sizeof(*process));

    if (earlier)
        tasks_end_process(tasks, earlier, time);
    tasks->hurried_until = MAX(tasks->hurried_until, time + YOUTH); /* it may soon be over */
    process->id = ++tasks->process_count;
    process->entry = (struct process){.start = time, .end = TIME_UNKNOWN, .pid = pid};
    if (parent) {
        process->entry.parent = parent->id;
        process->entry.name = parent->entry.name;
        process->entry.flags = parent->entry.flags & (PROCESS_HAS_AGENT | PROCESS_POLLED);
    }
    process->entry.flags |= tasks->common_flags;
    tasks->has_polled |= tasks_is_polled(process);
    vec_push(&tasks->processes, process);
    map_put_pointer(&tasks->by_pid, (uint64_t)pid, 0, process);
    publish_process(tasks, process);
    if (parent)
        feed_add(tasks->feed, ITEM_FORK, process->id, time)->parent = parent->id;
    add_thread(tasks, process, pid, time);
    return process;
}

struct live_thread *tasks_thread(struct tasks *tasks, struct live_process *process, pid_t tid,
                                 int64_t time)
{
    struct live_thread *thread = map_get_pointer(&tasks->by_tid, process->id, (uint64_t)tid);

    return thread ? thread : add_thread(tasks, process, tid, time);
}

struct live_thread *tasks_add_thread(struct tasks *tasks, struct live_process *process, pid_t tid,
                                     int64_t time)
{
    struct live_thread *earlier = map_get_pointer(&tasks->by_tid, process->id, (uint64_t)tid);

    if (earlier && earlier->entry.end == TIME_UNKNOWN)
        tasks_set_thread_end(tasks, earlier, time);
    return add_thread(tasks, process, tid, time);
}

pid_t tasks_translate_tid(struct tasks *tasks, struct live_process *process, pid_t own_tid,
                          int64_t time)
{
    pid_t tid = proc_find_thread(process->entry.pid, own_tid);
    size_t candidates = 0;

    if (tid)
        return tid;
    /* It has exited. The kernel's records may leave only one thread that it can have been. */
    vec_each (thread, &process->threads) {
        const struct thread *entry = &(*thread)->entry;
        bool taken = (*thread)->speaks && (*thread)->ids.own_tid != own_tid;

        if (!taken && entry->tid != process->entry.pid && entry->start <= time &&
            (entry->end == TIME_UNKNOWN ? !proc_read(entry->tid, &(struct proc_entry){0})
                                        : entry->end >= time)) {
            tid = entry->tid;
            candidates++;
        }
    }
    return candidates == 1 ? tid : FIRST_UNPLACED_TID + tasks->unplaced_threads++;
}

void tasks_begin_program(struct tasks *tasks, struct live_process *process, const char *text,
                         int64_t time)
{
    struct live_thread *leader = tasks_thread(tasks, process, process->entry.pid, time);
    uint32_t name = strtab_intern(&tasks->feed->strings, text);

    vec_push(&process->programs, (struct program){.start = time, .name = name});
    feed_add(tasks->feed, ITEM_EXEC, process->id, time);
    process->unreadable = false;
    process->entry.flags &= PROCESS_ATTACHED | PROCESS_POLLED;
    leader->named = false;
    tasks_set_thread_end(tasks, leader, TIME_UNKNOWN); /* another thread's exec took its tid */
    tasks_name_process(tasks, process, name, false);
    tasks_name_thread(tasks, leader, name, false);
}

void tasks_note_agent(struct tasks *tasks, struct live_process *process, int64_t time)
{
    size_t index = process->programs.count;

    while (index && process->programs.items[index - 1].start > time)
        index--;
    if (index)
        process->programs.items[index - 1].greeted = true;
    if (index == process->programs.count) {
        process->entry.flags |= PROCESS_HAS_AGENT;
        publish_process(tasks, process);
    }
}

void tasks_name_process(struct tasks *tasks, struct live_process *process, uint32_t name,
                        bool by_program)
{
    if (!name || (!by_program && (process->entry.flags & PROCESS_NAMED)))
        return;
    process->entry.name = name;
    process->entry.flags |= by_program ? PROCESS_NAMED : 0;
    publish_process(tasks, process);
}

void tasks_name_thread(struct tasks *tasks, struct live_thread *thread, uint32_t name,
                       bool by_program)
{
    if (!name || (!by_program && thread->named))
        return;
    thread->named = by_program;
    if (thread->entry.name != name) {
        thread->entry.name = name;
        publish_thread(tasks, thread);
    }
}

void tasks_poll(struct tasks *tasks, struct live_process *process)
{
    tasks->has_polled = true;
    process->entry.flags |= PROCESS_POLLED;
    publish_process(tasks, process);
    tasks_forget_states(tasks, process);
}

void tasks_hurry(struct tasks *tasks)
{
    tasks->hurried_until = tasks->feed->now.time + HURRY_SPAN;
}

void tasks_hurry_once(struct tasks *tasks)
{
    tasks->hurried_until = MAX(tasks->hurried_until, tasks->feed->now.time + 1);
}

void tasks_note_unreported_wait(struct tasks *tasks, const struct live_thread *thread)
{
    if (tasks->wait_credit < RARE_WAITS || !thread->process->agent)
        tasks_hurry(tasks);
    tasks->wait_credit = MAX(tasks->wait_credit - RARE_WAITS, 0);
}

void tasks_forget_states(struct tasks *tasks, struct live_process *process)
{
    vec_each (thread, &process->threads) {
        (*thread)->state = THREAD_UNKNOWN;
        tasks_stir(tasks, *thread);
    }
}

static void end_sleep(struct tasks *tasks, struct live_thread *thread, int64_t time)
{
    int64_t length = time - thread->state_since;

    thread->ran = 0;
    thread->process->last_sleep = MAX(thread->process->last_sleep, thread->state_since);
    if (length < BRIEF_WAIT_LEAST)
        return;
    tasks->wait_credit = MIN(tasks->wait_credit + 1, MOST_WAIT_CREDIT);
    if (length <= BRIEF_WAIT_MOST)
        thread->look.last_brief_end = time;
    if ((length <= BRIEF_WAIT_MOST || !thread->process->agent) && !thread->look.brief_end)
        thread->look.brief_end = time;
}

static void end_turn(struct turns *turns, struct live_thread *thread, int64_t time)
{
    turns->count++;
    turns->time += time - thread->state_since;
    thread->ran += time - thread->state_since;
    if (thread->ran >= LONG_RUN)
        turns->last_long = time;
}

void tasks_set_state(struct tasks *tasks, struct live_thread *thread, enum thread_state state,
                     int64_t time, uint16_t cpu)
{
    if (thread->state == THREAD_BLOCKED)
        end_sleep(tasks, thread, time);
    else if (thread->state == THREAD_RUNNING)
        end_turn(&tasks->turns, thread, time);
    tasks_stir(tasks, thread);
    thread->state = state;
    thread->state_since = time;
    vec_push(&tasks->feed->batch->switches,
             (struct state_change){time, thread->ids.thread, (uint8_t)state, cpu});
}

void tasks_set_thread_end(struct tasks *tasks, struct live_thread *thread, int64_t time)
{
    struct live_process *process = thread->process;

    if (thread->entry.end == time)
        return;
    process->running_threads += time == TIME_UNKNOWN;
    process->running_threads -= thread->entry.end == TIME_UNKNOWN;
    thread->entry.end = time;
    proc_thread_close(&thread->files);
    publish_thread(tasks, thread);

    int64_t end = process->running_threads ? TIME_UNKNOWN : time;

    if (process->entry.end != end) {
        process->entry.end = end;
        publish_process(tasks, process);
    }
}

void tasks_end_process(struct tasks *tasks, struct live_process *process, int64_t time)
{
    process->gone = true;
    vec_each (thread, &process->threads) {
        if ((*thread)->entry.end == TIME_UNKNOWN)
            tasks_set_thread_end(tasks, *thread, time);
    }
}

void tasks_remove_thread(struct tasks *tasks, struct live_process *process, size_t index)
{
    struct live_thread *thread = process->threads.items[index];

    if (map_get_pointer(&tasks->by_tid, process->id, (uint64_t)thread->entry.tid) == thread)
        map_take(&tasks->by_tid, process->id, (uint64_t)thread->entry.tid);
    process->threads.items[index] = process->threads.items[--process->threads.count];
    for (size_t i = tasks->restless.count; thread->is_restless && i--;) {
        if (tasks->restless.items[i] == thread) {
            vec_remove(&tasks->restless, i);
            break;
        }
    }
    proc_thread_close(&thread->files);
    vec_free(&thread->windows);
    polled_free(&thread->polled);
    free(thread);
}

void tasks_remove_process(struct tasks *tasks, size_t index)
{
    struct live_process *process = tasks->processes.items[index];

    agentless_release(tasks, process);
    feed_add(tasks->feed, ITEM_RELEASE, process->id, 0);
    if (tasks_find_process(tasks, process->entry.pid) == process)
        map_take(&tasks->by_pid, (uint64_t)process->entry.pid, 0);
    while (process->threads.count)
        tasks_remove_thread(tasks, process, 0);
    tasks->processes.items[index] = tasks->processes.items[--tasks->processes.count];
    vec_free(&process->threads);
    vec_free(&process->programs);
    free(process);
}
