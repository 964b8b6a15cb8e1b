/* The processes and threads that are alive, as the draining thread knows them. Every change to one
 * is passed on to the catalog. Names are ids in the feed's strings. */
#pragma once

#include "collector/capture/agentless.h"
#include "collector/capture/feed.h"
#include "collector/capture/perf_events.h"
#include "collector/capture/polled.h"
#include "collector/capture/tracer.h"

/* Between two passes of the draining thread; see tasks_hurry(). */
#define HURRIED_PASS MILLISECOND
#define UNHURRIED_PASS (4 * MILLISECOND)
#define HURRY_SPAN (100 * MILLISECOND)
/* CPU time between two sleeps that is sure to be sampled. */
#define LONG_RUN SAMPLE_INTERVAL

struct open_window {
    uint64_t channel;
    uint64_t id;
    uint64_t start_ticks;
    int64_t start;
    int64_t triggered; /* when a trigger last fired for it, or 0 */
    uint32_t name;
    uint8_t kind; /* of the event that opened it */
    uint8_t framework;
    bool inferred;
    bool has_stack; /* from its tap */
};

/* What looks.c has seen of a thread. Times are 0 for never. */
struct thread_look {
    int64_t noticed; /* the start of its last stretch off the CPU that was long enough for a look */
    int64_t next_age;         /* of that stretch, for the next look */
    int64_t reported;         /* the end of the last such wait that its agent told of */
    unsigned reported_streak; /* how many in a row it did */
    int64_t brief_end; /* of a wait that an unhurried pass may miss, until it is accounted for */
    int64_t last_brief_end;
    int64_t stop_read;
    int64_t priority_read;
    int64_t priority_stated;
    struct proc_priority priority;
    bool awaits_delay;  /* to be read again once that stretch is over */
    bool reports_polls; /* through its agent */
    struct proc_call call;
    int64_t call_pass; /* the time of the pass that read that */
};

struct live_thread {
    struct traced_thread ids;
    struct thread entry;
    struct live_process *process;
    bool named;  /* by the program, which the kernel's name does not override */
    bool speaks; /* it has, or had, a ring */
    bool traced; /* the tracer has heard of it, and not yet of its end */
    bool is_restless;
    bool sent_stack; /* for the call that it is about to begin */
    int64_t last_event;
    VEC(struct open_window) windows;

    enum thread_state state;
    int64_t state_since;
    int64_t ran;        /* in the turns on a CPU that have ended since it last slept */
    int64_t stack_time; /* when its stack was last read from outside */
    uint64_t stack_end; /* 0 if it has not been asked for */
    struct proc_thread files;
    struct thread_look look;
    struct polled_thread polled;
};

/* A program that a process began. */
struct program {
    int64_t start;
    uint32_t name;
    bool greeted; /* an agent spoke from it */
    struct silence silence;
};

struct live_process {
    uint32_t id;
    struct process entry;
    VEC(struct live_thread *) threads;
    VEC(struct program) programs;
    size_t running_threads;
    int64_t last_sleep;  /* the latest start of a sleep from which one of them has woken */
    struct agent *agent; /* its agent, or NULL */
    bool gone;           /* its pid is free, or another's */
    bool unreadable;     /* the kernel will not show its stacks */
    bool is_peer;        /* it is followed only because the program waits for it */
    struct polled_process polled;
};

/* The turns on a CPU that have ended so far. */
struct turns {
    int64_t count;
    int64_t time;
    int64_t last_long; /* the end of the last that was part of a LONG_RUN */
};

struct tasks {
    struct feed *feed;
    const struct tracer *tracer; /* or NULL */
    void *tracer_state;
    bool kernel_reports;   /* perf events tell of every task; otherwise /proc is asked */
    bool has_polled;       /* some process is, or was */
    uint32_t common_flags; /* of every process */
    VEC(struct live_process *) processes;
    VEC(struct live_thread *) restless; /* those that may need a look; most threads only sleep */
    int64_t hurried_until;
    int wait_credit; /* recent waits that were not brief and unreported, less those that were */
    struct turns turns;
    struct map by_pid;
    struct map by_tid;
    struct agentless agentless;
    uint32_t process_count;
    uint32_t thread_count;
    uint64_t samples;
    uint16_t unplaced_threads;
};

