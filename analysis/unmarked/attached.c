/* Finds the calls of a program that was attached to, and the hangs of one with no agent. No request
 * was seen there, nor who spoke first, so a wait is told from idleness by where it leads: to a
 * thread that has something to do, or round in a circle. */
#include "analysis/model/timeline.h"
#include "analysis/unmarked/search.h"

enum {
    PROBES = 3,
    MAX_HOPS = 32,
};

#define LEAST_RUN (100 * MILLISECOND)
/* A thread that sleeps for longer has been back to its event loop, or is in a call. */
#define BRIEF_SLEEP (5 * MILLISECOND)

enum outcome {
    OUTCOME_IDLE,
    OUTCOME_OCCUPIED,
    OUTCOME_CIRCLE,
};

/* Whether no thread is in such a wait for want of work. */
static bool is_work(const struct wait *wait)
{
    return via_is_lock(wait->via) || wait->via == VIA_TIMER || wait->via == VIA_STOP ||
           wait->via == VIA_DISK || wait->flags & (WAIT_FOR_ROOM | WAIT_ON_HANDLER);
}

/* The thread's own wait does not count if it is the one in question. */
static enum outcome outcome_at(const struct model *model, uint32_t thread, const struct wait *own,
                               int64_t time)
{
    enum outcome outcome = OUTCOME_IDLE;

    for (int hop = 0; hop < MAX_HOPS; hop++) {
        enum thread_state state = timeline_state_at(model, thread, time).state;
        const struct wait *wait = model_wait_at(model, thread, time);

        if (state == THREAD_RUNNING || state == THREAD_PREEMPTED)
            return OUTCOME_OCCUPIED;
        if (!wait || wait->flags & WAIT_IN_LOOP)
            return outcome;
        if (wait != own && is_work(wait))
            outcome = OUTCOME_OCCUPIED;
        /* Whoever ended an idle thread's wait for work was not keeping it busy. */
        if (!wait->other.thread || wait->via == VIA_STOP ||
            (wait->via == VIA_FUTEX && !(wait->flags & WAIT_ON_HANDLER)))
            return outcome;
        thread = wait->other.thread;
    }
    return OUTCOME_CIRCLE;
}

static bool mostly_reaches(const struct model *model, uint32_t thread, const struct wait *wait,
                           enum outcome least)
{
    int64_t step = (wait->end - wait->start) / (PROBES + 1);
    int count = 0;

    for (int i = 1; i <= PROBES; i++)
        count += outcome_at(model, thread, wait, wait->start + i * step) >= least;
    return count > PROBES / 2;
}

bool attached_is_occupied(const struct model *model, uint32_t thread, const struct wait *wait)
{
    return mostly_reaches(model, thread, wait, OUTCOME_OCCUPIED);
}

/* Rather than a peer, which is only there to be waited for. */
static bool is_of_program(const struct model *model, uint32_t thread)
{
    const struct process *processes = model->catalog->processes.items;
    uint32_t process = model_process_of(model, thread);

    while (processes[process].parent && processes[process].parent < process)
        process = processes[process].parent;
    return process == 1;
}

/* An engine's helpers spend their lives reading its sockets, and its own calls wait elsewhere. */
static bool is_engines(const struct model *model, uint32_t thread, const struct wait *wait)
{
    return catalog_process_of(model->catalog, thread)->engine.name ||
           model->catalog->processes.items[wait->other.process].engine.name;
}

static bool is_for_reply(const struct model *model, uint32_t thread, const struct wait *wait)
{
    enum connection_role role = model_connection_end(model, wait->connection)->role;
    bool is_main = model_is_main_thread(model, thread) && is_of_program(model, thread);

    if (role == CONNECTION_ROLE_SERVER || (!role && (!is_main || is_engines(model, thread, wait))))
        return false;
    return (role && is_main && !(wait->flags & WAIT_ON_SEVERAL)) ||
           mostly_reaches(model, thread, wait, OUTCOME_OCCUPIED);
}

static bool is_call(const struct model *model, uint32_t thread, const struct wait *wait)
{
    bool is_main = model_is_main_thread(model, thread);

    if (wait->end - wait->start < LEAST_WAIT || wait->flags & WAIT_IN_LOOP)
        return false;
    if (via_is_lock(wait->via))
        return is_main || (wait->flags & WAIT_OPEN && wait->flags & WAIT_UNDER_WAY);
    if (wait->connection)
        return wait->flags & WAIT_FOR_ROOM ? is_main : is_for_reply(model, thread, wait);
    return is_main && (wait->via == VIA_CHILD || wait->via == VIA_JOIN) &&
           mostly_reaches(model, thread, wait, OUTCOME_CIRCLE);
}

/* Without an agent, a request is only seen if it wakes its server. */
static bool may_be_unseen_hang(const struct search *search, uint32_t thread,
                               const struct wait *wait)
{
    const struct conversation *conversation =
        &search->conversations.items[conversation_of(search, thread, wait->connection)];

    if (!(wait->flags & WAIT_OPEN))
        return false;
    return (wait->via == VIA_SOCKET && conversation->first_read == INT64_MAX &&
            conversation->first_write == INT64_MAX) ||
           mostly_reaches(search->model, thread, wait, OUTCOME_CIRCLE);
}

void attached_waits_find(struct search *search, uint32_t thread)
{
    uint32_t flags = catalog_process_of(search->model->catalog, thread)->flags;

    for (size_t i = 0; !(flags & PROCESS_HAS_AGENT) && i < model_wait_count(search->model, thread);
         i++) {
        const struct wait *wait = model_wait(search->model, thread, i);

        if ((flags & PROCESS_ATTACHED || may_be_unseen_hang(search, thread, wait)) &&
            is_call(search->model, thread, wait))
            search_add_wait(search, thread, wait);
    }
}

static void add_run(struct search *search, uint32_t thread, int64_t start, int64_t end)
{
    const struct model *model = search->model;

    if (end - start < LEAST_RUN ||
        timeline_time_in(model, thread, THREAD_BLOCKED, start, end) > (end - start) / 4)
        return;
    /* It is told with the call that waited for it. */
    vec_each (call, &search->calls) {
        if (call->other.thread == thread &&
            MIN(call->end, end) - MAX(call->start, start) > (end - start) / 2)
            return;
    }
    vec_push(&search->calls, (struct unmarked_call){start,
                                                    end,
                                                    {thread, model_process_of(model, thread), 0},
                                                    .thread = thread,
                                                    .is_open = end == model->recording->end,
                                                    .is_run = true});
}

void attached_runs_find(struct search *search, uint32_t thread)
{
    const struct model *model = search->model;
    const struct timeline *timeline = model_timeline(model, thread);

    if (!(catalog_process_of(model->catalog, thread)->flags & PROCESS_ATTACHED) ||
        !model_is_main_thread(model, thread) || !is_of_program(model, thread) ||
        !timeline_change_count(timeline))
        return;

    int64_t start = timeline_change(timeline, 0)->time;
    int64_t end = model_thread_end(model, thread);

    for (int64_t time = start; time < end;) {
        struct stretch stretch = timeline_state_at(model, thread, time);
        const struct wait *wait = model_wait_at(model, thread, time);

        if (stretch.state == THREAD_UNKNOWN ||
            (stretch.state == THREAD_BLOCKED &&
             (wait ? wait->end : stretch.end) - time > BRIEF_SLEEP)) {
            add_run(search, thread, start, time);
            start = stretch.end;
        }
        time = stretch.end;
    }
    add_run(search, thread, MIN(start, end), end);
}
