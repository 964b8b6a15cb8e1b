/* Prints, for several functions, the nanoseconds that the preload adds to a call on a descriptor
 * that no tap wants. Batches through the preload alternate with batches straight into libc. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    BATCH = 500,
    ROUNDS = 1001,
};

static int null;
static int ends[2];
static char byte;
static size_t control_size;

static void call_write(void *function)
{
    ((__typeof__(write) *)function)(null, &byte, 1);
}

static void call_read(void *function)
{
    ((__typeof__(read) *)function)(null, &byte, 1);
}

static void call_recvmsg(void *function)
{
    struct cmsghdr control[2];
    struct msghdr message = {
        .msg_iov = &(struct iovec){&byte, 1},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = control_size,
    };

    ((__typeof__(recvmsg) *)function)(ends[0], &message, MSG_PEEK);
}

static double time_batch(void (*call)(void *), void *function)
{
    struct timespec start;
    struct timespec end;

    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < BATCH; i++)
        call(function);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / BATCH;
}

static int compare(const void *a, const void *b)
{
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static void measure(const char *name, void (*call)(void *))
{
    void *bare = dlsym(dlopen("libc.so.6", RTLD_NOW), name);
    void *preloaded = dlsym(RTLD_DEFAULT, name);
    double added[ROUNDS];

    if (bare == preloaded)
        exit(1);
    for (int i = 0; i < ROUNDS; i++) {
        double base = time_batch(call, bare);

        added[i] = time_batch(call, preloaded) - base;
    }
    qsort(added, ROUNDS, sizeof(*added), compare);
    printf("%s()%s\t%f\n", name, control_size ? " with room for descriptors" : "",
           added[ROUNDS / 2]);
}

int main(void)
{
    char text[128];

    /* The taps judge a socket by its first bytes. One byte stays behind to be peeked at. */
    memset(text, '?', sizeof(text));
    null = open("/dev/null", O_RDWR);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 || write(ends[1], text, sizeof(text)) < 0 ||
        read(ends[0], text, sizeof(text) - 1) < 0)
        return 1;
    measure("write", call_write);
    measure("read", call_read);
    measure("recvmsg", call_recvmsg);
    control_size = CMSG_SPACE(sizeof(int));
    measure("recvmsg", call_recvmsg);
    return 0;
}
