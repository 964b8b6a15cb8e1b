/* A thread's events tell of each thread and process that it starts. By the time that those have
 * events of their own they may have done much, so /proc is asked, and what it says is passed on as
 * the records that the kernel would have written.
 *
 * Few of a program's threads run at once. When memory is short, one that runs takes the buffer for
 * samples from one that has long been idle. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collector/capture/perf_budget.h"
#include "collector/capture/perf_scheme.h"
#include "lib/base/map.h"
#include "lib/base/proc_thread.h"

/* Also longer than the kernel takes to let go of a buffer, which a new one would wait for. */
#define LONG_IDLE (100 * MILLISECOND)
/* A younger thread waits for the next pass, as many are over in less time than buffers take. */
#define LEAST_AGE (200 * MICROSECOND)

struct followed {
    pid_t pid;
    pid_t tid;
    struct perf_source source;
    struct perf_ring rings[PERF_ROLE_COUNT];
    int64_t last_active;
    bool is_runnable;
    bool has_exited;
};

struct threads {
    const struct perf_settings *settings;
    VEC(struct followed) followed;
    kernel_records newborn;
    struct map known; /* the tids that need no more be found: followed, refused or not ours */
    uint64_t budget;
    uint64_t locked;
    int64_t now;
    int shortfall; /* the errno for which some thread was not followed in full, if any */
    bool has_told;
};

static void set_known(struct threads *threads, pid_t tid)
{
    map_put(&threads->known, (uint64_t)tid, 0, true);
}

static int create(void **state, struct perf_settings *settings, uint64_t lockable,
                  unsigned spared_percent)
{
    struct threads *threads = *state = memory_new(1, sizeof(*threads));

    threads->settings = settings;
    threads->budget = lockable - lockable / 100 * spared_percent;
    settings->stack_size = perf_budget_stack(USUAL_SAMPLE_RING);
    return 0;
}

static void unmap(struct threads *threads, struct perf_ring *ring)
{
    if (ring->page)
        threads->locked -= perf_budget_cost(ring->size);
    perf_ring_unmap(ring);
}

static void release(struct threads *threads, struct followed *thread)
{
    for (size_t role = 0; role < PERF_ROLE_COUNT; role++)
        unmap(threads, &thread->rings[role]);
    perf_source_close(&thread->source);
}

static void destroy(void *state)
{
    struct threads *threads = state;

    vec_each (thread, &threads->followed)
        release(threads, thread);
    vec_free(&threads->followed);
    vec_free(&threads->newborn);
    map_free(&threads->known);
    free(threads);
}

static bool take_from_idlest(struct threads *threads, int64_t least_idle)
{
    struct followed *idlest = NULL;

    vec_each (thread, &threads->followed) {
        if (thread->rings[PERF_SAMPLES].page &&
            (!idlest || thread->last_active < idlest->last_active))
            idlest = thread;
    }
    if (!idlest || threads->now - idlest->last_active < least_idle)
        return false;
    unmap(threads, &idlest->rings[PERF_SAMPLES]);
    return true;
}

static int try_map(struct threads *threads, struct followed *thread, enum perf_role role)
{
    size_t size = role == PERF_SAMPLES
                      ? USUAL_SAMPLE_RING
                      : perf_budget_thread_ring(threads->budget, threads->followed.count);

    if (threads->locked + perf_budget_cost(size) > threads->budget)
        return ENOMEM;

    int failure = perf_ring_map(&thread->rings[role], thread->source.fds[role], size);

    if (!failure)
        threads->locked += perf_budget_cost(size);
    return failure;
}

/* Without its records a thread's children would be lost too, so those come before any samples. */
static int map(struct threads *threads, struct followed *thread, enum perf_role role)
{
    int failure;

    while ((failure = try_map(threads, thread, role)) == ENOMEM &&
           take_from_idlest(threads, role == PERF_SAMPLES ? LONG_IDLE : 0))
        continue;
    return failure;
}

