#include "tests/fuzz/mutator.h"

#include "lib/pt/format.h"
#include "lib/recording/source.h"
#include "tests/support/random.h"
#include "trace.pb-c.h"

enum {
    MAX_GROWTH = 64
};

static const ProtobufCMessageDescriptor *const descriptors[] = {
    [CHUNK_SEGMENT] = &rec__segment__descriptor,
    [CHUNK_CATALOG] = &rec__catalog__descriptor,
    [CHUNK_EVENTS] = &rec__events__descriptor,
    [CHUNK_SAMPLES] = &rec__states__descriptor,
    [CHUNK_SWITCHES] = &rec__states__descriptor,
    [CHUNK_CAVEATS] = &rec__caveats__descriptor,
    [CHUNK_WAIT_EVENTS] = &rec__wait_events__descriptor,
    [CHUNK_END] = &rec__segment__descriptor,
    [CHUNK_SYMBOLS] = &rec__symbols__descriptor,
    [CHUNK_SUMMARY] = &rec__summary__descriptor,
    [CHUNK_TRACE_CODE] = &ipcprof__trace__code__descriptor,
    [CHUNK_TRACE_STRETCH] = &ipcprof__trace__stretch__descriptor,
    [CHUNK_TRACE_PACKETS] = &ipcprof__trace__packets__descriptor,
    [CHUNK_TRACE_GAP] = &ipcprof__trace__gap__descriptor,
};

static size_t value_size(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        return sizeof(uint64_t);
    default:
        return sizeof(uint32_t);
    }
}

static void mutate_number(void *value, size_t size, uint64_t *seed)
{
    uint64_t number = 0;
    uint64_t power = UINT64_C(1) << random_below(seed, 8 * size);

    memcpy(&number, value, size);

    const uint64_t choices[] = {
        number + 1,
        number - 1,
        random_below(seed, 8),
        number ^ power,
        number - power,
        power,
        power - 1,
        UINT64_C(1) << (8 * size - 1),
        ~UINT64_C(0),
        -number,
        (UINT64_C(1) << (8 * size - 1)) - 1,
    };

    memcpy(value, &choices[random_below(seed, COUNT_OF(choices))], size);
}

/* The result ends in a NUL, which `len` does not count. */
static ProtobufCBinaryData mutated_bytes(const void *bytes, size_t size)
{
    uint8_t *copy = memory_new(size + MAX_GROWTH + 1, 1);

    if (size)
        memcpy(copy, bytes, size);
    size = LLVMFuzzerMutate(copy, size, size + MAX_GROWTH);
    copy[size] = 0;
    return (ProtobufCBinaryData){size, copy};
}

static void mutate_message(ProtobufCMessage *message, uint64_t *seed);

static void mutate_value(const ProtobufCFieldDescriptor *field, void *value, uint64_t *seed)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        mutate_message(*(ProtobufCMessage **)value, seed);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        ProtobufCBinaryData old = *(ProtobufCBinaryData *)value;

        *(ProtobufCBinaryData *)value = mutated_bytes(old.data, old.len);
        free(old.data);
    } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        char *old = *(char **)value;

        *(char **)value = (char *)mutated_bytes(old, strlen(old)).data;
        if (old != field->default_value)
            free(old);
    } else {
        mutate_number(value, value_size(field->type), seed);
    }
}

static void mutate_message(ProtobufCMessage *message, uint64_t *seed)
{
    if (!message)
        return;

    const ProtobufCFieldDescriptor *field =
        &message->descriptor->fields[random_below(seed, message->descriptor->n_fields)];
    char *value = (char *)message + field->offset;

    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        size_t count = *(size_t *)((char *)message + field->quantifier_offset);

        if (!count)
            return;
        value = *(char **)value + random_below(seed, count) * value_size(field->type);
    }
    mutate_value(field, value, seed);
}

static void mutate_header(struct chunk_header *header, uint64_t *seed)
{
    uint32_t *narrow[] = {&header->segment, &header->index, &header->kind, &header->event_count};
    void *wide[] = {&header->event_weight, &header->first_time, &header->whole_until};

    if (random_below(seed, 2))
        mutate_number(narrow[random_below(seed, COUNT_OF(narrow))], sizeof(uint32_t), seed);
    else
        mutate_number(wide[random_below(seed, COUNT_OF(wide))], sizeof(uint64_t), seed);
}

/* Returns false if there is no chunk. */
static bool choose_chunk(const uint8_t *data, size_t size, uint64_t *seed, size_t *offset)
{
    struct chunk_header header;
    size_t count = 0;

    for (size_t at = 0; chunk_find(data, size, &at, &header); at += sizeof(header) + header.size) {
        if (random_below(seed, ++count) == 0)
            *offset = at;
    }
    return count;
}

size_t mutate_chunks(uint8_t *data, size_t size, size_t max_size, uint64_t *seed)
{
    static struct chunk_packer packer;
    size_t start = 0;

    if (!choose_chunk(data, size, seed, &start))
        return LLVMFuzzerMutate(data, size, max_size);

    struct chunk_header header = chunk_header_of(data + start);
    size_t end = start + sizeof(header) + header.size;
    ProtobufCMessage *message =
        header.kind < COUNT_OF(descriptors) && descriptors[header.kind]
            ? chunk_unpack(data + start, end - start, descriptors[header.kind])
            : NULL;

    if (!message)
        return size;
    if (random_below(seed, 16) == 0)
        mutate_header(&header, seed);
    for (uint32_t changes = 1 + random_below(seed, 3); changes; changes--)
        mutate_message(message, seed);
    chunk_pack(&packer, header, message);
    chunk_free_message(message);

    size_t new_size = start + packer.chunk.count + (size - end);

    if (new_size > max_size)
        return size;
    memmove(data + start + packer.chunk.count, data + end, size - end);
    memcpy(data + start, packer.chunk.items, packer.chunk.count);
    return new_size;
}
