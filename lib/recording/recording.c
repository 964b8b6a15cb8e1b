/* Walks a recording's chunks in the order that they were written. A segment counts from its first
 * chunk up to the first one that is missing. Each segment's header says how much came before it,
 * which tells a gap's bounds and the exact number of events in it. */
#include "lib/recording/recording.h"

#include "lib/recording/source.h"

enum {
    MAX_CPUS = 8192, /* as the kernel's */
    EVENTS_FOR_EACH_OTHER = 4,
};

struct loader {
    struct recording *recording;
    struct chunk_position position;
    uint64_t event_weight;
    int64_t whole_until;
    bool damaged;
    bool stopped_early;
    bool ended;
    bool skips_states;
    struct map caveats; /* from (process, text) to one more than the index of one with no bounds */
};

static void add_caveat(struct loader *loader, struct stored_caveat caveat)
{
    struct recording *recording = loader->recording;

    if (caveat.kind == STORED_CAVEAT_GAP && recording->caveats.count) {
        struct stored_caveat *last = vec_last(&recording->caveats);

        if (last->kind == STORED_CAVEAT_GAP && last->text == caveat.text &&
            last->end == caveat.start) {
            last->end = caveat.end;
            last->count += caveat.count;
            return;
        }
    }
    if (caveat.start == TIME_UNKNOWN) {
        uint64_t known = map_get(&loader->caveats, caveat.process, caveat.text);

        if (known) {
            recording->caveats.items[known - 1].count += caveat.count;
            return;
        }
        map_put(&loader->caveats, caveat.process, caveat.text, recording->caveats.count + 1);
    }
    vec_push(&recording->caveats, caveat);
}

static void add_text(struct loader *loader, uint32_t text)
{
    add_caveat(loader,
               (struct stored_caveat){.start = TIME_UNKNOWN, .end = TIME_UNKNOWN, .text = text});
}

static uint32_t intern(struct recording *recording, ProtobufCBinaryData text)
{
    return strtab_intern_bytes(&recording->catalog.strings, text.data, text.len);
}

static void note_gap(struct loader *loader, uint32_t number, const Rec__Segment *segment)
{
    struct recording *recording = loader->recording;
    bool follows = number == (loader->position.in_segment ? loader->position.segment + 1 : 0);
    bool cut_short = follows && segment->previous_chunks != loader->position.next_index;
    uint64_t missing = segment->events_before - MIN(segment->events_before, loader->event_weight);

    if (follows && !cut_short && !missing)
        return;

    bool damage = cut_short || !segment->gap_reason.len;
    int64_t end = time_clamp(segment->start);

    loader->damaged |= damage;
    add_caveat(loader, (struct stored_caveat){
                           .kind = STORED_CAVEAT_GAP,
                           .start = MIN(loader->whole_until, end),
                           .end = end,
                           .count = MIN(missing, (uint64_t)TIME_LIMIT),
                           .text = damage ? catalog_string(&recording->catalog,
                                                           "part of the file is damaged or missing")
                                          : intern(recording, segment->gap_reason),
                       });
}

/* Format 1 names none, as it knew only one. */
static const char *architecture_of(struct recording *recording, const Rec__Segment *segment)
{
    if (!segment->architecture.len)
        return ARCHITECTURE_X86_64;
    return catalog_text(&recording->catalog, intern(recording, segment->architecture));
}

static bool read_segment(struct loader *loader, const struct chunk_header *header,
                         const Rec__Segment *segment)
{
    struct recording *recording = loader->recording;

    recording->info = (struct recording_info){
        .start_monotonic = time_clamp(segment->start_monotonic),
        .start_realtime = MAX(0, MIN(segment->start_realtime, INT64_MAX / 2)),
        .sample_interval = MAX(0, MIN(segment->sample_interval, SECOND)),
        .trace = segment->trace <= TRACE_SOFT ? segment->trace : TRACE_OFF,
        .program = catalog_text(&recording->catalog, intern(recording, segment->program)),
        .architecture = architecture_of(recording, segment),
    };
    note_gap(loader, header->segment, segment);
    if (segment->end_reason.len)
        add_text(loader, intern(recording, segment->end_reason));
    map_free(&recording->source->frames);
    loader->position.in_segment = true;
    loader->position.segment = header->segment;
    loader->position.next_index = 0;
    loader->event_weight = segment->events_before;
    loader->damaged |= segment->interrupted;
    loader->stopped_early |= segment->end_reason.len > 0;
    loader->ended = header->kind == CHUNK_END;
    return true;
}

