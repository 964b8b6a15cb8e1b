/* Reads a thread's samples. Firefox takes them by the clock, whether the thread runs or not, and
 * sees no context switches. The CPU time that it notes with each tells what the thread did since
 * the last, but only where that is nearly all of the time or nearly none. */
#include "ipdl-hooks/import/libraries.h"

#define RUNNING_SHARE 0.9
/* Being sampled costs a sleeping thread a little. */
#define BLOCKED_SHARE 0.03

struct stack_row {
    uint32_t caller; /* a stack in the catalog */
    uint32_t as_caller;
    uint32_t as_leaf; /* 0 until a sample has it */
    const char *location;
};

struct sampler {
    struct profile *profile;
    const struct thread_source *thread;
    VEC(struct stack_row) stacks;
    double cpu_unit; /* in nanoseconds, or 0 if it is no unit of time */
    struct sample previous;
    enum thread_state state;
};

struct frame_row {
    const char *location;
    uint32_t as_caller; /* 0 until a stack has it */
};

static void read_stacks(struct sampler *sampler)
{
    const struct thread_source *thread = sampler->thread;
    const struct node *table = node_member(thread->node, KEY_frameTable);
    VEC(struct frame_row) frames = {0};

    for (const struct node *row = NULL; (row = node_next(node_member(table, KEY_data), row));) {
        vec_add(&frames)->location =
            thread_source_string(thread, node_cell(table, row, KEY_location));
    }
    /* For indexes that are out of range. */
    vec_add(&frames)->location = "";

    table = node_member(thread->node, KEY_stackTable);
    for (const struct node *row = NULL; (row = node_next(node_member(table, KEY_data), row));) {
        uint64_t prefix = (uint64_t)node_integer(node_cell(table, row, KEY_prefix), -1);
        uint64_t index = (uint64_t)node_integer(node_cell(table, row, KEY_frame), -1);
        struct frame_row *frame = &frames.items[MIN(index, frames.count - 1)];
        struct stack_row stack = {.location = frame->location};

        if (prefix < sampler->stacks.count)
            stack.caller = sampler->stacks.items[prefix].as_caller;
        if (!frame->as_caller)
            frame->as_caller =
                libraries_frame(thread->libraries, sampler->profile, frame->location, true);
        stack.as_caller = catalog_stack(&sampler->profile->catalog, stack.caller, frame->as_caller);
        vec_push(&sampler->stacks, stack);
    }
    vec_free(&frames);
}

static uint32_t find_stack(struct sampler *sampler, const struct node *cell)
{
    uint64_t index = (uint64_t)node_integer(cell, -1);

    if (index >= sampler->stacks.count)
        return 0;

    struct stack_row *row = &sampler->stacks.items[index];

    if (!row->as_leaf) {
        row->as_leaf = catalog_stack(
            &sampler->profile->catalog, row->caller,
            libraries_frame(sampler->thread->libraries, sampler->profile, row->location, false));
    }
    return row->as_leaf;
}

static void change_state(struct sampler *sampler, int64_t time, enum thread_state state)
{
    sampler->state = state;
    vec_push(&sampler->profile->switches,
             (struct state_change){time, sampler->thread->id, (uint8_t)state});
}

/* How much of the time since the last sample the thread ran, or a negative value if unknown. */
static double cpu_share(const struct sampler *sampler, int64_t time, const struct node *delta)
{
    double used;

    if (!sampler->previous.thread || !node_number(delta, &used) || (used > 0 && !sampler->cpu_unit))
        return -1;
    return used * sampler->cpu_unit / (double)(time - sampler->previous.time);
}

static void add_sample(struct sampler *sampler, struct sample sample, double share)
{
    enum thread_state state = THREAD_UNKNOWN;

    if (share >= RUNNING_SHARE)
        state = THREAD_RUNNING;
    else if (share >= 0 && share <= BLOCKED_SHARE)
        state = THREAD_BLOCKED;

    /* A stretch off the CPU has one stack, and one sample. */
    bool same_stretch = state == sampler->state &&
                        (state != THREAD_BLOCKED || sample.stack == sampler->previous.stack);
    struct sample stored = sample;

    if (!same_stretch)
        change_state(sampler, sampler->previous.time, state);
    if (state == THREAD_BLOCKED)
        stored.time = sampler->previous.time;
    stored.state = share < 0 || share >= 0.5 ? THREAD_RUNNING : THREAD_BLOCKED;
    if (sample.stack && (state != THREAD_BLOCKED || !same_stretch))
        vec_push(&sampler->profile->samples, stored);
    sampler->previous = sample;
}

static double cpu_unit_of(const struct node *meta)
{
    const struct node *unit = node_member(node_member(meta, KEY_sampleUnits), KEY_threadCPUDelta);

    if (node_is(unit, "ns"))
        return 1;
    return node_is(unit, "\u00b5s") ? (double)MICROSECOND : 0;
}

void profile_read_samples(struct profile *profile, const struct thread_source *thread)
{
    const struct node *table = node_member(thread->node, KEY_samples);
    struct sampler sampler = {profile, thread, .cpu_unit = cpu_unit_of(thread->meta)};

    read_stacks(&sampler);
    for (const struct node *row = NULL; (row = node_next(node_member(table, KEY_data), row));) {
        struct sample sample = {.thread = thread->id, .syscall = SYSCALL_NONE};

        if (!thread_source_time(thread, node_cell(table, row, KEY_time), &sample.time) ||
            (sampler.previous.thread && sample.time <= sampler.previous.time))
            continue;
        sample.stack = find_stack(&sampler, node_cell(table, row, KEY_stack));
        add_sample(&sampler, sample,
                   cpu_share(&sampler, sample.time, node_cell(table, row, KEY_threadCPUDelta)));
    }
    if (sampler.state != THREAD_UNKNOWN)
        change_state(&sampler, sampler.previous.time, THREAD_UNKNOWN);
    vec_free(&sampler.stacks);
}
