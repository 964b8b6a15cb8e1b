/* report_peer EVENTS: gives LTTng that many events. */
#include <stdlib.h>

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "peer_events.h"

int main(int argc, char **argv)
{
    uint64_t count = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;

    for (uint64_t id = 0; id < count; id++)
        lttng_ust_tracepoint(report_peer, message, id);
    return 0;
}
