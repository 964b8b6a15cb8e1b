/* Walks backwards from the end of a path, and leaves steps that have no stacks yet. */
#include "analysis/explain/explainer.h"
#include "analysis/model/scheduling.h"
#include "analysis/model/timeline.h"
#include "analysis/model/traffic.h"
#include "lib/base/search.h"

enum {
    MAX_DEPTH = 400,
    MAX_LOOKAHEAD = 256,
    MAX_OUTER_WINDOWS = 64,
};

struct walk {
    struct explainer *explainer;
    const struct model *model;
    struct path *path;
    size_t depth;
};

/* One thread's turn on the path. */
struct turn {
    uint32_t visit;
    uint32_t thread;
    int64_t floor;
    int64_t top;
    bool was_idle; /* later on, so its timers before that led to nothing */
};

static int64_t walk_thread(struct walk *walk, uint32_t visit, int64_t floor, int64_t now);

static const struct visit *visit_of(const struct walk *walk, uint32_t visit)
{
    return &walk->path->visits.items[visit];
}

static uint32_t add_visit(struct walk *walk, uint32_t from, const struct edge *edge)
{
    vec_push(&walk->path->visits, (struct visit){*edge, from});
    return (uint32_t)walk->path->visits.count - 1;
}

static bool is_inferred(const struct walk *walk, uint32_t visit)
{
    while (visit && !(visit_of(walk, visit)->edge.flags & WAIT_INFERRED))
        visit = visit_of(walk, visit)->from;
    return visit;
}

/* Returns `start`, which is where the walk goes on. */
static int64_t add_step(struct walk *walk, uint32_t visit, int64_t start, int64_t end,
                        enum step_state state, unsigned flags)
{
    struct step step = {
        .start = start,
        .duration = end - start,
        .thread = visit_of(walk, visit)->edge.other.thread,
        .visit = visit,
        .syscall = SYSCALL_NONE,
        .state = (uint8_t)state,
        .flags = (uint8_t)(flags | (is_inferred(walk, visit) ? STEP_INFERRED : 0)),
    };
    const struct timeline *timeline = model_timeline(walk->model, step.thread);
    size_t earlier = timeline_stacks_until(timeline, start);

    effort_spend(&walk->explainer->effort, 1 + timeline_stacks_until(timeline, end) - earlier);
    vec_push(&walk->path->steps, step);
    return start;
}

static bool is_explaining(const struct walk *walk, uint32_t visit, uint32_t message)
{
    while (visit && visit_of(walk, visit)->edge.message != message)
        visit = visit_of(walk, visit)->from;
    return visit;
}

/* Whether the thread is in a call, be it the unmarked one that is being explained. */
static bool is_calling(const struct walk *walk, const struct turn *turn, int64_t time)
{
    uint32_t window = timeline_window_at(walk->model, turn->thread, time);

    return (window && model_window(walk->model, window)->kind == WINDOW_CALL) ||
           visit_of(walk, turn->visit)->edge.thread == turn->thread;
}

/* Whether the thread had something in hand that the path was waiting for, so that it was not idle
 * whatever it was blocked on. */
static bool is_working(const struct walk *walk, const struct turn *turn, int64_t time)
{
    const struct model *model = walk->model;
    const struct window *window =
        model_window(model, timeline_window_at(model, turn->thread, time));
    enum via via = visit_of(walk, turn->visit)->edge.via;

    if (is_calling(walk, turn, time))
        return false;
    return !turn->visit || visit_of(walk, turn->visit)->edge.flags & WAIT_ON_HANDLER ||
           (window->thread && !(window->flags & WINDOW_INFERRED)) || via == VIA_MUTEX ||
           via == VIA_FILE_LOCK || via == VIA_CHILD || via == VIA_GRAB || via == VIA_ACTIVATION;
}

