/* The kernel gives out ids in order, so the newest one tells which tasks are new. Now and then all
 * are listed, for those that this misses. */
#include "collector/capture/census.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "collector/capture/polls.h"
#include "lib/base/kernel_file.h"
#include "lib/base/proc_thread.h"

enum {
    MAX_NEWCOMERS = 1024,
    /* An id is given out a moment before /proc shows its task. */
    TRIES = 2,
    MAX_OUTSIDERS = 256,
    WHOLE_GROWTH = 8,
};

#define FIRST_WHOLE_INTERVAL (4 * MILLISECOND)
#define LONGEST_WHOLE_INTERVAL (2 * SECOND)
/* A crash reporter's helper traces the process that made it at once. */
#define SPARED_AFTER_FORK (20 * MILLISECOND)
/* By then a new process has begun its program. */
#define SETTLED (200 * MILLISECOND)
#define YOUNG (10 * SECOND)

struct sighted_task {
    struct proc_task task;
    int64_t born; /* just before this; or TIME_UNKNOWN */
};

void census_free(struct census *census)
{
    map_free(&census->listed);
    vec_free(&census->newcomers);
    vec_free(&census->sighted);
    vec_free(&census->outsiders);
}

static struct live_process *find_live(const struct census *census, pid_t pid)
{
    struct live_process *process = tasks_find_process(census->tasks, pid);

    return process && !process->gone ? process : NULL;
}

/* Whether no record may tell of its threads and children. */
static bool needs_census(const struct live_process *process)
{
    return process && process->entry.flags & (PROCESS_POLLED | PROCESS_ATTACHED);
}

static void read_state(struct census *census, struct live_thread *thread, int64_t time)
{
    struct proc_standing standing;

    if (!tasks_is_polled(thread->process) && proc_thread_standing(&thread->files, &standing)) {
        tasks_set_state(census->tasks, thread,
                        standing.is_runnable ? THREAD_RUNNING : THREAD_BLOCKED, time,
                        (uint16_t)(standing.cpu + 1));
    }
}

void census_read_states(struct census *census)
{
    vec_each (process, &census->tasks->processes) {
        vec_each (thread, &(*process)->threads) {
            if (census->perf && needs_census(*process) && (*thread)->state == THREAD_UNKNOWN &&
                (*thread)->entry.end == TIME_UNKNOWN)
                read_state(census, *thread, census->tasks->feed->now.time);
        }
    }
}

/* The state is dated before the events begin and read after, so no switch falls between. */
static void follow(struct census *census, struct live_thread *thread, const struct proc_task *task)
{
    struct tasks *tasks = census->tasks;
    int64_t time = feed_time(tasks->feed);

    thread->ids.own_tid = task->own_tid;
    tasks_name_thread(tasks, thread, strtab_intern(&tasks->feed->strings, task->name), false);
    if (!census->perf || tasks_is_polled(thread->process))
        return;

    int failure = perf_events_follow(census->perf, task->pid, task->tid);

    if (!failure)
        read_state(census, thread, time);
    else if (failure == ESRCH)
        tasks_set_thread_end(tasks, thread, time);
    else if (polls_are_possible())
        tasks_poll(tasks, thread->process);
}

static void note_birth(struct census *census, struct live_thread *thread,
                       const struct sighted_task *sighted, const struct live_process *maker)
{
    thread->polled.is_newborn &= sighted->born != TIME_UNKNOWN;
    if (sighted->born != TIME_UNKNOWN && maker)
        tasks_infer_creator(census->tasks, thread, maker);
}

static bool is_known(const struct census *census, const struct live_process *process, pid_t tid)
{
    return map_get(&census->tasks->by_tid, process->id, (uint64_t)tid);
}

static void add_thread(struct census *census, struct live_process *process,
                       const struct sighted_task *sighted)
{
    if (sighted->task.is_dead || is_known(census, process, sighted->task.tid))
        return;

    struct live_thread *thread = tasks_add_thread(census->tasks, process, sighted->task.tid,
                                                  MAX(sighted->born, process->entry.start));

    follow(census, thread, &sighted->task);
    note_birth(census, thread, sighted, process);
}

