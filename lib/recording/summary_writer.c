/* What passes here must be linked by analysis/link/api_rules.c in the one obvious way, whatever
 * came before it. */
#include "lib/recording/summary_writer.h"

#include "lib/base/search.h"
#include "lib/recording/chunk.h"

enum {
    EVENTS_OF_A_PERIOD = 1 << 16,
    FEWEST_PERIODS = 8,
    MOST_IN_FLIGHT = 1 << 16,
    MOST_CHANNELS = 1 << 12,
    MOST_OVERTAKEN = 256,
    /* A channel is cleared of what is over once no more than one in so many is not. */
    SPARSEST = 4,

    SENT = 1 << EVENT_SEND,
    CALLED = 1 << EVENT_CALL_BEGIN,
    RETURNED = 1 << EVENT_CALL_END,
    TAKEN = 1 << EVENT_HANDLE_BEGIN,
    REPLIED = 1 << EVENT_REPLY,
    HANDLED = 1 << EVENT_HANDLE_END,
};

/* A message, with its reply, of which some events are yet to come. */
struct flight {
    uint64_t id;
    int64_t sent;
    int64_t taken;
    int64_t returned;
    int64_t last;
    uint32_t sender;
    uint32_t receiver;
    uint32_t seen;
    bool is_over;
};

/* Both ends mostly go through its messages in order, so a search from the last is quicker than any
 * hash. */
struct channel {
    VEC(struct flight) flights; /* by id */
    size_t near;
    size_t in_flight; /* those that are not over */
    uint64_t key;
    uint64_t last_sent;
    bool has_sent;
};

struct thread_history {
    int64_t last;
    int64_t first_marker; /* plus one */
    int64_t outermost_span;
    uint32_t open_spans[2]; /* those of the host's windows, and the rest */
    bool speaks;
};

struct summary_writer {
    const struct catalog *catalog;
    struct recording_summary summary;
    size_t events_in_period;
    bool has_given_up;
    bool is_one_way; /* there have only been sends, which need no pairing */
    bool can_pair;

    VEC(struct channel) channels;
    struct map channel_numbers; /* to an index + 1 */
    struct channel *last_channel;
    size_t in_flight;
    struct map execs; /* process -> the time of its last, plus one */
    VEC(struct thread_history) threads;
};

struct summary_writer *summary_writer_create(const struct catalog *catalog)
{
    struct summary_writer *writer = memory_new(1, sizeof(*writer));

    writer->catalog = catalog;
    writer->summary.unfinished_from = TIME_LIMIT;
    writer->is_one_way = writer->can_pair = true;
    return writer;
}

static void stop_pairing(struct summary_writer *writer)
{
    writer->can_pair = false;
    vec_each (channel, &writer->channels)
        vec_free(&channel->flights);
    vec_free(&writer->channels);
    map_free(&writer->channel_numbers);
}

static void give_up(struct summary_writer *writer)
{
    writer->has_given_up = true;
    stop_pairing(writer);
    recording_summary_free(&writer->summary);
    map_free(&writer->execs);
    vec_free(&writer->threads);
}

void summary_writer_destroy(struct summary_writer *writer)
{
    give_up(writer);
    free(writer);
}

static void add_life(struct summary_writer *writer, int64_t start, int64_t end)
{
    struct period *period = vec_last(&writer->summary.periods);

    period->lives = time_span_join(period->lives, (struct time_span){start, end});
    period->longest_life = MAX(period->longest_life, end - start);
}

/* No two messages then have the same key. */
static bool note_rising_id(struct channel *channel, uint64_t id)
{
    bool rises = !channel->has_sent || id > channel->last_sent;

    channel->has_sent = true;
    channel->last_sent = id;
    return rises;
}

/* Each end's events come from one thread, and so in their order. Either end's may come first. */
static bool add_to_flight(struct channel *channel, struct flight *flight, const struct event *event)
{
    uint32_t seen = flight->seen;

    flight->seen |= 1u << event->kind;
    flight->last = MAX(flight->last, event->time);
    switch (event->kind) {
    case EVENT_SEND:
    case EVENT_CALL_BEGIN:
        flight->sent = event->time;
        flight->sender = event->thread;
        return event->thread != flight->receiver && note_rising_id(channel, event->id);
    case EVENT_CALL_END:
        flight->returned = event->time;
        return (seen & (CALLED | RETURNED)) == CALLED && event->thread == flight->sender &&
               !event->status;
    case EVENT_HANDLE_BEGIN:
        flight->taken = event->time;
        flight->receiver = event->thread;
        return !(seen & TAKEN) && !(seen & RETURNED && event->thread == flight->sender);
    case EVENT_REPLY:
        return !(seen & (REPLIED | HANDLED)) && event->thread == flight->receiver;
    case EVENT_HANDLE_END:
        return !(seen & HANDLED) && event->thread == flight->receiver;
    default:
        return false;
    }
}

