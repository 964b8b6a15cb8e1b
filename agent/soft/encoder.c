#include "agent/soft/encoder.h"

#include <string.h>

enum {
    OPCODE_TIP_PGD = 0x01,
    OPCODE_TIP = 0x0d,
    OPCODE_TIP_PGE = 0x11,
    OPCODE_TSC = 0x19,
    OPCODE_FUP = 0x1d,

    IP_LOW_16 = 1 << 5,
    IP_LOW_32 = 2 << 5,
    IP_LOW_48 = 3 << 5,
    IP_WHOLE = 6 << 5,

    NO_OUTCOMES = 1,
    FULL_TNT = 1 << 6,
    TSC_BYTES = 7,
    SYNC_PERIOD = 8192,

    /* A TNT and a TIP, or a MODE and a TIP.PGE. */
    MAX_BLOCK_BYTES = 11,
    MAX_OTHER_BYTES = 1024,
};

_Static_assert(ENCODER_MAX_BLOCKS *MAX_BLOCK_BYTES + MAX_OTHER_BYTES <= SOFT_MAX_RECORD_SIZE,
               "a full log must fit in a record");

static const uint8_t psb[] = {2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82,
                              2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82};
static const uint8_t psbend[] = {2, 0x23};
static const uint8_t mode_64_bits[] = {0x99, 1};

static inline void put(struct encoder *encoder, const uint8_t *bytes, size_t size)
{
    memcpy(encoder->packets + encoder->size, bytes, size);
    encoder->size += size;
}

/* An opcode, and the low `size` bytes of `payload`. */
static inline void put_packet(struct encoder *encoder, unsigned opcode, uint64_t payload,
                              size_t size)
{
    uint8_t *at = encoder->packets + encoder->size;

    encoder->size += 1 + size;
    encoder->since_sync += 1 + size;
    *at = (uint8_t)opcode;
    memcpy(at + 1, &payload, sizeof(payload));
}

static inline void flush_outcomes(struct encoder *encoder)
{
    if (encoder->outcomes != NO_OUTCOMES)
        put_packet(encoder, encoder->outcomes << 1, 0, 0);
    encoder->outcomes = NO_OUTCOMES;
}

static inline void put_outcome(struct encoder *encoder, bool taken)
{
    encoder->outcomes = encoder->outcomes << 1 | taken;
    if (encoder->outcomes >= FULL_TNT)
        flush_outcomes(encoder);
}

static inline void put_ip(struct encoder *encoder, unsigned opcode, uint64_t address)
{
    uint64_t changed = address ^ encoder->last_ip;

    flush_outcomes(encoder);
    encoder->last_ip = address;
    if (!(changed >> 16))
        put_packet(encoder, opcode | IP_LOW_16, address, 2);
    else if (!(changed >> 32))
        put_packet(encoder, opcode | IP_LOW_32, address, 4);
    else if (!(address >> 47))
        put_packet(encoder, opcode | IP_LOW_48, address, 6);
    else
        put_packet(encoder, opcode | IP_WHOLE, address, 8);
}

static inline void push_return(struct encoder *encoder, uint64_t address)
{
    encoder->returns[encoder->return_top++ % ENCODER_RETURNS] = address;
    encoder->return_count += encoder->return_count < ENCODER_RETURNS;
}

static inline void put_return(struct encoder *encoder, uint64_t address)
{
    if (encoder->return_count-- &&
        encoder->returns[--encoder->return_top % ENCODER_RETURNS] == address) {
        put_outcome(encoder, true);
        return;
    }
    /* Decoders differ on whether such a return pops. Starting afresh suits both kinds. */
    encoder->return_count = 0;
    put_ip(encoder, OPCODE_TIP, address);
}

static inline void put_branch(struct encoder *encoder, const struct block *from, uint64_t to)
{
    if (from->kind == BLOCK_CONDITIONAL) {
        put_outcome(encoder, to != from->end);
    } else if (from->kind == BLOCK_CALL) {
        /* A call of the next instruction only reads rip, and never returns. */
        if (to != from->end)
            push_return(encoder, from->end);
    } else if (from->kind == BLOCK_RETURN) {
        put_return(encoder, to);
    } else if (from->kind == BLOCK_INDIRECT_JUMP) {
        put_ip(encoder, OPCODE_TIP, to);
    } else if (from->kind == BLOCK_INDIRECT_CALL) {
        push_return(encoder, from->end);
        put_ip(encoder, OPCODE_TIP, to);
    }
}

static void put_sync(struct encoder *encoder, uint64_t address, uint64_t ticks)
{
    flush_outcomes(encoder);
    encoder->last_ip = 0;
    encoder->return_count = 0;
    encoder->since_sync = 0;
    put(encoder, psb, sizeof(psb));
    encoder_tell_time(encoder, ticks);
    put(encoder, mode_64_bits, sizeof(mode_64_bits));
    if (encoder->on)
        put_ip(encoder, OPCODE_FUP, address);
    put(encoder, psbend, sizeof(psbend));
}

void encoder_start(struct encoder *encoder, uint64_t ticks)
{
    encoder->on = false;
    encoder->warming = true;
    encoder->last = NULL;
    encoder->outcomes = NO_OUTCOMES;
    encoder->size = 0;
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
    put(encoder, mode_64_bits, sizeof(mode_64_bits));
    put_ip(encoder, OPCODE_TIP_PGE, block->address);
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
    for (; i < count; i++) {
        const struct block *block = &blocks[numbers[i]];

        put_branch(encoder, last, block->address);
        last = block;
    }
    encoder->last = last;
}

void encoder_arrive(struct encoder *encoder, uint64_t address)
{
    if (encoder->last)
        put_branch(encoder, encoder->last, address);
    encoder->last = NULL;
}

static void disable(struct encoder *encoder, uint64_t destination)
{
    flush_outcomes(encoder);
    if (destination)
        put_ip(encoder, OPCODE_TIP_PGD, destination);
    else
        put_packet(encoder, OPCODE_TIP_PGD, 0, 0);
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
        put_ip(encoder, OPCODE_FUP, address);
    }
    encoder->return_count = 0;
    disable(encoder, address);
}

void encoder_interrupt(struct encoder *encoder, uint64_t address)
{
    if (!encoder->on)
        return;
    put_ip(encoder, OPCODE_FUP, address);
    disable(encoder, 0);
}

void encoder_enter_kernel(struct encoder *encoder)
{
    if (encoder->on)
        disable(encoder, 0);
}

void encoder_tell_time(struct encoder *encoder, uint64_t ticks)
{
    flush_outcomes(encoder);
    put_packet(encoder, OPCODE_TSC, ticks, TSC_BYTES);
}
