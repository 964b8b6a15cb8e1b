/* Times a marker, an LTTng-UST tracepoint and a bare ring in alternating bursts, and prints the
 * median nanoseconds of thread CPU time that each takes. */
#include <ipcprof.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

/* LTTng's macros expand to code that is not written for -Wconversion. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "peer_tracepoint.h" /* NOLINT */
#pragma GCC diagnostic pop

enum {
    BURST = 100000,
    ROUNDS = 41,
    RING_SLOTS = 1 << 17,
    SETTLE_MICROSECONDS = 10000,
};

/* The floor: a 32-byte record with rdtsc, and a reader that is live. */
static struct {
    struct {
        uint64_t time, channel, id;
        uint32_t name, bytes;
    } slots[RING_SLOTS];
    _Alignas(64) uint64_t head;
    _Alignas(64) uint64_t tail;
} ring;

static void *read_ring(void *sum)
{
    for (;; usleep(1000)) {
        uint64_t head = __atomic_load_n(&ring.head, __ATOMIC_ACQUIRE);

        for (uint64_t at = ring.tail; at < head; at++)
            *(volatile uint64_t *)sum += ring.slots[at % RING_SLOTS].time;
        __atomic_store_n(&ring.tail, head, __ATOMIC_RELEASE);
    }
    return NULL;
}

static void burst_of_bare_ring(ipcprof_name name)
{
    for (uint64_t id = 0; id < BURST; id++) {
        uint64_t head = ring.head;

        if (head - __atomic_load_n(&ring.tail, __ATOMIC_ACQUIRE) == RING_SLOTS)
            continue;
        ring.slots[head % RING_SLOTS] = (__typeof__(ring.slots[0])){__rdtsc(), 1, id, name, 64};
        __atomic_store_n(&ring.head, head + 1, __ATOMIC_RELEASE);
    }
}

static void burst_of_markers(ipcprof_name name)
{
    for (uint64_t id = 0; id < BURST; id++)
        ipcprof_send(1, id, name, 64);
}

static void burst_of_tracepoints(ipcprof_name name)
{
    for (uint64_t id = 0; id < BURST; id++)
        lttng_ust_tracepoint(ipcprof_peer, send, 1, id, name, 64);
}

static double cpu_nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void)
{
    static void (*const bursts[])(ipcprof_name) = {burst_of_markers, burst_of_tracepoints,
                                                   burst_of_bare_ring};
    static double costs[3][ROUNDS];
    static uint64_t sum;
    ipcprof_name name = ipcprof_intern("Message");
    pthread_t reader;

    pthread_create(&reader, NULL, read_ring, &sum);
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t kind = 0; kind < 3; kind++) {
            double start = cpu_nanoseconds();

            bursts[kind](name);
            costs[kind][round] = (cpu_nanoseconds() - start) / BURST;
            usleep(SETTLE_MICROSECONDS);
        }
    }
    for (size_t kind = 0; kind < 3; kind++) {
        qsort(costs[kind], ROUNDS, sizeof(double), compare);
        printf("%f ", costs[kind][ROUNDS / 2]);
    }
    printf("%d\n", BURST * ROUNDS);
    return 0;
}
