#include "lib/recording/chunk.h"

#include <zlib.h>
#include <zstd.h>

#include "lib/recording/packed.h"
#include "lib/recording/records.h"

enum {
    COMPRESSION_LEVEL = 1,
    CHECKED_FROM = offsetof(struct chunk_header, segment),
    /* Damage makes a false header or two. More would make the search quadratic. */
    MAX_FALSE_HEADERS = 64,
};

const struct file_header current_file_header = {FILE_MAGIC, FORMAT_VERSION, 0};

static uint32_t checksum(const uint8_t *chunk, size_t payload_size)
{
    size_t size = sizeof(struct chunk_header) + payload_size - CHECKED_FROM;

    return (uint32_t)crc32_z(0, chunk + CHECKED_FROM, size);
}

void chunk_pack(struct chunk_packer *packer, struct chunk_header header,
                const ProtobufCMessage *message)
{
    /* Working out the size of a chunk of events would cost as much as packing it. */
    vec_reserve(&packer->message, header.kind == CHUNK_EVENTS || header.kind == CHUNK_WAIT_EVENTS ||
                                          header.kind == CHUNK_SWITCHES
                                      ? CHUNK_MAX_TABLE_SIZE
                                      : protobuf_c_message_get_packed_size(message));

    size_t size = protobuf_c_message_pack(message, packer->message.items);
    size_t bound = ZSTD_compressBound(size);

    if (!packer->compressor)
        packer->compressor = memory_check(ZSTD_createCCtx());
    vec_reserve(&packer->chunk, sizeof(header) + bound);

    uint8_t *chunk = packer->chunk.items;
    size_t compressed = ZSTD_compressCCtx(packer->compressor, chunk + sizeof(header), bound,
                                          packer->message.items, size, COMPRESSION_LEVEL);

    /* With room for the worst case, compression fails only for want of memory. */
    chunk = memory_check(ZSTD_isError(compressed) ? NULL : chunk);
    header.magic = CHUNK_MAGIC;
    header.size = (uint32_t)compressed;
    header.unpacked_size = (uint32_t)size;
    memcpy(chunk, &header, sizeof(header));
    header.checksum = checksum(chunk, compressed);
    memcpy(chunk, &header, sizeof(header));
    packer->chunk.count = sizeof(header) + compressed;
}

void chunk_packer_free(struct chunk_packer *packer)
{
    ZSTD_freeCCtx(packer->compressor);
    vec_free(&packer->message);
    vec_free(&packer->chunk);
    packer->compressor = NULL;
}

struct chunk_header chunk_header_of(const void *chunk)
{
    struct chunk_header header;

    memcpy(&header, chunk, sizeof(header));
    return header;
}

void chunk_renumber(uint8_t *chunk, uint32_t segment, uint32_t index)
{
    struct chunk_header header = chunk_header_of(chunk);

    header.segment = segment;
    header.index = index;
    memcpy(chunk, &header, sizeof(header));
    header.checksum = checksum(chunk, header.size);
    memcpy(chunk, &header, sizeof(header));
}

static bool fits(const uint8_t *bytes, size_t size, struct chunk_header *header)
{
    if (size < sizeof(*header))
        return false;
    *header = chunk_header_of(bytes);
    return header->magic == CHUNK_MAGIC && header->size <= CHUNK_MAX_SIZE &&
           header->size <= size - sizeof(*header);
}

bool chunk_check(const uint8_t *bytes, size_t size, struct chunk_header *header)
{
    return fits(bytes, size, header) && checksum(bytes, header->size) == header->checksum;
}

bool chunk_find(const uint8_t *bytes, size_t size, size_t *offset, struct chunk_header *header)
{
    static const uint32_t magic = CHUNK_MAGIC;
    int false_headers = 0;

    for (size_t at = *offset; at < size && false_headers < MAX_FALSE_HEADERS; at++) {
        const uint8_t *found = memmem(bytes + at, size - at, &magic, sizeof(magic));

        if (!found)
            break;
        at = (size_t)(found - bytes);
        if (chunk_check(found, size - at, header)) {
            *offset = at;
            return true;
        }
        false_headers += fits(found, size - at, header);
    }
    return false;
}

static void *allocate_within(void *allowance, size_t size)
{
    size_t *left = allowance;

    if (size > *left)
        return NULL;
    *left -= size;
    return memory_resize(NULL, size, 1);
}

static void release(void *allowance, void *memory)
{
    (void)allowance;
    free(memory);
}

void *message_unpack(const ProtobufCMessageDescriptor *descriptor, const uint8_t *bytes,
                     size_t size)
{
    size_t allowance = MESSAGE_MAX_MEMORY;
    ProtobufCAllocator allocator = {allocate_within, release, &allowance};

    return protobuf_c_message_unpack(descriptor, &allocator, size, bytes);
}

void *chunk_unpack(const uint8_t *bytes, size_t size, const ProtobufCMessageDescriptor *descriptor)
{
    struct chunk_header header;

    if (!fits(bytes, size, &header))
        return NULL;
    if (header.unpacked_size >
        (header.kind < CHUNK_FIRST_TRACE ? CHUNK_MAX_TABLE_SIZE : CHUNK_MAX_SIZE))
        return NULL;

    uint8_t *unpacked = memory_resize(NULL, header.unpacked_size, 1);
    size_t got =
        ZSTD_decompress(unpacked, header.unpacked_size, bytes + sizeof(header), header.size);
    void *message = NULL;

    if (got == header.unpacked_size && header.kind < CHUNK_FIRST_TRACE)
        message = packed_unpack(descriptor, unpacked, got);
    if (got == header.unpacked_size && !message)
        message = message_unpack(descriptor, unpacked, got);
    free(unpacked);
    return message;
}

void chunk_free_message(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

bool chunk_opens_segment(const struct chunk_header *header)
{
    return header->kind == CHUNK_SEGMENT || header->kind == CHUNK_END;
}

bool chunk_comes_next(const struct chunk_position *position, const struct chunk_header *header)
{
    if (chunk_opens_segment(header))
        return !header->index && (!position->in_segment || header->segment > position->segment);
    return position->in_segment && header->segment == position->segment &&
           header->index == position->next_index;
}
