/* Frames a Wayland connection, and follows its objects from their creation to name each message.
 *
 * Messages carry no id, so both ends count them. A hash of the headers so far tells apart the
 * connections of one client. */
#include "frameworks/wayland/tap/interfaces.h"
#include "frameworks/wayland/tap/libwayland.h"

enum {
    WORD = 4,
    HEADER_SIZE = 8,
    MESSAGE_CAPACITY = 1 << 16,
    USUAL_SIZE = 4096, /* libwayland sends nothing larger */
    USUAL_OPCODES = 64,

    DISPLAY_ID = 1,
    DISPLAY_SYNC = 0,
    DISPLAY_GET_REGISTRY = 1,

    /* Each side numbers its objects densely. Those beyond this many go unnamed. */
    MAX_OBJECTS = 1 << 16,
};

static const uint32_t first_server_id = 0xff000000;

struct object {
    const struct interface *interface;
    uint64_t request; /* the key of the wl_display.sync that this callback will answer, or 0 */
};

struct lane {
    size_t have;
    uint64_t history;
    uint32_t count;
};

struct connection {
    struct lane lanes[WIRE_SIDES];
    struct wire_ends ends;
    bool big_endian;
    uint8_t buffers[WIRE_SIDES][MESSAGE_CAPACITY];
    struct object objects[WIRE_SIDES][MAX_OBJECTS];
};

struct frame {
    const uint8_t *bytes;
    uint32_t size;
    uint32_t object;
    uint16_t opcode;
};

static struct frame read_header(const uint8_t *bytes, bool big_endian)
{
    uint32_t word = wire_u32(bytes + WORD, big_endian);

    return (struct frame){bytes, word >> 16, wire_u32(bytes, big_endian), (uint16_t)word};
}

static struct object *object_of(struct connection *connection, uint32_t id)
{
    enum wire_side owner = id < first_server_id ? WIRE_CLIENT : WIRE_SERVER;
    uint32_t index = owner == WIRE_CLIENT ? id : id - first_server_id;

    return index < MAX_OBJECTS ? &connection->objects[owner][index] : NULL;
}

static const struct interface *interface_created_by(struct method *method, const char *named)
{
    if (!method->text.creates[0])
        return named ? interface_find(named) : NULL;
    if (!method->creates)
        method->creates = interface_find(method->text.creates);
    return method->creates;
}

/* Walks the arguments as far as the new object's id, and returns that, or 0. */
static uint32_t create_object(struct connection *connection, const struct frame *frame,
                              struct method *method)
{
    const char *last_string = NULL;
    uint64_t at = HEADER_SIZE;

    for (const char *type = method->text.signature; *type && at + WORD <= frame->size; type++) {
        uint32_t word = wire_u32(frame->bytes + at, connection->big_endian);

        if (*type == 'n' && object_of(connection, word)) {
            *object_of(connection, word) =
                (struct object){.interface = interface_created_by(method, last_string)};
            return word;
        }
        at += *type == 'h' ? 0 : WORD;
        if (*type == 's' && word && at + word <= frame->size && !frame->bytes[at + word - 1])
            last_string = (const char *)frame->bytes + at;
        if (*type == 's' || *type == 'a')
            at += wire_align(word, WORD);
    }
    return 0;
}

static ipcprof_name name_of(const struct interface *interface, struct method *method,
                            enum wire_side sender, uint16_t opcode)
{
    if (!method)
        return wire_numbered_name(interface ? interface->name : "unknown",
                                  sender == WIRE_CLIENT ? "request_" : "event_", opcode);
    if (!method->name)
        method->name = wire_name(interface->name, method->text.name);
    return method->name;
}

