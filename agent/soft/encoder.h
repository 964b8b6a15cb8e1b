/* Turns the blocks that a thread ran into the Intel PT packets that a processor would have written
 * for them, with return compression, and with TSC as the only timing packet. */
#pragma once

#include "agent/soft/block.h"
#include "markers/soft.h"

enum {
    ENCODER_MAX_BLOCKS = 1024,
    ENCODER_RETURNS = 64,
};

/* The caller takes the packets, and sets `size` to 0, after each ENCODER_MAX_BLOCKS blocks. */
struct encoder {
    bool on;                  /* tracing is enabled, as the decoder sees it */
    bool warming;             /* the agent's own code is left out until the program's runs */
    const struct block *last; /* it was entered, and it is not yet known where it led */
    uint64_t last_ip;
    uint32_t outcomes; /* those not yet written, under a leading 1 */
    uint32_t return_top;
    uint32_t return_count;
    uint64_t returns[ENCODER_RETURNS];
    size_t since_sync;
    size_t size;
    uint8_t packets[SOFT_MAX_RECORD_SIZE];
};

/* Begins a stream that needs nothing before it, with tracing off. */
void encoder_start(struct encoder *encoder, uint64_t ticks);

/* The thread entered the blocks with these numbers, one after the other. */
void encoder_add(struct encoder *encoder, const struct block *blocks, const uint32_t *numbers,
                 size_t count);

/* The last block ran to its end, and led to `address`. */
void encoder_arrive(struct encoder *encoder, uint64_t address);

/* The same, but what is there will not be traced, and is a gap. */
void encoder_escape(struct encoder *encoder, uint64_t address);

/* The thread stopped before `address`, which is in the last block or where it has arrived. */
void encoder_interrupt(struct encoder *encoder, uint64_t address);

/* The last block is a system call, which now enters the kernel. */
void encoder_enter_kernel(struct encoder *encoder);

void encoder_tell_time(struct encoder *encoder, uint64_t ticks);

/* Writes a PSB if one is due. The thread has arrived at `address`. */
void encoder_sync(struct encoder *encoder, uint64_t address, uint64_t ticks);
