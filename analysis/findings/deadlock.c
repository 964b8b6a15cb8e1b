/* Finds cycles of threads that wait for each other. Each thread waits for at most one other, by the
 * edge that a path would follow, so a cycle is found by walking. */
#include "analysis/findings/finders.h"
#include "analysis/model/timeline.h"

enum {
    EDGES_TOLD = 8
};

/* A thread, whom it waited for, and where. */
struct waiter {
    struct edge edge;
    const struct timed_stack *stack;
    bool is_guess;
};

typedef VEC(struct waiter) waiter_list;

struct search {
    const struct model *model;
    struct explainer *explainer;
    finding_list *findings;
    uint32_t *walks;     /* by thread: the last walk that passed it */
    int64_t *told_until; /* by thread: the end of its last wait in a cycle that is reported */
    uint32_t walk;
    size_t walks_left;
    waiter_list path;
};

static bool is_call(const struct model *model, const struct edge *edge)
{
    return model_message(model, edge->message)->call && !(edge->flags & WAIT_FOR_ROOM);
}

/* Whether a thread is never in such a wait merely because it has nothing to do. */
static bool is_stuck(const struct edge *edge)
{
    return edge->message || edge->flags & WAIT_FOR_ROOM || edge->via == VIA_MUTEX ||
           edge->via == VIA_FILE_LOCK || edge->via == VIA_CHILD || edge->via == VIA_JOIN;
}

/* Nor is one that has been reading a single descriptor ever since it was attached to, if the only
 * one that could write to that is stuck too. */
static bool is_stuck_reading(const struct edge *edge)
{
    return (edge->via == VIA_SOCKET || edge->via == VIA_PIPE) &&
           (edge->flags & (WAIT_UNDER_WAY | WAIT_OPEN | WAIT_IN_LOOP)) ==
               (WAIT_UNDER_WAY | WAIT_OPEN);
}

static struct waiter find_waiter(struct search *search, uint32_t thread, int64_t time)
{
    const struct model *model = search->model;
    bool has_state = timeline_state_at(model, thread, time).state != THREAD_UNKNOWN;

    /* Without switches a blocked stack holds until the thread is next seen. */
    struct waiter waiter = {
        .stack = timeline_last_stack(model, thread, has_state ? time : INT64_MIN, time)};

    if (waiter.stack && !timed_stack_is_blocked(waiter.stack))
        waiter.stack = NULL;
    if (time < model_thread_end(model, thread))
        waiter.edge = edge_at(search->explainer, thread, time);
    waiter.edge.thread = thread;
    return waiter;
}

/* Where a mutex's holder was not seen, a caller of the same process on this path is likely. */
static void guess_holder(const struct search *search, struct waiter *waiter)
{
    const struct model *model = search->model;

    if (waiter->edge.message || !waiter->stack || !timed_stack_locks_mutex(model, waiter->stack))
        return;
    vec_each (caller, &search->path) {
        if (is_call(model, &caller->edge) && model_process_of(model, caller->edge.thread) ==
                                                 model_process_of(model, waiter->edge.thread)) {
            waiter->edge.other.thread = caller->edge.thread;
            waiter->edge.via = VIA_MUTEX;
            waiter->is_guess = true;
            return;
        }
    }
}

static void add_edge(sentence *text, const struct model *model, const struct waiter *waiter)
{
    const struct edge *edge = &waiter->edge;
    const char *name = model_message_name(model, model_message(model, edge->message));
    struct words other = words_thread(model, edge->other.thread);

    sentence_add(text, "%s ", words_thread(model, edge->thread).text);
    if (via_is_lock(edge->via)) {
        sentence_add(text, "waits for a %s that %s %sholds",
                     edge->via == VIA_MUTEX ? "mutex" : "file lock", other.text,
                     waiter->is_guess ? "probably " : "");
    } else if (!edge->message) {
        sentence_add(text, "waits for %s%s", other.text, edge_how_words(edge).text);
    } else if (edge->flags & WAIT_FOR_ROOM ||
               (waiter->stack && syscall_writes(waiter->stack->syscall))) {
        sentence_add(text, "is stuck sending %s on a full socket", name);
        if (edge->other.thread)
            sentence_add(text, " to %s", other.text);
    } else if (edge->via != VIA_MESSAGE) {
        sentence_add(text, "waits in %s for %s%s", name, other.text, edge_how_words(edge).text);
    } else if (!is_call(model, edge)) {
        sentence_add(text, "waits for the outcome of the async %s, which lies undispatched in %s",
                     name, other.text);
    } else if (edge->other.thread) {
        sentence_add(text, "waits for %s to answer %s", other.text, name);
    } else {
        sentence_add(text, "waits for an answer to %s", name);
    }
}

