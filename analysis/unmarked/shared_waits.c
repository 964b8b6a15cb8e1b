/* Finds a main thread's waits in memory for another process: on a lock or a semaphore that they
 * share, or for a reply that another thread reads. */
#include "analysis/model/frames.h"
#include "analysis/model/scheduling.h"
#include "analysis/model/timeline.h"
#include "analysis/unmarked/search.h"

enum {
    MAX_HOPS = 64, /* before a wait began */
    MAX_HOPS_WITHIN = 4096,
    NOTABLE_DIVISOR = 4, /* of a wait, the least that the other process must answer for */
    LOOP_SLACK = 2,      /* frames by which a loop's waits with and without a timeout may differ */
};

/* Why a wait ended. */
enum ending {
    ENDING_UNKNOWN,
    ENDING_ANSWER,  /* work that the thread had set off came back from another process */
    ENDING_UNASKED, /* by something that it had no part in, or by a request to serve */
};

/* A wait as its caller has it. Code that must notice a dead peer waits with a short timeout, and
 * tries again. */
struct tries {
    int64_t start;
    const struct wait *longest;
    const struct wait *last;
    size_t index; /* of the last */
};

/* The waits in one stack. */
struct place {
    uint32_t answers;
    uint32_t unasked;
    bool is_idle;
};

/* Follows a wait's waker, and that one's, back to where the work began. `other` gets the first of
 * them in another process, if it worked well into the wait. */
static enum ending find_ending(const struct search *search, uint32_t thread,
                               const struct tries *tries, uint32_t *other)
{
    const struct model *model = search->model;
    uint32_t process = model_process_of(model, thread);
    uint32_t at = tries->last->other.thread;
    int64_t time = tries->last->end;
    int64_t notable = tries->start + (time - tries->start) / NOTABLE_DIVISOR;
    size_t hops_within = 0;

    *other = 0;
    for (size_t hops = 0; at && hops < MAX_HOPS && hops_within < MAX_HOPS_WITHIN;) {
        const struct wait *before = model_wait_before(model, at, time - 1);

        if (at == thread)
            return *other ? ENDING_ANSWER : ENDING_UNKNOWN;
        if (map_get(&search->servers, process, model_process_of(model, at)))
            return ENDING_UNASKED;
        if (!*other && model_process_of(model, at) != process && time > notable)
            *other = at;
        if (time > tries->start)
            hops_within++;
        else
            hops++;
        if (!before) {
            time = MIN(time, model->catalog->threads.items[at].start);
            at = model_thread_creator(model, at);
        } else if (before->other.thread && !via_is_lock(before->via)) {
            time = MIN(time, before->end);
            at = before->other.thread;
        } else {
            time = before->start;
        }
    }
    return tries->last->other.thread ? ENDING_UNASKED : ENDING_UNKNOWN;
}

static uint32_t stack_of(const struct model *model, uint32_t thread, const struct wait *wait)
{
    const struct timed_stack *stack = timeline_blocked_at(model, thread, wait->end - 1);

    return stack ? stack->stack : 0;
}

static struct tries find_tries(const struct model *model, uint32_t thread, size_t first)
{
    const struct wait *wait = model_wait(model, thread, first);
    struct tries tries = {wait->start, wait, wait, first};

    for (; tries.index + 1 < model_wait_count(model, thread); tries.index++) {
        wait = model_wait(model, thread, tries.index + 1);
        if (!(tries.last->flags & WAIT_TIMED_OUT) || !via_is_in_memory(wait->via) ||
            wait->via != tries.last->via ||
            !model_is_retry(model, thread, tries.last, wait->start, wait->end,
                            !stack_of(model, thread, wait)))
            break;
        if (wait->end - wait->start > tries.longest->end - tries.longest->start)
            tries.longest = wait;
        tries.last = wait;
    }
    return tries;
}

/* Whether the thread went from a wait straight into a handler, as from its event loop, and not
 * by way of finishing the one that it was in. */
