/* Calls that wait at the same time wait for the same work, so to explain each in full takes time
 * that grows with the square of their number. Past an allowance that grows only with the recording,
 * a stretch in which a thread did much is therefore estimated from a few moments in it. */
#include "analysis/explain/explainer.h"
#include "analysis/model/census.h"
#include "analysis/model/timeline.h"

enum {
    ALWAYS_EXACT = 32,
    /* In segments, steps and samples. */
    FREE_WORK = 200000,
    WORK_OF_AN_ENTRY = 4,
    WORK_OF_A_CALL = 16,
    /* Of a thread's windows, changes of state and stacks. */
    MOST_EXACT_ENTRIES = 64,
};

void effort_init(struct explainer *explainer)
{
    const struct model *model = explainer->model;

    explainer->effort.left =
        FREE_WORK + WORK_OF_AN_ENTRY * (int64_t)model_census(model)->unread_windows;
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        const struct timeline *timeline = model_timeline(model, thread);

        explainer->effort.left += WORK_OF_AN_ENTRY * (int64_t)(timeline_window_count(timeline) +
                                                               timeline_change_count(timeline) +
                                                               timeline_stack_count(timeline));
    }
}

void effort_begin(struct effort *effort)
{
    effort->left += WORK_OF_A_CALL;
    effort->is_hurried = ++effort->calls > ALWAYS_EXACT && effort->left < 0;
    effort->has_estimated = false;
}

static size_t entries_until(const struct model *model, uint32_t thread, int64_t time)
{
    const struct timeline *timeline = model_timeline(model, thread);

    return timeline_windows_until(model, thread, time) + timeline_states_until(timeline, time) +
           timeline_stacks_until(timeline, time);
}

bool effort_must_estimate(struct explainer *explainer, uint32_t thread, int64_t start, int64_t end)
{
    bool must = explainer->effort.is_hurried && end - start >= SLICES &&
                entries_until(explainer->model, thread, start) + MOST_EXACT_ENTRIES <
                    entries_until(explainer->model, thread, end - 1);

    explainer->effort.has_estimated |= must;
    return must;
}

struct slice slice_of(int64_t start, int64_t end, int number)
{
    int64_t length = (end - start) / SLICES;
    struct slice slice = {.start = start + number * length};

    slice.end = number + 1 == SLICES ? end : slice.start + length;
    slice.middle = slice.start + (slice.end - slice.start) / 2;
    return slice;
}
