#include "analysis/index/part.h"

#include "analysis/explain/explain.h"
#include "analysis/findings/findings.h"
#include "analysis/model/tables.h"

/* The time from the FINDINGS_MARGIN-th message before a range to that after it, or more. */
static struct time_span add_margin(const struct recording_summary *summary, struct time_span range)
{
    const struct period *periods = summary->periods.items;
    struct time_span span = range;
    uint64_t before = 0;
    uint64_t after = 0;

    for (size_t i = summary->periods.count; i-- && before <= FINDINGS_MARGIN;) {
        if (periods[i].events.end < range.start) {
            before += periods[i].messages;
            span.start = MIN(span.start, periods[i].events.start);
        }
    }
    for (size_t i = 0; i < summary->periods.count && after <= FINDINGS_MARGIN; i++) {
        if (periods[i].events.start > range.end) {
            after += periods[i].messages;
            span.end = MAX(span.end, periods[i].events.end);
        }
    }
    return (struct time_span){before > FINDINGS_MARGIN ? span.start : -TIME_LIMIT,
                              after > FINDINGS_MARGIN ? span.end : TIME_LIMIT};
}

/* A time that holds the whole of each message and span that is alive at some moment of `span`. */
static struct time_span add_lives(const struct recording_summary *summary, struct time_span span)
{
    struct time_span wider = span;

    vec_each (period, &summary->periods) {
        if (!time_spans_meet(period->lives, span))
            continue;
        wider.start = MIN(wider.start, MAX(period->lives.start, span.start - period->longest_life));
        wider.end = MAX(wider.end, MIN(period->lives.end, span.end + period->longest_life));
    }
    return wider;
}

static bool has_gap(const struct recording *recording)
{
    vec_each (caveat, &recording->caveats) {
        if (caveat->kind == STORED_CAVEAT_GAP)
            return true;
    }
    return false;
}

bool part_plan(const struct recording *recording, struct time_span range, struct model_part *part)
{
    const struct recording_summary *summary = &recording->summary;
    size_t chunks = 0;
    uint64_t messages = 0;

    *part = (struct model_part){.range = range};
    part->sure = add_lives(summary, add_margin(summary, add_lives(summary, range)));
    /* Once for what the messages in it refer to, and once so that no id of those is thrown off by a
     * message that lacks its start. */
    part->linked = add_lives(summary, add_lives(summary, part->sure));
    vec_each (period, &summary->periods) {
        if (time_spans_meet(period->events, part->linked)) {
            part->first_chunk = part->end_chunk ? part->first_chunk : chunks;
            part->messages_before = part->end_chunk ? part->messages_before : messages;
            part->end_chunk = chunks + period->chunks;
        }
        chunks += period->chunks;
        messages += period->messages;
    }
    /* It may have to be read again, which a pipe cannot be. */
    return part->end_chunk && part->end_chunk - part->first_chunk <= chunks / 2 &&
           part->linked.end <= summary->unfinished_from && !recording->chunks.count &&
           !has_gap(recording) && recording_status(recording)->st_size &&
           recording_is_mostly_events(recording);
}

/* A call is explained with the whole of each that it waited for, and so on. */
static bool holds_nested_calls(const struct model *model, const struct model_part *part)
{
    struct time_span span = part->range;
    struct time_span last = TIME_SPAN_EMPTY;

    for (size_t depth = 0;
         depth <= EXPLAIN_MAX_DEPTH && (span.start < last.start || span.end > last.end); depth++) {
        int64_t edges[] = {span.start, span.end};

        last = span;
        for (size_t i = 0; i < COUNT_OF(edges); i++) {
            for (uint32_t id = 0; (id = model_next_window(model, id, edges[i], edges[i]));) {
                const struct window *call = model_window(model, id);

                if (call->kind == WINDOW_CALL)
                    span = time_span_join(span, (struct time_span){call->start, call->end});
            }
        }
    }
    return (span.start >= part->sure.start || part->sure.start == -TIME_LIMIT) &&
           (span.end <= part->sure.end || part->sure.end == TIME_LIMIT);
}

/* Whether a thread is a client shows only in the whole of its conversation. */
static bool may_be_in_request(const struct model *model, uint32_t thread, struct time_span span)
{
    bool has_begun = false;
    bool has_input_later = false;

    for (size_t i = 0; i < model_transfer_count(model, thread); i++) {
        const struct transfer *transfer = model_transfer(model, thread, i);

        has_begun |= transfer->is_write && transfer->start <= span.end;
        has_input_later |= !transfer->is_write && transfer->end >= span.start;
    }
    for (size_t i = 0; i < model_wait_count(model, thread); i++) {
        const struct wait *wait = model_wait(model, thread, i);

        has_begun |= wait->connection && wait->start <= span.end;
        has_input_later |= wait->connection && wait->end >= span.start;
    }
    return has_begun && has_input_later;
}

/* Likewise whether the place where a main thread waits in memory is its event loop. */
static bool may_be_in_shared_wait(const struct model *model, uint32_t thread, struct time_span span)
{
    size_t count = model_is_main_thread(model, thread) ? model_wait_count(model, thread) : 0;

    for (size_t i = 0; i < count; i++) {
        const struct wait *wait = model_wait(model, thread, i);
        bool may_be_retried = wait->flags & WAIT_TIMED_OUT && i + 1 < count;
        int64_t end = may_be_retried ? model_wait(model, thread, i + 1)->start : wait->end;

        if (via_is_in_memory(wait->via) &&
            time_spans_meet((struct time_span){wait->start, end}, span))
            return true;
    }
    return false;
}

/* The ids of those that nobody marked depend on all the others. */
static bool may_have_unmarked_calls(const struct model *model, struct time_span span)
{
    vec_each (unmarked, &model->tables->unmarked) {
        if (time_spans_meet((struct time_span){unmarked->window.start, unmarked->window.end}, span))
            return true;
    }
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        if (may_be_in_request(model, thread, span) || may_be_in_shared_wait(model, thread, span))
            return true;
    }
    return false;
}

struct model *part_build(struct recording *recording, const struct model_part *part,
                         const struct model_options *options)
{
    struct model_options narrowed = *options;

    narrowed.part = part;

    struct model *model = model_build(recording, &narrowed);

    /* A deadlock is told as it was at its end. */
    if (!has_gap(recording) && holds_nested_calls(model, part) &&
        !may_have_unmarked_calls(model, part->range) && !findings_has_deadlock(model, part->range))
        return model;
    model_destroy(model);
    return NULL;
}
