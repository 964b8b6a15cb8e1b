#include "analysis/model/queues.h"

#include "analysis/model/receivers.h"
#include "analysis/model/tables.h"
#include "analysis/model/timeline.h"
#include "lib/base/search.h"

enum {
    /* Every queue is read after so many messages, and so many more for each thread. */
    READING_STEP = 1 << 12,
    READING_STEP_OF_A_THREAD = 64,
};

struct queue {
    size_t next_window;
    uint32_t depth;
    bool is_used;
};

struct sweep {
    const struct model *model;
    struct queue *queues;
    queue_visitor *visit;
    void *context;
};

static bool was_queued(const struct message *message)
{
    return message->kind == MESSAGE_ASYNC && message->sender &&
           message->phases[PHASE_HANDLE] > message_sent_at(message);
}

/* Takes out of a thread's queue what it had handled by `time`. */
static void drain(const struct sweep *sweep, uint32_t thread, int64_t time)
{
    const struct model_tables *tables = sweep->model->tables;
    const u32_vec *windows = &tables->timelines.items[thread].windows;
    struct queue *queue = &sweep->queues[thread];

    for (; queue->depth && queue->next_window < windows->count; queue->next_window++) {
        const struct window *window = &tables->windows.items[windows->items[queue->next_window]];

        if (window->start > time)
            break;
        tables_prefetch_windows(tables, windows->items[queue->next_window]);
        if (window->kind == WINDOW_HANDLER && was_queued(&tables->messages.items[window->message]))
            sweep->visit(sweep->context, thread, window->start, --queue->depth);
    }
}

static void set_depth(const struct sweep *sweep, uint32_t thread, int64_t time, uint32_t depth)
{
    struct queue *queue = &sweep->queues[thread];

    if (!queue->depth)
        queue->next_window = timeline_windows_until(sweep->model, thread, time);
    queue->depth = depth;
    queue->is_used = true;
    sweep->visit(sweep->context, thread, time, depth);
}

/* The thread in whose queue a message waited, or 0. */
static uint32_t find_queue(const struct model *model, uint32_t id)
{
    const struct message *message = &model->tables->messages.items[id];

    if (message->kind != MESSAGE_ASYNC || !message->sender)
        return 0;
    if (message->phases[PHASE_HANDLE] != TIME_UNKNOWN)
        return was_queued(message) ? message->receiver : 0;

    /* One that later messages overtook was dropped; the rest were still waiting at the end. */
    uint32_t last = receivers_last_taken(model, message);
    const struct message *taken = model_message(model, last);

    if (last > id || message->peer || message->partner || !was_queued(taken) ||
        model_loss_count(model) || model_gap_count(model))
        return 0;
    return taken->receiver;
}

static int64_t time_of(const struct model *model, uint32_t id)
{
    return message_first_seen(&model->tables->messages.items[id]);
}

static void take_readings(const struct sweep *sweep, uint32_t id)
{
    const struct model *model = sweep->model;

    /* A blank one marks the place even if no queue has been used. */
    vec_push(&model->tables->queue_readings, (struct queue_reading){.message = id});
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        drain(sweep, thread, time_of(model, id));
        if (sweep->queues[thread].is_used)
            vec_push(&model->tables->queue_readings,
                     (struct queue_reading){id, thread, sweep->queues[thread].depth});
    }
}

/* Goes on from the last readings before `time`. Returns the message that comes next. */
static uint32_t resume(const struct sweep *sweep, int64_t time)
{
    const struct model *model = sweep->model;
    const struct queue_reading *readings = model->tables->queue_readings.items;
    size_t until = PARTITION_POINT(i, model->tables->queue_readings.count,
                                   time_of(model, readings[i].message) < time);
    uint32_t id = until ? readings[until - 1].message : 1;

    for (; until && readings[until - 1].thread; until--)
        set_depth(sweep, readings[until - 1].thread, time_of(model, id), readings[until - 1].depth);
    return id;
}

void queues_visit(const struct model *model, int64_t start, int64_t end, queue_visitor *visit,
                  void *context)
{
    struct model_tables *tables = model->tables;
    size_t threads = model->catalog->threads.count;
    size_t step = READING_STEP + READING_STEP_OF_A_THREAD * threads;
    size_t next_reading = tables->knows_queues ? SIZE_MAX : step;
    struct sweep sweep = {model, memory_new(threads, sizeof(struct queue)), visit, context};

    if (!tables->knows_queues)
        end = INT64_MAX;
    for (uint32_t id = resume(&sweep, start); id < tables->messages.count; id++) {
        uint32_t thread = find_queue(model, id);
        int64_t time = time_of(model, id);

        if (time > end)
            break;
        tables_prefetch_messages(tables, id);
        if (id == next_reading) {
            take_readings(&sweep, id);
            next_reading += step;
        }
        if (thread) {
            drain(&sweep, thread, time);
            set_depth(&sweep, thread, time, sweep.queues[thread].depth + 1);
        }
    }
    for (uint32_t thread = 1; thread < threads; thread++)
        drain(&sweep, thread, end);
    tables->knows_queues = true;
    free(sweep.queues);
}
