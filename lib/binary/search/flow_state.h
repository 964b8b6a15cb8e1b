/* What a flow keeps for each instruction, for the files that read it. */
#pragma once

#include "lib/binary/search/flow.h"

/* A slot that holds FLOW_NO_VALUE has not been written, or not on every path. */
struct flow_state {
    uint32_t registers[GPR_COUNT];
    uint32_t *slots; /* those of the state before, if the node cannot write to memory */
};

struct flow_node {
    struct flow_state *before; /* its predecessor's `after`, if it has only one */
    struct flow_state *after;
    uint32_t first_result; /* the value of the lowest register that it writes, once it has run */
    bool reached;
    bool is_settled;    /* nothing that leads there has changed since its last step */
    bool has_new_slots; /* since then */
};

static inline uint32_t *value_in(struct flow_state *state, size_t location)
{
    return location < GPR_COUNT ? &state->registers[location] : &state->slots[location - GPR_COUNT];
}
