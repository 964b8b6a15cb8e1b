/* The draining thread's passes. Each reads in an order that puts every fact after what it rests on:
 * hellos and requests are gathered, the clock is read, and then the kernel's records, the hellos,
 * the rings and the requests are taken, each only up to that reading. */
#include <errno.h>

#include "collector/capture/blocked.h"
#include "collector/capture/looks.h"
#include "collector/capture/running.h"
#include "collector/capture/session.h"
#include "collector/capture/survey.h"

enum {
    /* --trace=off asks for the least disturbance. */
    QUIET_PASS_MS = 16,
    /* A quarter of what the smallest usual buffer holds. */
    MANY_RECORDS = 1024,
    SURVIVOR_POLL_MS = 10,
    WAIT_MS = 100,
    MAX_NAMED_SURVIVORS = 8,
    MAX_FINAL_PASSES = 64,
};

#define SWEEP_INTERVAL (50 * MILLISECOND)
#define SURVIVOR_GRACE (200 * MILLISECOND)
/* An exited thread is remembered for as long as its events might wait in a ring. */
#define THREAD_LINGER (2 * SECOND)

static void take_kernel_records(struct capture *capture)
{
    struct feed *feed = &capture->feed;
    struct kernel_record *last_loss = NULL;

    perf_events_read(capture->perf, feed->start_monotonic + feed->now.time, !feed->congested,
                     feed->batch, &capture->records);
    if (capture->records.count > MANY_RECORDS)
        tasks_hurry(&capture->tasks);
    vec_each (record, &capture->records) {
        record->time -= feed->start_monotonic;

        /* Ctrl-C reaches the program too. The recording ends as things stood before it. */
        if (record->time > capture->signalled &&
            (record->kind == KERNEL_EXIT || record->kind == KERNEL_SWITCH))
            continue;
        if (record->kind != KERNEL_LOST_SAMPLES) {
            tasks_take_record(&capture->tasks, record);
            continue;
        }
        if (last_loss) { /* one caveat a pass */
            record->lost.count += last_loss->lost.count;
            record->lost.since = MIN(record->lost.since, last_loss->lost.since);
        }
        last_loss = record;
    }
    if (last_loss)
        tasks_take_record(&capture->tasks, last_loss);
    agentless_look_at_newcomers(&capture->tasks);
}

static void sweep_threads(struct capture *capture, struct live_process *process)
{
    for (size_t index = process->threads.count; index--;) {
        struct live_thread *thread = process->threads.items[index];

        if (thread->entry.end == TIME_UNKNOWN || thread->entry.end > capture->swept)
            continue;
        windows_end_thread(&capture->windows, thread);
        if (capture->feed.now.time - thread->entry.end > THREAD_LINGER &&
            thread->ids.tid != thread->ids.pid)
            tasks_remove_thread(&capture->tasks, process, index);
    }
}

static bool is_gone(const struct live_process *process)
{
    return kill(process->entry.pid, 0) != 0 && errno == ESRCH;
}

/* Those that only their agents told of, as when a subreaper took one at its birth. */
static void follow_strays(struct capture *capture)
{
    vec_each (process, &capture->tasks.processes) {
        vec_each (thread, &(*process)->threads) {
            if ((*thread)->speaks && !tasks_is_polled(*process) &&
                (*thread)->state == THREAD_UNKNOWN && (*thread)->entry.end == TIME_UNKNOWN)
                perf_events_follow(capture->perf, (*thread)->ids.pid, (*thread)->ids.tid);
        }
    }
}

/* A process is let go one sweep after it is found gone, when its last hello has surely been read.
 */
static void sweep(struct capture *capture)
{
    struct tasks *tasks = &capture->tasks;

    for (size_t index = tasks->processes.count; index--;) {
        struct live_process *process = tasks->processes.items[index];

        if (process->gone) {
            agents_dismiss(&capture->agents, process, true);
            tasks_remove_process(tasks, index);
        } else if (is_gone(process)) {
            tasks_end_process(tasks, process, capture->feed.now.time);
        } else if (!capture->agents.behind) {
            sweep_threads(capture, process);
        }
    }
    if (capture->perf && !perf_events_are_inherited(capture->perf))
        follow_strays(capture);
    agentless_sweep(tasks);
    capture->swept = capture->feed.now.time;
}

