#include "agent/preload/prologue.h"

#include "agent/preload/probe.h"

enum {
    PREFIX_FS = 0x64,
    REX_W = 0x08,
    ESCAPE = 0x0f,
    JCC_SHORT = 0x70, /* plus the condition, as is JCC_NEAR, which follows ESCAPE */
    JCC_NEAR = 0x80,
    CALL_NEAR = 0xe8,
    JMP_NEAR = 0xe9,
    JMP_SHORT = 0xeb,
    ALWAYS = 16, /* these two beside the sixteen conditions */
    CALLS = 17,
};

struct instruction {
    size_t size;         /* 0 if unknown */
    size_t displacement; /* where its 32-bit distance from the next instruction lies, or 0 */
    bool branches;
    uint8_t condition;
    uintptr_t target;
};

static int32_t read_i32(const uint8_t *bytes)
{
    int32_t value;

    memcpy(&value, bytes, sizeof(value));
    return value;
}

static bool write_distance(uint8_t *out, uintptr_t from, uintptr_t to)
{
    int64_t distance = (int64_t)(to - from);
    int32_t narrow = (int32_t)distance;

    memcpy(out, &narrow, sizeof(narrow));
    return narrow == distance;
}

/* An instruction whose ModRM byte is at `at`. */
static struct instruction with_operand(const uint8_t *code, size_t at, size_t immediate_size)
{
    unsigned mode = code[at] >> 6;
    unsigned base = code[at] & 7;
    struct instruction result = {.size = at + 1 + immediate_size};

    if (mode == 0 && base == 5)
        result.displacement = at + 1;
    if (mode != 3 && base == 4) {
        base = code[at + 1] & 7;
        result.size++;
    }
    if (mode == 1)
        result.size++;
    else if (mode == 2 || (mode == 0 && base == 5))
        result.size += 4;
    return result;
}

static struct instruction branch(const uint8_t *code, size_t size, int32_t distance, int condition)
{
    return (struct instruction){
        .size = size,
        .branches = true,
        .condition = (uint8_t)condition,
        .target = (uintptr_t)code + size + (uintptr_t)(intptr_t)distance,
    };
}

static struct instruction decode_plain(const uint8_t *code)
{
    size_t at = code[0] == PREFIX_FS;
    uint8_t rex = (code[at] & 0xf0) == 0x40 ? code[at++] : 0;
    uint8_t opcode = code[at++];

    if ((opcode & 0xf8) == 0x50 || opcode == 0x90) /* push, nop */
        return (struct instruction){.size = at};
    if ((opcode & 0xf8) == 0xb8) /* mov of a constant */
        return (struct instruction){.size = at + (rex & REX_W ? 8 : 4)};
    if (opcode < 0x40 && (opcode & 7) < 4) /* add, or, adc, sbb, and, sub, xor, cmp */
        return with_operand(code, at, 0);
    if (opcode == 0x63 || opcode == 0x8d || (opcode >= 0x84 && opcode <= 0x8b))
        return with_operand(code, at, 0); /* movsxd, lea, test, xchg, mov */
    if (opcode == 0x80 || opcode == 0x83) /* arithmetic with a constant */
        return with_operand(code, at, 1);
    if (opcode == 0x81 || (opcode == 0xc7 && !(code[at] & 0x38)))
        return with_operand(code, at, 4);
    if (opcode == 0x6a || opcode == 0x68) /* push of a constant */
        return (struct instruction){.size = at + (opcode == 0x6a ? 1 : 4)};
    if (opcode == 0xff && (code[at] & 0x38) == 0x30) /* push from memory */
        return with_operand(code, at, 0);
    if (opcode == ESCAPE && ((code[at] & 0xf6) == 0xb6 || code[at] == 0x1f))
        return with_operand(code, at + 1, 0); /* movzx, movsx, long nop */
    return (struct instruction){0};
}

