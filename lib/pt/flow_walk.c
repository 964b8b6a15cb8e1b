/* Walks the block graph. A walk goes only as far as a packet proves that the thread went. */
#include "lib/pt/flow_state.h"

/* Its ends depend on nothing that came before, so every flow gives a TSC the same time. */
void flow_draw_clock_line(struct flow *flow, uint64_t tsc)
{
    uint64_t number = (tsc >> CLOCK_LINE_BITS) + 1;
    int64_t start = timing_time(flow->clock, (number - 1) << CLOCK_LINE_BITS);
    int64_t end = timing_time(flow->clock, number << CLOCK_LINE_BITS);

    flow->line = (struct clock_line){number, start, end > start ? (uint64_t)(end - start) : 0};
}

static uint32_t instructions_since_tick(const struct flow *flow)
{
    return flow->step_instructions - vec_last(&flow->ticks)->instructions;
}

int64_t flow_now(struct flow *flow)
{
    if (!flow->tsc)
        return flow->time + instructions_since_tick(flow);

    int64_t time = flow_time_of(flow, flow->tsc);

    /* The time that the flow was created with was only a rough one. */
    if (!flow->status.timed && !flow_instructions(flow) && !flow->gap)
        flow->time = time;
    flow->status.timed = true;
    return MAX(time, flow->time);
}

/* The steps must end at a tick. */
static void pass_run(struct flow *flow)
{
    const struct flow_tick *last = vec_last(&flow->ticks);
    struct flow_run run = {
        .graph = flow->graph,
        .blocks = flow->steps.items,
        .count = flow->steps.count,
        .instructions = flow->step_instructions,
        .turns = flow->turns.items,
        .ticks = flow->ticks.items,
        .span = {flow->ticks.items[0].time, last->time},
    };

    if (run.count && flow->client->run) {
        for (struct flow_tick *tick = flow->ticks.items; tick < last; tick++)
            tick->pace =
                (double)(tick[1].time - tick->time) / (tick[1].instructions - tick->instructions);
        flow->turns.items[flow->turns.count].index = UINT32_MAX;
        flow->client->run(flow->client, &run);
    }
    flow->passed_instructions += flow->step_instructions;
    flow->step_instructions = 0;
    flow->steps.count = 0;
    flow->turns.count = 0;
    flow->ticks.count = 1;
    flow->ticks.items[0].time = flow->time;
}

void flow_pass_steps(struct flow *flow)
{
    int64_t now = flow_now(flow);

    vec_last(&flow->ticks)->time = flow->time;
    if (instructions_since_tick(flow))
        vec_push(&flow->ticks, (struct flow_tick){(uint32_t)flow->steps.count,
                                                  flow->step_instructions, .time = now});
    flow->time = now;
    flow->time_moved = false;
    pass_run(flow);
}

/* Steps wait for the next time so that it can be shared among them, but not for ever. */
static size_t most_steps(const struct flow *flow)
{
    return vec_last(&flow->ticks)->index + (flow->client->run ? 1u << 19 : 1u << 13);
}

size_t flow_reserve_steps(struct flow *flow)
{
    const size_t margin = 2 * MAX_DIRECT_STEPS;
    size_t wanted = flow->steps.count + 2 * margin;

    vec_reserve(&flow->steps, wanted);
    vec_reserve(&flow->turns, wanted);
    vec_reserve(&flow->ticks, flow->ticks.count + margin);
    return MIN(MIN(flow->steps.capacity, flow->turns.capacity), most_steps(flow)) - margin;
}

void flow_make_room(struct flow *flow)
{
    if (flow->steps.count >= most_steps(flow))
        flow_pass_steps(flow);
}

void flow_stop(struct flow *flow, enum trace_gap_reason gap, uint64_t address)
{
    bool has_taken_branch = flow->outcomes.count && flow->outcomes.bits;

    if (!flow->running &&
        (!gap || gap == flow->gap || (gap == GAP_UNTRACED && flow->gap == GAP_MISSING_CODE)))
        return;
    flow_pass_steps(flow);

    struct flow_stop stop = {flow->time, gap, .address = address};

    if (flow->running && flow->block && flow->block->address == address)
        stop.block = flow->block;
    if (flow->client->stop)
        flow->client->stop(flow->client, &stop);
    flow->running = false;
    flow->block = NULL;
    flow->gap = gap;
    flow->outcomes.count = 0;
    if (gap && gap != GAP_UNTRACED) {
        flow->returns = (struct return_stack){0};
        flow->returns_lost = true;
    }
    flow->returns_unseen = false;
    if (has_taken_branch)
        flow_hide_returns(flow, false);
}

