/* What each register and stack slot of a function holds before each instruction, on every path.
 *
 * Values are symbolic, such as "the pointer at 88 bytes past what the second argument pointed to",
 * and equal expressions have equal ids. So a pointer that is recognised by how the code uses it in
 * one place can be found in another, however the compiler has moved it about. */
#pragma once

#include "lib/base/map.h"
#include "lib/binary/search/graph.h"
#include "markers/probe_plan.h"

enum value_kind {
    VALUE_OPAQUE, /* equal only to itself: an argument, a result, or one that depends on the path */
    VALUE_OFFSET, /* `left` plus `number`, which is not 0 */
    VALUE_LOAD,   /* the eight bytes at `left` */
    VALUE_GLOBAL, /* the address `number` in the file */
    VALUE_XOR,    /* of `left` and the value `number` */
};

struct value {
    int64_t number;
    uint32_t left;
    uint8_t kind;
};

/* A value as a base, which is no VALUE_OFFSET, and a distance from it. */
struct field {
    uint32_t base;
    int64_t offset;
};

enum {
    FLOW_NO_VALUE = 0,
    FLOW_SLOTS = 112,
};

struct flow {
    struct graph graph;
    VEC(struct value) values;
    struct map value_ids;
    u32_vec slots;           /* the address of each stack slot that is followed */
    size_t slot_room;        /* in a state */
    bool lacks_slots;        /* that room was too little */
    struct flow_node *nodes; /* what holds before and after each */
    struct flow_state *states;
    uint32_t *slot_values;
};

/* For the function around an address. False if it cannot be followed; free it either way. */
bool flow_build(struct flow *flow, struct image *image, uint64_t inside);
void flow_free(struct flow *flow);

/* Each may give FLOW_NO_VALUE, and takes it. */
uint32_t flow_register(const struct flow *flow, size_t node, enum gpr number);
uint32_t flow_address(struct flow *flow, size_t node, const struct operand *operand);
uint32_t flow_operand(struct flow *flow, size_t node, const struct operand *operand);
uint32_t flow_offset(struct flow *flow, uint32_t value, int64_t offset);

/* The value that is this address in the file. */
uint32_t flow_global(struct flow *flow, uint64_t address);

/* What a value may be, where it depends on the path or on a conditional move; else the value
 * itself. Free it. */
u32_vec flow_choices(struct flow *flow, uint32_t value);

/* The address that the node writes to. */
uint32_t flow_store(struct flow *flow, size_t node);

bool flow_is_on_stack(const struct flow *flow, size_t node, uint32_t address);

struct field flow_field(const struct flow *flow, uint32_t value);

/* Where a value was loaded from. The base is FLOW_NO_VALUE if it is no load. */
struct field flow_source(const struct flow *flow, uint32_t value);

/* How a probe at the node can get a value. It is not `known` if there is no safe way. */
struct probe_recipe flow_recipe(struct flow *flow, size_t node, uint32_t value);

/* Tests for graph_search(), which take the flow as their context. */
graph_test flow_is_call, flow_is_branch;

/* graph_search_one() with such a test. It takes LISTING_NOWHERE, so that searches can be chained.
 */
size_t flow_search(const struct flow *flow, size_t from, enum graph_direction direction,
                   graph_test *stops);
