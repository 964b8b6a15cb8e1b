#include "lib/base/proc_thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/kernel_file.h"

/* Numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_FLAGS = 9,
    STAT_CPU = 39,
};

enum {
    FLAG_ONLY_FORKED = 0x40, /* the kernel's PF_FORKNOEXEC */
};

enum thread_file {
    FILE_SYSCALL,
    FILE_SCHEDSTAT,
    FILE_STAT,
};

void proc_thread_close(struct proc_thread *thread)
{
    for (size_t i = 0; i < PROC_THREAD_FILES; i++) {
        if (thread->fds[i])
            close(thread->fds[i] - 1);
        thread->fds[i] = 0;
    }
}

static int open_file(const struct proc_thread *thread, enum thread_file file)
{
    static const char *const names[PROC_THREAD_FILES] = {"syscall", "schedstat", "stat"};
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", thread->pid, thread->tid, names[file]);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Returns 0 or an errno. */
static int read_file(struct proc_thread *thread, enum thread_file file, char *text, size_t capacity)
{
    bool was_kept = thread->fds[file];
    int fd = was_kept ? thread->fds[file] - 1 : open_file(thread, file);

    if (fd < 0)
        return errno;

    ssize_t size = pread(fd, text, capacity - 1, 0);
    int failure = size > 0 ? 0 : size ? errno : ESRCH;
    bool keeps = !failure && thread->keeps_files && (was_kept || proc_can_spare_descriptor(fd));

    text[MAX(size, 0)] = '\0';
    thread->fds[file] = keeps ? fd + 1 : 0;
    if (!keeps)
        close(fd);
    return failure;
}

/* "NUMBER ARGUMENT... SP PC", "-1 SP PC" outside a system call, or "running". */
int proc_thread_call(struct proc_thread *thread, struct proc_call *call)
{
    char text[256];
    char *at;
    int failure = read_file(thread, FILE_SYSCALL, text, sizeof(text));

    if (failure)
        return failure;
    *call = (struct proc_call){.number = strtol(text, &at, 10)};
    if (at == text)
        return EAGAIN;
    for (size_t i = 0; call->number >= 0 && i < PROC_CALL_ARGUMENTS; i++)
        call->arguments[i] = strtoull(at, &at, 16);
    call->stack_pointer = strtoull(at, &at, 16);
    call->program_counter = strtoull(at, &at, 16);
    return call->stack_pointer && call->program_counter ? 0 : EAGAIN;
}

int proc_thread_times(struct proc_thread *thread, struct proc_times *times)
{
    char text[96];
    char *at = text;
    int failure = read_file(thread, FILE_SCHEDSTAT, text, sizeof(text));

    if (failure)
        return failure;
    times->ran = strtoll(at, &at, 10);
    times->waited = strtoll(at, &at, 10);
    times->turns = strtoll(at, &at, 10);
    return 0;
}

/* glibc keeps its list of robust mutexes in the thread's descriptor, which lies above the stack. */
uint64_t proc_thread_stack_end(const struct proc_thread *thread)
{
    uint64_t list = 0;
    size_t size;

    if (thread->tid != thread->pid)
        syscall(SYS_get_robust_list, thread->tid, &list, &size);
    return list;
}

bool proc_thread_standing(struct proc_thread *thread, struct proc_standing *standing)
{
    char text[1024];

    if (read_file(thread, FILE_STAT, text, sizeof(text)))
        return false;

    /* The name, which is the second field, may hold anything. */
    const char *name = strchr(text, '(');
    const char *at = strrchr(text, ')');

    if (!name || !at)
        return false;
    snprintf(standing->name, sizeof(standing->name), "%.*s", (int)(at - name - 1), name + 1);
    for (int field = STAT_STATE; at && (at = strchr(at, ' ')); field++) {
        at++;
        if (field == STAT_STATE) {
            standing->is_runnable = *at == 'R';
            standing->is_stopped = *at == 'T' || *at == 't';
        }
        if (field == STAT_FLAGS)
            standing->has_called_exec = !(strtoul(at, NULL, 10) & FLAG_ONLY_FORKED);
        if (field == STAT_CPU) {
            standing->cpu = (int)strtol(at, NULL, 10);
            return true;
        }
    }
    return false;
}

/* These two calls take a tenth of the time that /proc does. */
bool proc_thread_priority(const struct proc_thread *thread, struct proc_priority *priority)
{
    long weight = syscall(SYS_getpriority, PRIO_PROCESS, thread->tid);
    long policy = syscall(SYS_sched_getscheduler, thread->tid);

    *priority = (struct proc_priority){NZERO - (int)weight, (int)policy & ~SCHED_RESET_ON_FORK};
    return weight > 0 && policy >= 0;
}

pid_vec proc_threads(pid_t pid)
{
    char *path = memory_format("/proc/%d/task", pid);
    DIR *folder = opendir(path);
    pid_vec tids = {0};

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (entry->d_name[0] != '.')
            vec_push(&tids, (pid_t)strtol(entry->d_name, NULL, 10));
    }
    if (folder)
        closedir(folder);
    free(path);
    return tids;
}

pid_vec proc_children(pid_t pid, pid_t tid)
{
    struct kernel_lines words;
    pid_vec pids = {0};

    kernel_lines_open(&words, ' ', "/proc/%d/task/%d/children", pid, tid);
    for (const char *word; (word = kernel_lines_next(&words));)
        vec_push(&pids, (pid_t)strtol(word, NULL, 10));
    kernel_lines_close(&words);
    return pids;
}
