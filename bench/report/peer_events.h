/* An LTTng-UST tracepoint with the fields of one of our events. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER report_peer

#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "peer_events.h"

#if !defined(PEER_EVENTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define PEER_EVENTS_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(report_peer, message,
    LTTNG_UST_TP_ARGS(uint64_t, id),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(uint64_t, channel, id % 12)
        lttng_ust_field_integer(uint64_t, id, id)
        lttng_ust_field_integer(uint32_t, name, (uint32_t)id % 200)
        lttng_ust_field_integer(uint32_t, bytes, (uint32_t)id % 1000)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
