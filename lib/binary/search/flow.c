#include "lib/binary/search/flow_state.h"

enum {
    FEW_SLOTS = 16,
    SHORT_FUNCTION = 1000, /* instructions */
    WORD = sizeof(uint64_t),
    HOPEFUL_PASSES = 8,
    MAX_PASSES = 64,
    MAX_CHOICES = 64,
    CALLER_SAVED = 1 << GPR_RAX | 1 << GPR_RCX | 1 << GPR_RDX | 1 << GPR_RSI | 1 << GPR_RDI |
                   1 << GPR_R8 | 1 << GPR_R9 | 1 << GPR_R10 | 1 << GPR_R11,
};

enum origin {
    ORIGIN_ENTRY,
    ORIGIN_JOIN,
    ORIGIN_RESULT,
    ORIGINS
};

static uint32_t intern(struct flow *flow, enum value_kind kind, uint32_t left, int64_t number)
{
    uint64_t key = (uint64_t)kind << 32 | left;
    uint32_t id = (uint32_t)map_get(&flow->value_ids, key, (uint64_t)number);

    if (!id) {
        id = (uint32_t)flow->values.count;
        vec_push(&flow->values, (struct value){number, left, (uint8_t)kind});
        map_put(&flow->value_ids, key, (uint64_t)number, id);
    }
    return id;
}

static uint32_t opaque(struct flow *flow, enum origin origin, size_t node, size_t location)
{
    return intern(flow, VALUE_OPAQUE, (uint32_t)node, (int64_t)(location * ORIGINS + origin));
}

struct field flow_field(const struct flow *flow, uint32_t id)
{
    const struct value *value = &flow->values.items[id];

    return value->kind == VALUE_OFFSET ? (struct field){value->left, value->number}
                                       : (struct field){id, 0};
}

struct field flow_source(const struct flow *flow, uint32_t id)
{
    const struct value *value = &flow->values.items[id];

    return flow_field(flow, value->kind == VALUE_LOAD ? value->left : FLOW_NO_VALUE);
}

uint32_t flow_offset(struct flow *flow, uint32_t value, int64_t offset)
{
    struct field field = flow_field(flow, value);
    int32_t sum;

    if (!value || __builtin_add_overflow(field.offset, offset, &sum))
        return FLOW_NO_VALUE;
    return sum ? intern(flow, VALUE_OFFSET, field.base, sum) : field.base;
}

uint32_t flow_global(struct flow *flow, uint64_t address)
{
    return intern(flow, VALUE_GLOBAL, 0, (int64_t)address);
}

uint32_t flow_register(const struct flow *flow, size_t node, enum gpr number)
{
    return number < GPR_COUNT ? flow->nodes[node].before->registers[number] : FLOW_NO_VALUE;
}

uint32_t flow_address(struct flow *flow, size_t node, const struct operand *operand)
{
    if (operand->kind != OPERAND_MEMORY || operand->index != GPR_NONE)
        return FLOW_NO_VALUE;
    return flow_offset(flow, flow_register(flow, node, operand->base), operand->value);
}

bool flow_is_on_stack(const struct flow *flow, size_t node, uint32_t address)
{
    uint32_t base = flow_field(flow, address).base;

    return base == flow_field(flow, flow_register(flow, node, GPR_RSP)).base ||
           base == flow_register(flow, 0, GPR_RSP);
}

/* The location of the slot at an address, or 0. */
static size_t find_slot(const struct flow *flow, uint32_t address)
{
    for (size_t i = 0; i < flow->slots.count; i++) {
        if (flow->slots.items[i] == address)
            return GPR_COUNT + i;
    }
    return 0;
}

uint32_t flow_operand(struct flow *flow, size_t node, const struct operand *operand)
{
    uint32_t address = flow_address(flow, node, operand);
    size_t slot;

    if (operand->size != WORD)
        return FLOW_NO_VALUE;
    if (operand->kind == OPERAND_REGISTER)
        return flow_register(flow, node, operand->base);
    if (!address)
        return FLOW_NO_VALUE;
    if (!flow_is_on_stack(flow, node, address))
        return intern(flow, VALUE_LOAD, address, 0);
    slot = find_slot(flow, address);
    return slot ? *value_in(flow->nodes[node].before, slot) : FLOW_NO_VALUE;
}

