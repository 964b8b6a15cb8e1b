/* Works out how a probe can get at a value, from where the flow says that it is. */
#include "lib/binary/search/flow_state.h"

enum {
    LOCATIONS = GPR_COUNT + FLOW_SLOTS, /* the registers, and then the slots */
};

/* Loads are taken to be repeatable, which a store on the way to the node would belie. */
static bool is_overwritten(struct flow *flow, size_t node, uint32_t address)
{
    vec_each (other, &flow->graph.order) {
        if (flow_store(flow, *other) == address && graph_reaches(&flow->graph, *other, node))
            return true;
    }
    return false;
}

/* The first location that holds the field's base plus a constant, or LOCATIONS. */
static size_t find_location(const struct flow *flow, size_t node, struct field *field)
{
    for (size_t location = 0; location < GPR_COUNT + flow->slot_room; location++) {
        struct field held = flow_field(flow, *value_in(flow->nodes[node].before, location));

        if (held.base == field->base) {
            field->offset -= held.offset;
            return location;
        }
    }
    return LOCATIONS;
}

struct probe_recipe flow_recipe(struct flow *flow, size_t node, uint32_t value)
{
    int64_t offsets[PROBE_MAX_LOADS + 1]; /* from the last to the first */
    struct probe_recipe recipe = {0};

    for (size_t loads = 0; value && loads <= PROBE_MAX_LOADS; loads++) {
        struct field field = flow_field(flow, value);
        size_t location = find_location(flow, node, &field);
        const struct value *base = &flow->values.items[field.base];

        offsets[loads] = field.offset;
        if (location < GPR_COUNT) {
            recipe = (struct probe_recipe){
                .start = (uint8_t)location, .loads = (uint8_t)loads, .known = true};
            for (size_t i = 0; i <= loads; i++)
                recipe.offsets[i] = (int32_t)offsets[loads - i];
            break;
        }
        if (location < LOCATIONS) {
            value = flow->slots.items[location - GPR_COUNT];
        } else {
            value = base->kind == VALUE_LOAD ? base->left : FLOW_NO_VALUE;
            if (value && is_overwritten(flow, node, value))
                break;
        }
    }
    return recipe;
}