void flow_hide_returns(struct flow *flow, bool of_any_call)
{
    uint64_t recent = flow_instructions(flow) - flow->period_instructions;

    if ((flow->gap != GAP_MISSING_CODE && flow->gap != GAP_RETURN_LOST) || !flow->client->stop ||
        (!of_any_call && (flow->returns_unseen || flow->config.no_return_compression || !recent)))
        return;
    flow->returns_unseen = true;
    flow_pass_steps(flow);
    flow->client->stop(flow->client,
                       &(struct flow_stop){flow->time, flow->gap,
                                           .unseen_returns = of_any_call ? UINT64_MAX : recent});
}

void flow_take_maintenance(struct flow *flow, uint64_t payload)
{
    const unsigned address_bits = 48;

    /* A processor's own mean something else. */
    if (flow->config.family || !flow->running || !flow->client->unwind)
        return;
    flow_pass_steps(flow);
    flow->proven_steps = 0;
    flow->client->unwind(flow->client,
                         (struct flow_unwinding){payload & ((UINT64_C(1) << address_bits) - 1),
                                                 (unsigned)(payload >> address_bits)});
}

void flow_go(struct flow *flow, uint64_t address)
{
    flow->mode = flow->next_mode;
    if (is_kernel_address(address)) {
        flow->status.entered_kernel_code = true;
        flow->period = NULL;
        flow_stop(flow, 0, flow->address);
        return;
    }

    struct block *block = graph_block(flow->graph, address, flow->mode);

    if (!block) {
        flow->period = NULL;
        flow_stop(flow, GAP_MISSING_CODE, address);
        return;
    }
    if (!flow->running)
        flow_pass_steps(flow);
    flow->running = true;
    flow->gap = 0;
    flow->address = address;
    flow->block = block;
}

void flow_renew_graph(struct flow *flow)
{
    flow_pass_steps(flow);

    struct graph *graph =
        flow->keeps_graph ? flow->graph : flow->client->graph(flow->client, flow->time);

    if (graph != flow->graph) {
        flow_forget_code(flow);
        flow->graph = graph;
    }
}

void flow_resume(struct flow *flow, uint64_t address)
{
    flow_renew_graph(flow);
    flow_go(flow, address);
}

void flow_forget_code(struct flow *flow)
{
    flow_finish(flow);
    flow->graph = NULL;
    flow->block = NULL;
    for (size_t i = 0; i < RETURN_STACK_SIZE; i++) {
        const struct block *call = returns_block(flow->returns.calls[i]);

        if (call)
            flow->returns.calls[i] = block_end(call) << 1 | 1;
    }
}

void flow_finish(struct flow *flow)
{
    if (instructions_since_tick(flow))
        flow_pass_steps(flow);
    else
        pass_run(flow);
}

/* Any step may be a turn. */
void flow_add_step(struct flow *flow, struct block *block)
{
    vec_push(&flow->steps, block);
    flow->step_instructions += block->count;
    vec_reserve(&flow->turns, flow->turns.count + 2);
    flow->turns.items[flow->turns.count++] = (struct flow_place){
        (uint32_t)flow->steps.count, flow->step_instructions, (uint32_t)flow->ticks.count - 1};
}

static inline void arrive(struct flow *flow, struct block *block, uint64_t address)
{
    flow->block = block;
    flow->address = address;
    if (!block)
        flow_go(flow, address);
}

void flow_take_back(struct flow *flow, size_t count)
{
    while (flow->steps.count > count) {
        flow->block = flow->steps.items[--flow->steps.count];
        flow->address = flow->block->address;
        flow->step_instructions -= flow->block->count;
    }
    while (flow->turns.count && vec_last(&flow->turns)->index > count)
        flow->turns.count--;
}

static bool retreat(struct flow *flow, size_t count)
{
    flow_take_back(flow, count);
    return false;
}

static inline void step_directly(struct flow *flow)
{
    struct block *block = flow->block;

    flow_add_step(flow, block);
    if (block->kind == BLOCK_CALL)
        returns_push(&flow->returns, block);
    arrive(flow, graph_successor(flow->graph, block, 1), block_target(block));
}

