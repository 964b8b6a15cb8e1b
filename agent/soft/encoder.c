#include "agent/soft/encoder.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum {
    OPCODE_TIP_PGD = 0x01,
    OPCODE_EXTENDED = 0x02,
    OPCODE_TIP = 0x0d,
    OPCODE_TIP_PGE = 0x11,
    OPCODE_TSC = 0x19,
    OPCODE_FUP = 0x1d,
    OPCODE_LONG_TNT = 0xa3,

    IP_LOW_16 = 1 << 5,
    IP_LOW_32 = 2 << 5,
    IP_LOW_48 = 3 << 5,
    IP_WHOLE = 6 << 5,

    NO_OUTCOMES = 1,
    SHORT_TNT_BITS = 6,
    LONG_TNT_BITS = 47,
    LONG_TNT_BYTES = 7,
    TSC_BYTES = 7,
    SYNC_PERIOD = 8192,

    /* A TNT and a TIP, or a MODE and a TIP.PGE. A chain's outcomes take less. */
    MAX_CHAIN_BYTES = 11,
    MAX_OTHER_BYTES = 1024,
};

_Static_assert(ENCODER_MAX_CHAINS *MAX_CHAIN_BYTES + MAX_OTHER_BYTES <= SOFT_MAX_RECORD_SIZE,
               "a full log must fit in a record");

static const uint8_t psb[] = {2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82,
                              2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82};
static const uint8_t psbend[] = {2, 0x23};
static const uint8_t mode_64_bits[] = {0x99, 1};

INLINE void put(struct pen *pen, const uint8_t *bytes, size_t size)
{
    memcpy(pen->at, bytes, size);
    pen->at += size;
}

/* An opcode, and the low `size` bytes of `payload`. */
INLINE void put_packet(struct pen *pen, unsigned opcode, uint64_t payload, size_t size)
{
    *pen->at = (uint8_t)opcode;
    memcpy(pen->at + 1, &payload, sizeof(payload));
    pen->at += 1 + size;
}

INLINE void flush_outcomes(struct pen *pen)
{
    uint64_t outcomes = pen->outcomes;

    while (outcomes >> (SHORT_TNT_BITS + 1)) {
        unsigned rest = 63 - (unsigned)__builtin_clzll(outcomes) - SHORT_TNT_BITS;
        uint64_t stop = UINT64_C(1) << rest;

        *pen->at++ = (uint8_t)(outcomes >> rest << 1);
        outcomes = stop | (outcomes & (stop - 1));
    }
    /* Stored even if it is empty, as a branch here would be mispredicted. */
    *pen->at = (uint8_t)(outcomes << 1);
    pen->at += outcomes != NO_OUTCOMES;
    pen->outcomes = NO_OUTCOMES;
}

INLINE void put_outcome(struct pen *pen, bool taken)
{
    pen->outcomes = pen->outcomes * 2 + taken;
    if (__builtin_expect(pen->outcomes >> LONG_TNT_BITS != 0, 0)) {
        put_packet(pen, OPCODE_EXTENDED, pen->outcomes << 8 | OPCODE_LONG_TNT, LONG_TNT_BYTES);
        pen->outcomes = NO_OUTCOMES;
    }
}

INLINE void put_ip(struct pen *pen, unsigned opcode, uint64_t address)
{
    uint64_t changed = address ^ pen->last_ip;

    flush_outcomes(pen);
    pen->last_ip = address;
    if (!(changed >> 16))
        put_packet(pen, opcode | IP_LOW_16, address, 2);
    else if (!(changed >> 32))
        put_packet(pen, opcode | IP_LOW_32, address, 4);
    else if (!(address >> 47))
        put_packet(pen, opcode | IP_LOW_48, address, 6);
    else
        put_packet(pen, opcode | IP_WHOLE, address, 8);
}

INLINE void push_return(struct pen *pen, uint64_t address)
{
    pen->returns[pen->return_top++ % ENCODER_RETURNS] = address;
    pen->return_count += pen->return_count < ENCODER_RETURNS;
}

INLINE void put_return(struct pen *pen, uint64_t address)
{
    if (pen->return_count-- && pen->returns[--pen->return_top % ENCODER_RETURNS] == address) {
        put_outcome(pen, true);
        return;
    }
    /* Decoders differ on whether such a return pops. Starting afresh suits both kinds. */
    pen->return_count = 0;
    put_ip(pen, OPCODE_TIP, address);
}

