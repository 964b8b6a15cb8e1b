/* A socket tells its holder's process and no thread, and polling cannot part threads that ran in
 * the same millisecond. The thread that was waited for is then taken to be the one that had
 * something to do for most of the wait. */
#include "analysis/model/timeline.h"
#include "analysis/waits/wakers.h"

enum {
    PROBES = 7,
    MAX_HOLDERS = 16,
};

#define LEAST_WAIT (2 * MILLISECOND)

enum occupation {
    OCCUPATION_NONE,
    OCCUPATION_PERHAPS, /* it sleeps or reads, as any helper thread may all day */
    OCCUPATION_SURE,
};

static bool is_for_lock(const struct wait *wait)
{
    return wait && via_is_lock(wait->via);
}

static enum occupation occupation_at(const struct model *model, uint32_t thread, int64_t time)
{
    enum thread_state state = timeline_state_at(model, thread, time).state;
    const struct wait *wait = model_wait_at(model, thread, time);

    if (state == THREAD_RUNNING || state == THREAD_PREEMPTED)
        return OCCUPATION_SURE;
    if (!wait || wait->flags & WAIT_IN_LOOP)
        return OCCUPATION_NONE;
    if (is_for_lock(wait) || wait->via == VIA_DISK || wait->flags & WAIT_FOR_ROOM)
        return OCCUPATION_SURE;
    return wait->via == VIA_TIMER || wait->via == VIA_STOP || wait->other.thread
               ? OCCUPATION_PERHAPS
               : OCCUPATION_NONE;
}

static bool is_mostly(const struct model *model, uint32_t thread, const struct wait *wait,
                      enum occupation least)
{
    int64_t step = (wait->end - wait->start) / (PROBES + 1);
    int count = 0;

    for (int i = 1; i <= PROBES; i++)
        count += occupation_at(model, thread, wait->start + i * step) >= least;
    return count > PROBES / 2;
}

/* The thread at the far end of a line of locks, or 0 if that is a circle. */
static uint32_t last_holder(const struct model *model, uint32_t thread, int64_t time)
{
    for (int i = 0; i < MAX_HOLDERS; i++) {
        const struct wait *wait = model_wait_at(model, thread, time);

        if (!is_for_lock(wait) || !wait->other.thread)
            return thread;
        thread = wait->other.thread;
    }
    return 0;
}

/* Several will do if they all lead to the same one. */
static uint32_t find_occupied(const struct evidence *evidence, uint32_t waiter,
                              const struct wait *wait)
{
    const struct model *model = evidence->model;
    const u32_vec *threads = &evidence->processes[wait->other.process].threads;
    int64_t middle = wait->start + (wait->end - wait->start) / 2;
    uint32_t found = 0;

    vec_each (thread, threads) {
        if (*thread == waiter || !is_mostly(model, *thread, wait, OCCUPATION_SURE))
            continue;
        if (found && last_holder(model, found, middle) != last_holder(model, *thread, middle))
            return 0;
        found = found ?: *thread;
    }
    if (!found && threads->count && threads->items[0] != waiter &&
        is_mostly(model, threads->items[0], wait, OCCUPATION_PERHAPS))
        return threads->items[0];
    return found;
}

void occupied_settle(struct evidence *evidence)
{
    const struct catalog *catalog = evidence->model->catalog;

    for (uint32_t thread = 1; thread < catalog->threads.count; thread++) {
        uint32_t flags = catalog_process_of(catalog, thread)->flags;
        bool is_coarse = flags & (PROCESS_ATTACHED | PROCESS_POLLED);

        if (!is_coarse && flags & PROCESS_HAS_AGENT)
            continue;
        vec_each (wait, &evidence->model->tables->timelines.items[thread].waits) {
            if (wait->other.thread || !wait->other.process ||
                wait->end - wait->start < LEAST_WAIT || !(is_coarse || wait->flags & WAIT_OPEN))
                continue;

            const u32_vec *threads = &evidence->processes[wait->other.process].threads;

            if (threads->count == 1 && threads->items[0] != thread)
                wait->other.thread = threads->items[0];
            else if ((wait->other.thread = find_occupied(evidence, thread, wait)))
                wait->flags |= WAIT_INFERRED;
        }
    }
}
