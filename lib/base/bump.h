/* The arena allocator, named apart from the agent's shared arena: many allocations that never move
 * and are released together. A zeroed bump is empty. */
#pragma once

#include <stddef.h>

struct bump {
    struct bump_block *block;
    size_t used;
    struct bump_block *spare;
};

/* Uninitialised, aligned to 8 bytes, never NULL. */
void *bump_allocate(struct bump *bump, size_t size) __attribute__((returns_nonnull));

/* A copy with a NUL after it. */
char *bump_copy(struct bump *bump, const void *bytes, size_t size);

/* Each leaves the bump empty and usable. The first keeps the memory that was in use, for the next
 * allocations. */
void bump_clear(struct bump *bump);
void bump_free(struct bump *bump);