static int attach(struct threads *threads, pid_t pid, pid_t tid)
{
    struct followed thread = {pid, tid, .rings[PERF_SAMPLES].holds_samples = true,
                              .last_active = threads->now};
    int failure = perf_source_open(&thread.source, tid, PERF_ANY_CPU, threads->settings);

    if (!failure)
        failure = map(threads, &thread, PERF_RECORDS);
    if (failure) {
        release(threads, &thread);
        return failure;
    }
    map(threads, &thread, PERF_SAMPLES); /* or else when it runs */
    perf_source_start(&thread.source, threads->settings);
    vec_push(&threads->followed, thread);
    set_known(threads, tid);
    return 0;
}

static bool is_known(const struct threads *threads, pid_t tid)
{
    if (map_get(&threads->known, (uint64_t)tid, 0))
        return true;
    vec_each (thread, &threads->followed) {
        if (perf_ring_holds(&thread->rings[PERF_RECORDS], KERNEL_FORK, tid))
            return true;
    }
    return false;
}

static int follow(void *state, pid_t pid, pid_t tid)
{
    struct threads *threads = state;

    if (is_known(threads, tid))
        return 0;
    threads->now = monotonic_now();
    if (!threads->followed.count) {
        pid_vec strangers = proc_children(getpid(), getpid());

        vec_each (stranger, &strangers)
            set_known(threads, *stranger);
        vec_free(&strangers);
    }
    return attach(threads, pid, tid);
}

static void set_sampling(void *state, bool on)
{
    const struct threads *threads = state;

    vec_each (thread, &threads->followed)
        perf_source_set_sampling(&thread->source, on);
}

/* One pass's catching up. */
struct news {
    struct threads *threads;
    struct batch *batch;
    kernel_records *records;
    pid_t searched; /* the last process whose threads were listed */
};

static void add_record(const struct news *news, struct kernel_record record,
                       enum kernel_record_kind kind)
{
    record.kind = kind;
    vec_push(news->records, record);
}

static void add_mappings(const struct news *news, struct kernel_record record)
{
    struct proc_maps maps;

    for (proc_maps_open(&maps, record.pid); proc_maps_next(&maps);) {
        if (!(maps.protection & PROT_EXEC))
            continue;
        record.mapping = maps.mapping;
        record.mapping.path =
            bump_copy(&news->batch->storage, maps.mapping.path, strlen(maps.mapping.path));
        add_record(news, record, KERNEL_MAPPING);
    }
    proc_maps_close(&maps);
}

/* Its name, its program and its state, which it has had since some time before `attached`. What
 * its own buffer tells is later, and may be the cause of what /proc says. */
static void describe(const struct news *news, struct followed *thread, int64_t born,
                     int64_t attached)
{
    struct kernel_record record = {born, .pid = thread->pid, .tid = thread->tid};
    const struct perf_ring *ring = &thread->rings[PERF_RECORDS];
    struct proc_standing standing;

    if (!proc_thread_standing(&(struct proc_thread){.pid = thread->pid, .tid = thread->tid},
                              &standing) ||
        perf_ring_holds(ring, KERNEL_EXEC, thread->tid))
        return;

    bool has_program = thread->pid == thread->tid && standing.has_called_exec;

    memcpy(record.name, standing.name, sizeof(record.name));
    add_record(news, record, has_program ? KERNEL_EXEC : KERNEL_NAME);
    if (has_program)
        add_mappings(news, record);
    if (perf_ring_holds(ring, KERNEL_SWITCH, thread->tid))
        return;
    thread->is_runnable = standing.is_runnable;
    record.time = attached;
    record.cpu = (uint16_t)(standing.cpu + 1);
    record.state = standing.is_runnable ? THREAD_RUNNING : THREAD_BLOCKED;
    add_record(news, record, KERNEL_SWITCH);
}

/* Adds the births of those among `ids` that no buffer told of, and frees the list. */
static void add_births(const struct news *news, const struct kernel_record *creator, pid_vec ids,
                       bool are_processes)
{
    vec_each (id, &ids) {
        if (is_known(news->threads, *id))
            continue;
        set_known(news->threads, *id);
        add_record(news,
                   (struct kernel_record){creator->time, .pid = are_processes ? *id : creator->pid,
                                          .tid = *id, .parent = {creator->pid, creator->tid}},
                   KERNEL_FORK);
    }
    vec_free(&ids);
}