static void sight_threads(struct census *census, const struct live_process *process)
{
    pid_vec tids = proc_threads(process->entry.pid);
    struct sighted_task sighted = {.born = TIME_UNKNOWN};

    vec_each (tid, &tids) {
        if (!is_known(census, process, *tid) && proc_task_read(*tid, &sighted.task))
            vec_push(&census->sighted, sighted);
    }
    vec_free(&tids);
}

/* Its mappings come before its name, which they may show to be private. */
static struct live_process *add_process(struct census *census, const struct sighted_task *sighted)
{
    struct tasks *tasks = census->tasks;
    const struct proc_task *task = &sighted->task;
    struct live_process *parent = find_live(census, task->parent);
    int64_t start = sighted->born != TIME_UNKNOWN ? sighted->born
                    : census->strangers           ? tasks->feed->now.time
                                                  : 0;
    struct live_process *process = tasks_add_process(tasks, task->pid, parent, start);

    feed_add(tasks->feed, ITEM_READ_MAPS, process->id, feed_time(tasks->feed));
    tasks_name_process(tasks, process, strtab_intern(&tasks->feed->strings, task->name), false);
    follow(census, process->threads.items[0], task);
    note_birth(census, process->threads.items[0], sighted, parent);
    return process;
}

struct live_process *census_add(struct census *census, const struct proc_task *task)
{
    struct live_process *process = add_process(census, &(struct sighted_task){*task, TIME_UNKNOWN});
    size_t first = census->sighted.count;

    sight_threads(census, process);
    for (size_t i = first; i < census->sighted.count; i++)
        add_thread(census, process, &census->sighted.items[i]);
    census->sighted.count = first;
    /* What it started meanwhile may have no perf events. */
    census->whole_interval = FIRST_WHOLE_INTERVAL;
    census->whole_due = feed_time(census->tasks->feed) + FIRST_WHOLE_INTERVAL;
    return process;
}

/* The children that a peer had already are no part of the program. */
static bool is_descendant(const struct census *census, const struct sighted_task *sighted)
{
    const struct proc_task *task = &sighted->task;
    const struct live_process *parent = find_live(census, task->parent);

    if (task->pid == getpid() || task->is_dead)
        return false;
    if (task->parent != getpid())
        return needs_census(parent) && !(parent->is_peer && sighted->born == TIME_UNKNOWN);
    if (!census->strangers || census->perf)
        return false;
    vec_each (stranger, census->strangers) {
        if (stranger->pid == task->pid)
            return false;
    }
    return true;
}

struct listing {
    struct census *census;
    struct map pids;
};

/* One that was no descendant last time has not become one. */
static void sight_process(void *context, pid_t pid)
{
    struct listing *listing = context;
    struct census *census = listing->census;
    struct sighted_task sighted = {.born = TIME_UNKNOWN};

    map_put(&listing->pids, (uint64_t)pid, 0, true);
    if (!map_get(&census->listed, (uint64_t)pid, 0) && !find_live(census, pid) &&
        proc_task_read(pid, &sighted.task))
        vec_push(&census->sighted, sighted);
}

static void sight_processes(struct census *census)
{
    struct listing listing = {.census = census};

    proc_each_process(sight_process, &listing);
    map_free(&census->listed);
    census->listed = listing.pids;
}

static void take_newborn_process(struct census *census, const struct sighted_task *sighted)
{
    struct live_process *parent = find_live(census, sighted->task.parent);
    int64_t now = census->tasks->feed->now.time;

    if (parent)
        parent->polled.spared_until = MAX(parent->polled.spared_until, now + SPARED_AFTER_FORK);
    if (census->outsiders.count == MAX_OUTSIDERS)
        vec_remove(&census->outsiders, 0);
    vec_push(&census->outsiders, (struct newcomer){sighted->task.pid, now, 0});
}

