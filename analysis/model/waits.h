/* What a thread or a message waited for, and for whom. These are the edges that a path follows
 * from one thread to another, beside the messages themselves. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct model;

/* How one thread came to wait for another. */
enum via {
    VIA_UNKNOWN,
    VIA_MESSAGE,
    VIA_SOCKET,
    VIA_PIPE,
    VIA_EVENTFD,
    VIA_MUTEX,
    VIA_CONDITION,
    VIA_SEMAPHORE,
    VIA_FUTEX, /* of no known kind */
    VIA_FILE_LOCK,
    VIA_CHILD,
    VIA_SIGNAL,
    VIA_TIMER,      /* a sleep */
    VIA_CPU,        /* the other thread had it */
    VIA_ACTIVATION, /* a middleman was starting the receiver */
    VIA_GRAB,       /* a server served one other client alone */
    VIA_FLOOD,      /* the reader had many other messages to get through first */
    VIA_JOIN,       /* another thread's exit */
    VIA_DISK,
    VIA_STOP, /* by a signal or a debugger: the other side is who sent the signal */
    VIA_COUNT
};

/* As JSON gives it, such as "file_lock". */
const char *via_name(enum via via);

/* Whether it is a word in memory, for which a thread waits to be told rather than to own it. */
static inline bool via_is_in_memory(enum via via)
{
    return via == VIA_CONDITION || via == VIA_SEMAPHORE || via == VIA_FUTEX;
}

static inline bool via_is_lock(enum via via)
{
    return via == VIA_MUTEX || via == VIA_FILE_LOCK;
}

enum wait_flag {
    WAIT_INFERRED = 1 << 0,   /* the other side was not itself observed */
    WAIT_TIMED_OUT = 1 << 1,  /* the clock ended it: the other side is whom it waited for in vain */
    WAIT_OPEN = 1 << 2,       /* it never ended: likewise */
    WAIT_FOR_ROOM = 1 << 3,   /* to write, rather than to read */
    WAIT_ON_SEVERAL = 1 << 4, /* a poll: `via` and the other side are those of what ended it */
    WAIT_IN_LOOP = 1 << 5,    /* a poll that was seen to watch more than one descriptor */
    WAIT_UNDER_WAY = 1 << 6,  /* it began before `start`, when its thread was attached to */
    WAIT_ON_HANDLER = 1 << 7, /* the other side was seen at work on the message */
};

/* The other side of a wait, as exactly as it is known. Any of these may be 0. */
struct other_side {
    uint32_t thread;
    uint32_t process;
    uint32_t peer; /* a string that names one outside the recording */
};

/* A thread was blocked from `start` until it was woken at `end`. It may have got a CPU later. */
struct wait {
    int64_t start;
    int64_t end;
    struct other_side other; /* who ended it, by something that it did at `end` */
    uint32_t connection;     /* its end of the socket or pipe, as in traffic.h, or 0 */
    uint8_t via;
    uint8_t flags;
};

/* A thread's waits are added in the order of time, and never overlap. */
void model_add_wait(struct model *model, uint32_t thread, const struct wait *wait);

/* The last of a thread's waits that starts no later than `time`, or NULL. */
const struct wait *model_wait_before(const struct model *model, uint32_t thread, int64_t time);

/* The wait that a thread was in at `time`, or NULL. */
static inline const struct wait *model_wait_at(const struct model *model, uint32_t thread,
                                               int64_t time)
{
    const struct wait *wait = model_wait_before(model, thread, time);

    return wait && wait->end > time ? wait : NULL;
}

/* A thread's waits, indexed from 0. A stretch off the CPU of which nothing is known has none. */
const struct wait *model_wait(const struct model *model, uint32_t thread, size_t index);
size_t model_wait_count(const struct model *model, uint32_t thread);

/* Whether a thread's wait from `start` to `end` only goes on from the one `before`: it has the same
 * stack, and the thread ran for no more than a moment between. A short wait may have no stack to
 * tell by, and `looks_alike` then stands in. */
bool model_is_retry(const struct model *model, uint32_t thread, const struct wait *before,
                    int64_t start, int64_t end, bool looks_alike);

/* A middleman or a server held a message back from `start` to `end`, because of another party. */
struct hold {
    int64_t start;
    int64_t end;
    struct other_side other;
    uint32_t message;
    uint32_t subject; /* a string such as the service's name, or 0 */
    uint8_t via;
    uint8_t flags; /* as a wait's */
};

/* The first hold of a message that ends after `time`, or NULL. Those of one never overlap. */
const struct hold *model_hold_after(const struct model *model, uint32_t message, int64_t time);
