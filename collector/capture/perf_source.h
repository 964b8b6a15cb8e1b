/* The two perf events by which a thread is followed, on one CPU or on all. Samples get a buffer
 * apart: they are a thousand times the size of a switch, and must not crowd the switches out. */
#pragma once

#include "collector/capture/perf_ring.h"

enum perf_role {
    PERF_RECORDS, /* switches, mappings, names, births and exits */
    PERF_SAMPLES,
    PERF_ROLE_COUNT
};

enum {
    PERF_ANY_CPU = -1
};

struct perf_settings {
    uint32_t stack_size; /* that a sample copies */
    bool is_sampling;
    bool awaits_exec; /* the events start at the thread's next exec, and not at once */
};

struct perf_source {
    int fds[PERF_ROLE_COUNT];
};

/* The events of one CPU are inherited by all that the thread starts. The kernel gives no buffer to
 * inherited events of any CPU, so those are the thread's alone. They say nothing until
 * perf_source_start(). Returns 0 or an errno, and then there is nothing to close. */
int perf_source_open(struct perf_source *source, pid_t tid, int cpu,
                     const struct perf_settings *settings);

/* Events that never fire, to own the buffers that those of one CPU share. */
int perf_source_open_silent(struct perf_source *source, int cpu);
void perf_source_close(struct perf_source *source);

/* Once they have their buffers. */
void perf_source_start(const struct perf_source *source, const struct perf_settings *settings);

/* Switches go on regardless, as they share an event with what must not be missed. */
void perf_source_set_sampling(const struct perf_source *source, bool on);
