#include "analysis/explain/waiters.h"

#include "analysis/model/timeline.h"

/* By thread. The windows of these are in no timeline. */
static struct map find_unmarked_calls(const struct model *model, int64_t now)
{
    struct map calls = {0};

    for (uint32_t id = model_message_limit(model); id < model_call_limit(model); id++) {
        const struct window *call = model_window(model, model_message(model, id)->call);

        if (call->flags & WINDOW_OPEN && call->end > now)
            map_put(&calls, call->thread, 0, id);
    }
    return calls;
}

/* A thread that handles a message while it waits is still in its call. */
static uint32_t find_marked_call(const struct model *model, uint32_t thread, int64_t now)
{
    for (uint32_t id = timeline_window_at(model, thread, now); id;) {
        const struct window *window = model_window(model, id);

        if (window->kind == WINDOW_CALL && window->flags & WINDOW_OPEN && window->end > now)
            return window->message;
        id = window->outer;
    }
    return 0;
}

static bool is_known(const struct other_side *other)
{
    return other->thread || other->process || other->peer;
}

static void take_call(const struct model *model, struct open_wait *wait)
{
    const struct message *message = model_message(model, wait->call);
    struct edge *edge = &wait->edge;

    if (message->kind != MESSAGE_WAIT && edge->message != wait->call)
        *edge = (struct edge){.via = VIA_MESSAGE, .other.thread = model_responder(model, message)};
    edge->thread = model_window(model, message->call)->thread;
    edge->start = model_window(model, message->call)->start;
    if (edge->other.thread == edge->thread)
        edge->other = (struct other_side){0};
    wait->is_busy = message->kind == MESSAGE_WAIT && message->receiver == edge->thread;
    if (!is_known(&edge->other) && !wait->is_busy) {
        edge->other.process = model_process_of(model, message->receiver);
        edge->other.peer = message->peer;
    }
}

/* False for a thread that runs, sleeps, or waits for whatever comes. */
static bool classify(struct open_wait *wait)
{
    const struct edge *edge = &wait->edge;

    if (edge->message || via_is_lock(edge->via) || edge->via == VIA_STOP ||
        edge->flags & WAIT_FOR_ROOM)
        return true;
    wait->kind = WAITER_PATIENT;
    return is_known(&edge->other) && !(edge->flags & WAIT_ON_SEVERAL);
}

static int compare_waits(const void *left, const void *right)
{
    const struct open_wait *a = left;
    const struct open_wait *b = right;

    return COMPARE(a->kind, b->kind) ?: COMPARE(a->edge.start, b->edge.start);
}

open_waits waiters_find(const struct model *model, struct explainer *explainer)
{
    int64_t now = model->recording->end - 1;
    struct map unmarked = find_unmarked_calls(model, now);
    open_waits waits = {0};

    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        if (model_thread_end(model, thread) <= now)
            continue;

        struct open_wait wait = {
            .edge = edge_at(explainer, thread, now),
            .call = find_marked_call(model, thread, now) ?: (uint32_t)map_get(&unmarked, thread, 0),
        };

        if (wait.call)
            take_call(model, &wait);
        if (wait.call || classify(&wait))
            vec_push(&waits, wait);
    }
    map_free(&unmarked);
    vec_sort(&waits, compare_waits);
    return waits;
}
