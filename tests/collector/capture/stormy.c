/* Makes quick calls to a child for a while, and then one whose handler is busy. */
#include <ipcprof.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define STORM_SECONDS 0.4
#define BUSY_SECONDS 0.06

struct request {
    uint64_t id;
    uint64_t is_slow;
};

static double seconds_of(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static __attribute__((noinline)) void crunch(void)
{
    double end = seconds_of(CLOCK_THREAD_CPUTIME_ID) + BUSY_SECONDS;

    while (seconds_of(CLOCK_THREAD_CPUTIME_ID) < end) {
        for (volatile int i = 0; i < 100000; i++)
            continue;
    }
}

static ipcprof_name name_of(struct request request)
{
    return ipcprof_intern(request.is_slow ? "Slow" : "Quick");
}

static int serve(int fd)
{
    struct request request;

    while (read(fd, &request, sizeof(request)) > 0) {
        ipcprof_handle_begin(1, request.id, name_of(request));
        if (request.is_slow)
            crunch();
        ipcprof_reply(1, request.id, 1, 0);
        ipcprof_handle_end(1, request.id);
        if (write(fd, &request, sizeof(request)) < 0)
            return 1;
    }
    return 0;
}

static bool call(int fd, struct request request)
{
    ipcprof_call_begin(1, request.id, name_of(request), 1);

    bool is_answered =
        write(fd, &request, sizeof(request)) > 0 && read(fd, &request, sizeof(request)) > 0;

    ipcprof_call_end(1, request.id, 0);
    return is_answered;
}

int main(void)
{
    double end = seconds_of(CLOCK_MONOTONIC) + STORM_SECONDS;
    uint64_t id = 0;
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds) != 0)
        return 1;

    bool is_child = fork() == 0;

    close(fds[is_child]);
    if (is_child)
        return serve(fds[0]);
    while (seconds_of(CLOCK_MONOTONIC) < end && call(fds[1], (struct request){id++, false}))
        continue;
    return !call(fds[1], (struct request){id, true}) || close(fds[1]) != 0 || wait(NULL) < 0;
}
