/* Rebuilds a thread's call stack from the blocks that it ran.
 *
 * Returns are matched by address, so that one frame that was missed does no lasting harm. A jump to
 * another function's entry is a tail call. A jump into the middle of a function that is on the
 * stack unwinds to it, as longjmp and exceptions do. Coming back from the kernel at an entry, other
 * than where the thread left, is a signal. A frame of FUNCTION_GAP stands for any number of unknown
 * ones, and the frames outside it are only those that cannot have ended unseen. */
#pragma once

#include "lib/pt/frames.h"
#include "lib/pt/visitor.h"

/* Set the first two fields and zero the rest. Keep `layout` up to date. */
struct call_stack {
    const struct trace_code *code;
    struct trace_visitor *visitor;
    const struct trace_layout *layout;
    struct flow_unwinding unwinding; /* of the last block's branch, if it has a count */

    struct frames frames;
    bool is_shown;   /* the visitor hears of what happens */
    bool in_passage; /* and has heard of the frames */
    uint64_t instructions;
    uint64_t known_since; /* how many had run when it last had no frames */

    /* How the last block ended. */
    uint8_t last_kind;
    uint64_t last_end;

    bool is_stopped;
    struct flow_stop stop;
    int64_t shown_since;
};

/* The blocks of a flow's run from `first` until `end`. */
struct stack_run {
    struct block *const *blocks;
    const struct flow_place *turns; /* those after `first` */
    const struct flow_tick *ticks;
    struct flow_place first;
    struct flow_place end;
};

static inline int64_t stack_run_time(const struct stack_run *run, struct flow_place place)
{
    return flow_place_time(run->ticks, place);
}

void call_stack_run(struct call_stack *stack, const struct stack_run *run);

enum stack_event_kind {
    STACK_STOP,
    STACK_ARRIVE, /* at a block, as the start of a run does */
    STACK_UNWIND, /* of the branch that ended the last run */
    STACK_SHOW,   /* the visitor hears of what happens from now on */
    STACK_HIDE,
    STACK_CLEAR, /* forgets every frame, as at the start of another chain; it must be hidden */
};

struct stack_event {
    enum stack_event_kind kind;
    struct flow_stop stop; /* has the time of any kind, and the block of an arrival */
    struct flow_unwinding unwinding;
};

void call_stack_take(struct call_stack *stack, const struct stack_event *event);

/* Whether a thread that comes back from the kernel at a block goes on where it left off. */
static inline bool stop_resumes_at(const struct flow_stop *stop, const struct block *block)
{
    const uint64_t syscall_size = 2; /* a restarted system call resumes this far back */

    return block->address == stop->address || block->address == stop->address - syscall_size;
}

/* Whether the innermost frame stands for a gap. */
bool call_stack_is_in_gap(const struct call_stack *stack);

void call_stack_free(struct call_stack *stack);
