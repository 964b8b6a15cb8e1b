/* The block graph: the code of one address space as basic blocks, each decoded once and linked to
 * its successors as a trace reaches them. One thread at a time may use a graph. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A function in the addresses of the process. */
struct code_function {
    uint32_t id;
    uint64_t entry;
    uint64_t end; /* of the part that was asked about */
};

struct code_source {
    /* Copies as many bytes as there are, up to `size`. */
    size_t (*read)(struct code_source *source, uint64_t address, uint8_t *bytes, size_t size);
    /* Asked only about addresses that could be read. May be NULL. */
    struct code_function (*function)(struct code_source *source, uint64_t address);
    /* It does no harm to read code that will not run. */
    bool may_read_ahead;
};

/* How a block ends. */
enum block_kind {
    BLOCK_PLAIN, /* with no branch */
    BLOCK_JUMP,
    BLOCK_CALL,
    /* From here on, only the trace can say what comes next. */
    BLOCK_CONDITIONAL,
    BLOCK_RETURN,
    BLOCK_INDIRECT_JUMP,
    BLOCK_INDIRECT_CALL,
    BLOCK_FAR, /* a system call, or another far transfer */
};

/* In the low bits of a link. With neither it is near: a plain pointer, from a conditional branch to
 * a block of the same function. */
enum {
    LINK_FAR = 1,     /* it is any other */
    LINK_UNKNOWN = 2, /* so far; the rest of the link is the distance from the block's address */
    LINK_BITS = 2,
};

/* Walking waits for these to come from memory, so two share a line of the CPU's cache. */
struct block {
    /* To the block at its end, and to that at its target. */
    uintptr_t links[2];
    uint64_t address;
    uint32_t function;
    uint8_t count; /* of instructions, at least one */
    uint8_t kind;
    unsigned size : 12;
    unsigned mode : 3; /* an enum pt_exec_mode */
    bool is_entry : 1; /* of its function */
};

enum {
    GRAPH_RECENT_COUNT = 4096,
    BLOCK_MAX_INSTRUCTIONS = UINT8_MAX,
};

/* It starts with this, for graph_recent_block(). */
struct graph_cache {
    struct block *recent[GRAPH_RECENT_COUNT];
};

struct graph;

/* `source` must outlive the graph, and blocks last as long as the graph. */
struct graph *graph_create(struct code_source *source);
void graph_destroy(struct graph *graph);

struct code_source *graph_source(const struct graph *graph);

/* NULL where there is no code, or none that is valid. */
struct block *graph_block(struct graph *graph, uint64_t address, uint8_t mode);

static inline struct block **graph_recent_slot(struct graph *graph, uint64_t address)
{
    return &((struct graph_cache *)graph)->recent[(address ^ address >> 12) % GRAPH_RECENT_COUNT];
}

/* The same if graph_block() has given it lately, or else NULL. */
static inline struct block *graph_recent_block(struct graph *graph, uint64_t address, uint8_t mode)
{
    struct block *block = *graph_recent_slot(graph, address);

    return block && block->address == address && block->mode == mode ? block : NULL;
}

static inline bool link_is_near(uintptr_t link)
{
    return !(link & LINK_FAR);
}

static inline struct block *link_block(uintptr_t link)
{
    return (struct block *)(link & ~(uintptr_t)LINK_FAR);
}

/* Looks up and sets one of a block's links. NULL as above. */
struct block *graph_link(struct graph *graph, struct block *block, unsigned taken);

/* The same, unless it is known. */
static inline struct block *graph_successor(struct graph *graph, struct block *block,
                                            unsigned taken)
{
    uintptr_t link = block->links[taken];

    if (__builtin_expect((link & LINK_UNKNOWN) != 0, 0))
        return graph_link(graph, block, taken);
    if (!link_block(link))
        __builtin_unreachable();
    return link_block(link);
}

/* Reads the sizes of a block's instructions again, as few blocks need them. */
void graph_read_sizes(struct graph *graph, const struct block *block, uint8_t *sizes);

/* A block of only the first `count` instructions, which must be some but not all. */
struct block *graph_prefix(struct graph *graph, const struct block *block, unsigned count);

static inline uint64_t block_end(const struct block *block)
{
    return block->address + block->size;
}

/* Of a direct branch; for any other block, its own end. */
static inline uint64_t block_target(const struct block *block)
{
    uintptr_t link = block->links[1];

    return link & LINK_UNKNOWN ? block->address + (uint64_t)((intptr_t)link >> LINK_BITS)
                               : link_block(link)->address;
}

static inline bool block_kind_is_call(unsigned kind)
{
    return kind == BLOCK_CALL || kind == BLOCK_INDIRECT_CALL;
}

/* How many of the block's instructions come before the one at `address`, or -1 if it has none. */
int graph_index_in_block(struct graph *graph, const struct block *block, uint64_t address);

struct pt_asid;

/* A read_memory_callback_t for libipt, whose context is a code source. */
int code_source_read_for_libipt(uint8_t *buffer, size_t size, const struct pt_asid *asid,
                                uint64_t address, void *source);
