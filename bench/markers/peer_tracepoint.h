/* An LTTng-UST tracepoint with the payload of ipcprof_send(). LTTng includes this several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER ipcprof_peer

#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "peer_tracepoint.h"

#if !defined(PEER_TRACEPOINT_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define PEER_TRACEPOINT_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(ipcprof_peer, send,
    LTTNG_UST_TP_ARGS(uint64_t, channel, uint64_t, id, uint32_t, name, uint32_t, bytes),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(uint64_t, channel, channel)
        lttng_ust_field_integer(uint64_t, id, id)
        lttng_ust_field_integer(uint32_t, name, name)
        lttng_ust_field_integer(uint32_t, bytes, bytes)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
