#include "analysis/waits/build.h"

#include "analysis/model/timeline.h"
#include "analysis/waits/wakers.h"

/* A call's timer starts a little before its thread leaves the CPU. */
#define TIMER_HEAD_START (30 * MICROSECOND)

/* Where a sleep begins: at one of a thread's changes of state or, if it has none, of its calls. */
struct onset {
    int64_t time;
    uint32_t thread;
    uint32_t index;
};

static void add_runs(struct model *model, uint32_t thread)
{
    const struct timeline *timeline = model_timeline(model, thread);
    const struct state_change *changes = timeline->states.items;
    size_t count = timeline->states.count;

    for (size_t at = 0; at < count; at++) {
        if (changes[at].state != THREAD_RUNNING || !changes[at].cpu)
            continue;
        /* One that could run as it was attached to may only have been waiting for its CPU. */
        if (at + 1 < count && changes[at + 1].state == THREAD_RUNNING)
            continue;

        struct cpu_runs *cpu = vec_at(&model->tables->cpus, changes[at].cpu);
        int64_t end = at + 1 < count ? changes[at + 1].time : model_thread_end(model, thread);

        if (end > changes[at].time)
            vec_push(&cpu->runs, (struct cpu_run){changes[at].time, end, thread});
    }
}

static void list_runs(struct model *model)
{
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++)
        add_runs(model, thread);
    vec_each (cpu, &model->tables->cpus) {
        struct cpu_run *runs = cpu->runs.items;

        vec_sort(&cpu->runs, timeline_compare_times);
        for (size_t i = 1; i < cpu->runs.count; i++)
            runs[i - 1].end = MIN(runs[i - 1].end, runs[i].start);
    }
}

/* A write to the writer's own process only wakes it, and a pipe that leaves the recording is
 * output.
 */
static bool is_traffic(const struct model *model, uint32_t process, const struct transfer *transfer)
{
    const struct connection_end *own = model_connection_end(model, transfer->connection);
    uint32_t reader = model_connection_end(model, own->peer)->process;

    return transfer->is_write && !transfer->is_decoded && reader != process &&
           (reader || own->via == VIA_SOCKET);
}

static void sum_traffic(struct model *model, uint32_t thread)
{
    uint32_t process = model_process_of(model, thread);

    vec_each (transfer, &model_timeline(model, thread)->transfers) {
        if (!is_traffic(model, process, transfer))
            continue;

        struct traffic *traffic = vec_at(&model->tables->traffic, process);
        bool is_socket = model_connection_end(model, transfer->connection)->via == VIA_SOCKET;
        struct traffic_amount *amount = is_socket ? &traffic->sockets : &traffic->pipes;

        amount->writes++;
        amount->bytes += transfer->bytes;
    }
}

/* The one object that a wait is for, or NULL. A poll has one if the rest are of its own process. */
static const struct wait_event *sole_target(const struct sleep *sleep,
                                            const struct evidence *evidence)
{
    struct event_span targets = sleep_targets(sleep);
    const struct wait_event *found = NULL;

    if (targets.count <= 1)
        return targets.items;
    for (const struct wait_event *target = targets.items; target < targets.items + targets.count;
         target++) {
        if ((target->type != OBJECT_SOCKET && target->type != OBJECT_PIPE) ||
            holders_find(sleep, evidence, target, sleep->end).process == sleep->process)
            continue;
        if (found)
            return NULL;
        found = target;
    }
    return found;
}

/* The far end of a connection goes by its process's name, or else by its address. */
static uint32_t name_outsider(const struct model *model, uint32_t id)
{
    const struct connection_end *own = model_connection_end(model, id);
    const struct connection_end *peer = model_connection_end(model, own->peer);

    return peer->process ? 0 : peer->outsider ? peer->outsider : own->address;
}