/* Gives the time from `start` to `end` to the other side of an edge. */
static int64_t cross(struct walk *walk, uint32_t from, const struct edge *edge, int64_t start,
                     int64_t end)
{
    uint32_t visit = add_visit(walk, from, edge);

    if (!edge->other.thread || walk->depth >= MAX_DEPTH)
        return add_step(walk, visit, start, end, STEP_UNKNOWN, STEP_NO_CAUSE);
    return walk_thread(walk, visit, start, end);
}

/* If the path has come back to a thread that is still in the wait by which it left that thread, the
 * visit that this wait led to; else 0. `wait` is the thread's own at `time`, or blank. */
static uint32_t find_cycle(const struct walk *walk, const struct turn *turn,
                           const struct edge *wait, int64_t time)
{
    const struct model *model = walk->model;
    const struct edge *last = &visit_of(walk, turn->visit)->edge;
    const struct window *window =
        model_window(model, timeline_window_at(model, turn->thread, time));
    bool is_in_call = window->thread && window->kind == WINDOW_CALL;

    if (!wait->thread && (!is_in_call || timeline_state_at(model, turn->thread, time).state))
        return 0;
    for (uint32_t at = turn->visit; at; at = visit_of(walk, at)->from) {
        const struct edge *edge = &visit_of(walk, at)->edge;

        if (edge->thread != turn->thread || edge->other.thread == turn->thread ||
            edge->start > time)
            continue;
        if (!model_message(model, edge->message)->call)
            return at;

        /* A caller may be held up inside its call by something else, before its request is out. */
        if (is_in_call && window->message == edge->message &&
            (!wait->thread || (edge_is_for_input(model, wait) &&
                               (!wait->other.thread || !edge_is_for_input(model, last)))))
            return at;
    }
    return 0;
}

static bool looks_alike(const struct wait *wait, const struct edge *edge)
{
    return wait->flags & edge->flags & WAIT_ON_SEVERAL ||
           (wait->flags & WAIT_TIMED_OUT && wait->via == edge->via);
}

/* A thread that wakes for a moment and goes back to the same wait was waiting all along. An event
 * loop that has work in hand is different: its timer may be what led to the request. */
static int64_t start_of_retries(const struct walk *walk, const struct turn *turn,
                                const struct edge *edge)
{
    bool is_busy = is_working(walk, turn, edge->start);
    int64_t start = edge->start;

    if (is_busy && (edge->via == VIA_SOCKET || edge->via == VIA_PIPE))
        return start;
    for (size_t i = 0; i < MAX_LOOKAHEAD && start > turn->floor; i++) {
        const struct wait *wait = model_wait_before(walk->model, turn->thread, start - 1);

        if (!wait || (is_busy && wait->other.thread && wait->other.thread != edge->other.thread) ||
            wait->via == VIA_STOP ||
            !model_is_retry(walk->model, turn->thread, wait, start, edge->end,
                            looks_alike(wait, edge)))
            break;
        start = wait->start;
    }
    return start;
}

/* When the thread of a turn set off the work that `thread` was doing at `time`, by waking or making
 * the first in a line of threads. TIME_UNKNOWN if it did not. */
static int64_t find_origin(const struct walk *walk, const struct turn *turn, uint32_t thread,
                           int64_t time)
{
    const struct model *model = walk->model;

    for (size_t i = 0; i < MAX_LOOKAHEAD && thread && time > turn->floor; i++) {
        const struct wait *wait = model_wait_before(model, thread, time - 1);

        if (!wait) {
            time = MIN(time, model->catalog->threads.items[thread].start);
            thread = model_thread_creator(model, thread);
        } else if (wait->other.thread && wait->via != VIA_MUTEX && wait->via != VIA_FILE_LOCK) {
            time = MIN(time, wait->end);
            thread = wait->other.thread;
        } else {
            time = wait->start;
        }
        if (thread == turn->thread)
            return time;
    }
    return TIME_UNKNOWN;
}