static void check_triggers(struct capture *capture)
{
    vec_each (process, &capture->tasks.processes) {
        vec_each (thread, &(*process)->threads)
            windows_check_triggers(&capture->windows, *thread);
    }
}

/* Reads from /proc what perf events do not tell. */
static void read_outside(struct capture *capture)
{
    bool is_due = !capture_is_paused(capture) && polls_are_due(&capture->polls);
    int64_t begun = is_due ? proc_own_cpu_time() : 0;

    capture->polls.is_fresh = is_due;
    if (is_due || (!capture->options->command && !capture->tasks.has_polled))
        census_list(&capture->census);
    if (is_due)
        polls_read(&capture->polls, begun);
}

static void take_outside(struct capture *capture)
{
    if (capture->tasks.has_polled)
        polls_take(&capture->polls);
    census_take(&capture->census);
    if (!capture->options->command)
        capture->launch.exited = attach_has_ended(&capture->attachment);
}

static void pass(struct capture *capture, int timeout_ms)
{
    struct feed *feed = &capture->feed;
    const struct tracer *tracer = capture->windows.tracer;
    int64_t before = feed->now.time;

    if (tracer && tracer->wait && timeout_ms &&
        tracer->wait(capture->windows.tracer_state, timeout_ms * MILLISECOND))
        timeout_ms = 0;
    listener_poll(&capture->listener, timeout_ms);
    agents_gather_requests(&capture->agents);
    read_outside(capture);
    feed_tick(feed);
    if (launch_poll(&capture->launch, 0) && !capture->stopping) {
        capture->stopping = true;
        capture->signalled = before;
    }
    if (capture->launch.continued)
        capture->agents.continued = feed_time(feed);
    capture->launch.continued = false;
    if (capture->perf)
        take_kernel_records(capture);
    agents_welcome(&capture->agents);
    agents_serve_requests(&capture->agents);
    agents_drain(&capture->agents);
    take_outside(capture);
    objects_poll(&capture->objects);
    if (!capture->agents.behind)
        feed->whole_until = feed->now.time;
    if (tracer && tracer->poll)
        tracer->poll(capture->windows.tracer_state, feed->now.ticks);
}

/* Each wake-up takes a CPU from the program, so passes are frequent only while that shows more. */
static int rest_ms(const struct capture *capture)
{
    const struct tasks *tasks = &capture->tasks;

    if (capture->agents.behind && !capture->feed.congested)
        return 0;
    if (capture->options->trace.mode == TRACE_OFF || capture_is_paused(capture))
        return QUIET_PASS_MS;

    bool can_wait = capture->perf && perf_events_are_inherited(capture->perf) &&
                    !tasks->has_polled && !tasks->tracer &&
                    capture->feed.now.time >= tasks->hurried_until;

    return (int)((can_wait ? UNHURRIED_PASS : HURRIED_PASS) / MILLISECOND);
}

static void look_at_restless(struct capture *capture)
{
    struct tasks *tasks = &capture->tasks;
    size_t kept = 0;

    looks_take(&capture->objects, false);
    blocked_read_due(tasks);
    vec_each (thread, &tasks->restless) {
        (*thread)->is_restless = !looks_are_over(*thread) || !blocked_is_over(*thread);
        if ((*thread)->is_restless)
            tasks->restless.items[kept++] = *thread;
    }
    tasks->restless.count = kept;
}

