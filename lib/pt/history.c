/* A trace can be decoded only forwards. To go backwards in bounded memory, it is decoded again for
 * each batch of instructions. */
#include "lib/pt/history.h"

enum {
    REVERSE_BATCH = 1 << 20
};

struct historian {
    struct trace_visitor visitor;
    const struct trace_query *query;
    struct trace_walker *walker;
    instruction_reader *reader;
    void *context;

    uint64_t first; /* the indices that are wanted */
    uint64_t end;
    uint64_t index;
    uint32_t thread;
    enum trace_gap_reason gap;
};

typedef VEC(struct traced_instruction) instruction_vec;

static void take_step(struct trace_visitor *visitor, const struct trace_step *step)
{
    struct historian *historian = (struct historian *)visitor;
    const struct block *block = step->block;
    struct traced_instruction instruction = {
        .address = block->address,
        .layout = step->layout,
        .thread = historian->thread,
        .function = block->function,
        .mode = block->mode,
        .gap = (uint8_t)historian->gap,
    };

    historian->gap = 0;
    if (historian->index + block->count <= historian->first) {
        historian->index += block->count;
        return;
    }

    uint8_t sizes[BLOCK_MAX_INSTRUCTIONS];

    graph_read_sizes(step->graph, block, sizes);
    for (unsigned i = 0; i < block->count && !visitor->done; i++) {
        instruction.index = historian->index++;
        instruction.size = sizes[i];
        instruction.time = step->base + (int64_t)(step->offset + step->pace * i);
        if (instruction.index >= historian->first)
            visitor->done = instruction.index >= historian->end ||
                            !historian->reader(historian->context, &instruction);
        instruction.address += instruction.size;
        instruction.gap = 0;
    }
}

static void take_gap(struct trace_visitor *visitor, const struct trace_gap *gap)
{
    ((struct historian *)visitor)->gap = gap->reason;
}

/* Afterwards `index` is beyond `end` if there are more, and else the count of all. */
static void read_range(struct historian *historian, uint64_t first, uint64_t end)
{
    historian->visitor = (struct trace_visitor){.step = take_step, .gap = take_gap};
    historian->first = first;
    historian->end = end;
    historian->index = 0;
    vec_each (choice, &historian->query->choices) {
        if (historian->visitor.done)
            break;
        historian->thread = choice->stream->thread;
        historian->gap = 0;
        trace_walk(historian->walker, choice, &historian->visitor);
    }
}

static bool collect(void *context, const struct traced_instruction *instruction)
{
    vec_push((instruction_vec *)context, *instruction);
    return true;
}

static struct history_outcome read_backwards(struct historian *historian, struct history_page page)
{
    instruction_reader *reader = historian->reader;
    void *context = historian->context;
    instruction_vec batch = {0};

    read_range(historian, UINT64_MAX, UINT64_MAX);

    uint64_t end = historian->index - MIN(page.skip, historian->index);
    uint64_t first = page.limit && page.limit < end ? end - page.limit : 0;
    struct history_outcome outcome = {end - first, first > 0, historian->gap};
    bool wanted = true;

    historian->reader = collect;
    historian->context = &batch;
    while (wanted && end > first) {
        uint64_t start = end - MIN(end - first, REVERSE_BATCH);

        read_range(historian, start, end);
        while (wanted && batch.count)
            wanted = reader(context, &batch.items[--batch.count]);
        end = start;
    }
    historian->context = context;
    vec_free(&batch);
    return outcome;
}

static struct history_outcome read_forwards(struct historian *historian, struct history_page page)
{
    uint64_t end = page.limit ? page.skip + page.limit : UINT64_MAX;

    read_range(historian, page.skip, end);
    return (struct history_outcome){
        .given = MIN(historian->index, end) - MIN(historian->index, page.skip),
        .has_more = historian->index > end,
        .last_gap = historian->visitor.done ? 0 : historian->gap,
    };
}

struct history_outcome trace_read_history(const struct trace_query *query, struct history_page page,
                                          instruction_reader *reader, void *context)
{
    struct historian historian = {
        .query = query,
        .walker = trace_walker_create(query),
        .reader = reader,
        .context = context,
    };
    struct history_outcome outcome =
        page.reverse ? read_backwards(&historian, page) : read_forwards(&historian, page);

    trace_walker_destroy(historian.walker);
    return outcome;
}
