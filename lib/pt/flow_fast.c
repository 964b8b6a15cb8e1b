/* The hot loop. It reads the commonest packets without libipt, and keeps its state in registers. It
 * gives exactly what flow.c and flow_walk.c would, and leaves them all that is unusual.
 *
 * Its time goes on mispredicted branches and on waiting for the next block. So it gathers the
 * outcomes of several packets into a word, and tests none of them. */
#include "lib/pt/flow_state.h"
#include "lib/pt/packet_words.h"

#define INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

enum {
    /* For the packets that are taken at once. It keeps them from a chain that is too long. */
    MAX_STEPS = MAX_DIRECT_STEPS / 2,
    /* A run ends at the first tick after so many steps, while the CPU still has them cached. */
    RUN_STEPS = 1024,
};

/* All that the loop changes at each step. */
struct cursor {
    struct block *block;
    struct block **steps;
    size_t count;
    uint32_t instructions;
    struct flow_place *turn;
    size_t tick;
};

INLINE struct cursor load(const struct flow *flow)
{
    return (struct cursor){flow->block,
                           flow->steps.items,
                           flow->steps.count,
                           flow->step_instructions,
                           flow->turns.items + flow->turns.count,
                           flow->ticks.count - 1};
}

INLINE void store(struct flow *flow, const struct cursor *cursor)
{
    flow->block = cursor->block;
    flow->address = cursor->block->address;
    flow->steps.count = cursor->count;
    flow->step_instructions = cursor->instructions;
    flow->turns.count = (size_t)(cursor->turn - flow->turns.items);
    flow->ticks.count = cursor->tick + 1;
}

INLINE void step_to(struct cursor *cursor, struct block *next)
{
    cursor->steps[cursor->count++] = cursor->block;
    cursor->instructions += cursor->block->count;
    cursor->block = next;
}

INLINE void note_turn(struct cursor *cursor)
{
    *cursor->turn++ =
        (struct flow_place){(uint32_t)cursor->count, cursor->instructions, (uint32_t)cursor->tick};
}

/* Until the ticks are settled, each holds the timing's cycles in place of its time. */
static void settle_ticks(struct flow *flow, size_t last)
{
    if (flow->settled_tick == last)
        return;

    const struct cycle_clock clock = timing_cycle_clock(&flow->timing, &flow->config);
    struct flow_tick *const ticks = flow->ticks.items;
    int64_t time = flow->time;

    for (size_t i = flow->settled_tick + 1; i <= last; i++) {
        int64_t told = flow_time_of(flow, cycle_clock_tsc(&clock, (uint64_t)ticks[i].time));

        ticks[i].time = time = MAX(told, time);
    }
    flow->settled_tick = last;
    flow->time = time;
}

/* The last step was the first branch after a new time, which is therefore its own. */
INLINE void tick(struct flow *flow, struct cursor *cursor)
{
    flow->ticks.items[++cursor->tick] = (struct flow_tick){
        (uint32_t)cursor->count, cursor->instructions, .time = (int64_t)flow->timing.cycles};
    flow->time_moved = false;
    if (LIKELY(cursor->turn != flow->turns.items))
        cursor->turn[-1].tick += cursor->turn[-1].index == cursor->count;
    if (LIKELY(cursor->count < RUN_STEPS))
        return;
    store(flow, cursor);
    settle_ticks(flow, cursor->tick);
    flow_finish(flow);
    flow->settled_tick = 0;
    *cursor = load(flow);
}

/* Takes back the direct branches after the last decision, which the slow walk will take again. */
static void back_off(struct flow *flow, size_t proven)
{
    size_t count = flow->steps.count;

    for (; count > proven && flow->steps.items[count - 1]->kind < BLOCK_CONDITIONAL; count--) {
        if (flow->steps.items[count - 1]->kind == BLOCK_CALL)
            returns_pop(&flow->returns);
    }
    flow_take_back(flow, count);
}

/* A jump, or the end of a block that has no branch. */
INLINE void jump_to(struct cursor *cursor, struct block *next)
{
    const bool stays = next->function == cursor->block->function;

    step_to(cursor, next);
    if (!stays)
        note_turn(cursor);
}

