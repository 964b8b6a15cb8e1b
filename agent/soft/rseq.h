/* The kernel restarts a restartable sequence only if it runs at its own address, so a translation
 * of one would not be atomic. Nearly all code announces a sequence by taking the address of its
 * static descriptor. Any other is learnt from the thread's rseq area when it has first been armed.
 */
#pragma once

#include "agent/soft/code_map.h"
#include "agent/soft/instruction.h"

enum {
    MAX_SEQUENCES = 32
};

struct sequence {
    uint64_t descriptor;
    uint64_t start;
    uint64_t size;
    uint64_t abort;
};

/* Those that one thread has armed. */
struct sequences {
    struct sequence known[MAX_SEQUENCES];
    unsigned count;
};

/* Whether the instruction's pointer is to the descriptor of a sequence in `area`. */
bool rseq_is_announced(const struct instruction *instruction, const struct area *area);

/* Returns whether this thread has armed a new sequence, which its cache may hold. */
bool rseq_learn(struct sequences *sequences);

/* Where the kernel would send a thread that it interrupted at `address`. */
uint64_t rseq_restart(const struct sequences *sequences, uint64_t address);