INLINE void put_branch(struct pen *pen, const struct block *from, uint64_t to)
{
    for (; from->falls_through && from->target != to; from++)
        put_outcome(pen, false);
    if (from->kind == BLOCK_CONDITIONAL) {
        put_outcome(pen, to != from->end);
    } else if (from->kind == BLOCK_CALL) {
        /* A call of the next instruction only reads rip, and never returns. */
        if (to != from->end)
            push_return(pen, from->end);
    } else if (from->kind == BLOCK_RETURN) {
        put_return(pen, to);
    } else if (from->kind == BLOCK_INDIRECT_JUMP) {
        put_ip(pen, OPCODE_TIP, to);
    } else if (from->kind == BLOCK_INDIRECT_CALL) {
        push_return(pen, from->end);
        put_ip(pen, OPCODE_TIP, to);
    }
}

static void put_sync(struct encoder *encoder, uint64_t address, uint64_t ticks)
{
    flush_outcomes(&encoder->pen);
    encoder->pen.last_ip = 0;
    encoder->pen.return_count = 0;
    encoder->since_sync = 0;
    put(&encoder->pen, psb, sizeof(psb));
    encoder_tell_time(encoder, ticks);
    put(&encoder->pen, mode_64_bits, sizeof(mode_64_bits));
    if (encoder->on)
        put_ip(&encoder->pen, OPCODE_FUP, address);
    put(&encoder->pen, psbend, sizeof(psbend));
}

void encoder_start(struct encoder *encoder, uint64_t ticks)
{
    encoder->on = false;
    encoder->warming = true;
    encoder->last = NULL;
    encoder->pen =
        (struct pen){encoder->packets, .outcomes = NO_OUTCOMES, .returns = encoder->returns};
    put_sync(encoder, 0, ticks);
}

void encoder_sync(struct encoder *encoder, uint64_t address, uint64_t ticks)
{
    if (encoder->since_sync >= SYNC_PERIOD)
        put_sync(encoder, address, ticks);
}

static void try_enabling(struct encoder *encoder, const struct block *block)
{
    if (block->origin == ORIGIN_GENERATED || (block->origin == ORIGIN_AGENT && encoder->warming))
        return;
    encoder->on = true;
    encoder->warming = false;
    put(&encoder->pen, mode_64_bits, sizeof(mode_64_bits));
    put_ip(&encoder->pen, OPCODE_TIP_PGE, block->address);
}

void encoder_add(struct encoder *encoder, const struct block *blocks, const uint32_t *numbers,
                 size_t count)
{
    const struct block *last = encoder->last;
    size_t i = 0;

    for (; i < count && !last; i++) {
        if (!encoder->on)
            try_enabling(encoder, &blocks[numbers[i]]);
        if (encoder->on)
            last = &blocks[numbers[i]];
    }

    struct pen pen = encoder->pen;

    for (; i < count; i++) {
        const struct block *block = &blocks[numbers[i]];

        put_branch(&pen, last, block->address);
        last = block;
    }
    encoder->pen = pen;
    encoder->last = last;
}

void encoder_fall_through(struct encoder *encoder, const struct block *block)
{
    for (; encoder->last && encoder->last < block; encoder->last++)
        put_outcome(&encoder->pen, false);
}

void encoder_arrive(struct encoder *encoder, uint64_t address)
{
    if (encoder->last)
        put_branch(&encoder->pen, encoder->last, address);
    encoder->last = NULL;
}

static void disable(struct encoder *encoder, uint64_t destination)
{
    flush_outcomes(&encoder->pen);
    if (destination)
        put_ip(&encoder->pen, OPCODE_TIP_PGD, destination);
    else
        put_packet(&encoder->pen, OPCODE_TIP_PGD, 0, 0);
    encoder->on = false;
    encoder->last = NULL;
}

void encoder_escape(struct encoder *encoder, uint64_t address)
{
    const struct block *last = encoder->last;

    if (!encoder->on)
        return;
    if (!last || last->kind < BLOCK_INDIRECT_JUMP || last->kind > BLOCK_RETURN) {
        encoder_arrive(encoder, address);
        put_ip(&encoder->pen, OPCODE_FUP, address);
    }
    encoder->pen.return_count = 0;
    disable(encoder, address);
}

void encoder_interrupt(struct encoder *encoder, uint64_t address)
{
    if (!encoder->on)
        return;
    put_ip(&encoder->pen, OPCODE_FUP, address);
    disable(encoder, 0);
}

void encoder_enter_kernel(struct encoder *encoder)
{
    if (encoder->on)
        disable(encoder, 0);
}

void encoder_tell_time(struct encoder *encoder, uint64_t ticks)
{
    flush_outcomes(&encoder->pen);
    put_packet(&encoder->pen, OPCODE_TSC, ticks, TSC_BYTES);
}

size_t encoder_take(struct encoder *encoder)
{
    size_t size = (size_t)(encoder->pen.at - encoder->packets);

    encoder->pen.at = encoder->packets;
    encoder->since_sync += size;
    return size;
}
