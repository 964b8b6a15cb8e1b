/* Frames a D-Bus connection: lines of authentication, then messages.
 *
 * A bus daemon keeps a message's serial and adds its sender, so caller and service both know it as
 * (the bus's GUID and the sender's unique name, serial), and the daemon need not be recorded. If it
 * is, it speaks only of the messages that it answers or sends itself. */
#include <errno.h>

#include "frameworks/dbus/tap/clients.h"

enum {
    HEADER_CAPACITY = 1 << 16,
    LINE_CAPACITY = 1 << 14,
};

static const char bus_name[] = "org.freedesktop.DBus";

/* The bytes from one side. */
struct lane {
    bool authenticated;
    bool in_body;
    size_t have;
    uint32_t message_size;
    uint64_t body_left;
};

/* Someone on a bus. */
struct party {
    uint64_t channel;
    ipcprof_name name;
};

struct connection {
    struct lane lanes[WIRE_SIDES];
    struct wire_ends ends;
    uint64_t guid;
    uint64_t client_channel; /* on a bus */
    uint32_t hello_serial;   /* until it is answered */
    ipcprof_name client_name;
    struct party last_party;
    bool has_spoken;
    bool on_bus;
    bool is_monitor; /* what arrives is a copy of others' traffic */
    uint8_t buffers[WIRE_SIDES][HEADER_CAPACITY];
};

static struct code_range probed_libraries[3];

static bool is_from_bus(const struct header *header)
{
    return header->sender[0] != ':' &&
           (!header->sender[0] || strcmp(header->sender, bus_name) == 0);
}

static bool is_call_to_bus(const struct header *header, const char *member)
{
    return header->type == TYPE_CALL &&
           (!member || (header->member[0] == member[0] && strcmp(header->member, member) == 0)) &&
           strcmp(header->destination, bus_name) == 0;
}

static struct party party_named(struct connection *connection, const char *name)
{
    uint64_t channel = wire_hash(connection->guid, name);

    if (channel != connection->last_party.channel)
        connection->last_party = (struct party){channel, wire_name("", name)};
    return connection->last_party;
}

static TAP_RARE void learn_client_name(struct connection *connection, const struct tap_chunk *chunk,
                                       const char *name)
{
    uint64_t channel = wire_hash(connection->guid, name);

    tap_emit(&(struct event){
        .kind = EVENT_PRIVATE,
        .framework = FRAMEWORK_DBUS,
        .time = chunk->time,
        .flags = EXCHANGE_ALIAS,
        .channel = connection->client_channel,
        .aux = {channel},
    });
    connection->client_channel = channel;
    connection->client_name = wire_name("", name);
    connection->hello_serial = 0;
}

/* What must be known even after a pause. */
static void follow(struct tap_stream *stream, const struct tap_chunk *chunk,
                   const struct header *header)
{
    struct connection *connection = stream->state;

    if (wire_sender(stream, chunk) == WIRE_SERVER) {
        if (connection->hello_serial && header->type == TYPE_RETURN &&
            header->reply_serial == connection->hello_serial)
            learn_client_name(connection, chunk, header->destination);
        return;
    }
    if (!connection->has_spoken && is_call_to_bus(header, "Hello")) {
        connection->on_bus = true;
        connection->hello_serial = header->serial;
        connection->client_channel = exchange_key(stream->inode, 0);
        process_is_bus |= stream->first == TAP_IN;
    }
    connection->has_spoken = true;
    connection->is_monitor |= is_call_to_bus(header, "BecomeMonitor");
}

/* Where a message comes from, where its request came from, and who is at the other end. */
struct route {
    uint64_t channel;
    uint64_t request_channel;
    ipcprof_name peer;
    uint16_t flags;
};

static struct route route_direct(const struct connection *connection, enum wire_side sender)
{
    return (struct route){
        .channel = exchange_key(connection->guid, connection->ends.channels[sender]),
        .request_channel = exchange_key(connection->guid, connection->ends.channels[!sender]),
        .peer = connection->ends.peer,
    };
}

/* These two return a channel of 0 for a message that is not this process's own. */
static struct route route_to_bus(struct connection *connection, const struct header *header,
                                 bool in_daemon)
{
    if (in_daemon && !is_call_to_bus(header, NULL))
        return (struct route){0};

    struct party destination = party_named(connection, header->destination);

    return (struct route){
        .channel = connection->client_channel,
        .request_channel = destination.channel,
        .peer = in_daemon ? connection->client_name : destination.name,
        .flags = connection->hello_serial ? EXCHANGE_PROVISIONAL : 0,
    };
}

