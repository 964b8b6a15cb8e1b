/* Follows which windows are open now, for the tracer, the triggers and the reader of blocked
 * stacks. What they mean is worked out later, from the recording. */
#pragma once

#include "collector/capture/capture.h"
#include "collector/capture/tasks.h"

struct foreign_end {
    struct event event;
    uint64_t ticks;
};

struct windows {
    struct feed *feed;
    const struct capture_options *options;
    const struct tracer *tracer; /* or NULL */
    void *tracer_state;
    VEC(struct foreign_end) foreign_ends;
};

/* Opens or closes a window if the event does. Its time is the recording's. */
void windows_take_event(struct windows *windows, struct live_thread *thread,
                        const struct event *event, uint64_t ticks);

/* Follows the last event of a process in a pass: closes the calls that other threads saw end. */
void windows_settle(struct windows *windows, struct live_process *process);

/* Closes all of a thread's windows, whose ends will not be seen. */
void windows_abandon(struct windows *windows, struct live_thread *thread, uint64_t ticks);

/* The same, and tells the tracer that the thread is over. */
void windows_end_thread(struct windows *windows, struct live_thread *thread);

/* Fires the triggers of windows that are still open. */
void windows_check_triggers(struct windows *windows, struct live_thread *thread);
