#include "collector/capture/batch.h"

enum {
    /* Kept for their warm arrays: fresh ones would cost a page fault every 64 events. */
    MAX_SPARE = 8
};

void *batch_allocate(struct batch *batch, size_t size)
{
    batch->held += size;
    return bump_allocate(&batch->storage, size);
}

size_t batch_size(const struct batch *batch)
{
    return sizeof(*batch) + batch->held + batch->items.count * sizeof(struct item) +
           batch->switches.count * sizeof(struct state_change) +
           batch->wait_events.count * sizeof(struct wait_event) +
           batch->events.count * sizeof(struct event);
}

static void destroy(struct batch *batch)
{
    bump_free(&batch->storage);
    vec_free(&batch->clock);
    vec_free(&batch->strings);
    vec_free(&batch->items);
    vec_free(&batch->switches);
    vec_free(&batch->wait_events);
    vec_free(&batch->events);
    free(batch);
}

void batch_queue_init(struct batch_queue *queue)
{
    *queue =
        (struct batch_queue){.lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER};
}

static void destroy_list(struct batch *batch)
{
    while (batch) {
        struct batch *next = batch->next;

        destroy(batch);
        batch = next;
    }
}

void batch_queue_free(struct batch_queue *queue)
{
    destroy_list(queue->first);
    destroy_list(queue->spare);
}

struct batch *batch_queue_new(struct batch_queue *queue)
{
    pthread_mutex_lock(&queue->lock);

    struct batch *batch = queue->spare;

    if (batch) {
        queue->spare = batch->next;
        queue->spare_count--;
    }
    pthread_mutex_unlock(&queue->lock);
    return batch ? batch : memory_new(1, sizeof(*batch));
}

void batch_queue_push(struct batch_queue *queue, struct batch *batch)
{
    batch->next = NULL;
    pthread_mutex_lock(&queue->lock);
    *(queue->first ? &queue->last->next : &queue->first) = batch;
    queue->last = batch;
    queue->size += batch_size(batch);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->filled);
}

void batch_queue_close(struct batch_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->filled);
}

size_t batch_queue_size(struct batch_queue *queue)
{
    pthread_mutex_lock(&queue->lock);

    size_t size = queue->size;

    pthread_mutex_unlock(&queue->lock);
    return size;
}

struct batch *batch_queue_pop(struct batch_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    while (!queue->first && !queue->closed)
        pthread_cond_wait(&queue->filled, &queue->lock);

    struct batch *batch = queue->first;

    if (batch)
        queue->first = batch->next;
    pthread_mutex_unlock(&queue->lock);
    return batch;
}

void batch_queue_recycle(struct batch_queue *queue, struct batch *batch)
{
    size_t size = batch_size(batch);

    bump_clear(&batch->storage);
    batch->held = 0;
    batch->clock.count = batch->strings.count = batch->items.count = 0;
    batch->switches.count = batch->wait_events.count = batch->events.count = 0;
    pthread_mutex_lock(&queue->lock);
    queue->size -= size;

    bool kept = queue->spare_count < MAX_SPARE;

    if (kept) {
        batch->next = queue->spare;
        queue->spare = batch;
        queue->spare_count++;
    }
    pthread_mutex_unlock(&queue->lock);
    if (!kept)
        destroy(batch);
}