static bool read_states(struct loader *loader, bool samples, const Rec__States *message)
{
    struct recording *recording = loader->recording;
    size_t rows = message->n_time;
    uint64_t sum = 0;

    if (rows > CHUNK_MAX_ROWS || message->n_thread != rows || message->n_state != rows ||
        (samples && (message->n_stack != rows || message->n_syscall != rows)))
        return false;
    for (size_t row = 0; row < rows; row++) {
        sum += (uint64_t)message->time[row];

        int64_t time = time_clamp((int64_t)sum);
        uint32_t thread = recording_thread(recording, message->thread[row]);
        uint8_t state = (uint8_t)message->state[row];

        if (!thread || message->state[row] > THREAD_PREEMPTED)
            continue;
        recording->end = MAX(recording->end, time);
        if (!samples) {
            uint32_t cpu =
                row < message->n_cpu && message->cpu[row] <= MAX_CPUS ? message->cpu[row] : 0;

            vec_push(&recording->switches,
                     (struct state_change){time, thread, state, (uint16_t)cpu});
            continue;
        }

        uint32_t stack =
            source_id(&recording->source->stacks, loader->position.segment, message->stack[row]);

        if (stack) {
            vec_push(&recording->samples,
                     (struct sample){time, thread, stack, (int16_t)message->syscall[row], state});
        }
    }
    return true;
}

static bool read_caveats(struct loader *loader, const Rec__Caveats *message)
{
    const struct recording_source *source = loader->recording->source;

    if (message->n_caveats > 2 * CHUNK_MAX_ROWS)
        return false;
    for (size_t row = 0; row < message->n_caveats; row++) {
        const Rec__Caveat *entry = message->caveats[row];

        add_caveat(loader, (struct stored_caveat){
                               .kind = entry->kind < STORED_CAVEAT_KIND_COUNT ? entry->kind
                                                                              : STORED_CAVEAT_TEXT,
                               .start = source_time(entry->start),
                               .end = MAX(source_time(entry->start), source_time(entry->end)),
                               .count = MIN(entry->count, (uint64_t)TIME_LIMIT),
                               .process = source_id(&source->processes, 0, entry->process),
                               .text = source_id(&source->strings, 0, entry->text),
                           });
    }
    return true;
}

/* The messages that are read when the recording is opened. */
static const ProtobufCMessageDescriptor *const descriptors[] = {
    [CHUNK_SEGMENT] = &rec__segment__descriptor, [CHUNK_END] = &rec__segment__descriptor,
    [CHUNK_CATALOG] = &rec__catalog__descriptor, [CHUNK_SAMPLES] = &rec__states__descriptor,
    [CHUNK_SWITCHES] = &rec__states__descriptor, [CHUNK_CAVEATS] = &rec__caveats__descriptor,
    [CHUNK_SYMBOLS] = &rec__symbols__descriptor, [CHUNK_SUMMARY] = &rec__summary__descriptor,
};

static bool read_message(struct loader *loader, const struct chunk_header *header, void *message)
{
    switch (header->kind) {
    case CHUNK_CATALOG:
        return catalog_read(loader->recording, header->segment, message);
    case CHUNK_SAMPLES:
    case CHUNK_SWITCHES:
        return read_states(loader, header->kind == CHUNK_SAMPLES, message);
    case CHUNK_SYMBOLS:
        return late_symbols_read(loader->recording, message);
    case CHUNK_SUMMARY:
        summary_read(loader->recording, message);
        return true;
    case CHUNK_CAVEATS:
        return read_caveats(loader, message);
    default:
        return read_segment(loader, header, message);
    }
}

static bool read_chunk(struct loader *loader, const struct located_chunk *chunk)
{
    struct recording *recording = loader->recording;
    const struct chunk_header *header = &chunk->header;

    if (loader->skips_states && (header->kind == CHUNK_SAMPLES || header->kind == CHUNK_SWITCHES))
        return true;
    if (header->kind < COUNT_OF(descriptors) && descriptors[header->kind]) {
        void *message = source_unpack(recording->source, chunk->offset, descriptors[header->kind]);
        bool ok = message && read_message(loader, header, message);

        chunk_free_message(message);
        return ok;
    }
    if (header->kind == CHUNK_EVENTS) {
        if (header->event_count > CHUNK_MAX_ROWS)
            return false;
        recording_summary_free(&recording->summary);
        vec_push(&recording->source->event_chunks, *chunk);
        recording->event_count += header->event_count;
        loader->event_weight += header->event_weight;
    } else if (header->kind == CHUNK_WAIT_EVENTS) {
        vec_push(&recording->source->wait_chunks, chunk->offset);
    } else if (header->kind >= CHUNK_FIRST_TRACE) {
        vec_push(&recording->chunks,
                 (struct recording_chunk){chunk->offset, header->segment, header->kind});
    }
    return true;
}

