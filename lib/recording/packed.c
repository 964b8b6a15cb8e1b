/* The ends of 64 bytes' varints are found at once, so that no value waits for the length of
 * the one before it, and none takes a branch on its own length. */
#include "lib/recording/packed.h"

#include <emmintrin.h>
#include <stdbool.h>
#include <string.h>

#include "lib/base/memory.h"

enum {
    VECTOR = sizeof(__m128i),
    BLOCK = 64,
    WORD = sizeof(uint64_t),
    MAX_VARINT = 10,
    MORE = 0x80, /* in each byte of a varint but its last */
    WIRE_TYPE_BITS = 3,
    /* protobuf-c refuses a longer tag or length, and reads some of five bytes in its own way. */
    MAX_HEAD = 4,
};

struct input {
    const uint8_t *next;
    const uint8_t *end;
};

/* A bit for each byte of a block that ends a varint. */
static inline uint64_t ends_in(const uint8_t *block)
{
    uint64_t more = 0;

#pragma GCC unroll 4
    for (size_t at = 0; at < BLOCK; at += VECTOR)
        more |= (uint64_t)_mm_movemask_epi8(_mm_loadu_si128((const void *)(block + at))) << at;
    return ~more;
}

static size_t count_varints(struct input input)
{
    size_t count = 0;

    for (; input.end - input.next >= VECTOR; input.next += VECTOR) {
        __m128i ends = _mm_cmpgt_epi8(_mm_loadu_si128((const void *)input.next), _mm_set1_epi8(-1));
        __m128i sums = _mm_sad_epu8(_mm_and_si128(ends, _mm_set1_epi8(1)), _mm_setzero_si128());

        count += (size_t)(_mm_cvtsi128_si32(sums) + _mm_extract_epi16(sums, 4));
    }
    for (; input.next < input.end; input.next++)
        count += !(*input.next & MORE);
    return count;
}

static bool take_varint(struct input *input, unsigned longest, uint64_t *value)
{
    *value = 0;
    for (unsigned i = 0; i < longest && input->next < input->end; i++) {
        *value |= (uint64_t)(*input->next & ~MORE) << 7 * i;
        if (!(*input->next++ & MORE))
            return true;
    }
    return false;
}

/* Of a varint of one to eight bytes. It reads eight. */
static inline uint64_t short_varint(const uint8_t *bytes, unsigned length)
{
    uint64_t word;

    memcpy(&word, bytes, sizeof(word));
    word &= UINT64_C(0x7f7f7f7f7f7f7f7f) >> (WORD - length) * 8;
    word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
    word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
    return (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
}

static inline __attribute__((always_inline)) void store(void *restrict values, size_t row,
                                                        uint64_t value, ProtobufCType type)
{
    uint32_t low = (uint32_t)value;

    if (type == PROTOBUF_C_TYPE_UINT32)
        ((uint32_t *)values)[row] = low;
    else if (type == PROTOBUF_C_TYPE_SINT32)
        ((uint32_t *)values)[row] = low >> 1 ^ -(low & 1);
    else if (type == PROTOBUF_C_TYPE_UINT64)
        ((uint64_t *)values)[row] = value;
    else
        ((uint64_t *)values)[row] = value >> 1 ^ -(value & 1);
}

/* The value that would begin at each byte of a block, were none longer than two bytes. */
static inline void read_pairs(const uint8_t *restrict block, uint16_t *restrict pairs)
{
    for (size_t i = 0; i < BLOCK; i++)
        pairs[i] = (uint16_t)((block[i] & ~MORE) | (block[i + 1] << 7 & -(block[i] >> 7)));
}

/* There is a copy of this for each type. */
static inline __attribute__((always_inline)) bool decode(struct input input, void *restrict values,
                                                         ProtobufCType type)
{
    size_t row = 0;

    while (input.next < input.end) {
        uint64_t ends = input.end - input.next >= BLOCK + WORD ? ends_in(input.next) : 0;
        unsigned start = 0;
        uint64_t value;

        if (ends == UINT64_MAX) {
            for (size_t i = 0; i < BLOCK; i++)
                store(values, row + i, input.next[i], type);
            row += BLOCK;
            input.next += BLOCK;
            continue;
        }
        if ((ends | ends << 1 | 1) == UINT64_MAX) {
            uint16_t pairs[BLOCK];

            read_pairs(input.next, pairs);
            for (; ends; start = (unsigned)__builtin_ctzl(ends) + 1, ends &= ends - 1)
                store(values, row++, pairs[start], type);
        }
        for (unsigned end; ends && (end = (unsigned)__builtin_ctzl(ends) + 1) - start <= WORD;
             ends &= ends - 1, start = end)
            store(values, row++, short_varint(input.next + start, end - start), type);
        input.next += start;
        if (start)
            continue;
        if (!take_varint(&input, MAX_VARINT, &value))
            return false;
        store(values, row++, value, type);
    }
    return true;
}

static bool read_column(char *message, const ProtobufCFieldDescriptor *field, struct input input)
{
    size_t *count = (void *)(message + field->quantifier_offset);
    void **values = (void *)(message + field->offset);
    size_t size = (size_t)(input.end - input.next);
    bool is_narrow = field->type == PROTOBUF_C_TYPE_UINT32 || field->type == PROTOBUF_C_TYPE_SINT32;

    if (field->label != PROTOBUF_C_LABEL_REPEATED || *values || !size)
        return false;
    if (field->type == PROTOBUF_C_TYPE_FIXED64) {
        *count = size / WORD;
        *values = memory_copy(input.next, size);
        return size % WORD == 0;
    }
    if (!is_narrow && field->type != PROTOBUF_C_TYPE_UINT64 &&
        field->type != PROTOBUF_C_TYPE_SINT64)
        return false;
    *count = count_varints(input);
    *values = memory_resize(NULL, *count, is_narrow ? sizeof(uint32_t) : sizeof(uint64_t));
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT32:
        return decode(input, *values, PROTOBUF_C_TYPE_UINT32);
    case PROTOBUF_C_TYPE_SINT32:
        return decode(input, *values, PROTOBUF_C_TYPE_SINT32);
    case PROTOBUF_C_TYPE_UINT64:
        return decode(input, *values, PROTOBUF_C_TYPE_UINT64);
    default:
        return decode(input, *values, PROTOBUF_C_TYPE_SINT64);
    }
}

static bool read_field(ProtobufCMessage *message, struct input *input)
{
    uint64_t tag;
    uint64_t size;

    if (!take_varint(input, MAX_HEAD, &tag) || !take_varint(input, MAX_HEAD, &size) ||
        tag % (1 << WIRE_TYPE_BITS) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ||
        size > (size_t)(input->end - input->next))
        return false;

    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(
        message->descriptor, (unsigned)(tag >> WIRE_TYPE_BITS));

    input->next += size;
    return field &&
           read_column((char *)message, field, (struct input){input->next - size, input->next});
}

void *packed_unpack(const ProtobufCMessageDescriptor *descriptor, const uint8_t *bytes, size_t size)
{
    ProtobufCMessage *message = memory_new(1, descriptor->sizeof_message);
    struct input input = {bytes, bytes + size};

    protobuf_c_message_init(descriptor, message);
    while (input.next < input.end) {
        if (!read_field(message, &input)) {
            protobuf_c_message_free_unpacked(message, NULL);
            return NULL;
        }
    }
    return message;
}
