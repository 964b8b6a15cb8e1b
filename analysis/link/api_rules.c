/* Links the events of the C API. An event belongs to the message that its thread has open on its
 * (channel, id) pair, or else to the pair's latest.
 *
 * lib/recording/summary_writer.c relies on how the plainest messages are linked here. */
#include "analysis/link/api_pairs.h"
#include "analysis/link/linker.h"
#include "analysis/model/timeline.h"

enum {
    RECENT_REPLIES = 16
};

static uint64_t thread_key(const struct event *event)
{
    return event->channel ^ event->thread * 0xd6e8feb86659fd93u;
}

/* A host that marks a send after its write can be overtaken by the receiver. After a loss, a
 * receipt with no send is more likely that of an earlier message. */
static void note_late_send(struct api *api, uint32_t id, const struct event *event)
{
    uint32_t received = api->unsent.count ? (uint32_t)map_take(&api->unsent, event->channel, 0) : 0;

    if (received && !api->has_losses && message_at(api, received)->seqno == (int64_t)event->id)
        vec_push(&api->tentative_pairs, (struct tentative_pair){id, received, *event});
}

static void take_send(struct api *api, const struct event *event)
{
    uint32_t id = api_add(api, MESSAGE_ASYNC, event);
    uint32_t previous = api_latest(api, event);
    struct overlap *overlap = api_find_overlap(api, event);

    api_note_id(api, event);
    note_late_send(api, id, event);
    link_phase(api->linker, id, PHASE_SEND, event);
    if (event->kind == EVENT_CALL_BEGIN) {
        link_call_begin(api->linker, id, event);
        map_put(&api->calls, thread_key(event), event->id, id);
    }
    if (!overlap && previous && message_at(api, previous)->sender &&
        api_is_pending(api, message_at(api, previous)) && api_is_certain(api, previous, event) &&
        api->now > api->last_loss_end) {
        overlap = memory_new(1, sizeof(*overlap));
        vec_push(&overlap->sends, previous);
        map_put_pointer(&api->overlaps, event->channel, event->id, overlap);
        map_take(&api->latest, event->channel, event->id);
    }
    if (!overlap) {
        map_put(&api->latest, event->channel, event->id, id);
        return;
    }
    overlap->in_flight |= api_is_awaited(api, message_at(api, *vec_last(&overlap->sends)));
    vec_push(&overlap->sends, id);
}

/* A reply has its request's name, and is received when the call ends. */
static void complete_reply(struct api *api, uint32_t id)
{
    struct message *reply = message_at(api, id);
    struct message *request = message_at(api, reply->partner);
    const struct window *call = model_window(api->model, request->call);

    reply->name = request->name;
    if (!request->sender)
        request->kind = MESSAGE_SYNC;
    if (!request->call || !window_is_whole(call))
        return;

    struct event end = {.time = MAX(call->end, message_first_seen(reply)), .thread = call->thread};

    /* A call that ended first either gave up, or was quicker than a marker after the write. */
    if (end.time > call->end)
        end.flags = EVENT_INFERRED;
    if (end.time == call->end || !request->status)
        link_phase(api->linker, id, PHASE_HANDLE, &end);
}

/* Most are final once their call has returned, and then need not be fetched again at the end. */
static void complete_early(struct api *api, const struct message *request,
                           const struct event *event)
{
    u32_vec *open = &api->open_replies;

    if (!request->name || api->has_losses || api_find_overlap(api, event))
        return;
    for (size_t i = open->count; i-- && open->count - i <= RECENT_REPLIES;) {
        if (open->items[i] == request->partner) {
            complete_reply(api, request->partner);
            vec_remove(open, i);
            return;
        }
    }
}

static void take_call_end(struct api *api, const struct event *event)
{
    uint32_t id = (uint32_t)map_take(&api->calls, thread_key(event), event->id);

    if (!id || window_is_whole(model_window(api->model, message_at(api, id)->call)))
        id = api_latest(api, event);

    const struct message *message = message_at(api, id);
    const struct window *call = model_window(api->model, message->call);

    if (!message->call || window_is_whole(call) || !in_process_of(api, call->thread, event))
        return;
    if (call->flags & WINDOW_BROKEN) {
        vec_push(&api->tentative_pairs, (struct tentative_pair){id, 0, *event});
        return;
    }
    link_call_end(api->linker, id, event);
    if (!event->status) {
        complete_early(api, message, event);
        api_retire(api, id, event);
    }
}

