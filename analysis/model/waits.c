#include "analysis/model/waits.h"

#include "analysis/model/tables.h"
#include "analysis/model/timeline.h"
#include "lib/base/search.h"

const char *via_name(enum via via)
{
    static const char *const names[VIA_COUNT] = {
        [VIA_UNKNOWN] = "unknown",
        [VIA_MESSAGE] = "message",
        [VIA_SOCKET] = "socket",
        [VIA_PIPE] = "pipe",
        [VIA_EVENTFD] = "eventfd",
        [VIA_MUTEX] = "mutex",
        [VIA_CONDITION] = "condition",
        [VIA_SEMAPHORE] = "semaphore",
        [VIA_FUTEX] = "futex",
        [VIA_FILE_LOCK] = "file_lock",
        [VIA_CHILD] = "child",
        [VIA_SIGNAL] = "signal",
        [VIA_TIMER] = "timer",
        [VIA_CPU] = "cpu",
        [VIA_ACTIVATION] = "activation",
        [VIA_GRAB] = "grab",
        [VIA_FLOOD] = "flood",
        [VIA_JOIN] = "join",
        [VIA_DISK] = "disk",
        [VIA_STOP] = "stop",
    };

    return names[via];
}

void model_add_wait(struct model *model, uint32_t thread, const struct wait *wait)
{
    vec_push(&model->tables->timelines.items[thread].waits, *wait);
}

const struct wait *model_wait_before(const struct model *model, uint32_t thread, int64_t time)
{
    struct timeline *timeline = &model->tables->timelines.items[thread];
    size_t count = PARTITION_POINT_NEAR(i, timeline->waits.count, &timeline->near.wait,
                                        timeline->waits.items[i].start <= time);

    return count ? &timeline->waits.items[count - 1] : NULL;
}

const struct wait *model_wait(const struct model *model, uint32_t thread, size_t index)
{
    return &model->tables->timelines.items[thread].waits.items[index];
}

size_t model_wait_count(const struct model *model, uint32_t thread)
{
    return model->tables->timelines.items[thread].waits.count;
}

bool model_is_retry(const struct model *model, uint32_t thread, const struct wait *before,
                    int64_t start, int64_t end, bool looks_alike)
{
    const struct timed_stack *first = timeline_blocked_at(model, thread, before->end - 1);
    const struct timed_stack *second = timeline_blocked_at(model, thread, end - 1);

    return (first && second ? first->stack == second->stack : looks_alike) &&
           timeline_time_in(model, thread, THREAD_RUNNING, before->end, start) <= MILLISECOND;
}

const struct hold *model_hold_after(const struct model *model, uint32_t message, int64_t time)
{
    const struct hold *holds = model->tables->holds.items;
    size_t first = PARTITION_POINT(i, model->tables->holds.count,
                                   holds[i].message != message ? holds[i].message < message
                                                               : holds[i].end <= time);

    return first < model->tables->holds.count && holds[first].message == message ? &holds[first]
                                                                                 : NULL;
}
