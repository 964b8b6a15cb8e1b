/* Cuts a flow to the chosen times, and passes it on to the stack and the visitor. */
#include "lib/base/search.h"
#include "lib/pt/walker.h"

enum {
    /* Nanoseconds between the two ways of reading one time. */
    CLOCK_SLACK = 1000,
};

static void tell_stack(struct trace_walker *walker, struct stack_event event)
{
    if (walker->piece && !walker->piece->is_starting)
        fold_take(&walker->piece->fold, &event);
    else if (!walker->piece && walker->has_stack)
        call_stack_take(&walker->stack, &event);
}

static void tell_edge(struct trace_walker *walker, enum stack_event_kind kind, int64_t time)
{
    tell_stack(walker, (struct stack_event){kind, .stop.time = time});
}

void walker_tell_stored_gaps(struct trace_walker *walker, int64_t until)
{
    const struct trace_stream *stream = walker->choice->stream;

    for (; walker->next_stored_gap < stream->gaps.count; walker->next_stored_gap++) {
        const struct trace_gap *gap = &stream->gaps.items[walker->next_stored_gap];

        if (gap->span.start > until)
            break;
        if (walker->visitor->gap && spans_overlap(&walker->choice->spans, gap->span))
            walker->visitor->gap(walker->visitor, gap);
    }
}

static void end_gap(struct trace_walker *walker, int64_t time)
{
    walker->gap.span.end = time;
    if (walker->visitor->gap && spans_overlap(&walker->spans, walker->gap.span))
        walker->visitor->gap(walker->visitor, &walker->gap);
    walker->gap.reason = 0;
}

/* Opens and closes the spans whose edges lie before a time. */
static void advance(struct trace_walker *walker, int64_t time)
{
    for (; walker->span < walker->spans.count; walker->span++) {
        const struct trace_span *span = &walker->spans.items[walker->span];

        if (span->start > time)
            return;
        if (!walker->in_span)
            tell_edge(walker, STACK_SHOW, span->start);
        walker->in_span = true;
        if (span->end >= time)
            return;
        tell_edge(walker, STACK_HIDE, span->end);
        walker->in_span = false;
    }
}

void walker_reach(struct trace_walker *walker, int64_t time)
{
    advance(walker, time);
    walker->reached = time;
}

static void tell_steps(struct trace_walker *walker, const struct stack_run *run)
{
    struct trace_visitor *visitor = walker->visitor;
    const struct cached_graph *code = vec_last(&walker->graphs);
    const struct flow_tick *tick = &run->ticks[run->first.tick];
    struct trace_step step = {
        .graph = code->graph,
        .layout = code->layout,
        .offset = (run->first.instructions - tick->instructions) * tick->pace,
    };

    for (size_t i = run->first.index; i < run->end.index && !visitor->done; i++) {
        if (i == tick[1].index) {
            tick++;
            step.offset = 0;
        }
        step.block = run->blocks[i];
        step.pace = tick->pace;
        step.base = tick->time;
        visitor->step(visitor, &step);
        step.offset += step.pace * step.block->count;
    }
}

static void take_blocks(struct trace_walker *walker, const struct stack_run *run)
{
    if (walker->piece)
        fold_run(&walker->piece->fold, run);
    else if (walker->has_stack)
        call_stack_run(&walker->stack, run);
    else if (walker->visitor->step && walker->in_span)
        tell_steps(walker, run);
}

/* The last time before the next edge of a span takes effect. */
static int64_t next_edge(const struct trace_walker *walker)
{
    if (walker->span == walker->spans.count)
        return INT64_MAX;
    return walker->in_span ? walker->spans.items[walker->span].end
                           : walker->spans.items[walker->span].start - 1;
}

/* A stored gap is told at the first tick after this time. */
static int64_t next_stored_gap(const struct trace_walker *walker)
{
    const struct trace_stream *stream = walker->choice->stream;

    return walker->next_stored_gap < stream->gaps.count
               ? stream->gaps.items[walker->next_stored_gap].span.start
               : INT64_MAX;
}

