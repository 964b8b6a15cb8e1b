/* Everything up to the moment that the command runs, and the clean-up after it. */
#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "collector/capture/running.h"
#include "collector/capture/session.h"
#include "lib/base/text.h"

#define PRELOAD_LIBRARY "libipcprof-preload.so"

enum {
    USUAL_DESCRIPTORS = 2000, /* for a browser */
    LARGE_BLOCK = 512 << 10,
    SPARE_HEAP = 2 << 20,
};

static struct capture *capture_of(struct tracer_host *host)
{
    return (struct capture *)host;
}

static void host_defer(struct tracer_host *host, void (*job)(struct recorder *, void *data),
                       void *data, size_t size)
{
    struct feed *feed = &capture_of(host)->feed;
    struct item *item = feed_add(feed, ITEM_JOB, 0, feed->now.time);

    item->job.run = job;
    item->job.data = data;
    feed->batch->held += size;
}

static bool host_congested(struct tracer_host *host)
{
    return capture_of(host)->feed.congested;
}

static bool host_preload(struct tracer_host *host, const char *library, struct error *error)
{
    struct capture *capture = capture_of(host);

    return launch_preload(&capture->launch, library, capture->listener.folder, error);
}

static void host_set_variable(struct tracer_host *host, const char *name, const char *value)
{
    launch_set_variable(&capture_of(host)->launch, name, value);
}

void capture_warn(struct capture *capture, const char *text)
{
    feed_say(&capture->feed, 0, text);
    capture->options->warn(text);
}

static struct capture *allocate(const struct capture_options *options)
{
    struct capture *capture = memory_new(1, sizeof(*capture));

    feed_init(&capture->feed);
    launch_init(&capture->launch);
    capture->options = options;
    capture->trace = options->trace.mode;
    capture->signalled = INT64_MAX;
    capture->polls.due = INT64_MIN;
    capture->tasks.feed = &capture->feed;
    capture->objects.tasks = capture->census.tasks = capture->polls.tasks = &capture->tasks;
    capture->storms.tasks = &capture->tasks;
    capture->attachment = (struct attachment){&capture->census, .warn = options->warn};
    capture->windows = (struct windows){.feed = &capture->feed, .options = options};
    capture->agents = (struct agents){
        .feed = &capture->feed,
        .tasks = &capture->tasks,
        .windows = &capture->windows,
        .objects = &capture->objects,
        .listener = &capture->listener,
        .resumed = options->paused ? INT64_MAX : 0,
    };
    capture->host = (struct tracer_host){
        .options = &options->trace,
        .ticks_are_tsc = capture->feed.ticks_are_tsc,
        .clock = &capture->feed.clock,
        .defer = host_defer,
        .congested = host_congested,
        .preload = host_preload,
        .set_variable = host_set_variable,
    };
    return capture;
}

static bool create_tracer(struct capture *capture, struct error *error)
{
    const struct tracer *const *tracer = capture->options->tracers;

    if (capture->trace == TRACE_OFF || capture->trace == TRACE_SAMPLE)
        return true;
    while (*tracer && (*tracer)->mode != capture->trace)
        tracer++;
    if (!*tracer) {
        return error_set(error, "this build has no tracer for --trace=%s; use --trace=sample",
                         trace_mode_name(capture->trace));
    }
    capture->windows.tracer_state = (*tracer)->create(&capture->host, error);
    capture->windows.tracer = capture->windows.tracer_state ? *tracer : NULL;
    capture->tasks.tracer = capture->windows.tracer;
    capture->tasks.tracer_state = capture->windows.tracer_state;
    return capture->windows.tracer;
}

static bool open_perf_events(struct capture *capture, struct error *error)
{
    const struct tracer *tracer = capture->windows.tracer;

    if (capture->trace == TRACE_OFF)
        return true;
    capture->perf = perf_events_open(capture->launch.pid, capture->options->paused,
                                     tracer ? tracer->locked_memory_share : 0, error);
    capture->tasks.kernel_reports = capture->perf;
    capture->census.perf = capture->perf;
    capture->storms.perf = capture->options->trace_is_automatic ? capture->perf : NULL;
    if (capture->perf)
        return true;
    if (!tracer && !capture->options->trace_is_automatic)
        return error_set(error, "cannot sample: %s; or use --trace=off", error->text);
    if (tracer || !polls_are_possible()) {
        error_format(error, "recording markers without samples or context switches: %s",
                     error->text);
    } else {
        capture->tasks.common_flags |= PROCESS_POLLED;
        error_format(error,
                     "recording without samples or context switches, so the figures are coarser: "
                     "threads are polled about once a millisecond, and a busy one is stopped for "
                     "its stack only during a slow wait; %s",
                     error->text);
    }
    capture_warn(capture, error->text);
    capture->trace = tracer ? capture->trace : TRACE_OFF;
    return true;
}

