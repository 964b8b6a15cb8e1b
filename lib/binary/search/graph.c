#include "lib/binary/search/graph.h"

#include "lib/base/map.h"
#include "lib/binary/bounds.h"
#include "lib/binary/search/jump_table.h"

enum {
    MAX_NODES = 60000,
    MAX_CRASH_FUNCTION = 1024, /* bytes */
    MAX_INDIRECT_JUMPS = 16,
    RET = 0xc3,
    POP = 0x58,
    POP_MASK = 0xf8,
};

static bool has_name(const char *symbol, const char *name)
{
    size_t size = strlen(name);

    return symbol && strncmp(symbol, name, size) == 0 &&
           (!symbol[size] || symbol[size] == '(' || symbol[size] == '@');
}

bool graph_calls(const struct graph *graph, size_t node, const char *name)
{
    return has_name(graph->nodes[node].callee, name);
}

static bool may_leave(const struct listing *listing, const struct instruction *instruction)
{
    bool jumps = instruction->control == CONTROL_JUMP || instruction->control == CONTROL_BRANCH;

    return instruction->control == CONTROL_RETURN ||
           (jumps && listing_find(listing, instruction_target(instruction)) == LISTING_NOWHERE);
}

/* Spares most callees their decoding: they end in `ret`, or have one after a `pop`. */
static bool seems_to_return(struct image *image, const struct image_function *function)
{
    struct image_bytes code;

    if (!function->size || !image_bytes_at(image, function->start, &code) ||
        code.size < function->size)
        return false;
    for (size_t i = 1; i < function->size; i++) {
        if (code.bytes[i] == RET && (code.bytes[i - 1] & POP_MASK) == POP)
            return true;
    }
    return code.bytes[function->size - 1] == RET;
}

/* An unrelated block follows a call that does not return, and would seem to be reached from it. */
static bool never_returns(struct image *image, const struct image_function *function)
{
    static const char *const fatal[] = {
        "abort",          "__stack_chk_fail",    "__assert_fail",
        "mozalloc_abort", "mozalloc_handle_oom", "exit",
        "_exit",          "MOZ_CrashPrintf",     "mozilla::detail::InvalidArrayIndex_CRASH"};
    static const char throws[] = "std::__throw_";
    struct listing listing = {0};
    bool returns;

    if (function->name && strncmp(function->name, throws, strlen(throws)) == 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        if (has_name(function->name, fatal[i]))
            return true;
    }
    returns = function->size > MAX_CRASH_FUNCTION || seems_to_return(image, function) ||
              !listing_decode(&listing, image, function->start, function->size);
    vec_each (instruction, &listing.instructions)
        returns |= may_leave(&listing, instruction);
    listing_free(&listing);
    return !returns;
}

/* `first_calls` leads from a target to one more than the node that called it first. */
static bool call_returns(struct graph *graph, struct image *image, size_t index,
                         struct map *first_calls)
{
    uint64_t target = instruction_target(graph_instruction(graph, index));
    size_t first = map_get(first_calls, target, 0);
    struct graph_node *node = &graph->nodes[index];
    struct image_function callee;

    if (first) {
        node->callee = graph->nodes[first - 1].callee;
        return graph->nodes[first - 1].successors.count;
    }
    map_put(first_calls, target, 0, index + 1);
    if (!target || !bounds_find(image, target, &callee) || callee.start != target)
        return true;
    node->callee = callee.name;
    return !never_returns(image, &callee);
}

/* Nearly every node has one or two edges each way, and an allocation would cost more than the rest
 * of its making. */
static void add_edge(struct graph_node *node, enum graph_direction direction, size_t other)
{
    u32_vec *edges = direction == GRAPH_FORWARD ? &node->successors : &node->predecessors;
    uint32_t *first = node->first_edges[direction];
    size_t count = edges->count;

    if (!edges->capacity && count < COUNT_OF(node->first_edges[0])) {
        first[count] = (uint32_t)other;
        *edges = (u32_vec){first, count + 1, 0};
        return;
    }
    if (!edges->capacity) {
        *edges = (u32_vec){0};
        vec_append(edges, first, count);
    }
    vec_push(edges, (uint32_t)other);
}

