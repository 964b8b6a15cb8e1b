#include "lib/recording/writer.h"

#include "lib/recording/catalog_writer.h"
#include "lib/recording/columns.h"
#include "lib/recording/summary_writer.h"
#include "lib/recording/wait_columns.h"

enum {
    DEFAULT_SEGMENT_SIZE = 8 << 20,
    /* A chunk should be a small part of a segment even if its rows hardly compress. */
    SEGMENT_BYTES_A_ROW = 16,
    MIN_ROWS = 256,
    MAX_STANDING_CAVEATS = 1024,
};

struct segment {
    uint32_t number;
    uint32_t chunks; /* that the sink took */
    uint32_t previous_chunks;
    uint64_t events_before;
    size_t size;
    int64_t start;
    bool ending;
    bool broken; /* the sink dropped a chunk, so the rest would be of no use */
};

struct writer {
    struct sink *sink;
    struct writer_watcher *watcher; /* or NULL */
    struct recording_info info;
    struct catalog_writer *catalog;
    struct summary_writer *summary;
    struct chunk_packer packer;
    union { /* one chunk is made at a time */
        struct event_columns columns;
        struct wait_columns wait_columns;
    };
    size_t rows; /* in a full chunk */

    bool started;
    enum sink_result state;
    struct error error;
    struct segment segment;
    uint64_t event_weight;
    int64_t whole_until;

    VEC(struct event) events;
    VEC(struct sample) samples;
    VEC(struct state_change) switches;
    VEC(struct wait_event) wait_events;
    VEC(struct stored_caveat) caveats;
    VEC(struct stored_caveat) standing;
    struct map standing_keys;
    u32_vec changed_processes;
    u32_vec changed_threads;
};

static enum sink_result send(struct writer *writer, struct chunk_header header,
                             const ProtobufCMessage *message)
{
    struct segment *segment = &writer->segment;
    const byte_vec *chunk = &writer->packer.chunk;

    header.segment = segment->number;
    header.index = segment->chunks;
    header.whole_until = MAX(header.whole_until, writer->whole_until);
    chunk_pack(&writer->packer, header, message);

    enum sink_result result =
        writer->sink->put(writer->sink, chunk->items, chunk->count, &writer->error);

    if (result == SINK_TAKEN) {
        segment->chunks++;
        segment->size += chunk->count;
        if (writer->watcher)
            writer->watcher->chunk(writer->watcher, chunk->items, chunk->count);
    } else if (result == SINK_DROPPED) {
        segment->broken = true;
    } else {
        writer->state = result;
    }
    return result;
}

static void send_segment(struct writer *writer, enum chunk_kind kind, const char *end_reason)
{
    Rec__Segment message = REC__SEGMENT__INIT;

    message.start_monotonic = writer->info.start_monotonic;
    message.start_realtime = writer->info.start_realtime;
    message.sample_interval = writer->info.sample_interval;
    message.trace = writer->info.trace;
    message.program = chunk_end_text(writer->info.program);
    message.architecture = chunk_end_text(writer->info.architecture);
    message.start = writer->segment.start;
    message.events_before = writer->segment.events_before;
    message.previous_chunks = writer->segment.previous_chunks;
    message.gap_reason = chunk_end_text(writer->sink->gap_reason);
    message.end_reason = chunk_end_text(end_reason);
    send(writer, (struct chunk_header){.kind = kind}, &message.base);
}

static bool is_writable(const struct writer *writer)
{
    return writer->state == SINK_TAKEN && !writer->segment.broken;
}

static void open_segment(struct writer *writer)
{
    struct sink *sink = writer->sink;

    if (!writer->started && sink->start && !sink->start(sink, &writer->error))
        writer->state = SINK_FAILED;
    writer->started = true;
    if (is_writable(writer) && !writer->segment.chunks)
        send_segment(writer, CHUNK_SEGMENT, NULL);
}

static void put(struct writer *writer, struct chunk_header header, const ProtobufCMessage *message)
{
    open_segment(writer);
    if (is_writable(writer))
        send(writer, header, message);
    if (writer->state == SINK_TAKEN) {
        writer->event_weight += header.event_weight;
        writer->whole_until = MAX(writer->whole_until, header.whole_until);
    }
}

static void put_catalog(void *writer, const Rec__Catalog *message)
{
    put(writer, (struct chunk_header){.kind = CHUNK_CATALOG}, &message->base);
}

