/* The inside of a walker, shared by the part that reads a stream and keeps its code (walk.c), the
 * part that cuts the flow to the chosen times (walk_spans.c), and the walk in pieces (pieces.c). */
#pragma once

#include "lib/pt/fold.h"
#include "lib/pt/walk.h"

struct cached_graph {
    struct trace_layout *layout;
    struct graph *graph;
};

/* Where a piece starts: with its chain, or else at the first PSB of a part that will do. */
struct trace_cut {
    size_t choice;
    size_t chain; /* these two count in the stream */
    size_t stretch;
    size_t part;
};

/* A walk from one cut to the first after it at which a fresh walker would be in the same state. */
struct piece_walk {
    struct fold fold;
    const struct trace_cut *next_cut; /* the last cut is of no choice */
    /* Asked after each part, with `next_cut` up to date. */
    bool (*may_go_on)(struct piece_walk *piece);

    bool is_starting; /* it has yet to decode the PSB+ of its own cut */
    bool has_ended;
    struct flow_restart restart; /* of the next cut, while its part is read */
};

struct trace_walker {
    struct flow_client client;
    const struct trace_query *query;
    VEC(struct cached_graph) graphs; /* the latest last */
    struct part_cache part;
    _Atomic uint64_t *bytes;
    const struct progress *progress;
    uint64_t total_bytes;

    /* The current walk. */
    const struct trace_choice *choice;
    struct trace_visitor *visitor;
    struct piece_walk *piece; /* or NULL; its fold takes the place of the stack */
    struct call_stack stack;
    bool has_stack;
    size_t next_stored_gap;

    /* The current chain. */
    struct flow *flow;
    struct trace_cut place; /* the part that is being read */
    const struct stored_stretch *stretch;
    byte_vec held; /* packets that wait for the rest of their PSB period */
    span_vec spans;
    size_t span;          /* the first that has not ended */
    bool in_span;         /* the walk has reached it */
    bool has_begun;       /* there was a run or a stop */
    int64_t reached;      /* the latest time at which the thread is known to have been anywhere */
    struct trace_gap gap; /* that the thread is in, if it has a reason */
};

/* The flow's callbacks. */
void walker_take_run(struct flow_client *client, const struct flow_run *run);
void walker_take_stop(struct flow_client *client, const struct flow_stop *stop);
void walker_take_unwinding(struct flow_client *client, struct flow_unwinding unwinding);

/* The thread is running at a time. */
void walker_reach(struct trace_walker *walker, int64_t time);

/* After the flow has finished. */
void walker_end_chain(struct trace_walker *walker);

void walker_tell_stored_gaps(struct trace_walker *walker, int64_t until);

/* Leaves `next_cut` at the cut where it ended, and the rest in the fold's notes. */
void walker_walk_piece(struct trace_walker *walker, struct piece_walk *piece,
                       const struct trace_cut *start);

/* Runs `work` on as many threads, of which the caller's is the first, each with a walker. */
typedef void walker_work(void *context, struct trace_walker *walker, size_t worker);

void walkers_run(const struct trace_query *query, size_t count, walker_work *work, void *context);

/* How many threads to share so many tasks among: at least one. */
size_t walkers_count(const struct trace_query *query, size_t tasks);

/* Of all the chosen streams. */
uint64_t walkers_packet_size(const struct trace_query *query);
