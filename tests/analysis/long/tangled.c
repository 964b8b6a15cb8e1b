/* Threads that send and call at random, inside handlers and spans too, written a thread at a time
 * as a collector does. Calls only go to later threads, so that none is stuck for good. */
#include "traffic.h"

enum {
    THREADS = 6,
    STALLER = THREADS,
    PATIENT_CALLER,
    SLOW_SERVER,
    EVENTS_OF_A_PASS = 3000,
    /* In each such number of rounds the last thread takes nothing at first, and is then slow. */
    STALL_EVERY = 700000,
    STALL = 30000,
};

struct letter {
    uint64_t id;
    uint32_t from;
    uint32_t to;
    bool is_call;
};

static struct actor {
    VEC(struct letter) inbox;
    size_t taken;
    struct letter handling; /* these two have an id of 0 if there is none */
    struct letter calling;
    bool is_answered;
    bool is_in_span;
    VEC(struct event) unwritten;
} actors[1 + SLOW_SERVER];

static void emit(struct traffic *traffic, uint32_t thread, enum event_kind kind,
                 struct letter letter)
{
    traffic_tick(traffic);
    vec_push(&actors[thread].unwritten,
             (struct event){.time = traffic->now,
                            .channel = letter.from << 8 | letter.to,
                            .id = letter.id,
                            .name = traffic->names[letter.to + THREADS * letter.is_call],
                            .thread = thread,
                            .kind = (uint8_t)kind});
}

static void post(struct traffic *traffic, uint32_t from, uint32_t to, bool is_call)
{
    struct letter letter = {++traffic->last_id, from, to, is_call};

    emit(traffic, from, is_call ? EVENT_CALL_BEGIN : EVENT_SEND, letter);
    vec_push(&actors[to].inbox, letter);
    if (is_call)
        actors[from].calling = letter;
}

static void finish_handler(struct traffic *traffic, uint32_t thread)
{
    struct letter *letter = &actors[thread].handling;

    if (letter->is_call) {
        emit(traffic, thread, EVENT_REPLY, *letter);
        actors[letter->from].is_answered = true;
    }
    emit(traffic, thread, EVENT_HANDLE_END, *letter);
    letter->id = 0;
}

static void act(struct traffic *traffic, uint32_t thread, uint64_t choice)
{
    struct actor *actor = &actors[thread];
    bool is_stalling = traffic->rounds % STALL_EVERY < STALL;
    uint32_t other = 1 + (uint32_t)(choice >> 8) % THREADS;

    if (actor->calling.id) {
        if (actor->is_answered) {
            emit(traffic, thread, EVENT_CALL_END, actor->calling);
            actor->calling.id = actor->is_answered = 0;
        }
    } else if (choice % 8 == 0 && other != thread) {
        /* The first thread never waits for the last, and so goes on filling its queue. */
        post(traffic, thread, other,
             other > thread && choice & 1 << 16 && (thread > 1 || !is_stalling));
    } else if (choice % 64 == 1) {
        actor->is_in_span = !actor->is_in_span;
        emit(traffic, thread, actor->is_in_span ? EVENT_SPAN_BEGIN : EVENT_SPAN_END,
             (struct letter){0});
    } else if (actor->handling.id) {
        finish_handler(traffic, thread);
    } else if (actor->taken < actor->inbox.count && !(thread == STALLER && is_stalling)) {
        actor->handling = actor->inbox.items[actor->taken++];
        emit(traffic, thread, EVENT_HANDLE_BEGIN, actor->handling);
        if (thread == STALLER && actor->inbox.count - actor->taken > 40)
            traffic->now += MILLISECOND;
    }
}

/* One call lasts from 35% to 52% of the way through. */
static void play_long_call(struct traffic *traffic)
{
    struct actor *caller = &actors[PATIENT_CALLER];
    uint64_t percent = 100 * traffic->events / traffic->wanted;

    if (percent == 35 && !caller->calling.id) {
        post(traffic, PATIENT_CALLER, SLOW_SERVER, true);
        actors[SLOW_SERVER].handling = caller->calling;
        emit(traffic, SLOW_SERVER, EVENT_HANDLE_BEGIN, caller->calling);
    } else if (percent == 52 && !caller->is_answered) {
        finish_handler(traffic, SLOW_SERVER);
        emit(traffic, PATIENT_CALLER, EVENT_CALL_END, caller->calling);
    }
}

static void write_all(struct traffic *traffic)
{
    for (uint32_t thread = 1; thread <= SLOW_SERVER; thread++) {
        vec_each (event, &actors[thread].unwritten)
            writer_add_event(traffic->writer, event);
        actors[thread].unwritten.count = 0;
    }
}

static void begin(struct traffic *traffic)
{
    traffic_add_processes(traffic, SLOW_SERVER, 1);
}

static void play(struct traffic *traffic)
{
    uint64_t choice = hash_words(traffic->rounds, 6);

    act(traffic, 1 + (uint32_t)(choice >> 32) % THREADS, choice);
    play_long_call(traffic);
    if (traffic->events % EVENTS_OF_A_PASS == 0 || traffic->events >= traffic->wanted)
        write_all(traffic);
}

const struct shape tangled_shapes[] = {
    {"tangled", begin, play},
    {0},
};