/* The half of the request that knows its sender. In an overlap that is a message of its own. */
static const struct message *find_sent_half(const struct api *api, uint32_t id,
                                            const struct event *event)
{
    const struct overlap *overlap = api_find_overlap(api, event);

    if (overlap) {
        bool is_latest = overlap->handlers.count && !overlap->in_flight &&
                         vec_last(&overlap->handlers)->sends == overlap->sends.count;

        id = is_latest ? *vec_last(&overlap->sends) : 0;
    }
    return message_at(api, id);
}

/* The reply that a sighting on the requester's side is of, or 0. */
static uint32_t find_reply(struct api *api, uint32_t id, const struct event *event)
{
    const struct message *sent = find_sent_half(api, id, event);
    enum phase phase = event->kind == EVENT_ARRIVE ? PHASE_ARRIVE : PHASE_HANDLE;
    uint32_t reply = message_at(api, id)->partner;

    if (!id || !sent->sender || !in_process_of(api, sent->sender, event) ||
        (phase == PHASE_HANDLE && sent->call) || api_has_returned(api, sent))
        return 0;
    if (!reply) {
        /* What a waiting caller reads is the reply, though its sender has no markers. */
        if (sent->sender != event->thread || !api_is_awaited(api, sent))
            return 0;
        reply = api_add(api, MESSAGE_REPLY, event);
        link_reply(api->linker, id, reply);
        return reply;
    }
    if (has_phase(message_at(api, reply), phase) || has_phase(message_at(api, reply), PHASE_HANDLE))
        return 0;
    return api_is_awaited(api, sent) || api_is_certain(api, reply, event) ? reply : 0;
}

/* The request that an arrival or a handler is of, which is a new one if its send was not seen. */
static uint32_t find_request(struct api *api, uint32_t id, const struct event *event)
{
    const struct message *message = message_at(api, id);
    bool fits = id && api_is_pending(api, message) &&
                !(event->kind == EVENT_ARRIVE && has_phase(message, PHASE_ARRIVE));

    if (fits && api_is_certain(api, id, event))
        return id;

    uint32_t other = api_add(api, MESSAGE_ASYNC, event);

    if (fits)
        vec_push(&api->tentative_pairs, (struct tentative_pair){id, other, *event});
    else
        map_put(&api->unsent, event->channel, 0, other);
    map_put(&api->latest, event->channel, event->id, other);
    return other;
}

static void take_receipt(struct api *api, const struct event *event)
{
    struct overlap *overlap = api_find_overlap(api, event);
    uint32_t request = api_latest(api, event);
    uint32_t reply = find_reply(api, request, event);

    if (!reply && overlap && event->kind == EVENT_ARRIVE) {
        vec_push(&overlap->arrivals, (struct overlap_arrival){*event, overlap->sends.count});
        return;
    }

    uint32_t id = reply ? reply : find_request(api, request, event);

    if (event->kind == EVENT_ARRIVE) {
        link_phase(api->linker, id, PHASE_ARRIVE, event);
        return;
    }
    link_handle_begin(api->linker, id, event);
    map_put(&api->handlers, thread_key(event), event->id, id);
    if (reply || !overlap)
        return;
    overlap_add_handler(overlap, id);
    if (overlap->handlers.count == overlap->sends.count) {
        map_take(&api->overlaps, event->channel, event->id);
        api_settle_overlap(api, overlap, event->channel);
    }
}

static void take_handle_end(struct api *api, const struct event *event)
{
    uint32_t id = (uint32_t)map_take(&api->handlers, thread_key(event), event->id);

    if (!id)
        id = api_latest(api, event);

    const struct message *message = message_at(api, id);

    if (!id || !has_phase(message, PHASE_HANDLE) || has_phase(message, PHASE_HANDLE_END) ||
        !in_process_of(api, message->receiver, event))
        return;
    if (api_lost_since(api, event->thread, message->phases[PHASE_HANDLE]) &&
        !linker_find_window(api->linker, event->thread, WINDOW_HANDLER,
                            linker_resolve(api->linker, id))) {
        vec_push(&api->tentative_pairs, (struct tentative_pair){id, 0, *event});
        return;
    }
    link_handle_end(api->linker, id, event);
    api->last_handled[event->thread] = id;
    if (!message->call && !(message->partner && message->sender))
        api_retire(api, id, event);
}

/* The request that a thread is handling on the event's pair. A reply that is marked after its write
 * may instead be to the thread's last, whose caller has gone on and may have used the pair again.
 */
static uint32_t find_handled(const struct api *api, const struct event *event)
{
    uint32_t open = (uint32_t)map_get(&api->handlers, thread_key(event), event->id);
    uint32_t id = api->last_handled[event->thread];
    const struct message *last = message_at(api, id);

    if (open || last->channel != event->channel || last->seqno != (int64_t)event->id)
        return open;
    return !api->has_losses && api_has_returned(api, last) ? id : 0;
}

