/* A lock for each stream, held only while its tap runs and never across the host's system call.
 * It cannot deadlock: a signal handler does not wait for the code that it interrupted, any other
 * wait is bounded, and a forked child finds every lock free. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

struct lock {
    atomic_uint state;
    bool used_since_fork; /* for its holder to set */
    struct lock *outer;   /* that the holder's thread had when a signal came */
};

/* Returns `count` free locks, or NULL. */
struct lock *lock_create(size_t count);

bool lock_take(struct lock *lock);
void lock_release(struct lock *lock);
