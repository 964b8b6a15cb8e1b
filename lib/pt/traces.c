#include "lib/pt/traces.h"

#include "lib/recording/chunk.h"
#include "trace.pb-c.h"

static struct trace_stream *stream_for(struct traces *traces, uint32_t written_thread)
{
    uint32_t thread = recording_thread(traces->recording, written_thread);

    if (!thread)
        return NULL;
    if (!map_get(&traces->stream_numbers, thread, 0)) {
        vec_push(&traces->streams, (struct trace_stream){.thread = thread});
        map_put(&traces->stream_numbers, thread, 0, traces->streams.count);
    }
    return &traces->streams.items[map_get(&traces->stream_numbers, thread, 0) - 1];
}

const struct trace_stream *traces_stream(const struct traces *traces, uint32_t thread)
{
    uint64_t number = map_get(&traces->stream_numbers, thread, 0);

    return number ? &traces->streams.items[number - 1] : NULL;
}

static struct trace_span checked_span(int64_t start, int64_t end)
{
    return (struct trace_span){time_clamp(start), time_clamp(MAX(start, end))};
}

static struct trace_config read_config(const Ipcprof__Trace__Config *message)
{
    if (!message)
        return (struct trace_config){0};
    return (struct trace_config){
        .family = (uint16_t)message->family,
        .model = (uint8_t)message->model,
        .stepping = (uint8_t)message->stepping,
        .tsc_ctc_numerator = message->tsc_ctc_numerator,
        .tsc_ctc_denominator = message->tsc_ctc_denominator,
        .mtc_period = message->mtc_period & 15,
        .nominal_ratio = (uint8_t)message->nominal_ratio,
        .mtc = message->mtc,
        .cyc = message->cyc,
        .no_return_compression = message->no_return_compression,
    };
}

static struct stored_stretch read_stretch(const Ipcprof__Trace__Stretch *message)
{
    struct stored_stretch stretch = {
        .serial = message->serial,
        .span = checked_span(message->start, message->end),
        .config = read_config(message->config),
        .size = MIN(message->size, UINT64_C(1) << 40),
        .untimed = message->untimed,
        .ends_stopped = message->ends_stopped,
        .layouts_expire = message->layouts_expire,
    };

    for (size_t i = 0; i < MIN(message->n_clock_ticks, message->n_clock_times); i++)
        clock_map_add(&stretch.clock, (struct clock_pair){message->clock_ticks[i],
                                                          time_clamp(message->clock_times[i])});
    for (size_t i = 0; i < MIN(message->n_window_starts, message->n_window_ends); i++)
        vec_push(&stretch.windows,
                 checked_span(message->window_starts[i], message->window_ends[i]));
    for (size_t i = 0; i < MIN(message->n_layout_times, message->n_layouts); i++)
        vec_push(&stretch.layouts,
                 (struct layout_change){message->layout_times[i], message->layouts[i]});
    return stretch;
}

static void add_stretch(struct traces *traces, size_t chunk, const Ipcprof__Trace__Stretch *message)
{
    const struct recording *recording = traces->recording;
    struct trace_stream *stream = stream_for(traces, message->thread);

    if (!stream)
        return;

    struct stored_stretch stretch = read_stretch(message);

    stretch.first_chunk = ++chunk;
    while (chunk < recording->chunks.count &&
           recording->chunks.items[chunk].kind == CHUNK_TRACE_PACKETS)
        chunk++;
    stretch.chunk_count = chunk - stretch.first_chunk;
    if (!stream->chains.count || !message->continues ||
        message->continues != vec_last(&stream->stretches)->serial)
        vec_push(&stream->chains, (struct trace_chain){.first = stream->stretches.count});
    vec_last(&stream->chains)->count++;
    vec_push(&stream->stretches, stretch);
    stream->size += stretch.size;
    traces->size += stretch.size;
    traces->untimed |= message->untimed;
}

static void add_gap(struct traces *traces, const Ipcprof__Trace__Gap *message)
{
    struct trace_stream *stream = stream_for(traces, message->thread);
    uint32_t reason = message->reason < GAP_REASON_COUNT ? message->reason : 0;

    if (stream)
        vec_push(&stream->gaps,
                 (struct trace_gap){checked_span(message->start, message->end), .reason = reason});
}