static bool leads_to_handler(const struct model *model, uint32_t thread, size_t index)
{
    const struct timeline *timeline = model_timeline(model, thread);
    const struct wait *wait = model_wait(model, thread, index);
    size_t next = timeline_windows_until(model, thread, wait->end);
    int64_t resumed = timeline_state_at(model, thread, wait->end - 1).end;

    if (next == timeline_window_count(timeline))
        return false;

    const struct window *window = model_window(model, timeline_window(timeline, next));

    return window->kind == WINDOW_HANDLER && window->start - resumed < MILLISECOND &&
           window->outer == timeline_window_at(model, thread, wait->start);
}

/* The depth of a wait's stack, if it is whole, lies in no window, and a handler began before the
 * thread's next wait. Else 0. */
static uint32_t depth_before_handler(const struct model *model, uint32_t thread, size_t index)
{
    const struct timeline *timeline = model_timeline(model, thread);
    const struct wait *wait = model_wait(model, thread, index);
    size_t next = timeline_windows_until(model, thread, wait->end);
    uint32_t stack = stack_of(model, thread, wait);
    uint32_t depth = 1;

    if (!stack || next == timeline_window_count(timeline) ||
        timeline_window_at(model, thread, wait->start))
        return 0;

    const struct window *window = model_window(model, timeline_window(timeline, next));

    if (window->kind != WINDOW_HANDLER ||
        (index + 1 < model_wait_count(model, thread) &&
         model_wait(model, thread, index + 1)->start < window->start))
        return 0;
    for (; stack_caller(model->catalog, stack); stack = stack_caller(model->catalog, stack))
        depth++;
    return strcmp(frame_name(model->catalog, stack), FRAME_TRUNCATED) == 0 ? 0 : depth;
}

/* A thread that runs handlers has an event loop, and a wait inside its work lies deeper than the
 * loop's own. That holds even where most of its work comes as tasks, which nothing marks. */
static uint32_t find_loop_depth(const struct model *model, uint32_t thread)
{
    uint32_t least = UINT32_MAX;

    for (size_t i = 0; i < model_wait_count(model, thread); i++) {
        uint32_t depth = depth_before_handler(model, thread, i);

        least = depth ? MIN(least, depth) : least;
    }
    return least;
}

static int64_t *find_first_wakes(const struct model *model)
{
    int64_t *firsts = memory_new(model->catalog->threads.count, sizeof(*firsts));

    for (uint32_t thread = 0; thread < model->catalog->threads.count; thread++)
        firsts[thread] = INT64_MAX;
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        for (size_t i = 0; i < model_wait_count(model, thread); i++) {
            const struct wait *wait = model_wait(model, thread, i);

            firsts[wait->other.thread] = MIN(firsts[wait->other.thread], wait->end);
        }
    }
    return firsts;
}

/* Whether a thread has asked anything of anyone before `time`. One that waits first is a server. */
static bool has_asked(struct search *search, uint32_t thread, int64_t time)
{
    const struct model *model = search->model;

    if (model_transfer_count(model, thread) && model_transfer(model, thread, 0)->start < time)
        return true;
    if (!search->first_wakes)
        search->first_wakes = find_first_wakes(model);
    return search->first_wakes[thread] <= time;
}

static bool is_candidate(const struct search *search, uint32_t thread, const struct tries *tries)
{
    const struct wait *last = tries->last;

    return (via_is_in_memory(last->via) || via_is_lock(last->via)) &&
           last->end - tries->start >= LEAST_WAIT &&
           !search_is_marked(search, thread, tries->start, last->end);
}

static void add_call(struct search *search, uint32_t thread, const struct tries *tries,
                     uint32_t other)
{
    vec_push(&search->calls,
             (struct unmarked_call){tries->start,
                                    tries->last->end,
                                    {other, model_process_of(search->model, other), 0},
                                    tries->longest,
                                    thread,
                                    .is_open = tries->last->flags & WAIT_OPEN,
                                    .has_failed = tries->last->flags & WAIT_TIMED_OUT});
}

/* Whether the threads that a thread made began their I/O with a write, before `time`. It may have
 * handed them a request before they first waited, and so woken nobody. */
