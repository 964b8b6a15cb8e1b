/* The calls that one thread made, with their durations. PLT stubs are left out. */
#pragma once

#include "lib/pt/walk.h"

/* Or a gap, if it has no function. */
struct traced_call {
    struct trace_span span;
    uint64_t instructions; /* with those of its callees */
    uint32_t function;
    int32_t depth;
    uint8_t gap;    /* an enum trace_gap_reason, or 0 */
    bool start_cut; /* it began before the span */
    bool end_cut;
};

/* Each is 0 for no limit. */
struct call_limits {
    size_t count;
    size_t depth;
    int64_t min_duration;
    bool drops_short_callers; /* `min_duration` also holds for those that a passage returns into */
};

/* A passage may return into callers that it never saw entered, and how many shows only at its end.
 * So its calls are numbered from 0 in the order of their starts, and those callers from -1
 * outwards. Depths leave the callers out likewise. A gap outside all passages is one by itself. */
struct call_reader {
    /* Each call as it ends. `parent` may be a caller that never turns up. May be NULL. */
    void (*take)(struct call_reader *reader, const struct traced_call *call, int64_t number,
                 int64_t parent);
    void (*end_passage)(struct call_reader *reader, size_t callers, size_t calls);
    bool done; /* set by the reader to end the walk soon */
};

/* Its memory depends only on the depth of the calls. It gives at least those that `count` and
 * `depth` let pass in each passage, and may give more. */
void trace_read_calls(struct trace_walker *walker, const struct trace_code *code,
                      const struct trace_choice *choice, struct call_limits limits,
                      struct call_reader *reader);

struct call_list {
    VEC(struct traced_call) calls; /* each before its callees */
    bool has_more;                 /* than `count` */
};

/* Free the list's calls. */
struct call_list trace_list_calls(struct trace_walker *walker, const struct trace_code *code,
                                  const struct trace_choice *choice, struct call_limits limits);
