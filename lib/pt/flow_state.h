/* The inside of a flow, shared by its packet reader (flow.c), its graph walker (flow_walk.c), the
 * hot loop that stands in for both (flow_fast.c) and its libipt engine (flow_libipt.c). */
#pragma once

#include "lib/pt/flow.h"

enum {
    RETURN_STACK_SIZE = 64, /* as in the processor */
    /* A longer chain of direct branches is taken for a loop that the packets cannot be about. */
    MAX_DIRECT_STEPS = 1024,
    MAX_PSB_PLUS = 256,
    CLOCK_LINE_BITS = 16,
};

/* A ring of calls, in which a place is empty once it has been popped. Each is the calling block, or
 * after a change of graph its return address, times two and plus one. */
struct return_stack {
    uintptr_t calls[RETURN_STACK_SIZE];
    unsigned top;
};

/* Branch outcomes, the oldest in the top bit. */
struct outcomes {
    uint64_t bits;
    unsigned count;
};

/* What the next FUP is for. */
enum fup_role {
    FUP_INTERRUPT,
    FUP_STATUS, /* it only says where some other packet happened */
    FUP_RESUME, /* after an overflow */
};

/* A short, straight part of the clock map, which spares a search for each timing packet. */
struct clock_line {
    uint64_t number; /* of the TSC's high bits, plus 1; 0 if there is none */
    int64_t time;
    uint64_t rise; /* over its length */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): one for each stream, kept by topic. */
struct flow {
    struct flow_client *client;
    enum flow_engine engine;
    struct flow_status status;
    struct trace_config config;
    const struct clock_map *clock;
    struct clock_line line;

    /* Where the thread is. While it runs, `address` is the next instruction. */
    struct graph *graph;
    bool keeps_graph;
    bool running;
    uint64_t address;
    struct block *block; /* at `address`, or NULL if that has not been looked up */
    uint8_t mode;
    enum trace_gap_reason gap; /* why it is not running, or 0 */
    struct outcomes outcomes;  /* that wait for a deferred TIP */
    struct return_stack returns;
    bool returns_lost;   /* calls may have gone unseen since the last PSB */
    bool returns_unseen; /* and returns in this gap, as the client has been told */

    /* What has yet to be passed on. The last tick is at `time`, whatever it says. */
    VEC(struct block *) steps;
    VEC(struct flow_place) turns;
    VEC(struct flow_tick) ticks;
    size_t settled_tick; /* the hot loop's own */
    size_t proven_steps; /* how many of them a packet has confirmed, while libipt decodes */
    uint32_t step_instructions;
    uint64_t passed_instructions; /* before those */
    int64_t time;
    uint64_t tsc;
    bool time_moved;

    /* What the packets so far imply for the next. */
    struct timing timing;
    uint64_t last_ip;
    uint8_t next_mode;
    enum fup_role fup_role;
    bool has_interrupt;
    uint64_t interrupt_address;
    bool enabled;
    bool synchronised;
    bool has_started; /* it has been synchronised before */
    bool in_psb;
    bool psb_has_address;
    uint64_t psb_address;
    uint8_t partial[PACKET_MAX_SIZE]; /* the start of a packet that the last feed cut */
    size_t partial_size;

    /* The current PSB period. */
    const uint8_t *period;        /* its start, as long as libipt could decode it again */
    uint64_t period_instructions; /* how many came before it */
    const uint8_t *input_end;
};

static inline uint64_t flow_instructions(const struct flow *flow)
{
    return flow->passed_instructions + flow->step_instructions;
}

static inline uint8_t flow_known_mode(enum pt_exec_mode mode)
{
    return mode == ptem_unknown ? ptem_64bit : (uint8_t)mode;
}

static inline void flow_take_tsc(struct flow *flow)
{
    flow->tsc = timing_tsc(&flow->timing, &flow->config);
    flow->time_moved = true;
}

void flow_draw_clock_line(struct flow *flow, uint64_t tsc);

