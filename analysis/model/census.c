#include "analysis/model/census.h"

#include "analysis/model/tables.h"

static void count_peer(struct census *census, const struct message *message)
{
    census->with_peers++;
    for (size_t i = 0; message->kind != MESSAGE_REPLY && i < CENSUS_PEERS; i++) {
        if (!census->peers[i])
            census->peers[i] = message->peer;
        if (census->peers[i] == message->peer)
            return;
    }
}

/* Its peer is then a name that nobody had yet, rather than a process outside the recording. */
static bool awaits_service(const struct model *model, uint32_t message)
{
    const struct hold *hold = model_hold_after(model, message, INT64_MIN);

    return hold && hold->via == VIA_ACTIVATION;
}

static void count_example(struct census_count *count, const struct model *model, uint32_t id)
{
    if (!model_message(model, count->example)->name &&
        (!count->example || model_message(model, id)->name))
        count->example = id;
    count->count++;
}

static void note_speaker(struct model *model, uint32_t thread, uint8_t framework)
{
    struct process_census *process =
        &model->tables->process_census.items[model_process_of(model, thread)];

    process->frameworks[framework / 64] |= UINT64_C(1) << framework % 64;
}

static void count_message(struct model *model, uint32_t id)
{
    struct census *census = &model->tables->census;
    const struct message *message = &model->tables->messages.items[id];

    tables_prefetch_messages(model->tables, id);
    if (message->peer && (!message->receiver || !message->sender) && !awaits_service(model, id)) {
        count_peer(census, message);
    } else {
        census->unreceived += !message->receiver;
        census->unsent += !message->sender;
    }
    if (message->call) {
        uint8_t flags = model->tables->windows.items[message->call].flags;

        census->inferred_calls += (flags & WINDOW_INFERRED) != 0;
        census->broken_calls += (flags & WINDOW_BROKEN) != 0;
        census->failed_calls += flags & WINDOW_OPEN || message->status;
        census->stretched += (flags & WINDOW_STRETCHED) != 0;
    } else {
        census->stretched += (message->flags & MESSAGE_STRETCHED) != 0;
    }
    census->unhandled +=
        message->kind != MESSAGE_REPLY && message->phases[PHASE_HANDLE] == TIME_UNKNOWN;
    census->arrived += message->arrive_thread != 0;
    if (message->flags & MESSAGE_AMBIGUOUS)
        count_example(&census->ambiguous, model, id);
    if (message->flags & MESSAGE_PAIRED_BY_ORDER)
        count_example(&census->paired_by_order, model, id);
    note_speaker(model, message->sender, message->framework);
    note_speaker(model, message->receiver, message->framework);
}

/* A filter chooses a call by its window, and the reply to one by that too. */
static struct extent extent_of(const struct model *model, uint32_t first, uint32_t end)
{
    struct extent extent = EXTENT_EMPTY;

    for (uint32_t id = first; id < end; id++) {
        const struct message *message = tables_message(model->tables, id);
        uint32_t call = message->call;

        if (message->kind == MESSAGE_REPLY)
            call = tables_message(model->tables, message->partner)->call ?: call;
        if (call) {
            extent_add_window(&extent, tables_window(model->tables, call));
        } else {
            extent.start = MIN(extent.start, message_first_seen(message));
            extent.end = MAX(extent.end, message_last_seen(message));
        }
    }
    return extent;
}

static uint64_t add_count(uint64_t sum, uint64_t count)
{
    return MIN(sum + MIN(count, INT64_MAX), INT64_MAX);
}

static void count_losses(struct model *model)
{
    struct model_tables *tables = model->tables;
    struct process_census *processes = tables->process_census.items;

    vec_each (process, &tables->process_census)
        process->last_loss = TIME_UNKNOWN;
    vec_each (loss, &tables->losses) {
        struct process_census *process = &processes[model_process_of(model, loss->thread)];

        tables->census.lost_events = add_count(tables->census.lost_events, loss->count);
        process->last_loss = MAX(process->last_loss, loss->end);
        processes->last_loss = MAX(processes->last_loss, loss->end);
    }
}

void model_take_census(struct model *model)
{
    struct model_tables *tables = model->tables;
    uint32_t limit = model_call_limit(model);

    vec_resize(&tables->process_census, model->catalog->processes.count);
    for (size_t first = 0; first < limit; first += EXTENT_ROWS) {
        uint32_t end = (uint32_t)MIN(first + EXTENT_ROWS, limit);

        for (uint32_t id = (uint32_t)MAX(first, 1); id < MIN(end, tables->messages.count); id++)
            count_message(model, id);
        vec_push(&tables->message_extents, extent_of(model, (uint32_t)MAX(first, 1), end));
    }
    count_losses(model);
}

void model_take_census_of_rest(struct model *model)
{
    const struct recording_summary *summary = &model->recording->summary;
    struct census *census = &model->tables->census;

    /* These were sent before the part, and are counted in the offset already. */
    model->id_offset -= (uint32_t)census->unsent;
    census->unsent = 0;
    census->unreceived = summary->unreceived;
    census->unread_windows =
        summary->windows - MIN(summary->windows, model_window_limit(model) - 1);
    vec_each (thread, &summary->speakers)
        note_speaker(model, *thread, FRAMEWORK_API);
}

const struct census *model_census(const struct model *model)
{
    return &model->tables->census;
}

bool model_process_speaks(const struct model *model, uint32_t process, uint8_t framework)
{
    return model->tables->process_census.items[process].frameworks[framework / 64] >>
               framework % 64 &
           1;
}

int64_t model_last_loss(const struct model *model, uint32_t process)
{
    return model->tables->process_census.items[process].last_loss;
}

uint64_t model_lost_events(const struct model *model)
{
    uint64_t count = model->tables->census.lost_events;

    vec_each (caveat, &model->recording->caveats) {
        if (caveat->kind == STORED_CAVEAT_GAP || caveat->kind == STORED_CAVEAT_LOST_EVENTS)
            count = add_count(count, caveat->count);
    }
    return count;
}

byte_vec *model_packed_findings(const struct model *model)
{
    return &model->tables->findings;
}
