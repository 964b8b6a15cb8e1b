#include "agent/preload/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>
#include <time.h>

#include "agent/kernel.h"
#include "agent/preload/tap.h"

enum {
    FREE,
    HELD,
    AWAITED
};

/* Longer than any holder is preempted for. One that takes longer has been suspended, perhaps by the
 * very thread that waits. */
static const struct timespec patience = {.tv_sec = 1};

enum {
    MAX_INTERRUPTIONS = 1000
};

/* Set before the lock is taken and cleared after it is released, so it errs towards not waiting. */
static AGENT_TLS struct lock *volatile wanted;

struct lock *lock_create(size_t count)
{
    size_t size = count * sizeof(struct lock);
    void *locks = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (locks == MAP_FAILED)
        return NULL;
    /* Should this fail, a child waits out its patience for an inherited lock. */
    madvise(locks, size, MADV_WIPEONFORK);
    return locks;
}

static TAP_RARE bool wait_for(struct lock *lock)
{
    int interruptions = 0;

    while (atomic_exchange(&lock->state, AWAITED) != FREE) {
        long result = kernel_call(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, AWAITED, &patience);

        if (result == 0 || result == -EAGAIN)
            continue;
        if (result != -EINTR || ++interruptions == MAX_INTERRUPTIONS)
            return false;
    }
    return true;
}

/* With one thread there is only a signal handler to beware of, which runs to its end, so the cost
 * of a locked instruction can be spared. */
static bool try_take(struct lock *lock)
{
    unsigned state = FREE;

    if (!__libc_single_threaded)
        return atomic_compare_exchange_strong(&lock->state, &state, HELD);
    if (atomic_load_explicit(&lock->state, memory_order_acquire) != FREE)
        return false;
    atomic_store_explicit(&lock->state, HELD, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

bool lock_take(struct lock *lock)
{
    struct lock *outer = wanted;

    wanted = lock;
    if (try_take(lock) || (outer != lock && wait_for(lock))) {
        lock->outer = outer;
        return true;
    }
    wanted = outer;
    return false;
}

void lock_release(struct lock *lock)
{
    struct lock *outer = lock->outer;

    if (__libc_single_threaded)
        atomic_store_explicit(&lock->state, FREE, memory_order_release);
    else if (atomic_exchange(&lock->state, FREE) == AWAITED)
        kernel_call(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
    wanted = outer;
}
