/* The kernel restarts a restartable sequence only if it runs at its own address, so a translation
 * of one would not be atomic. Code announces a sequence by taking the address of its descriptor. */
#pragma once

#include "agent/soft/code_map.h"
#include "agent/soft/instruction.h"

/* Whether the instruction's pointer is to the descriptor of a sequence in `area`. */
bool rseq_is_announced(const struct instruction *instruction, const struct area *area);
