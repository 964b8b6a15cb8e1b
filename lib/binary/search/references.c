#include "lib/binary/search/references.h"

#include <emmintrin.h>

#include "lib/base/map.h"
#include "lib/binary/notes.h"

/* lea r64, [rip + displacement] */
enum {
    LEA_REX = 0x48,
    LEA_REX_MASK = 0xfb,
    LEA_OPCODE = 0x8d,
    LEA_MODRM = 0x05,
    LEA_MODRM_MASK = 0xc7,
    LEA_DISPLACEMENT = 3,
    LEA_SIZE = 7,
};

/* call or jmp, with a 32-bit distance */
enum {
    CALL_OPCODE = 0xe8,
    CALL_OPCODE_MASK = 0xfe,
    CALL_SIZE = 5,
};

enum {
    MAX_COPIES = 64, /* of one string */
    MAX_STRING = 1024,
    /* Several strings are sought in so much of a file at a time, which stays in the CPU's cache. */
    STRETCH = 16 << 10,
    STRIDE = 4 * sizeof(__m128i),
};

struct target {
    uint64_t address;
    u64_vec *places;
};

struct scan {
    struct image_bytes code;
    VEC(struct target) targets;
    /* The low byte of each target's address, which rules out most `lea`s at once. */
    bool low_bytes[UINT8_MAX + 1];
};

static inline __m128i ends_match(const uint8_t *at, size_t size, __m128i first, __m128i last)
{
    return _mm_and_si128(_mm_cmpeq_epi8(_mm_loadu_si128((const void *)at), first),
                         _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(at + size - 1)), last));
}

/* Several times as fast as memmem(), by comparing the first and the last byte at 64 places. */
const uint8_t *references_find_bytes(const uint8_t *at, const uint8_t *end, const char *bytes,
                                     size_t size)
{
    if (!size)
        return at;

    const __m128i first = _mm_set1_epi8(bytes[0]);
    const __m128i last = _mm_set1_epi8(bytes[size - 1]);

    for (; (size_t)(end - at) >= size + STRIDE; at += STRIDE) {
        uint64_t bits = 0;

#pragma GCC unroll 4
        for (size_t i = 0; i < STRIDE; i += sizeof(__m128i))
            bits |= (uint64_t)(unsigned)_mm_movemask_epi8(ends_match(at + i, size, first, last))
                    << i;
        for (; bits; bits &= bits - 1) {
            if (memcmp(at + __builtin_ctzll(bits), bytes, size) == 0)
                return at + __builtin_ctzll(bits);
        }
    }
    return memmem(at, (size_t)(end - at), bytes, size);
}

static uint64_t key_of(const char *text)
{
    return hash_bytes(text, strlen(text));
}

/* A string that no note tells of, and the addresses at which it has been found. */
struct sought {
    const char *text;
    size_t index; /* among the caller's */
    u64_vec copies;
};

typedef VEC(struct sought) sought_list;

static void find_copies(const struct image_bytes *data, sought_list *list)
{
    for (size_t from = 0; from < data->size && list->count; from += STRETCH) {
        vec_each (sought, list) {
            size_t size = strlen(sought->text);
            const uint8_t *end = data->bytes + MIN(from + STRETCH + size - 1, data->size);

            for (const uint8_t *at = data->bytes + from;
                 sought->copies.count < MAX_COPIES && at < end &&
                 (at = references_find_bytes(at, end, sought->text, size));
                 at++)
                vec_push(&sought->copies, data->address + (uint64_t)(at - data->bytes));
        }
    }
}

static void free_sought(sought_list *list)
{
    vec_each (sought, list)
        vec_free(&sought->copies);
    vec_free(list);
}

static void try_offset(struct scan *scan, size_t offset)
{
    const uint8_t *bytes = scan->code.bytes + offset;
    uint64_t place = scan->code.address + offset;
    int32_t displacement;
    uint64_t address;

    memcpy(&displacement, bytes + LEA_DISPLACEMENT, sizeof(displacement));
    address = place + LEA_SIZE + (uint64_t)(int64_t)displacement;
    if (!scan->low_bytes[(uint8_t)address] || (bytes[0] & LEA_REX_MASK) != LEA_REX ||
        bytes[1] != LEA_OPCODE || (bytes[2] & LEA_MODRM_MASK) != LEA_MODRM)
        return;
    vec_each (target, &scan->targets) {
        if (target->address == address)
            vec_push(target->places, place);
    }
}

/* A bit for each of 16 offsets at which the opcode and the ModRM byte are a `lea`'s. */
static unsigned candidates_at(const uint8_t *bytes)
{
    __m128i opcodes = _mm_loadu_si128((const void *)(bytes + 1));
    __m128i modrms = _mm_loadu_si128((const void *)(bytes + 2));

    modrms = _mm_and_si128(modrms, _mm_set1_epi8((char)LEA_MODRM_MASK));
    return (unsigned)_mm_movemask_epi8(
        _mm_and_si128(_mm_cmpeq_epi8(opcodes, _mm_set1_epi8((char)LEA_OPCODE)),
                      _mm_cmpeq_epi8(modrms, _mm_set1_epi8(LEA_MODRM))));
}

