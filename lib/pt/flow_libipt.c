/* Decodes a PSB period with libipt's block decoder, and restates its blocks as the graph's.
 *
 * libipt starts at the PSB, so what the graph walk has already given is skipped. It also runs ahead
 * of the packets, as far as the code allows, so its last steps are taken back at the end. */
#include "lib/pt/flow_state.h"

struct engine {
    struct flow *flow;
    struct pt_block_decoder *decoder;
    uint64_t to_skip;      /* instructions */
    bool progressed;       /* beyond those */
    bool switched;         /* the flow has been stopped or resumed */
    bool after_decision;   /* the next block's address comes from a packet */
    unsigned direct_steps; /* since the last such block */
};

static void take_time(struct engine *engine, uint64_t tsc)
{
    engine->flow->time_moved |= tsc != engine->flow->tsc;
    engine->flow->tsc = tsc;
}

/* All steps so far are right, and the thread is at `address`. */
static void confirm(struct engine *engine, uint64_t address, enum pt_exec_mode mode)
{
    struct flow *flow = engine->flow;
    uint64_t tsc;

    flow->next_mode = flow_known_mode(mode);
    engine->switched |= !flow->running;
    if (flow->running)
        flow_go(flow, address);
    else
        flow_resume(flow, address);
    if (flow->time_moved)
        flow_pass_steps(flow);
    flow_make_room(flow);
    flow->proven_steps = flow->steps.count;
    if (pt_blk_time(engine->decoder, &tsc, NULL, NULL) >= 0)
        take_time(engine, tsc);
}

/* Adds as much of a block as lies after the skipped instructions and within `count`. */
static bool add_step(struct engine *engine, struct block *block, unsigned count)
{
    struct flow *flow = engine->flow;

    if (engine->to_skip >= count) {
        engine->to_skip -= count;
        return true;
    }
    /* The graph walk stops only between blocks, so the two have gone different ways. */
    if (engine->to_skip)
        return false;
    if (!engine->progressed || engine->after_decision)
        confirm(engine, block->address, block->mode);
    engine->progressed = true;
    if (count < block->count)
        block = graph_prefix(flow->graph, block, count);
    flow_add_step(flow, block);
    flow->address = block_end(block);
    flow->block = NULL;
    return true;
}

static bool take_block(struct engine *engine, const struct pt_block *taken)
{
    uint8_t mode = flow_known_mode(taken->mode);
    uint64_t address = taken->ip;

    for (unsigned left = taken->ninsn; left;) {
        struct block *block = graph_block(engine->flow->graph, address, mode);

        if (!block || ++engine->direct_steps > MAX_DIRECT_STEPS)
            return false;

        unsigned count = MIN(left, block->count);

        if (!add_step(engine, block, count))
            return false;
        engine->after_decision = count == block->count && block->kind >= BLOCK_CONDITIONAL;
        if (engine->after_decision)
            engine->direct_steps = 0;
        address = block_target(block);
        left -= count;
    }
    return true;
}

static void stop(struct engine *engine, enum trace_gap_reason gap, uint64_t address)
{
    struct flow *flow = engine->flow;

    engine->after_decision = true;
    engine->direct_steps = 0;
    if (engine->to_skip)
        return;
    engine->switched |= flow->running;
    if (!gap && flow->running)
        flow->block = graph_block(flow->graph, address, flow->mode);
    flow_stop(flow, gap, address);
    flow->proven_steps = 0;
}

