/* Stats that are folded in pieces, on several threads and with the hot loop, against those of one
 * plain walk with none of these. The traces have every accident that the model can make. */
#include "lib/pt/packets.h"
#include "rig.h"
#include "tests/support/unit.h"

enum {
    ROUNDS = 150
};

static bool has_hot_loop;
static _Atomic unsigned handovers;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
bool __real_flow_is_at_restart(struct flow *flow, const struct flow_restart *restart);
const uint8_t *__real_flow_take_common_packets(struct flow *flow, const uint8_t *at,
                                               const uint8_t *end);

bool __wrap_flow_is_at_restart(struct flow *flow, const struct flow_restart *restart)
{
    bool is_at_restart = __real_flow_is_at_restart(flow, restart);

    handovers += is_at_restart;
    return is_at_restart;
}

const uint8_t *__wrap_flow_take_common_packets(struct flow *flow, const uint8_t *at,
                                               const uint8_t *end)
{
    return has_hot_loop ? __real_flow_take_common_packets(flow, at, end) : at;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static bool one_in(uint64_t *seed, size_t count)
{
    return random_below(seed, count) == 0;
}

static struct encoder_options random_options(uint64_t *seed)
{
    struct encoder_options options = {.psb_bytes =
                                          40 + random_below(seed, one_in(seed, 5) ? 8000 : 400)};

    options.no_return_compression = one_in(seed, 6);
    options.long_tnt = one_in(seed, 4);
    options.deferred_tips = one_in(seed, 4);
    options.padding = one_in(seed, 4);
    options.mtc = one_in(seed, 2);
    options.cyc = one_in(seed, 2);
    options.interrupt_every = one_in(seed, 2) ? 0 : 30 + random_below(seed, 500);
    options.switch_every = one_in(seed, 3) ? 1000 : 0;
    options.overflow_every = one_in(seed, 4) ? 2000 : 0;
    options.bdm70 = one_in(seed, 5);
    options.skd007 = one_in(seed, 5);
    options.seed = random_next(seed);
    return options;
}

static void store_with_accidents(struct rig *rig, uint64_t *seed)
{
    bool has_losses = one_in(seed, 3);

    for (unsigned flips = one_in(seed, 3) ? random_below(seed, 20) : 0; flips; flips--) {
        size_t at = random_below(seed, rig->packets.count);

        rig->packets.items[at] ^= (uint8_t)(1 << random_below(seed, 8));
    }
    /* Some of the code is missing. */
    vec_each (map, &stepped.run.maps) {
        uint64_t start = map->start + random_below(seed, map->end - map->start) / 4096 * 4096;

        if (one_in(seed, 6))
            space_map(
                rig->stretch.space,
                &(struct mapping){start, MIN(start + (128 << 10), map->end), .path = "//anon"});
    }
    for (size_t at = 0, size; at < rig->packets.count; at += size) {
        size = 1 + random_below(seed, 700);
        if (has_losses && one_in(seed, 8))
            rig->stretch.join = TRACE_JOIN_ANYWHERE;
        rig->drops_packets = has_losses && one_in(seed, 10);
        rig_add(rig, at, at + size);
    }
    trace_writer_gap(rig->trace_writer, rig->stretch.thread, (struct trace_span){500, 600},
                     GAP_BUFFER_FULL);
}

static void choose_times(struct rig *rig, uint64_t *seed)
{
    span_vec *spans = &rig->query.choices.items[0].spans;
    size_t length = stepped.steps.count / (1 + random_below(seed, 40));

    spans->count = 0;
    for (int64_t end = 0; end < (int64_t)stepped.steps.count && !one_in(seed, 20);) {
        int64_t start = end + 1 + random_below(seed, length);

        end = start + random_below(seed, length);
        vec_push(spans, (struct trace_span){start, end});
    }
}

static void expect_same_stats(const struct trace_stats *a, const struct trace_stats *b)
{
    assert_int_equal(a->instructions, b->instructions);
    assert_int_equal(a->ns, b->ns);
    assert_int_equal(a->span.start, b->span.start);
    assert_int_equal(a->span.end, b->span.end);
    for (size_t reason = 0; reason < GAP_REASON_COUNT; reason++)
        assert_int_equal(a->gaps[reason], b->gaps[reason]);
    for (size_t i = 0; i < a->functions.count; i++) {
        const struct function_stats *left = &a->functions.items[i];
        const struct function_stats *right = &b->functions.items[i];

        assert_int_equal(left->module, right->module);
        assert_int_equal(left->calls, right->calls);
        assert_int_equal(left->instructions, right->instructions);
        assert_int_equal(left->total_instructions, right->total_instructions);
        assert_int_equal(left->self_ns, right->self_ns);
        assert_int_equal(left->total_ns, right->total_ns);
    }
}

/* Returns how many times a piece took over inside a chain, on one thread. */
static unsigned compare_walks(struct rig *rig)
{
    has_hot_loop = false;
    rig->query.unfolded = true;
    trace_stats_collect(&rig->stats, &rig->query, true);

    has_hot_loop = true;
    rig->query.unfolded = false;
    for (size_t threads = 4; threads; threads /= 2) {
        struct trace_stats stats;

        handovers = 0;
        rig->query.thread_count = threads;
        trace_stats_collect(&stats, &rig->query, true);
        expect_same_stats(&stats, &rig->stats);
        trace_stats_free(&stats);
    }
    return handovers;
}

TEST(a_sound_stream_is_handed_over_at_most_of_its_cuts)
{
    for (int timing = 0; timing < 4; timing++) {
        struct rig *rig = rig_create(
            &(struct encoder_options){.psb_bytes = 100, .mtc = timing & 1, .cyc = timing & 2});
        unsigned cuts = 0;

        for (size_t at = 0; at < rig->packets.count; at += 400, cuts++)
            rig_add(rig, at, at + 400);
        rig_open(rig);
        rig->query.piece_size = 1;
        assert_true(compare_walks(rig) > cuts / 2);
        assert_int_equal(rig->stats.instructions, rig->expected.count);
        rig_destroy(rig);
    }
}

TEST(no_accident_makes_the_pieces_differ_from_the_whole)
{
    uint64_t seed = 1;
    unsigned all_handovers = 0;

    for (int round = 0; round < ROUNDS; round++) {
        struct encoder_options options = random_options(&seed);
        struct rig *rig = rig_create(&options);

        store_with_accidents(rig, &seed);
        rig_open(rig);
        if (one_in(&seed, 2))
            choose_times(rig, &seed);
        rig->query.piece_size = 1 + random_below(&seed, 1000);
        all_handovers += compare_walks(rig);
        rig_destroy(rig);
    }
    assert_true(all_handovers > ROUNDS);
}

TEST(the_hot_loops_clock_divides_exactly)
{
    uint64_t seed = 1;

    for (int round = 0; round < 300000; round++) {
        struct trace_config config = {.nominal_ratio = (uint8_t)random_next(&seed)};
        struct timing timing = {.base = 1000, .core_ratio = (uint8_t)random_next(&seed)};
        struct cycle_clock clock = timing_cycle_clock(&timing, &config);

        timing.cycles = random_next(&seed) >> (24 + random_below(&seed, 40));
        assert_int_equal(cycle_clock_tsc(&clock, timing.cycles), timing_tsc(&timing, &config));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_stream_is_handed_over_at_most_of_its_cuts),
        cmocka_unit_test(no_accident_makes_the_pieces_differ_from_the_whole),
        cmocka_unit_test(the_hot_loops_clock_divides_exactly),
    };

    return cmocka_run_group_tests(tests, stepped_set_up, stepped_tear_down);
}
