/* The decoder against single-stepping, with both of its engines. */
#include "lib/pt/flow.h"
#include "lib/pt/packets.h"
#include "stepped.h"
#include "tests/support/unit.h"

enum {
    SPIN_ADDRESS = 0x1000
};

struct decoded {
    struct flow_client client;
    struct graph *graph;
    u64_vec addresses;
    VEC(int64_t) times;
    uint64_t gaps[GAP_REASON_COUNT];
    uint64_t gap_count;
    int64_t time;
    struct flow_status status;
};

/* From version 2.1, libipt's block decoder says that the packets have ended, and then fails its
 * next query in place of saying so again. This makes any version do that. */
static bool imitates_libipt_2_1;

int __real_pt_blk_next(struct pt_block_decoder *decoder, struct pt_block *block, size_t size);
int __wrap_pt_blk_next(struct pt_block_decoder *decoder, struct pt_block *block, size_t size);

int __wrap_pt_blk_next(struct pt_block_decoder *decoder, struct pt_block *block, size_t size)
{
    static bool has_ended;

    if (has_ended) {
        has_ended = false;
        return -pte_bad_query;
    }

    int status = __real_pt_blk_next(decoder, block, size);

    has_ended = imitates_libipt_2_1 && status == -pte_eos;
    return has_ended ? pts_eos : status;
}

static size_t read_code(struct code_source *source, uint64_t address, uint8_t *bytes, size_t size)
{
    static uint8_t jump_to_itself[] = {0xeb, 0xfe};
    const struct code_map spin = {SPIN_ADDRESS, SPIN_ADDRESS + 2, .bytes = jump_to_itself};
    const struct code_map *map =
        address == SPIN_ADDRESS ? &spin : code_maps_find(&stepped.run.maps, address);

    (void)source;
    if (!map)
        return 0;
    size = MIN(size, map->end - address);
    memcpy(bytes, map->bytes + (address - map->start), size);
    return size;
}

static struct graph *graph_at(struct flow_client *client, int64_t time)
{
    (void)time;
    return ((struct decoded *)client)->graph;
}

static void take_run(struct flow_client *client, const struct flow_run *run)
{
    struct decoded *decoded = (struct decoded *)client;
    uint64_t done = 0;

    assert_true(decoded->time <= run->span.start && run->span.start <= run->span.end);
    decoded->time = run->span.end;
    for (struct flow_place at = {0}; at.index < run->count; at = flow_run_next(run, at)) {
        const struct block *block = run->blocks[at.index];
        uint64_t address = block->address;
        uint8_t sizes[BLOCK_MAX_INSTRUCTIONS];

        graph_read_sizes(run->graph, block, sizes);
        for (size_t i = 0; i < block->count; address += sizes[i++]) {
            struct flow_place place = {at.index, (uint32_t)done++, at.tick};

            vec_push(&decoded->addresses, address);
            vec_push(&decoded->times, flow_place_time(run->ticks, place));
        }
    }
    assert_int_equal(done, run->instructions);
}

static void take_stop(struct flow_client *client, const struct flow_stop *stop)
{
    struct decoded *decoded = (struct decoded *)client;

    decoded->gaps[stop->gap]++;
    decoded->gap_count += stop->gap != 0;
}

/* Feeds the packets `part` bytes at a time. */
static struct decoded decode(const byte_vec *packets, struct trace_config config,
                             enum flow_engine engine, size_t part)
{
    struct code_source source = {.read = read_code};
    struct decoded decoded = {
        {graph_at, take_run, .stop = take_stop}, graph_create(&source), .time = 0};
    struct flow *flow = flow_create(&decoded.client, engine, 0);
    struct clock_map clock = {0};

    for (size_t at = 0, size; at < packets->count; at += size) {
        size = MIN(part, packets->count - at);
        flow_feed(flow, &(struct flow_packets){packets->items + at, size, &config, &clock});
    }
    flow_finish(flow);
    decoded.status = flow_status(flow);
    flow_destroy(flow);
    graph_destroy(decoded.graph);
    return decoded;
}

static void release(struct decoded *decoded)
{
    vec_free(&decoded->addresses);
    vec_free(&decoded->times);
}

/* The result has only its counts left. */
static struct decoded expect_steps_on(struct trace_config config, struct encoder_options options,
                                      enum flow_engine engine, size_t part)
{
    u64_vec expected = {0};
    byte_vec packets = stepped_encode(&options, &expected);
    struct decoded decoded = decode(&packets, config, engine, part);

