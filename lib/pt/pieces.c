/* Walks streams in pieces, on every CPU.
 *
 * A worker that takes a piece guesses that the PSB+ at its start says all that matters. The worker
 * of the piece before decodes that PSB+ too, and so knows. If the guess was wrong, it goes on
 * through the next piece itself, and the other's work there is void. The notes of the pieces that
 * hold are played to one call stack in their order. So the result does not depend on where streams
 * are cut, or on the number of workers. */
#include <pthread.h>

#include "lib/pt/walker.h"

enum {
    /* A worker also unpacks one part beyond its piece, so most are large. The last are small, so
     * that all finish together. */
    LARGEST_PIECE = 2 << 20,
    SMALLEST_PIECE = 200 << 10,
    /* Each worker builds a graph of its own, which takes as long as some MiB of packets do. */
    LEAST_SHARE = 4 << 20,
    PIECES_AHEAD = 4, /* for each worker, of the one whose turn it is */
};

struct piece {
    struct fold_notes notes;
    size_t next; /* the piece that follows it, once it is done; else 0 */
};

struct schedule {
    const struct trace_query *query;
    const uint32_t *groups;
    VEC(struct trace_cut) cuts;
    size_t count; /* of pieces */
    size_t workers;
    uint64_t uncut; /* bytes of packets */
    size_t reach;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct piece *pieces;
    struct call_stack stack;
    size_t turn;       /* the piece whose notes are played next */
    size_t next_valid; /* those between these two are void */
    size_t next_free;
};

struct piece_worker {
    struct piece_walk walk;
    struct schedule *schedule;
    size_t piece;
};

static uint64_t piece_size(const struct schedule *schedule)
{
    uint64_t share = schedule->uncut / (PIECES_AHEAD * schedule->workers);

    return schedule->query->piece_size ?: MAX(MIN(share, LARGEST_PIECE), SMALLEST_PIECE);
}

static void cut_chain(struct schedule *schedule, struct trace_cut cut, uint64_t *size)
{
    const struct trace_query *query = schedule->query;
    const struct trace_stream *stream = query->choices.items[cut.choice].stream;
    const struct trace_chain *chain = &stream->chains.items[cut.chain];

    for (cut.stretch = chain->first; cut.stretch < chain->first + chain->count; cut.stretch++) {
        const struct stored_stretch *stretch = &stream->stretches.items[cut.stretch];

        for (cut.part = 0; cut.part < stretch->chunk_count; cut.part++) {
            /* Without timing packets, the time depends on all that ran before. */
            bool may_cut = (cut.stretch == chain->first && !cut.part) ||
                           (!stretch->untimed && query->engine == FLOW_GRAPH);

            if (may_cut && *size >= piece_size(schedule)) {
                vec_push(&schedule->cuts, cut);
                *size = 0;
            }
            *size += stretch->size / stretch->chunk_count;
            schedule->uncut -= stretch->size / stretch->chunk_count;
        }
    }
}

static void list_cuts(struct schedule *schedule)
{
    const struct trace_query *query = schedule->query;

    for (size_t choice = 0; choice < query->choices.count; choice++) {
        uint64_t size = 0;

        vec_push(&schedule->cuts, (struct trace_cut){.choice = choice});
        for (size_t chain = 0; chain < query->choices.items[choice].stream->chains.count; chain++)
            cut_chain(schedule, (struct trace_cut){choice, .chain = chain}, &size);
    }
    schedule->count = schedule->cuts.count;
    vec_push(&schedule->cuts, (struct trace_cut){.choice = query->choices.count});
}

static bool is_void(const struct schedule *schedule, size_t piece)
{
    return piece != schedule->turn && piece < schedule->next_valid;
}

static size_t next_piece(const struct piece_worker *worker)
{
    return (size_t)(worker->walk.next_cut - worker->schedule->cuts.items);
}

static void void_until(struct schedule *schedule, size_t piece)
{
    for (; schedule->next_valid < piece; schedule->next_valid++)
        fold_notes_free(&schedule->pieces[schedule->next_valid].notes);
    schedule->next_free = MAX(schedule->next_free, schedule->next_valid);
    pthread_cond_broadcast(&schedule->changed);
}

