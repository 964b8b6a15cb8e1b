/* A hash table that only grows and takes no lock, so that a signal handler or a forked child can
 * use it whatever it interrupted. An entry is complete before a bucket leads to it. */
#include "agent/names.h"

#include <string.h>
#include <sys/mman.h>

#include "agent/kernel.h"
#include "agent/process.h"

enum {
    WORD = sizeof(uint32_t),
    ENTRY_WORDS = sizeof(struct name_entry) / WORD,
    LONGEST_ENTRY_WORDS = ENTRY_WORDS + NAME_MAX_SIZE / WORD,
};

static struct names *table;

static uint64_t hash_text(const char *text, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325u; /* FNV-1a */

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (uint8_t)text[i]) * 0x100000001b3u;
    return hash;
}

uint64_t ipcprof_channel(const char *protocol, uint64_t instance)
{
    /* An odd factor keeps the instances of one protocol distinct. */
    return hash_text(protocol, protocol ? strlen(protocol) : 0) + instance * 0x9e3779b97f4a7c15u;
}

void names_use(struct names *names)
{
    table = names;
}

void names_copy(struct names *to, const struct names *from)
{
    /* The buckets first: whatever they lead to is then below `used`. */
    for (size_t i = 0; i < NAME_BUCKETS; i++)
        to->buckets[i] = __atomic_load_n(&from->buckets[i], __ATOMIC_ACQUIRE);
    to->used = __atomic_load_n(&from->used, __ATOMIC_RELAXED);
    memcpy(to->words, from->words,
           (size_t)(to->used < NAME_WORDS ? to->used + 1 : NAME_WORDS) * WORD);
}

static struct names *map_private(void)
{
    long address = kernel_call(SYS_mmap, 0, sizeof(struct names), PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    return address < 0 ? NULL : (struct names *)address;
}

void names_make_private(void)
{
    struct names *names = map_private();

    if (names && table)
        names_copy(names, table);
    table = names;
}

static struct names *writable_table(void)
{
    process_attach();

    struct names *known = __atomic_load_n(&table, __ATOMIC_ACQUIRE);
    struct names *fresh = known ? NULL : map_private();

    if (!fresh)
        return known;
    if (__atomic_compare_exchange_n(&table, &known, fresh, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE))
        return fresh;
    kernel_call(SYS_munmap, fresh, sizeof(*fresh));
    return known;
}

/* NULL for an id that could not be an entry's, in case the host has scribbled on the table. */
static struct name_entry *entry_at(struct names *names, uint32_t id)
{
    return id && id <= NAME_WORDS - LONGEST_ENTRY_WORDS ? (struct name_entry *)&names->words[id]
                                                        : NULL;
}

/* Looks from `id` to the end of its bucket. */
static uint32_t find(struct names *names, uint32_t id, const char *text, size_t size)
{
    struct name_entry *entry;

    for (size_t steps = 0; steps < NAME_WORDS && (entry = entry_at(names, id)); steps++) {
        if (entry->size == size && memcmp(entry + 1, text, size) == 0)
            return id;
        id = entry->next;
    }
    return 0;
}

/* Returns 0 when the table is full. */
static uint32_t append(struct names *names, const char *text, size_t size)
{
    uint32_t words = (uint32_t)(ENTRY_WORDS + (size + WORD - 1) / WORD);

    if (__atomic_load_n(&names->used, __ATOMIC_RELAXED) >= NAME_WORDS)
        return 0;

    uint32_t id = 1 + __atomic_fetch_add(&names->used, words, __ATOMIC_RELAXED);
    struct name_entry *entry = entry_at(names, id);

    if (!entry)
        return 0;
    entry->size = (uint32_t)size;
    memcpy(entry + 1, text, size);
    return id;
}

ipcprof_name ipcprof_agent_intern(const char *text, size_t size)
{
    struct names *names = writable_table();

    if (!names || !size)
        return 0;
    if (size > NAME_MAX_SIZE)
        size = NAME_MAX_SIZE;

    uint32_t *bucket = &names->buckets[hash_text(text, size) % NAME_BUCKETS];
    uint32_t first = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);
    uint32_t id = 0;

    /* Release on success: the entry is whole. On failure another may have added the same text. */
    do {
        uint32_t known = find(names, first, text, size);

        if (known)
            return known;
        if (!id && !(id = append(names, text, size)))
            return 0;
        ((struct name_entry *)&names->words[id])->next = first;
    } while (!__atomic_compare_exchange_n(bucket, &first, id, false, __ATOMIC_ACQ_REL,
                                          __ATOMIC_ACQUIRE));
    return id;
}

ipcprof_name ipcprof_intern(const char *text)
{
    return text ? ipcprof_agent_intern(text, strnlen(text, NAME_MAX_SIZE)) : 0;
}

const char *ipcprof_agent_name_text(ipcprof_name name, size_t *size)
{
    struct name_entry *entry = table ? entry_at(table, name) : NULL;

    *size = entry && entry->size <= NAME_MAX_SIZE ? entry->size : 0;
    return *size ? (const char *)(entry + 1) : "";
}
