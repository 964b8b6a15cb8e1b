#include "collector/capture/packet.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(PACKET_MAX_FDS * sizeof(int))];
};

static void take_fds(struct packet *packet, const struct cmsghdr *header)
{
    for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= header->cmsg_len; i++) {
        int fd;

        memcpy(&fd, CMSG_DATA(header) + i * sizeof(fd), sizeof(fd));
        if (i < PACKET_MAX_FDS)
            packet->fds[i] = fd;
        else
            close(fd);
    }
}

enum packet_result packet_receive(int socket, struct packet *packet)
{
    union control control;
    struct iovec part = {packet->bytes, sizeof(packet->bytes)};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    packet->fds[0] = packet->fds[1] = -1;
    packet->pid = 0;
    if (size < 0)
        return errno == EAGAIN || errno == EINTR ? PACKET_NONE : PACKET_CLOSED;
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header;
         header = CMSG_NXTHDR(&message, header)) {
        if (header->cmsg_level != SOL_SOCKET)
            continue;
        if (header->cmsg_type == SCM_RIGHTS)
            take_fds(packet, header);
        else if (header->cmsg_type == SCM_CREDENTIALS)
            memcpy(&packet->pid, CMSG_DATA(header) + offsetof(struct ucred, pid), sizeof(pid_t));
    }
    packet->size = (size_t)size;
    if (size)
        return PACKET_RECEIVED;
    packet_close_fds(packet);
    return PACKET_CLOSED;
}

void packet_close_fds(struct packet *packet)
{
    for (size_t i = 0; i < PACKET_MAX_FDS; i++) {
        if (packet->fds[i] >= 0)
            close(packet->fds[i]);
        packet->fds[i] = -1;
    }
}

void packet_answer(int socket, const struct request_header *header, const void *payload,
                   size_t size, int fd)
{
    union control control = {.header = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec parts[] = {{(void *)header, sizeof(*header)}, {(void *)payload, size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};

    if (fd >= 0) {
        memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(sizeof(fd));
    }
    if (header->serial)
        sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}
