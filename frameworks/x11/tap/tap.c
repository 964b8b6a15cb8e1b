/* Frames an X11 connection: the setup, then requests one way, and replies, errors and events the
 * other. A request's number is implicit, so both ends count them. */
#include "frameworks/x11/tap/libxcb.h"
#include "frameworks/x11/tap/names.h"

enum {
    WORD = 4,
    PROTOCOL_VERSION = 11,

    /* The client's setup. */
    SETUP_SIZE = 12,
    SETUP_AT_AUTH_NAME_SIZE = 6,
    SETUP_AT_AUTH_DATA_SIZE = 8,

    /* The server's answer. */
    ANSWER_HEADER_SIZE = 8,
    ANSWER_AT_WORDS = 6,
    ANSWER_AT_RESOURCE_BASE = 12,
    ANSWER_SUCCESS = 1,

    REQUEST_AT_WORDS = 2, /* 0 there means that a 32-bit count follows */
    QUERY_EXTENSION = 98,
    QUERY_AT_NAME_SIZE = 4,
    QUERY_AT_NAME = 8,

    RESPONSE_SIZE = 32,
    RESPONSE_AT_SEQUENCE = 2,
    RESPONSE_AT_EXTRA_WORDS = 4,
    RESPONSE_ERROR = 0,
    RESPONSE_REPLY = 1,
    RESPONSE_KEYMAP_NOTIFY = 11, /* has no sequence number */
    RESPONSE_GENERIC_EVENT = 35,
    RESPONSE_WAS_SENT = 0x80, /* an event from another client's SendEvent */
    GENERIC_AT_TYPE = 8,
    QUERIED_AT_PRESENT = 8, /* then the opcode, the first event and the first error */

    HEAD_CAPACITY = QUERY_AT_NAME + X11_NAME_SIZE,
    PENDING_QUERIES = 256,
};

struct lane {
    bool is_set_up;
    uint8_t head[HEAD_CAPACITY]; /* as much of a message as names it */
    size_t have;
    uint64_t size; /* of the message, once its head is in */
    uint64_t left;
    uint64_t count;
};

struct query {
    uint64_t sequence;
    char name[X11_NAME_SIZE];
};

struct connection {
    struct lane lanes[WIRE_SIDES];
    struct wire_ends ends;
    bool big_endian;
    uint64_t answered; /* the last request that the server has spoken of */
    size_t queries_asked;
    size_t queries_answered;
    struct names names;
    struct query queries[PENDING_QUERIES];
};

static uint16_t u16_at(const struct connection *connection, const struct lane *lane, size_t at)
{
    return wire_u16(lane->head + at, connection->big_endian);
}

static uint64_t u32_at(const struct connection *connection, const struct lane *lane, size_t at)
{
    return wire_u32(lane->head + at, connection->big_endian);
}

static bool gather(struct lane *lane, struct tap_chunk *chunk, uint64_t size)
{
    return tap_gather(chunk, lane->head, &lane->have, size < HEAD_CAPACITY ? size : HEAD_CAPACITY);
}

/* Each of these four takes a message's head and returns the message's size, or 0 for more bytes. */
static uint64_t measure_setup(struct connection *connection, struct lane *lane,
                              struct tap_chunk *chunk)
{
    if (!gather(lane, chunk, SETUP_SIZE))
        return 0;
    connection->big_endian = lane->head[0] == 'B';
    return SETUP_SIZE + wire_align(u16_at(connection, lane, SETUP_AT_AUTH_NAME_SIZE), WORD) +
           wire_align(u16_at(connection, lane, SETUP_AT_AUTH_DATA_SIZE), WORD);
}

static uint64_t measure_answer(const struct connection *connection, struct lane *lane,
                               struct tap_chunk *chunk)
{
    uint64_t size;

    if (!gather(lane, chunk, ANSWER_HEADER_SIZE))
        return 0;
    size = ANSWER_HEADER_SIZE + (uint64_t)WORD * u16_at(connection, lane, ANSWER_AT_WORDS);
    return gather(lane, chunk, size) ? size : 0;
}

static uint64_t measure_request(const struct connection *connection, struct lane *lane,
                                struct tap_chunk *chunk)
{
    uint64_t size;

