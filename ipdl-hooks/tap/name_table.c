#include "ipdl-hooks/tap/name_table.h"

#include <elf.h>
#include <stdlib.h>

#include "ipdl-hooks/tap/library.h"

enum {
    CAPACITY = 8 * IPDL_NAMES_PER_PAGE /* over twice what Firefox has */
};

static struct ipdl_name entries[CAPACITY];
static ipcprof_name interned[CAPACITY];
static size_t count;
static uintptr_t bias;

static bool is_text(const struct tap_library *library, uint32_t address)
{
    size_t size = library_bytes_at(library, address, PF_R);

    return size && memchr((const void *)(library->bias + address), 0, size);
}

bool name_table_load(const struct tap_library *library)
{
    size_t page = IPDL_NAMES_PER_PAGE;
    size_t total = 0;

    count = 0;
    for (; page == IPDL_NAMES_PER_PAGE && total < CAPACITY; total += page) {
        ssize_t size = library_ask((struct ipdl_request){IPDL_ASK_NAMES, (uint32_t)total},
                                   entries + total, IPDL_NAMES_PER_PAGE * sizeof(*entries));

        if (size < 0)
            return false;
        page = (size_t)size / sizeof(*entries);
    }
    for (size_t i = 0; i < total; i++) {
        if (!is_text(library, entries[i].address))
            return true;
        interned[i] = 0;
    }
    bias = library->bias;
    count = total;
    return true;
}

static int compare_type(const void *type, const void *entry)
{
    uint32_t left = *(const uint32_t *)type;
    uint32_t right = ((const struct ipdl_name *)entry)->type;

    return (left > right) - (left < right);
}

ipcprof_name name_table_find(uint32_t type)
{
    const struct ipdl_name *entry = bsearch(&type, entries, count, sizeof(*entries), compare_type);
    ipcprof_name name;

    if (!entry)
        return 0;
    /* Acquire and release: a thread that finds the name also finds its text in the arena. */
    name = __atomic_load_n(&interned[entry - entries], __ATOMIC_ACQUIRE);
    if (!name) {
        const char *text = (const char *)(bias + entry->address);

        name = ipcprof_agent_intern(text, strlen(text));
        __atomic_store_n(&interned[entry - entries], name, __ATOMIC_RELEASE);
    }
    return name;
}
