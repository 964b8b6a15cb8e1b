/* Finds code in a stripped library by the strings that it uses. */
#pragma once

#include "lib/base/vec.h"
#include "lib/binary/image.h"

struct reference_search {
    const char *text; /* how the string starts */
    /* Out: every place that holds the bytes of a `lea` of it. Free it. Only decoding the function
     * around a place tells whether an instruction starts there. */
    u64_vec places;
};

/* Serves all the searches with one pass over the code. */
void references_find(struct image *image, struct reference_search *searches, size_t count);

/* The same for the direct calls of a function, and the jumps to it. Free the result. */
u64_vec references_find_calls(struct image *image, uint64_t function);

/* The first copy of some bytes, or NULL. */
const uint8_t *references_find_bytes(const uint8_t *at, const uint8_t *end, const char *bytes,
                                     size_t size);

/* The index of the first of `texts` that the file's constants hold, or `count`. */
size_t references_first_string(struct image *image, const char *const *texts, size_t count);

/* The NUL-terminated string at an address, or NULL. */
const char *references_string_at(struct image *image, uint64_t address);