static struct route route_from_bus(struct connection *connection, const struct header *header,
                                   bool in_daemon)
{
    bool from_bus = is_from_bus(header);
    bool for_another =
        connection->is_monitor && (!from_bus || header->type == TYPE_SIGNAL ||
                                   wire_name("", header->destination) != connection->client_name);

    if ((in_daemon && !from_bus) || for_another)
        return (struct route){0};

    struct party sender = party_named(connection, header->sender);

    /* The daemon's own serials count on each connection separately. */
    return (struct route){
        .channel =
            from_bus ? exchange_key(connection->client_channel, WIRE_SERVER) : sender.channel,
        .request_channel = connection->client_channel,
        .peer = in_daemon ? connection->client_name : sender.name,
    };
}

static struct route find_route(const struct tap_stream *stream, const struct tap_chunk *chunk,
                               const struct header *header)
{
    struct connection *connection = stream->state;
    enum wire_side sender = wire_sender(stream, chunk);

    if (!connection->on_bus)
        return route_direct(connection, sender);
    if (sender == WIRE_CLIENT)
        return route_to_bus(connection, header, stream->first == TAP_IN);
    return route_from_bus(connection, header, stream->first == TAP_IN);
}

static bool is_probed(uintptr_t site)
{
    for (size_t i = 0; i < sizeof(probed_libraries) / sizeof(*probed_libraries); i++) {
        if (code_range_holds(probed_libraries[i], site))
            return true;
    }
    return false;
}

static void describe_request(struct event *event, const struct tap_chunk *chunk,
                             const struct header *header)
{
    event->name = wire_name(header->interface, header->member);
    event->aux[EXCHANGE_TICKET] =
        chunk->direction == TAP_OUT
            ? ticket_of_request(header->serial, event->name)
            : ticket_of_arrival(header->serial, event->name, header->sender);
    if (header->type == TYPE_SIGNAL)
        event->flags |= EXCHANGE_BROADCAST;
    else
        event->flags |= is_probed(chunk->site) ? EXCHANGE_LATE_WAIT : EXCHANGE_UNPROBED;
}

static void report(const struct tap_stream *stream, const struct tap_chunk *chunk,
                   const struct header *header, uint32_t size)
{
    struct route route = find_route(stream, chunk, header);
    struct event event = wire_event(FRAMEWORK_DBUS, chunk, route.peer);

    if (!route.channel)
        return;
    event.channel = route.channel;
    event.id = header->serial;
    event.bytes = size;
    event.flags |= route.flags;
    if (type_is_reply(header->type)) {
        event.flags |= EXCHANGE_REPLY;
        event.status = header->type == TYPE_ERROR;
        event.name = wire_name("", header->error);
        event.aux[EXCHANGE_REQUEST] = exchange_message(route.request_channel, header->reply_serial);
        if (chunk->direction == TAP_OUT)
            event.aux[EXCHANGE_TICKET] = ticket_of_reply(header->serial, header->reply_serial);
    } else {
        describe_request(&event, chunk, header);
    }
    if (chunk->direction == TAP_OUT && header->type == TYPE_CALL)
        sdbus_sending(header->serial, &event);
    tap_emit(&event);
    if (chunk->direction == TAP_IN) {
        gdbus_arrived(chunk);
        sdbus_arrived(chunk, &event);
    }
}

static TAP_USUAL void on_message(struct tap_stream *stream, const struct tap_chunk *chunk,
                                 const uint8_t *bytes, uint32_t size)
{
    struct header header = header_parse(bytes);

    follow(stream, chunk, &header);
    /* The specification says to ignore other types. */
    if (ipcprof_enabled() && header.type <= TYPE_SIGNAL)
        report(stream, chunk, &header, size);
}

/* The usual case, which needs no copy. Returns whether the chunk began with a whole message. */
static bool read_whole_message(struct tap_stream *stream, struct tap_chunk *chunk)
{
    size_t header_size;
    uint32_t size;

    if (chunk->size < HEADER_FIXED_SIZE || !header_measure(chunk->data, &header_size, &size) ||
        size > chunk->size || header_size > HEADER_CAPACITY)
        return false;
    on_message(stream, chunk, chunk->data, size);
    tap_skip(chunk, size);
    return true;
}

