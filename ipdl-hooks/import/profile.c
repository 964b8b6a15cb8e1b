#include "ipdl-hooks/import/profile.h"

/* Some thirty years, which leaves room to add times up. */
#define MAX_MILLISECONDS 1e12

bool thread_source_time(const struct thread_source *thread, const struct node *node, int64_t *time)
{
    double milliseconds;

    if (!node_number(node, &milliseconds) || milliseconds < -MAX_MILLISECONDS ||
        milliseconds > MAX_MILLISECONDS)
        return false;
    *time = thread->time_offset + (int64_t)(milliseconds * (double)MILLISECOND + 0.5);
    return true;
}

const char *thread_source_string(const struct thread_source *thread, const struct node *node)
{
    uint64_t index = (uint64_t)node_integer(node, -1);

    return index < thread->strings.count ? thread->strings.items[index] : "";
}

uint32_t profile_thread(struct profile *profile, uint32_t process, int64_t tid)
{
    uint32_t id = (uint32_t)map_get(&profile->threads, process, (uint64_t)tid);

    if (!id) {
        id = catalog_add_thread(
            &profile->catalog,
            (struct thread){.end = TIME_UNKNOWN, .tid = (int32_t)tid, .process = process});
        map_put(&profile->threads, process, (uint64_t)tid, id);
    }
    return id;
}
