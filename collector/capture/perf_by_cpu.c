#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "collector/capture/perf_budget.h"
#include "collector/capture/perf_scheme.h"
#include "lib/base/machine.h"
#include "lib/base/map.h"

struct cpu {
    int number;
    struct perf_source owner;
    struct perf_ring rings[PERF_ROLE_COUNT];
};

struct cpus {
    const struct perf_settings *settings;
    VEC(struct cpu) cpus;
    VEC(struct perf_source) sources;
    struct map followed; /* the tids that have events, their own or inherited */
};

static void close_cpus(struct cpus *cpus)
{
    vec_each (cpu, &cpus->cpus) {
        for (size_t role = 0; role < PERF_ROLE_COUNT; role++)
            perf_ring_unmap(&cpu->rings[role]);
        perf_source_close(&cpu->owner);
    }
    cpus->cpus.count = 0;
}

static int open_cpus(struct cpus *cpus, size_t sample_ring)
{
    const size_t sizes[] = {perf_budget_record_ring(sample_ring), sample_ring};
    long count = sysconf(_SC_NPROCESSORS_CONF);

    for (int number = 0; number < count; number++) {
        /* The kernel would open an event there too, and lock memory for it. */
        if (!machine_cpu_is_online(number))
            continue;
        vec_push(&cpus->cpus, (struct cpu){number, .rings[PERF_SAMPLES].holds_samples = true});

        struct cpu *cpu = vec_last(&cpus->cpus);
        int failure = perf_source_open_silent(&cpu->owner, number);

        for (size_t role = 0; !failure && role < PERF_ROLE_COUNT; role++)
            failure = perf_ring_map(&cpu->rings[role], cpu->owner.fds[role], sizes[role]);
        if (failure)
            return failure;
    }
    return cpus->cpus.count ? 0 : ENODEV;
}

/* Another profiler may hold some of the memory, so smaller buffers are tried in turn. */
static int create(void **state, struct perf_settings *settings, uint64_t lockable,
                  unsigned spared_percent)
{
    struct cpus *cpus = *state = memory_new(1, sizeof(*cpus));
    int failure = ENOMEM;

    cpus->settings = settings;
    for (size_t size = perf_budget_share(lockable, machine_cpu_count(), spared_percent).sample_ring;
         failure == ENOMEM && size >= SMALLEST_SAMPLE_RING; size /= 2) {
        close_cpus(cpus);
        settings->stack_size = perf_budget_stack(size);
        failure = open_cpus(cpus, size);
    }
    return failure;
}

static void close_sources_from(struct cpus *cpus, size_t first)
{
    while (cpus->sources.count > first)
        perf_source_close(&cpus->sources.items[--cpus->sources.count]);
}

static void destroy(void *state)
{
    struct cpus *cpus = state;

    close_sources_from(cpus, 0);
    close_cpus(cpus);
    vec_free(&cpus->cpus);
    vec_free(&cpus->sources);
    map_free(&cpus->followed);
    free(cpus);
}

static bool is_followed(const struct cpus *cpus, pid_t tid)
{
    vec_each (cpu, &cpus->cpus) {
        if (perf_ring_holds(&cpu->rings[PERF_RECORDS], KERNEL_FORK, tid))
            return true;
    }
    return map_get(&cpus->followed, (uint64_t)tid, 0);
}

static int follow_on(struct cpus *cpus, pid_t tid, const struct cpu *cpu)
{
    struct perf_source source;
    int failure = perf_source_open(&source, tid, cpu->number, cpus->settings);

    if (failure)
        return failure;
    vec_push(&cpus->sources, source);
    for (size_t role = 0; role < PERF_ROLE_COUNT; role++) {
        if (ioctl(source.fds[role], PERF_EVENT_IOC_SET_OUTPUT, cpu->owner.fds[role]) != 0)
            return errno;
    }
    perf_source_start(&source, cpus->settings);
    return 0;
}

static int follow(void *state, pid_t pid, pid_t tid)
{
    struct cpus *cpus = state;
    size_t before = cpus->sources.count;

    (void)pid;
    if (is_followed(cpus, tid))
        return 0;
    vec_each (cpu, &cpus->cpus) {
        int failure = follow_on(cpus, tid, cpu);

        if (failure) {
            close_sources_from(cpus, before);
            return failure;
        }
    }
    map_put(&cpus->followed, (uint64_t)tid, 0, true);
    return 0;
}

static void set_sampling(void *state, bool on)
{
    const struct cpus *cpus = state;

    vec_each (source, &cpus->sources)
        perf_source_set_sampling(source, on);
}

/* A thread's birth and its exit may be in the buffers of two CPUs, so births go first. */
static void note_lives(struct cpus *cpus, const kernel_records *records)
{
    vec_each (record, records) {
        if (record->kind == KERNEL_FORK)
            map_put(&cpus->followed, (uint64_t)record->tid, 0, true);
    }
    vec_each (record, records) {
        if (record->kind == KERNEL_EXIT)
            map_take(&cpus->followed, (uint64_t)record->tid, 0);
    }
}

static void read_rings(void *state, int64_t until, bool keep_samples, struct batch *batch,
                       kernel_records *records)
{
    struct cpus *cpus = state;

    vec_each (cpu, &cpus->cpus) {
        for (size_t role = 0; role < PERF_ROLE_COUNT; role++)
            perf_ring_read(&cpu->rings[role], until, keep_samples, batch, records);
    }
    note_lives(cpus, records);
}

const struct perf_scheme perf_by_cpu = {create, destroy, follow, set_sampling, read_rings};