static void name_awaited(struct sleep *sleep, struct evidence *evidence)
{
    const struct wait_event *target = sole_target(sleep, evidence);

    if (!target)
        return;
    sleep_set_via(sleep, evidence, target);
    sleep->wait.other = holders_find(sleep, evidence, target, sleep->wait.end);
    if (!sleep->wait.other.process && !sleep->wait.other.peer &&
        evidence_waking_key(evidence, target).type != OBJECT_LISTENER)
        sleep->wait.other.peer = name_outsider(evidence->model, sleep->wait.connection);
}

static bool call_says(const struct sleep *sleep, enum access_flag flag)
{
    return sleep->call.count && sleep->call.items->flags & flag;
}

/* When the call's timer was to run out, or INT64_MAX. */
static int64_t deadline_of(const struct sleep *sleep)
{
    const struct wait_event *look = sleep->first_look;

    return look && look->duration ? sleep->start + look->duration : INT64_MAX;
}

static bool is_timed_out(const struct sleep *sleep)
{
    if (call_says(sleep, ACCESS_TIMED_OUT))
        return sleep->call.items->type == OBJECT_CONDITION ? sleep->is_first_of_call
                                                           : sleep->is_last_of_call;
    return !sleep->call.count && sleep->earliest >= deadline_of(sleep) - TIMER_HEAD_START;
}

/* A timeout counts from the call's start, which was not seen. */
static bool may_have_timed_out(const struct sleep *sleep)
{
    return sleep->is_under_way && deadline_of(sleep) != INT64_MAX;
}

static void conclude_timeout(struct sleep *sleep, struct evidence *evidence)
{
    sleep->wait.end = MAX(sleep->earliest, MIN(sleep->latest, deadline_of(sleep)));
    name_awaited(sleep, evidence);
    if (sleep->look && sleep->look->type == OBJECT_TIMER)
        sleep_set_via(sleep, evidence, sleep->look);
    sleep->wait.flags |= WAIT_TIMED_OUT;
}

static bool may_be_signalled(const struct sleep *sleep)
{
    struct event_span targets = sleep_targets(sleep);

    for (size_t i = 0; i < targets.count; i++) {
        if (targets.items[i].type == OBJECT_SIGNAL)
            return true;
    }
    return sleep->look && sleep->look->type == OBJECT_TIMER;
}

/* What is left to say when no waker was found: that it was outside the recording, or in the one
 * process that had the other end. */
static void conclude_by_holder(struct sleep *sleep, struct evidence *evidence)
{
    struct event_span targets = sleep_targets(sleep);

    if (targets.count != 1 || targets.items->type == OBJECT_CHILD ||
        (targets.items->flags & ACCESS_POLLED && sleep->call.count && !sleep->is_last_of_call))
        return;
    name_awaited(sleep, evidence);
    sleep->wait.other.thread = 0;
    if (sleep->wait.other.process || sleep->wait.other.peer)
        sleep->wait.flags |= WAIT_INFERRED;
}

static void find_waker(struct sleep *sleep, struct evidence *evidence)
{
    if (call_says(sleep, ACCESS_INTERRUPTED) && sleep->is_last_of_call) {
        sleep->wait.via = VIA_SIGNAL;
        sleep->wait.connection = 0;
        wakers_find_signal(sleep, evidence);
        return;
    }

    bool takes_signals = may_be_signalled(sleep);
    /* Then a child's exit at about that time is chance, or even follows from the wake-up. */
    bool may_be_due =
        !sleep->call.count && sleep->latest + sleep->slack >= deadline_of(sleep) - TIMER_HEAD_START;

    if (exits_find_awaited(sleep, evidence) ||
        (!takes_signals && exits_find_fatal_signal(sleep, evidence)) ||
        wakers_find_call(sleep, evidence) ||
        (takes_signals &&
         (may_be_due ? wakers_find_sent_signal : wakers_find_signal)(sleep, evidence)) ||
        exits_find_killer(sleep, evidence))
        return;
    if (may_be_due) {
        conclude_timeout(sleep, evidence);
        sleep->wait.flags |= WAIT_INFERRED;
    } else if (sleep->slack && sleep->look && sleep->look->type == OBJECT_MUTEX &&
               sleep->look->other) {
        /* Its owner is surer than what polling says of who ran. */
        name_awaited(sleep, evidence);
        sleep->wait.flags |= WAIT_INFERRED;
    } else if (may_have_timed_out(sleep) || !suspects_find(sleep, evidence)) {
        conclude_by_holder(sleep, evidence);
    }
}

