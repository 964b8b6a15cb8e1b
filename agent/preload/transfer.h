/* What happens around a read or a write on a descriptor that a tap may want. All keep errno. */
#pragma once

#include <sys/socket.h>

#include "agent/preload/stream.h"

enum {
    TRANSFER_PAGE = 4096 /* the first is never mapped */
};

/* Each is followed by the host's call, and then by transfer_wrote(), which returns `result`. */
void transfer_write(struct transfer *transfer, const struct iovec *vector, int flags);
void transfer_write_vectors(struct transfer *transfer, const struct iovec *vectors, size_t count);
void transfer_write_message(struct transfer *transfer, const struct msghdr *message, int flags);
ssize_t transfer_wrote(const struct transfer *transfer, ssize_t result);

/* Before the host's call, and after it. The vectors are looked at only if it succeeded. */
void transfer_begin(struct transfer *transfer);
ssize_t transfer_read(struct transfer *transfer, const struct iovec *vectors, size_t count,
                      int flags, ssize_t result);