static bool is_indirect_jump(const struct instruction *instruction)
{
    return instruction->control == CONTROL_JUMP && !instruction_target(instruction);
}

static void add_successors(struct graph *graph, struct image *image, size_t index,
                           struct map *first_calls)
{
    const struct instruction *instruction = graph_instruction(graph, index);
    struct graph_node *node = &graph->nodes[index];
    uint64_t target = instruction_target(instruction);
    bool goes_on =
        instruction->control == CONTROL_NEXT || instruction->control == CONTROL_BRANCH ||
        (instruction->control == CONTROL_CALL && call_returns(graph, image, index, first_calls));

    if (goes_on && index + 1 < graph->listing.instructions.count)
        add_edge(node, GRAPH_FORWARD, index + 1);
    if (!may_leave(&graph->listing, instruction)) {
        if (instruction->control == CONTROL_JUMP || instruction->control == CONTROL_BRANCH)
            add_edge(node, GRAPH_FORWARD, listing_find(&graph->listing, target));
    } else {
        node->leaves =
            !is_indirect_jump(instruction) || !jump_table_is_used(&graph->listing, index);
        if (!node->leaves)
            node->successors = jump_table_read(&graph->listing, image, index);
    }
}

/* Where its table was not found, a switch's cases are taken to be all the blocks that nothing else
 * leads to. */
static bool add_switch_cases(struct graph *graph)
{
    size_t count = graph->listing.instructions.count;
    bool *entered = memory_new(count, sizeof(*entered));
    size_t switches = 0;

    for (size_t i = 0; i < count; i++) {
        vec_each (successor, &graph->nodes[i].successors)
            entered[*successor] |=
                graph_instruction(graph, i)->id != ZYDIS_MNEMONIC_NOP || entered[i];
    }
    for (size_t i = 0; i < count; i++) {
        if (!is_indirect_jump(graph_instruction(graph, i)) || graph->nodes[i].leaves ||
            graph->nodes[i].successors.count || ++switches > MAX_INDIRECT_JUMPS)
            continue;
        for (uint32_t start = 1; start < count; start++) {
            if (!entered[start] && graph_instruction(graph, start)->id != ZYDIS_MNEMONIC_NOP)
                add_edge(&graph->nodes[i], GRAPH_FORWARD, start);
        }
    }
    free(entered);
    return switches <= MAX_INDIRECT_JUMPS;
}

static void put_in_order(struct graph *graph)
{
    uint32_t *taken = memory_new(graph->listing.instructions.count, sizeof(*taken));
    u32_vec path = {0};

    vec_push(&path, 0);
    while (path.count) {
        uint32_t node = *vec_last(&path);
        const u32_vec *successors = &graph->nodes[node].successors;

        if (taken[node] < successors->count) {
            uint32_t next = successors->items[taken[node]++];

            if (next && !graph->nodes[next].predecessors.count)
                vec_push(&path, next);
            add_edge(&graph->nodes[next], GRAPH_BACKWARD, node);
        } else {
            vec_push(&graph->order, node);
            path.count--;
        }
    }
    for (size_t low = 0, high = graph->order.count - 1; low < high; low++, high--) {
        uint32_t node = graph->order.items[low];

        graph->order.items[low] = graph->order.items[high];
        graph->order.items[high] = node;
    }
    vec_free(&path);
    free(taken);
}

static uint32_t common_dominator(const struct graph *graph, const uint32_t *ranks, uint32_t a,
                                 uint32_t b)
{
    while (a != b) {
        if (ranks[a] > ranks[b])
            a = graph->nodes[a].dominator;
        else
            b = graph->nodes[b].dominator;
    }
    return a;
}

