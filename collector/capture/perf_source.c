#include "collector/capture/perf_source.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const struct perf_event_attr silent = {
    .type = PERF_TYPE_SOFTWARE,
    .size = sizeof(silent),
    .config = PERF_COUNT_SW_DUMMY,
    .sample_type = PERF_RING_ID_TYPE,
    .disabled = 1,
    .exclude_kernel = 1,
    .exclude_hv = 1,
    .sample_id_all = 1,
    .use_clockid = 1,
    .clockid = CLOCK_MONOTONIC,
};

static struct perf_event_attr describe(enum perf_role role, int cpu,
                                       const struct perf_settings *settings)
{
    struct perf_event_attr attr = silent;

    attr.inherit = cpu != PERF_ANY_CPU;
    attr.enable_on_exec = settings->awaits_exec && (role == PERF_RECORDS || settings->is_sampling);
    if (role == PERF_RECORDS) {
        attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.context_switch = 1;
    } else {
        attr.config = PERF_COUNT_SW_CPU_CLOCK;
        attr.sample_period = SAMPLE_INTERVAL;
        attr.sample_type = PERF_RING_SAMPLE_TYPE;
        attr.sample_regs_user = PERF_RING_REGISTERS;
        attr.sample_stack_user = settings->stack_size;
    }
    return attr;
}

static int open_events(struct perf_source *source, pid_t tid, int cpu,
                       const struct perf_settings *settings)
{
    *source = (struct perf_source){{-1, -1}};
    for (enum perf_role role = 0; role < PERF_ROLE_COUNT; role++) {
        struct perf_event_attr attr = settings ? describe(role, cpu, settings) : silent;

        source->fds[role] =
            (int)syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (source->fds[role] < 0) {
            int failure = errno;

            perf_source_close(source);
            return failure;
        }
    }
    return 0;
}

int perf_source_open(struct perf_source *source, pid_t tid, int cpu,
                     const struct perf_settings *settings)
{
    return open_events(source, tid, cpu, settings);
}

int perf_source_open_silent(struct perf_source *source, int cpu)
{
    return open_events(source, 0, cpu, NULL);
}

void perf_source_close(struct perf_source *source)
{
    for (size_t role = 0; role < PERF_ROLE_COUNT; role++) {
        if (source->fds[role] >= 0)
            close(source->fds[role]);
        source->fds[role] = -1;
    }
}

void perf_source_start(const struct perf_source *source, const struct perf_settings *settings)
{
    if (settings->awaits_exec)
        return;
    ioctl(source->fds[PERF_RECORDS], PERF_EVENT_IOC_ENABLE, 0);
    if (settings->is_sampling)
        perf_source_set_sampling(source, true);
}

void perf_source_set_sampling(const struct perf_source *source, bool on)
{
    ioctl(source->fds[PERF_SAMPLES], on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}
