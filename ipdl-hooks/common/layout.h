/* The layouts of IPC::Message::Header, which is the same in memory and on the wire. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum ipdl_layout {
    IPDL_LAYOUT_UNKNOWN,
    IPDL_LAYOUT_WIDE,   /* 64-bit ids, as in Firefox 140 and later */
    IPDL_LAYOUT_NARROW, /* 32-bit ids, as in Firefox 128 */
};

struct ipdl_wide_header {
    uint32_t payload_size; /* with the footer */
    uint32_t type;
    uint32_t flags;
    uint32_t footer_size;
    int64_t routing;
    int64_t transaction;
    int64_t seqno;
    uint32_t descriptors;
    uint32_t padding;
};

struct ipdl_narrow_header {
    uint32_t payload_size;
    int32_t routing;
    uint32_t type;
    uint32_t flags;
    uint32_t descriptors;
    int32_t transaction;
    int32_t seqno;
    uint32_t footer_size;
};

/* How the footer starts in a message that a channel sent. */
struct ipdl_footer {
    uint32_t event_type;
    uint32_t padding;
    uint64_t destination[2];
    uint64_t source[2];
    uint64_t control_sequence;
    uint64_t sequence;
    uint32_t port_count;
    uint32_t more_padding;
};

enum ipdl_footer_event {
    IPDL_USER_MESSAGE = 0,
    IPDL_PEER_CLOSED = 4, /* ObserveClosure, whose footer is like this one up to `destination` */
};

_Static_assert(sizeof(struct ipdl_wide_header) == 48, "Gecko's layout");
_Static_assert(sizeof(struct ipdl_narrow_header) == 32, "Gecko's layout");
_Static_assert(sizeof(struct ipdl_footer) == 64, "Gecko's layout");

static inline size_t ipdl_header_size(enum ipdl_layout layout)
{
    return layout == IPDL_LAYOUT_NARROW ? sizeof(struct ipdl_narrow_header)
                                        : sizeof(struct ipdl_wide_header);
}

/* Reads a header of either layout as a wide one. */
static inline struct ipdl_wide_header ipdl_header_read(enum ipdl_layout layout, const void *bytes)
{
    struct ipdl_wide_header wide;
    struct ipdl_narrow_header narrow;

    if (layout != IPDL_LAYOUT_NARROW) {
        memcpy(&wide, bytes, sizeof(wide));
        return wide;
    }
    memcpy(&narrow, bytes, sizeof(narrow));
    return (struct ipdl_wide_header){
        .payload_size = narrow.payload_size,
        .type = narrow.type,
        .flags = narrow.flags,
        .footer_size = narrow.footer_size,
        .routing = narrow.routing == INT32_MIN ? INT64_MIN : narrow.routing,
        .transaction = narrow.transaction,
        .seqno = narrow.seqno,
        .descriptors = narrow.descriptors,
    };
}
