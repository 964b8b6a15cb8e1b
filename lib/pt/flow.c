/* Reads the packets, and has the graph walked for those that say where the thread went. */
#include "lib/pt/flow_state.h"

/* One buffer of packets. */
struct input {
    const uint8_t *begin;
    const uint8_t *at;
    const uint8_t *end;
    struct pt_packet_decoder *decoder;
};

struct flow *flow_create(struct flow_client *client, enum flow_engine engine, int64_t start)
{
    struct flow *flow = memory_new(1, sizeof(*flow));

    flow->client = client;
    flow->engine = engine;
    flow->time = start;
    flow->mode = ptem_64bit;
    flow->next_mode = ptem_64bit;
    vec_push(&flow->ticks, (struct flow_tick){0});
    return flow;
}

void flow_destroy(struct flow *flow)
{
    if (!flow)
        return;
    vec_free(&flow->steps);
    vec_free(&flow->turns);
    vec_free(&flow->ticks);
    free(flow);
}

struct flow_status flow_status(const struct flow *flow)
{
    struct flow_status status = flow->status;

    status.time = MAX(status.time, flow->time);
    status.stopped = !flow->enabled && !flow->partial_size && !flow->in_psb;
    return status;
}

void flow_skip(struct flow *flow, enum trace_gap_reason reason)
{
    flow_stop(flow, reason, 0);
    flow->synchronised = false;
    flow->partial_size = 0;
}

/* How much of the PSB+ at `psb` libipt must see. After an overflow it looks there for where the
 * thread went on, and only a TIP.PGE that follows tells it that a FUP in it is false (erratum
 * BDM70). */
static const uint8_t *look_ahead(const struct input *input, const uint8_t *psb)
{
    const uint8_t *enough = psb;
    struct pt_packet packet;
    bool has_fup = false;

    if (psb == input->end || pt_pkt_sync_set(input->decoder, (uint64_t)(psb - input->begin)) < 0)
        return psb;
    for (const uint8_t *at = psb;
         at - psb < MAX_PSB_PLUS && pt_pkt_next(input->decoder, &packet, sizeof(packet)) > 0;) {
        at += packet.size;
        if (enough == psb) {
            has_fup |= packet.type == ppt_fup;
            enough = packet.type == ppt_psbend ? at : psb;
        } else if (has_fup && packet.type == ppt_tip_pge) {
            return at;
        } else if (packet.type != ppt_pad && packet.type != ppt_cyc && packet.type != ppt_mtc &&
                   packet.type != ppt_mode) {
            break;
        }
    }
    return enough;
}

/* False if libipt could add nothing to the current period. Otherwise the period is done. */
static bool hand_over_to_libipt(struct flow *flow, struct input *input)
{
    if (!flow->period)
        return false;

    size_t size = (size_t)(input->end - flow->period);
    const uint8_t *end = flow->period + packets_find_psb(flow->period, size, PSB_SIZE);
    enum libipt_result result = flow_decode_with_libipt(flow, look_ahead(input, end));

    flow->period = NULL;
    if (result == LIBIPT_STUCK)
        return false;
    flow->status.fallbacks++;
    flow->synchronised = false;
    flow->outcomes.count = 0;
    input->at = end;
    return true;
}

static void take_outcomes(struct flow *flow, uint64_t bits, unsigned count, bool *fits)
{
    if (!flow->running || !count) {
        if (bits & ((UINT64_C(1) << count) - 1))
            flow_hide_returns(flow, false);
        return;
    }
    if (flow->outcomes.count || flow->has_interrupt) {
        *fits = false;
        return;
    }
    flow->outcomes = (struct outcomes){bits << (64 - count), count};
    *fits = flow_walk_outcomes(flow);
}

/* Walks to where the FUP before a TIP or TIP.PGD said that the thread was interrupted. */
static bool take_interrupt(struct flow *flow, enum trace_gap_reason gap)
{
    flow->has_interrupt = false;
    if (flow->outcomes.count || !flow_walk_to_address(flow, flow->interrupt_address))
        return false;
    flow_stop(flow, gap, flow->interrupt_address);
    return true;
}

static inline bool take_tip(struct flow *flow, uint64_t target)
{
    if (flow->has_interrupt && !take_interrupt(flow, 0))
        return false;
    if (flow->running && flow_graph_has_expired(flow))
        flow_resume(flow, flow->address);
    if (flow->running)
        return flow_walk_to_tip(flow, target);
    if (flow_graph_has_expired(flow))
        flow_resume(flow, target);
    else
        flow_go(flow, target);
    return true;
}

