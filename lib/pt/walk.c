/* Reads a stream's chains, and feeds each to a flow with the code of its time. */
#include <stdatomic.h>

#include "lib/base/search.h"
#include "lib/pt/packets.h"
#include "lib/pt/walker.h"
#include "lib/recording/chunk.h"

enum {
    MAX_GRAPHS = 8,
    MAX_HELD_PACKETS = 1 << 20,
};

struct trace_choice *trace_query_add(struct trace_query *query, const struct trace_stream *stream)
{
    vec_push(&query->choices, (struct trace_choice){.stream = stream});
    return vec_last(&query->choices);
}

void trace_query_add_everything(struct trace_query *query)
{
    vec_each (stream, &query->traces->streams) {
        struct trace_choice *choice = trace_query_add(query, stream);

        vec_push(&choice->spans, (struct trace_span){-TIME_LIMIT, TIME_LIMIT});
    }
}

void trace_query_free(struct trace_query *query)
{
    vec_each (choice, &query->choices)
        vec_free(&choice->spans);
    vec_free(&query->choices);
}

static struct trace_layout *layout_at(const struct trace_walker *walker, int64_t time,
                                      int64_t *last_time)
{
    const struct stored_stretch *stretch = walker->stretch;
    size_t until =
        PARTITION_POINT(i, stretch->layouts.count, stretch->layouts.items[i].since <= time);
    size_t last = until ? until - 1 : 0;

    *last_time = last + 1 < stretch->layouts.count
                     ? MAX(stretch->layouts.items[last + 1].since, INT64_MIN + 1) - 1
                     : INT64_MAX;
    return trace_code_layout(walker->query->code,
                             stretch->layouts.count ? stretch->layouts.items[last].layout : 0);
}

static struct graph *graph_at(struct flow_client *client, int64_t time)
{
    struct trace_walker *walker = (struct trace_walker *)client;
    struct cached_graph wanted = {layout_at(walker, time, &client->graph_until), NULL};

    client->graph_expires = walker->stretch->layouts_expire;
    for (size_t i = walker->graphs.count; i-- && !wanted.graph;) {
        if (walker->graphs.items[i].layout == wanted.layout) {
            wanted.graph = walker->graphs.items[i].graph;
            vec_remove(&walker->graphs, i);
        }
    }
    if (!wanted.graph)
        wanted.graph = graph_create(&wanted.layout->source);
    if (walker->graphs.count == MAX_GRAPHS) {
        graph_destroy(walker->graphs.items[0].graph);
        vec_remove(&walker->graphs, 0);
    }
    vec_push(&walker->graphs, wanted);
    walker->stack.layout = wanted.layout;
    if (walker->piece)
        walker->piece->fold.layout = wanted.layout;
    return wanted.graph;
}

static struct flow_packets packets_of(const struct trace_walker *walker, const uint8_t *bytes,
                                      size_t size)
{
    return (struct flow_packets){bytes, size, &walker->stretch->config, &walker->stretch->clock};
}

static void feed(struct trace_walker *walker, const uint8_t *bytes, size_t size)
{
    struct flow_packets packets = packets_of(walker, bytes, size);

    flow_feed(walker->flow, &packets);
}

static void feed_held(struct trace_walker *walker, size_t size)
{
    byte_vec *held = &walker->held;

    if (!size)
        return;
    feed(walker, held->items, size);
    held->count -= size;
    memmove(held->items, held->items + size, held->count);
}

/* libipt can start only at a PSB, so it must be given whole periods. */
static void feed_periods(struct trace_walker *walker, const uint8_t *bytes, size_t size)
{
    byte_vec *held = &walker->held;

    vec_append(held, bytes, size);
    feed_held(walker, held->count > MAX_HELD_PACKETS
                          ? held->count
                          : packets_find_last_psb(held->items, held->count, held->count));
}

/* The first PSB of a part at which a flow can start, in code that is known. Its size is 0 if there
 * is none. The pieces on both sides of a cut find the same. */
