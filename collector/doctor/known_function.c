#include "collector/doctor/known_function.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/pt/flow.h"

/* Each turn has a conditional branch and a return, and a direct or an indirect call in turn. */
__asm__(".pushsection .text\n"
        ".type known_function, @function\n"
        "known_function:\n"
        "    lea known_leaf(%rip), %rax\n"
        "1:  test $1, %edi\n"
        "    jz 2f\n"
        "    call known_leaf\n"
        "    jmp 3f\n"
        "2:  call *%rax\n"
        "    nop\n"
        "3:  dec %edi\n"
        "    jnz 1b\n"
        "    ret\n"
        "known_leaf:\n"
        "    endbr64\n"
        "    ret\n"
        "known_end:\n"
        ".size known_function, . - known_function\n"
        ".popsection\n");

#pragma GCC visibility push(hidden)
void known_function(unsigned turns);
extern const char known_leaf[];
extern const char known_end[];
#pragma GCC visibility pop

enum {
    /* A decoder's times are exact only at timing packets. */
    SLACK_TICKS = 100000
};

struct counter {
    struct flow_client client; /* first, as callbacks cast it back */
    struct graph *graph;
    int64_t length; /* of the trace, in ticks */
    struct known_counts counts;
};

struct own_memory {
    struct code_source source; /* likewise */
    int fd;
};

static size_t read_own_code(struct code_source *source, uint64_t address, uint8_t *bytes,
                            size_t size)
{
    ssize_t got = pread(((struct own_memory *)source)->fd, bytes, size, (off_t)address);

    return got > 0 ? (size_t)got : 0;
}

static struct graph *graph_at(struct flow_client *client, int64_t time)
{
    (void)time;
    return ((struct counter *)client)->graph;
}

static void count_run(struct flow_client *client, const struct flow_run *run)
{
    struct counter *counter = (struct counter *)client;

    for (struct flow_place at = {0}; at.index < run->count; at = flow_run_next(run, at)) {
        const struct block *block = run->blocks[at.index];
        int64_t time = run->ticks[at.tick].time;

        if (block->address < (uintptr_t)known_function || block->address >= (uintptr_t)known_end)
            continue;
        counter->counts.instructions += block->count;
        counter->counts.calls += block->address == (uintptr_t)known_leaf;
        counter->counts.mistimed |= time < -SLACK_TICKS || time > counter->length + SLACK_TICKS;
    }
}

static void note_stop(struct flow_client *client, const struct flow_stop *stop)
{
    if (stop->gap)
        ((struct counter *)client)->counts.gap = stop->gap;
}

void known_function_run(void)
{
    known_function(KNOWN_CALLS);
}

/* Times count ticks from the start of the trace. */
struct known_counts known_function_decode(const struct known_trace *trace,
                                          const struct trace_config *config)
{
    struct own_memory memory = {{.read = read_own_code},
                                open("/proc/self/mem", O_RDONLY | O_CLOEXEC)};
    struct counter counter = {
        .client = {.graph = graph_at, .run = count_run, .stop = note_stop},
        .graph = graph_create(&memory.source),
        .length = (int64_t)(trace->end - trace->start),
    };
    struct flow *flow = flow_create(&counter.client, FLOW_GRAPH, 0);
    struct clock_map clock = {0};

    clock_map_add(&clock, (struct clock_pair){trace->start, 0});
    flow_feed(flow,
              &(struct flow_packets){trace->packets.items, trace->packets.count, config, &clock});
    flow_finish(flow);
    counter.counts.mistimed |= !flow_status(flow).timed;

    flow_destroy(flow);
    graph_destroy(counter.graph);
    clock_map_free(&clock);
    close(memory.fd);
    return counter.counts;
}
