/* The decoder: turns one thread's Intel PT packets into the blocks that it ran, with their times.
 *
 * It walks a cached block graph. Where the packets and the graph disagree, libipt's block decoder,
 * which knows the processors' errata, takes over until the next PSB. What neither can decode is a
 * gap, after which decoding goes on. Its work is linear in the packets, whatever they hold. */
#pragma once

#include "lib/base/clock_map.h"
#include "lib/pt/format.h"
#include "lib/pt/graph.h"
#include "lib/pt/timing.h"

/* A place in a run: so many blocks, and instructions, come before it. */
struct flow_place {
    uint32_t index;
    uint32_t instructions;
    uint32_t tick; /* the last that is not after it */
};

/* A reading of the time. What passes until the next is shared evenly among the instructions. */
struct flow_tick {
    uint32_t index;
    uint32_t instructions;
    int64_t time;
    double pace; /* nanoseconds for each */
};

/* Blocks that ran one after another. */
struct flow_run {
    struct graph *graph;
    struct block *const *blocks;
    size_t count;
    uint64_t instructions;
    /* Every place after a call, a return or a change of function, and some others. The list ends
     * with one that is not before the run's end. */
    const struct flow_place *turns;
    const struct flow_tick *ticks; /* the first is at its start, and the last at its end */
    struct trace_span span;
};

static inline int64_t flow_place_time(const struct flow_tick *ticks, struct flow_place place)
{
    const struct flow_tick *tick = &ticks[place.tick];

    return tick->time + (int64_t)((place.instructions - tick->instructions) * tick->pace);
}

/* The place after the block at a place. */
static inline struct flow_place flow_run_next(const struct flow_run *run, struct flow_place place)
{
    place.instructions += run->blocks[place.index++]->count;
    place.tick += run->ticks[place.tick + 1].index == place.index;
    return place;
}

/* The thread left what can be followed. The next run is where it came back. */
struct flow_stop {
    int64_t time;
    enum trace_gap_reason gap; /* or 0: it went into the kernel */
    uint64_t address;          /* where it would have gone on, or 0 */
    const struct block *block; /* at that address, if it was interrupted there */
    /* In a gap, a compressed return has no address to show it. If this is not 0, the calls made in
     * the last so many instructions may have returned from here on. The gap was told of before. */
    uint64_t unseen_returns;
};

/* The software tracer sees the stack pointer, and so tells which calls a branch has abandoned, as
 * longjmp does: up to the `count`th from the innermost of those that would return to `address`. */
struct flow_unwinding {
    uint64_t address;
    unsigned count;
};

/* Times never go back. What a callback is given lasts until it returns. */
struct flow_client {
    /* The code as it was at a time. A graph must last until another has been returned, or until
     * flow_forget_code(). */
    struct graph *(*graph)(struct flow_client *client, int64_t time);
    /* The rest may be NULL. */
    void (*run)(struct flow_client *client, const struct flow_run *run);
    void (*stop)(struct flow_client *client, const struct flow_stop *stop);
    /* Of the branch that ended the last run. */
    void (*unwind)(struct flow_client *client, struct flow_unwinding unwinding);
    /* A PSB+ has found the thread running, and all before it has been passed on. Returns whether to
     * go on with the feed; if not, the flow can only be destroyed. */
    bool (*sync)(struct flow_client *client, int64_t time);

    /* A JIT compiler replaces code with no system call. A client that expects that has the graph
     * asked for again at the first indirect branch after a time, which graph() sets. */
    bool graph_expires;
    int64_t graph_until;
};

enum flow_engine {
    FLOW_GRAPH,
    FLOW_LIBIPT, /* the reference: libipt's block decoder alone */
};

struct flow_packets {
    const uint8_t *bytes;
    size_t size;
    const struct trace_config *config;
    const struct clock_map *clock; /* from the TSC; must last until the next feed or the finish */
};

struct flow_status {
    int64_t time; /* the latest that the packets told */
    bool timed;   /* there was a TSC packet; until then an instruction counts as 1 ns */
    bool stopped; /* the packets so far end whole, and with tracing off */
    bool entered_kernel_code;
    uint64_t fallbacks; /* the PSB periods that libipt had to decode */
};

struct flow;

/* Decoding starts at the first PSB. `start` is the time until the packets tell one. */
struct flow *flow_create(struct flow_client *client, enum flow_engine engine, int64_t start);
void flow_destroy(struct flow *flow);

/* Takes the next part of the stream, which is best cut before a PSB but may be cut anywhere. */
void flow_feed(struct flow *flow, const struct flow_packets *packets);

/* Some of the stream is missing here: reports a gap, and goes on at the next PSB. */
void flow_skip(struct flow *flow, enum trace_gap_reason reason);

/* Passes on the blocks that still wait for a time. */
void flow_finish(struct flow *flow);

/* Finishes, and drops every pointer into a graph. The next feed asks for one again. */
void flow_forget_code(struct flow *flow);

struct flow_status flow_status(const struct flow *flow);

/* What a fresh flow knows after a PSB+. */
struct flow_restart {
    size_t size; /* of the packets from the PSB on */
    uint64_t address;
    int64_t time; /* roughly */
    uint64_t tsc;
    struct timing timing;
    uint8_t mode;
};

/* For packets that start with a PSB. False unless that finds the thread running, at a known time.
 */
bool flow_read_restart(struct flow_restart *restart, const struct flow_packets *packets);

/* For sync(): whether this is that PSB+, and a fresh flow would go on from it just as this one. */
bool flow_is_at_restart(struct flow *flow, const struct flow_restart *restart);
