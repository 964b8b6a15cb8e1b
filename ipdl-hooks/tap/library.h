/* The loaded libxul: asks the collector about it, and checks the addresses in the answers. */
#pragma once

#include "agent/preload/tap.h"
#include "ipdl-hooks/common/request.h"

/* The answer's size, or -1 if the collector gave none. */
ssize_t library_ask(struct ipdl_request request, void *answer, size_t capacity);

/* How many bytes from an address in the file lie in one segment that has all the PF_ `flags`. */
size_t library_bytes_at(const struct tap_library *library, uint64_t address, uint32_t flags);