/* Returns whether it has added a process. */
static bool take(struct census *census, struct sighted_task sighted)
{
    struct live_process *process = find_live(census, sighted.task.pid);

    if (sighted.task.tid != sighted.task.pid) {
        if (needs_census(process))
            add_thread(census, process, &sighted);
        return false;
    }
    if (process || !is_descendant(census, &sighted))
        return false;
    if (sighted.born == TIME_UNKNOWN)
        census_add(census, &sighted.task);
    else
        add_process(census, &sighted);
    return true;
}

void census_take(struct census *census)
{
    vec_each (sighted, &census->sighted) {
        if (sighted->born != TIME_UNKNOWN && sighted->task.tid == sighted->task.pid)
            take_newborn_process(census, sighted);
    }
    /* A child may have a lower pid than its parent. */
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (size_t i = 0; i < census->sighted.count; i++)
            has_grown |= take(census, census->sighted.items[i]);
    }
    census->sighted.count = 0;
}

void census_add_descendants(struct census *census)
{
    census->newest = proc_newest_id();
    sight_processes(census);
    census_take(census);
}

static void list_newcomers(struct census *census, int64_t now)
{
    pid_t newest = proc_newest_id();
    size_t kept = 0;

    if (newest < census->newest || newest - census->newest > MAX_NEWCOMERS) {
        census->whole_due = now;
        census->newest = newest;
    }
    while (census->newest < newest)
        vec_push(&census->newcomers, (struct newcomer){++census->newest, now, 0});
    vec_each (newcomer, &census->newcomers) {
        struct sighted_task sighted = {.born = newcomer->time};

        if (proc_task_read(newcomer->id, &sighted.task))
            vec_push(&census->sighted, sighted);
        else if (++newcomer->tries < TRIES)
            census->newcomers.items[kept++] = *newcomer;
    }
    census->newcomers.count = kept;
}

void census_list(struct census *census)
{
    struct tasks *tasks = census->tasks;
    int64_t now = feed_time(tasks->feed);

    if (tasks->has_polled)
        list_newcomers(census, now);
    if (now < census->whole_due)
        return;
    vec_each (process, &tasks->processes) {
        if (needs_census(*process) && !(*process)->gone)
            sight_threads(census, *process);
    }
    sight_processes(census);
    census->whole_interval =
        MIN(census->whole_interval * WHOLE_GROWTH ?: INT64_MAX, LONGEST_WHOLE_INTERVAL);
    census->whole_due = now + census->whole_interval;
}

static bool has_argument(pid_t pid, pid_t wanted)
{
    struct kernel_lines words;
    bool found = false;

    kernel_lines_open(&words, '\0', "/proc/%d/cmdline", pid);
    for (const char *word; !found && (word = kernel_lines_next(&words));) {
        const char *digits = word + strlen(word);

        while (digits > word && isdigit((unsigned char)digits[-1]))
            digits--;
        found = strtol(digits, NULL, 10) == wanted;
    }
    kernel_lines_close(&words);
    return found;
}

/* A browser's children are told its pid too. */
static bool runs_same_program(pid_t pid, pid_t other)
{
    char first[PATH_MAX];
    char second[PATH_MAX];

    return kernel_file_link(first, sizeof(first), "/proc/%d/exe", pid) &&
           kernel_file_link(second, sizeof(second), "/proc/%d/exe", other) &&
           strcmp(first, second) == 0;
}

bool census_has_debugger_for(struct census *census, const struct live_process *process)
{
    int64_t now = census->tasks->feed->now.time;
    bool found = false;
    size_t kept = 0;

    vec_each (outsider, &census->outsiders) {
        bool is_settled = now - outsider->time >= SETTLED;

        if (now - outsider->time >= YOUNG || (kill(outsider->id, 0) != 0 && errno == ESRCH))
            continue;
        if (!is_settled || outsider->tries != (int)process->id)
            found |= has_argument(outsider->id, process->entry.pid) &&
                     !runs_same_program(outsider->id, process->entry.pid);
        outsider->tries = is_settled ? (int)process->id : 0;
        census->outsiders.items[kept++] = *outsider;
    }
    census->outsiders.count = kept;
    return found;
}