static void add_waiter(struct finding *finding, const struct model *model,
                       const struct waiter *waiter)
{
    const struct edge *edge = &waiter->edge;
    const char *role = is_call(model, edge)          ? "caller"
                       : edge->flags & WAIT_FOR_ROOM ? "sender"
                                                     : "receiver";

    vec_push(&finding->witnesses, finding_witness(edge->thread, waiter->stack, role));
    if (edge->message)
        finding_add_message(finding, model, edge->message);
}

/* Reports the waits as a deadlock if they all lasted long enough together. */
static void report(struct search *search, const struct waiter *waiters, size_t count,
                   bool is_closed)
{
    const struct model *model = search->model;
    int64_t start = INT64_MIN;
    int64_t end = INT64_MAX;

    for (const struct waiter *waiter = waiters; waiter < waiters + count; waiter++) {
        if (search->told_until[waiter->edge.thread] > waiter->edge.start)
            return;
        start = MAX(start, waiter->edge.start);
        end = MIN(end, waiter->edge.end);
    }
    if (count < 2 || end - start < HANG_TIME)
        return;

    struct finding finding = {FINDING_DEADLOCK, .start = start, .duration = end - start,
                              .count = count};
    sentence text = {0};

    sentence_add(&text, "%zu threads %s from %s on, for %s: ", count,
                 is_closed
                     ? "wait for each other in a cycle"
                     : "probably wait for each other, as no other is left to take their messages,",
                 words_moment(start).text, units_duration(end - start).text);
    for (const struct waiter *waiter = waiters; waiter < waiters + count; waiter++) {
        search->told_until[waiter->edge.thread] = waiter->edge.end;
        add_waiter(&finding, model, waiter);
        if (waiter < waiters + EDGES_TOLD) {
            sentence_add(&text, "%s", waiter == waiters ? "" : "; ");
            add_edge(&text, model, waiter);
        }
    }
    sentence_add(&text, count > EDGES_TOLD ? "; and so on." : ".");
    finding.text = text.items;
    vec_push(search->findings, finding);
}

/* Idle threads wait for each other too: a server for its client's next request, and an event loop
 * for whoever happens to wake it. Such a wait only counts in a handler, or as a link between two
 * other threads. */
static bool is_deadlock(const struct model *model, const struct waiter *waiters, size_t count,
                        int64_t time)
{
    bool has_stuck = false;

    for (size_t i = 0; i < count; i++) {
        const struct edge *edge = &waiters[i].edge;
        const struct edge *before = &waiters[(i + count - 1) % count].edge;
        const struct window *handler =
            model_window(model, timeline_window_at(model, edge->thread, time));

        if (edge->via == VIA_SIGNAL || edge->via == VIA_STOP)
            return false;
        if (!is_stuck(edge) && !is_stuck_reading(edge) &&
            (!handler->thread || handler->flags & WINDOW_INFERRED) &&
            (edge->flags & WAIT_ON_SEVERAL || before->message))
            return false;
        has_stuck |= is_stuck(edge) || (is_stuck_reading(edge) && !(edge->flags & WAIT_INFERRED));
    }
    return has_stuck;
}

static void walk_from(struct search *search, uint32_t thread, int64_t time)
{
    search->walk++;
    search->walks_left--;
    search->path.count = 0;
    while (thread && search->walks[thread] != search->walk) {
        struct waiter waiter = find_waiter(search, thread, time);

        if (!waiter.edge.other.thread)
            guess_holder(search, &waiter);
        search->walks[thread] = search->walk;
        vec_push(&search->path, waiter);
        thread = waiter.edge.other.thread;
    }
    for (size_t i = 0; thread && i < search->path.count; i++) {
        const struct waiter *first = &search->path.items[i];

        if (first->edge.thread == thread &&
            is_deadlock(search->model, first, search->path.count - i, time))
            report(search, first, search->path.count - i, true);
    }
}

static bool is_parent(const struct model *model, uint32_t process)
{
    vec_each (child, &model->catalog->processes) {
        if (child->parent == process)
            return true;
    }
    return false;
}

/* Whether a process has a stuck thread, and another process has one too. */
static bool is_one_of_the_stuck(const struct search *search, uint32_t process)
{
    size_t own = 0;

    vec_each (waiter, &search->path)
        own += model_process_of(search->model, waiter->edge.thread) == process;
    return own && own < search->path.count;
}

/* Whether a thread is unlikely to be the one that should take a stuck message. Of those that never
 * handled any, that holds for a stuck process's helpers, and for a launcher. */
