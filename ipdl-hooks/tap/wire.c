#include "ipdl-hooks/tap/wire.h"

#include "ipdl-hooks/common/events.h"
#include "ipdl-hooks/tap/hooks.h"

enum {
    HELLO_PAYLOAD = sizeof(uint32_t),
    /* The start of a header that tells the layouts apart, and is no longer than any. */
    SIGNATURE_SIZE = sizeof(struct ipdl_narrow_header),
    MAX_HELLO_PAYLOAD = 64,
    MAX_PAYLOAD = 1 << 30, /* Gecko refuses a quarter of this */
};

static const char unknown_layout[] =
    "this Gecko's messages have a layout that ipcprof does not know, so a connection between its "
    "processes was not followed; try a newer ipcprof";

static enum ipdl_layout latest_layout;

/* Gecko's I/O thread does all the reading. It also writes for others, but waits for no reply. */
static AGENT_TLS bool is_io_thread;

enum ipdl_layout wire_layout(void)
{
    return __atomic_load_n(&latest_layout, __ATOMIC_RELAXED);
}

static enum ipdl_layout layout_of_hello(const uint8_t *signature)
{
    static const enum ipdl_layout layouts[] = {IPDL_LAYOUT_WIDE, IPDL_LAYOUT_NARROW};
    uint8_t bytes[sizeof(struct ipdl_wide_header)] = {0};

    memcpy(bytes, signature, SIGNATURE_SIZE);
    for (size_t i = 0; i < sizeof(layouts) / sizeof(*layouts); i++) {
        struct ipdl_wide_header header = ipdl_header_read(layouts[i], bytes);

        if (header.payload_size == HELLO_PAYLOAD && header.type == IPDL_HELLO_TYPE &&
            header.routing == INT64_MIN && header.footer_size == 0)
            return layouts[i];
    }
    return IPDL_LAYOUT_UNKNOWN;
}

enum tap_claim wire_claim(const uint8_t *head, size_t size, bool in_gecko)
{
    uint32_t words[SIGNATURE_SIZE / sizeof(uint32_t)] = {0};

    memcpy(words, head, size < sizeof(words) ? size : sizeof(words));
    if (size && (words[0] < HELLO_PAYLOAD || words[0] > MAX_HELLO_PAYLOAD))
        return TAP_NO;
    if (size < SIGNATURE_SIZE)
        return TAP_MAYBE;
    if (layout_of_hello(head) != IPDL_LAYOUT_UNKNOWN)
        return TAP_YES;
    for (size_t i = 1; in_gecko && i < sizeof(words) / sizeof(*words); i++) {
        if (words[i] == IPDL_HELLO_TYPE)
            return TAP_YES;
    }
    return TAP_NO;
}

/* A port's name is 128 random bits. */
static uint64_t fold_port(const uint64_t name[2])
{
    return name[0] ^ name[1];
}

static bool is_from_channel(const struct ipdl_wide_header *header, const struct ipdl_footer *footer)
{
    return header->footer_size >= sizeof(*footer) && footer->event_type == IPDL_USER_MESSAGE &&
           (footer->port_count == 0) == (header->footer_size == sizeof(*footer));
}

/* The transport's own messages have no ports. Both ends know them by their sender, their place in
 * the stream, and the random names of nodes and ports that they start with. */
