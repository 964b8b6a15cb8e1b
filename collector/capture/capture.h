/* Records a command: launches it, follows its descendants, and streams what they do to a sink. Or
 * it attaches to a process that is running, which then stands for the command, but is never ended.
 *
 * The thread that calls these functions drains the rings and the kernel's buffers every few
 * milliseconds. A second thread unwinds, names and writes, so that slow work loses nothing.
 *
 *     capture_create, capture_launch, capture_begin, capture_step..., capture_finish, capture_wait
 */
#pragma once

#include "collector/capture/engine.h"
#include "collector/capture/resolver.h"
#include "collector/capture/tracer.h"

/* Why a recording ended, if memory_is_low(). */
#define CAPTURE_OUT_OF_MEMORY                                                                \
    "the recording stopped early, and the program ran on: the collector ran out of memory; " \
    "raise 'ulimit -v' or 'ulimit -d'"

/* As `env` gives them. */
enum launch_status {
    LAUNCH_FAILED = 125,
    LAUNCH_NOT_EXECUTABLE = 126,
    LAUNCH_NOT_FOUND = 127,
};

/* Chooses the windows whose name matches and that last longer than `duration`. */
struct trigger {
    const char *pattern;
    int64_t duration;
};

struct capture_options {
    char *const *command; /* ends in NULL; or is NULL */
    pid_t pid;            /* then, the process to attach to */
    struct trace_options trace;
    /* Without perf events, poll rather than fail; with them, suspend the samples in storms. */
    bool trace_is_automatic;
    int64_t duration; /* 0 for no limit */
    bool paused;
    bool with_scripts; /* and so with sites, URLs and other text of a page */

    const struct resolver *const *resolvers; /* each list ends in NULL */
    const struct tracer *const *tracers;
    const struct engine *const *engines;

    const struct trigger *triggers;
    size_t trigger_count;
    /* Runs on the writing thread when a trigger's window becomes too long, twice a second while it
     * stays open, and when it ends. */
    void (*on_trigger)(void *context, int64_t start, int64_t now);
    void *context;

    void (*warn)(const char *text);
};

struct capture;

/* Prepares all that can fail, with the command's process made but held. It blocks signals,
 * so call it before any thread is started. `options` must outlive the capture. On
 * failure `status` is the one to exit with. */
struct capture *capture_create(const struct capture_options *options, int *status,
                               struct error *error);

/* Kills the command unless capture_wait() has returned. */
void capture_destroy(struct capture *capture);

/* Lets the command run. */
bool capture_launch(struct capture *capture, int *status, struct error *error);

/* Starts writing. From here to capture_finish() the sink belongs to the writing thread. */
void capture_begin(struct capture *capture, struct sink *sink);

/* Makes one pass. False once the recording should end: the command has exited, the time is up, a
 * signal or capture_stop() asked for it, the sink is full or has failed, or memory is low. */
bool capture_step(struct capture *capture);

struct capture_totals {
    int64_t time;
    uint64_t events;
    uint64_t lost_events;
    uint64_t samples;
    uint64_t processes;
};

/* Writes the rest and closes the recording. False if the sink has failed. */
bool capture_finish(struct capture *capture, struct error *error);

/* Ends the command if that was asked for, or else waits for it. Returns its exit status, which is
 * 128 plus the signal if one killed it. With a pid it returns 0 at once. */
int capture_wait(struct capture *capture);

/* The rest may be called between steps. */

void capture_stop(struct capture *capture);
void capture_set_paused(struct capture *capture, bool paused);
bool capture_is_paused(const struct capture *capture);
struct capture_totals capture_totals(const struct capture *capture);
pid_t capture_pid(const struct capture *capture);
const char *capture_program(const struct capture *capture);

/* Whether a process that is alive is among those recorded. */
bool capture_follows(const struct capture *capture, pid_t pid);

struct open_call {
    const char *name; /* the texts last as long as the capture */
    const char *process_name;
    pid_t pid;
    pid_t tid;
    int64_t duration;
};

void capture_each_open_call(const struct capture *capture,
                            void (*visit)(void *context, const struct open_call *), void *context);

/* Runs `job` on the writing thread once all that has been seen so far has reached the sink. */
void capture_after_flush(struct capture *capture, void (*job)(struct recorder *, void *data),
                         void *data);
