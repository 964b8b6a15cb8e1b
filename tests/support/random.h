/* Seeded random numbers, for property tests and mutators. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The next number of the sequence that `seed` started (SplitMix64). */
static inline uint64_t random_next(uint64_t *seed)
{
    uint64_t value = *seed += 0x9e3779b97f4a7c15u;

    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9u;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebu;
    return value ^ (value >> 31);
}

static inline uint32_t random_below(uint64_t *seed, size_t bound)
{
    return (uint32_t)(random_next(seed) % bound);
}
