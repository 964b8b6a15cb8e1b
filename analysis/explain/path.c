/* Sums a path's steps, and finds its culprit. */
#include "analysis/explain/explainer.h"
#include "analysis/model/timeline.h"

/* A step's stack goes down to the last function with this share of its thread's time. A call wants
 * one answer, and a thread's whole path its phases. */
enum {
    CALL_DETAIL = 4,
    THREAD_DETAIL = 16,
};

const char *step_state_name(enum step_state state)
{
    static const char *const names[STEP_STATE_COUNT] = {
        [STEP_UNKNOWN] = "unknown",     [STEP_RUNNING] = "running", [STEP_BLOCKED] = "blocked",
        [STEP_PREEMPTED] = "preempted", [STEP_STOPPED] = "stopped",
    };

    return names[state];
}

const char *step_state_words(const struct step *step)
{
    static const char *const words[STEP_STATE_COUNT] = {
        [STEP_UNKNOWN] = "not seen", [STEP_RUNNING] = "running",
        [STEP_BLOCKED] = "blocked",  [STEP_PREEMPTED] = "waiting for a CPU",
        [STEP_STOPPED] = "stopped",
    };

    return step->state == STEP_UNKNOWN && step->stack ? "waiting for something unseen"
                                                      : words[step->state];
}

const char *path_via_name(const struct path *path, const struct step *step)
{
    return step->visit ? via_name(path->visits.items[step->visit].edge.via) : "self";
}

static int compare_durations(const void *a, const void *b)
{
    return COMPARE(((const struct step *)b)->duration, ((const struct step *)a)->duration);
}

step_list path_sum_steps(const struct step *steps, size_t count)
{
    step_list sums = {0};
    VEC(int64_t) longest = {0};
    struct map numbers = {0};

    for (const struct step *step = steps; step && step < steps + count; step++) {
        uint64_t key = (uint64_t)step->thread << 16 | (uint64_t)step->state << 8 |
                       (step->flags & (STEP_NO_CAUSE | STEP_IN_CYCLE));

        if (!map_get(&numbers, key, step->stack))
            map_put(&numbers, key, step->stack, sums.count + 1);

        size_t index = map_get(&numbers, key, step->stack) - 1;
        int64_t sum = vec_at(&sums, index)->duration + step->duration;

        if (step->duration > *vec_at(&longest, index)) {
            longest.items[index] = step->duration;
            sums.items[index] = *step;
        }
        sums.items[index].duration = sum;
    }
    vec_sort(&sums, compare_durations);
    vec_free(&longest);
    map_free(&numbers);
    return sums;
}

/* The thread with the most time, or 0 if more is unknown. */
static uint32_t find_heaviest_thread(const step_list *sums)
{
    struct map totals = {0};
    uint32_t heaviest = 0;

    vec_each (sum, sums) {
        uint32_t thread = sum->flags & STEP_NO_CAUSE ? 0 : sum->thread;

        map_put(&totals, thread, 0, map_get(&totals, thread, 0) + (uint64_t)sum->duration);
        if (map_get(&totals, thread, 0) > map_get(&totals, heaviest, 0))
            heaviest = thread;
    }
    map_free(&totals);
    return heaviest;
}

/* The culprit's time may have come to the path in several ways. It takes the start and the visit of
 * its longest step among those that came the commonest way. */
static void choose_visit(struct path *path)
{
    struct step *culprit = &path->culprit;
    const struct step *longest[VIA_COUNT] = {0};
    int64_t totals[VIA_COUNT] = {0};
    uint8_t commonest = 0;

    vec_each (step, &path->steps) {
        if (step->thread != culprit->thread || step->stack != culprit->stack ||
            step->state != culprit->state ||
            (step->flags ^ culprit->flags) & (STEP_NO_CAUSE | STEP_IN_CYCLE))
            continue;

        uint8_t via = step->visit ? path->visits.items[step->visit].edge.via : 0;

        if (!longest[via] || step->duration > longest[via]->duration)
            longest[via] = step;
        totals[via] += step->duration;
        commonest = totals[via] > totals[commonest] ? via : commonest;
    }
    if (longest[commonest]) {
        int64_t duration = culprit->duration;

        *culprit = *longest[commonest];
        culprit->duration = duration;
    }
}

static void find_culprit(struct path *path)
{
    step_list sums = path_sum_steps(path->steps.items, path->steps.count);
    uint32_t thread = find_heaviest_thread(&sums);
    struct map by_stack = {0};

    /* A stack's first sum is its greatest, and gives its state. */
    vec_each (sum, &sums) {
        if (!thread || sum->thread != thread || sum->flags & STEP_NO_CAUSE)
            continue;

        uint64_t unseen_state = sum->stack ? 0 : sum->state;
        struct step *first = map_get_pointer(&by_stack, sum->stack, unseen_state);

        path->culprit_time[sum->state] += sum->duration;
        if (first)
            first->duration += sum->duration;
        else
            map_put_pointer(&by_stack, sum->stack, unseen_state, first = sum);
        if (first->duration > path->culprit.duration)
            path->culprit = *first;
    }
    if (path->culprit.thread)
        choose_visit(path);
    map_free(&by_stack);
    vec_free(&sums);
}

static void finish(const struct explainer *explainer, struct path *path, int64_t detail)
{
    steps_add_stacks(explainer, path, detail);
    find_culprit(path);
    rivals_find(explainer->model, path);
}

struct path path_of_thread(struct explainer *explainer, uint32_t thread, int64_t start, int64_t end)
{
    struct path path = {.start = start, .duration = end - start};

    walk_from_thread(explainer, &path, thread);
    finish(explainer, &path, THREAD_DETAIL);
    return path;
}

struct path path_of_message(struct explainer *explainer, uint32_t message, int64_t start,
                            int64_t end)
{
    struct path path = {.start = start, .duration = end - start};

    walk_from_message(explainer, &path, message);
    finish(explainer, &path, CALL_DETAIL);
    return path;
}

void path_free(struct path *path)
{
    vec_free(&path->steps);
    vec_free(&path->visits);
    vec_free(&path->rivals);
}