/* After the fork, so that the command inherits none of it. */
static void equip_collector(void)
{
    struct rlimit files;
    /* sched_setattr(2): a short slice lets this thread wake on time among busy ones. Kernels before
     * 6.12 ignore it. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } schedule = {sizeof(schedule), .nice = getpriority(PRIO_PROCESS, 0),
                  .runtime = 200 * MICROSECOND};

    if (sched_getscheduler(0) == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &schedule, 0);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Left to itself, malloc moves ever larger tables into the heap, where each segment's leave
     * holes. */
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK);
    mallopt(M_TRIM_THRESHOLD, SPARE_HEAP);

    /* Once there are two threads, each growth of the table of descriptors takes milliseconds. */
    int far = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, USUAL_DESCRIPTORS);

    if (far >= 0)
        close(far);
}

static bool prepare_attachment(struct capture *capture, struct error *error)
{
    if (!attach_find(&capture->attachment, capture->options->pid, error) ||
        !listener_open(&capture->listener, error) || !launch_nothing(&capture->launch, error))
        return false;
    capture->objects.attachment = &capture->attachment;
    equip_collector();
    if (!open_perf_events(capture, error))
        return false;
    return capture->perf || polls_are_possible() ||
           error_set(error, "cannot attach without perf events, as this kernel keeps no "
                            "scheduler's figures in /proc/PID/schedstat");
}

static bool prepare(struct capture *capture, int *status, struct error *error)
{
    const struct capture_options *options = capture->options;
    struct launch *launch = &capture->launch;

    if (!launch_find(launch, options->command[0], status, error) ||
        !listener_open(&capture->listener, error) ||
        !host_preload(&capture->host, PRELOAD_LIBRARY, error) || !create_tracer(capture, error))
        return false;
    launch_set_variable(launch, HANDSHAKE_SOCKET_VARIABLE, capture->listener.path);
    launch_set_variable(launch, HANDSHAKE_CLOCK_VARIABLE,
                        capture->feed.ticks_are_tsc ? "tsc" : "monotonic");
    if (capture->trace == TRACE_OFF)
        launch_set_variable(launch, WAITS_VARIABLE, "off");
    listener_set_paused(&capture->listener, options->paused);
    if (!launch_fork(launch, options->command, error))
        return false;
    equip_collector();
    return open_perf_events(capture, error);
}

struct capture *capture_create(const struct capture_options *options, int *status,
                               struct error *error)
{
    struct capture *capture = allocate(options);

    *status = LAUNCH_FAILED;
    if (options->command ? prepare(capture, status, error) : prepare_attachment(capture, error))
        return capture;
    capture_destroy(capture);
    return NULL;
}

bool capture_launch(struct capture *capture, int *status, struct error *error)
{
    if (!capture->options->command) {
        attach_begin(&capture->attachment);
        capture->begun = feed_time(&capture->feed);
        return true;
    }

    struct launch *launch = &capture->launch;
    struct live_process *root =
        tasks_add_process(&capture->tasks, launch->pid, NULL, feed_time(&capture->feed));

    capture->census.strangers = &launch->strangers;
    capture->census.newest = launch->pid;
    capture->census.whole_due = SECOND;
    capture->tasks.agentless = (struct agentless){
        .paths = {launch->preloads.items[0], capture->listener.path},
        .command = launch->path,
        .strangers = &launch->strangers,
        .warn = capture->options->warn,
    };
    if (!capture->perf)
        tasks_begin_program(&capture->tasks, root, text_basename(launch->path), root->entry.start);
    return launch_release(launch, status, error);
}

const char *capture_program(const struct capture *capture)
{
    return capture->options->command ? text_basename(capture->launch.path)
                                     : capture->attachment.program;
}

void capture_begin(struct capture *capture, struct sink *sink)
{
    struct timespec real;

    clock_gettime(CLOCK_REALTIME, &real);

    struct recorder_options options = {
        .queue = &capture->feed.queue,
        .sink = sink,
        .with_scripts = capture->options->with_scripts,
        .info =
            {
                .start_monotonic = capture->feed.start_monotonic,
                .start_realtime = real.tv_sec * SECOND + real.tv_nsec - feed_time(&capture->feed),
                .sample_interval = capture->perf               ? SAMPLE_INTERVAL
                                   : capture->tasks.has_polled ? STOP_INTERVAL
                                                               : 0,
                .trace = capture->trace,
                .program = capture_program(capture),
                .architecture = ARCHITECTURE_X86_64,
            },
        .resolvers = capture->options->resolvers,
        .engines = capture->options->engines,
        .tracer = capture->windows.tracer,
        .tracer_state = capture->windows.tracer_state,
    };

    capture->recorder = recorder_start(&options);
}

void capture_destroy(struct capture *capture)
{
    if (capture->windows.tracer)
        capture->windows.tracer->destroy(capture->windows.tracer_state);
    perf_events_close(capture->perf);
    agents_free(&capture->agents);
    objects_free(&capture->objects);
    census_free(&capture->census);
    tasks_free(&capture->tasks);
    launch_free(&capture->launch);
    listener_close(&capture->listener);
    feed_free(&capture->feed);
    vec_free(&capture->windows.foreign_ends);
    vec_free(&capture->records);
    free(capture);
}