/* Cooper, Harvey and Kennedy's iteration. A node has a rank from its first visit on. */
static void find_dominators(struct graph *graph)
{
    uint32_t *ranks = memory_new(graph->listing.instructions.count, sizeof(*ranks));

    ranks[0] = 1;
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t i = 1; i < graph->order.count; i++) {
            uint32_t index = graph->order.items[i];
            struct graph_node *node = &graph->nodes[index];
            uint32_t common = UINT32_MAX;

            vec_each (from, &node->predecessors) {
                if (ranks[*from])
                    common = common == UINT32_MAX ? *from
                                                  : common_dominator(graph, ranks, common, *from);
            }
            changed |= !ranks[index] || node->dominator != common;
            node->dominator = common;
            ranks[index] = i + 1;
        }
    }
    free(ranks);
}

bool graph_build(struct graph *graph, struct image *image, uint64_t inside)
{
    struct map first_calls = {0};

    *graph = (struct graph){0};
    if (!listing_decode_function(&graph->listing, image, inside) ||
        graph->listing.instructions.count > MAX_NODES)
        return false;
    graph->nodes = memory_new(graph->listing.instructions.count, sizeof(*graph->nodes));
    for (size_t i = 0; i < graph->listing.instructions.count; i++)
        add_successors(graph, image, i, &first_calls);
    map_free(&first_calls);
    if (!add_switch_cases(graph))
        return false;
    put_in_order(graph);
    find_dominators(graph);
    return true;
}

void graph_free(struct graph *graph)
{
    for (size_t i = 0; graph->nodes && i < graph->listing.instructions.count; i++) {
        vec_free(&graph->nodes[i].successors);
        vec_free(&graph->nodes[i].predecessors);
    }
    free(graph->nodes);
    vec_free(&graph->order);
    listing_free(&graph->listing);
}

u32_vec graph_search(const struct graph *graph, size_t from, enum graph_direction direction,
                     graph_test *stops, const void *context, bool *escapes)
{
    bool *seen = memory_new(graph->listing.instructions.count, sizeof(*seen));
    bool forward = direction == GRAPH_FORWARD;
    bool escaped = false;
    u32_vec queue = {0};
    u32_vec found = {0};

    vec_push(&queue, (uint32_t)from);
    for (size_t i = 0; i < queue.count; i++) {
        const struct graph_node *node = &graph->nodes[queue.items[i]];
        const u32_vec *neighbours = forward ? &node->successors : &node->predecessors;

        escaped |= forward ? node->leaves : queue.items[i] == 0;
        vec_each (next, neighbours) {
            if (seen[*next])
                continue;
            seen[*next] = true;
            if (stops(context, *next))
                vec_push(&found, *next);
            else
                vec_push(&queue, *next);
        }
    }
    if (escapes)
        *escapes = escaped;
    vec_free(&queue);
    free(seen);
    return found;
}

size_t graph_search_one(const struct graph *graph, size_t from, enum graph_direction direction,
                        graph_test *stops, const void *context)
{
    bool escapes;
    u32_vec found = graph_search(graph, from, direction, stops, context, &escapes);
    size_t node = found.count == 1 && !escapes ? found.items[0] : LISTING_NOWHERE;

    vec_free(&found);
    return node;
}

static bool is_node(const void *wanted, size_t node)
{
    return node == *(const size_t *)wanted;
}

bool graph_reaches(const struct graph *graph, size_t from, size_t to)
{
    u32_vec found = graph_search(graph, from, GRAPH_FORWARD, is_node, &to, NULL);
    bool reaches = found.count > 0;

    vec_free(&found);
    return reaches;
}

bool graph_dominates(const struct graph *graph, size_t node, size_t to)
{
    while (to && graph->nodes[to].predecessors.count) {
        to = graph->nodes[to].dominator;
        if (to == node)
            return true;
    }
    return false;
}

static bool is_either_node(const void *pair, size_t node)
{
    return is_node(pair, node) || is_node((const size_t *)pair + 1, node);
}

bool graph_equivalent(const struct graph *graph, size_t first, size_t second)
{
    const size_t pair[] = {first, second};

    return graph_search_one(graph, first, GRAPH_FORWARD, is_either_node, pair) == second &&
           graph_search_one(graph, second, GRAPH_BACKWARD, is_either_node, pair) == first;
}