uint32_t flow_store(struct flow *flow, size_t node)
{
    const struct instruction *instruction = graph_instruction(&flow->graph, node);

    return instruction->only_reads ? FLOW_NO_VALUE
                                   : flow_address(flow, node, &instruction->operands[0]);
}

/* What the instruction leaves in its first operand, where that is one of the kinds followed. */
static uint32_t result_of(struct flow *flow, size_t node)
{
    const struct instruction *instruction = graph_instruction(&flow->graph, node);
    const struct operand *to = &instruction->operands[0];
    const struct operand *from = &instruction->operands[1];
    uint32_t left = flow_operand(flow, node, to);
    uint32_t right = flow_operand(flow, node, from);
    bool by_constant = from->kind == OPERAND_CONSTANT;

    switch (to->size == WORD ? instruction->id : ZYDIS_MNEMONIC_INVALID) {
    case ZYDIS_MNEMONIC_MOV:
        return right;
    case ZYDIS_MNEMONIC_LEA:
        return operand_global(from) ? intern(flow, VALUE_GLOBAL, 0, from->value)
                                    : flow_address(flow, node, from);
    case ZYDIS_MNEMONIC_ADD:
        return by_constant ? flow_offset(flow, left, from->value) : FLOW_NO_VALUE;
    case ZYDIS_MNEMONIC_SUB:
        return by_constant ? flow_offset(flow, left, -from->value) : FLOW_NO_VALUE;
    case ZYDIS_MNEMONIC_XOR:
        return left && right && left != right ? intern(flow, VALUE_XOR, left, right)
                                              : FLOW_NO_VALUE;
    default:
        return FLOW_NO_VALUE;
    }
}

static void write_stack(struct flow *flow, struct flow_state *state, uint32_t address, size_t size,
                        uint32_t value)
{
    struct field written = flow_field(flow, address);

    for (size_t i = 0; i < flow->slots.count; i++) {
        struct field slot = flow_field(flow, flow->slots.items[i]);

        if (slot.base == written.base && slot.offset < written.offset + (int64_t)size &&
            written.offset < slot.offset + WORD)
            state->slots[i] = FLOW_NO_VALUE;
    }
    if (value && !find_slot(flow, address)) {
        if (flow->slots.count < flow->slot_room)
            vec_push(&flow->slots, address);
        else
            flow->lacks_slots = flow->slot_room < FLOW_SLOTS;
    }
    if (value && find_slot(flow, address))
        *value_in(state, find_slot(flow, address)) = value;
}

/* These are most of the values, and only their node asks for them, so they are not interned. */
static void write_results(struct flow *flow, size_t node, unsigned written, uint32_t *state)
{
    uint32_t *first = &flow->nodes[node].first_result;

    *first = *first ? *first : (uint32_t)flow->values.count;
    for (uint32_t id = *first; written; written &= written - 1, id++) {
        int number = __builtin_ctz(written);

        if (id == flow->values.count) {
            vec_push(&flow->values, (struct value){number * ORIGINS + ORIGIN_RESULT, (uint32_t)node,
                                                   VALUE_OPAQUE});
        }
        state[number] = id;
    }
}

/* Turns the state before the node into that after it. */
static void step(struct flow *flow, size_t node, struct flow_state *state)
{
    const struct instruction *instruction = graph_instruction(&flow->graph, node);
    const struct operand *to = &instruction->operands[0];
    uint32_t result = result_of(flow, node);
    uint32_t stored = flow_store(flow, node);
    uint32_t *registers = state->registers;
    uint32_t stack = registers[GPR_RSP];
    unsigned written = instruction->control == CONTROL_CALL ? CALLER_SAVED : instruction->written;

    write_results(flow, node, written, registers);
    if (result && to->kind == OPERAND_REGISTER)
        registers[to->base] = result;
    if (stored && flow_is_on_stack(flow, node, stored))
        write_stack(flow, state, stored, to->size, result);
    if (instruction->id == ZYDIS_MNEMONIC_POP)
        registers[GPR_RSP] = flow_offset(flow, stack, WORD);
    if (instruction->id == ZYDIS_MNEMONIC_PUSH) {
        registers[GPR_RSP] = flow_offset(flow, stack, -WORD);
        write_stack(flow, state, registers[GPR_RSP], WORD, FLOW_NO_VALUE);
    }
}

static bool is_own_join(const struct flow *flow, uint32_t id, size_t node, size_t location)
{
    const struct value *value = &flow->values.items[id];

    return value->kind == VALUE_OPAQUE && value->left == node &&
           value->number == (int64_t)(location * ORIGINS + ORIGIN_JOIN);
}