/* For a block that needs no packet. False if it leads out of the known code. */
INLINE bool step_directly(struct flow *flow, struct cursor *cursor)
{
    struct block *block = cursor->block;
    struct block *next = graph_successor(flow->graph, block, 1);

    if (!next)
        return false;
    if (block->kind != BLOCK_CALL) {
        jump_to(cursor, next);
        return true;
    }
    returns_push(&flow->returns, block);
    step_to(cursor, next);
    note_turn(cursor);
    return true;
}

/* Uses an outcome for which the block has no near link. */
INLINE bool step_by_outcome(struct flow *flow, struct cursor *cursor, unsigned taken)
{
    struct block *block = cursor->block;
    struct block *call = returns_block(returns_peek(&flow->returns));
    struct block *next;

    if (LIKELY(block->kind == BLOCK_RETURN)) {
        if (!taken || !call || flow->config.no_return_compression ||
            !(next = graph_successor(flow->graph, call, 0)))
            return false;
        returns_pop(&flow->returns);
    } else if (block->kind != BLOCK_CONDITIONAL ||
               !(next = graph_successor(flow->graph, block, taken))) {
        return false;
    }
    step_to(cursor, next);
    note_turn(cursor);
    return true;
}

/* Returns the outcomes that it could not use. */
INLINE outcome_word follow_outcomes(struct flow *flow, struct cursor *cursor, outcome_word outcomes,
                                    size_t limit)
{
    do {
        const unsigned taken = (unsigned)(outcomes >> 63);
        const uintptr_t link = cursor->block->links[taken];

        if (LIKELY(link_is_near(link))) {
            step_to(cursor, (struct block *)link);
        } else if (cursor->block->kind < BLOCK_CONDITIONAL) {
            if (cursor->count >= limit || !step_directly(flow, cursor))
                break;
            continue;
        } else if (!step_by_outcome(flow, cursor, taken)) {
            break;
        }
        outcomes <<= 1;
    } while (outcomes != NO_OUTCOMES);
    return outcomes;
}

/* Leaves the flow what remains of the packet that the walk had reached, of those from `first` to
 * `end`, and returns that packet's end. */
static const uint8_t *leave_outcomes(struct flow *flow, const uint8_t *first, const uint8_t *end,
                                     outcome_word left)
{
    unsigned count = outcome_count(left);

    if (is_short_tnt(*first)) {
        for (; count > outcome_count(short_tnt_outcomes(end[-1])); end--)
            count -= outcome_count(short_tnt_outcomes(end[-1]));
    }
    flow->outcomes = (struct outcomes){left & ~(UINT64_MAX >> count), count};
    return end;
}

/* Returns those that it could not use, and sets `proven` to the steps before it tried. */
INLINE outcome_word take_outcomes(struct flow *flow, struct cursor *cursor, outcome_word outcomes,
                                  size_t *proven)
{
    if (flow->time_moved) {
        if (follow_outcomes(flow, cursor, (outcomes & NO_OUTCOMES) | NO_OUTCOMES >> 1,
                            *proven + MAX_STEPS) != NO_OUTCOMES)
            return outcomes;
        tick(flow, cursor);
        *proven = cursor->count;
        outcomes <<= 1;
        if (outcomes == NO_OUTCOMES)
            return outcomes;
    }
    return follow_outcomes(flow, cursor, outcomes, *proven + MAX_STEPS);
}

static bool may_have_expired(struct flow *flow)
{
    return MAX(flow->time, flow_time_of(flow, timing_tsc(&flow->timing, &flow->config))) >
           flow->client->graph_until;
}

INLINE bool take_tip(struct flow *flow, struct cursor *cursor, uint64_t target)
{
    const size_t limit = cursor->count + MAX_STEPS;

    if (flow->client->graph_expires)
        settle_ticks(flow, cursor->tick);
    if (is_kernel_address(target) || (flow->client->graph_expires && may_have_expired(flow)))
        return false;

    struct block *next = graph_recent_block(flow->graph, target, flow->mode);

    if (!LIKELY(next) && !(next = graph_block(flow->graph, target, flow->mode)))
        return false;
    while (cursor->block->kind < BLOCK_CONDITIONAL) {
        if (cursor->count == limit || !step_directly(flow, cursor))
            return false;
    }

    struct block *block = cursor->block;

    if (block->kind == BLOCK_CONDITIONAL)
        return false;
    if (block->kind == BLOCK_INDIRECT_CALL)
        returns_push(&flow->returns, block);
    else if (block->kind == BLOCK_RETURN)
        returns_pop(&flow->returns);
    if (block->kind == BLOCK_INDIRECT_JUMP) {
        jump_to(cursor, next);
    } else {
        step_to(cursor, next);
        note_turn(cursor);
    }
    if (flow->time_moved)
        tick(flow, cursor);
    return true;
}