/* Whether what has been seen of a message could be the whole story so far. */
static bool is_in_order(const struct flight *flight)
{
    uint32_t seen = flight->seen;
    /* Events of the same time keep their order only within a thread. */
    int64_t least = flight->sender != flight->receiver;

    return seen & (SENT | CALLED) && !(seen & SENT && seen & REPLIED) &&
           (!(seen & TAKEN) || flight->taken - flight->sent >= least) &&
           (!(seen & RETURNED) || (seen & TAKEN && flight->returned - flight->taken >= least));
}

static struct channel *find_channel(struct summary_writer *writer, uint64_t key)
{
    if (writer->last_channel && writer->last_channel->key == key)
        return writer->last_channel;

    uint64_t number = map_get(&writer->channel_numbers, key, 0);

    if (!number) {
        vec_push(&writer->channels, (struct channel){.key = key});
        map_put(&writer->channel_numbers, key, 0, number = writer->channels.count);
    }
    return writer->last_channel = &writer->channels.items[number - 1];
}

/* NULL if it would have to be put far back among the others. */
static struct flight *find_flight(struct summary_writer *writer, struct channel *channel,
                                  uint64_t id)
{
    size_t count = channel->flights.count;
    size_t at =
        count && id <= vec_last(&channel->flights)->id
            ? PARTITION_POINT_NEAR(i, count, &channel->near, channel->flights.items[i].id < id)
            : count;

    if (at < count && channel->flights.items[at].id == id)
        return &channel->flights.items[at];
    if (count - at > MOST_OVERTAKEN)
        return NULL;
    vec_reserve(&channel->flights, count + 1);

    struct flight *flight = &channel->flights.items[at];

    if (at < count)
        memmove(flight + 1, flight, (count - at) * sizeof(*flight));
    *flight = (struct flight){.id = id};
    channel->flights.count++;
    channel->in_flight++;
    writer->in_flight++;
    return flight;
}

static void end_flight(struct summary_writer *writer, struct channel *channel, struct flight *ended)
{
    size_t kept = 0;

    add_life(writer, ended->sent, ended->last);
    ended->is_over = true;
    writer->in_flight--;
    if (--channel->in_flight > channel->flights.count / SPARSEST)
        return;
    for (size_t i = 0; kept < channel->in_flight; i++) {
        if (!channel->flights.items[i].is_over)
            channel->flights.items[kept++] = channel->flights.items[i];
    }
    channel->flights.count = kept;
    channel->near = 0;
}

static bool pair(struct summary_writer *writer, const struct event *event)
{
    struct channel *channel = find_channel(writer, event->channel);
    struct flight *flight = find_flight(writer, channel, event->id);

    if (!flight || flight->is_over || writer->in_flight > MOST_IN_FLIGHT ||
        writer->channels.count > MOST_CHANNELS || !add_to_flight(channel, flight, event))
        return false;
    if (!(flight->seen & HANDLED) || !(flight->seen & (SENT | RETURNED)))
        return true;
    if (!is_in_order(flight))
        return false;
    end_flight(writer, channel, flight);
    return true;
}

static bool take_message_event(struct summary_writer *writer, const struct event *event)
{
    if (event->framework != FRAMEWORK_API || event->flags & ~EVENT_HAS_SITE)
        return false;
    vec_last(&writer->summary.periods)->messages += event_begins_message(event);
    writer->summary.windows += event->kind == EVENT_CALL_BEGIN || event->kind == EVENT_HANDLE_BEGIN;
    writer->is_one_way &= event->kind == EVENT_SEND;
    if (writer->can_pair && !pair(writer, event))
        stop_pairing(writer);
    return writer->can_pair || writer->is_one_way;
}

/* The outermost span's life covers those inside it. An end with no start is ignored. */
static void take_span_event(struct summary_writer *writer, struct thread_history *thread,
                            const struct event *event)
{
    uint32_t *open = &thread->open_spans[event->kind >= EVENT_SPAN_BEGIN];
    uint32_t depth = thread->open_spans[0] + thread->open_spans[1];

    if (event->kind == EVENT_WINDOW_BEGIN || event->kind == EVENT_SPAN_BEGIN) {
        thread->outermost_span = depth ? thread->outermost_span : event->time;
        writer->summary.windows++;
        ++*open;
    } else if (*open) {
        --*open;
        if (depth == 1)
            add_life(writer, thread->outermost_span, event->time);
    }
}

