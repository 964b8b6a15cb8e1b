/* What a walk over a thread's trace tells: functions entered and left, blocks, and gaps.
 *
 * Enters and leaves always balance. They come in passages: stretches of time in which the stack is
 * known without a break. A passage ends where the chosen time does, or where a gap loses the stack.
 */
#pragma once

#include "lib/pt/code.h"
#include "lib/pt/traces.h"

struct trace_moment {
    int64_t time;
    uint64_t instructions; /* a running count, of which only differences in a passage matter */
};

enum entry_kind {
    ENTRY_CALL, /* a tail call or a signal too */
    ENTRY_SEEN, /* it was on the stack already, or the thread came into its middle */
};

enum exit_kind {
    EXIT_RETURN, /* or unwound */
    EXIT_JUMP,   /* it gave its place to another function */
    EXIT_CUT,    /* the passage ended */
};

struct trace_step {
    const struct block *block;
    struct graph *graph;
    struct trace_layout *layout;
    double offset; /* of its first instruction from `base`, in nanoseconds */
    double pace;   /* nanoseconds for each instruction */
    int64_t base;
};

/* Whole calls of one function. */
struct call_sum {
    uint32_t function;
    uint64_t calls;
    struct trace_moment self;
    struct trace_moment total; /* of those that were inside no other of its group among them */
};

/* A visitor that wants functions has the first three callbacks. Any other may be NULL. */
struct trace_visitor {
    void (*enter)(struct trace_visitor *visitor, uint32_t function, enum entry_kind kind,
                  struct trace_moment moment);
    void (*leave)(struct trace_visitor *visitor, uint32_t function, enum exit_kind kind,
                  struct trace_moment moment);
    /* The stack is empty, and the thread has returned into a function that was never seen. All of
     * the passage so far happened inside it. It is now on the stack, as if entered. */
    void (*adopt)(struct trace_visitor *visitor, uint32_t function, struct trace_moment moment);
    void (*begin_passage)(struct trace_visitor *visitor, struct trace_moment moment);
    void (*end_passage)(struct trace_visitor *visitor, struct trace_moment moment);
    /* Only in trace_walk_folded(), in place of the enters and leaves of some calls. `inner` is how
     * much of the time after the last enter or leave was not the innermost function's own. */
    void (*fold)(struct trace_visitor *visitor, const struct call_sum *sums, size_t count,
                 struct trace_moment inner);

    /* A visitor that wants blocks is told of no functions or passages. */
    void (*step)(struct trace_visitor *visitor, const struct trace_step *step);
    void (*gap)(struct trace_visitor *visitor, const struct trace_gap *gap);

    enum trace_gap_reason gap_reason; /* set by the walk, for each entry of FUNCTION_GAP */
    bool done;                        /* set by the visitor to end the walk soon */
};
