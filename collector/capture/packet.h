/* The collector's end of the sockets of markers/handshake.h. Nothing here blocks. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "markers/handshake.h"

enum {
    PACKET_MAX_FDS = 2
};

struct packet {
    _Alignas(uint64_t) uint8_t bytes[sizeof(struct request_header) + HANDSHAKE_MAX_PAYLOAD];
    size_t size;
    int fds[PACKET_MAX_FDS]; /* the receiver's to close; -1 where none came */
    pid_t pid;               /* the sender's, from the kernel, if the socket passes credentials */
};

enum packet_result {
    PACKET_RECEIVED,
    PACKET_NONE,
    PACKET_CLOSED,
};

enum packet_result packet_receive(int socket, struct packet *packet);

/* Closes the descriptors that have not been taken out of it. */
void packet_close_fds(struct packet *packet);

/* Answers a request, unless none is awaited or the agent does not read. `fd` may be -1. */
void packet_answer(int socket, const struct request_header *header, const void *payload,
                   size_t size, int fd);