/* Up to a block that ends in a decision, or until the flow stops. */
static inline bool walk_to_decision(struct flow *flow)
{
    size_t start = flow->steps.count;

    while (flow->block && flow->block->kind < BLOCK_CONDITIONAL) {
        if (flow->steps.count - start == MAX_DIRECT_STEPS)
            return retreat(flow, start);
        step_directly(flow);
    }
    return true;
}

/* Uses one outcome at a conditional branch or a compressed return. */
static bool take_outcome(struct flow *flow)
{
    struct block *block = flow->block;
    unsigned taken = (unsigned)(flow->outcomes.bits >> 63);

    flow->outcomes.bits <<= 1;
    flow->outcomes.count--;
    if (block->kind == BLOCK_CONDITIONAL) {
        flow_add_step(flow, block);
        arrive(flow, graph_successor(flow->graph, block, taken),
               taken ? block_target(block) : block_end(block));
        return true;
    }

    uintptr_t entry = returns_peek(&flow->returns);
    struct block *call = returns_block(entry);

    returns_pop(&flow->returns);
    if (!taken || (!entry && !flow->returns_lost))
        return false;
    flow_add_step(flow, block);
    if (call)
        arrive(flow, graph_successor(flow->graph, call, 0), block_end(call));
    else if (entry)
        arrive(flow, NULL, entry >> 1);
    else
        flow_stop(flow, GAP_RETURN_LOST, 0);
    return true;
}

bool flow_walk_outcomes(struct flow *flow)
{
    while (flow->outcomes.count) {
        flow_make_room(flow);

        size_t start = flow->steps.count;

        if (!walk_to_decision(flow))
            return false;
        if (!flow->running)
            break;

        bool compressed = flow->block->kind == BLOCK_RETURN && !flow->config.no_return_compression;

        if (flow->block->kind != BLOCK_CONDITIONAL && !compressed)
            break;
        if (!take_outcome(flow))
            return retreat(flow, start);
        /* A new time is that of the first branch after it. */
        if (flow->time_moved)
            flow_pass_steps(flow);
    }
    return true;
}

static inline void step_indirectly(struct flow *flow, struct block *block)
{
    flow_add_step(flow, block);
    if (block_kind_is_call(block->kind))
        returns_push(&flow->returns, block);
    else if (block->kind == BLOCK_RETURN)
        returns_pop(&flow->returns);
    flow->block = NULL;
    flow->address = block_end(block);
}

bool flow_walk_to_tip(struct flow *flow, uint64_t target)
{
    flow_make_room(flow);

    size_t start = flow->steps.count;

    if (!walk_to_decision(flow))
        return false;

    struct block *block = flow->block;

    if (!block) {
        flow_go(flow, target);
        return true;
    }
    if (block->kind == BLOCK_CONDITIONAL)
        return retreat(flow, start);
    step_indirectly(flow, block);
    flow_go(flow, target);
    if (flow->time_moved)
        flow_pass_steps(flow);
    return !flow->outcomes.count || flow_walk_outcomes(flow);
}

bool flow_walk_to_address(struct flow *flow, uint64_t address)
{
    flow_make_room(flow);

    size_t start = flow->steps.count;

    while (flow->running && flow->address != address) {
        int index = graph_index_in_block(flow->graph, flow->block, address);

        if (index > 0) {
            flow_add_step(flow, graph_prefix(flow->graph, flow->block, (unsigned)index));
            arrive(flow, graph_block(flow->graph, address, flow->mode), address);
        } else if (flow->block->kind < BLOCK_CONDITIONAL &&
                   flow->steps.count - start < MAX_DIRECT_STEPS) {
            step_directly(flow);
        } else {
            return retreat(flow, start);
        }
    }
    return true;
}

bool flow_walk_to_disable(struct flow *flow, uint64_t target)
{
    flow_make_room(flow);

    size_t start = flow->steps.count;

    while (flow->running && flow->block->kind < BLOCK_CONDITIONAL &&
           block_target(flow->block) != target) {
        if (flow->steps.count - start == MAX_DIRECT_STEPS)
            return retreat(flow, start);
        step_directly(flow);
    }
    if (!flow->running)
        return true;

    bool into_kernel = target ? is_kernel_address(target) : flow->block->kind == BLOCK_FAR;

    step_indirectly(flow, flow->block);
    flow_stop(flow, into_kernel ? 0 : GAP_UNTRACED, into_kernel ? flow->address : target);
    return true;
}
