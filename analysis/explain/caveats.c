/* Says why a part of a call is unknown, inferred or not to be trusted. */
#include "analysis/model/caveats.h"
#include "analysis/explain/explainer.h"
#include "analysis/model/census.h"
#include "analysis/model/timeline.h"
#include "analysis/model/traffic.h"
#include "analysis/model/words.h"

/* A part that is unsplit gets a caveat from this share of the call on. */
enum {
    NOTABLE_DIVISOR = 20
};

static char *describe_unseen_peer(const struct model *model, const struct message *message)
{
    bool never_ended = message->call && model_window(model, message->call)->flags & WINDOW_OPEN;

    if (message->receiver) {
        return memory_format("it reached %s, but no handler was seen",
                             words_process(model, model_process_of(model, message->receiver)).text);
    }
    if (message->peer) {
        return memory_format("the receiver, %s, is outside the recording",
                             catalog_text(model->catalog, message->peer));
    }
    return memory_format("no receiver was seen: it %sis not instrumented, or %s",
                         never_ended ? "never took the message, " : "",
                         model_lost_events(model) ? "its events were lost"
                                                  : "is outside the recording");
}

static const char *why_no_switches(const struct model *model)
{
    return model_census(model)->has_switches ? "context switches are missing"
                                             : "the recording has no perf events";
}

static char *describe(const struct model *model, const struct message *message,
                      const struct segment *segment)
{
    struct words thread = words_thread(model, segment->thread);

    switch (segment->why) {
    case BLIND_LOSS:
        return memory_format("%s lost events from %s to %s", thread.text,
                             words_moment(segment->start).text, words_moment(segment->end).text);
    case BLIND_GAP:
        return memory_format("nothing was recorded from %s to %s",
                             words_moment(segment->start).text, words_moment(segment->end).text);
    case BLIND_NO_SWITCHES:
        return memory_format("%s, so what %s did before the handler was not seen",
                             why_no_switches(model), thread.text);
    case BLIND_NO_REPLY:
        return memory_format("the handler in %s ended, and no reply was seen to leave",
                             thread.text);
    case BLIND_WAKER:
        if (segment->thread == message->sender && message->peer)
            return describe_unseen_peer(model, message);
        return memory_format("what ended a wait of %s was not seen", thread.text);
    case BLIND_DIED:
        return memory_format("%s ended without replying", thread.text);
    default:
        return describe_unseen_peer(model, message);
    }
}

static void add_unknown_parts(const struct explainer *explainer, struct explanation *explanation)
{
    const struct model *model = explainer->model;
    struct segment longest[BLIND_COUNT] = {0};

    vec_each (segment, &explainer->segments) {
        struct segment *known = &longest[segment->why];

        if (segment->why && segment->end - segment->start > known->end - known->start)
            *known = *segment;
    }
    for (;;) {
        struct segment *next = &longest[BLIND_NOT];

        for (struct segment *segment = longest; segment < longest + BLIND_COUNT; segment++) {
            if (segment->end - segment->start > next->end - next->start)
                next = segment;
        }
        if (!next->why)
            return;
        vec_push(&explanation->caveats,
                 describe(model, model_message(model, explanation->message), next));
        *next = (struct segment){0};
    }
}

static void add_if(struct explanation *explanation, bool applies, const char *text)
{
    if (applies)
        vec_push(&explanation->caveats, memory_format("%s", text));
}

static bool lacks_samples(const struct model *model, const struct path *path)
{
    int64_t unseen = 0;

    vec_each (step, &path->steps)
        unseen += step->state == STEP_RUNNING && !step->stack ? step->duration : 0;
    return unseen > MAX(path->duration / NOTABLE_DIVISOR, model->recording->info.sample_interval) &&
           caveats_lack_samples(model, path->start, path->start + path->duration);
}

static void add_outside_caveats(const struct model *model, struct explanation *explanation)
{
    const struct window *call = model_window(model, explanation->call);
    const struct wait *wait = model_wait_at(model, call->thread, call->start);
    uint32_t thread = explanation->path.culprit.thread ?: call->thread;

    add_if(explanation, catalog_process_of(model->catalog, thread)->flags & PROCESS_POLLED,
           "without perf events these figures are coarser: a change of state may be off by a few "
           "milliseconds, and functions come from a stack every 4 ms at most");
    if (!wait || !(catalog_process_of(model->catalog, call->thread)->flags & PROCESS_ATTACHED))
        return;
    add_if(explanation, wait->flags & WAIT_UNDER_WAY,
           "the wait began before the recording, so it is longer than this");
    add_if(explanation,
           wait->connection && !(wait->flags & WAIT_FOR_ROOM) &&
               !model_connection_end(model, wait->connection)->role &&
               !(explanation->path.culprit.flags & STEP_IN_CYCLE),
           "no request was seen, so this may be a server that waits for its next one");
}

void explanation_add_caveats(const struct explainer *explainer, struct explanation *explanation)
{
    const struct model *model = explainer->model;
    const struct message *message = model_message(model, explanation->message);
    uint8_t flags = explanation->call ? model_window(model, explanation->call)->flags : 0;
    bool is_handled = message->phases[PHASE_HANDLE] != TIME_UNKNOWN;

    add_unknown_parts(explainer, explanation);
    if (explanation->parts[PART_HANDLER] > explanation->duration / NOTABLE_DIVISOR) {
        vec_push(&explanation->caveats,
                 memory_format("%s, so the handler's time is not split into running and blocked",
                               why_no_switches(model)));
    }
    add_if(explanation, !is_handled && explanation->replier,
           "the handler's start was not seen: its time is all that the replying thread did after "
           "the message came, and may include other work");
    add_if(explanation, message->inferred & 1u << PHASE_HANDLE,
           "the handler's start is inferred from the order of the receiver's traffic");
    add_if(explanation, flags & WINDOW_INFERRED,
           "the wait itself was not seen: its length is inferred from the traffic");
    add_if(explanation, flags & WINDOW_BROKEN,
           "the call's end was lost: this is only its time up to the loss");
    add_if(explanation, explanation->is_estimated,
           "very many calls waited for the same work, so this is estimated from a few moments; "
           "'ipcprof explain --call ID' explains any one in full");
    add_if(explanation, model_is_stretched(model, message),
           "software tracing stretched these times: they show proportions, not latency");
    add_if(explanation, lacks_samples(model, &explanation->path),
           "samples were suspended or lost during this call, so some running time has no stack");
    add_outside_caveats(model, explanation);
}