    if (!gather(lane, chunk, WORD))
        return 0;
    size = (uint64_t)WORD * u16_at(connection, lane, REQUEST_AT_WORDS);
    if (size)
        return lane->head[0] != QUERY_EXTENSION || gather(lane, chunk, size) ? size : 0;
    if (!gather(lane, chunk, 2 * WORD))
        return 0;
    size = WORD * u32_at(connection, lane, WORD);
    return size ? size : 1; /* shorter than its own head, which the caller refuses */
}

static uint64_t measure_response(const struct connection *connection, struct lane *lane,
                                 struct tap_chunk *chunk)
{
    if (!gather(lane, chunk, RESPONSE_SIZE))
        return 0;
    if (lane->head[0] != RESPONSE_REPLY &&
        (lane->head[0] & ~RESPONSE_WAS_SENT) != RESPONSE_GENERIC_EVENT)
        return RESPONSE_SIZE;
    return RESPONSE_SIZE + WORD * u32_at(connection, lane, RESPONSE_AT_EXTRA_WORDS);
}

/* The server gives each of its clients different resource ids, which tells their channels apart. */
static void on_answer(struct connection *connection, const struct lane *lane)
{
    if (lane->head[0] != ANSWER_SUCCESS || lane->have < ANSWER_AT_RESOURCE_BASE + WORD)
        return;
    for (unsigned side = 0; side < WIRE_SIDES; side++) {
        connection->ends.channels[side] = exchange_key(
            connection->ends.channels[side], u32_at(connection, lane, ANSWER_AT_RESOURCE_BASE));
    }
}

static void note_query(struct connection *connection, const struct lane *lane)
{
    size_t size = u16_at(connection, lane, QUERY_AT_NAME_SIZE);
    struct query *query = &connection->queries[connection->queries_asked % PENDING_QUERIES];

    if (size >= X11_NAME_SIZE || QUERY_AT_NAME + size > lane->have ||
        connection->queries_asked - connection->queries_answered == PENDING_QUERIES)
        return;
    *query = (struct query){.sequence = lane->count};
    memcpy(query->name, lane->head + QUERY_AT_NAME, size);
    connection->queries_asked++;
}

static void note_reply(struct connection *connection, const struct lane *lane, uint64_t sequence)
{
    for (; connection->queries_answered != connection->queries_asked;
         connection->queries_answered++) {
        const struct query *query =
            &connection->queries[connection->queries_answered % PENDING_QUERIES];
        const uint8_t *answer = lane->head + QUERIED_AT_PRESENT;
        struct extension extension = {.first_event = answer[2], .first_error = answer[3]};

        if (query->sequence > sequence)
            return;
        memcpy(extension.name, query->name, sizeof(extension.name));
        if (query->sequence == sequence && answer[0])
            names_add_extension(&connection->names, answer[1], &extension);
    }
}

static void describe_request(struct tap_stream *stream, const struct tap_chunk *chunk,
                             struct event *event)
{
    struct connection *connection = stream->state;
    const struct lane *lane = &connection->lanes[WIRE_CLIENT];

    event->name = names_get(&connection->names, X11_REQUEST, lane->head[0], lane->head[1]);
    if (lane->head[0] == QUERY_EXTENSION)
        note_query(connection, lane);
    if (chunk->direction == TAP_IN)
        return;
    event->aux[EXCHANGE_TICKET] = ticket_of_sequence(stream->inode, lane->count);
    event->flags |= libxcb_is_probed(chunk->site) ? EXCHANGE_LATE_WAIT : EXCHANGE_UNPROBED;
    libxcb_sending(event);
}

/* Only the low 16 bits of a request's number come back. Clients see to it that they never lap
 * unheard, and no request is answered before it is sent. */
static void note_sequence(struct connection *connection, uint16_t low_bits)
{
    uint64_t sequence = connection->answered + (uint16_t)(low_bits - connection->answered);

    if (sequence > connection->lanes[WIRE_CLIENT].count && sequence > UINT16_MAX)
        sequence -= UINT16_MAX + 1;
    connection->answered = sequence;
}

