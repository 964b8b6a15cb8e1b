/* The lengths of the x86-64 instructions that compilers mostly use, from a table. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct opcode_form {
    uint8_t size;  /* 0 if the table lacks the instruction */
    uint8_t class; /* an enum pt_insn_class */
};

/* It looks at no more than 6 bytes. */
struct opcode_form opcode_read_common(const uint8_t *bytes);

/* Legacy or REX. */
static inline bool opcode_is_prefix(uint8_t byte)
{
    return (byte & 0xf0) == 0x40 || (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 ||
           byte == 0xf0 || byte == 0xf2 || byte == 0xf3;
}
