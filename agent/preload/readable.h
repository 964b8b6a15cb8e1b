/* Outgoing bytes are read before the kernel has vouched for them, and a host that passes a bad
 * address must get EFAULT, not a fault. Some do so on purpose, to test an address. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    READABLE_PAGE = 4096,
    READABLE_REMEMBERED = 256,
};

/* The last address in each of some pages that were readable. */
extern __attribute__((visibility("hidden"))) _Atomic uintptr_t readable_pages[READABLE_REMEMBERED];

/* Asks the kernel, with a system call for each page. With `trusting`, a page that was readable a
 * short while ago is taken to be so still. */
bool readable_ask(const void *data, size_t size, bool trusting);

static inline _Atomic uintptr_t *readable_slot(uintptr_t address)
{
    return &readable_pages[address / READABLE_PAGE % READABLE_REMEMBERED];
}

/* Whether the bytes lie in one page that was readable a short while ago. */
static inline bool readable_is_known(const void *data, size_t size)
{
    uintptr_t start = (uintptr_t)data;
    uintptr_t last = start | (READABLE_PAGE - 1);

    return atomic_load_explicit(readable_slot(start), memory_order_relaxed) == last &&
           size - 1 <= last - start;
}

static inline bool readable(const void *data, size_t size, bool trusting)
{
    return (trusting && readable_is_known(data, size)) || readable_ask(data, size, trusting);
}
