#include "collector/capture/storms.h"

#define JUDGED_SPAN (32 * MILLISECOND)
/* In a storm, turns on a CPU come more often than this, and their mean length is under that. */
#define TURN_INTERVAL (500 * MICROSECOND)
#define SHORT_TURN (200 * MICROSECOND)
/* One that is made of short turns must not go unsampled either. */
#define LONG_WINDOW (8 * MILLISECOND)
#define LONGEST_PATIENCE (8 * SECOND)
#define LONGEST_OFF (500 * MILLISECOND)
/* The kernel interrupts a CPU for each event of each thread. If that takes longer, the sampler
 * could not be back in time. */
#define SLOWEST_SWITCH (8 * MILLISECOND)

static bool has_slow_work(const struct storms *storms)
{
    const struct tasks *tasks = storms->tasks;
    int64_t now = tasks->feed->now.time;

    if (tasks->turns.last_long > storms->calm_until)
        return true;
    vec_each (thread, &tasks->restless) {
        if ((*thread)->entry.end != TIME_UNKNOWN)
            continue;
        if ((*thread)->state == THREAD_RUNNING &&
            (*thread)->ran + now - (*thread)->state_since >= LONG_RUN)
            return true;
        if ((*thread)->windows.count && (*thread)->state_since > now - LONG_RUN &&
            now - (*thread)->windows.items[0].start >= LONG_WINDOW)
            return true;
    }
    return false;
}

/* False until a whole span can be judged. */
static bool has_few_turns(struct storms *storms, int64_t now)
{
    const struct turns *turns = &storms->tasks->turns;
    int64_t count = turns->count - storms->counted.count;
    int64_t time = turns->time - storms->counted.time;
    int64_t span = now - storms->judged;

    if (span < JUDGED_SPAN)
        return false;
    storms->counted = *turns;
    storms->judged = now;
    return count * TURN_INTERVAL < span || time > count * SHORT_TURN;
}

void storms_resume_sampling(struct storms *storms)
{
    struct feed *feed = storms->tasks->feed;

    if (!storms->off_since)
        return;
    perf_events_set_sampling(storms->perf, true);
    storms->calm_until = feed_time(feed);
    feed_caveat(feed,
                (struct stored_caveat){storms->off_since, storms->calm_until,
                                       .kind = STORED_CAVEAT_UNSAMPLED},
                "sampling was suspended while threads took only very short turns, which it would "
                "have slowed; --trace=sample never suspends it");
    storms->off_since = 0;
    storms->has_just_resumed = true;
}

static void suspend_sampling(struct storms *storms)
{
    int64_t begun = proc_own_cpu_time();

    storms->off_since = feed_time(storms->tasks->feed);
    perf_events_set_sampling(storms->perf, false);
    if (proc_own_cpu_time() - begun <= SLOWEST_SWITCH)
        return;
    storms_resume_sampling(storms);
    storms->perf = NULL;
}

void storms_watch(struct storms *storms)
{
    if (!storms->perf)
        return;
    /* A thread that was being made at that moment may have inherited a sampler that was off. */
    if (storms->has_just_resumed)
        perf_events_set_sampling(storms->perf, true);
    storms->has_just_resumed = false;

    int64_t now = storms->tasks->feed->now.time;
    bool is_slow = has_slow_work(storms);
    bool is_storm = !has_few_turns(storms, now) && !is_slow;

    if (!storms->off_since) {
        if (!is_storm)
            storms->calm_until = now;
        else if (storms->judged == now && now - storms->calm_until >= storms->patience &&
                 now - storms->calm_until >= JUDGED_SPAN)
            suspend_sampling(storms);
        return;
    }
    if (is_storm && now - storms->off_since < LONGEST_OFF)
        return;
    /* The start of this slow work was missed. Where it recurs, the sampler comes to stay on. */
    if (is_slow)
        storms->patience = MIN(2 * MAX(storms->patience, JUDGED_SPAN), LONGEST_PATIENCE);
    else if (is_storm)
        storms->patience -= storms->patience / 4;
    storms_resume_sampling(storms);
}
