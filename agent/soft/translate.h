/* Turns the program's code into blocks. */
#pragma once

#include "agent/soft/cache.h"
#include "agent/soft/rseq.h"

/* Adds a chain for `address`, which lies in `area`, to a cache that has room. The caller has saved
 * the vector registers. */
struct block *translate(struct cache *cache, const struct area *area,
                        const struct sequences *sequences, uint64_t address);
