/* Unpacks the messages that are nothing but columns of numbers, as most of a recording's are,
 * several times as fast as protobuf-c does. */
#pragma once

#include <protobuf-c/protobuf-c.h>

/* The very message that protobuf_c_message_unpack() would give with the default allocator, if each
 * field is a known column, packed and given once. Otherwise NULL, which does not mean that the
 * bytes are wrong. It takes at most eight bytes of memory for each of theirs. */
void *packed_unpack(const ProtobufCMessageDescriptor *descriptor, const uint8_t *bytes,
                    size_t size);
