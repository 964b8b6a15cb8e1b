/* Switches the sampler off in a storm: while threads take very short turns, and none runs for long.
 *
 * The kernel sets the sampler's timer whenever a thread comes to a CPU, and clears it when the
 * thread leaves. In a virtual machine that can take longer than the turn itself, and so would slow
 * the very round trips that are being timed. */
#pragma once

#include "collector/capture/tasks.h"

struct storms {
    struct tasks *tasks;
    struct perf_events *perf; /* NULL if the sampler must stay on */
    struct turns counted;     /* the tasks' totals at `judged` */
    int64_t judged;
    int64_t calm_until; /* the last moment that was no storm's, or that was sampled by choice */
    int64_t patience;   /* how long a storm is sampled before the sampler goes off */
    int64_t off_since;  /* or 0 */
    bool has_just_resumed;
};

/* Once a pass, after the kernel's records and the agents' events. */
void storms_watch(struct storms *storms);

/* Switches the sampler on again, if it is off, and records for how long it was. */
void storms_resume_sampling(struct storms *storms);
