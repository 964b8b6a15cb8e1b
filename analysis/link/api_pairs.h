/* What the C API's link rules know of each (channel, id) pair.
 *
 * Pairs are reused, so a loss may hide the end of one message and the start of the next. A link
 * across a loss is therefore tentative, and is settled at the end: it holds if the channel's
 * ids never did anything but rise. So is a link to a send that was marked after its receipt. */
#pragma once

#include "analysis/link/api_overlap.h"
#include "analysis/link/linker.h"
#include "analysis/model/timeline.h"

struct channel {
    uint64_t last_id;
    bool reuses_ids;
    bool overlaps; /* it has had several messages in flight on one pair */
};

struct tentative_pair {
    uint32_t message;
    uint32_t other; /* the message that the event made, if it makes one */
    struct event event;
};

struct api {
    struct linker *linker;
    struct model *model;

    struct map latest; /* pair -> request */
    u32_vec retired;   /* requests taken out of `latest` to keep it small */
    struct map calls;  /* these three: thread and pair -> the message that is open there */
    struct map handlers;
    struct map transfers;
    struct map overlaps;    /* pair -> struct overlap */
    struct map unsent;      /* channel -> the last request that was received with no send seen */
    struct map channel_ids; /* channel -> index + 1 */
    VEC(struct channel) channels;

    VEC(struct tentative_pair) tentative_pairs;
    u32_vec open_replies;   /* that may have yet to be completed */
    uint32_t *last_handled; /* by thread */
    int64_t *loss_ends;     /* by process; entry 0 is for gaps */
    int64_t last_loss_end;
    int64_t now;
    bool has_losses;
};

static inline struct message *message_at(const struct api *api, uint32_t message)
{
    return &api->model->tables->messages.items[linker_resolve(api->linker, message)];
}

static inline bool has_phase(const struct message *message, enum phase phase)
{
    return message->phases[phase] != TIME_UNKNOWN;
}

static inline bool in_process_of(const struct api *api, uint32_t thread, const struct event *event)
{
    return model_process_of(api->model, thread) == model_process_of(api->model, event->thread);
}

/* Adds a message on the event's pair, or notes that the event sent one. */
uint32_t api_add(struct api *api, enum message_kind kind, const struct event *event);
void api_note_id(struct api *api, const struct event *event);

/* The latest request on the event's pair, or 0. Only a late reply needs one that is retired. */
static inline uint32_t api_latest(const struct api *api, const struct event *event)
{
    return (uint32_t)map_get(&api->latest, event->channel, event->id);
}

void api_retire(struct api *api, uint32_t id, const struct event *event);
void api_recall_retired(struct api *api);

/* Whether a message's caller still waits, has had its answer, and whether it may yet be handled. */
bool api_is_awaited(const struct api *api, const struct message *message);

static inline bool api_has_returned(const struct api *api, const struct message *message)
{
    return message->call && window_is_whole(model_window(api->model, message->call)) &&
           !message->status;
}

static inline bool api_is_pending(const struct api *api, const struct message *message)
{
    return !has_phase(message, PHASE_HANDLE) && !message->partner &&
           !api_has_returned(api, message);
}

/* Whether the thread's process has lost events since `time`. */
static inline bool api_lost_since(const struct api *api, uint32_t thread, int64_t time)
{
    return api->has_losses &&
           MAX(api->loss_ends[0], api->loss_ends[model_process_of(api->model, thread)]) >= time;
}

/* Whether no loss can have put another message on the pair since this one was last seen. */
bool api_is_certain(const struct api *api, uint32_t id, const struct event *event);

void api_take_loss(void *state, const struct loss *loss);

static inline struct overlap *api_find_overlap(const struct api *api, const struct event *event)
{
    return api->overlaps.count ? map_get_pointer(&api->overlaps, event->channel, event->id) : NULL;
}

void api_settle_overlap(struct api *api, struct overlap *overlap, uint64_t channel);

/* Settles every overlap and tentative pair, after the last event. */
void api_settle(struct api *api);