/* The host waits at its start while this reads over 100 MB. */
static void scan_code(struct scan *scan)
{
    size_t offset = 0;

    for (; offset + sizeof(__m128i) + LEA_SIZE <= scan->code.size; offset += sizeof(__m128i)) {
        for (unsigned bits = candidates_at(scan->code.bytes + offset); bits; bits &= bits - 1)
            try_offset(scan, offset + (size_t)__builtin_ctz(bits));
    }
    for (; offset + LEA_SIZE <= scan->code.size; offset++)
        try_offset(scan, offset);
}

void references_find(struct image *image, struct reference_search *searches, size_t count)
{
    struct scan scan = {0};
    sought_list list = {0};
    struct image_bytes data;

    if (!image_section(image, ".rodata", &data) || !image_section(image, ".text", &scan.code))
        return;
    for (size_t i = 0; i < count; i++) {
        if (!notes_find_words(image_notes(image), NOTE_USES_OF_STRING, key_of(searches[i].text),
                              &searches[i].places))
            vec_push(&list, (struct sought){searches[i].text, .index = i});
    }
    find_copies(&data, &list);
    vec_each (sought, &list) {
        vec_each (address, &sought->copies) {
            vec_push(&scan.targets, (struct target){*address, &searches[sought->index].places});
            scan.low_bytes[(uint8_t)*address] = true;
        }
    }
    if (scan.targets.count)
        scan_code(&scan);
    vec_each (sought, &list)
        notes_add_words(image_notes(image), NOTE_USES_OF_STRING, key_of(sought->text),
                        &searches[sought->index].places);
    free_sought(&list);
    vec_free(&scan.targets);
}

static void try_call(const struct image_bytes *code, size_t offset, uint64_t function,
                     u64_vec *places)
{
    uint64_t place = code->address + offset;
    int32_t distance;

    memcpy(&distance, code->bytes + offset + 1, sizeof(distance));
    if ((code->bytes[offset] & CALL_OPCODE_MASK) == CALL_OPCODE &&
        place + CALL_SIZE + (uint64_t)(int64_t)distance == function)
        vec_push(places, place);
}

/* Calls are too common to try each, but the low byte of the wanted distance is known as well. */
u64_vec references_find_calls(struct image *image, uint64_t function)
{
    const __m128i lanes = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    struct image_bytes code;
    u64_vec places = {0};
    size_t offset = 0;

    if (notes_find_words(image_notes(image), NOTE_CALLS, function, &places) ||
        !image_section(image, ".text", &code))
        return places;
    for (; offset + sizeof(__m128i) + CALL_SIZE <= code.size; offset += sizeof(__m128i)) {
        __m128i opcodes = _mm_loadu_si128((const void *)(code.bytes + offset));
        __m128i lows = _mm_loadu_si128((const void *)(code.bytes + offset + 1));
        char first_low = (char)(function - (code.address + offset + CALL_SIZE));

        opcodes = _mm_and_si128(opcodes, _mm_set1_epi8((char)CALL_OPCODE_MASK));
        for (unsigned bits = (unsigned)_mm_movemask_epi8(_mm_and_si128(
                 _mm_cmpeq_epi8(opcodes, _mm_set1_epi8((char)CALL_OPCODE)),
                 _mm_cmpeq_epi8(_mm_add_epi8(lows, lanes), _mm_set1_epi8(first_low))));
             bits; bits &= bits - 1)
            try_call(&code, offset + (size_t)__builtin_ctz(bits), function, &places);
    }
    for (; offset + CALL_SIZE <= code.size; offset++)
        try_call(&code, offset, function, &places);
    notes_add_words(image_notes(image), NOTE_CALLS, function, &places);
    return places;
}

size_t references_first_string(struct image *image, const char *const *texts, size_t count)
{
    sought_list list = {0};
    struct image_bytes data;
    struct note note;
    size_t first = 0;

    if (!image_section(image, ".rodata", &data))
        return count;
    for (; first < count; first++) {
        if (!notes_find(image_notes(image), NOTE_HAS_STRING, key_of(texts[first]), &note))
            vec_push(&list, (struct sought){texts[first], .index = first});
        else if (note.size)
            break;
    }
    find_copies(&data, &list);
    vec_each (sought, &list) {
        notes_add_words(image_notes(image), NOTE_HAS_STRING, key_of(sought->text), &sought->copies);
        if (sought->copies.count)
            first = MIN(first, sought->index);
    }
    free_sought(&list);
    return first;
}

const char *references_string_at(struct image *image, uint64_t address)
{
    struct image_bytes data;

    if (!image_bytes_at(image, address, &data) ||
        !memchr(data.bytes, 0, MIN(data.size, MAX_STRING)))
        return NULL;
    return (const char *)data.bytes;
}