static void on_message(struct tap_stream *stream, const struct tap_chunk *chunk,
                       const struct frame *frame)
{
    struct connection *connection = stream->state;
    enum wire_side sender = wire_sender(stream, chunk);
    struct lane *lane = &connection->lanes[sender];
    struct object *object = object_of(connection, frame->object);
    const struct interface *interface = object ? object->interface : NULL;
    struct method *method = interface && frame->opcode < interface->counts[sender]
                                ? &interface->methods[sender][frame->opcode]
                                : NULL;
    uint32_t created =
        method && method->creates_object ? create_object(connection, frame, method) : 0;
    struct event event = wire_event(FRAMEWORK_WAYLAND, chunk, connection->ends.peer);

    lane->history = exchange_key(lane->history,
                                 (uint64_t)frame->object << 32 | frame->size << 16 | frame->opcode);
    event.channel = connection->ends.channels[sender];
    event.id = (lane->history & ~(uint64_t)UINT32_MAX) | ++lane->count;
    event.bytes = frame->size;
    event.name = name_of(interface, method, sender, frame->opcode);
    if (created && frame->object == DISPLAY_ID && frame->opcode == DISPLAY_SYNC) {
        object_of(connection, created)->request = exchange_message(event.channel, event.id);
        if (chunk->direction == TAP_OUT)
            event.aux[EXCHANGE_TICKET] = ticket_of_sync(stream->fd, created);
    } else if (sender == WIRE_SERVER && object && object->request) {
        event.flags |= EXCHANGE_REPLY;
        event.aux[EXCHANGE_REQUEST] = object->request;
        object->request = 0;
    }
    if (sender == WIRE_CLIENT && !libwayland_is_probed(chunk->site))
        event.flags |= EXCHANGE_UNPROBED;
    tap_emit(&event);
}

static void on_bytes(struct tap_stream *stream, struct tap_chunk *chunk)
{
    struct connection *connection = stream->state;
    enum wire_side side = wire_sender(stream, chunk);
    struct lane *lane = &connection->lanes[side];
    uint8_t *buffer = connection->buffers[side];

    if (side == WIRE_CLIENT && chunk->offset == 0) {
        connection->ends = wire_identify(stream, "Wayland compositor");
        connection->big_endian = chunk->data[0] != DISPLAY_ID;
        object_of(connection, DISPLAY_ID)->interface = interface_find("wl_display");
    }
    while (tap_gather(chunk, buffer, &lane->have, HEADER_SIZE)) {
        struct frame frame = read_header(buffer, connection->big_endian);

        if (!frame.object || frame.size < HEADER_SIZE || frame.size % WORD) {
            tap_drop(stream, "stopped following a connection at bytes that are no message");
            return;
        }
        if (!tap_gather(chunk, buffer, &lane->have, frame.size))
            return;
        on_message(stream, chunk, &frame);
        lane->have = 0;
    }
}

/* A client can only begin with one of wl_display's two requests, which creates object 2. */
static enum tap_claim claim(enum tap_direction direction, const uint8_t *head, size_t size)
{
    enum tap_claim answer = TAP_NO;

    (void)direction;
    for (uint32_t opcode = DISPLAY_SYNC; opcode <= DISPLAY_GET_REGISTRY && !answer; opcode++) {
        uint32_t request[] = {DISPLAY_ID, (HEADER_SIZE + WORD) << 16 | opcode, DISPLAY_ID + 1};

        for (size_t i = 0; i < sizeof(request) / WORD && head[0] != DISPLAY_ID; i++)
            request[i] = __builtin_bswap32(request[i]);
        answer = wire_begins(head, size, request, sizeof(request));
    }
    return answer;
}

static bool resembles(const uint8_t *head, size_t size)
{
    struct frame frame = size >= HEADER_SIZE ? read_header(head, false) : (struct frame){0};

    return frame.object && (frame.object & ~first_server_id) < MAX_OBJECTS &&
           frame.opcode < USUAL_OPCODES && frame.size >= HEADER_SIZE && frame.size <= USUAL_SIZE &&
           frame.size % WORD == 0;
}

const struct tap wayland_tap = {
    .name = WAYLAND_TAP_NAME,
    .library_loaded = libwayland_probe,
    .claim = claim,
    .state_size = sizeof(struct connection),
    .resembles = resembles,
    .bytes = on_bytes,
};
