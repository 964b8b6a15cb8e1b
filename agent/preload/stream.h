/* Streams: what is known of each open socket, from its first byte until no tap wants it.
 *
 * Streams lie in a fixed pool, so a thread that comes back from a long read after another has
 * closed the descriptor touches valid memory, and finds from `life` that its stream is gone. */
#pragma once

#include <stdatomic.h>
#include <sys/uio.h>

#include "agent/preload/readable.h"
#include "agent/preload/tap.h"

enum {
    STREAM_CAPACITY = 16384,
    STREAM_SAMPLE_SIZE = 32,
};

struct stream {
    struct tap_stream shown;
    uint8_t heads[TAP_DIRECTIONS][TAP_HEAD_SIZE];
    uint64_t refusals; /* a bit for each tap */

    /* How the bytes begin that the tap has seen but the kernel did not take, and their number. */
    uint8_t sample[STREAM_SAMPLE_SIZE];
    size_t sample_size;
    uint64_t unwritten;

    const struct tap *tap; /* NULL until one claims it */
    uint64_t offsets[TAP_DIRECTIONS];
    bool is_foreign; /* it was not seen to be made, so it may have carried bytes before */
    bool brought_descriptors;

    /* The fields from here on outlast a life. */
    atomic_bool finished; /* no tap wants it, or wants it any more */
    bool changing;        /* under the lock: still set in a child that was forked meanwhile */
    atomic_uint life;
    atomic_uint references; /* 0 in a free stream */
};

/* One call of the host's that moves bytes. */
struct transfer {
    struct stream *stream;
    unsigned life;
    int fd;
    uintptr_t site;
    const struct iovec *vectors;
    size_t vector_count;
    size_t offered;
    bool is_known; /* the stream has been offered the bytes of this write */
};

extern __attribute__((visibility("hidden"))) struct stream stream_pool[STREAM_CAPACITY];

bool stream_start(void);

/* A new stream with one reference, or NULL if the pool is full. */
struct stream *stream_open(int fd, bool is_foreign);

/* Each adds a reference, or returns NULL. The second finds the claimed stream that `fd` is. */
struct stream *stream_share(struct stream *stream);
struct stream *stream_find(int fd);

void stream_release(struct stream *stream);

/* Stops following the stream, from anywhere. A claimed one is counted, with the reason. */
void stream_abandon(struct stream *stream, const char *reason);

/* Addresses are tested on pipes and files, so only a claimed stream trusts an earlier answer. */
static inline bool stream_can_read(const struct stream *stream, const void *data, size_t size)
{
    return (stream->tap && stream->tap->trusts_addresses) || readable(data, size, stream->tap);
}

/* Before a write, after it, and after a read. An offer fails if the bytes cannot be read. */
bool stream_offer(const struct transfer *transfer);
void stream_wrote(const struct transfer *transfer, size_t size);
void stream_read(const struct transfer *transfer, size_t size);

/* Finishes an unclaimed stream if its descriptor is no socket. It asks the kernel only once. */
void stream_check_socket(const struct transfer *transfer);
