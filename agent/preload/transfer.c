#include "agent/preload/transfer.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

#include "agent/preload/descriptor.h"
#include "agent/preload/next.h"

enum {
    OUTSIDE_STREAM = MSG_OOB | MSG_ERRQUEUE,
};

void transfer_begin(struct transfer *transfer)
{
    next_ready();
    transfer->stream = descriptor_stream(transfer->fd);
    if (transfer->stream)
        transfer->life = transfer->stream->life;
}

/* A futex wait reads a word and nothing else, and every sandbox allows it. */
static bool page_is_readable(uintptr_t page)
{
    const unsigned unlikely_value = 0x9e3779b9;

    return syscall(SYS_futex, page, FUTEX_WAIT_PRIVATE, unlikely_value, &(struct timespec){0}) ==
               0 ||
           errno != EFAULT;
}

/* We read outgoing bytes before the kernel has vouched for them, and some programs pass bad
 * addresses to write() on purpose, to test them. That is done to pipes and files, so only a stream
 * that is not yet claimed pays for the full check. */
static bool is_readable(const struct transfer *transfer, const void *data, size_t size)
{
    uintptr_t start = (uintptr_t)data;

    if (!size)
        return true;
    if (start < TRANSFER_PAGE || start + size < start)
        return false;
    if (transfer->stream->tap)
        return true;
    for (uintptr_t page = start & -(uintptr_t)TRANSFER_PAGE; page < start + size;
         page += TRANSFER_PAGE) {
        if (!page_is_readable(page))
            return false;
    }
    return true;
}

static bool bytes_are_readable(const struct transfer *transfer)
{
    size_t wanted = transfer->stream->tap ? SIZE_MAX : TAP_HEAD_SIZE;

    for (size_t i = 0; i < transfer->vector_count && wanted; i++) {
        size_t size = transfer->vectors[i].iov_len < wanted ? transfer->vectors[i].iov_len : wanted;

        if (!is_readable(transfer, transfer->vectors[i].iov_base, size))
            return false;
        wanted -= size;
    }
    return true;
}

/* A call that is bound to fail, or whose bytes are not part of the stream, is not passed on. */
static void offer(struct transfer *transfer, const struct iovec *vectors, size_t count, int flags)
{
    transfer->vectors = vectors;
    transfer->vector_count = count;
    if (!(flags & OUTSIDE_STREAM) && bytes_are_readable(transfer))
        stream_offer(transfer);
}

static bool vectors_are_readable(const struct transfer *transfer, const struct iovec *vectors,
                                 size_t count)
{
    return count <= IOV_MAX && is_readable(transfer, vectors, count * sizeof(*vectors));
}

void transfer_write(struct transfer *transfer, const struct iovec *vector, int flags)
{
    int saved_errno = errno;

    transfer_begin(transfer);
    if (transfer->stream)
        offer(transfer, vector, 1, flags);
    errno = saved_errno;
}

void transfer_write_vectors(struct transfer *transfer, const struct iovec *vectors, size_t count)
{
    int saved_errno = errno;

    transfer_begin(transfer);
    if (transfer->stream && vectors_are_readable(transfer, vectors, count))
        offer(transfer, vectors, count, 0);
    errno = saved_errno;
}

void transfer_write_message(struct transfer *transfer, const struct msghdr *message, int flags)
{
    int saved_errno = errno;

    transfer_begin(transfer);
    if (transfer->stream && is_readable(transfer, message, sizeof(*message)) &&
        vectors_are_readable(transfer, message->msg_iov, message->msg_iovlen))
        offer(transfer, message->msg_iov, message->msg_iovlen, flags);
    errno = saved_errno;
}

ssize_t transfer_wrote(const struct transfer *transfer, ssize_t result)
{
    int saved_errno = errno;

    if (transfer->offered)
        stream_wrote(transfer, result > 0 ? (size_t)result : 0);
    else if (transfer->stream)
        stream_check_socket(transfer);
    errno = saved_errno;
    return result;
}

ssize_t transfer_read(struct transfer *transfer, const struct iovec *vectors, size_t count,
                      int flags, ssize_t result)
{
    int saved_errno = errno;

    if (!transfer->stream || flags & (MSG_PEEK | OUTSIDE_STREAM))
        return result;
    transfer->vectors = vectors;
    transfer->vector_count = count;
    if (result <= 0)
        stream_check_socket(transfer);
    else if (flags & MSG_TRUNC) /* TCP then discards the bytes and leaves the buffer as it was */
        stream_abandon(transfer->stream, "stopped following a connection read with MSG_TRUNC");
    else
        stream_read(transfer, (size_t)result);
    errno = saved_errno;
    return result;
}
