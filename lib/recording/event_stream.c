/* Merges the threads' runs of events by time. A chunk is unpacked when the stream reaches its first
 * event and freed after its last, so only the few that overlap are in memory. */
#include "lib/recording/columns.h"
#include "lib/recording/source.h"

enum {
    /* A real recording has two or three open. Past this, order gives way to memory. */
    MAX_OPEN_CHUNKS = 256,
    RECENT_NAMES = 1024,
};

struct open_chunk {
    size_t runs_left;
    struct event events[];
};

struct run {
    int64_t time; /* of the next */
    struct event *next;
    struct event *end;
    struct open_chunk *chunk;
    size_t order; /* breaks ties, which keeps each thread's events in order */
};

struct waiting_chunk {
    const struct located_chunk *located;
    int64_t first_time;
    size_t order;
};

struct name {
    uint32_t written;
    uint32_t id;
};

struct event_stream {
    struct recording *recording;
    struct recording_source *source;
    uint64_t unreadable;               /* events */
    VEC(struct waiting_chunk) waiting; /* by first time */
    size_t next_waiting;
    size_t open_chunks;
    VEC(struct run) heap;
    int64_t now;
    struct event last_of_run; /* whose chunk may be gone */
    struct name recent_names[RECENT_NAMES];
};

static int compare_waiting(const void *left, const void *right)
{
    const struct waiting_chunk *a = left;
    const struct waiting_chunk *b = right;

    return COMPARE(a->first_time, b->first_time);
}

struct event_stream *event_stream_open_chunks(struct recording *recording, size_t first, size_t end)
{
    struct event_stream *stream = memory_new(1, sizeof(*stream));

    stream->source = recording->source;
    stream->now = -TIME_LIMIT;
    stream->recording = recording;
    for (size_t i = first; i < MIN(end, stream->source->event_chunks.count); i++) {
        const struct located_chunk *chunk = &stream->source->event_chunks.items[i];

        vec_push(&stream->waiting,
                 (struct waiting_chunk){chunk, time_clamp(chunk->header.first_time),
                                        stream->waiting.count});
    }
    vec_sort(&stream->waiting, compare_waiting);
    return stream;
}

struct event_stream *event_stream_open(struct recording *recording)
{
    return event_stream_open_chunks(recording, 0, SIZE_MAX);
}

static bool precedes(const struct run *a, const struct run *b)
{
    return a->time < b->time || (a->time == b->time && a->order < b->order);
}