static bool is_bystander(const struct search *search, const struct waiter *waiter, bool has_chain)
{
    const struct model *model = search->model;
    uint32_t thread = waiter->edge.thread;
    uint32_t process = model_process_of(model, thread);
    int syscall = waiter->stack ? waiter->stack->syscall : SYSCALL_NONE;

    if (syscall_waits_for_child(syscall))
        return true;
    if (timeline_window_count(model_timeline(model, thread)))
        return waiter->stack && syscall_waits_for_input(syscall) &&
               !timeline_window_at(model, thread, waiter->stack->time) && has_chain;
    return is_one_of_the_stuck(search, process) ||
           ((has_chain || !waiter->stack || syscall_sleeps(syscall)) && is_parent(model, process));
}

/* A channel has one receiver, so threads that all wait on the same one wait for a third. */
static bool share_a_channel(const struct search *search)
{
    vec_each (waiter, &search->path) {
        if (model_message(search->model, waiter->edge.message)->channel !=
            model_message(search->model, search->path.items->edge.message)->channel)
            return false;
    }
    return true;
}

/* Threads may lock up on a channel's first message, before it has shown its receiver. They are
 * still waiting for each other if no other thread could be that receiver. */
static void search_standstill(struct search *search, int64_t time)
{
    const struct model *model = search->model;
    waiter_list others = {0};
    bool is_still = false;
    bool has_chain = false;

    search->path.count = 0;
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        if (model->catalog->threads.items[thread].start > time ||
            model_thread_end(model, thread) <= time)
            continue;

        struct waiter waiter = find_waiter(search, thread, time);
        waiter_list *list = waiter.edge.message ? &search->path : &others;

        vec_push(list, waiter);
    }
    vec_each (waiter, &search->path) {
        is_still |= !waiter->edge.other.thread;
        has_chain |= waiter->edge.other.thread != 0;
    }
    vec_each (waiter, &search->path) {
        const struct edge *edge = &waiter->edge;

        is_still &=
            !model_message(model, edge->message)->peer && !edge->other.peer &&
            (!edge->other.thread || find_waiter(search, edge->other.thread, time).edge.message);
    }
    vec_each (waiter, &others)
        is_still = is_still && is_bystander(search, waiter, has_chain);
    if (is_still && !share_a_channel(search))
        report(search, search->path.items, search->path.count, false);
    vec_free(&others);
}

/* These two return the last moment at which a message was stuck, or TIME_UNKNOWN. */
static int64_t search_calls(struct search *search)
{
    const struct model *model = search->model;
    int64_t last = TIME_UNKNOWN;

    search->walks_left = model_census(model)->failed_calls ? MAX_HANGS : 0;
    for (uint32_t id = model_window_limit(model); --id && search->walks_left;) {
        const struct window *call = model_window(model, id);

        if (call->kind == WINDOW_CALL && call->end - call->start >= HANG_TIME &&
            (call->flags & WINDOW_OPEN || model_message(model, call->message)->status)) {
            walk_from(search, call->thread, finding_last_moment(call));
            last = MAX(last, finding_last_moment(call));
        }
    }
    return last;
}

static int64_t search_waits(struct search *search)
{
    const struct model *model = search->model;
    int64_t last = TIME_UNKNOWN;

    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        int64_t time = model_thread_end(model, thread) - HANG_MARGIN;
        struct edge edge = find_waiter(search, thread, time).edge;

        search->walks_left = MAX_HANGS;
        if ((is_stuck(&edge) || is_stuck_reading(&edge)) && !is_call(model, &edge)) {
            walk_from(search, thread, time);
            last = edge.message ? MAX(last, time) : last;
        }
        for (size_t i = model_wait_count(model, thread); i-- && search->walks_left;) {
            const struct wait *wait = model_wait(model, thread, i);

            if (wait->flags & WAIT_TIMED_OUT && wait->end - wait->start >= HANG_TIME &&
                (wait->other.thread || wait->other.process))
                walk_from(search, thread, wait->end - HANG_MARGIN);
        }
    }
    return last;
}

/* A cycle ends with the recording, with its threads, or when one of them gives up. */
void find_deadlocks(const struct model *model, finding_list *findings)
{
    size_t threads = model->catalog->threads.count;
    struct search search = {
        .model = model,
        .explainer = explainer_create(model),
        .findings = findings,
        .walks = memory_new(threads, sizeof(uint32_t)),
        .told_until = memory_new(threads, sizeof(int64_t)),
    };
    int64_t in_calls = search_calls(&search);
    int64_t in_waits = search_waits(&search);

    if (MAX(in_calls, in_waits) != TIME_UNKNOWN)
        search_standstill(&search, MAX(in_calls, in_waits));
    explainer_destroy(search.explainer);
    vec_free(&search.path);
    free(search.walks);
    free(search.told_until);
}