bool capture_step(struct capture *capture)
{
    struct feed *feed = &capture->feed;
    int64_t duration = capture->options->duration;

    pass(capture, rest_ms(capture));
    capture->stopping |=
        duration && feed->now.time - capture->begun >= duration && !capture->launch.exited;
    if (capture->stopping || capture->launch.exited)
        return false;
    if (!capture_is_paused(capture))
        storms_watch(&capture->storms);
    if (!capture->agents.behind && !capture_is_paused(capture)) {
        if (capture->polls.is_fresh)
            running_read_due(&capture->tasks, &capture->census);
        /* Between rounds of polls, a thread may have gone on to another wait. */
        if (capture->perf || capture->polls.is_fresh || !capture->tasks.has_polled)
            look_at_restless(capture);
        if (capture->options->trigger_count)
            check_triggers(capture);
    }
    if (feed->now.time - capture->swept >= SWEEP_INTERVAL)
        sweep(capture);
    feed_submit_if_due(feed);
    return recorder_state(capture->recorder) == SINK_TAKEN && !memory_is_low();
}

static void note_pause(struct capture *capture)
{
    feed_caveat(&capture->feed,
                (struct stored_caveat){capture->agents.paused, capture->feed.now.time,
                                       .kind = STORED_CAVEAT_GAP},
                "the recording was paused");
}

/* Helpers usually exit when they caveat that the command has, so they get a moment to. */
static proc_list await_descendants(struct capture *capture)
{
    int64_t deadline = feed_time(&capture->feed) + SURVIVOR_GRACE;
    proc_list running = {0};

    while (launch_has_children() && !capture->stopping) {
        vec_free(&running);
        running = proc_descendants(&capture->launch.strangers);
        if (!running.count || capture->feed.now.time >= deadline)
            return running;
        pass(capture, SURVIVOR_POLL_MS);
    }
    running.count = 0;
    return running;
}

static void name_survivors(struct capture *capture)
{
    proc_list survivors = await_descendants(capture);
    struct error line = {"the command has exited, and these are still running, unrecorded:"};

    for (size_t i = 0; i < MIN(survivors.count, MAX_NAMED_SURVIVORS); i++) {
        error_format(&line, "%s%s %s (pid %d)", line.text, i ? "," : "", survivors.items[i].name,
                     survivors.items[i].pid);
    }
    if (survivors.count > MAX_NAMED_SURVIVORS)
        error_format(&line, "%s and %zu more", line.text, survivors.count - MAX_NAMED_SURVIVORS);
    if (survivors.count)
        capture_warn(capture, line.text);
    vec_free(&survivors);
}

/* Takes what the agents wrote before their switches went off, and the hellos still on their way. */
static void take_the_rest(struct capture *capture)
{
    struct tasks *tasks = &capture->tasks;
    const struct tracer *tracer = capture->windows.tracer;
    uint32_t known;
    int passes = 0;

    do {
        known = tasks->process_count + (uint32_t)capture->agents.by_process.count;
        agents_set_switches(&capture->agents, false);
        pass(capture, 0);
    } while (known != tasks->process_count + capture->agents.by_process.count &&
             ++passes < MAX_FINAL_PASSES);
    agents_set_switches(&capture->agents, false);
    feed_tick(&capture->feed);
    vec_each (process, &tasks->processes) {
        if (capture->signalled == INT64_MAX && is_gone(*process))
            tasks_end_process(tasks, *process, capture->feed.now.time);
        agents_dismiss(&capture->agents, *process, (*process)->gone);
    }
    agents_finish(&capture->agents);
    if (tracer && tracer->finish)
        tracer->finish(capture->windows.tracer_state);
    while (tasks->processes.count)
        tasks_remove_process(tasks, 0);
}

bool capture_finish(struct capture *capture, struct error *error)
{
    struct feed *feed = &capture->feed;

    running_finish(&capture->tasks);
    storms_resume_sampling(&capture->storms);
    if (capture->launch.exited && !capture->stopping && capture->options->command)
        name_survivors(capture);
    if (!capture_is_paused(capture)) {
        looks_take(&capture->objects, true);
        survey_finish(&capture->objects);
        blocked_read_all(&capture->tasks);
    }
    take_the_rest(capture);
    if (capture_is_paused(capture))
        note_pause(capture);
    perf_events_close(capture->perf);
    capture->perf = NULL;
    listener_hang_up(&capture->listener);
    feed->whole_until = feed->now.time;
    feed_submit(feed);
    return recorder_finish(capture->recorder, feed->now.time, error);
}

