/* A function's control flow, with one node for each instruction. Nodes are indexes in the listing,
 * and 0 is the entry. */
#pragma once

#include "lib/binary/search/listing.h"

struct graph_node {
    u32_vec successors;
    u32_vec predecessors;       /* only those that the entry leads to */
    const char *callee;         /* the name of what a direct call calls, or NULL */
    uint32_t dominator;         /* the nearest other node that every path from the entry passes */
    uint32_t first_edges[2][2]; /* hold those two lists while they are short */
    bool leaves;                /* it returns, or jumps to another function */
};

struct graph {
    struct listing listing;
    struct graph_node *nodes;
    u32_vec order; /* the nodes that the entry leads to, in reverse postorder */
};

/* For the function around an address. False if it cannot be decoded; free it either way. */
bool graph_build(struct graph *graph, struct image *image, uint64_t inside);
void graph_free(struct graph *graph);

static inline const struct instruction *graph_instruction(const struct graph *graph, size_t node)
{
    return &graph->listing.instructions.items[node];
}

/* Whether the node calls the function of this name, directly or through the PLT. */
bool graph_calls(const struct graph *graph, size_t node, const char *name);

enum graph_direction {
    GRAPH_FORWARD,
    GRAPH_BACKWARD,
};

typedef bool graph_test(const void *context, size_t node);

/* The nodes that pass `stops` and are the first to do so on some path from `from`, nearest first.
 * Free them. `escapes` may be NULL; it is set if a path gets out of the function before that. */
u32_vec graph_search(const struct graph *graph, size_t from, enum graph_direction direction,
                     graph_test *stops, const void *context, bool *escapes);

/* The same where there must be exactly one such node, on every path. Else LISTING_NOWHERE. */
size_t graph_search_one(const struct graph *graph, size_t from, enum graph_direction direction,
                        graph_test *stops, const void *context);

bool graph_reaches(const struct graph *graph, size_t from, size_t to);

/* Whether every path from the entry to `to` passes `node` before it. */
bool graph_dominates(const struct graph *graph, size_t node, size_t to);

/* Whether `first` and then `second` run once each or not at all, unless the program crashes or an
 * exception passes. Probes there come in pairs. */
bool graph_equivalent(const struct graph *graph, size_t first, size_t second);