static void find_offspring(const struct news *news, struct kernel_record creator)
{
    add_births(news, &creator, proc_threads(creator.pid), false);
    add_births(news, &creator, proc_children(creator.pid, creator.tid), true);
}

static void catch_up(struct news *news, struct kernel_record birth)
{
    struct threads *threads = news->threads;
    int64_t attached = monotonic_now();
    int failure = attach(threads, birth.pid, birth.tid);

    if (failure && failure != ESRCH) {
        threads->shortfall = failure;
        return;
    }
    if (failure)
        add_record(news, (struct kernel_record){threads->now, .pid = birth.pid, .tid = birth.tid},
                   KERNEL_EXIT);
    else
        describe(news, vec_last(&threads->followed), birth.time, attached);
    /* One search serves all the threads that came and went in a pass. */
    if (!failure || birth.pid == birth.tid || birth.pid != news->searched)
        find_offspring(news, birth);
    news->searched = birth.pid;
    /* The children of one that is exiting pass to the collector at any moment. */
    if (birth.pid == birth.tid &&
        (failure || perf_ring_holds(&vec_last(&threads->followed)->rings[PERF_RECORDS], KERNEL_EXIT,
                                    birth.pid)))
        add_births(news, &birth, proc_children(getpid(), getpid()), true);
}

static void read_thread(const struct news *news, struct followed *thread, bool keep_samples)
{
    struct threads *threads = news->threads;
    kernel_records *records = news->records;
    size_t first = records->count;

    for (size_t role = 0; role < PERF_ROLE_COUNT; role++) {
        if (thread->rings[role].page)
            perf_ring_read(&thread->rings[role], threads->now, keep_samples, news->batch, records);
    }
    for (size_t i = first; i < records->count; i++) {
        const struct kernel_record *record = &records->items[i];

        if (record->kind == KERNEL_SWITCH)
            thread->is_runnable = record->state != THREAD_BLOCKED;
        else if (record->kind == KERNEL_FORK)
            set_known(threads, record->tid);
        thread->has_exited |= record->kind == KERNEL_EXIT;
    }
    if (records->count > first || thread->is_runnable)
        thread->last_active = threads->now;
}

static void tidy(const struct news *news, size_t first)
{
    struct threads *threads = news->threads;

    for (size_t i = first; i < news->records->count; i++) {
        if (news->records->items[i].kind == KERNEL_EXIT)
            map_take(&threads->known, (uint64_t)news->records->items[i].tid, 0);
    }
    for (size_t i = threads->followed.count; i--;) {
        struct followed *thread = &threads->followed.items[i];

        if (thread->has_exited) {
            release(threads, thread);
            *thread = threads->followed.items[--threads->followed.count];
        } else if (thread->is_runnable && !thread->rings[PERF_SAMPLES].page) {
            threads->shortfall = map(threads, thread, PERF_SAMPLES) ?: threads->shortfall;
        }
    }
}

static void read_rings(void *state, int64_t until, bool keep_samples, struct batch *batch,
                       kernel_records *records)
{
    struct threads *threads = state;
    struct news news = {threads, batch, records, 0};
    size_t first = records->count;

    threads->now = until;
    vec_each (thread, &threads->followed)
        read_thread(&news, thread, keep_samples);
    vec_each (birth, &threads->newborn)
        catch_up(&news, *birth);
    threads->newborn.count = 0;
    for (size_t i = first; i < records->count; i++) { /* which grows meanwhile */
        struct kernel_record record = records->items[i];

        if (record.kind == KERNEL_FORK && record.pid != record.tid &&
            until - record.time < LEAST_AGE)
            vec_push(&threads->newborn, record);
        else if (record.kind == KERNEL_FORK)
            catch_up(&news, record);
        else if (record.kind == KERNEL_LOST_OTHERS)
            find_offspring(&news, record);
    }
    tidy(&news, first);
    if (threads->shortfall && !threads->has_told) {
        add_record(&news, (struct kernel_record){until, .error = threads->shortfall},
                   KERNEL_UNFOLLOWED);
        threads->has_told = true;
    }
}

const struct perf_scheme perf_by_thread = {create, destroy, follow, set_sampling, read_rings};