    assert_true(expected.count > 3000);
    assert_int_equal(decoded.addresses.count, expected.count);
    assert_int_equal(memcmp(decoded.addresses.items, expected.items, expected.count * 8), 0);
    assert_int_equal(decoded.gap_count, decoded.gaps[GAP_OVERFLOW]);
    assert_int_equal(decoded.gap_count > 0, expected.count < stepped.steps.count);
    release(&decoded);
    vec_free(&packets);
    vec_free(&expected);
    return decoded;
}

static struct decoded expect_steps(struct encoder_options options, enum flow_engine engine,
                                   size_t part)
{
    return expect_steps_on(stepped_config(&options), options, engine, part);
}

static struct encoder_options any_options(uint64_t seed)
{
    uint64_t bits = random_next(&seed);

    return (struct encoder_options){
        .psb_bytes = bits & 1 ? 64 + random_below(&seed, 1000) : 0,
        .no_return_compression = bits & 2,
        .long_tnt = bits & 4,
        .deferred_tips = bits & 8,
        .padding = bits & 16,
        .mtc = bits & 32,
        .mtc_period = (uint8_t)random_below(&seed, 4),
        .cyc = bits & 64,
        .interrupt_every = bits & 128 ? 50 : 0,
        .switch_every = bits & 256 ? 300 : 0,
        .overflow_every = bits & 512 ? 1500 : 0,
        .seed = seed,
    };
}

TEST(the_graph_alone_gives_the_steps)
{
    for (uint64_t seed = 0; seed < 200; seed++)
        assert_int_equal(expect_steps(any_options(seed), FLOW_GRAPH, SIZE_MAX).status.fallbacks, 0);
}

TEST(libipt_gives_the_same)
{
    for (uint64_t seed = 0; seed < 60; seed++)
        assert_true(expect_steps(any_options(seed), FLOW_LIBIPT, SIZE_MAX).status.fallbacks > 0);
}

TEST(a_stream_may_be_cut_anywhere)
{
    for (size_t part = 1; part < 40; part++)
        expect_steps(any_options(part), FLOW_GRAPH, part);
}

TEST(what_libipt_cannot_reach_after_a_cut_is_a_gap)
{
    struct encoder_options options = {.psb_bytes = 2000, .interrupt_every = 3};
    u64_vec expected = {0};
    byte_vec packets = stepped_encode(&options, &expected);

    for (size_t part = packets.count / 2; part < packets.count / 2 + 30; part++) {
        struct decoded decoded = decode(&packets, stepped_config(&options), FLOW_LIBIPT, part);

        assert_true(decoded.gap_count || decoded.addresses.count == expected.count);
        release(&decoded);
    }
    vec_free(&packets);
    vec_free(&expected);
}

TEST(errata_are_worked_around)
{
    for (uint64_t seed = 0; seed < 600; seed++) {
        struct encoder_options options = {
            .psb_bytes = 400,
            .cyc = true,
            .interrupt_every = 200,
            .overflow_every = 900,
            .seed = seed,
            .bdm70 = seed % 3 == 0,
            .skd007 = seed % 3 == 1,
            .skd010 = seed % 3 == 2,
        };

        assert_true(expect_steps(options, FLOW_GRAPH, SIZE_MAX).status.fallbacks > 0);
    }
}

TEST(a_processor_that_is_newer_than_libipt_has_its_errata_too)
{
    /* Raptor Lake, Meteor Lake, Emerald Rapids, Diamond Rapids, and one that is yet to come. */
    static const uint8_t processors[][2] = {{6, 0xb7}, {6, 0xaa}, {6, 0xcf}, {19, 1}, {21, 9}};

    for (uint64_t seed = 0; seed < 25; seed++) {
        struct encoder_options options = {.psb_bytes = 100,
                                          .interrupt_every = 20,
                                          .overflow_every = 500,
                                          .seed = seed,
                                          .bdm70 = true};
        struct trace_config config = stepped_config(&options);

        config.family = processors[seed % COUNT_OF(processors)][0];
        config.model = processors[seed % COUNT_OF(processors)][1];
        /* Without them libipt gets stuck, and leaves what follows an overflow to the graph. */
        assert_int_equal(expect_steps_on(config, options, FLOW_GRAPH, SIZE_MAX).status.fallbacks,
                         expect_steps(options, FLOW_GRAPH, SIZE_MAX).status.fallbacks);
    }
}

TEST(the_end_of_the_packets_is_no_gap_in_newer_versions_of_libipt)
{
    imitates_libipt_2_1 = true;
    for (uint64_t seed = 0; seed < 20; seed++)
        expect_steps(any_options(seed), FLOW_LIBIPT, SIZE_MAX);
    imitates_libipt_2_1 = false;
}