static struct flow_restart find_restart(struct trace_walker *walker, const uint8_t *bytes,
                                        size_t size)
{
    for (size_t at = 0; (at = packets_find_psb(bytes, size, at)) < size; at += PSB_SIZE) {
        struct flow_packets packets = packets_of(walker, bytes + at, size - at);
        struct flow_restart restart;
        int64_t until;
        uint8_t code;

        if (!flow_read_restart(&restart, &packets))
            continue;

        struct code_source *source = &layout_at(walker, restart.time, &until)->source;

        if (source->read(source, restart.address, &code, sizeof(code)))
            return restart;
    }
    return (struct flow_restart){0};
}

static bool take_sync(struct flow_client *client, int64_t time)
{
    struct trace_walker *walker = (struct trace_walker *)client;
    struct piece_walk *piece = walker->piece;

    if (walker->gap.reason)
        return true;
    walker_reach(walker, time);
    if (!piece)
        return true;
    piece->has_ended = !piece->is_starting && flow_is_at_restart(walker->flow, &piece->restart);
    piece->is_starting = false;
    return !piece->has_ended;
}

static bool is_at_next_cut(const struct trace_walker *walker)
{
    const struct trace_cut *cut = walker->piece->next_cut;

    return cut->choice == walker->place.choice && cut->stretch == walker->place.stretch &&
           cut->part == walker->place.part;
}

static void feed_piece(struct trace_walker *walker, const uint8_t *bytes, size_t size)
{
    struct piece_walk *piece = walker->piece;
    size_t wanted = piece->is_starting ? find_restart(walker, bytes, size).size : size;

    piece->restart =
        is_at_next_cut(walker) ? find_restart(walker, bytes, size) : (struct flow_restart){0};
    feed(walker, bytes + size - wanted, wanted);
}

static bool take_packets(void *context, const uint8_t *bytes, size_t size)
{
    struct trace_walker *walker = context;

    if (!bytes) {
        feed_held(walker, walker->held.count);
        flow_skip(walker->flow, GAP_DAMAGED);
    } else if (walker->query->engine == FLOW_LIBIPT) {
        feed_periods(walker, bytes, size);
    } else if (walker->piece) {
        feed_piece(walker, bytes, size);
    } else {
        feed(walker, bytes, size);
    }
    if (walker->piece && walker->piece->has_ended)
        return false;
    if (walker->bytes)
        progress_update(walker->progress, "decoding", atomic_fetch_add(walker->bytes, size) + size,
                        walker->total_bytes);
    return !walker->visitor->done && walker->span < walker->spans.count;
}

/* Returns whether the chain goes on. */
static bool walk_stretch(struct trace_walker *walker)
{
    struct piece_walk *piece = walker->piece;
    uint64_t offset = piece && piece->is_starting ? OFFSET_UNKNOWN : 0;

    for (; walker->place.part < stretch_part_count(walker->stretch); walker->place.part++) {
        if (!traces_read_part(walker->query->traces, walker->stretch, walker->place.part,
                              &walker->part, &offset, take_packets, walker))
            return false;
        if (!piece)
            continue;
        piece->next_cut += is_at_next_cut(walker);
        /* Its cut was no place to start, which the piece before will find too. */
        walker->visitor->done |= piece->is_starting;
        if (walker->visitor->done || !piece->may_go_on(piece))
            return false;
    }
    return true;
}

/* Whether the next stretch can go on in the graph that the flow has. */
static bool keeps_layout(const struct trace_walker *walker, const struct stored_stretch *next)
{
    return walker->graphs.count && next->layouts.count && !next->layouts_expire &&
           trace_code_layout(walker->query->code, next->layouts.items[0].layout) ==
               vec_last(&walker->graphs)->layout;
}

static void walk_stretches(struct trace_walker *walker, const struct trace_chain *chain)
{
    const struct stored_stretch *stretches = walker->choice->stream->stretches.items;

    walker->stretch = &stretches[walker->place.stretch];
    while (walk_stretch(walker) && ++walker->place.stretch < chain->first + chain->count) {
        if (!keeps_layout(walker, &stretches[walker->place.stretch])) {
            feed_held(walker, walker->held.count);
            flow_forget_code(walker->flow);
        }
        walker->stretch = &stretches[walker->place.stretch];
        walker->place.part = 0;
    }
}