void tasks_free(struct tasks *tasks);

struct live_process *tasks_find_process(const struct tasks *tasks, pid_t pid);

/* Starts a life of `pid`, ending any earlier one. `parent` may be NULL. */
struct live_process *tasks_add_process(struct tasks *tasks, pid_t pid, struct live_process *parent,
                                       int64_t time);

/* Starts a life of `tid`, ending any earlier one. */
struct live_thread *tasks_add_thread(struct tasks *tasks, struct live_process *process, pid_t tid,
                                     int64_t time);

/* Finds a thread, or adds one that was not announced. */
struct live_thread *tasks_thread(struct tasks *tasks, struct live_process *process, pid_t tid,
                                 int64_t time);

/* Without the kernel's word, the creator is known only if its process has one other thread. */
void tasks_infer_creator(struct tasks *tasks, const struct live_thread *thread,
                         const struct live_process *maker);

/* The tid of a thread that knows itself as `own_tid` in a pid namespace and was alive at `time`. If
 * it cannot be told, a number that no real thread has. */
pid_t tasks_translate_tid(struct tasks *tasks, struct live_process *process, pid_t own_tid,
                          int64_t time);

void tasks_begin_program(struct tasks *tasks, struct live_process *process, const char *name,
                         int64_t time);

/* An agent spoke from the program that the process ran at `time`. */
void tasks_note_agent(struct tasks *tasks, struct live_process *process, int64_t time);

/* A name `by_program` is never replaced by one from the kernel. */
void tasks_name_process(struct tasks *tasks, struct live_process *process, uint32_t name,
                        bool by_program);
void tasks_name_thread(struct tasks *tasks, struct live_thread *thread, uint32_t name,
                       bool by_program);

/* From now on /proc stands in for perf events, in the process and in those that it starts. */
void tasks_poll(struct tasks *tasks, struct live_process *process);

static inline bool tasks_is_polled(const struct live_process *process)
{
    return process->entry.flags & PROCESS_POLLED;
}

/* Something may have happened to the thread that is worth a look. */
static inline void tasks_stir(struct tasks *tasks, struct live_thread *thread)
{
    if (!thread->is_restless)
        vec_push(&tasks->restless, thread);
    thread->is_restless = true;
}

/* Something was seen that only frequent passes see well, and more of its kind may follow. */
void tasks_hurry(struct tasks *tasks);

/* For the next pass only. */
void tasks_hurry_once(struct tasks *tasks);

/* A brief wait was seen only from outside. Passes hurry unless such waits are rare among all. */
void tasks_note_unreported_wait(struct tasks *tasks, const struct live_thread *thread);

/* Hurries if the thread has slept briefly in its innermost window, where a stack is wanted. */
static inline void tasks_hurry_for_window(struct tasks *tasks, const struct live_thread *thread)
{
    if (thread->windows.count && !vec_last(&thread->windows)->has_stack &&
        vec_last(&thread->windows)->start < thread->look.last_brief_end)
        tasks->hurried_until = MAX(tasks->hurried_until, thread->look.last_brief_end + HURRY_SPAN);
}

/* After a gap in what the kernel told. */
void tasks_forget_states(struct tasks *tasks, struct live_process *process);

/* `cpu` is numbered from 1, or 0. */
void tasks_set_state(struct tasks *tasks, struct live_thread *thread, enum thread_state state,
                     int64_t time, uint16_t cpu);

/* With TIME_UNKNOWN, the thread turns out to be alive. */
void tasks_set_thread_end(struct tasks *tasks, struct live_thread *thread, int64_t time);
void tasks_end_process(struct tasks *tasks, struct live_process *process, int64_t time);

/* Each frees the one at `index`, and moves the last into its place. Removing a process reports the
 * programs in it that had no agent. */
void tasks_remove_thread(struct tasks *tasks, struct live_process *process, size_t index);
void tasks_remove_process(struct tasks *tasks, size_t index);

/* Passes on a copy of a thread's stack, which the feed's batch holds. */
void tasks_add_stack(struct tasks *tasks, const struct live_thread *thread, struct stack_copy *copy,
                     struct sample sample);

/* Applies one of the kernel's records, whose time is already the recording's. */
void tasks_take_record(struct tasks *tasks, const struct kernel_record *record);
