#include "lib/pt/graph.h"

#include "lib/base/bump.h"
#include "lib/base/map.h"
#include "lib/base/vec.h"
#include "lib/pt/instruction.h"

enum {
    INDEXED_SPAN = 4096,
    BUCKET_SPAN = 128, /* in bytes of code */
    BUCKET_SIZE = 6,
    BLOCKS_AT_ONCE = 120,
};

_Static_assert(sizeof(struct block) == 32, "blocks must stay small");

struct bucket {
    struct bucket *more;
    uint8_t count;
    uint8_t offsets[BUCKET_SIZE];
    struct block *blocks[BUCKET_SIZE];
};

/* Blocks that lie together tend to run together. With a map entry for each, nearly every lookup
 * would miss the CPU's cache. */
struct page_index {
    struct bucket *buckets[INDEXED_SPAN / BUCKET_SPAN];
};

struct graph {
    struct graph_cache cache;
    struct code_source *source;
    struct map pages;    /* by number and mode */
    struct map prefixes; /* by block and count */
    struct bump storage;
    struct block *spare_blocks;
    size_t spare_count;
    struct instruction_reader *reader;
};

struct graph *graph_create(struct code_source *source)
{
    struct graph *graph = memory_new(1, sizeof(*graph));

    graph->source = source;
    graph->reader = instruction_reader_create(source);
    return graph;
}

void graph_destroy(struct graph *graph)
{
    if (!graph)
        return;
    instruction_reader_destroy(graph->reader);
    map_free(&graph->pages);
    map_free(&graph->prefixes);
    bump_free(&graph->storage);
    free(graph);
}

struct code_source *graph_source(const struct graph *graph)
{
    return graph->source;
}

static uintptr_t unknown_link(uint64_t distance)
{
    return distance << LINK_BITS | LINK_UNKNOWN | LINK_FAR;
}

/* `last` ends it. */
static struct block *add_block(struct graph *graph, const struct block *head, unsigned size,
                               struct instruction last)
{
    if (!graph->spare_count) {
        char *bytes = bump_allocate(&graph->storage, (BLOCKS_AT_ONCE + 1) * sizeof(struct block));

        graph->spare_blocks = (void *)(bytes + -(uintptr_t)bytes % sizeof(struct block));
        graph->spare_count = BLOCKS_AT_ONCE;
    }
    graph->spare_count--;
    *graph->spare_blocks = (struct block){
        .links = {unknown_link(size), unknown_link(last.target - head->address)},
        .address = head->address,
        .function = head->function,
        .count = head->count,
        .mode = head->mode,
        .size = size & 0xfffu,
        .is_entry = head->is_entry,
        .kind = last.kind,
    };
    return graph->spare_blocks++;
}

static struct block *decode_block(struct graph *graph, uint64_t address, uint8_t mode)
{
    struct code_source *source = graph->source;
    struct code_function function = {.end = UINT64_MAX};
    struct instruction last;

    if (!instruction_read(graph->reader, address, mode, &last))
        return NULL;
    if (source->function)
        function = source->function(source, address);

    struct block head = {
        .address = address,
        .function = function.id,
        .count = 1,
        .mode = mode & 7u,
        .is_entry = function.entry == address,
    };
    unsigned size = last.size;

    for (; last.kind == BLOCK_PLAIN && head.count < BLOCK_MAX_INSTRUCTIONS &&
           address + size < function.end &&
           instruction_read(graph->reader, address + size, mode, &last);
         head.count++)
        size += last.size;
    return add_block(graph, &head, size, last);
}

static void *allocate_zeroed(struct graph *graph, size_t size)
{
    return memset(bump_allocate(&graph->storage, size), 0, size);
}

static struct block *find_block(struct graph *graph, uint64_t address, uint8_t mode)
{
    struct page_index *page = map_get_pointer(&graph->pages, address / INDEXED_SPAN, mode);
    const size_t number = address % INDEXED_SPAN / BUCKET_SPAN;
    const uint8_t offset = address % BUCKET_SPAN;
    struct bucket *first = page ? page->buckets[number] : NULL;

    for (const struct bucket *bucket = first; bucket; bucket = bucket->more) {
        const uint8_t *found = memchr(bucket->offsets, offset, bucket->count);

        if (found)
            return bucket->blocks[found - bucket->offsets];
    }

    struct block *block = decode_block(graph, address, mode);

    if (!block)
        return NULL;
    if (!page) {
        page = allocate_zeroed(graph, sizeof(*page));
        map_put_pointer(&graph->pages, address / INDEXED_SPAN, mode, page);
    }
    if (!first || first->count == BUCKET_SIZE) {
        page->buckets[number] = allocate_zeroed(graph, sizeof(*first));
        page->buckets[number]->more = first;
        first = page->buckets[number];
    }
    first->offsets[first->count] = offset;
    first->blocks[first->count++] = block;
    return block;
}

struct block *graph_block(struct graph *graph, uint64_t address, uint8_t mode)
{
    struct block *block =
        graph_recent_block(graph, address, mode) ?: find_block(graph, address, mode);

    if (block)
        *graph_recent_slot(graph, address) = block;
    return block;
}

/* A link is asked for once, so its block would only crowd the recent ones. */
struct block *graph_link(struct graph *graph, struct block *block, unsigned taken)
{
    struct block *next =
        find_block(graph, taken ? block_target(block) : block_end(block), block->mode);

    if (!next)
        return NULL;

    bool is_near = block->kind == BLOCK_CONDITIONAL && next->function == block->function;

    block->links[taken] = (uintptr_t)next | (is_near ? 0 : LINK_FAR);
    return next;
}

void graph_read_sizes(struct graph *graph, const struct block *block, uint8_t *sizes)
{
    unsigned done = 0;

    for (unsigned i = 0; i < block->count; done += sizes[i++]) {
        struct instruction instruction = {.size = 1}; /* if the code has gone since */

        instruction_read(graph->reader, block->address + done, block->mode, &instruction);
        sizes[i] = instruction.size;
    }
}

struct block *graph_prefix(struct graph *graph, const struct block *block, unsigned count)
{
    struct block *prefix = map_get_pointer(&graph->prefixes, (uintptr_t)block, count);
    struct block head = *block;
    uint8_t sizes[BLOCK_MAX_INSTRUCTIONS] = {0};
    unsigned size = 0;

    if (prefix)
        return prefix;
    head.count = (uint8_t)count;
    graph_read_sizes(graph, &head, sizes);
    for (unsigned i = 0; i < count; i++)
        size += sizes[i];
    prefix = add_block(graph, &head, size, (struct instruction){.target = head.address + size});
    map_put_pointer(&graph->prefixes, (uintptr_t)block, count, prefix);
    return prefix;
}

int graph_index_in_block(struct graph *graph, const struct block *block, uint64_t address)
{
    uint8_t sizes[BLOCK_MAX_INSTRUCTIONS];
    uint64_t at = block->address;

    if (address - at >= block->size)
        return -1;
    graph_read_sizes(graph, block, sizes);
    for (int i = 0; i < block->count; at += sizes[i++]) {
        if (at == address)
            return i;
    }
    return -1;
}