static void describe_response(struct connection *connection, struct event *event)
{
    const struct lane *lane = &connection->lanes[WIRE_SERVER];
    uint8_t code = lane->head[0] & (uint8_t)~RESPONSE_WAS_SENT;

    if (code != RESPONSE_KEYMAP_NOTIFY)
        note_sequence(connection, u16_at(connection, lane, RESPONSE_AT_SEQUENCE));
    if (lane->head[0] <= RESPONSE_REPLY) {
        event->flags |= EXCHANGE_REPLY;
        event->aux[EXCHANGE_REQUEST] =
            exchange_message(connection->ends.channels[WIRE_CLIENT], connection->answered);
    }
    if (lane->head[0] == RESPONSE_REPLY) {
        note_reply(connection, lane, connection->answered);
    } else if (lane->head[0] == RESPONSE_ERROR) {
        event->status = lane->head[1];
        event->name = names_get(&connection->names, X11_ERROR, lane->head[1], 0);
    } else if (code == RESPONSE_GENERIC_EVENT) {
        event->name = names_get(&connection->names, X11_GENERIC_EVENT, lane->head[1],
                                u16_at(connection, lane, GENERIC_AT_TYPE));
    } else {
        event->name = names_get(&connection->names, X11_EVENT, code, lane->head[1]);
    }
}

static void on_message(struct tap_stream *stream, const struct tap_chunk *chunk)
{
    struct connection *connection = stream->state;
    enum wire_side sender = wire_sender(stream, chunk);
    struct lane *lane = &connection->lanes[sender];
    struct event event = wire_event(FRAMEWORK_X11, chunk, connection->ends.peer);

    if (!lane->is_set_up) {
        if (sender == WIRE_SERVER)
            on_answer(connection, lane);
        lane->is_set_up = true;
        return;
    }
    event.channel = connection->ends.channels[sender];
    event.id = ++lane->count;
    event.bytes = lane->size < UINT32_MAX ? (uint32_t)lane->size : UINT32_MAX;
    if (sender == WIRE_CLIENT)
        describe_request(stream, chunk, &event);
    else
        describe_response(connection, &event);
    tap_emit(&event);
}

static uint64_t measure(struct connection *connection, enum wire_side side, struct tap_chunk *chunk)
{
    struct lane *lane = &connection->lanes[side];

    if (side == WIRE_CLIENT)
        return lane->is_set_up ? measure_request(connection, lane, chunk)
                               : measure_setup(connection, lane, chunk);
    return lane->is_set_up ? measure_response(connection, lane, chunk)
                           : measure_answer(connection, lane, chunk);
}

/* A message is sent with its head, and has arrived with its last byte. */
static void on_bytes(struct tap_stream *stream, struct tap_chunk *chunk)
{
    struct connection *connection = stream->state;
    enum wire_side side = wire_sender(stream, chunk);
    struct lane *lane = &connection->lanes[side];

    if (side == WIRE_CLIENT && chunk->offset == 0)
        connection->ends = wire_identify(stream, "X server");
    while (chunk->size) {
        if (!lane->size) {
            lane->size = measure(connection, side, chunk);
            if (!lane->size)
                return;
            if (lane->size < lane->have) {
                tap_drop(stream, "stopped following a connection at bytes that are no message");
                return;
            }
            lane->left = lane->size - lane->have;
            if (chunk->direction == TAP_OUT)
                on_message(stream, chunk);
        }
        lane->left -= tap_skip(chunk, lane->left);
        if (lane->left)
            return;
        if (chunk->direction == TAP_IN)
            on_message(stream, chunk);
        lane->size = 0;
        lane->have = 0;
    }
}

/* The byte order, a byte of padding that may hold anything, and version 11.0. */
static enum tap_claim claim(enum tap_direction direction, const uint8_t *head, size_t size)
{
    uint8_t padding = size > 1 ? head[1] : 0;
    const uint8_t little[] = {'l', padding, PROTOCOL_VERSION, 0, 0, 0};
    const uint8_t big[] = {'B', padding, 0, PROTOCOL_VERSION, 0, 0};

    (void)direction;
    return wire_begins(head, size, head[0] == 'B' ? big : little, sizeof(little));
}

/* Short requests, end to end. */
static bool resembles(const uint8_t *head, size_t size)
{
    size_t at = 0;

    while (at + WORD <= size) {
        size_t words = wire_u16(head + at + REQUEST_AT_WORDS, false);

        if (!head[at] || !words || words > UINT8_MAX)
            return false;
        at += WORD * words;
    }
    return at == size || size == TAP_HEAD_SIZE;
}

const struct tap x11_tap = {
    .name = X11_TAP_NAME,
    .library_loaded = libxcb_probe,
    .claim = claim,
    .state_size = sizeof(struct connection),
    .resembles = resembles,
    .bytes = on_bytes,
};
