/* Writes the few x86 instructions that translations add. None of them changes a flag. */
#pragma once

#include <string.h>

#include "agent/soft/cache.h"

enum {
    OPCODE_JRCXZ = 0xe3,
    OPCODE_JUMP = 0xe9,
    OPCODE_LOAD = 0x8b,
    OPCODE_STORE = 0x89,
    OPCODE_MOVE_IMMEDIATE = 0xb8,
    REX_W = 0x48,
    REX_R = 0x04,
    REX_B = 0x01,
    MODRM_RIP = 0x05,
    JUMP_SIZE = 5,
};

struct emitter {
    struct cache *cache;
    uint8_t *at;
};

static inline void emit_bytes(struct emitter *out, const void *bytes, size_t size)
{
    memcpy(out->at, bytes, size);
    out->at += size;
}

#define EMIT(out, ...) \
    emit_bytes(out, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static inline void emit_u32(struct emitter *out, uint32_t value)
{
    emit_bytes(out, &value, sizeof(value));
}

/* The displacement that ends an instruction. */
static inline void emit_distance(struct emitter *out, const void *to)
{
    emit_u32(out, (uint32_t)((const uint8_t *)to - (out->at + sizeof(uint32_t))));
}

static inline void emit_jump(struct emitter *out, const void *to)
{
    EMIT(out, OPCODE_JUMP);
    emit_distance(out, to);
}

/* A load or a store between a register and a field of the machine. */
static inline void emit_access(struct emitter *out, uint8_t opcode, unsigned reg, const void *field)
{
    EMIT(out, reg >= R8 ? REX_W | REX_R : REX_W, opcode, (uint8_t)(reg % 8 << 3 | MODRM_RIP));
    emit_distance(out, field);
}

static inline void emit_spill(struct emitter *out, unsigned reg)
{
    emit_access(out, OPCODE_STORE, reg, &out->cache->machine->registers[reg]);
}

static inline void emit_unspill(struct emitter *out, unsigned reg)
{
    emit_access(out, OPCODE_LOAD, reg, &out->cache->machine->registers[reg]);
}

static inline void emit_constant(struct emitter *out, unsigned reg, uint64_t value)
{
    EMIT(out, reg >= R8 ? REX_W | REX_B : REX_W, (uint8_t)(OPCODE_MOVE_IMMEDIATE + reg % 8));
    emit_bytes(out, &value, sizeof(value));
}