/* The first place after `from` that is beyond the next edge or stored gap, or else the run's end. A
 * block goes with its first instruction. */
static struct flow_place find_cut(const struct trace_walker *walker, const struct flow_run *run,
                                  struct flow_place from)
{
    const int64_t edge = next_edge(walker);
    const int64_t gap = next_stored_gap(walker);
    const struct flow_tick *ticks = run->ticks;
    struct flow_place place = flow_run_next(run, from);

    while (place.index < run->count && ticks[place.tick + 1].time <= MIN(edge, gap)) {
        place.tick++;
        place.index = ticks[place.tick].index;
        place.instructions = ticks[place.tick].instructions;
    }
    while (place.index < run->count && ticks[place.tick].time <= gap &&
           flow_place_time(ticks, place) <= edge)
        place = flow_run_next(run, place);
    return place;
}

void walker_take_run(struct flow_client *client, const struct flow_run *run)
{
    struct trace_walker *walker = (struct trace_walker *)client;
    struct stack_run part = {.blocks = run->blocks, .turns = run->turns, .ticks = run->ticks};

    if (walker->gap.reason)
        end_gap(walker, run->span.start);
    for (; part.first.index < run->count; part.first = part.end) {
        /* A gap that begins at a tick comes before it only at the start of a chain. */
        walker_tell_stored_gaps(walker, run->ticks[part.first.tick].time - walker->has_begun);
        advance(walker, stack_run_time(&part, part.first));
        part.end = MIN(next_edge(walker), next_stored_gap(walker)) < run->span.end
                       ? find_cut(walker, run, part.first)
                       : (struct flow_place){(uint32_t)run->count,
                                             .instructions = (uint32_t)run->instructions};
        while (part.turns->index <= part.first.index)
            part.turns++;
        take_blocks(walker, &part);
        walker->has_begun = true;
    }
    walker->reached = run->span.end;
}

void walker_take_stop(struct flow_client *client, const struct flow_stop *stop)
{
    struct trace_walker *walker = (struct trace_walker *)client;

    walker_reach(walker, stop->time);
    if (stop->gap && stop->gap != walker->gap.reason) {
        if (walker->gap.reason)
            end_gap(walker, stop->time);
        walker->gap = (struct trace_gap){{stop->time, stop->time}, .reason = stop->gap};
    }
    tell_stack(walker, (struct stack_event){STACK_STOP, .stop = *stop});
    walker->gap.has_frame = call_stack_is_in_gap(&walker->stack);
    walker->has_begun = true;
}

void walker_take_unwinding(struct flow_client *client, struct flow_unwinding unwinding)
{
    tell_stack((struct trace_walker *)client,
               (struct stack_event){STACK_UNWIND, .unwinding = unwinding});
}

/* Whether the gap that a chain ends in is only the start of one that was stored. */
static bool leads_into_stored_gap(const struct trace_walker *walker)
{
    const struct trace_gap *gaps = walker->choice->stream->gaps.items;
    size_t count = walker->choice->stream->gaps.count;
    int64_t start = walker->gap.span.start;
    size_t next = PARTITION_POINT(i, count, gaps[i].span.start < start - CLOCK_SLACK);

    return next < count && gaps[next].span.start <= start + CLOCK_SLACK;
}

void walker_end_chain(struct trace_walker *walker)
{
    /* Only a gap is known to have lasted until the last packet. */
    int64_t end = walker->gap.reason ? flow_status(walker->flow).time : walker->reached;

    advance(walker, end);
    if (walker->gap.reason && !leads_into_stored_gap(walker))
        end_gap(walker, end);
    if (walker->in_span)
        tell_edge(walker, STACK_HIDE, end);
    tell_edge(walker, STACK_CLEAR, end);
}
