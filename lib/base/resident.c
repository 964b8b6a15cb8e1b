/* A timer's signal looks at how many pages are resident, and drops them all when they are too many.
 * A thread could do that too, but one that got no CPU would let the limit be passed by any amount.
 *
 * Scattered reads map 50 MB in a millisecond, so the looks come that often. They stop while nothing
 * changes, and a second timer, on the process's CPU time, starts them again. That one would not do
 * alone, as it only fires at those of the kernel's ticks that find the process running. */
#include "lib/base/resident.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/user.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/search.h"
#include "lib/base/units.h"

enum {
    LOOKS_UNTIL_REST = 100,
    LIMITS_IN_ALL = 3,
};

static struct {
    atomic_flag lock;
    atomic_bool is_look_due;  /* the timer found the lock taken */
    struct mapping *mappings; /* by address */
    size_t count;
    size_t limit;
    size_t floor; /* what was resident of other files after the last drop */
    size_t last_resident;
    unsigned looks_left;
    timer_t next_look;
    int statm;
    bool is_watching;
} state = {.lock = ATOMIC_FLAG_INIT};

struct usage {
    size_t all;
    size_t in_files;
};

/* The second and third numbers of statm. This runs in a signal handler. */
static struct usage read_usage(void)
{
    char text[128];
    ssize_t size = pread(state.statm, text, sizeof(text), 0);
    size_t spaces = 0;
    size_t pages[3] = {0};

    for (ssize_t at = 0; at < size && spaces < COUNT_OF(pages); at++) {
        if (text[at] == ' ')
            spaces++;
        else
            pages[spaces] = pages[spaces] * 10 + (size_t)(text[at] - '0');
    }
    return (struct usage){pages[1] * PAGE_SIZE, pages[2] * PAGE_SIZE};
}

static void look(void)
{
    struct usage usage = read_usage();

    if (usage.in_files != state.last_resident)
        state.looks_left = LOOKS_UNTIL_REST;
    if (state.looks_left) {
        state.looks_left--;
        timer_settime(state.next_look, 0, &(struct itimerspec){.it_value = {0, MILLISECOND}}, NULL);
    }
    state.last_resident = usage.in_files;
    state.floor = MIN(state.floor, usage.in_files);
    if (usage.in_files - state.floor <= state.limit || usage.all / LIMITS_IN_ALL <= state.limit)
        return;
    for (size_t i = 0; i < state.count; i++)
        madvise(state.mappings[i].start, state.mappings[i].size, MADV_DONTNEED);
    state.floor = read_usage().in_files;
}

static void lock(void)
{
    while (atomic_flag_test_and_set(&state.lock))
        sched_yield();
}

static void unlock(void)
{
    int saved_errno = errno;

    if (state.is_look_due && atomic_exchange(&state.is_look_due, false))
        look();
    atomic_flag_clear(&state.lock);
    errno = saved_errno;
}

static void on_timer(int signal)
{
    (void)signal;
    state.is_look_due = true;
    if (!atomic_flag_test_and_set(&state.lock))
        unlock();
}

/* If this fails, only the limit is lost. */
static void start_watching(void)
{
    struct sigaction action = {.sa_handler = on_timer, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
    struct itimerspec period = {{0, MILLISECOND}, {0, MILLISECOND}};
    sigset_t signals;
    timer_t timer;

    state.is_watching = true;
    state.statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    state.floor = read_usage().in_files;
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN);
    if (state.statm >= 0 && sigaction(SIGRTMIN, &action, NULL) == 0 &&
        pthread_sigmask(SIG_UNBLOCK, &signals, NULL) == 0 &&
        timer_create(CLOCK_MONOTONIC, &event, &state.next_look) == 0 &&
        timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) == 0)
        timer_settime(timer, 0, &period, NULL);
}

void resident_limit(size_t bytes)
{
    lock();
    state.limit = bytes;
    unlock();
}

/* How many start no later than an address. */
static size_t count_until(const void *address)
{
    return PARTITION_POINT(i, state.count,
                           (uintptr_t)state.mappings[i].start <= (uintptr_t)address);
}

static void add(struct mapping mapping)
{
    size_t at = count_until(mapping.start);

    state.mappings = memory_resize(state.mappings, state.count + 1, sizeof(mapping));
    memmove(state.mappings + at + 1, state.mappings + at, (state.count++ - at) * sizeof(mapping));
    state.mappings[at] = mapping;
}

static struct mapping take(const void *start)
{
    size_t at = count_until(start) - 1;
    struct mapping mapping = state.mappings[at];

    memmove(state.mappings + at, state.mappings + at + 1, (--state.count - at) * sizeof(mapping));
    return mapping;
}

static void *watch(struct mapping mapping)
{
    lock();
    if (state.limit && !state.is_watching)
        start_watching();
    add(mapping);
    unlock();
    return mapping.start;
}

void resident_adopt(const void *start, size_t size)
{
    watch((struct mapping){(char *)start, size, -1});
}

void resident_disown(const void *start)
{
    lock();
    take(start);
    unlock();
}

void *resident_map(int fd, size_t size, bool is_writable)
{
    void *start = mmap(NULL, size, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);

    return start == MAP_FAILED ? NULL : watch((struct mapping){start, size, fd});
}

void *resident_remap(void *start, size_t size)
{
    lock();

    struct mapping mapping = take(start);
    void *moved = mremap(start, mapping.size, size, MREMAP_MAYMOVE);

    add(moved == MAP_FAILED ? mapping : (struct mapping){moved, size, mapping.fd});
    unlock();
    return moved == MAP_FAILED ? NULL : moved;
}

void resident_unmap(void *start)
{
    lock();
    munmap(start, take(start).size);
    unlock();
}

struct mapping resident_find(const void *address)
{
    struct mapping found = {0};

    lock();

    size_t until = count_until(address);

    if (until && (uintptr_t)address - (uintptr_t)state.mappings[until - 1].start <
                     state.mappings[until - 1].size)
        found = state.mappings[until - 1];
    unlock();
    return found;
}
