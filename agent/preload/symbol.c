/* Looks a symbol up in a loaded library's GNU hash table. */
#include <elf.h>

#include "agent/preload/tap.h"

struct gnu_hash {
    uint32_t bucket_count;
    uint32_t first_symbol;
    uint32_t bloom_count;
    uint32_t bloom_shift;
    uint64_t bloom[]; /* then the buckets, then each symbol's hash with bit 0 ending a chain */
};

enum {
    VERSION_HIDDEN = 0x8000
};

static const void *dynamic_table(const struct tap_library *library, Elf64_Sxword tag)
{
    const Elf64_Phdr *headers = library->headers;

    for (size_t i = 0; i < library->header_count; i++) {
        if (headers[i].p_type != PT_DYNAMIC)
            continue;
        for (const Elf64_Dyn *entry = (void *)(library->bias + headers[i].p_vaddr);
             entry->d_tag != DT_NULL; entry++) {
            /* The loader has added the bias, unless the section is read-only. */
            if (entry->d_tag == tag)
                return (void *)(entry->d_un.d_ptr +
                                (headers[i].p_flags & PF_W ? 0 : library->bias));
        }
    }
    return NULL;
}

static uint32_t hash_name(const char *name)
{
    uint32_t hash = 5381;

    for (; *name; name++)
        hash = hash * 33 + (uint8_t)*name;
    return hash;
}

static bool is_plain_definition(const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);

    return symbol->st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_OBJECT);
}

void *tap_library_symbol(const struct tap_library *library, const char *name)
{
    const struct gnu_hash *table = dynamic_table(library, DT_GNU_HASH);
    const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
    const char *strings = dynamic_table(library, DT_STRTAB);
    const Elf64_Half *versions = dynamic_table(library, DT_VERSYM);

    if (!table || !symbols || !strings || !table->bucket_count)
        return NULL;

    const uint32_t *buckets = (const uint32_t *)(table->bloom + table->bloom_count);
    const uint32_t *hashes = buckets + table->bucket_count;
    uint32_t index = buckets[hash_name(name) % table->bucket_count];

    if (!index || index < table->first_symbol)
        return NULL;
    do {
        const Elf64_Sym *symbol = &symbols[index];

        if (is_plain_definition(symbol) && !(versions && versions[index] & VERSION_HIDDEN) &&
            strcmp(strings + symbol->st_name, name) == 0)
            return (void *)(library->bias + symbol->st_value);
    } while (!(hashes[index++ - table->first_symbol] & 1));
    return NULL;
}