static void gather_windows(const struct trace_stream *stream, struct trace_chain *chain)
{
    const struct stored_stretch *first = &stream->stretches.items[chain->first];
    const struct stored_stretch *last = first + chain->count - 1;

    for (const struct stored_stretch *stretch = first; stretch <= last; stretch++) {
        int64_t end = stretch < last ? MAX(stretch->span.end, stretch[1].span.start) : TIME_LIMIT;

        if (!stretch->windows.count)
            vec_push(&chain->windows,
                     (struct trace_span){stretch > first ? stretch->span.start : -TIME_LIMIT, end});
        /* If a window was still open, the next stretch knows better. */
        vec_each (window, &stretch->windows)
            vec_push(
                &chain->windows,
                (struct trace_span){window->start, window->end == TIME_LIMIT ? end : window->end});
    }
    spans_normalise(&chain->windows);
}

static int compare_gaps(const void *a, const void *b)
{
    return COMPARE(((const struct trace_gap *)a)->span.start,
                   ((const struct trace_gap *)b)->span.start);
}

struct traces *traces_open(const struct recording *recording)
{
    struct traces *traces = memory_new(1, sizeof(*traces));

    traces->recording = recording;
    for (size_t i = 0; i < recording->chunks.count; i++) {
        const struct recording_chunk *chunk = &recording->chunks.items[i];
        bool is_gap = chunk->kind == CHUNK_TRACE_GAP;

        if (!is_gap && chunk->kind != CHUNK_TRACE_STRETCH)
            continue;

        ProtobufCMessage *message = recording_read_chunk(
            recording, chunk,
            is_gap ? &ipcprof__trace__gap__descriptor : &ipcprof__trace__stretch__descriptor);

        if (!message)
            continue;
        if (is_gap)
            add_gap(traces, (const Ipcprof__Trace__Gap *)message);
        else
            add_stretch(traces, i, (const Ipcprof__Trace__Stretch *)message);
        protobuf_c_message_free_unpacked(message, NULL);
    }
    vec_each (stream, &traces->streams) {
        vec_sort(&stream->gaps, compare_gaps);
        vec_each (chain, &stream->chains)
            gather_windows(stream, chain);
    }
    return traces;
}

void traces_close(struct traces *traces)
{
    if (!traces)
        return;
    vec_each (stream, &traces->streams) {
        vec_each (stretch, &stream->stretches) {
            clock_map_free(&stretch->clock);
            vec_free(&stretch->windows);
            vec_free(&stretch->layouts);
        }
        vec_each (chain, &stream->chains)
            vec_free(&chain->windows);
        vec_free(&stream->stretches);
        vec_free(&stream->chains);
        vec_free(&stream->gaps);
    }
    vec_free(&traces->streams);
    map_free(&traces->stream_numbers);
    free(traces);
}

void part_cache_free(struct part_cache *cache)
{
    if (cache->message)
        protobuf_c_message_free_unpacked(cache->message, NULL);
    cache->message = NULL;
}

static const Ipcprof__Trace__Packets *unpack_part(const struct recording *recording, size_t chunk,
                                                  struct part_cache *cache)
{
    if (!cache->message || cache->chunk != chunk) {
        part_cache_free(cache);
        cache->chunk = chunk;
        cache->message = recording_read_chunk(recording, &recording->chunks.items[chunk],
                                              &ipcprof__trace__packets__descriptor);
    }
    return cache->message;
}

bool traces_read_part(const struct traces *traces, const struct stored_stretch *stretch,
                      size_t part, struct part_cache *cache, uint64_t *offset,
                      packet_reader *reader, void *context)
{
    const Ipcprof__Trace__Packets *packets =
        part < stretch->chunk_count
            ? unpack_part(traces->recording, stretch->first_chunk + part, cache)
            : NULL;
    bool wanted = true;

    if (packets && packets->serial == stretch->serial && packets->data.len) {
        bool follows = *offset == packets->offset || *offset == OFFSET_UNKNOWN;

        wanted = (follows || reader(context, NULL, 0)) &&
                 reader(context, packets->data.data, packets->data.len);
        *offset = MIN(packets->offset + packets->data.len, OFFSET_UNKNOWN - 1);
    }
    return wanted && (part + 1 < stretch->chunk_count || *offset == stretch->size ||
                      reader(context, NULL, 0));
}

bool traces_read_packets(const struct traces *traces, const struct stored_stretch *stretch,
                         packet_reader *reader, void *context)
{
    struct part_cache cache = {0};
    uint64_t offset = 0;
    bool wanted = true;

    for (size_t part = 0; wanted && part < stretch_part_count(stretch); part++)
        wanted = traces_read_part(traces, stretch, part, &cache, &offset, reader, context);
    part_cache_free(&cache);
    return wanted;
}
