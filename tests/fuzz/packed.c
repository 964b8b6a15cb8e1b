/* Our reader of packed columns against protobuf-c. The first byte chooses the message. */
#include "lib/recording/packed.h"

#include "lib/base/memory.h"
#include "recording.pb-c.h"
#include "tests/fuzz/fuzz.h"

static const ProtobufCMessageDescriptor *const descriptors[] = {
    &rec__events__descriptor,
    &rec__wait_events__descriptor,
    &rec__states__descriptor,
    &rec__catalog__descriptor,
};

static uint8_t *pack(const ProtobufCMessage *message, size_t *size)
{
    uint8_t *bytes = memory_new(protobuf_c_message_get_packed_size(message), 1);

    *size = protobuf_c_message_pack(message, bytes);
    return bytes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;

    const ProtobufCMessageDescriptor *descriptor = descriptors[*data % COUNT_OF(descriptors)];
    ProtobufCMessage *ours = packed_unpack(descriptor, data + 1, size - 1);

    if (!ours)
        return 0;

    ProtobufCMessage *theirs = protobuf_c_message_unpack(descriptor, NULL, size - 1, data + 1);
    size_t sizes[2];

    REQUIRE(theirs);

    uint8_t *bytes[] = {pack(ours, &sizes[0]), pack(theirs, &sizes[1])};

    REQUIRE(sizes[0] == sizes[1] && memcmp(bytes[0], bytes[1], sizes[0]) == 0);
    free(bytes[0]);
    free(bytes[1]);
    protobuf_c_message_free_unpacked(ours, NULL);
    protobuf_c_message_free_unpacked(theirs, NULL);
    return 0;
}
