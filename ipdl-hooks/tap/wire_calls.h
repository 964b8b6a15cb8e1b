/* Infers sync calls from the wire, in a process without hooks. A call lasts from its request's
 * write to its reply's arrival. It fails when its channel or its connection closes, as Gecko then
 * wakes the caller. */
#pragma once

#include "markers/event.h"

enum {
    WIRE_CALLS = 16 /* of more that wait at once, some can be ended only by their replies */
};

struct wire_call {
    uint64_t port; /* the caller's */
    uint64_t seqno;
    uint64_t header;
    uint32_t generation; /* of the process that waits, or 0 in a free entry */
};

/* The calls that wait on one connection. */
struct wire_calls {
    struct wire_call entries[WIRE_CALLS];
    uint32_t next;
};

/* These take the wire's event for a sync request's write, and for a sync reply's arrival. */
void wire_calls_begin(struct wire_calls *calls, const struct event *request);
void wire_calls_end(struct wire_calls *calls, const struct event *reply);

/* Fails the calls from one port, or all of them for NULL. */
void wire_calls_fail(struct wire_calls *calls, const uint64_t *port);