static void load(struct recording *recording, bool skips_states)
{
    struct loader loader = {.recording = recording, .skips_states = skips_states};

    recording->info.program = "";
    recording->info.architecture = ARCHITECTURE_UNKNOWN;
    vec_each (chunk, &recording->source->chunks) {
        if (chunk->header.segment == NO_SEGMENT && chunk->header.kind == CHUNK_SYMBOLS) {
            read_chunk(&loader, chunk);
            continue;
        }
        if (loader.ended || !chunk_comes_next(&loader.position, &chunk->header) ||
            !read_chunk(&loader, chunk))
            continue;
        loader.position.next_index++;
        loader.whole_until = MAX(loader.whole_until, time_clamp(chunk->header.whole_until));
    }

    recording->source->has_ended = loader.ended;

    int64_t last_event = last_event_time(recording);

    recording->end = MAX(recording->end, MAX(loader.whole_until, last_event));
    recording->complete = loader.ended && !loader.damaged && !loader.stopped_early;
    if (!loader.ended) {
        add_text(&loader, catalog_string(&recording->catalog,
                                         "the recording is incomplete: its collector is still "
                                         "running or was killed, or the file was cut"));
    }
    map_free(&loader.caveats);
    late_symbols_apply(recording);
}

static struct recording *create(void)
{
    struct recording *recording = memory_new(1, sizeof(*recording));

    recording->source = memory_new(1, sizeof(*recording->source));
    catalog_init(&recording->catalog);
    return recording;
}

static struct recording *finish_opening(struct recording *recording, bool opened, const char *name,
                                        struct error *error)
{
    struct recording_source *source = recording->source;

    if (opened)
        source->chunks = source_list_chunks(source);
    if (!opened || !source_check_expansion(source, &source->chunks, name, error)) {
        recording_close(recording);
        return NULL;
    }
    load(recording, false);
    return recording;
}

struct recording *recording_open(const char *path, struct error *error)
{
    struct recording *recording = create();

    return finish_opening(recording, source_open(recording->source, path, error), path, error);
}

struct recording *recording_open_bytes(const void *bytes, size_t size, const char *name,
                                       struct error *error)
{
    struct recording *recording = create();

    recording->source->bytes = bytes;
    recording->source->size = size;
    return finish_opening(recording, source_check_header(recording->source, name, error), name,
                          error);
}

const struct stat *recording_status(const struct recording *recording)
{
    return &recording->source->status;
}

bool recording_is_mostly_events(const struct recording *recording)
{
    uint64_t events = 0;
    uint64_t others = 0;

    vec_each (chunk, &recording->source->chunks) {
        uint32_t kind = chunk->header.kind;

        if (kind == CHUNK_EVENTS)
            events += chunk->header.unpacked_size;
        else if (kind == CHUNK_SAMPLES || kind == CHUNK_SWITCHES || kind == CHUNK_WAIT_EVENTS)
            others += chunk->header.unpacked_size;
    }
    return others <= events / EVENTS_FOR_EACH_OTHER;
}

const void *recording_outline(const struct recording *recording, size_t *size)
{
    *size = recording->source->chunks.count * sizeof(struct located_chunk);
    return recording->source->chunks.items;
}

struct recording *recording_open_outline(const char *path, const void *outline, size_t size)
{
    struct recording *recording = create();
    struct recording_source *source = recording->source;
    struct error error;
    bool fits = source_open(source, path, &error);

    vec_append(&source->chunks, outline, size / sizeof(struct located_chunk));
    vec_each (chunk, &source->chunks)
        fits = fits && chunk->offset < source->size;
    if (!fits) {
        recording_close(recording);
        return NULL;
    }
    load(recording, true);
    return recording;
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    source_close(recording->source);
    free(recording->source);
    catalog_free(&recording->catalog);
    vec_free(&recording->samples);
    vec_free(&recording->switches);
    vec_free(&recording->caveats);
    vec_free(&recording->chunks);
    recording_summary_free(&recording->summary);
    vec_free(&recording->symbols.list);
    map_free(&recording->symbols.numbers);
    free(recording);
}

ProtobufCMessage *recording_read_chunk(const struct recording *recording,
                                       const struct recording_chunk *chunk,
                                       const ProtobufCMessageDescriptor *descriptor)
{
    return source_unpack(recording->source, chunk->offset, descriptor);
}

bool recording_has_changed(const struct recording *recording)
{
    return __atomic_load_n(&recording->source->has_changed, __ATOMIC_RELAXED);
}

uint32_t recording_thread(const struct recording *recording, uint32_t written_id)
{
    return source_id(&recording->source->threads, 0, written_id);
}
