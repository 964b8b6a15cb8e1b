#include "analysis/link/api_pairs.h"

static struct channel *find_channel(const struct api *api, uint64_t channel)
{
    uint64_t number = map_get(&api->channel_ids, channel, 0);

    return number ? &api->channels.items[number - 1] : NULL;
}

bool api_is_awaited(const struct api *api, const struct message *message)
{
    const struct window *call = model_window(api->model, message->call);

    return message->call && call->flags & WINDOW_OPEN && call->end == TIME_UNKNOWN &&
           model_thread_end(api->model, call->thread) >= api->now;
}

bool api_is_certain(const struct api *api, uint32_t id, const struct event *event)
{
    const struct message *message = message_at(api, id);

    if (!api->has_losses || api_is_awaited(api, message))
        return true;

    const struct channel *channel = find_channel(api, event->channel);
    int64_t seen = message_last_seen(message);

    /* Any process may have taken over the channel of a sender that has ended. */
    if (api->last_loss_end >= seen && model_thread_end(api->model, message->sender) < api->now)
        return false;
    return !(channel && channel->overlaps) && !api_lost_since(api, message->sender, seen) &&
           !api_lost_since(api, message->receiver, seen) &&
           !api_lost_since(api, event->thread, seen);
}

uint32_t api_add(struct api *api, enum message_kind kind, const struct event *event)
{
    uint32_t id = link_add(api->linker, kind, event);

    message_at(api, id)->channel = event->channel;
    message_at(api, id)->seqno = (int64_t)event->id;
    if (kind == MESSAGE_REPLY)
        vec_push(&api->open_replies, id);
    return id;
}

void api_retire(struct api *api, uint32_t id, const struct event *event)
{
    if (api_latest(api, event) == id && !api_find_overlap(api, event)) {
        map_take(&api->latest, event->channel, event->id);
        vec_push(&api->retired, id);
    }
}

void api_recall_retired(struct api *api)
{
    while (api->retired.count) {
        uint32_t id = api->retired.items[--api->retired.count];
        const struct message *message = message_at(api, id);

        if (!map_get(&api->latest, message->channel, (uint64_t)message->seqno) &&
            !map_get(&api->overlaps, message->channel, (uint64_t)message->seqno))
            map_put(&api->latest, message->channel, (uint64_t)message->seqno, id);
    }
}

void api_settle_overlap(struct api *api, struct overlap *overlap, uint64_t channel)
{
    find_channel(api, channel)->overlaps |= overlap->in_flight;
    overlap_settle(overlap, api->linker);
}

static int compare_first_sends(const void *a, const void *b)
{
    const struct overlap *first = (void *)(uintptr_t)((const struct map_entry *)a)->value;
    const struct overlap *second = (void *)(uintptr_t)((const struct map_entry *)b)->value;

    return COMPARE(first->sends.items[0], second->sends.items[0]);
}

/* In the order of time, as the messages may lie in a file. */
static void settle_overlaps(struct api *api)
{
    VEC(struct map_entry) entries = {0};

    map_each (entry, &api->overlaps)
        vec_push(&entries, *entry);
    vec_sort(&entries, compare_first_sends);
    vec_each (entry, &entries) {
        struct overlap *overlap = (struct overlap *)(uintptr_t)entry->value;

        map_put(&api->latest, entry->a, entry->b, *vec_last(&overlap->sends));
        api_settle_overlap(api, overlap, entry->a);
    }
    vec_free(&entries);
    map_free(&api->overlaps);
}

void api_note_id(struct api *api, const struct event *event)
{
    struct channel *channel = find_channel(api, event->channel);

    if (channel) {
        channel->reuses_ids |= event->id <= channel->last_id;
    } else {
        channel = vec_add(&api->channels);
        map_put(&api->channel_ids, event->channel, 0, api->channels.count);
    }
    channel->last_id = event->id;
}

void api_take_loss(void *state, const struct loss *loss)
{
    struct api *api = state;
    int64_t *end = &api->loss_ends[model_process_of(api->model, loss->thread)];

    settle_overlaps(api);
    *end = MAX(*end, loss->end);
    api->last_loss_end = MAX(api->last_loss_end, loss->end);
    api->has_losses = true;
}

/* The message was sent, and its call began, no later than it was received. */
static void settle_late_send(struct api *api, const struct tentative_pair *tentative)
{
    struct event sent = tentative->event;

    sent.time = message_first_seen(message_at(api, tentative->other));
    sent.flags |= EVENT_INFERRED;
    link_merge(api->linker, tentative->message, tentative->other);

    struct message *message = message_at(api, tentative->message);
    uint32_t parent = message->parent;

    link_phase(api->linker, tentative->message, PHASE_SEND, &sent);
    message->parent = parent;
    if (message->call) {
        link_call(api->linker, tentative->message)->start = sent.time;
        link_call(api->linker, tentative->message)->flags |= WINDOW_INFERRED;
    }
}

static void settle_tentative(struct api *api, const struct tentative_pair *tentative)
{
    const struct channel *channel = find_channel(api, tentative->event.channel);

    if (!channel || channel->reuses_ids)
        return;
    if (tentative->event.kind == EVENT_SEND || tentative->event.kind == EVENT_CALL_BEGIN)
        settle_late_send(api, tentative);
    else if (tentative->event.kind == EVENT_CALL_END)
        link_call_end(api->linker, tentative->message, &tentative->event);
    else if (tentative->event.kind == EVENT_HANDLE_END)
        link_handle_end(api->linker, tentative->message, &tentative->event);
    else if (tentative->event.kind != EVENT_REPLY)
        link_merge(api->linker, tentative->message, tentative->other);
    else if (!message_at(api, tentative->message)->partner)
        link_reply(api->linker, tentative->message, tentative->other);
}

void api_settle(struct api *api)
{
    settle_overlaps(api);
    vec_each (tentative, &api->tentative_pairs)
        settle_tentative(api, tentative);
}