static bool has_helper_spoken_first(const struct model *model, uint32_t thread, int64_t time)
{
    bool is_write = false;

    for (uint32_t helper = 1; helper < model->catalog->threads.count; helper++) {
        if (model_process_of(model, helper) != model_process_of(model, thread) ||
            model_thread_creator(model, helper) != thread || !model_transfer_count(model, helper))
            continue;

        const struct transfer *first = model_transfer(model, helper, 0);

        if (first->end < time) {
            time = first->end;
            is_write = first->is_write;
        }
    }
    return is_write;
}

/* When the thread may first have waited where it does now. A wait that was short, or that a busy
 * collector came too late for, has no stack to tell. */
static int64_t first_wait_there(const struct model *model, uint32_t thread,
                                const struct tries *tries)
{
    int64_t first = tries->start;

    /* Polling misses many of the short waits by which threads hand each other work. */
    if (catalog_process_of(model->catalog, thread)->flags & PROCESS_POLLED &&
        model_process_of(model, tries->last->other.thread) == model_process_of(model, thread))
        return first;
    for (size_t back = 1; back <= MIN(tries->index, MAX_HOPS); back++) {
        const struct wait *wait = model_wait(model, thread, tries->index - back);

        if (wait->via == tries->last->via && wait->other.thread == tries->last->other.thread &&
            !stack_of(model, thread, wait))
            first = MIN(first, wait->start);
    }
    return first;
}

/* An event loop is woken by answers too. A place counts as one where the thread waits for answers
 * if its first wait there was for one, and few were for anything else. */
static void judge_wait(struct search *search, uint32_t thread, const struct tries *tries,
                       struct place *place)
{
    const struct wait *last = tries->last;
    bool is_first = !place->answers && !place->unasked;
    uint32_t other;
    enum ending ending = find_ending(search, thread, tries, &other);

    if (ending == ENDING_UNASKED || leads_to_handler(search->model, thread, tries->index) ||
        (last->flags & (WAIT_TIMED_OUT | WAIT_OPEN) && !last->other.thread)) {
        place->unasked++;
    } else if (ending == ENDING_ANSWER) {
        place->answers++;
        add_call(search, thread, tries, other);
    }
    if (is_first)
        place->is_idle |=
            !has_asked(search, thread, first_wait_there(search->model, thread, tries)) &&
            !has_helper_spoken_first(search->model, thread, last->end);
}

void shared_waits_find(struct search *search, uint32_t thread)
{
    const struct model *model = search->model;
    VEC(struct place) places = {0};
    struct map numbers = {0};
    size_t kept = search->calls.count;
    uint32_t loop_depth = find_loop_depth(model, thread);

    for (size_t next = 0; next < model_wait_count(model, thread);) {
        struct tries tries = find_tries(model, thread, next);
        const struct wait *last = tries.last;
        uint32_t stack =
            is_candidate(search, thread, &tries) ? stack_of(model, thread, tries.longest) : 0;
        uint32_t holder = model_process_of(model, last->other.thread);

        next = tries.index + 1;
        if (stack && via_is_lock(last->via) && holder &&
            holder != model_process_of(model, thread)) {
            add_call(search, thread, &tries, last->other.thread);
        } else if (stack && !via_is_lock(last->via)) {
            uint32_t depth = depth_before_handler(model, thread, tries.index);
            struct place *place;

            if (!map_get(&numbers, stack, 0))
                map_put(&numbers, stack, 0, places.count + 1);
            place = vec_at(&places, map_get(&numbers, stack, 0) - 1);
            place->is_idle |= depth && depth - loop_depth <= LOOP_SLACK;
            judge_wait(search, thread, &tries, place);
        }
    }
    for (size_t i = kept; i < search->calls.count; i++) {
        const struct wait *wait = search->calls.items[i].wait;
        uint64_t number =
            via_is_lock(wait->via) ? 0 : map_get(&numbers, stack_of(model, thread, wait), 0);
        const struct place *place = number ? vec_at(&places, number - 1) : NULL;

        if (!place || (!place->is_idle && place->answers > 2 * place->unasked))
            search->calls.items[kept++] = search->calls.items[i];
    }
    search->calls.count = kept;
    vec_free(&places);
    map_free(&numbers);
}