static void conclude(struct sleep *sleep, struct evidence *evidence)
{
    struct event_span targets = sleep_targets(sleep);

    if (targets.count == 1 || sleep->call.count)
        sleep_set_via(sleep, evidence, targets.items);
    else if (targets.count)
        sleep->wait.flags |= WAIT_ON_SEVERAL;
    if (sleep->is_stopped) {
        sleep->wait = (struct wait){sleep->start, sleep->wait.end,
                                    wakers_find_stopper(sleep, evidence), .via = VIA_STOP};
    } else if (sleep->is_cut) {
        return;
    } else if (sleep->is_open) {
        name_awaited(sleep, evidence);
    } else if (is_timed_out(sleep)) {
        conclude_timeout(sleep, evidence);
    } else {
        find_waker(sleep, evidence);
    }
    sleep->wait.flags |= sleep->is_open ? WAIT_OPEN : 0;
}

static void take_onset(struct evidence *evidence, const struct onset *onset)
{
    struct model *model = evidence->model;
    size_t earlier = model_wait_count(model, onset->thread);
    struct sleep sleep;

    if (model_timeline(model, onset->thread)->states.count)
        sleep_describe(&sleep, evidence, onset->thread, onset->index);
    else
        sleep_describe_call(&sleep, evidence,
                            &evidence->threads[onset->thread].calls.items[onset->index]);
    if (earlier && sleep.start <= MAX(model_wait(model, onset->thread, earlier - 1)->start,
                                      model_wait(model, onset->thread, earlier - 1)->end - 1))
        return;
    if (sleep.call.count || sleep.look || sleep.is_stopped)
        conclude(&sleep, evidence);
    else if (!sleep.is_open && !sleep.is_cut && !exits_find_unseen(&sleep, evidence) &&
             !exits_find_fatal_signal(&sleep, evidence))
        exits_find_killer(&sleep, evidence);
    if (sleep.is_under_way)
        sleep.wait.flags |= WAIT_UNDER_WAY;
    if (sleep.watches.count > 1)
        sleep.wait.flags |= WAIT_IN_LOOP;
    if (sleep.call.count || sleep.look || sleep.wait.via || sleep.wait.end < sleep.end)
        model_add_wait(model, onset->thread, &sleep.wait);
}

static void find_waits(struct evidence *evidence)
{
    const struct model *model = evidence->model;
    VEC(struct onset) onsets = {0};

    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        const struct timeline *timeline = model_timeline(model, thread);
        const struct thread_evidence *known = &evidence->threads[thread];

        for (uint32_t at = 0; at < timeline->states.count; at++) {
            if (timeline->states.items[at].state == THREAD_BLOCKED)
                vec_push(&onsets, (struct onset){timeline->states.items[at].time, thread, at});
        }
        for (uint32_t at = 0; !timeline->states.count && at < known->calls.count; at++)
            vec_push(&onsets, (struct onset){known->calls.items[at].time, thread, at});
    }
    vec_sort(&onsets, timeline_compare_times);
    vec_each (onset, &onsets)
        take_onset(evidence, onset);
    vec_free(&onsets);
    suspects_settle(evidence);
    occupied_settle(evidence);
}

void waits_build(struct model *model)
{
    struct evidence evidence;

    list_runs(model);
    evidence_load(&evidence, model);
    if (evidence.has_events)
        find_waits(&evidence);
    evidence_free(&evidence);
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++)
        sum_traffic(model, thread);
}