static bool take_disable(struct flow *flow, uint64_t target)
{
    flow->enabled = false;
    if (flow->has_interrupt)
        return take_interrupt(flow, target && !is_kernel_address(target) ? GAP_UNTRACED : 0);
    return !flow->outcomes.count && flow_walk_to_disable(flow, target);
}

static bool take_enable(struct flow *flow, uint64_t address)
{
    /* Some processors put a FUP in a PSB+ just before tracing is enabled (erratum BDM70). */
    if (flow->running &&
        (flow->has_interrupt || flow_instructions(flow) != flow->period_instructions))
        return false;
    flow->enabled = true;
    flow->has_interrupt = false;
    flow->fup_role = FUP_INTERRUPT;
    flow_resume(flow, address);
    return true;
}

static void take_fup(struct flow *flow, uint64_t address)
{
    enum fup_role role = flow->fup_role;

    flow->fup_role = FUP_INTERRUPT;
    if (flow->in_psb) {
        flow->psb_has_address = true;
        flow->psb_address = address;
    } else if (role == FUP_RESUME) {
        flow->enabled = true;
        flow_resume(flow, address);
    } else if (role == FUP_INTERRUPT) {
        flow->has_interrupt = true;
        flow->interrupt_address = address;
    }
}

static bool take_ip_packet(struct flow *flow, const struct pt_packet *packet)
{
    if (packet->payload.ip.ipc == pt_ipc_suppressed)
        return packet->type == ppt_tip_pgd ? take_disable(flow, 0) : !flow->running;

    uint64_t address = packet_ip(&packet->payload.ip, flow->last_ip);

    flow->last_ip = address;
    switch (packet->type) {
    case ppt_tip:
        return take_tip(flow, address);
    case ppt_tip_pge:
        return take_enable(flow, address);
    case ppt_tip_pgd:
        return take_disable(flow, address);
    default:
        take_fup(flow, address);
        return true;
    }
}

static void begin_psb(struct flow *flow, const uint8_t *start)
{
    flow->period = start;
    flow->period_instructions = flow_instructions(flow);
    flow->in_psb = true;
    flow->psb_has_address = false;
    flow->has_interrupt = false;
    flow->fup_role = FUP_INTERRUPT;
    flow->last_ip = 0;
}

static void end_psb(struct flow *flow, struct input *input)
{
    if (!flow->in_psb)
        return;
    flow->in_psb = false;
    flow->enabled = flow->psb_has_address;
    if (flow->running &&
        (!flow->enabled || flow->outcomes.count || !flow_walk_to_address(flow, flow->psb_address)))
        flow_stop(flow, GAP_BAD_TRACE, 0);
    flow_renew_graph(flow);
    if (flow->enabled)
        flow_go(flow, flow->psb_address);
    /* A processor compresses no return from a call before a PSB. */
    flow->returns = (struct return_stack){0};
    flow->returns_lost = flow->enabled && !flow->running;
    flow->period_instructions = flow_instructions(flow);
    if (flow->running && flow->client->sync && !flow->client->sync(flow->client, flow->time))
        input->at = input->end;
    else if (flow->engine == FLOW_LIBIPT)
        hand_over_to_libipt(flow, input);
}

static void take_mode(struct flow *flow, const struct pt_packet_mode *mode)
{
    if (mode->leaf == pt_mol_exec)
        flow->next_mode = flow_known_mode(pt_get_exec_mode(&mode->bits.exec));
    else if (!flow->in_psb && flow->enabled && !mode->bits.tsx.abrt)
        flow->fup_role = FUP_STATUS;
}

/* What follows an overflow is what most errata are about, so that is left to libipt if it can. */
static void take_overflow(struct flow *flow, struct input *input)
{
    flow->timing.has_tma = false;
    flow->in_psb = false;
    if (flow->config.family && hand_over_to_libipt(flow, input))
        return;
    flow_stop(flow, GAP_OVERFLOW, 0);
    flow->enabled = false;
    flow->has_interrupt = false;
    flow->fup_role = FUP_RESUME;
}

static inline void take_timing(struct flow *flow, const struct pt_packet *packet)
{
    if (timing_update(&flow->timing, &flow->config, packet))
        flow_take_tsc(flow);
}

