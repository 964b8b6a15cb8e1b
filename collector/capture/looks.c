#include "collector/capture/looks.h"

#include <errno.h>

#include "collector/capture/blocked_call.h"
#include "collector/capture/guessed_call.h"

enum {
    MAX_LOOKS_A_PASS = 32,
    /* A lock may change hands while a thread waits, so it is looked at again as the wait grows. */
    LOCK_LOOK_FACTOR = 3,
    TRUSTED_STREAK = 8,
};

#define LONG_WAIT (10 * MILLISECOND)
#define PRIORITY_INTERVAL (250 * MILLISECOND)
#define RESTATE_INTERVAL SECOND
#define REPORT_DELAY (500 * MICROSECOND)
#define NEVER INT64_MAX

static void read_delay(struct objects *objects, struct live_thread *thread)
{
    struct proc_times times;

    if (proc_thread_times(&thread->files, &times) || !times.turns)
        return;
    objects_emit(objects, (struct wait_event){.kind = WAIT_EVENT_DELAY,
                                              .time = feed_time(objects->tasks->feed),
                                              .thread = thread->ids.thread,
                                              .object = (uint64_t)times.turns,
                                              .value = times.waited});
}

static void read_priority(struct objects *objects, struct live_thread *thread)
{
    struct thread_look *look = &thread->look;
    struct proc_priority priority;
    int64_t now = look->priority_read = feed_time(objects->tasks->feed);

    if (!proc_thread_priority(&thread->files, &priority) ||
        (look->priority_stated && now - look->priority_stated < RESTATE_INTERVAL &&
         priority.nice == look->priority.nice && priority.policy == look->priority.policy))
        return;
    look->priority_stated = now;
    look->priority = priority;
    objects_emit(objects, (struct wait_event){.kind = WAIT_EVENT_PRIORITY,
                                              .time = now,
                                              .thread = thread->ids.thread,
                                              .object = (uint64_t)priority.policy,
                                              .value = priority.nice});
}

/* Signals and debuggers stop all of a process's threads. One may get a CPU for that only much
 * later, but will not sleep and wake again. */
static bool may_be_stopped(const struct live_thread *thread)
{
    return thread->process->last_sleep < thread->state_since + LONG_WAIT / 2 ||
           thread->look.call.number < 0;
}

static void read_stop(struct objects *objects, struct live_thread *thread)
{
    struct proc_standing standing;

    thread->look.stop_read = objects->tasks->feed->now.time;
    if (may_be_stopped(thread) && proc_thread_standing(&thread->files, &standing) &&
        standing.is_stopped) {
        objects_emit(objects, (struct wait_event){.kind = WAIT_EVENT_STOPPED,
                                                  .time = feed_time(objects->tasks->feed),
                                                  .thread = thread->ids.thread});
    }
}

/* Returns how old the wait must be for the next look. */
static int64_t read_call(struct objects *objects, struct live_thread *thread, int64_t age)
{
    const struct feed *feed = objects->tasks->feed;
    struct blocked_call blocked = {objects, thread, .is_long = age >= LONG_WAIT};
    int64_t before = feed_time(feed);
    int failure = proc_thread_call(&thread->files, &blocked.call);

    blocked.event.time = feed_time(feed);
    if ((failure == EPERM || failure == EACCES) && blocked.is_long &&
        guessed_call_read(thread->ids.pid, thread->ids.tid, &blocked.call))
        failure = 0;
    if (failure)
        return failure == EAGAIN || blocked.is_long ? NEVER : LONG_WAIT;
    if (blocked.event.time - before > LOOK_LONGEST)
        return age;
    thread->look.call = blocked.call;
    thread->look.call_pass = feed->now.time;
    /* The agent will say which descriptor was ready, unless the wait never ends. */
    blocked.lists_watches = blocked.is_long || !thread->look.reports_polls;
    blocked_call_describe(&blocked);
    if (!blocked.is_long)
        return LONG_WAIT;
    return blocked.event.type == OBJECT_MUTEX || blocked.event.type == OBJECT_FILE
               ? age * LOCK_LOOK_FACTOR
               : NEVER;
}