static inline int64_t flow_time_of(struct flow *flow, uint64_t tsc)
{
    const struct clock_line *line = &flow->line;

    if (__builtin_expect(line->number != (tsc >> CLOCK_LINE_BITS) + 1, 0))
        flow_draw_clock_line(flow, tsc);
    return line->time + (int64_t)(tsc % (1 << CLOCK_LINE_BITS) * line->rise >> CLOCK_LINE_BITS);
}

/* The time that the packets have reached. */
int64_t flow_now(struct flow *flow);

static inline bool flow_graph_has_expired(struct flow *flow)
{
    return __builtin_expect(flow->client->graph_expires, 0) && !flow->outcomes.count &&
           flow_now(flow) > flow->client->graph_until;
}

/* Passes the steps on as a run that ends now. */
void flow_pass_steps(struct flow *flow);

/* Makes room for the hot loop. Returns up to how many steps it may begin another packet. */
size_t flow_reserve_steps(struct flow *flow);

/* Passes the steps on if too many wait for a time. */
void flow_make_room(struct flow *flow);

void flow_add_step(struct flow *flow, struct block *block);

/* Takes back the steps from `count` on. */
void flow_take_back(struct flow *flow, size_t count);

static inline void returns_push(struct return_stack *returns, struct block *call)
{
    returns->calls[++returns->top % RETURN_STACK_SIZE] = (uintptr_t)call;
}

static inline uintptr_t returns_peek(const struct return_stack *returns)
{
    return returns->calls[returns->top % RETURN_STACK_SIZE];
}

/* The processor pops at every return, compressed or not. */
static inline void returns_pop(struct return_stack *returns)
{
    returns->calls[returns->top-- % RETURN_STACK_SIZE] = 0;
}

/* NULL for an empty place, or one that has only an address. */
static inline struct block *returns_block(uintptr_t call)
{
    return call & 1 ? NULL : (struct block *)call;
}

/* Passes the steps on, and asks for the code as it is now. */
void flow_renew_graph(struct flow *flow);

/* The thread is at an address, having branched there or come back. */
void flow_go(struct flow *flow, uint64_t address);

/* The same where the mappings may have changed. */
void flow_resume(struct flow *flow, uint64_t address);

/* It goes into the kernel, or into a gap, in place of going on at `address`. */
void flow_stop(struct flow *flow, enum trace_gap_reason gap, uint64_t address);

/* The gap that it is in may hide returns: of any call, or of those since the last PSB, which are
 * the only ones that a processor compresses. */
void flow_hide_returns(struct flow *flow, bool of_any_call);

/* Takes the payload of an MNT packet. */
void flow_take_maintenance(struct flow *flow, uint64_t payload);

/* Takes packets for as long as nothing is unusual, and returns the first that it left. It may leave
 * some outcomes of the one before, for flow_walk_outcomes(). */
const uint8_t *flow_take_common_packets(struct flow *flow, const uint8_t *at, const uint8_t *end);

/* The walks. Each returns false, with the steps since the last known branch taken back, if the
 * code does not fit. Code that is missing stops the flow, which is no failure. */

/* Uses up the outcomes, unless it meets a branch that needs a TIP. */
bool flow_walk_outcomes(struct flow *flow);
/* Through the next indirect branch, which goes to `target`. */
bool flow_walk_to_tip(struct flow *flow, uint64_t target);
/* Up to the instruction at `address`. */
bool flow_walk_to_address(struct flow *flow, uint64_t address);
/* Through the branch at which tracing ends. `target` is 0 if the packet has none. */
bool flow_walk_to_disable(struct flow *flow, uint64_t target);

enum libipt_result {
    LIBIPT_DECODED,
    LIBIPT_STUCK,  /* it got no further than the graph had, and nothing has changed */
    LIBIPT_FAILED, /* it got further, and then reported a gap */
};

/* Decodes what is left of the current period, which ends at `end`. */
enum libipt_result flow_decode_with_libipt(struct flow *flow, const uint8_t *end);