static bool take_event(struct summary_writer *writer, const struct event *event)
{
    struct thread_history *thread = vec_at(&writer->threads, event->thread);

    if (!event->thread || event->time < thread->last || event->time >= TIME_LIMIT)
        return false;
    thread->last = event->time;
    if (event->kind == EVENT_EXEC) {
        uint32_t process = writer->catalog->threads.items[event->thread].process;

        map_put(&writer->execs, process, 0,
                MAX(map_get(&writer->execs, process, 0), (uint64_t)event->time + 1));
        return true;
    }
    writer->summary.emitted++;
    thread->first_marker = thread->first_marker ?: event->time + 1;
    if (event->kind >= EVENT_SEND && event->kind <= EVENT_HANDLE_END) {
        thread->speaks = true;
        return take_message_event(writer, event);
    }
    if (event->kind == EVENT_MARK || event->kind == EVENT_COUNTER)
        return true;
    if (event->kind < EVENT_WINDOW_BEGIN || event->kind > EVENT_SPAN_END)
        return false;
    take_span_event(writer, thread, event);
    return true;
}

void summary_writer_take(struct summary_writer *writer, const struct event *events, size_t count)
{
    if (writer->has_given_up)
        return;
    if (!writer->summary.periods.count || writer->events_in_period >= EVENTS_OF_A_PERIOD) {
        vec_push(&writer->summary.periods,
                 (struct period){.events = TIME_SPAN_EMPTY, .lives = TIME_SPAN_EMPTY});
        writer->events_in_period = 0;
    }

    struct period *period = vec_last(&writer->summary.periods);
    struct time_span span = period->events;
    bool is_plain = writer->summary.periods.count <= CHUNK_MAX_ROWS;

    for (const struct event *event = events; is_plain && event < events + count; event++) {
        span = time_span_join(span, (struct time_span){event->time, event->time});
        is_plain = take_event(writer, event);
    }
    period->events = span;
    period->chunks++;
    writer->events_in_period += count;
    if (!is_plain)
        give_up(writer);
}

static bool settle_flights(struct summary_writer *writer)
{
    struct recording_summary *summary = &writer->summary;

    if (writer->is_one_way) {
        vec_each (period, &summary->periods)
            summary->unreceived += period->messages;
        return true;
    }
    vec_each (channel, &writer->channels) {
        vec_each (flight, &channel->flights) {
            if (flight->is_over)
                continue;
            if (!is_in_order(flight))
                return false;
            summary->unreceived +=
                !(flight->seen & TAKEN) || (flight->seen & (REPLIED | RETURNED)) == REPLIED;
            summary->unfinished_from = MIN(summary->unfinished_from, flight->sent);
        }
    }
    return true;
}

/* An exec ends what is open in its process, so it must come before any marker there. */
static bool settle_threads(struct summary_writer *writer)
{
    struct recording_summary *summary = &writer->summary;

    for (uint32_t id = 1; id < writer->threads.count; id++) {
        const struct thread_history *thread = &writer->threads.items[id];
        uint32_t process = writer->catalog->threads.items[id].process;

        if (thread->first_marker &&
            (uint64_t)thread->first_marker <= map_get(&writer->execs, process, 0))
            return false;
        if (thread->open_spans[0] || thread->open_spans[1])
            summary->unfinished_from = MIN(summary->unfinished_from, thread->outermost_span);
        if (thread->speaks)
            vec_push(&summary->speakers, id);
    }
    return summary->speakers.count <= CHUNK_MAX_ROWS;
}

static Rec__Period *message_of_period(const struct period *period)
{
    Rec__Period *message = memory_new(1, sizeof(*message));

    rec__period__init(message);
    message->chunks = period->chunks;
    message->messages = period->messages;
    message->first_event = period->events.start;
    message->last_event = period->events.end;
    message->lives_start = period->lives.start;
    message->lives_end = period->lives.end;
    message->longest_life = period->longest_life;
    return message;
}

Rec__Summary *summary_writer_finish(struct summary_writer *writer)
{
    const struct recording_summary *summary = &writer->summary;

    if (summary->periods.count < FEWEST_PERIODS || !settle_flights(writer) ||
        !settle_threads(writer))
        return NULL;

    Rec__Summary *message = memory_new(1, sizeof(*message));

    rec__summary__init(message);
    message->periods = memory_new(summary->periods.count, sizeof(*message->periods));
    vec_each (period, &summary->periods)
        message->periods[message->n_periods++] = message_of_period(period);
    message->n_speakers = summary->speakers.count;
    message->speakers =
        memory_copy(summary->speakers.items, summary->speakers.count * sizeof(uint32_t));
    message->emitted = summary->emitted;
    message->windows = summary->windows;
    message->unreceived = summary->unreceived;
    message->unfinished_from = summary->unfinished_from;
    return message;
}