/* From the walker's place. */
static void walk_chain(struct trace_walker *walker, const struct trace_chain *chain)
{
    const struct trace_query *query = walker->query;
    const struct stored_stretch *stretches = walker->choice->stream->stretches.items;
    struct trace_span everything = {-TIME_LIMIT, TIME_LIMIT};

    walker->spans = spans_intersect(query->whole ? &(span_vec){&everything, 1, 1} : &chain->windows,
                                    &walker->choice->spans);
    walker->span = 0;
    walker->in_span = false;
    walker->has_begun = false;
    walker->reached = -TIME_LIMIT;
    if (walker->spans.count &&
        walker->spans.items[0].start <= stretches[chain->first + chain->count - 1].span.end) {
        walker->flow = flow_create(&walker->client, query->engine,
                                   stretches[walker->place.stretch].span.start);
        walk_stretches(walker, chain);
        if (!walker->piece || !walker->piece->has_ended) {
            feed_held(walker, walker->held.count);
            flow_finish(walker->flow);
            walker_end_chain(walker);
        }
        walker->gap.reason = 0;
        flow_destroy(walker->flow);
    }
    vec_free(&walker->spans);
}

static void move_to_chain(struct trace_walker *walker, size_t chain)
{
    walker->place.chain = chain;
    walker->place.stretch = walker->choice->stream->chains.items[chain].first;
    walker->place.part = 0;
}

void trace_walk(struct trace_walker *walker, const struct trace_choice *choice,
                struct trace_visitor *visitor)
{
    walker->choice = choice;
    walker->visitor = visitor;
    walker->piece = NULL;
    walker->stack.visitor = visitor;
    walker->has_stack = visitor->enter != NULL;
    walker->next_stored_gap = 0;
    for (size_t chain = 0; chain < choice->stream->chains.count; chain++) {
        if (visitor->done)
            return;
        move_to_chain(walker, chain);
        walk_chain(walker, &choice->stream->chains.items[chain]);
    }
    walker_tell_stored_gaps(walker, INT64_MAX);
}

/* Returns whether the piece reaches the end of its stream. */
static bool walk_chains_of_piece(struct trace_walker *walker, struct piece_walk *piece)
{
    const struct trace_stream *stream = walker->choice->stream;

    for (size_t chain = walker->place.chain; chain < stream->chains.count;) {
        walk_chain(walker, &stream->chains.items[chain]);
        if (piece->has_ended || piece->is_starting || walker->visitor->done)
            return false;
        while (piece->next_cut->choice == walker->place.choice && piece->next_cut->chain == chain)
            piece->next_cut++;
        if (++chain == stream->chains.count)
            break;
        move_to_chain(walker, chain);
        if (is_at_next_cut(walker))
            return false;
    }
    return true;
}

void walker_walk_piece(struct trace_walker *walker, struct piece_walk *piece,
                       const struct trace_cut *start)
{
    const struct trace_choice *choice = &walker->query->choices.items[start->choice];

    walker->choice = choice;
    walker->visitor = &piece->fold.visitor;
    walker->visitor->done = false;
    walker->piece = piece;
    walker->place = *start;
    /* The last piece of a stream tells all its stored gaps. */
    walker->next_stored_gap = choice->stream->gaps.count;
    piece->next_cut = start + 1;
    piece->has_ended = false;
    piece->is_starting =
        start->part ||
        (start->stretch && start->stretch != choice->stream->chains.items[start->chain].first);
    if (walk_chains_of_piece(walker, piece)) {
        walker->next_stored_gap = 0;
        walker_tell_stored_gaps(walker, INT64_MAX);
    }
    fold_finish(&piece->fold);
}

struct trace_walker *trace_walker_create(const struct trace_query *query)
{
    struct trace_walker *walker = memory_new(1, sizeof(*walker));

    walker->client = (struct flow_client){graph_at, walker_take_run, walker_take_stop,
                                          walker_take_unwinding, .sync = take_sync};
    walker->query = query;
    walker->stack.code = query->code;
    return walker;
}

void trace_walker_destroy(struct trace_walker *walker)
{
    vec_each (cached, &walker->graphs)
        graph_destroy(cached->graph);
    vec_free(&walker->graphs);
    vec_free(&walker->held);
    part_cache_free(&walker->part);
    call_stack_free(&walker->stack);
    free(walker);
}
