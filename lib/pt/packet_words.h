/* Reads the commonest packets with few tests, for the hot loop. Each reader may look at
 * PACKET_MAX_SIZE bytes. */
#pragma once

#include "lib/pt/packets.h"

enum {
    SHORT_TNT_BITS = 6,
    LONG_TNT_SIZE = 8,
};

/* Outcomes, the oldest in the top bit, and then a 1 that marks their end. */
typedef uint64_t outcome_word;

#define NO_OUTCOMES (UINT64_C(1) << 63)

static inline unsigned outcome_count(outcome_word outcomes)
{
    return (unsigned)(63 - __builtin_ctzll(outcomes));
}

static inline uint64_t read_word(const uint8_t *at)
{
    uint64_t word;

    memcpy(&word, at, sizeof(word));
    return word;
}

static inline bool is_short_tnt(unsigned first)
{
    return !(first & 1) & (first > 2);
}

static inline bool is_full_tnt(unsigned packet)
{
    return packet >> (SHORT_TNT_BITS + 1);
}

static inline outcome_word short_tnt_outcomes(unsigned packet)
{
    return (uint64_t)(packet | 1) << 1 << __builtin_clzll(packet);
}

/* Of up to eight short TNT packets, all but the last of them full. Each time that the walk stops
 * for more costs a misprediction. */
static inline __attribute__((always_inline)) outcome_word read_short_tnts(const uint8_t **at)
{
    const uint64_t each = UINT64_C(0x0101010101010101);
    uint64_t word = read_word(*at);
    uint64_t not_full = ((word ^ each * 0x80) & each * 0x81) | UINT64_C(1) << 56;
    unsigned full = (unsigned)__builtin_ctzll(not_full) / 8;
    unsigned last = word >> 8 * full & 0xff;
    unsigned is_tnt = is_short_tnt(last);
    uint64_t bits = __builtin_bswap64(word) >> 1 & each * 0x3f;

    bits = (bits & UINT64_C(0x003f003f003f003f)) | (bits & UINT64_C(0x3f003f003f003f00)) >> 2;
    bits = (bits & UINT64_C(0x00000fff00000fff)) | (bits & UINT64_C(0x0fff00000fff0000)) >> 4;
    bits = (bits & 0xffffff) << 16 | bits >> 32 << 40;
    *at += full + is_tnt;
    return (bits & ~(UINT64_MAX >> SHORT_TNT_BITS * full)) |
           short_tnt_outcomes((last & -is_tnt) | (is_tnt ^ 1) << 1) >> SHORT_TNT_BITS * full;
}

static inline outcome_word read_long_tnt(const uint8_t **at)
{
    uint64_t word = read_word(*at) >> 16 << 1 | 1;

    *at += LONG_TNT_SIZE;
    return word < 4 ? NO_OUTCOMES : word << 1 << __builtin_clzll(word);
}

/* Bit 2 of a CYC's first byte, and bit 0 of each later one, say that another follows. */
static inline bool is_rare_cyc(const uint8_t *at)
{
    return (read_word(at) & 0x107) == 0x107;
}

/* Of one that is not rare. Both are 0 for any other packet. */
struct cyc {
    size_t size;
    uint64_t cycles;
};

static inline struct cyc read_cyc(const uint8_t *at)
{
    static const struct cyc masks[8] = {[OPCODE_CYC] = {1, 0x1f}, [OPCODE_CYC | 4] = {2, 0xfff}};
    const struct cyc *mask = &masks[*at & 7];

    return (struct cyc){mask->size, (at[0] >> 3 | (uint64_t)at[1] >> 1 << 5) & mask->cycles};
}

/* With 16, 32 or 48 bits of address. */
static inline bool is_common_tip(unsigned first)
{
    return (first & OPCODE_IP_MASK) == OPCODE_TIP && (first >> 5) - 1 < pt_ipc_sext_48;
}

static inline size_t tip_size(unsigned first)
{
    return 1 + 2 * (first >> 5);
}

static inline uint64_t read_tip(const uint8_t *at, uint64_t last_ip)
{
    unsigned bits = 16 * (*at >> 5);
    uint64_t word = read_word(at + 1) << (64 - bits);
    uint64_t is_signed = -(uint64_t)(bits == 48);
    uint64_t high = ((uint64_t)((int64_t)word >> 63) & is_signed) | (last_ip >> bits & ~is_signed);

    return high << bits | word >> (64 - bits);
}
