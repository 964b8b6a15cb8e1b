/* Follows the TSC through a stream's timing packets. TSC packets give it outright, MTC packets
 * count a slower clock from the last TMA, and CYC packets count core cycles in between. */
#pragma once

#include "lib/base/clock_map.h"
#include "lib/pt/packets.h"

/* Zeroed, it has seen no packet. */
struct timing {
    uint64_t base;   /* the TSC at the last TSC or MTC packet, or change of frequency; 0 if none */
    uint64_t cycles; /* since then */
    uint8_t core_ratio;

    bool has_tma;
    uint8_t known_ctc_bits; /* of the last MTC value, as a TMA may give only some */
    uint8_t last_mtc;
    struct pt_packet_tma tma; /* the crystal clock at `base` */
    uint64_t ctc_origin;      /* the TSC from which `ctc_elapsed` counts */
    uint64_t ctc_elapsed;
};

/* Takes any packet, and returns whether it was one that tells the time. */
bool timing_update(struct timing *timing, const struct trace_config *config,
                   const struct pt_packet *packet);

/* The same for an MTC packet. */
bool timing_take_mtc(struct timing *timing, const struct trace_config *config, uint8_t mtc);

/* Whether any further packets would tell both the same times. */
bool timing_equal(const struct timing *a, const struct timing *b);

/* The low 56 bits of the TSC, or 0 before the first TSC packet. */
static inline uint64_t timing_tsc(const struct timing *timing, const struct trace_config *config)
{
    if (!timing->base || !timing->cycles || !timing->core_ratio)
        return timing->base;
    return timing->base + timing->cycles * config->nominal_ratio / timing->core_ratio;
}

/* Gives the same for any count of cycles since the base, and seldom divides. */
struct cycle_clock {
    uint64_t base;
    uint64_t rate; /* of the TSC for each cycle, times 2^32 and rounded up */
    uint8_t nominal_ratio;
    uint8_t core_ratio;
};

static inline struct cycle_clock timing_cycle_clock(const struct timing *timing,
                                                    const struct trace_config *config)
{
    const uint8_t core = MAX(timing->core_ratio, 1);
    const uint8_t nominal = timing->base && timing->core_ratio ? config->nominal_ratio : 0;

    return (struct cycle_clock){timing->base, (((uint64_t)nominal << 32) + core - 1) / core,
                                nominal, core};
}

static inline uint64_t cycle_clock_tsc(const struct cycle_clock *clock, uint64_t cycles)
{
    /* Below this, the rounding adds less than a 256th. */
    if (__builtin_expect(cycles < 1 << 24, 1))
        return clock->base + (cycles * clock->rate >> 32);
    return clock->base + cycles * clock->nominal_ratio / clock->core_ratio;
}

/* The whole TSC for such a value, given one that is within some months of it. */
static inline uint64_t timing_whole_tsc(uint64_t tsc, uint64_t near)
{
    const unsigned missing_bits = 8;
    int64_t distance = (int64_t)((tsc - near) << missing_bits) >> missing_bits;

    return distance < 0 && (uint64_t)-distance > near ? tsc : near + (uint64_t)distance;
}

/* The recording's time for such a value. */
int64_t timing_time(const struct clock_map *clock, uint64_t tsc);

enum {
    TIMING_MAX_RESTATED = 4 * PACKET_MAX_SIZE
};

/* Writes the packets that bring a fresh decoder to the same state, and returns their end. */
uint8_t *timing_restate(const struct timing *timing, uint8_t *at);