static uint64_t transport_identity(const struct wire_direction *direction)
{
    const uint8_t *bytes = (const uint8_t *)&direction->identity;
    uint64_t hash = direction->sender;

    for (size_t i = 0; i < direction->identity_bytes; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3u;
    return hash;
}

static void infer_call(struct wire *wire, const struct event *event)
{
    bool is_reply = ipdl_event_flags(event) & IPDL_REPLY;

    if (event->kind == EVENT_ARRIVE && is_reply)
        wire_calls_end(&wire->calls, event);
    else if (event->kind == EVENT_TRANSFER_BEGIN && !is_reply && !is_io_thread)
        wire_calls_begin(&wire->calls, event);
}

static void look_for_closure(struct wire *wire, const struct ipdl_wide_header *header)
{
    const struct ipdl_footer *footer = &wire->directions[TAP_IN].identity;
    uint64_t port = fold_port(footer->destination);

    if (header->footer_size >= offsetof(struct ipdl_footer, source) &&
        footer->event_type == IPDL_PEER_CLOSED)
        wire_calls_fail(&wire->calls, &port);
}

/* `footer` is NULL for a message of the transport's own. */
static inline __attribute__((always_inline)) void
emit_message(struct wire *wire, const struct tap_chunk *chunk,
             const struct ipdl_wide_header *header, const struct ipdl_footer *footer)
{
    struct wire_direction *direction = &wire->directions[chunk->direction];
    bool hooked = ipdl_hooks_active();
    struct event event = {
        .kind = chunk->direction == TAP_OUT ? EVENT_TRANSFER_BEGIN : EVENT_ARRIVE,
        .framework = FRAMEWORK_IPDL,
        .flags = IPDL_ON_WIRE | (hooked ? IPDL_HOOKED : 0) | (footer ? 0 : IPDL_TRANSPORT),
        .time = chunk->time,
        .channel = footer ? fold_port(footer->destination) : transport_identity(direction),
        .id = (uint64_t)header->seqno,
        .aux[IPDL_AUX_SOURCE] = footer ? fold_port(footer->source) : 0,
        .aux[IPDL_AUX_SEQUENCE] = footer ? footer->sequence : direction->count,
        .aux[IPDL_AUX_HEADER] = ipdl_header_word(header->type, header->flags),
        .bytes = (uint32_t)ipdl_header_size(direction->layout) + header->payload_size,
    };

    tap_emit(&event);
    if (!hooked && (header->flags & IPDL_SYNC))
        infer_call(wire, &event);
    if (chunk->direction == TAP_OUT && wire->write_count < WIRE_WRITES) {
        wire->writes[wire->write_count++] =
            (struct wire_write){chunk->offset, event.channel, event.aux[IPDL_AUX_SEQUENCE]};
    }
}

/* Fields past the signature, and the pid after them, catch a header that has grown or shrunk. */
static bool take_hello(struct wire_direction *direction, const struct ipdl_wide_header *header)
{
    int32_t pid;

    memcpy(&pid, &direction->identity, sizeof(pid));
    if (header->seqno != 0 || header->descriptors != 0 || header->padding != 0 || pid <= 0)
        return false;
    direction->sender = (uint32_t)pid;
    __atomic_store_n(&latest_layout, direction->layout, __ATOMIC_RELAXED);
    return true;
}

enum step {
    STEP_DONE,
    STEP_NEEDS_BYTES,
    STEP_INVALID,
};

static enum step read_header(struct wire_direction *direction, struct tap_chunk *chunk)
{
    if (direction->layout == IPDL_LAYOUT_UNKNOWN) {
        if (!tap_gather(chunk, direction->header, &direction->header_bytes, SIGNATURE_SIZE))
            return STEP_NEEDS_BYTES;
        direction->layout = layout_of_hello(direction->header);
        if (direction->layout == IPDL_LAYOUT_UNKNOWN)
            return STEP_INVALID;
    }
    if (!tap_gather(chunk, direction->header, &direction->header_bytes,
                    ipdl_header_size(direction->layout)))
        return STEP_NEEDS_BYTES;
    if (!direction->payload_start)
        direction->payload_start = chunk->offset;
    return STEP_DONE;
}

static bool skip_to(struct tap_chunk *chunk, uint64_t offset)
{
    if (chunk->offset < offset)
        tap_skip(chunk, offset - chunk->offset);
    return chunk->offset >= offset;
}

static enum step read_payload(struct wire_direction *direction, struct tap_chunk *chunk,
                              const struct ipdl_wide_header *header)
{
    uint64_t end = direction->payload_start + header->payload_size;
    size_t size = header->footer_size ? header->footer_size : header->payload_size;
    size_t wanted = size < sizeof(direction->identity) ? size : sizeof(direction->identity);

    if (header->payload_size > MAX_PAYLOAD || header->footer_size > header->payload_size)
        return STEP_INVALID;
    if (skip_to(chunk, end - size) &&
        tap_gather(chunk, &direction->identity, &direction->identity_bytes, wanted) &&
        skip_to(chunk, end))
        return STEP_DONE;
    return STEP_NEEDS_BYTES;
}

__attribute__((noinline)) static enum step read_message(struct wire *wire, struct tap_chunk *chunk)
{
    struct wire_direction *direction = &wire->directions[chunk->direction];
    enum step step = read_header(direction, chunk);
    struct ipdl_wide_header header;

    if (step != STEP_DONE)
        return step;
    header = ipdl_header_read(direction->layout, direction->header);
    step = read_payload(direction, chunk, &header);
    if (step != STEP_DONE)
        return step;

    if (!direction->sender) {
        if (!take_hello(direction, &header))
            return STEP_INVALID;
    } else if (is_from_channel(&header, &direction->identity)) {
        emit_message(wire, chunk, &header, &direction->identity);
    } else if (ipdl_type_is_special(header.type)) {
        emit_message(wire, chunk, &header, NULL);
        if (chunk->direction == TAP_IN)
            look_for_closure(wire, &header);
    } else {
        return STEP_INVALID;
    }
    direction->count++;
    direction->header_bytes = 0;
    direction->payload_start = 0;
    direction->identity_bytes = 0;
    return STEP_DONE;
}

/* The usual case: a channel's message lies whole in the chunk, so nothing need be gathered. */
static bool read_in_place(struct wire *wire, struct tap_chunk *chunk)
{
    struct wire_direction *direction = &wire->directions[chunk->direction];
    struct ipdl_wide_header header;
    struct ipdl_footer footer;
    size_t size;

    if (direction->layout != IPDL_LAYOUT_WIDE || direction->header_bytes ||
        chunk->size < sizeof(header))
        return false;
    memcpy(&header, chunk->data, sizeof(header));
    size = sizeof(header) + header.payload_size;
    if (size > chunk->size || header.footer_size != sizeof(footer) ||
        header.payload_size < sizeof(footer))
        return false;
    memcpy(&footer, chunk->data + size - sizeof(footer), sizeof(footer));
    if (!is_from_channel(&header, &footer))
        return false;
    tap_skip(chunk, size);
    emit_message(wire, chunk, &header, &footer);
    direction->count++;
    return true;
}

void wire_bytes(struct tap_stream *stream, struct tap_chunk *chunk)
{
    enum step step = STEP_DONE;

    if (chunk->direction == TAP_IN)
        is_io_thread = true;
    while (chunk->size && step == STEP_DONE) {
        if (!read_in_place(stream->state, chunk))
            step = read_message(stream->state, chunk);
    }
    if (step == STEP_INVALID)
        tap_drop(stream, unknown_layout);
}

void wire_written(struct tap_stream *stream, uint64_t offset)
{
    struct wire *wire = stream->state;

    while (wire->write_count && wire->writes[0].end <= offset) {
        tap_emit(&(struct event){
            .kind = EVENT_TRANSFER_END,
            .framework = FRAMEWORK_IPDL,
            .flags = IPDL_ON_WIRE,
            .channel = wire->writes[0].destination,
            .aux[IPDL_AUX_SEQUENCE] = wire->writes[0].sequence,
        });
        if (--wire->write_count)
            memmove(wire->writes, wire->writes + 1, wire->write_count * sizeof(*wire->writes));
    }
}

void wire_closed(struct tap_stream *stream)
{
    struct wire *wire = stream->state;

    wire_calls_fail(&wire->calls, NULL);
}
