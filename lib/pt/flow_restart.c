/* Where a fresh flow can take over from one that has decoded all before. */
#include "lib/pt/flow_state.h"

/* False for a packet that a PSB+ should not hold. */
static bool take_packet(struct flow_restart *restart, const struct trace_config *config,
                        const struct pt_packet *packet)
{
    switch (packet->type) {
    case ppt_fup:
        if (restart->address || packet->payload.ip.ipc == pt_ipc_suppressed)
            return false;
        restart->address = packet_ip(&packet->payload.ip, 0);
        return restart->address != 0;
    case ppt_mode:
        if (packet->payload.mode.leaf == pt_mol_exec)
            restart->mode = flow_known_mode(pt_get_exec_mode(&packet->payload.mode.bits.exec));
        return true;
    case ppt_tsc:
    case ppt_tma:
    case ppt_cbr:
    case ppt_mtc:
    case ppt_cyc:
        if (timing_update(&restart->timing, config, packet))
            restart->tsc = timing_tsc(&restart->timing, config);
        return true;
    default:
        return packet->type == ppt_pad || packet->type == ppt_pip || packet->type == ppt_vmcs;
    }
}

bool flow_read_restart(struct flow_restart *restart, const struct flow_packets *packets)
{
    struct pt_config config =
        packets_config(NULL, packets->bytes, MIN(packets->size, MAX_PSB_PLUS));
    struct pt_packet_decoder *decoder = memory_check(pt_pkt_alloc_decoder(&config));
    struct pt_packet packet = {.type = ppt_invalid};
    bool goes_on = pt_pkt_sync_set(decoder, PSB_SIZE) >= 0;

    *restart = (struct flow_restart){.size = packets->size, .mode = ptem_64bit};
    while (goes_on) {
        packet.type = ppt_invalid;
        goes_on = pt_pkt_next(decoder, &packet, sizeof(packet)) > 0 &&
                  take_packet(restart, packets->config, &packet);
    }
    pt_pkt_free_decoder(decoder);
    if (packet.type != ppt_psbend || !restart->tsc || !restart->address ||
        is_kernel_address(restart->address))
        return false;
    restart->time = timing_time(packets->clock, restart->tsc);
    return true;
}

/* All else that a flow knows is either forgotten at a PSB or follows from these. */
bool flow_is_at_restart(struct flow *flow, const struct flow_restart *restart)
{
    return flow->period && (size_t)(flow->input_end - flow->period) == restart->size &&
           flow->running && flow->address == restart->address && flow->mode == restart->mode &&
           flow->tsc == restart->tsc && flow->time == flow_time_of(flow, flow->tsc) &&
           timing_equal(&flow->timing, &restart->timing);
}
