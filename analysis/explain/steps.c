/* Gives a walk's steps their stacks. A running thread's samples are grouped under the few functions
 * that account for them, so that a step is as long as its thread stayed in one of those. */
#include "analysis/explain/explainer.h"
#include "analysis/explain/hot_tree.h"
#include "analysis/model/timeline.h"

enum {
    PLACES_OF_A_THREAD = 24,
};

static bool is_on_cpu_stack(const struct timed_stack *stack)
{
    return !timed_stack_is_blocked(stack);
}

/* A sample that may stand for a step from outside it: one of the same piece of work. */
static bool is_near(const struct model *model, const struct path *path, const struct step *step,
                    const struct timed_stack *stack)
{
    return is_on_cpu_stack(stack) && stack->time >= path->start &&
           stack->time < path->start + path->duration &&
           timeline_window_at(model, step->thread, stack->time) ==
               timeline_window_at(model, step->thread, step->start);
}

static void add_piece(step_list *pieces, struct step step, int64_t start, int64_t end,
                      const struct timed_stack *stack)
{
    if (end <= start)
        return;
    step.start = start;
    step.duration = end - start;
    if (stack) {
        step.stack = stack->stack;
        step.syscall = stack->syscall;
        if (step.state == STEP_UNKNOWN && !(step.flags & STEP_NO_CAUSE))
            step.state = is_on_cpu_stack(stack) ? STEP_RUNNING : STEP_BLOCKED;
    }
    vec_push(pieces, step);
}

/* A thread that is off the CPU stays in one stack. A preempted one gives no sample, and stands
 * where it ran just before, or else just after. */
static const struct timed_stack *
find_resting_stack(const struct model *model, const struct path *path, const struct step *step)
{
    const struct timeline *timeline = model_timeline(model, step->thread);
    const struct timed_stack *blocked =
        timeline_blocked_at(model, step->thread, step->start + step->duration - 1);
    size_t after = timeline_stacks_until(timeline, step->start);

    if (blocked || step->state == STEP_BLOCKED)
        return blocked;
    for (size_t i = after ? after - 1 : 0; i <= after && i < timeline_stack_count(timeline); i++) {
        if (is_near(model, path, step, timeline_stack(timeline, i)))
            return timeline_stack(timeline, i);
    }
    return NULL;
}

/* The stretch around a sample in which the sampler was on. It says nothing of any other time. */
static struct time_span sampled_around(const struct explainer *explainer, int64_t time)
{
    const struct time_span *spans = explainer->unsampled.items;
    size_t count = explainer->unsampled.count;
    size_t next = timeline_count_until(spans, count, sizeof(*spans), time);

    return (struct time_span){next ? MIN(spans[next - 1].end, time) : INT64_MIN,
                              next < count ? spans[next].start : INT64_MAX};
}

static void split_by_stacks(const struct explainer *explainer, const struct path *path,
                            const struct step *step, step_list *pieces)
{
    const struct model *model = explainer->model;
    const struct timeline *timeline = model_timeline(model, step->thread);
    int64_t reach = timeline_sample_reach(model, step->thread);
    int64_t time = step->start;
    int64_t end = step->start + step->duration;
    size_t count = timeline_stack_count(timeline);
    size_t first = timeline_stacks_until(timeline, time);

    for (size_t i = first ? first - 1 : 0; i < count && time < end; i++) {
        const struct timed_stack *stack = timeline_stack(timeline, i);
        int64_t from = stack->time;
        int64_t until = stack->time + stack->duration;

        if (stack->origin == STACK_SAMPLED) {
            int64_t next = i + 1 < count ? timeline_stack(timeline, i + 1)->time : INT64_MAX;
            struct time_span sampled = sampled_around(explainer, stack->time);

            from = MAX(stack->time - reach, sampled.start);
            until = MIN(MAX(until, stack->time + reach), MIN(next, sampled.end));
            if ((stack->time < step->start || stack->time >= end) &&
                !is_near(model, path, step, stack))
                until = from;
        } else if (stack->origin == STACK_BLOCKED && step->state == STEP_RUNNING) {
            until = from;
        }
        if (from >= end)
            break;
        if (until <= MAX(from, time))
            continue;
        add_piece(pieces, *step, time, from, NULL);
        add_piece(pieces, *step, MAX(time, from), MIN(until, end), stack);
        time = MIN(until, end);
    }
    add_piece(pieces, *step, time, end, NULL);
}