/* A message is sent with its header, and has arrived with its last byte. Returns what is wrong. */
static const char *read_message(struct tap_stream *stream, struct tap_chunk *chunk,
                                struct lane *lane, uint8_t *buffer)
{
    size_t header_size;

    if (!lane->have && read_whole_message(stream, chunk))
        return NULL;
    if (!lane->in_body) {
        if (!tap_gather(chunk, buffer, &lane->have, HEADER_FIXED_SIZE))
            return NULL;
        if (!header_measure(buffer, &header_size, &lane->message_size))
            return "stopped following a connection at bytes that are no message";
        if (header_size > HEADER_CAPACITY)
            return "stopped following a connection at a header of over 64 KiB";
        if (!tap_gather(chunk, buffer, &lane->have, header_size))
            return NULL;
        lane->in_body = true;
        lane->body_left = lane->message_size - header_size;
        if (chunk->direction == TAP_OUT)
            on_message(stream, chunk, buffer, lane->message_size);
    }
    lane->body_left -= tap_skip(chunk, lane->body_left);
    if (lane->body_left)
        return NULL;
    if (chunk->direction == TAP_IN)
        on_message(stream, chunk, buffer, lane->message_size);
    lane->in_body = false;
    lane->have = 0;
    return NULL;
}

/* The client ends the lines with BEGIN. None of the server's begins as a message does. */
static TAP_RARE const char *read_line(struct connection *connection, struct tap_chunk *chunk,
                                      enum wire_side side)
{
    struct lane *lane = &connection->lanes[side];
    char *line = (char *)connection->buffers[side];
    const uint8_t *end = memchr(chunk->data, '\n', chunk->size);
    size_t size = lane->have + (end ? (size_t)(end - chunk->data) + 1 : chunk->size);

    if (side == WIRE_SERVER && !lane->have && (*chunk->data == 'l' || *chunk->data == 'B')) {
        lane->authenticated = true;
        return NULL;
    }
    if (size >= LINE_CAPACITY)
        return "stopped following a connection whose authentication it cannot read";
    tap_gather(chunk, line, &lane->have, size);
    if (!end)
        return NULL;
    line[size] = '\0';
    lane->have = 0;
    if (side == WIRE_CLIENT)
        lane->authenticated = strcmp(line, "BEGIN\r\n") == 0;
    else if (strncmp(line, "OK ", 3) == 0)
        connection->guid = wire_hash(0, line);
    return NULL;
}

static void on_bytes(struct tap_stream *stream, struct tap_chunk *chunk)
{
    struct connection *connection = stream->state;
    enum wire_side side = wire_sender(stream, chunk);
    struct lane *lane = &connection->lanes[side];
    const char *problem = NULL;

    if (side == WIRE_CLIENT && chunk->offset == 0)
        connection->ends = wire_identify(stream, "D-Bus server");
    while (chunk->size && !problem) {
        problem = lane->authenticated ? read_message(stream, chunk, lane, connection->buffers[side])
                                      : read_line(connection, chunk, side);
    }
    if (problem)
        tap_drop(stream, problem);
}

static enum tap_claim claim(enum tap_direction direction, const uint8_t *head, size_t size)
{
    static const char greeting[] = "\0AUTH";

    (void)direction;
    return wire_begins(head, size, greeting, sizeof(greeting) - 1);
}

static bool resembles(const uint8_t *head, size_t size)
{
    size_t header_size;
    uint32_t message_size;

    return size >= HEADER_FIXED_SIZE && header_measure(head, &header_size, &message_size);
}

static void library_loaded(const struct tap_library *library)
{
    bool (*const probes[])(const struct tap_library *) = {libdbus_probe, gdbus_probe, sdbus_probe};

    /* Its probes would keep quiet, but still slow every message on the bus. */
    if (strcmp(program_invocation_short_name, "dbus-daemon") == 0)
        return;
    for (size_t i = 0; i < sizeof(probes) / sizeof(*probes); i++) {
        if (probes[i](library))
            probed_libraries[i] = code_range_of(library);
    }
}

const struct tap dbus_tap = {
    .name = DBUS_TAP_NAME,
    .library_loaded = library_loaded,
    .claim = claim,
    .state_size = sizeof(struct connection),
    .resembles = resembles,
    .bytes = on_bytes,
};