int capture_wait(struct capture *capture)
{
    int64_t duration = capture->options->duration;

    if (!capture->options->command)
        return 0;
    while (!capture->stopping && !capture->launch.exited) {
        capture->stopping = launch_poll(&capture->launch, WAIT_MS) ||
                            (duration && feed_time(&capture->feed) >= duration);
    }
    if (capture->stopping)
        launch_terminate(&capture->launch);
    return capture->launch.status;
}

void capture_stop(struct capture *capture)
{
    capture->stopping = true;
}

bool capture_is_paused(const struct capture *capture)
{
    return capture->agents.resumed == INT64_MAX;
}

static void pause_tracer(const struct windows *windows, bool paused)
{
    if (windows->tracer && windows->tracer->set_paused)
        windows->tracer->set_paused(windows->tracer_state, paused);
}

void capture_set_paused(struct capture *capture, bool paused)
{
    struct agents *agents = &capture->agents;

    if (paused == capture_is_paused(capture))
        return;
    if (!paused) {
        pass(capture, 0);
        note_pause(capture);
        agents->resumed = capture->feed.now.time;
        pause_tracer(&capture->windows, false);
    }
    agents_set_switches(agents, !paused);
    storms_resume_sampling(&capture->storms);
    if (capture->perf)
        perf_events_set_paused(capture->perf, paused);
    if (paused) {
        pass(capture, 0);
        agents_set_switches(agents, false); /* of those that the pass welcomed */
        agents->paused = capture->feed.now.time;
        agents->resumed = INT64_MAX;
    }
    vec_each (process, &capture->tasks.processes) {
        vec_each (thread, &(*process)->threads)
            windows_abandon(&capture->windows, *thread, capture->feed.now.ticks);
        tasks_forget_states(&capture->tasks, *process);
    }
    if (paused)
        pause_tracer(&capture->windows, true);
    else
        census_read_states(&capture->census);
}

struct capture_totals capture_totals(const struct capture *capture)
{
    return (struct capture_totals){
        .time = capture->feed.now.time,
        .events = capture->agents.events,
        .lost_events = capture->agents.lost_events,
        .samples = capture->tasks.samples,
        .processes = capture->tasks.process_count,
    };
}

pid_t capture_pid(const struct capture *capture)
{
    return capture->options->command ? capture->launch.pid : capture->attachment.target.pid;
}

bool capture_follows(const struct capture *capture, pid_t pid)
{
    return tasks_find_process(&capture->tasks, pid);
}

void capture_each_open_call(const struct capture *capture,
                            void (*visit)(void *context, const struct open_call *), void *context)
{
    const struct strtab *strings = &capture->feed.strings;

    vec_each (process, &capture->tasks.processes) {
        vec_each (thread, &(*process)->threads) {
            vec_each (window, &(*thread)->windows) {
                struct open_call call = {
                    .name = strtab_text(strings, window->name),
                    .process_name = strtab_text(strings, (*process)->entry.name),
                    .pid = (*thread)->ids.pid,
                    .tid = (*thread)->ids.tid,
                    .duration = capture->feed.now.time - window->start,
                };

                if (window->kind == EVENT_CALL_BEGIN && (*thread)->entry.end == TIME_UNKNOWN)
                    visit(context, &call);
            }
        }
    }
}

void capture_after_flush(struct capture *capture, void (*job)(struct recorder *, void *data),
                         void *data)
{
    struct item *item = feed_add(&capture->feed, ITEM_JOB, 0, capture->feed.now.time);

    item->job.run = job;
    item->job.data = data;
    item->job.after_flush = true;
    capture->feed.urgent = true;
}
