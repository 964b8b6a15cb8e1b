/* Turns the locations in a thread's frame table into frames. An address gets its function's name if
 * the very build that was profiled is on this machine, at the same path. */
#pragma once

#include "ipdl-hooks/import/profile.h"

struct loaded_library {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint32_t library;
};

/* Those of one process. */
struct libraries {
    VEC(struct loaded_library) list; /* in the order of their addresses */
};

void libraries_read(struct libraries *libraries, struct profile *profile, const struct node *libs);

/* A caller's address is a return address. Without `libraries`, the location is taken as a name. */
uint32_t libraries_frame(const struct libraries *libraries, struct profile *profile,
                         const char *location, bool is_caller);

void libraries_close_images(struct profile *profile);
