/* The libc functions that move bytes. Each jumps straight on for a descriptor that no tap wants;
 * the rest is in a function of its own so that this path needs no stack frame. */
#undef _FORTIFY_SOURCE /* which would define some of these itself */

#include "agent/preload/descriptor.h"
#include "agent/preload/next.h"
#include "agent/preload/transfer.h"

#define SITE ((uintptr_t)__builtin_return_address(0))

/* Defines `name`, which does `before` and `after` around the real call. They see its parameters,
 * `transfer`, and `result`. Where the compiler makes no tail call, the site is this library's. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define INTERPOSE(name, parameters, arguments, before, after)         \
    __attribute__((noinline)) static ssize_t tapped_##name parameters \
    {                                                                 \
        struct transfer transfer = {.fd = fd, .site = SITE};          \
        before;                                                       \
        ssize_t result = next.name arguments;                         \
        return after;                                                 \
    }                                                                 \
                                                                      \
    EXPORTED ssize_t name parameters                                  \
    {                                                                 \
        if (descriptor_is_ignored(fd))                                \
            return next.name arguments;                               \
        return tapped_##name arguments;                               \
    }

#define READER(name, parameters, arguments, flags)                    \
    INTERPOSE(name, parameters, arguments, transfer_begin(&transfer), \
              transfer_read(&transfer, &(struct iovec){buffer, size}, 1, flags, result))

#define WRITER(name, parameters, arguments, flags)                          \
    INTERPOSE(name, parameters, arguments,                                  \
              struct iovec vector = ((struct iovec){(void *)buffer, size}); \
              transfer_write(&transfer, &vector, flags), transfer_wrote(&transfer, result))
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
READER(read, (int fd, void *buffer, size_t size), (fd, buffer, size), 0)
READER(__read_chk, (int fd, void *buffer, size_t size, size_t room), (fd, buffer, size, room), 0)
READER(recv, (int fd, void *buffer, size_t size, int flags), (fd, buffer, size, flags), flags)
READER(__recv_chk, (int fd, void *buffer, size_t size, size_t room, int flags),
       (fd, buffer, size, room, flags), flags)
READER(recvfrom,
       (int fd, void *buffer, size_t size, int flags, __SOCKADDR_ARG from, socklen_t *from_size),
       (fd, buffer, size, flags, from, from_size), flags)
READER(__recvfrom_chk,
       (int fd, void *buffer, size_t size, size_t room, int flags, __SOCKADDR_ARG from,
        socklen_t *from_size),
       (fd, buffer, size, room, flags, from, from_size), flags)
INTERPOSE(readv, (int fd, const struct iovec *vectors, int count), (fd, vectors, count),
          transfer_begin(&transfer),
          transfer_read(&transfer, vectors, (size_t)count, 0, result))

WRITER(write, (int fd, const void *buffer, size_t size), (fd, buffer, size), 0)
WRITER(send, (int fd, const void *buffer, size_t size, int flags), (fd, buffer, size, flags), flags)
WRITER(sendto,
       (int fd, const void *buffer, size_t size, int flags, __CONST_SOCKADDR_ARG to,
        socklen_t to_size),
       (fd, buffer, size, flags, to, to_size), flags)
INTERPOSE(writev, (int fd, const struct iovec *vectors, int count), (fd, vectors, count),
          transfer_write_vectors(&transfer, vectors, (size_t)count),
          transfer_wrote(&transfer, result))
INTERPOSE(sendmsg, (int fd, const struct msghdr *message, int flags), (fd, message, flags),
          transfer_write_message(&transfer, message, flags),
          transfer_wrote(&transfer, result))
/* clang-format on */

static void note_descriptors(struct msghdr *message)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
            int fd;

            memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
            descriptor_received(fd);
        }
    }
}

__attribute__((noinline)) static ssize_t tapped_recvmsg(int fd, struct msghdr *message, int flags)
{
    struct transfer transfer = {.fd = fd, .site = SITE};
    ssize_t result;

    transfer_begin(&transfer);
    result = next.recvmsg(fd, message, flags);
    if (result < 0)
        return transfer_read(&transfer, NULL, 0, flags, result);
    transfer_read(&transfer, message->msg_iov, message->msg_iovlen, flags, result);
    note_descriptors(message);
    return result;
}

/* Any socket may bring descriptors, so a call with room for them is watched even if no tap is. */
EXPORTED ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    if (descriptor_is_ignored(fd) &&
        ((uintptr_t)message < TRANSFER_PAGE || !message->msg_controllen))
        return next.recvmsg(fd, message, flags);
    return tapped_recvmsg(fd, message, flags);
}
