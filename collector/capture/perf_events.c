#include "collector/capture/perf_events.h"

#include <errno.h>
#include <sys/resource.h>

#include "collector/capture/perf_scheme.h"
#include "lib/base/machine.h"

enum {
    DEFAULT_LOCKED_KIB = 516,
    /* With more, inherited events add over a microsecond to each switch. */
    MOST_CPUS_TO_INHERIT = 32,
};

struct perf_events {
    const struct perf_scheme *scheme;
    void *state;
    struct perf_settings settings;
    int64_t paused_at; /* or INT64_MAX */
};

/* The memory that this user may lock, if no other profiler holds any. */
static uint64_t lockable_memory(void)
{
    long setting = machine_setting("perf_event_mlock_kb");
    long free_kib = setting == SETTING_ABSENT ? DEFAULT_LOCKED_KIB : setting;
    struct rlimit limit = {0};

    getrlimit(RLIMIT_MEMLOCK, &limit);
    return (uint64_t)free_kib * KIB * machine_cpu_count() + MIN(limit.rlim_cur, 256 * MIB);
}

static const struct perf_scheme *choose_scheme(struct error *error)
{
    const char *wish = getenv(PERF_SCHEME_VARIABLE);

    if (!wish || !*wish)
        return machine_cpu_count() > MOST_CPUS_TO_INHERIT ? &perf_by_thread : &perf_by_cpu;
    if (strcmp(wish, "cpu") == 0)
        return &perf_by_cpu;
    if (strcmp(wish, "thread") == 0)
        return &perf_by_thread;
    error_format(error, PERF_SCHEME_VARIABLE " is '%s'; set it to cpu or thread, or unset it",
                 wish);
    return NULL;
}

static void explain_refusal(int number, struct error *error)
{
    long level = machine_setting("perf_event_paranoid");

    if (number == ENOMEM) {
        error_format(error, "too little memory may be locked for perf events; end other profilers, "
                            "or raise 'ulimit -l' or the sysctl kernel.perf_event_mlock_kb");
    } else if (level > 2 && (number == EACCES || number == EPERM)) {
        error_format(error,
                     "perf events are refused, as kernel.perf_event_paranoid is %ld; run "
                     "'sudo sysctl kernel.perf_event_paranoid=2'",
                     level);
    } else if (number == EMFILE) {
        error_format(error, "perf events need more descriptors; raise 'ulimit -n'");
    } else {
        error_format(error,
                     "perf events are refused (%s); kernel.perf_event_paranoid must be at most 2, "
                     "and a container's seccomp profile must allow perf_event_open",
                     strerror(number));
    }
}

struct perf_events *perf_events_open(pid_t pid, bool paused, unsigned spared_percent,
                                     struct error *error)
{
    const struct perf_scheme *scheme = choose_scheme(error);

    if (!scheme)
        return NULL;

    struct perf_events *events = memory_new(1, sizeof(*events));

    events->scheme = scheme;
    events->settings = (struct perf_settings){.is_sampling = !paused, .awaits_exec = true};
    events->paused_at = paused ? 0 : INT64_MAX;

    int failure =
        scheme->create(&events->state, &events->settings, lockable_memory(), spared_percent);

    if (!failure && pid)
        failure = perf_events_follow(events, pid, pid);
    events->settings.awaits_exec = false;
    if (!failure)
        return events;
    explain_refusal(failure, error);
    perf_events_close(events);
    return NULL;
}

int perf_events_follow(struct perf_events *events, pid_t pid, pid_t tid)
{
    return events->scheme->follow(events->state, pid, tid);
}

void perf_events_close(struct perf_events *events)
{
    if (!events)
        return;
    events->scheme->destroy(events->state);
    free(events);
}

bool perf_events_are_inherited(const struct perf_events *events)
{
    return events->scheme == &perf_by_cpu;
}

void perf_events_set_sampling(struct perf_events *events, bool on)
{
    events->settings.is_sampling = on;
    events->scheme->set_sampling(events->state, on);
}

void perf_events_set_paused(struct perf_events *events, bool paused)
{
    events->paused_at = paused ? monotonic_now() : INT64_MAX;
    perf_events_set_sampling(events, !paused);
}

static void drop_switches(kernel_records *records, int64_t from)
{
    size_t kept = 0;

    vec_each (record, records) {
        if (record->kind != KERNEL_SWITCH || record->time < from)
            records->items[kept++] = *record;
    }
    records->count = kept;
}

static int compare_records(const void *left, const void *right)
{
    return COMPARE(((const struct kernel_record *)left)->time,
                   ((const struct kernel_record *)right)->time);
}

void perf_events_read(struct perf_events *events, int64_t until, bool keep_samples,
                      struct batch *batch, kernel_records *records)
{
    records->count = 0;
    events->scheme->read(events->state, until, keep_samples, batch, records);
    if (events->paused_at != INT64_MAX)
        drop_switches(records, events->paused_at);
    vec_sort(records, compare_records);
}