static void take_event(struct engine *engine, const struct pt_event *event)
{
    struct flow *flow = engine->flow;
    uint64_t target = event->type == ptev_disabled ? event->variant.disabled.ip
                                                   : event->variant.async_disabled.ip;
    bool untraced = !event->ip_suppressed && !is_kernel_address(target);

    if (event->has_tsc && !engine->to_skip)
        take_time(engine, event->tsc);
    switch (event->type) {
    case ptev_enabled:
        flow->enabled = true;
        break;
    case ptev_disabled:
        flow->enabled = false;
        stop(engine, untraced ? GAP_UNTRACED : 0, untraced ? target : flow->address);
        break;
    case ptev_async_disabled:
        flow->enabled = false;
        stop(engine, untraced ? GAP_UNTRACED : 0, event->variant.async_disabled.at);
        break;
    case ptev_async_branch:
        stop(engine, 0, event->variant.async_branch.from);
        break;
    case ptev_mnt:
        if (!engine->to_skip)
            flow_take_maintenance(flow, event->variant.mnt.payload);
        break;
    case ptev_overflow:
        flow->enabled = !event->ip_suppressed;
        stop(engine, GAP_OVERFLOW, 0);
        break;
    default:
        break;
    }
}

/* Returns libipt's error, which is -pte_eos if all went well. */
static int decode(struct engine *engine)
{
    int status = pt_blk_sync_set(engine->decoder, 0);

    while (status >= 0) {
        if (status & pts_event_pending) {
            struct pt_event event;

            status = pt_blk_event(engine->decoder, &event, sizeof(event));
            if (status >= 0)
                take_event(engine, &event);
            continue;
        }

        struct pt_block block = {0};
        bool at_end = status & pts_eos;

        status = pt_blk_next(engine->decoder, &block, sizeof(block));
        if (!take_block(engine, &block))
            return -pte_bad_query;
        /* It cannot be given other code in the middle of a period. */
        if (!engine->to_skip && flow_graph_has_expired(engine->flow))
            return -pte_nomap;
        /* From version 2.1, this is how a branch fails once the packets have ended. */
        if (at_end && status == -pte_bad_query)
            return -pte_eos;
        if (!block.ninsn && status >= 0 && !(status & pts_event_pending) &&
            ++engine->direct_steps > MAX_DIRECT_STEPS)
            return -pte_bad_query;
    }
    return status;
}

/* A PSB+ with tracing off need not give the mode, without which libipt decodes no instruction. */
static byte_vec copy_period(const struct flow *flow, const uint8_t *end)
{
    byte_vec packets = {0};

    vec_resize(&packets, PSB_SIZE + 2);
    packet_put_mode(packet_put_psb(packets.items), flow->mode);
    vec_append(&packets, flow->period + PSB_SIZE, (size_t)(end - flow->period) - PSB_SIZE);
    return packets;
}

enum libipt_result flow_decode_with_libipt(struct flow *flow, const uint8_t *end)
{
    byte_vec packets = copy_period(flow, end);
    struct pt_config config = packets_config(&flow->config, packets.items, packets.count);
    struct engine engine = {
        .flow = flow,
        .decoder = memory_check(pt_blk_alloc_decoder(&config)),
        .to_skip = flow_instructions(flow) - flow->period_instructions,
    };
    struct code_source *source = graph_source(flow->graph);

    /* A change of graph on the way would leave libipt with the old one's code. */
    flow->keeps_graph = true;
    flow->proven_steps = flow->steps.count;
    pt_image_set_callback(pt_blk_get_image(engine.decoder), code_source_read_for_libipt, source);

    uint64_t before = flow_instructions(flow);
    int status = decode(&engine);

    pt_blk_free_decoder(engine.decoder);
    vec_free(&packets);
    flow->keeps_graph = false;
    /* It can only have found the code missing where a packet sent it. */
    if (status == -pte_nomap && engine.after_decision)
        flow->proven_steps = flow->steps.count;
    flow_take_back(flow, flow->proven_steps);
    if (status == -pte_eos && !engine.to_skip)
        return LIBIPT_DECODED;
    if (flow_instructions(flow) == before && !engine.switched)
        return LIBIPT_STUCK;
    flow_stop(flow, status == -pte_nomap ? GAP_MISSING_CODE : GAP_BAD_TRACE, 0);
    flow_hide_returns(flow, true);
    return LIBIPT_FAILED;
}
