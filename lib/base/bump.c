#include "lib/base/bump.h"

#include <stdint.h>
#include <string.h>

#include "lib/base/memory.h"

enum {
    BLOCK_SIZE = 64 * 1024,
    ALIGNMENT = 8,
};

struct bump_block {
    struct bump_block *previous;
    size_t size;
    uint8_t bytes[];
};

static struct bump_block *take_block(struct bump *bump, size_t size)
{
    struct bump_block *block = bump->spare;

    if (block && size <= block->size) {
        bump->spare = block->previous;
        return block;
    }
    block = memory_resize(NULL, 1, sizeof(*block) + MAX(size, BLOCK_SIZE));
    block->size = MAX(size, BLOCK_SIZE);
    return block;
}

void *bump_allocate(struct bump *bump, size_t size)
{
    size = (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (!bump->block || size > bump->block->size - bump->used) {
        struct bump_block *block = take_block(bump, size);

        block->previous = bump->block;
        bump->block = block;
        bump->used = 0;
    }
    bump->used += size;
    return bump->block->bytes + bump->used - size;
}

char *bump_copy(struct bump *bump, const void *bytes, size_t size)
{
    char *copy = bump_allocate(bump, size + 1);

    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

static void free_blocks(struct bump_block *block)
{
    while (block) {
        struct bump_block *previous = block->previous;

        free(block);
        block = previous;
    }
}

void bump_clear(struct bump *bump)
{
    free_blocks(bump->spare);
    *bump = (struct bump){.spare = bump->block};
}

void bump_free(struct bump *bump)
{
    free_blocks(bump->spare);
    free_blocks(bump->block);
    *bump = (struct bump){0};
}