/* How far back the thread that ended a wait answers for the time. That is from the wait's start,
 * unless the waiter had handed out that work earlier and then had little else to do: of several
 * jobs, the one that ended last was the slow one throughout. */
static int64_t find_reach(const struct walk *walk, const struct turn *turn, const struct edge *edge)
{
    int64_t start = MAX(start_of_retries(walk, turn, edge), turn->floor);

    if (via_is_lock(edge->via) || edge->start <= turn->floor)
        return start;

    int64_t origin = find_origin(walk, turn, edge->other.thread, edge->start);

    if (origin == TIME_UNKNOWN)
        return start;
    origin = MAX(origin, turn->floor);
    if (origin >= start || edge->via == VIA_CHILD ||
        timeline_time_in(walk->model, turn->thread, THREAD_BLOCKED, origin, edge->start) >
            (edge->start - origin) / 2)
        return origin;
    return start;
}

/* Whether the thread only reads for a caller of its own process, whose receiver was not seen. */
static bool is_callers_reader(const struct walk *walk, const struct turn *turn)
{
    uint32_t process = model_process_of(walk->model, turn->thread);

    for (uint32_t at = turn->visit; at; at = visit_of(walk, at)->from) {
        const struct edge *edge = &visit_of(walk, at)->edge;

        if (model_process_of(walk->model, edge->thread) != process)
            return false;
        if (edge->message)
            return edge->other.thread == edge->thread;
    }
    return false;
}

/* A thread that sends a deferred reply may have been woken by some other message, and been handed
 * the reply before it slept again. Its waker then says nothing of where the reply came from. */
static bool was_woken_for_another(const struct walk *walk, const struct turn *turn,
                                  const struct edge *edge)
{
    const struct model *model = walk->model;
    const struct message *request = model_message(model, visit_of(walk, turn->visit)->edge.message);
    size_t count = model_transfer_count(model, turn->thread);
    size_t next =
        PARTITION_POINT(i, count, model_transfer(model, turn->thread, i)->end < edge->end);

    return request->phases[PHASE_HANDLE_END] != TIME_UNKNOWN &&
           request->phases[PHASE_HANDLE_END] < edge->end && turn->top - edge->end > MOMENT &&
           edge->via == VIA_SOCKET && next < count &&
           model_transfer(model, turn->thread, next)->is_decoded &&
           model_process_of(model, turn->thread) == model_process_of(model, request->receiver) &&
           !timeline_window_at(model, turn->thread, turn->top - 1);
}

static int64_t follow_wait(struct walk *walk, struct turn *turn, const struct edge *edge,
                           int64_t now)
{
    int64_t start = MAX(edge->start, turn->floor);
    bool may_be_idle = edge_is_for_input(walk->model, edge) && !is_working(walk, turn, now - 1);
    bool is_in_call = is_calling(walk, turn, now - 1);

    if (edge->via == VIA_STOP)
        return add_step(walk, turn->visit, start, now, STEP_STOPPED, 0);
    /* A bus kills a service that has not started in time, which is no cause of the delay. */
    if (edge->via == VIA_SIGNAL && visit_of(walk, turn->visit)->edge.via == VIA_ACTIVATION &&
        visit_of(walk, turn->visit)->edge.flags & WAIT_OPEN)
        return add_step(walk, turn->visit, start, now, STEP_BLOCKED, 0);
    if (edge->other.thread && !(may_be_idle && was_woken_for_another(walk, turn, edge))) {
        turn->was_idle |= may_be_idle;
        return cross(walk, turn->visit, edge, find_reach(walk, turn, edge), now);
    }

    /* A timer or an outside party is a cause, if the thread went on with the work after it. */
    bool has_cause = !turn->was_idle && !is_in_call && !(edge->flags & WAIT_OPEN) &&
                     edge->end <= turn->top &&
                     (edge->flags & WAIT_TIMED_OUT || edge->via == VIA_TIMER ||
                      (edge->other.peer && !is_callers_reader(walk, turn)));

    if (!may_be_idle || has_cause)
        return add_step(walk, turn->visit, start, now, STEP_BLOCKED, 0);
    turn->was_idle |= edge->end - edge->start >= MOMENT;
    return add_step(walk, turn->visit, start, now, STEP_UNKNOWN, STEP_NO_CAUSE);
}