static void take_reply(struct api *api, const struct event *event)
{
    uint32_t request = find_handled(api, event);
    const struct message *handled = message_at(api, request);
    bool in_handler = request && !handled->partner &&
                      !api_lost_since(api, event->thread, handled->phases[PHASE_HANDLE]);

    if (!in_handler) {
        if (!api_latest(api, event) && !api_find_overlap(api, event))
            api_recall_retired(api);
        request = api_latest(api, event);
    }

    uint32_t reply = api_add(api, MESSAGE_REPLY, event);

    message_at(api, reply)->status = event->status;
    link_phase(api->linker, reply, PHASE_SEND, event);
    if (!request || message_at(api, request)->partner)
        return;
    if (in_handler || api_is_certain(api, request, event))
        link_reply(api->linker, request, reply);
    else
        vec_push(&api->tentative_pairs, (struct tentative_pair){request, reply, *event});
}

/* The message that is being written: the request, or once there is one, its reply. */
static uint32_t find_written(const struct api *api, const struct event *event)
{
    const struct overlap *overlap = api_find_overlap(api, event);
    uint32_t id = api_latest(api, event);

    if (overlap && message_at(api, *vec_last(&overlap->sends))->sender == event->thread)
        return *vec_last(&overlap->sends);
    if (id && message_at(api, id)->partner)
        id = message_at(api, id)->partner;

    uint32_t sender = message_at(api, id)->sender;

    return id && sender && in_process_of(api, sender, event) && api_is_certain(api, id, event) ? id
                                                                                               : 0;
}

static void take_transfer(struct api *api, const struct event *event)
{
    enum phase phase =
        event->kind == EVENT_TRANSFER_END ? PHASE_TRANSFER_END : PHASE_TRANSFER_START;
    uint32_t id = (uint32_t)map_take(&api->transfers, thread_key(event), event->id);

    if (phase == PHASE_TRANSFER_START || !id)
        id = find_written(api, event);
    else if (api_lost_since(api, event->thread, message_at(api, id)->phases[PHASE_TRANSFER_START]))
        id = 0;
    if (!id || has_phase(message_at(api, id), phase))
        return;
    link_phase(api->linker, id, phase, event);
    if (phase == PHASE_TRANSFER_START)
        map_put(&api->transfers, thread_key(event), event->id, id);
}

static void take_event(void *state, const struct event *event)
{
    static void (*const takers[EVENT_KIND_COUNT])(struct api *, const struct event *) = {
        [EVENT_SEND] = take_send,
        [EVENT_CALL_BEGIN] = take_send,
        [EVENT_CALL_END] = take_call_end,
        [EVENT_TRANSFER_BEGIN] = take_transfer,
        [EVENT_TRANSFER_END] = take_transfer,
        [EVENT_ARRIVE] = take_receipt,
        [EVENT_HANDLE_BEGIN] = take_receipt,
        [EVENT_REPLY] = take_reply,
        [EVENT_HANDLE_END] = take_handle_end,
    };
    struct api *api = state;

    api->now = event->time;
    if (takers[event->kind])
        takers[event->kind](api, event);
}

static void *create(struct linker *linker)
{
    struct api *api = memory_new(1, sizeof(*api));
    size_t processes = link_model(linker)->catalog->processes.count;

    api->linker = linker;
    api->model = link_model(linker);
    api->last_loss_end = TIME_UNKNOWN;
    api->last_handled = memory_new(api->model->catalog->threads.count, sizeof(uint32_t));
    api->loss_ends = memory_new(processes, sizeof(*api->loss_ends));
    for (size_t process = 0; process < processes; process++)
        api->loss_ends[process] = TIME_UNKNOWN;
    return api;
}

static void finish(void *state)
{
    struct api *api = state;

    api_settle(api);
    vec_each (id, &api->open_replies) {
        if (message_at(api, *id)->partner)
            complete_reply(api, *id);
    }
    vec_free(&api->open_replies);
    map_free(&api->latest);
    map_free(&api->calls);
    map_free(&api->handlers);
    map_free(&api->transfers);
    map_free(&api->unsent);
    map_free(&api->channel_ids);
    vec_free(&api->retired);
    vec_free(&api->channels);
    vec_free(&api->tentative_pairs);
    free(api->last_handled);
    free(api->loss_ends);
    free(api);
}

const struct link_rules api_link_rules = {
    .framework = FRAMEWORK_API,
    .name = "api",
    .traits = TRAIT_SEES_EVERY_HANDLER | TRAIT_SEES_BLOCKING_WRITES | TRAIT_SEES_BOTH_ENDS,
    .create = create,
    .event = take_event,
    .lost = api_take_loss,
    .finish = finish,
};