static void next_segment(struct writer *writer, int64_t start)
{
    writer->segment = (struct segment){
        .number = writer->segment.number + 1,
        .previous_chunks = writer->segment.chunks,
        .events_before = writer->event_weight,
        .start = start,
    };
    catalog_writer_reset(writer->catalog);
    vec_append(&writer->caveats, writer->standing.items, writer->standing.count);
}

struct writer *writer_create(struct sink *sink, const struct catalog *catalog,
                             const struct recording_info *info)
{
    struct writer *writer = memory_new(1, sizeof(*writer));

    if (!sink->segment_size || sink->segment_size > DEFAULT_SEGMENT_SIZE)
        sink->segment_size = DEFAULT_SEGMENT_SIZE;
    writer->sink = sink;
    writer->info = *info;
    writer->info.program = memory_format("%s", info->program ? info->program : "");
    writer->info.architecture =
        memory_format("%.*s", CHUNK_MAX_ARCHITECTURE,
                      info->architecture ? info->architecture : ARCHITECTURE_UNKNOWN);
    writer->rows = MIN(MAX(sink->segment_size / SEGMENT_BYTES_A_ROW, MIN_ROWS), CHUNK_MAX_ROWS);
    writer->catalog = catalog_writer_create(catalog, writer->rows, put_catalog, writer);
    writer->summary = summary_writer_create(catalog);
    return writer;
}

void writer_destroy(struct writer *writer)
{
    if (!writer)
        return;
    catalog_writer_destroy(writer->catalog);
    summary_writer_destroy(writer->summary);
    chunk_packer_free(&writer->packer);
    free((char *)writer->info.program);
    free((char *)writer->info.architecture);
    vec_free(&writer->events);
    vec_free(&writer->samples);
    vec_free(&writer->switches);
    vec_free(&writer->wait_events);
    vec_free(&writer->caveats);
    vec_free(&writer->standing);
    map_free(&writer->standing_keys);
    vec_free(&writer->changed_processes);
    vec_free(&writer->changed_threads);
    free(writer);
}

void writer_watch(struct writer *writer, struct writer_watcher *watcher)
{
    writer->watcher = watcher;
}

void writer_add_event(struct writer *writer, const struct event *event)
{
    vec_reserve(&writer->events, writer->events.count + 1);
    writer->events.items[writer->events.count++] = *event;
}

void writer_add_sample(struct writer *writer, const struct sample *sample)
{
    vec_push(&writer->samples, *sample);
}

void writer_add_switch(struct writer *writer, const struct state_change *change)
{
    vec_push(&writer->switches, *change);
}

void writer_add_wait_event(struct writer *writer, const struct wait_event *event)
{
    vec_push(&writer->wait_events, *event);
}

void writer_add_caveat(struct writer *writer, const struct stored_caveat *caveat)
{
    if (!caveat->count && caveat->start == TIME_UNKNOWN) {
        if (map_get(&writer->standing_keys, caveat->process, caveat->text))
            return;
        if (writer->standing.count < MAX_STANDING_CAVEATS) {
            map_put(&writer->standing_keys, caveat->process, caveat->text, true);
            vec_push(&writer->standing, *caveat);
        }
    }
    vec_push(&writer->caveats, *caveat);
}

void writer_add_process(struct writer *writer, uint32_t process)
{
    vec_push(&writer->changed_processes, process);
}

void writer_add_thread(struct writer *writer, uint32_t thread)
{
    vec_push(&writer->changed_threads, thread);
}

