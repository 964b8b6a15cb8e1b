#include "collector/capture/blocked.h"

#include <errno.h>
#include <sys/uio.h>

#include "collector/capture/blocked_call.h"
#include "collector/capture/refusal.h"

enum {
    STACK_SIZE = 128 * 1024,
    /* Of threads outside windows; those inside come first and are not limited. */
    MAX_BYSTANDERS_A_PASS = 16,
};

/* Hurried passes read the stack of a thread that is blocked in a window so long. */
#define SLOW_WINDOW (2 * MILLISECOND)
#define WINDOW_AGE (SLOW_WINDOW - HURRIED_PASS)
/* Long enough to matter on any path, though no call is open. */
#define LONG_SLEEP (10 * MILLISECOND)

/* What lies above a thread's stack is often readable too. */
static size_t size_from(struct live_thread *thread, uint64_t stack_pointer)
{
    if (!thread->stack_end)
        thread->stack_end = proc_thread_stack_end(&thread->files) ?: UINT64_MAX;
    return MIN(thread->stack_end - stack_pointer - 1, STACK_SIZE - 1) + 1;
}

/* Returns 0 or an errno, which is EAGAIN if the thread did not hold still. */
static int copy_stack(struct live_thread *thread, int64_t pass, int16_t *syscall,
                      struct stack_copy *copy)
{
    struct proc_call before = thread->look.call;
    struct proc_call after;
    int failure = thread->look.call_pass == pass ? 0 : proc_thread_call(&thread->files, &before);

    if (failure)
        return failure;

    struct iovec here = {(void *)copy->bytes, size_from(thread, before.stack_pointer)};
    struct iovec there = {(void *)before.stack_pointer, here.iov_len};
    ssize_t size = process_vm_readv(thread->ids.tid, &here, 1, &there, 1, 0);

    if (size < 0)
        return errno;
    copy->size = (size_t)size;
    copy->registers[UNWIND_RIP] = before.program_counter;
    copy->registers[UNWIND_RSP] = before.stack_pointer;
    copy->known = 1u << UNWIND_RIP | 1u << UNWIND_RSP;
    *syscall = blocked_call_number(thread, &before);
    failure = proc_thread_call(&thread->files, &after);
    return failure || memcmp(&before, &after, sizeof(before)) == 0 ? failure : EAGAIN;
}

static void note_refusal(struct tasks *tasks, struct live_process *process)
{
    /* The same is said of a process that is exiting. */
    if (proc_lacks_memory(process->entry.pid))
        return;

    char *text = memory_format("the stacks of its blocked threads cannot be read: %s",
                               refusal_describe(refusal_of(process->entry.pid)));

    process->unreadable = true;
    feed_say(tasks->feed, process->id, text);
    free(text);
}

static void read_stack(struct tasks *tasks, struct live_thread *thread)
{
    static uint8_t bytes[STACK_SIZE];
    struct stack_copy copy = {.bytes = bytes};
    int16_t syscall = SYSCALL_NONE;
    int64_t time = feed_time(tasks->feed);
    int failure = copy_stack(thread, tasks->feed->now.time, &syscall, &copy);

    thread->stack_time = time;
    if (failure == EPERM || failure == EACCES)
        note_refusal(tasks, thread->process);
    if (failure)
        return;

    struct stack_copy *kept = batch_allocate(tasks->feed->batch, sizeof(*kept) + copy.size);

    *kept = copy;
    kept->bytes = memcpy(kept + 1, bytes, copy.size);
    tasks_add_stack(tasks, thread, kept,
                    (struct sample){time, .syscall = syscall, .state = THREAD_BLOCKED});
}

static bool is_readable(const struct live_thread *thread)
{
    return thread->entry.end == TIME_UNKNOWN && !thread->process->unreadable &&
           (thread->state == THREAD_BLOCKED || thread->state == THREAD_UNKNOWN);
}

/* How long a thread outside any window must have slept to be worth a look. One that takes part in
 * IPC may be what a slow call waits for. */
static int64_t patience(const struct live_thread *thread, int64_t oldest_call_age)
{
    return thread->last_event && oldest_call_age >= SLOW_WINDOW ? WINDOW_AGE : LONG_SLEEP;
}

static bool is_due(const struct live_thread *thread, int64_t now, int64_t oldest_call_age)
{
    bool in_window = thread->windows.count && now - thread->windows.items[0].start >= WINDOW_AGE;
    int64_t wait = in_window ? 0 : patience(thread, oldest_call_age);

    if (thread->state == THREAD_BLOCKED)
        return thread->stack_time < thread->state_since && now - thread->state_since >= wait;

    /* Without switches, silence stands for sleep, and the looks grow rarer as it lasts. */
    int64_t silence = now - thread->last_event;

    return thread->last_event && silence >= wait &&
           now - thread->stack_time >= silence / (in_window ? 4 : 2);
}

static int64_t oldest_call_start(const struct tasks *tasks)
{
    int64_t oldest = tasks->feed->now.time;

    vec_each (thread, &tasks->restless) {
        vec_each (window, &(*thread)->windows) {
            if (window->kind == EVENT_CALL_BEGIN)
                oldest = MIN(oldest, window->start);
        }
    }
    return oldest;
}

void blocked_read_due(struct tasks *tasks)
{
    int64_t now = tasks->feed->now.time;
    int64_t oldest_call_age = now - oldest_call_start(tasks);
    size_t bystanders = 0;

    vec_each (entry, &tasks->restless) {
        struct live_thread *thread = *entry;

        if (is_readable(thread) && is_due(thread, now, oldest_call_age) &&
            (thread->windows.count || bystanders++ < MAX_BYSTANDERS_A_PASS))
            read_stack(tasks, thread);
    }
    if (oldest_call_age >= SLOW_WINDOW || bystanders > MAX_BYSTANDERS_A_PASS)
        tasks_hurry_once(tasks);
}

bool blocked_is_over(const struct live_thread *thread)
{
    if (thread->windows.count && thread->entry.end == TIME_UNKNOWN)
        return false;
    if (thread->state == THREAD_UNKNOWN && !thread->last_event)
        return true;
    return !is_readable(thread) ||
           (thread->state == THREAD_BLOCKED && thread->stack_time >= thread->state_since);
}

void blocked_read_all(struct tasks *tasks)
{
    vec_each (process, &tasks->processes) {
        vec_each (entry, &(*process)->threads) {
            struct live_thread *thread = *entry;

            if (is_readable(thread) &&
                (thread->state == THREAD_UNKNOWN || thread->stack_time < thread->state_since))
                read_stack(tasks, thread);
        }
    }
}