/* The last moment up to `time` at which one of a thread's windows began or ended. */
static int64_t last_window_edge(const struct model *model, uint32_t thread, int64_t time)
{
    size_t count = timeline_windows_until(model, thread, time);
    uint32_t id = count ? timeline_window(model_timeline(model, thread), count - 1) : 0;
    int64_t last = INT64_MIN;

    for (size_t i = 0; id && i < MAX_OUTER_WINDOWS; i++, id = model_window(model, id)->outer) {
        const struct window *window = model_window(model, id);

        last = MAX(last, window->end <= time ? window->end : window->start);
    }
    return last;
}

/* Time in which the thread waited for no other. */
static int64_t own_time(struct walk *walk, const struct turn *turn, int64_t now)
{
    const struct model *model = walk->model;
    const struct timeline *timeline = model_timeline(model, turn->thread);
    const struct wait *wait = model_wait_before(model, turn->thread, now - 1);
    struct stretch stretch = timeline_state_at(model, turn->thread, now - 1);
    int64_t start = MAX(MAX(stretch.start, turn->floor), wait ? wait->end : INT64_MIN);

    start = MAX(start, last_window_edge(model, turn->thread, now - 1));
    start = MAX(start, model->catalog->threads.items[turn->thread].start);
    if (stretch.state == THREAD_RUNNING)
        return add_step(walk, turn->visit, start, now, STEP_RUNNING, 0);

    /* Woken or just made, and not yet on a CPU. */
    if (stretch.state != THREAD_UNKNOWN ||
        (timeline_change_count(timeline) && now <= timeline_change(timeline, 0)->time &&
         timeline_change(timeline, 0)->state == THREAD_RUNNING &&
         model_thread_creator(model, turn->thread)))
        return add_step(walk, turn->visit, start, now, STEP_PREEMPTED, 0);
    return add_step(walk, turn->visit, start, now, STEP_UNKNOWN,
                    is_working(walk, turn, now - 1) ? 0 : STEP_NO_CAUSE);
}

static bool is_same_edge(const struct edge *first, const struct edge *second)
{
    return first->other.thread == second->other.thread && first->via == second->via &&
           first->subject == second->subject && first->flags == second->flags;
}

/* Where a call's receiver is not known, the caller's own wait may still lead to it. */
static struct edge edge_to_follow(const struct walk *walk, uint32_t message,
                                  const struct segment *segment)
{
    struct edge edge = edge_of_segment(walk->explainer, message, segment);

    if (!edge.other.thread && edge.via == VIA_MESSAGE &&
        (segment->part != PART_UNKNOWN || segment->why == BLIND_PEER ||
         segment->why == BLIND_NO_REPLY))
        edge.other.thread = edge.thread;
    return edge;
}

static void walk_segments(struct walk *walk, uint32_t from, uint32_t message,
                          const segment_list *segments)
{
    for (size_t count = segments->count; count;) {
        int64_t now = segments->items[count - 1].end;
        struct edge edge = edge_to_follow(walk, message, &segments->items[--count]);

        for (; count; count--) {
            struct edge earlier = edge_to_follow(walk, message, &segments->items[count - 1]);

            if (!is_same_edge(&edge, &earlier))
                break;
        }
        while (now > segments->items[count].start)
            now = cross(walk, from, &edge, segments->items[count].start, now);
    }
}