/* Returns whether the packet fits the code. */
static bool take_packet(struct flow *flow, struct input *input, const struct pt_packet *packet)
{
    bool fits = true;

    switch (packet->type) {
    case ppt_tnt_8:
    case ppt_tnt_64:
        take_outcomes(flow, packet->payload.tnt.payload, packet->payload.tnt.bit_size, &fits);
        break;
    case ppt_tip:
    case ppt_tip_pge:
    case ppt_tip_pgd:
    case ppt_fup:
        return take_ip_packet(flow, packet);
    case ppt_psb:
        begin_psb(flow, input->at - packet->size);
        break;
    case ppt_psbend:
        end_psb(flow, input);
        break;
    case ppt_mode:
        take_mode(flow, &packet->payload.mode);
        break;
    case ppt_ovf:
        take_overflow(flow, input);
        break;
    case ppt_mnt:
        flow_take_maintenance(flow, packet->payload.mnt.payload);
        break;
    case ppt_ptw:
    case ppt_exstop:
        if (packet->type == ppt_ptw ? packet->payload.ptw.ip : packet->payload.exstop.ip)
            flow->fup_role = FUP_STATUS;
        break;
    case ppt_cyc:
        /* An overflow may have cut it short (erratum SKD007). */
        if (flow->config.family && input->at < input->end && packet_is_overflow(input->at - 1) &&
            hand_over_to_libipt(flow, input))
            break;
        take_timing(flow, packet);
        break;
    default:
        take_timing(flow, packet);
        break;
    }
    return fits;
}

/* Returns whether they fit the code. */
static bool take_common_packets(struct flow *flow, struct input *input)
{
    while (!flow->outcomes.count) {
        input->at = flow_take_common_packets(flow, input->at, input->end);
        if (!flow->outcomes.count)
            break;
        if (!flow_walk_outcomes(flow))
            return false;
    }
    return true;
}

/* The flow goes on at the next packet that has an address. */
static void recover(struct flow *flow, struct input *input, bool lost_packet_boundary)
{
    if (hand_over_to_libipt(flow, input))
        return;
    flow_stop(flow, GAP_BAD_TRACE, 0);
    flow->has_interrupt = false;
    if (lost_packet_boundary)
        flow->synchronised = false;
}

static void keep_partial(struct flow *flow, const uint8_t *from, const uint8_t *end)
{
    flow->partial_size = MIN((size_t)(end - from), sizeof(flow->partial));
    memmove(flow->partial, end - flow->partial_size, flow->partial_size);
}

static bool synchronise(struct flow *flow, struct input *input)
{
    size_t size = (size_t)(input->end - input->at);
    size_t offset = packets_find_psb(input->at, size, 0);

    /* After libipt's turn only a PSB says enough to go on, even for a thread in the kernel. */
    if (offset && (flow->running || (flow->has_started && !flow->gap)))
        flow_stop(flow, GAP_BAD_TRACE, 0);
    if (offset == size) {
        keep_partial(flow, input->at, input->end);
        return false;
    }
    input->at += offset;
    flow->synchronised = true;
    flow->has_started = true;
    return true;
}

static void read_packets(struct flow *flow, struct input *input)
{
    while (input->at < input->end && (flow->synchronised || synchronise(flow, input))) {
        if (!take_common_packets(flow, input)) {
            recover(flow, input, false);
            continue;
        }

        struct pt_packet packet;
        int size = pt_pkt_sync_set(input->decoder, (uint64_t)(input->at - input->begin));

        if (size >= 0)
            size = pt_pkt_next(input->decoder, &packet, sizeof(packet));
        if (size == -pte_eos && input->end - input->at < PACKET_MAX_SIZE) {
            keep_partial(flow, input->at, input->end);
            return;
        }
        input->at += MAX(size, 1);
        if (size <= 0 || !take_packet(flow, input, &packet))
            recover(flow, input, size <= 0);
    }
}

void flow_feed(struct flow *flow, const struct flow_packets *packets)
{
    struct input input = {.begin = packets->bytes};
    size_t size = packets->size;
    byte_vec joined = {0};

    if (!size)
        return;
    if (flow->partial_size) {
        vec_append(&joined, flow->partial, flow->partial_size);
        vec_append(&joined, packets->bytes, size);
        input.begin = joined.items;
        size = joined.count;
        flow->partial_size = 0;
    }
    flow->config = *packets->config;
    flow->clock = packets->clock;
    flow->line.number = 0;
    if (!flow->graph) {
        flow->graph = flow->client->graph(flow->client, flow->time);
        if (flow->running)
            flow_go(flow, flow->address);
    }

    struct pt_config config = packets_config(NULL, input.begin, size);

    input.at = input.begin;
    input.end = input.begin + size;
    flow->input_end = input.end;
    input.decoder = memory_check(pt_pkt_alloc_decoder(&config));
    read_packets(flow, &input);
    pt_pkt_free_decoder(input.decoder);
    vec_free(&joined);
    flow->period = NULL;
    flow->status.time = flow_now(flow);
}
