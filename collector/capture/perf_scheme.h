/* The two ways to follow a tree of threads, between which perf_events.c chooses.
 *
 * By CPU, each thread inherits the events of every CPU from its creator, so nothing is missed. But
 * the kernel copies them all for each new thread, and visits them all at each switch.
 *
 * By thread, the collector opens events for each thread when it hears of it. That costs the same on
 * any machine, but a thread's first moments go unseen. */
#pragma once

#include "collector/capture/perf_source.h"

/* Functions that can fail return 0 or an errno, which is ENOMEM if too little may be locked. */
struct perf_scheme {
    /* Sets the size of stacks in `settings`, which must outlive the state. */
    int (*create)(void **state, struct perf_settings *settings, uint64_t lockable,
                  unsigned spared_percent);
    void (*destroy)(void *state);
    int (*follow)(void *state, pid_t pid, pid_t tid);
    void (*set_sampling)(void *state, bool on);

    /* As perf_events_read(), but in no order. */
    void (*read)(void *state, int64_t until, bool keep_samples, struct batch *batch,
                 kernel_records *records);
};

extern const struct perf_scheme perf_by_cpu;
extern const struct perf_scheme perf_by_thread;
