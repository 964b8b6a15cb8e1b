#include "agent/preload/next.h"

#include <dlfcn.h>
#include <errno.h>

#include "agent/preload/tap.h"

struct next_functions next;

#define FIND(name) next.name = dlsym(RTLD_NEXT, #name);

/* Threads that race here store the same values. */
TAP_RARE void next_find(void)
{
    int saved_errno = errno;

    NEXT_FUNCTIONS(FIND)
    atomic_store_explicit(&next.found, true, memory_order_release);
    errno = saved_errno;
}