/* Returns the packet's end, or NULL. */
INLINE const uint8_t *take_other_packet(struct flow *flow, struct cursor *cursor, const uint8_t *at,
                                        bool is_timed)
{
    if (is_common_tip(*at)) {
        uint64_t target = read_tip(at, flow->last_ip);

        if (!take_tip(flow, cursor, target))
            return NULL;
        flow->last_ip = target;
        return at + tip_size(*at);
    }
    if (*at == OPCODE_MTC && is_timed) {
        settle_ticks(flow, cursor->tick);
        flow->time_moved |= timing_take_mtc(&flow->timing, &flow->config, at[1]);
        return at + 2;
    }
    return *at == OPCODE_PAD ? at + 1 : NULL;
}

/* Takes a packet, or some that go together. Returns false if it must leave the rest to the slow
 * walk, and then sets `proven` to the steps that no later failure can take back. */
INLINE bool take_packets(struct flow *flow, struct cursor *cursor, const uint8_t **at,
                         size_t *proven, bool is_timed, bool has_cyc)
{
    *proven = cursor->count;
    if (has_cyc) {
        struct cyc cyc = read_cyc(*at);

        if (is_rare_cyc(*at) || packet_is_overflow(*at + 1))
            return false;
        flow->timing.cycles += cyc.cycles;
        flow->time_moved |= cyc.size != 0;
        *at += cyc.size;
    }

    const uint8_t *next = *at;
    outcome_word outcomes = NO_OUTCOMES;

    if (is_short_tnt(*next))
        outcomes =
            has_cyc || !is_full_tnt(*next) ? short_tnt_outcomes(*next++) : read_short_tnts(&next);
    else if (next[0] == OPCODE_EXTENDED && next[1] == OPCODE_LONG_TNT)
        outcomes = read_long_tnt(&next);
    if (outcomes == NO_OUTCOMES) {
        next = take_other_packet(flow, cursor, *at, is_timed);
    } else if ((outcomes = take_outcomes(flow, cursor, outcomes, proven)) != NO_OUTCOMES) {
        *at = leave_outcomes(flow, *at, next, outcomes);
        return false;
    }
    *at = next ?: *at;
    return next;
}

INLINE const uint8_t *take_all(struct flow *flow, const uint8_t *at, const uint8_t *end,
                               bool is_timed, bool has_cyc)
{
    const size_t room = flow_reserve_steps(flow);
    struct cursor cursor = load(flow);
    size_t proven = SIZE_MAX;

    flow->settled_tick = cursor.tick;
    vec_last(&flow->ticks)->time = flow->time;
    while (at < end && cursor.count < room) {
        size_t start;

        if (!take_packets(flow, &cursor, &at, &start, is_timed, has_cyc)) {
            proven = start;
            break;
        }
    }
    store(flow, &cursor);
    settle_ticks(flow, cursor.tick);
    if (is_timed)
        flow->tsc = timing_tsc(&flow->timing, &flow->config);
    back_off(flow, proven);
    return at;
}

static __attribute__((noinline)) const uint8_t *take_with_cyc(struct flow *flow, const uint8_t *at,
                                                              const uint8_t *end)
{
    return take_all(flow, at, end - PACKET_MAX_SIZE, true, true);
}

const uint8_t *flow_take_common_packets(struct flow *flow, const uint8_t *at, const uint8_t *end)
{
    /* Otherwise the time depends on more than the timing packets. */
    const bool is_timed =
        flow->status.timed && flow->tsc && flow->tsc == timing_tsc(&flow->timing, &flow->config);

    if (!flow->running || !flow->block || flow->outcomes.count || flow->has_interrupt ||
        flow->mode != flow->next_mode || end - at < PACKET_MAX_SIZE ||
        (!is_timed && (flow->time_moved || flow->client->graph_expires)))
        return at;
    if (is_timed && flow->config.cyc)
        return take_with_cyc(flow, at, end);
    return take_all(flow, at, end - PACKET_MAX_SIZE, is_timed, false);
}
