/* What the kernel reports of a process tree through perf_event_open, without privilege: stack
 * samples, context switches, mappings, and the lives of processes and threads. */
#pragma once

#include "collector/capture/batch.h"
#include "lib/base/error.h"
#include "lib/base/proc.h"

#define SAMPLE_INTERVAL MILLISECOND
/* "cpu" or "thread" overrides the choice that perf_scheme.h describes. */
#define PERF_SCHEME_VARIABLE "IPCPROF_PERF_EVENTS"

enum kernel_record_kind {
    KERNEL_FORK,
    KERNEL_EXIT,
    KERNEL_EXEC,
    KERNEL_NAME,
    KERNEL_MAPPING,
    KERNEL_SWITCH,
    KERNEL_SAMPLE,
    KERNEL_LOST_SAMPLES,
    KERNEL_LOST_OTHERS,
    KERNEL_UNFOLLOWED, /* some thread could not be given its events or their buffers */
};

struct kernel_record {
    int64_t time; /* CLOCK_MONOTONIC */
    enum kernel_record_kind kind;
    pid_t pid;
    pid_t tid;
    uint16_t cpu; /* numbered from 1 */
    union {
        struct {
            pid_t pid;
            pid_t tid;
        } parent;
        char name[PROC_NAME_SIZE];
        struct mapping mapping;
        enum thread_state state;
        struct stack_copy *copy;
        struct {
            uint64_t count;
            int64_t since;
        } lost;
        int error; /* an errno */
    };
};

typedef VEC(struct kernel_record) kernel_records;

struct perf_events;

/* Follows `pid` from its next exec, and all that it starts; with 0, nothing yet. `spared_percent`
 * of the memory that the user may lock is left for others. The error says why the kernel refused,
 * and what to change. */
struct perf_events *perf_events_open(pid_t pid, bool paused, unsigned spared_percent,
                                     struct error *error);
void perf_events_close(struct perf_events *events);

/* Follows a running thread from now on, unless it is followed already, and all that it starts. No
 * record tells of its birth, its state or its mappings so far. Returns 0 or an errno. */
int perf_events_follow(struct perf_events *events, pid_t pid, pid_t tid);

/* If not, a new thread is followed only from the next perf_events_read(). */
bool perf_events_are_inherited(const struct perf_events *events);

/* Stops or restarts the samples and the switches. */
void perf_events_set_paused(struct perf_events *events, bool paused);

/* Stops or restarts the samples alone, outside a pause. */
void perf_events_set_sampling(struct perf_events *events, bool on);

/* Replaces `records` with those up to the time `until`, in order. What they point to is allocated
 * in `batch`. Without `keep_samples`, samples are given as lost. */
void perf_events_read(struct perf_events *events, int64_t until, bool keep_samples,
                      struct batch *batch, kernel_records *records);
