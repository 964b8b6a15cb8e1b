/* With --trace-gate, a thread asks for its Intel PT descriptor by a request of TOPIC_TRACER. An
 * answer with no descriptor means that the collector traces the thread without its help. */
#pragma once

#include <stdint.h>

enum {
    GATE_TIMEOUT_MS = 1000
};

struct gate_request {
    uint64_t ticks; /* since when the thread has been waiting */
    /* If not 0, the gate was shut when the window began at this time, and the thread gives it up.
     */
    uint64_t missed_since;
    int32_t own_tid;
    uint32_t unused;
};
