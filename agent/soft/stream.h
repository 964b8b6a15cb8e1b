/* The writing end of a thread's stream; markers/soft.h has the layout. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "markers/soft.h"

struct stream {
    struct soft_stream *shared; /* NULL until it is open */
    uint64_t head;
    uint64_t covered_until; /* the time of the last record */
    bool broken;            /* a loss has been written, and no start since */
};

/* Makes the memory and gives it to the collector with `request`. Signals are blocked. Nothing
 * else here waits, and this for a bounded time. */
bool stream_open(struct stream *stream, const struct soft_request *request, uint64_t ticks);
void stream_close(struct stream *stream);

bool stream_is_heard(const struct stream *stream, uint64_t ticks);

/* Says that the packets begin afresh. False while the stream is broken and the ring is crowded. */
bool stream_start(struct stream *stream, uint64_t ticks);

/* Breaks the stream if the packets do not fit. A broken one takes none. */
void stream_write(struct stream *stream, const uint8_t *packets, size_t size, uint64_t ticks);

/* What comes after the last record is lost. */
void stream_break(struct stream *stream, enum soft_record_kind why);
