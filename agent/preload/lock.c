#include "agent/preload/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent/agent.h"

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

static bool wait_for(struct lock *lock)
{
    int interruptions = 0;

    while (atomic_exchange(&lock->state, AWAITED) != FREE) {
        if (syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, AWAITED, &patience) == 0 ||
            errno == EAGAIN)
            continue;
        if (errno != EINTR || ++interruptions == MAX_INTERRUPTIONS)
            return false;
    }
    return true;
}

bool lock_take(struct lock *lock)
{
    struct lock *outer = wanted;
    unsigned state = FREE;

    wanted = lock;
    if (atomic_compare_exchange_strong(&lock->state, &state, HELD) ||
        (outer != lock && wait_for(lock))) {
        lock->outer = outer;
        return true;
    }
    wanted = outer;
    return false;
}

void lock_release(struct lock *lock)
{
    struct lock *outer = lock->outer;

    if (atomic_exchange(&lock->state, FREE) == AWAITED)
        syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
    wanted = outer;
}
