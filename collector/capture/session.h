/* The state of a capture, shared by its set-up (capture_setup.c) and its passes (capture.c). */
#pragma once

#include "collector/capture/agents.h"
#include "collector/capture/attach.h"
#include "collector/capture/launch.h"
#include "collector/capture/objects.h"
#include "collector/capture/polls.h"
#include "collector/capture/recorder_thread.h"
#include "collector/capture/storms.h"

struct capture {
    struct tracer_host host; /* first, so that its callbacks can find the capture */
    const struct capture_options *options;
    enum trace_mode trace; /* which is what was asked for, or TRACE_OFF */

    struct launch launch;
    struct attachment attachment; /* instead, with a pid */
    struct listener listener;
    struct perf_events *perf; /* or NULL */
    kernel_records records;

    struct feed feed;
    struct tasks tasks;
    struct census census;
    struct polls polls;
    struct windows windows;
    struct objects objects;
    struct agents agents;
    struct storms storms;
    struct recorder *recorder;

    int64_t begun;     /* when the attaching was done, from which the duration counts; or 0 */
    int64_t swept;     /* when */
    int64_t signalled; /* the last moment known to precede a signal to stop, or INT64_MAX */
    bool stopping;     /* the command is to be ended */
};

/* Stores a caveat, and tells the user at once. */
void capture_warn(struct capture *capture, const char *text);