static int64_t largest_time_error(struct encoder_options options)
{
    u64_vec expected = {0};
    byte_vec packets = stepped_encode(&options, &expected);
    struct decoded decoded = decode(&packets, stepped_config(&options), FLOW_GRAPH, SIZE_MAX);
    int64_t largest = 0;

    assert_int_equal(decoded.times.count, stepped.steps.count);
    for (size_t i = 0; i < decoded.times.count; i++)
        largest = MAX(largest, llabs(decoded.times.items[i] - (int64_t)(FIRST_TSC + i)));
    release(&decoded);
    vec_free(&packets);
    vec_free(&expected);
    return largest;
}

TEST(times_are_as_fine_as_the_timing_packets)
{
    /* A step takes one tick. One TNT may hold several branches that share its CYC. */
    assert_in_range(largest_time_error((struct encoder_options){.mtc = true}), 0,
                    2 * ENCODER_TSC_PER_CTC);
    assert_in_range(largest_time_error((struct encoder_options){.mtc = true, .cyc = true}), 0,
                    ENCODER_TSC_PER_CTC);
}

TEST(decoding_goes_on_after_damage)
{
    struct encoder_options options = {.psb_bytes = 200};
    u64_vec expected = {0};
    byte_vec packets = stepped_encode(&options, &expected);
    size_t psb = packets_find_psb(packets.items, packets.count, packets.count / 3);
    const size_t kept = 1000;

    memset(packets.items + psb - 40, 0x02, 8);

    struct decoded decoded = decode(&packets, stepped_config(&options), FLOW_GRAPH, SIZE_MAX);

    assert_true(decoded.gaps[GAP_BAD_TRACE] > 0);
    assert_in_range(decoded.addresses.count, 2 * kept, expected.count - 1);
    assert_memory_equal(decoded.addresses.items, expected.items, kept * 8);
    assert_memory_equal(vec_last(&decoded.addresses) - kept, vec_last(&expected) - kept, kept * 8);
    release(&decoded);
    vec_free(&packets);
    vec_free(&expected);
}

TEST(a_loop_with_no_way_out_is_a_gap)
{
    for (enum flow_engine engine = FLOW_GRAPH; engine <= FLOW_LIBIPT; engine++) {
        uint8_t bytes[64];
        uint8_t *at = packet_put_psbend(packet_put_mode(packet_put_psb(bytes), ptem_64bit));

        at = packet_put_ip(at, OPCODE_TIP_PGE, SPIN_ADDRESS);
        *at++ = 0x06; /* one taken branch, which the code does not have */

        struct decoded decoded = decode(&(byte_vec){bytes, (size_t)(at - bytes), 0},
                                        (struct trace_config){0}, engine, SIZE_MAX);

        assert_int_equal(decoded.gaps[GAP_BAD_TRACE], 1);
        assert_int_equal(decoded.addresses.count, 0);
        release(&decoded);
    }
}

TEST(any_bytes_decode_in_bounded_work)
{
    uint64_t gaps = 0;

    for (uint64_t round = 0, seed = 1; round < 400; round++) {
        struct encoder_options options = any_options(round);
        struct trace_config config = stepped_config(&options);
        u64_vec expected = {0};
        byte_vec packets = stepped_encode(&options, &expected);

        config.family = round & 1 ? 6 : 0;
        for (uint32_t left = 1 + random_below(&seed, 30); left; left--)
            packets.items[random_below(&seed, packets.count)] = (uint8_t)random_next(&seed);

        struct decoded decoded =
            decode(&packets, config, round % 5 ? FLOW_GRAPH : FLOW_LIBIPT, 1 + round * 37);

        assert_true(decoded.addresses.count < 10 * stepped.steps.count);
        gaps += decoded.gap_count;
        release(&decoded);
        vec_free(&packets);
        vec_free(&expected);
    }
    assert_true(gaps > 400);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_graph_alone_gives_the_steps),
        cmocka_unit_test(libipt_gives_the_same),
        cmocka_unit_test(a_stream_may_be_cut_anywhere),
        cmocka_unit_test(what_libipt_cannot_reach_after_a_cut_is_a_gap),
        cmocka_unit_test(errata_are_worked_around),
        cmocka_unit_test(a_processor_that_is_newer_than_libipt_has_its_errata_too),
        cmocka_unit_test(the_end_of_the_packets_is_no_gap_in_newer_versions_of_libipt),
        cmocka_unit_test(times_are_as_fine_as_the_timing_packets),
        cmocka_unit_test(decoding_goes_on_after_damage),
        cmocka_unit_test(a_loop_with_no_way_out_is_a_gap),
        cmocka_unit_test(any_bytes_decode_in_bounded_work),
    };

    return cmocka_run_group_tests(tests, stepped_set_up, stepped_tear_down);
}