/* A loop that brings a location back to its join unchanged adds nothing to what it may hold. Taking
 * a join back on that ground can go on for ever, so in the end one that is made stays. */
static uint32_t join_location(struct flow *flow, size_t node, size_t location, size_t pass)
{
    uint32_t common = *value_in(flow->nodes[node].before, location);
    bool first = true;

    if (pass >= HOPEFUL_PASSES && is_own_join(flow, common, node, location))
        return common;
    vec_each (from, &flow->graph.nodes[node].predecessors) {
        uint32_t value = *value_in(flow->nodes[*from].after, location);

        if (!flow->nodes[*from].reached || is_own_join(flow, value, node, location))
            continue;
        if (!first && value != common)
            return opaque(flow, ORIGIN_JOIN, node, location);
        common = value;
        first = false;
    }
    return common;
}

static void join(struct flow *flow, size_t index, size_t pass)
{
    struct flow_node *node = &flow->nodes[index];

    node->has_new_slots = false;
    for (size_t location = 0; location < GPR_COUNT + flow->slots.count; location++) {
        uint32_t value = join_location(flow, index, location, pass);

        node->has_new_slots |= location >= GPR_COUNT && value != *value_in(node->before, location);
        *value_in(node->before, location) = value;
    }
}

/* Works out the state after a node. Returns whether it changed, and tells the successors. */
static bool advance(struct flow *flow, size_t index)
{
    struct flow_node *node = &flow->nodes[index];
    size_t size = flow->slot_room * sizeof(uint32_t);
    bool has_own_slots = node->after->slots != node->before->slots;
    bool has_new_slots = node->has_new_slots;
    struct flow_state after = *node->before;
    uint32_t slots[FLOW_SLOTS];

    if (has_own_slots)
        after.slots = memcpy(slots, after.slots, size);
    step(flow, index, &after);
    if (has_own_slots) {
        has_new_slots = memcmp(slots, node->after->slots, size) != 0;
        memcpy(node->after->slots, slots, size);
    }
    node->is_settled = true;
    node->has_new_slots = false;
    if (!has_new_slots &&
        memcmp(after.registers, node->after->registers, sizeof(after.registers)) == 0)
        return false;
    node->reached = true;
    memcpy(node->after->registers, after.registers, sizeof(after.registers));
    vec_each (next, &flow->graph.nodes[index].successors) {
        flow->nodes[*next].is_settled = false;
        flow->nodes[*next].has_new_slots |= has_new_slots;
    }
    return true;
}

/* Returns whether anything changed. */
static bool make_pass(struct flow *flow, size_t pass)
{
    bool changed = false;

    vec_each (index, &flow->graph.order) {
        if (flow->nodes[*index].is_settled)
            continue;
        if (flow->graph.nodes[*index].predecessors.count > 1)
            join(flow, *index, pass);
        changed |= advance(flow, *index);
        if (flow->lacks_slots)
            return false;
    }
    return changed;
}

static void forget_states(struct flow *flow)
{
    vec_free(&flow->values);
    map_free(&flow->value_ids);
    vec_free(&flow->slots);
    free(flow->nodes);
    free(flow->states);
    free(flow->slot_values);
}

static bool may_store(const struct instruction *instruction)
{
    return instruction->id == ZYDIS_MNEMONIC_PUSH ||
           (!instruction->only_reads && instruction->operands[0].kind == OPERAND_MEMORY);
}

/* The first state is the entry's, and the second that of the nodes which it does not lead to. Both
 * have the first slots, which stay empty. */
static void lay_out_states(struct flow *flow)
{
    const struct graph *graph = &flow->graph;
    size_t states = 2;
    size_t slot_sets = 1;

    vec_each (index, &graph->order) {
        bool is_join = graph->nodes[*index].predecessors.count > 1;

        states += 1u + is_join;
        slot_sets += (size_t)is_join + may_store(graph_instruction(graph, *index));
    }
    flow->nodes = memory_new(graph->listing.instructions.count, sizeof(*flow->nodes));

    struct flow_state *state = flow->states = memory_new(states, sizeof(*state));
    uint32_t *slots = flow->slot_values = memory_new(slot_sets, flow->slot_room * sizeof(*slots));

    state->slots = slots;
    (++state)->slots = slots;
    for (size_t i = 0; i < graph->listing.instructions.count; i++)
        flow->nodes[i].before = flow->nodes[i].after = state;
    flow->nodes[0].before = flow->states;
    vec_each (index, &graph->order) {
        const u32_vec *predecessors = &graph->nodes[*index].predecessors;
        struct flow_node *node = &flow->nodes[*index];

        if (predecessors->count == 1)
            node->before = flow->nodes[predecessors->items[0]].after;
        else if (predecessors->count)
            (node->before = ++state)->slots = slots += flow->slot_room;
        node->after = ++state;
        state->slots = may_store(graph_instruction(graph, *index)) ? slots += flow->slot_room
                                                                   : node->before->slots;
    }
}

