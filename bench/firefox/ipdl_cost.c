/* Prints the CPU time, in nanoseconds, that recording adds to one message: first in the hooks, from
 * its send to the end of its handler, and then on the wire, for its write and its read. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>

#include "mock_channel.h"

enum {
    BATCHES = 101,
    BATCH = 1000,
};

struct connection {
    struct mock_channel writer;
    int reader;
    __typeof__(sendmsg) *send;
    __typeof__(recvmsg) *receive;
};

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static bool do_nothing(struct mock_channel *channel, struct mock_message *message)
{
    return channel && message;
}

/* The mock's own few instructions are counted against the hooks. */
static double time_hooks(struct mock_channel *channel)
{
    double start = now();

    for (size_t i = 0; i < BATCH; i++) {
        struct mock_header header = {.type = MOCK_TELL, .flags = MOCK_ASYNC_FLAGS};
        struct mock_message message = {.header = &header};

        mock_send(channel, &message, do_nothing);
        mock_dispatch(channel, &message, do_nothing);
    }
    return (now() - start) / BATCH;
}

static void pass(struct connection *connection, struct mock_header header)
{
    uint8_t bytes[4096];
    struct iovec part = {bytes, mock_encode(&connection->writer, header, bytes)};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    ssize_t size = (ssize_t)part.iov_len;

    /* Gecko reads until there is nothing more. */
    if (connection->send(connection->writer.fd, &message, 0) != size ||
        connection->receive(connection->reader, &message, 0) != size ||
        connection->receive(connection->reader, &message, MSG_DONTWAIT) != -1)
        abort();
}

/* `library` is where to look for the functions: libc's own go round the tap. */
static struct connection connect_pair(void *library)
{
    struct connection connection;
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, fds) != 0)
        abort();
    connection = (struct connection){mock_open(fds[0], true, 1), fds[1], dlsym(library, "sendmsg"),
                                     dlsym(library, "recvmsg")};
    pass(&connection,
         (struct mock_header){.payload_size = 4, .type = 0xffff, .routing = INT64_MIN});
    return connection;
}

static double time_wire(struct connection *connection)
{
    double start = now();

    for (int64_t i = 1; i <= BATCH; i++)
        pass(connection, (struct mock_header){.payload_size = 100, .type = MOCK_TELL, .seqno = i});
    return (now() - start) / BATCH;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
    qsort(values, BATCHES, sizeof(*values), compare);
    return values[BATCHES / 2];
}

int main(void)
{
    struct mock_channel local = mock_open(-1, true, 2);
    struct connection tapped = connect_pair(RTLD_DEFAULT);
    struct connection bare = connect_pair(dlopen("libc.so.6", RTLD_NOW));
    double hooks[BATCHES];
    double wire[BATCHES];

    for (size_t i = 0; i < BATCHES; i++) {
        hooks[i] = time_hooks(&local);
        wire[i] = time_wire(&tapped) - time_wire(&bare);
    }
    printf("%.1f %.1f\n", median(hooks), median(wire));
    return 0;
}
