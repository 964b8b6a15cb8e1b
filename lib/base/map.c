/* Open addressing with linear probing. Removal shifts entries back, so there are no tombstones. */
#include "lib/base/map.h"

#include <string.h>

#include "lib/base/map_past.h"
#include "lib/base/memory.h"
#include "lib/base/scratch.h"

enum {
    FIRST_CAPACITY = 16,
    SPARSE_CAPACITY = 1024,
    /* A table may take this share of the scratch budget before its entries go to the past. From
     * then on it is small enough for the CPU's cache. */
    BUDGET_DIVISOR = 4,
    RECENT_CAPACITY = 1 << 15,
};

uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = hash_words(size, 0);

    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;

        memcpy(&word, (const char *)bytes + at, MIN(size - at, sizeof(word)));
        hash = hash_words(hash, word);
    }
    return hash;
}

static inline uint64_t fold(uint64_t word, uint64_t factor)
{
    unsigned __int128 product = (unsigned __int128)word * factor;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* A shorter chain of steps than hash_words(). With one fold, numbers in a row would cluster. */
static inline size_t home_of(const struct map *map, uint64_t a, uint64_t b)
{
    uint64_t mixed = fold(a * 0x94d049bb133111ebu ^ b, 0x9e3779b97f4a7c15u);

    return fold(mixed, 0xbf58476d1ce4e5b9u) & (map->capacity - 1);
}

/* The key's entry, or the empty one where it belongs. */
static inline struct map_entry *find(const struct map *map, uint64_t a, uint64_t b)
{
    size_t mask = map->capacity - 1;

    for (size_t at = home_of(map, a, b);; at = (at + 1) & mask) {
        struct map_entry *entry = &map->entries[at];

        if (!entry->value || (entry->a == a && entry->b == b))
            return entry;
    }
}

static size_t count_in_table(const struct map *map)
{
    return map->count - (map->past ? map_past_count(map->past) : 0);
}

/* A small table is kept sparse, as a collision costs more than its memory does. */
static bool is_full(const struct map *map)
{
    size_t quarters = map->capacity < SPARSE_CAPACITY ? 1 : map->past ? 2 : 3;

    return count_in_table(map) * 4 >= map->capacity * quarters;
}

static void make_room(struct map *map)
{
    struct map old = *map;
    bool is_too_large =
        old.capacity >= RECENT_CAPACITY &&
        2 * old.capacity * sizeof(*old.entries) >= scratch_budget() / BUDGET_DIVISOR;

    if (old.past || is_too_large) {
        map->past = map_past_add(old.past, old.entries, old.capacity);
        map->capacity = RECENT_CAPACITY;
    } else {
        map->capacity = MAX(old.capacity * 2, FIRST_CAPACITY);
    }
    map->entries = memory_new(map->capacity, sizeof(*map->entries));
    for (size_t at = 0; !map->past && at < old.capacity; at++) {
        if (old.entries[at].value)
            *find(map, old.entries[at].a, old.entries[at].b) = old.entries[at];
    }
    free(old.entries);
}

/* As find(), but in the past too. */
static inline struct map_entry *find_anywhere(const struct map *map, uint64_t a, uint64_t b)
{
    struct map_entry *entry = find(map, a, b);

    return entry->value || !map->past ? entry : map_past_find(map->past, a, b) ?: entry;
}

uint64_t map_get(const struct map *map, uint64_t a, uint64_t b)
{
    return map->count ? find_anywhere(map, a, b)->value : 0;
}

void map_put(struct map *map, uint64_t a, uint64_t b, uint64_t value)
{
    if (is_full(map))
        make_room(map);

    struct map_entry *entry = find_anywhere(map, a, b);

    map->count += !entry->value;
    *entry = (struct map_entry){a, b, value};
}

static bool is_in_table(const struct map *map, const struct map_entry *entry)
{
    return (uintptr_t)entry - (uintptr_t)map->entries < map->capacity * sizeof(*entry);
}

static void close_hole(struct map *map, size_t hole)
{
    size_t mask = map->capacity - 1;

    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        size_t home = home_of(map, map->entries[at].a, map->entries[at].b);

        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = 0;
}

uint64_t map_take(struct map *map, uint64_t a, uint64_t b)
{
    struct map_entry *entry = map->count ? find_anywhere(map, a, b) : NULL;
    uint64_t value = entry ? entry->value : 0;

    if (!value)
        return 0;
    if (is_in_table(map, entry))
        close_hole(map, (size_t)(entry - map->entries));
    else
        map_past_remove(map->past, entry);
    map->count--;
    return value;
}

void map_free(struct map *map)
{
    if (map->past)
        map_past_free(map->past);
    free(map->entries);
    *map = (struct map){0};
}

struct map_entry *map_next(const struct map *map, struct map_entry *entry)
{
    if (entry && !is_in_table(map, entry))
        return map_past_next(map->past, entry);
    for (size_t at = entry ? (size_t)(entry - map->entries) + 1 : 0; at < map->capacity; at++) {
        if (map->entries[at].value)
            return &map->entries[at];
    }
    return map->past ? map_past_next(map->past, NULL) : NULL;
}