static int compare_ids(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static void use_changed(struct writer *writer, u32_vec *ids,
                        void (*use)(struct catalog_writer *, uint32_t id, bool changed))
{
    vec_sort(ids, compare_ids);
    for (size_t i = 0; i < ids->count; i++) {
        if (!i || ids->items[i] != ids->items[i - 1])
            use(writer->catalog, ids->items[i], true);
    }
    ids->count = 0;
}

static void flush_changes(struct writer *writer)
{
    use_changed(writer, &writer->changed_processes, catalog_writer_use_process);
    use_changed(writer, &writer->changed_threads, catalog_writer_use_thread);
    catalog_writer_flush(writer->catalog);
}

void writer_add_chunk(struct writer *writer, unsigned kind, const ProtobufCMessage *message)
{
    flush_changes(writer);
    put(writer, (struct chunk_header){.kind = kind}, message);
}

static void put_events(struct writer *writer, const struct event *events, size_t count,
                       int64_t whole_until)
{
    struct chunk_header header = {
        .kind = CHUNK_EVENTS,
        .event_count = (uint32_t)count,
        .first_time = INT64_MAX,
        .whole_until = whole_until,
    };

    for (const struct event *event = events; event < events + count; event++) {
        if (event == events || event->thread != event[-1].thread)
            catalog_writer_use_thread(writer->catalog, event->thread, false);
        if (event == events || event->name != event[-1].name)
            catalog_writer_use_string(writer->catalog, event->name);
        if (event->flags & EVENT_HAS_SITE)
            catalog_writer_use_stack(writer->catalog, (uint32_t)event->aux[0]);
        if (event->flags & EVENT_HAS_LABEL)
            catalog_writer_use_string(writer->catalog, (uint32_t)event->aux[1]);
        header.first_time = MIN(header.first_time, event->time);
        header.event_weight += event->kind == EVENT_LOST ? event->id : event->kind != EVENT_EXEC;
    }
    catalog_writer_flush(writer->catalog);
    summary_writer_take(writer->summary, events, count);
    columns_from_events(&writer->columns, events, count);
    put(writer, header, &writer->columns.message.base);
}

/* Borrows the events' columns of the right types. */
static Rec__States begin_states(struct writer *writer, size_t count)
{
    struct event_columns *columns = &writer->columns;
    Rec__States message = REC__STATES__INIT;

    message.n_time = message.n_thread = message.n_state = count;
    message.time = columns->time;
    message.thread = columns->run_thread;
    message.state = columns->form;
    message.stack = columns->name;
    message.syscall = columns->status;
    message.cpu = columns->size;
    return message;
}

static void put_samples(struct writer *writer, const struct sample *samples, size_t count)
{
    Rec__States message = begin_states(writer, count);

    message.n_stack = message.n_syscall = count;
    for (size_t row = 0; row < count; row++) {
        catalog_writer_use_thread(writer->catalog, samples[row].thread, false);
        catalog_writer_use_stack(writer->catalog, samples[row].stack);
        message.time[row] = samples[row].time - (row ? samples[row - 1].time : 0);
        message.thread[row] = samples[row].thread;
        message.state[row] = samples[row].state;
        message.stack[row] = samples[row].stack;
        message.syscall[row] = samples[row].syscall;
    }
    catalog_writer_flush(writer->catalog);
    put(writer, (struct chunk_header){.kind = CHUNK_SAMPLES}, &message.base);
}

static void put_switches(struct writer *writer, const struct state_change *changes, size_t count)
{
    Rec__States message = begin_states(writer, count);

    message.n_cpu = count;
    for (size_t row = 0; row < count; row++) {
        catalog_writer_use_thread(writer->catalog, changes[row].thread, false);
        message.time[row] = changes[row].time - (row ? changes[row - 1].time : 0);
        message.thread[row] = changes[row].thread;
        message.state[row] = changes[row].state;
        message.cpu[row] = changes[row].cpu;
    }
    catalog_writer_flush(writer->catalog);
    put(writer, (struct chunk_header){.kind = CHUNK_SWITCHES}, &message.base);
}

static void put_wait_events(struct writer *writer, const struct wait_event *events, size_t count)
{
    for (const struct wait_event *event = events; event < events + count; event++) {
        if (event == events || event->thread != event[-1].thread)
            catalog_writer_use_thread(writer->catalog, event->thread, false);
        if (event->other)
            catalog_writer_use_thread(writer->catalog, event->other, false);
        if (event->name)
            catalog_writer_use_string(writer->catalog, event->name);
    }
    catalog_writer_flush(writer->catalog);
    wait_columns_fill(&writer->wait_columns, events, count);
    put(writer, (struct chunk_header){.kind = CHUNK_WAIT_EVENTS},
        &writer->wait_columns.message.base);
}

static void put_caveats(struct writer *writer, const struct stored_caveat *caveats, size_t count)
{
    Rec__Caveats message = REC__CAVEATS__INIT;
    Rec__Caveat *entries = memory_new(count, sizeof(*entries));

    message.n_caveats = count;
    message.caveats = memory_new(count, sizeof(*message.caveats));
    for (size_t row = 0; row < count; row++) {
        Rec__Caveat *entry = message.caveats[row] = &entries[row];

        catalog_writer_use_process(writer->catalog, caveats[row].process, false);
        catalog_writer_use_string(writer->catalog, caveats[row].text);
        rec__caveat__init(entry);
        entry->kind = caveats[row].kind;
        entry->process = caveats[row].process;
        entry->text = caveats[row].text;
        entry->count = caveats[row].count;
        entry->start = caveats[row].start;
        entry->end = caveats[row].end;
    }
    catalog_writer_flush(writer->catalog);
    put(writer, (struct chunk_header){.kind = CHUNK_CAVEATS}, &message.base);
    free(message.caveats);
    free(entries);
}

static void show_rows(const struct writer *writer, int64_t now)
{
    struct writer_rows rows = {
        writer->events.items,
        writer->samples.items,
        writer->switches.items,
        writer->wait_events.items,
        writer->caveats.items,
        writer->events.count,
        writer->samples.count,
        writer->switches.count,
        writer->wait_events.count,
        writer->caveats.count,
        now,
        !is_writable(writer),
    };

    writer->watcher->rows(writer->watcher, &rows);
}

static void flush_rows(struct writer *writer, int64_t now)
{
    size_t rows = writer->rows;

    open_segment(writer);
    flush_changes(writer);
    for (size_t at = 0; at < writer->caveats.count; at += rows)
        put_caveats(writer, writer->caveats.items + at, MIN(writer->caveats.count - at, rows));
    for (size_t at = 0; at < writer->events.count; at += rows) {
        size_t left = writer->events.count - at;

        put_events(writer, writer->events.items + at, MIN(left, rows), left <= rows ? now : 0);
    }
    if (writer->state == SINK_TAKEN)
        writer->whole_until = MAX(writer->whole_until, now);
    for (size_t at = 0; at < writer->samples.count; at += rows)
        put_samples(writer, writer->samples.items + at, MIN(writer->samples.count - at, rows));
    for (size_t at = 0; at < writer->switches.count; at += rows)
        put_switches(writer, writer->switches.items + at, MIN(writer->switches.count - at, rows));
    for (size_t at = 0; at < writer->wait_events.count; at += rows) {
        put_wait_events(writer, writer->wait_events.items + at,
                        MIN(writer->wait_events.count - at, rows));
    }
    if (writer->watcher)
        show_rows(writer, now);
    writer->caveats.count = writer->events.count = 0;
    writer->samples.count = writer->switches.count = writer->wait_events.count = 0;
}

void writer_flush(struct writer *writer, int64_t now)
{
    const struct segment *segment = &writer->segment;
    int64_t longest = writer->sink->segment_duration;

    flush_rows(writer, now);
    if (writer->state != SINK_TAKEN)
        return;
    if (segment->ending || segment->broken || segment->size >= writer->sink->segment_size ||
        (longest && now - segment->start >= longest))
        next_segment(writer, now);
}

void writer_end_segment(struct writer *writer)
{
    writer->segment.ending = true;
}

uint32_t writer_segment(const struct writer *writer)
{
    return writer->segment.number;
}

bool writer_wants_flush(const struct writer *writer)
{
    return writer->events.count >= writer->rows || writer->samples.count >= writer->rows ||
           writer->switches.count >= writer->rows || writer->wait_events.count >= writer->rows ||
           writer->caveats.count >= CHUNK_MAX_ROWS ||
           writer->segment.size >= writer->sink->segment_size;
}

enum sink_result writer_state(const struct writer *writer)
{
    return writer->state;
}

/* A recording that has no room for this is still whole. */
static void put_summary(struct writer *writer)
{
    Rec__Summary *message = is_writable(writer) ? summary_writer_finish(writer->summary) : NULL;

    if (!message)
        return;
    put(writer, (struct chunk_header){.kind = CHUNK_SUMMARY}, &message->base);
    if (writer->state == SINK_FULL)
        writer->state = SINK_TAKEN;
    chunk_free_message(message);
}

bool writer_finish(struct writer *writer, int64_t end, const char *reason, struct error *error)
{
    flush_rows(writer, end);
    put_summary(writer);
    if (writer->state != SINK_FAILED) {
        next_segment(writer, writer->whole_until);
        send_segment(writer, CHUNK_END, writer->state == SINK_FULL ? writer->error.text : reason);
    }
    if (writer->state == SINK_FAILED)
        *error = writer->error;
    return writer->state != SINK_FAILED;
}
