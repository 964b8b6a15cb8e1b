/* The Intel PT decoder on any packets and any code. The input is a byte of flags, the processor,
 * a 16-bit size of the pieces to feed, CODE_SIZE bytes of code that fill all memory, and packets.
 */
#include "lib/pt/flow.h"
#include "tests/fuzz/fuzz.h"

enum {
    CODE_SIZE = 256,
    /* No input may make it loop: a byte holds six branches, each to a bounded run of blocks. */
    MAX_BLOCKS_PER_BYTE = 8 * 1024,
};

enum flag {
    USE_LIBIPT = 1 << 0,
    HAS_MTC = 1 << 1,
    HAS_CYC = 1 << 2,
    NO_RETURN_COMPRESSION = 1 << 3,
    SKIP_BETWEEN = 1 << 4,
    FORGET_BETWEEN = 1 << 5,
};

static struct {
    const uint8_t *code;
    struct graph *graph;
    int64_t time;
    uint64_t blocks_left;
} state;

static size_t read_code(struct code_source *source, uint64_t address, uint8_t *bytes, size_t size)
{
    (void)source;
    /* The first page is missing. */
    for (size_t i = 0; i < size && address >= TRACE_PAGE_SIZE; i++)
        bytes[i] = state.code[(address + i) % CODE_SIZE];
    return address >= TRACE_PAGE_SIZE ? size : 0;
}

static struct graph *give_graph(struct flow_client *client, int64_t time)
{
    (void)client;
    (void)time;
    return state.graph;
}

static void take_run(struct flow_client *client, const struct flow_run *run)
{
    (void)client;
    REQUIRE(state.time <= run->span.start && run->span.start <= run->span.end);
    REQUIRE(run->count <= state.blocks_left);
    state.blocks_left -= run->count;
    for (struct flow_place at = {0}; at.index < run->count; at = flow_run_next(run, at))
        REQUIRE(run->ticks[at.tick].time <= run->ticks[at.tick + 1].time &&
                at.instructions < run->ticks[at.tick + 1].instructions);
    state.time = run->span.end;
}

static void take_stop(struct flow_client *client, const struct flow_stop *stop)
{
    (void)client;
    REQUIRE(state.time <= stop->time && stop->gap < GAP_REASON_COUNT);
    state.time = stop->time;
}

static struct trace_config read_config(struct input *input, uint8_t flags)
{
    struct trace_config config = {.family = 6,
                                  .mtc = flags & HAS_MTC,
                                  .cyc = flags & HAS_CYC,
                                  .no_return_compression = flags & NO_RETURN_COMPRESSION};

    config.model = input_byte(input);
    config.mtc_period = input_byte(input);
    config.nominal_ratio = input_byte(input);
    config.tsc_ctc_numerator = (uint32_t)input_number(input, 4);
    config.tsc_ctc_denominator = (uint32_t)input_number(input, 4);
    return config;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    uint8_t flags = input_byte(&input);
    struct trace_config config = read_config(&input, flags);
    size_t piece_size = 1 + input_number(&input, 2);
    struct code_source source = {.read = read_code};
    struct flow_client client = {give_graph, take_run, .stop = take_stop};
    struct clock_map clock = {0};

    if (input.size < CODE_SIZE)
        return 0;
    state.code = input_copy(&input, CODE_SIZE).bytes;
    state.graph = graph_create(&source);
    state.time = 0;
    state.blocks_left = input.size * MAX_BLOCKS_PER_BYTE;

    struct flow *flow = flow_create(&client, flags & USE_LIBIPT ? FLOW_LIBIPT : FLOW_GRAPH, 0);

    while (input.size) {
        struct input piece = input_copy(&input, piece_size);

        flow_feed(flow, &(struct flow_packets){piece.bytes, piece.size, &config, &clock});
        free((void *)piece.bytes);
        if (flags & SKIP_BETWEEN)
            flow_skip(flow, GAP_DAMAGED);
        if (flags & FORGET_BETWEEN)
            flow_forget_code(flow);
    }
    flow_finish(flow);
    flow_destroy(flow);
    graph_destroy(state.graph);
    free((void *)state.code);
    return 0;
}
