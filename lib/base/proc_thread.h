/* What /proc says of one thread's place with the scheduler. Each fails if the thread is gone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/proc.h"

enum {
    PROC_CALL_ARGUMENTS = 6,
    PROC_THREAD_FILES = 3,
};

/* Set the first two or three; the rest starts zeroed. */
struct proc_thread {
    pid_t pid;
    pid_t tid;
    /* To open a file costs more than to read it. With this they stay open until
     * proc_thread_close(), as long as descriptors are plentiful. */
    bool keeps_files;
    int fds[PROC_THREAD_FILES]; /* plus one */
};

void proc_thread_close(struct proc_thread *thread);

/* The system call that a thread is blocked in. */
struct proc_call {
    long number; /* the kernel's; negative outside a call, and then there are no arguments */
    uint64_t arguments[PROC_CALL_ARGUMENTS];
    uint64_t stack_pointer;
    uint64_t program_counter;
};

/* Returns 0 or an errno: EAGAIN if the thread can run, EPERM or EACCES if it may not be traced. */
int proc_thread_call(struct proc_thread *thread, struct proc_call *call);

/* Since a thread's start, in nanoseconds. A kernel that does not count gives zeros. */
struct proc_times {
    int64_t ran;    /* grows when it leaves a CPU, and at each tick while it is on one */
    int64_t waited; /* for a CPU; grows when it gets one */
    int64_t turns;
};

/* Returns 0 or an errno. */
int proc_thread_times(struct proc_thread *thread, struct proc_times *times);

struct proc_standing {
    char name[PROC_NAME_SIZE];
    bool is_runnable;     /* on a CPU, or waiting for one */
    bool is_stopped;      /* by a signal or a debugger */
    bool has_called_exec; /* since it was born */
    int cpu;              /* the last that it was on */
};

bool proc_thread_standing(struct proc_thread *thread, struct proc_standing *standing);

struct proc_priority {
    int nice;
    int policy; /* SCHED_OTHER and so on */
};

bool proc_thread_priority(const struct proc_thread *thread, struct proc_priority *priority);

/* An address just above the stack that libc made for the thread, or 0. */
uint64_t proc_thread_stack_end(const struct proc_thread *thread);

typedef VEC(pid_t) pid_vec;

/* The threads of a process, and the children of one thread, which not every kernel tells. Free
 * them. */
pid_vec proc_threads(pid_t pid);
pid_vec proc_children(pid_t pid, pid_t tid);
