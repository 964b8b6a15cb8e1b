/* The index of a recording's traces: which thread has which stretches and gaps. Opening it reads no
 * packets and no code. It does not change, so threads may share it. */
#pragma once

#include "lib/base/clock_map.h"
#include "lib/pt/format.h"
#include "lib/recording/recording.h"

struct layout_change {
    int64_t since;
    uint32_t layout; /* for trace_code_layout() */
};

struct stored_stretch {
    uint64_t serial;
    struct trace_span span;
    struct trace_config config;
    struct clock_map clock;
    span_vec windows;
    VEC(struct layout_change) layouts;
    uint64_t size;
    size_t first_chunk; /* its packets, among the recording's chunks */
    size_t chunk_count;
    bool untimed;
    bool ends_stopped;
    bool layouts_expire; /* without waiting for the thread to enter the kernel */
};

/* Stretches that each continue the one before, and so are decoded as one. */
struct trace_chain {
    size_t first;
    size_t count;
    span_vec windows; /* the times that count, normalised */
};

struct trace_gap {
    struct trace_span span;
    enum trace_gap_reason reason;
    bool has_frame; /* a visitor of functions has entered FUNCTION_GAP for it */
};

/* Each array is in the order of time. */
struct trace_stream {
    uint32_t thread;
    uint64_t size; /* of its packets */
    VEC(struct stored_stretch) stretches;
    VEC(struct trace_chain) chains;
    VEC(struct trace_gap) gaps; /* those that were known when recording */
};

struct traces {
    const struct recording *recording;
    VEC(struct trace_stream) streams;
    struct map stream_numbers;
    uint64_t size;
    bool untimed; /* some of it has no timing packets */
};

/* `recording` must outlive the index, which is empty if it has no traces. */
struct traces *traces_open(const struct recording *recording);
void traces_close(struct traces *traces);

/* NULL if the thread has neither a stretch nor a gap. */
const struct trace_stream *traces_stream(const struct traces *traces, uint32_t thread);

/* Takes the next part of a stretch, or NULL where one is missing. Returns whether to go on. */
typedef bool packet_reader(void *context, const uint8_t *bytes, size_t size);

/* Returns false if `reader` did. */
bool traces_read_packets(const struct traces *traces, const struct stored_stretch *stretch,
                         packet_reader *reader, void *context);

#define OFFSET_UNKNOWN UINT64_MAX

/* Keeps the part that was read last, as one piece of a walk ends in the part where the next begins.
 * Zeroed, it has none. */
struct part_cache {
    size_t chunk;
    void *message;
};

void part_cache_free(struct part_cache *cache);

/* As traces_read_packets() for one part, of at least one. `offset` is where the one before ended,
 * or unknown. */
bool traces_read_part(const struct traces *traces, const struct stored_stretch *stretch,
                      size_t part, struct part_cache *cache, uint64_t *offset,
                      packet_reader *reader, void *context);

static inline size_t stretch_part_count(const struct stored_stretch *stretch)
{
    return MAX(stretch->chunk_count, 1);
}
