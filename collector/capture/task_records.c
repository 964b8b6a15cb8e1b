/* Applies the kernel's records to the live tasks, and passes on what the recording needs of them.
 */
#include <errno.h>

#include "collector/capture/tasks.h"

/* Its birth was lost, so its mappings were too. */
static struct live_process *process_of(struct tasks *tasks, const struct kernel_record *record)
{
    struct live_process *process = tasks_find_process(tasks, record->pid);

    if (!process) {
        process = tasks_add_process(tasks, record->pid, NULL, record->time);
        feed_add(tasks->feed, ITEM_READ_MAPS, process->id, record->time);
    }
    return process;
}

static void note_creator(struct tasks *tasks, const struct live_thread *thread,
                         const struct live_thread *creator)
{
    vec_push(&tasks->feed->batch->wait_events, (struct wait_event){.kind = WAIT_EVENT_START,
                                                                   .time = thread->entry.start,
                                                                   .thread = thread->ids.thread,
                                                                   .other = creator->ids.thread});
}

void tasks_infer_creator(struct tasks *tasks, const struct live_thread *thread,
                         const struct live_process *maker)
{
    if (maker->running_threads == 1u + (maker == thread->process))
        note_creator(tasks, thread, maker->threads.items[0]);
}

static void take_fork(struct tasks *tasks, const struct kernel_record *record)
{
    struct live_process *parent = tasks_find_process(tasks, record->parent.pid);

    if (record->pid == record->tid) {
        const struct live_thread *creator =
            parent ? tasks_thread(tasks, parent, record->parent.tid, record->time) : NULL;
        const struct live_process *child =
            tasks_add_process(tasks, record->pid, parent, record->time);

        if (creator)
            note_creator(tasks, child->threads.items[0], creator);
        return;
    }

    struct live_process *process = process_of(tasks, record);
    const struct live_thread *creator =
        tasks_thread(tasks, process, record->parent.tid, record->time);
    struct live_thread *thread = tasks_add_thread(tasks, process, record->tid, record->time);

    note_creator(tasks, thread, creator);
    if (!creator->named)
        tasks_name_thread(tasks, thread, creator->entry.name, false);
}

static void take_name(struct tasks *tasks, struct live_thread *thread, const char *text)
{
    uint32_t name = strtab_intern(&tasks->feed->strings, text);

    tasks_name_thread(tasks, thread, name, false);
    if (thread->ids.tid == thread->ids.pid)
        tasks_name_process(tasks, thread->process, name, false);
}

void tasks_add_stack(struct tasks *tasks, const struct live_thread *thread, struct stack_copy *copy,
                     struct sample sample)
{
    const struct tracer *tracer = tasks->tracer;
    uint32_t process = thread->process->id;

    if (tracer && tracer->take_stack &&
        !tracer->take_stack(tasks->tracer_state, process, copy, sample.state == THREAD_BLOCKED))
        return;

    struct item *item = feed_add(tasks->feed, ITEM_STACK, process, sample.time);

    sample.thread = thread->ids.thread;
    item->stack.copy = copy;
    item->stack.sample = sample;
    tasks->samples++;
}

static void take_loss(struct tasks *tasks, const struct kernel_record *record)
{
    bool samples = record->kind == KERNEL_LOST_SAMPLES;
    struct stored_caveat caveat = {
        .start = MAX(record->lost.since - tasks->feed->start_monotonic, 0),
        .end = record->time,
        .count = record->lost.count,
        .kind = samples ? STORED_CAVEAT_LOST_SAMPLES : STORED_CAVEAT_LOST_SWITCHES,
    };

    feed_caveat(tasks->feed, caveat,
                samples ? "stack samples were lost, as the collector could not keep up"
                        : "context switches were lost, as the collector could not keep up");
    if (samples)
        return;
    vec_each (process, &tasks->processes) {
        feed_add(tasks->feed, ITEM_READ_MAPS, (*process)->id, record->time);
        tasks_forget_states(tasks, *process);
    }
}

static void take_shortfall(struct tasks *tasks, int number)
{
    char *text = memory_format(
        "some threads lack samples or context switches, as the kernel refused them perf events of "
        "their own (%s); %sset " PERF_SCHEME_VARIABLE "=cpu",
        strerror(number),
        number == ENOMEM   ? "raise 'ulimit -l', or "
        : number == EMFILE ? "raise 'ulimit -n', or "
                           : "");

    feed_say(tasks->feed, 0, text);
    free(text);
}

void tasks_take_record(struct tasks *tasks, const struct kernel_record *record)
{
    if (record->kind == KERNEL_LOST_SAMPLES || record->kind == KERNEL_LOST_OTHERS) {
        take_loss(tasks, record);
        return;
    }
    if (record->kind == KERNEL_UNFOLLOWED) {
        take_shortfall(tasks, record->error);
        return;
    }
    if (record->pid <= 0 || record->tid <= 0) /* a thread's last moment */
        return;
    if (record->kind == KERNEL_FORK) {
        take_fork(tasks, record);
        return;
    }

    struct live_process *process = process_of(tasks, record);
    struct live_thread *thread = tasks_thread(tasks, process, record->tid, record->time);

    switch (record->kind) {
    case KERNEL_EXIT:
        tasks_set_thread_end(tasks, thread, record->time);
        agentless_take_exit(tasks, process);
        break;
    case KERNEL_EXEC:
        vec_push(&tasks->feed->batch->wait_events,
                 (struct wait_event){
                     .kind = WAIT_EVENT_EXEC, .time = record->time, .thread = thread->ids.thread});
        tasks_begin_program(tasks, process, record->name, record->time);
        break;
    case KERNEL_NAME:
        take_name(tasks, thread, record->name);
        break;
    case KERNEL_MAPPING:
        feed_add(tasks->feed, ITEM_MAPPING, process->id, record->time)->mapping = record->mapping;
        agentless_take_mapping(tasks, process, &record->mapping);
        break;
    case KERNEL_SWITCH:
        if (!tasks_is_polled(process))
            tasks_set_state(tasks, thread, record->state, record->time, record->cpu);
        break;
    default:
        if (thread->state == THREAD_UNKNOWN) /* it has run since before any switch was seen */
            tasks->turns.last_long = record->time;
        tasks_add_stack(
            tasks, thread, record->copy,
            (struct sample){record->time, .syscall = SYSCALL_NONE, .state = THREAD_RUNNING});
        break;
    }
}