static void heap_push(struct event_stream *stream, struct run run)
{
    size_t at = stream->heap.count;

    vec_push(&stream->heap, run);
    for (; at && precedes(&run, &stream->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
        stream->heap.items[at] = stream->heap.items[(at - 1) / 2];
    stream->heap.items[at] = run;
}

static void heap_settle_top(struct event_stream *stream)
{
    struct run *heap = stream->heap.items;

    if (precedes(&heap[0], &heap[1]) && (stream->heap.count == 2 || precedes(&heap[0], &heap[2])))
        return;

    struct run run = heap[0];
    size_t at = 0;

    for (size_t child = 1; child < stream->heap.count; child = 2 * at + 1) {
        child += child + 1 < stream->heap.count && precedes(&heap[child + 1], &heap[child]);
        if (!precedes(&heap[child], &run))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = run;
}

static uint32_t translate_name(struct event_stream *stream, uint32_t written)
{
    struct name *name = &stream->recent_names[written % RECENT_NAMES];

    if (name->written != written)
        *name = (struct name){written, source_id(&stream->source->strings, 0, written)};
    return name->id;
}

/* Gives a run the catalog's ids, and leaves out the kinds that a later release may have added.
 * Returns its new end. */
static struct event *translate(struct event_stream *stream, uint32_t segment, struct event *events,
                               size_t count)
{
    const struct recording_source *source = stream->source;
    uint32_t thread = count ? source_id(&source->threads, 0, events->thread) : 0;
    struct event *kept = events;

    for (struct event *event = events; thread && event < events + count; event++) {
        if (event->kind == EVENT_NONE || event->kind > EVENT_EXEC)
            continue;
        event->name = translate_name(stream, event->name);
        event->thread = thread;
        event->time = time_clamp(event->time);
        if (event->flags & EVENT_HAS_SITE)
            event->aux[0] = source_id(&source->stacks, segment, event->aux[0]);
        if (event->flags & EVENT_HAS_LABEL)
            event->aux[1] = source_id(&source->strings, 0, event->aux[1]);
        if (event->kind == EVENT_LOST) {
            event->aux[0] = (uint64_t)MAX(event->time, time_clamp((int64_t)event->aux[0]));
            event->id = MIN(event->id, (uint64_t)TIME_LIMIT);
        }
        if (kept != event)
            *kept = *event;
        kept++;
    }
    return kept;
}

static void open_next_chunk(struct event_stream *stream)
{
    const struct waiting_chunk *waiting = &stream->waiting.items[stream->next_waiting++];
    const struct chunk_header *header = &waiting->located->header;
    Rec__Events *message =
        source_unpack(stream->source, waiting->located->offset, &rec__events__descriptor);
    struct open_chunk *chunk =
        memory_resize(NULL, 1, sizeof(*chunk) + header->event_count * sizeof(struct event));
    struct event *first = chunk->events;
    bool valid =
        message && message->n_form == header->event_count && columns_to_events(message, first);

    chunk->runs_left = 0;
    stream->unreadable += valid ? 0 : header->event_count;
    for (size_t i = 0; valid && i < message->n_run_length; first += message->run_length[i++]) {
        struct event *end = translate(stream, header->segment, first, message->run_length[i]);

        if (end > first) {
            chunk->runs_left++;
            heap_push(stream, (struct run){first->time, first, end, chunk,
                                           waiting->order * CHUNK_MAX_ROWS + chunk->runs_left});
        }
    }
    chunk_free_message(message);
    if (chunk->runs_left)
        stream->open_chunks++;
    else
        free(chunk);
}

static bool next_chunk_is_due(const struct event_stream *stream)
{
    if (stream->next_waiting == stream->waiting.count || stream->open_chunks >= MAX_OPEN_CHUNKS)
        return false;
    return !stream->heap.count ||
           stream->waiting.items[stream->next_waiting].first_time <= stream->heap.items[0].time;
}

static void end_run(struct event_stream *stream, const struct run *run)
{
    if (--run->chunk->runs_left == 0) {
        free(run->chunk);
        stream->open_chunks--;
    }
}

const struct event *event_stream_next(struct event_stream *stream)
{
    while (next_chunk_is_due(stream))
        open_next_chunk(stream);
    if (!stream->heap.count)
        return NULL;

    struct run *top = &stream->heap.items[0];
    struct event *event = top->next++;

    event->time = stream->now = MAX(stream->now, top->time);
    if (top->next == top->end) {
        stream->last_of_run = *event;
        event = &stream->last_of_run;
        end_run(stream, top);
        *top = stream->heap.items[--stream->heap.count];
    } else {
        top->time = top->next->time;
        __builtin_prefetch(&top->next[top->end - top->next > 2 ? 2 : 0]);
    }
    if (stream->heap.count > 1)
        heap_settle_top(stream);
    return event;
}

static void destroy(struct event_stream *stream)
{
    vec_each (run, &stream->heap)
        end_run(stream, run);
    vec_free(&stream->heap);
    vec_free(&stream->waiting);
    free(stream);
}

void event_stream_close(struct event_stream *stream)
{
    struct recording *recording = stream->recording;

    if (stream->unreadable && !recording->source->reported_unreadable) {
        uint32_t text =
            catalog_string(&recording->catalog, "some events could not be read: the file "
                                                "is damaged, or was overwritten while it was open");

        vec_push(&recording->caveats, (struct stored_caveat){0, recording->end, stream->unreadable,
                                                             0, text, STORED_CAVEAT_GAP});
        recording->complete = false;
        recording->source->reported_unreadable = true;
    }
    destroy(stream);
}

int64_t last_event_time(struct recording *recording)
{
    size_t chunks = recording->source->event_chunks.count;
    struct event_stream *stream =
        event_stream_open_chunks(recording, chunks ? chunks - 1 : 0, chunks);
    int64_t time = 0;

    for (const struct event *event; (event = event_stream_next(stream));)
        time = event->time;
    destroy(stream);
    return time;
}