/* Waits for the piece's turn, and plays its notes so far. If it is void, that ends its walk. */
static void play_in_turn(struct fold *fold)
{
    struct piece_worker *worker = (struct piece_worker *)fold;
    struct schedule *schedule = worker->schedule;

    pthread_mutex_lock(&schedule->lock);
    while (worker->piece != schedule->turn && !is_void(schedule, worker->piece))
        pthread_cond_wait(&schedule->changed, &schedule->lock);
    if (worker->piece == schedule->turn) {
        fold_notes_play(&fold->notes, &schedule->stack);
        void_until(schedule, next_piece(worker));
    } else {
        fold_notes_free(&fold->notes);
        fold->visitor.done = true;
    }
    pthread_mutex_unlock(&schedule->lock);
}

/* Work beyond its own piece is done only by the worker whose turn it is. */
static bool may_go_on(struct piece_walk *walk)
{
    struct piece_worker *worker = (struct piece_worker *)walk;

    if (next_piece(worker) > worker->piece + 1)
        play_in_turn(&walk->fold);
    return !walk->fold.visitor.done;
}

static void hand_in(struct piece_worker *worker)
{
    struct schedule *schedule = worker->schedule;
    struct fold_notes *notes = &worker->walk.fold.notes;

    if (is_void(schedule, worker->piece))
        fold_notes_free(notes);
    else
        schedule->pieces[worker->piece] = (struct piece){*notes, next_piece(worker)};
    *notes = (struct fold_notes){0};
    while (schedule->turn < schedule->count && schedule->pieces[schedule->turn].next) {
        struct piece *piece = &schedule->pieces[schedule->turn];

        fold_notes_play(&piece->notes, &schedule->stack);
        void_until(schedule, piece->next);
        schedule->turn = schedule->next_valid++;
    }
}

static bool take_piece(struct piece_worker *worker)
{
    struct schedule *schedule = worker->schedule;

    while (schedule->next_free < schedule->count &&
           schedule->next_free >= schedule->next_valid + schedule->reach)
        pthread_cond_wait(&schedule->changed, &schedule->lock);
    worker->piece = schedule->next_free;
    if (worker->piece >= schedule->count)
        return false;
    schedule->next_free++;
    return true;
}

static void walk_pieces(void *context, struct trace_walker *walker, size_t index)
{
    struct schedule *schedule = context;
    struct piece_worker worker = {.walk.may_go_on = may_go_on, .schedule = schedule};

    (void)index;
    fold_init(&worker.walk.fold, schedule->query->code, schedule->groups);
    worker.walk.fold.relieve = play_in_turn;
    pthread_mutex_lock(&schedule->lock);
    while (take_piece(&worker)) {
        pthread_mutex_unlock(&schedule->lock);
        walker_walk_piece(walker, &worker.walk, &schedule->cuts.items[worker.piece]);
        pthread_mutex_lock(&schedule->lock);
        hand_in(&worker);
    }
    pthread_mutex_unlock(&schedule->lock);
    fold_free(&worker.walk.fold);
}

void trace_walk_folded(const struct trace_query *query, const uint32_t *groups,
                       struct trace_visitor *visitor)
{
    struct schedule schedule = {
        .query = query,
        .groups = groups,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .stack = {query->code, .visitor = visitor},
        .next_valid = 1,
    };

    schedule.uncut = walkers_packet_size(query);
    schedule.workers =
        walkers_count(query, query->thread_count ?: (size_t)(schedule.uncut / LEAST_SHARE));
    list_cuts(&schedule);

    size_t workers = MAX(MIN(schedule.workers, schedule.count), 1);

    schedule.reach = PIECES_AHEAD * workers;
    schedule.pieces = memory_new(schedule.cuts.count, sizeof(struct piece));
    walkers_run(query, workers, walk_pieces, &schedule);
    call_stack_free(&schedule.stack);
    free(schedule.pieces);
    vec_free(&schedule.cuts);
}