static bool is_sampled(const struct step *step)
{
    return step->stack && step->syscall == SYSCALL_NONE &&
           (step->state == STEP_RUNNING || step->state == STEP_PREEMPTED);
}

/* `indexes` are those of one thread's sampled steps. */
static void group_samples(const struct catalog *catalog, struct step *steps, const u32_vec *indexes,
                          int64_t divisor)
{
    struct hot_tree tree = {.catalog = catalog};
    u32_vec nodes = {0};
    int64_t left = 0;

    vec_each (index, indexes) {
        struct weight weight = {steps[*index].duration, steps[*index].stack, SYSCALL_NONE, true};

        vec_push(&nodes, hot_tree_add(&tree, &weight));
        left += weight.ns;
    }
    for (size_t i = 0; i < PLACES_OF_A_THREAD && left > 0; i++)
        left -= hot_tree_take(&tree, left / divisor).total;
    for (size_t i = 0; i < nodes.count; i++) {
        struct step *step = &steps[indexes->items[i]];
        const struct hot_node *place = hot_tree_place(&tree, nodes.items[i]);

        step->stack = place->stack;
        if (place->is_leaf)
            step->flags |= STEP_IS_LEAF;
    }
    vec_free(&nodes);
    hot_tree_free(&tree);
}

static void group_by_thread(const struct catalog *catalog, step_list *steps, int64_t divisor)
{
    VEC(u32_vec) groups = {0};
    struct map numbers = {0};

    for (uint32_t i = 0; i < steps->count; i++) {
        struct step *step = &steps->items[i];

        if (!is_sampled(step)) {
            step->flags |= STEP_IS_LEAF;
            continue;
        }
        if (!map_get(&numbers, step->thread, 0))
            map_put(&numbers, step->thread, 0, groups.count + 1);

        u32_vec *group = vec_at(&groups, map_get(&numbers, step->thread, 0) - 1);

        vec_push(group, i);
    }
    vec_each (group, &groups) {
        group_samples(catalog, steps->items, group, divisor);
        vec_free(group);
    }
    vec_free(&groups);
    map_free(&numbers);
}

static void join_equal_steps(struct path *path)
{
    size_t count = 0;

    vec_each (step, &path->steps) {
        struct step *last = count ? &path->steps.items[count - 1] : NULL;

        if (last && last->thread == step->thread && last->stack == step->stack &&
            last->state == step->state && last->flags == step->flags && last->visit == step->visit)
            last->duration += step->duration;
        else
            path->steps.items[count++] = *step;
    }
    path->steps.count = count;
}

static void add_pieces(const struct explainer *explainer, const struct path *path,
                       const struct step *step, step_list *pieces)
{
    if (!step->thread)
        vec_push(pieces, *step);
    else if (step->state == STEP_RUNNING || step->state == STEP_UNKNOWN)
        split_by_stacks(explainer, path, step, pieces);
    else
        add_piece(pieces, *step, step->start, step->start + step->duration,
                  find_resting_stack(explainer->model, path, step));
}

static void add_estimate(const struct explainer *explainer, const struct path *path,
                         const struct step *step, step_list *pieces)
{
    struct step middle = *step;

    middle.start += step->duration / 2;
    middle.duration = 1;
    add_pieces(explainer, path, &middle, pieces);
    if (!pieces->count)
        return;
    vec_last(pieces)->start = step->start;
    vec_last(pieces)->duration = step->duration;
}

void steps_add_stacks(const struct explainer *explainer, struct path *path, int64_t divisor)
{
    step_list pieces = {0};

    vec_each (step, &path->steps)
        (step->flags & STEP_ESTIMATED ? add_estimate : add_pieces)(explainer, path, step, &pieces);
    vec_free(&path->steps);
    path->steps = pieces;
    group_by_thread(explainer->model->catalog, &path->steps, divisor);
    join_equal_steps(path);
}