static bool has_shadow_stack(void)
{
    uint64_t pointer = 0;

    __asm__ volatile("rdsspq %0" : "+r"(pointer)); /* does nothing where there is none */
    return pointer != 0;
}

static struct instruction decode(const uint8_t *code)
{
    if (code[0] == 0xf3 && code[1] == ESCAPE && code[2] == 0x1e && code[3] == 0xfa) /* endbr64 */
        return (struct instruction){.size = 4};
    if ((code[0] & 0xf0) == JCC_SHORT)
        return branch(code, 2, (int8_t)code[1], code[0] & 0xf);
    if (code[0] == ESCAPE && (code[1] & 0xf0) == JCC_NEAR)
        return branch(code, 6, read_i32(code + 2), code[1] & 0xf);
    if (code[0] == JMP_SHORT)
        return branch(code, 2, (int8_t)code[1], ALWAYS);
    if (code[0] == JMP_NEAR)
        return branch(code, 5, read_i32(code + 1), ALWAYS);
    if (code[0] == CALL_NEAR && !has_shadow_stack())
        return branch(code, 5, read_i32(code + 1), CALLS);
    return decode_plain(code);
}

size_t prologue_jump(uint8_t *out, uintptr_t from, uintptr_t to)
{
    out[0] = JMP_NEAR;
    return write_distance(out + 1, from + PROBE_JUMP_SIZE, to) ? PROBE_JUMP_SIZE : 0;
}

/* A push and a jump, so that the callee returns straight to the function. A call is always the last
 * instruction to move. */
static size_t move_call(const uint8_t *next, uintptr_t target, uintptr_t address, uint8_t *out)
{
    const uint8_t push[] = {0xff, 0x35, PROBE_JUMP_SIZE, 0, 0, 0}; /* the word after the jump */

    memcpy(out, push, sizeof(push));
    memcpy(out + sizeof(push) + PROBE_JUMP_SIZE, &next, sizeof(next));
    if (!prologue_jump(out + sizeof(push), address + sizeof(push), target))
        return 0;
    return sizeof(push) + PROBE_JUMP_SIZE + sizeof(next);
}

/* Returns the size of the copy, or 0 if what it refers to is out of reach from there. */
static size_t move_one(const uint8_t *code, const struct instruction *instruction,
                       uintptr_t address, uint8_t *out)
{
    size_t size = instruction->size;

    if (instruction->branches && instruction->condition == ALWAYS)
        return prologue_jump(out, address, instruction->target);
    if (instruction->branches && instruction->condition == CALLS)
        return move_call(code + size, instruction->target, address, out);
    if (instruction->branches) {
        out[0] = ESCAPE;
        out[1] = JCC_NEAR | instruction->condition;
        return write_distance(out + 2, address + 6, instruction->target) ? 6 : 0;
    }
    memcpy(out, code, size);
    if (instruction->displacement) {
        intptr_t distance = read_i32(code + instruction->displacement);

        if (!write_distance(out + instruction->displacement, address + size,
                            (uintptr_t)code + size + (uintptr_t)distance))
            return 0;
    }
    return size;
}

size_t prologue_move(const uint8_t *function, uintptr_t address, uint8_t out[PROLOGUE_MAX_SIZE])
{
    size_t taken = 0;
    size_t size = 0;
    size_t added;

    while (taken < PROBE_JUMP_SIZE) {
        struct instruction instruction = decode(function + taken);

        if (!instruction.size)
            return 0;
        if (instruction.branches && instruction.target - (uintptr_t)function < PROBE_JUMP_SIZE)
            return 0;
        added = move_one(function + taken, &instruction, address + size, out + size);
        taken += instruction.size;
        size += added;
        /* What follows an early jump may be another function. */
        if (!added || (instruction.condition == ALWAYS && taken < PROBE_JUMP_SIZE))
            return 0;
    }
    added = prologue_jump(out + size, address + size, (uintptr_t)function + taken);
    return added ? size + added : 0;
}