static bool settle(struct flow *flow, size_t slots)
{
    forget_states(flow);
    flow->slot_room = slots;
    flow->lacks_slots = false;
    lay_out_states(flow);
    vec_resize(&flow->values, 1);
    for (size_t number = 0; number < GPR_COUNT; number++)
        flow->nodes[0].before->registers[number] = opaque(flow, ORIGIN_ENTRY, 0, number);
    for (size_t pass = 0; pass < MAX_PASSES; pass++) {
        if (!make_pass(flow, pass))
            return !flow->lacks_slots;
    }
    return false;
}

/* Moving states about is most of the work, and short functions use few slots. */
bool flow_build(struct flow *flow, struct image *image, uint64_t inside)
{
    *flow = (struct flow){0};
    if (!graph_build(&flow->graph, image, inside) || flow->graph.nodes[0].predecessors.count)
        return false;
    if (flow->graph.listing.instructions.count > SHORT_FUNCTION)
        return settle(flow, FLOW_SLOTS);
    return settle(flow, FEW_SLOTS) || (flow->lacks_slots && settle(flow, FLOW_SLOTS));
}

void flow_free(struct flow *flow)
{
    graph_free(&flow->graph);
    forget_states(flow);
}

bool flow_is_call(const void *flow, size_t node)
{
    return graph_instruction(&((const struct flow *)flow)->graph, node)->control == CONTROL_CALL;
}

bool flow_is_branch(const void *flow, size_t node)
{
    return graph_instruction(&((const struct flow *)flow)->graph, node)->control == CONTROL_BRANCH;
}

size_t flow_search(const struct flow *flow, size_t from, enum graph_direction direction,
                   graph_test *stops)
{
    if (from == LISTING_NOWHERE)
        return LISTING_NOWHERE;
    return graph_search_one(&flow->graph, from, direction, stops, flow);
}

/* Of a whole register: a REX prefix, 0x0f, and one of the sixteen opcodes from 0x40. */
static bool is_conditional_move(const struct instruction *instruction)
{
    return instruction->size > 3 && (instruction->bytes[0] & 0xf0) == 0x40 &&
           instruction->bytes[1] == 0x0f && (instruction->bytes[2] & 0xf0) == 0x40;
}

static void add_once(u32_vec *values, uint32_t value)
{
    vec_each (known, values) {
        if (*known == value)
            return;
    }
    vec_push(values, value);
}

/* Returns whether the value is one that depends on the path. */
static bool add_alternatives(struct flow *flow, uint32_t id, u32_vec *values)
{
    struct value value = flow->values.items[id];
    size_t location = (size_t)value.number / ORIGINS;
    const struct instruction *instruction;

    if (!id || value.kind != VALUE_OPAQUE || value.number % ORIGINS == ORIGIN_ENTRY)
        return false;
    if (value.number % ORIGINS == ORIGIN_JOIN) {
        vec_each (from, &flow->graph.nodes[value.left].predecessors)
            add_once(values, *value_in(flow->nodes[*from].after, location));
        return true;
    }
    instruction = graph_instruction(&flow->graph, value.left);
    if (!is_conditional_move(instruction))
        return false;
    for (size_t i = 0; i < 2; i++)
        add_once(values, flow_operand(flow, value.left, &instruction->operands[i]));
    return true;
}

u32_vec flow_choices(struct flow *flow, uint32_t value)
{
    u32_vec seen = {0};
    u32_vec choices = {0};

    vec_push(&seen, value);
    for (size_t i = 0; i < seen.count; i++) {
        if (seen.count > MAX_CHOICES || !add_alternatives(flow, seen.items[i], &seen))
            vec_push(&choices, seen.items[i]);
    }
    vec_free(&seen);
    return choices;
}