/* A thread whose agent has reported all its recent waits is likely to report this one. */
static void notice_sleep(struct live_thread *thread)
{
    struct thread_look *look = &thread->look;

    look->reported_streak = look->reported > look->noticed ? look->reported_streak + 1 : 0;
    look->noticed = thread->state_since;
    look->next_age = look->reported_streak >= TRUSTED_STREAK ? LONG_WAIT : LOOK_EARLIEST;
}

static bool look_at_blocked(struct objects *objects, struct live_thread *thread, bool is_last)
{
    struct thread_look *look = &thread->look;
    int64_t age = objects->tasks->feed->now.time - thread->state_since;

    if (age < LOOK_EARLIEST)
        return false;
    if (look->noticed != thread->state_since)
        notice_sleep(thread);
    if (is_last ? look->next_age == NEVER : age < look->next_age)
        return false;
    /* This comes first, so that the call proves that the thread had not been woken yet. */
    if (!look->awaits_delay)
        read_delay(objects, thread);
    look->awaits_delay = true;
    look->next_age = read_call(objects, thread, is_last ? MAX(age, LONG_WAIT) : age);
    if (age >= LONG_WAIT && look->stop_read < thread->state_since + LONG_WAIT) {
        read_stop(objects, thread);
        read_priority(objects, thread);
    }
    return true;
}

/* Programs set their priorities as they start, so a young thread's is read more often. */
static bool is_priority_due(const struct live_thread *thread, int64_t now)
{
    int64_t read = thread->look.priority_read;

    if (thread->state == THREAD_BLOCKED && thread->state_since < read)
        return false;
    return now - read >= MIN(2 * (read - thread->entry.start), PRIORITY_INTERVAL) &&
           now - thread->entry.start >= LOOK_EARLIEST;
}

static size_t look_at(struct objects *objects, struct live_thread *thread, bool may_begin,
                      bool is_last)
{
    struct thread_look *look = &thread->look;

    if (look->awaits_delay && look->noticed != thread->state_since) {
        look->awaits_delay = false;
        read_delay(objects, thread);
    }
    if (!may_begin)
        return 0;
    if (thread->state == THREAD_BLOCKED && look_at_blocked(objects, thread, is_last))
        return 1;
    if (!is_priority_due(thread, objects->tasks->feed->now.time))
        return 0;
    read_priority(objects, thread);
    return 1;
}

/* A brief wait that its agent does not report is known only by a look. */
static void account_for_brief_wait(struct tasks *tasks, struct live_thread *thread)
{
    struct thread_look *look = &thread->look;

    tasks_hurry_for_window(tasks, thread);
    if (!look->brief_end || (look->reported < look->brief_end &&
                             tasks->feed->now.time - look->brief_end < REPORT_DELAY))
        return;
    if (look->reported < look->brief_end)
        tasks_note_unreported_wait(tasks, thread);
    look->brief_end = 0;
}

static bool can_be_looked_at(const struct live_thread *thread)
{
    return thread->entry.end == TIME_UNKNOWN && thread->state != THREAD_UNKNOWN;
}

void looks_take(struct objects *objects, bool is_last)
{
    struct tasks *tasks = objects->tasks;
    size_t looks = 0;

    vec_each (thread, &tasks->restless) {
        account_for_brief_wait(tasks, *thread);
        if (can_be_looked_at(*thread))
            looks += look_at(objects, *thread, is_last || looks < MAX_LOOKS_A_PASS, is_last);
    }
    if (looks >= MAX_LOOKS_A_PASS)
        tasks_hurry_once(tasks);
}

bool looks_are_over(const struct live_thread *thread)
{
    const struct thread_look *look = &thread->look;

    return !can_be_looked_at(thread) ||
           (thread->state == THREAD_BLOCKED && look->noticed == thread->state_since &&
            look->next_age == NEVER && look->priority_read > thread->state_since &&
            !look->brief_end);
}
