#include "agent/preload/readable.h"

#include <errno.h>
#include <linux/futex.h>
#include <time.h>

#include "agent/kernel.h"
#include "agent/preload/tap.h"

_Atomic uintptr_t readable_pages[READABLE_REMEMBERED];

/* A futex wait reads a word and nothing else, and every sandbox allows it. */
static bool kernel_can_read(uintptr_t page)
{
    const unsigned unlikely_value = 0x9e3779b9;
    const struct timespec no_wait = {0};

    return kernel_call(SYS_futex, page, FUTEX_WAIT_PRIVATE, unlikely_value, &no_wait) != -EFAULT;
}

TAP_RARE bool readable_ask(const void *data, size_t size, bool trusting)
{
    uintptr_t start = (uintptr_t)data;

    if (start + size < start)
        return false;
    for (uintptr_t page = start & -(uintptr_t)READABLE_PAGE; size && page < start + size;
         page += READABLE_PAGE) {
        if (trusting && readable_is_known((const void *)page, READABLE_PAGE))
            continue;
        if (!kernel_can_read(page))
            return false;
        if (trusting)
            atomic_store_explicit(readable_slot(page), page + READABLE_PAGE - 1,
                                  memory_order_relaxed);
    }
    return true;
}