static int64_t follow_call(struct walk *walk, const struct turn *turn, const struct window *call,
                           int64_t now)
{
    int64_t start = MAX(call->start, turn->floor);

    segments_find(walk->explainer, call->message, start, now);

    segment_list segments = walk->explainer->segments;

    walk->explainer->segments = (segment_list){0};
    walk_segments(walk, turn->visit, call->message, &segments);
    vec_free(&segments);
    return start;
}

static int64_t follow_creator(struct walk *walk, const struct turn *turn, int64_t now)
{
    struct edge edge = {
        .start = now,
        .end = now,
        .other.thread = model_thread_creator(walk->model, turn->thread),
        .thread = turn->thread,
        .via = VIA_CHILD,
    };

    return cross(walk, turn->visit, &edge, turn->floor, now);
}

static int64_t step_back(struct walk *walk, struct turn *turn, int64_t now)
{
    const struct model *model = walk->model;

    if (now <= model->catalog->threads.items[turn->thread].start)
        return follow_creator(walk, turn, now);

    const struct window *call =
        model_window(model, timeline_window_at(model, turn->thread, now - 1));
    struct stretch stretch = timeline_state_at(model, turn->thread, now - 1);
    struct edge wait = edge_of_wait(walk->explainer, turn->thread, now - 1);
    uint32_t cycle = find_cycle(walk, turn, &wait, now - 1);

    if (cycle) {
        int64_t since = wait.thread ? wait.start : MAX(stretch.start, call->start);

        return add_step(walk, cycle, MAX(since, turn->floor), now, STEP_BLOCKED, STEP_IN_CYCLE);
    }
    if (call->thread && call->kind == WINDOW_CALL && stretch.state != THREAD_RUNNING &&
        !is_explaining(walk, turn->visit, call->message))
        return follow_call(walk, turn, call, now);
    return wait.thread ? follow_wait(walk, turn, &wait, now) : own_time(walk, turn, now);
}

static void estimate_slice(struct walk *walk, struct turn turn, struct slice slice)
{
    step_list *steps = &walk->path->steps;
    size_t first = steps->count;

    turn.floor = slice.middle;
    for (int64_t now = slice.middle + 1; now > turn.floor;)
        now = step_back(walk, &turn, now);

    struct step step = *vec_last(steps);

    step.start = slice.start;
    step.duration = slice.end - slice.start;
    step.flags |= STEP_ESTIMATED;
    steps->count = first;
    vec_push(steps, step);
}

static int64_t walk_thread(struct walk *walk, uint32_t visit, int64_t floor, int64_t now)
{
    struct turn turn = {visit, visit_of(walk, visit)->edge.other.thread, floor, now, false};

    walk->depth++;
    if (effort_must_estimate(walk->explainer, turn.thread, floor, now)) {
        for (int number = SLICES; number--;)
            estimate_slice(walk, turn, slice_of(floor, now, number));
        now = floor;
    }
    while (now > floor)
        now = step_back(walk, &turn, now);
    walk->depth--;
    return now;
}

static void reverse_steps(step_list *steps)
{
    for (size_t i = 0; i < steps->count / 2; i++) {
        struct step step = steps->items[i];

        steps->items[i] = steps->items[steps->count - 1 - i];
        steps->items[steps->count - 1 - i] = step;
    }
}

void walk_from_thread(struct explainer *explainer, struct path *path, uint32_t thread)
{
    struct walk walk = {explainer, explainer->model, path, 0};

    add_visit(&walk, 0, &(struct edge){.other.thread = thread});
    walk_thread(&walk, 0, path->start, path->start + path->duration);
    reverse_steps(&path->steps);
}

void walk_from_message(struct explainer *explainer, struct path *path, uint32_t message)
{
    struct walk walk = {explainer, explainer->model, path, 0};
    segment_list segments = explainer->segments;

    explainer->segments = (segment_list){0};
    add_visit(&walk, 0, &(struct edge){0});
    walk_segments(&walk, 0, message, &segments);
    reverse_steps(&path->steps);
    vec_free(&explainer->segments);
    explainer->segments = segments;
}
