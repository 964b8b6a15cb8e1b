/* Moves a function's first instructions to another address. It knows only the x86-64 instructions
 * that compilers begin functions with, and refuses the rest. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    PROLOGUE_MAX_SIZE = 48
};

/* Fills `out` with code that, run at `address`, does what the instructions over the function's
 * first five bytes do and then continues in the function. Returns its size, or 0 to refuse. */
size_t prologue_move(const uint8_t *function, uintptr_t address, uint8_t out[PROLOGUE_MAX_SIZE]);

/* Writes the five bytes of a jump at `from`. Returns 0 if `to` is out of reach. */
size_t prologue_jump(uint8_t *out, uintptr_t from, uintptr_t to);
