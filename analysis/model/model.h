/* The model: a recording with its events linked. Every report and every export reads only this.
 *
 * How it is kept is private. Ids count up from 1, and id 0 gives a blank that stands for none.
 * Times are the recording's, and TIME_UNKNOWN where nothing was observed.
 *
 * A pointer into the model lasts as long as it does, and may only be read through. A long
 * recording's model lies in files, so go through it in the order of ids or of time. filter.h does
 * so for a part of it, and census.h has what is known of the whole. */
#pragma once

#include "analysis/model/waits.h"
#include "lib/recording/recording.h"

enum message_kind {
    MESSAGE_ASYNC,
    MESSAGE_SYNC,
    MESSAGE_REPLY,
    MESSAGE_WAIT, /* a call that nobody marked, of which only the caller's wait is known */
};

enum phase {
    PHASE_SEND,
    PHASE_TRANSFER_START,
    PHASE_TRANSFER_END,
    PHASE_ARRIVE,
    PHASE_HANDLE, /* for the reply to a call: when the caller resumed */
    PHASE_HANDLE_END,
    PHASE_COUNT
};

enum message_flag {
    MESSAGE_STRETCHED = 1 << 0, /* software tracing slowed its receiver while it waited */
    MESSAGE_AMBIGUOUS = 1 << 1, /* another in flight had its key, so some of it is left unpaired */
    MESSAGE_PAIRED_BY_ORDER = 1 << 2, /* likewise, but its channel keeps their order */
    MESSAGE_EXPECTS_REPLY = 1 << 3,   /* as the message itself says; not every framework's does */
    MESSAGE_BROADCAST = 1 << 4,       /* so it need have no receiver */
    MESSAGE_OVERFLOWED =
        1 << 5, /* the last before its sender closed a connection that had filled */
};

/* One message to one receiver. Ids follow the order of first sighting. */
struct message {
    int64_t phases[PHASE_COUNT];
    uint64_t channel;
    int64_t seqno;
    uint32_t name;
    uint32_t bytes;
    uint32_t sender;          /* the thread of the earliest sighting on the sending side, or 0 */
    uint32_t receiver;        /* the thread of the latest sighting on the receiving side, or 0 */
    uint32_t transfer_thread; /* that wrote it to the transport */
    uint32_t arrive_thread;   /* that read it */
    uint32_t peer;            /* a string that names an end outside the recording */
    uint32_t partner;         /* a request's reply, or a reply's request */
    uint32_t parent;          /* the message in whose handler it was sent */
    uint32_t call;            /* the window in which its sender waited */
    int32_t status;
    uint8_t kind;
    uint8_t framework;
    uint8_t inferred; /* a bit for each phase whose time was not itself observed */
    uint8_t flags;
};

enum window_kind {
    WINDOW_CALL,
    WINDOW_HANDLER,
    WINDOW_HOST, /* from ipcprof_window_begin() */
    WINDOW_SPAN, /* only a label: it gets no extra detail */
};

enum window_flag {
    WINDOW_INFERRED = 1 << 0,   /* an edge was not itself observed */
    WINDOW_OPEN = 1 << 1,       /* it never ended: `end` is its thread's or the recording's */
    WINDOW_BROKEN = 1 << 2,     /* its end may have been lost: `end` is where the loss began */
    WINDOW_STRETCHED = 1 << 3,  /* software tracing slowed it, or something that it waited for */
    WINDOW_SENT_AHEAD = 1 << 4, /* of a call: it is not known to have begun by its request's send */
};

/* Ids follow the order of `start`. */
struct window {
    int64_t start;
    int64_t end;
    uint32_t thread;
    uint32_t name;
    uint32_t message;
    uint32_t outer; /* the window that was open on the thread when this one began */
    /* Of a call: a stack whose leaf is the first frame above the IPC machinery, or the label that
     * names it. It may be that frame alone. */
    uint32_t site;
    uint32_t stack; /* of a call: the whole one as it began, or 0 if its tap sent none */
    uint8_t kind;
    uint8_t flags;

    /* For getting out of deep nests. */
    bool may_outlast;   /* an outer window; otherwise each ends no earlier than this one */
    uint8_t jump;       /* `far_outer` lies 2^jump - 1 windows out */
    uint32_t far_outer; /* it ends no earlier than any between */
};

enum stack_origin {
    STACK_SAMPLED,
    STACK_BLOCKED,
    STACK_TRACED,    /* exact */
    STACK_STRETCHED, /* exact, but its duration is a share by instructions of stretched time */
};

/* A thread was in this stack for `duration` from `time`. Those of one thread never overlap. */
struct timed_stack {
    int64_t time;
    int64_t duration;
    uint32_t stack;
    int16_t syscall;
    uint8_t origin;
};

struct mark {
    int64_t time;
    uint32_t thread;
    uint32_t name;
};

struct counter_value {
    int64_t time;
    int64_t value;
};

struct counter {
    uint32_t process;
    uint32_t name;
    VEC(struct counter_value) values;
};

/* Events that a thread dropped. */
struct loss {
    int64_t start;
    int64_t end;
    uint64_t count;
    uint32_t thread;
};

/* A thread took up the work of a message's handler, through a cause token. */
struct handover {
    int64_t time;
    uint32_t thread;
    uint32_t message;
};

/* What a framework's adapter can observe. Analysis asks this, and never which framework it is. */
enum framework_trait {
    /* A message that has no handler was not handled. Without this, it may have been. */
    TRAIT_SEES_EVERY_HANDLER = 1 << 0,
    /* A transfer that has begun and not ended holds up its thread. */
    TRAIT_SEES_BLOCKING_WRITES = 1 << 1,
    /* Its messages stay among the recorded processes. */
    TRAIT_SEES_BOTH_ENDS = 1 << 2,
    /* A sequence number may be below zero. Without this, it is unsigned. */
    TRAIT_SIGNED_SEQNO = 1 << 3,
};

struct model {
    struct recording *recording; /* its info, end, completeness and caveats */
    struct catalog *catalog;     /* the recording's */
    struct model_tables *tables;
    uint32_t id_offset; /* see model_public_id() */
    const char *framework_names[UINT8_MAX + 1];
    uint32_t framework_traits[UINT8_MAX + 1];
};

static inline bool model_has_trait(const struct model *model, const struct message *message,
                                   enum framework_trait trait)
{
    return model->framework_traits[message->framework] & trait;
}

/* The id by which the user knows a message, or 0 for none. It differs only in a model of a part of
 * its recording. */
static inline uint32_t model_public_id(const struct model *model, uint32_t message)
{
    return message ? message + model->id_offset : 0;
}

void model_destroy(struct model *model);

/* Every id is below its limit. */
const struct message *model_message(const struct model *model, uint32_t id);
uint32_t model_message_limit(const struct model *model);
const struct window *model_window(const struct model *model, uint32_t id);
uint32_t model_window_limit(const struct model *model);

/* The waits that nobody marked are no traffic, and lie beyond both limits, so that only a reader
 * that asks for them meets them. Their ids go on up to this one, and their windows are in no
 * timeline. */
uint32_t model_call_limit(const struct model *model);

/* These are indexed from 0, and but for the counters in the order of time. A gap is a loss of every
 * thread, and names none. */
const struct mark *model_mark(const struct model *model, size_t index);
size_t model_mark_count(const struct model *model);
const struct counter *model_counter(const struct model *model, size_t index);
size_t model_counter_count(const struct model *model);
const struct loss *model_loss(const struct model *model, size_t index);
size_t model_loss_count(const struct model *model);
const struct loss *model_gap(const struct model *model, size_t index);
size_t model_gap_count(const struct model *model);
const struct handover *model_handover(const struct model *model, size_t index);
size_t model_handover_count(const struct model *model);

/* The earliest sighting in the phases up to `last`. */
static inline int64_t message_first_seen_by(const struct message *message, enum phase last)
{
    int64_t time = INT64_MAX;

#pragma GCC unroll 6
    for (size_t phase = 0; phase <= last; phase++)
        time = MIN(time, (int64_t)((uint64_t)message->phases[phase] - 1));
    /* Less one, TIME_UNKNOWN wraps round to the latest of times, and here back again. */
    return (int64_t)((uint64_t)time + 1);
}

/* The earliest sighting on the sending side, and the latest up to the handler's start on the
 * receiving side. */
static inline int64_t message_sent_at(const struct message *message)
{
    return message_first_seen_by(message, PHASE_TRANSFER_END);
}

static inline int64_t message_received_at(const struct message *message)
{
    return MAX(message->phases[PHASE_ARRIVE], message->phases[PHASE_HANDLE]);
}

/* From sending to receiving, or TIME_UNKNOWN if either was not seen. Never negative. */
static inline int64_t message_latency(const struct message *message)
{
    int64_t sent = message_sent_at(message);
    int64_t received = message_received_at(message);

    return sent == TIME_UNKNOWN || received == TIME_UNKNOWN ? TIME_UNKNOWN
                                                            : MAX(received - sent, 0);
}

/* The first and the last moment at which a message was seen in any phase. */
static inline int64_t message_first_seen(const struct message *message)
{
    return message_first_seen_by(message, PHASE_HANDLE_END);
}

static inline int64_t message_last_seen(const struct message *message)
{
    int64_t time = TIME_UNKNOWN;

#pragma GCC unroll 6
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        time = MAX(time, message->phases[phase]);
    return time;
}

/* "async", "sync", "reply" or "wait". */
const char *message_kind_name(enum message_kind kind);

/* A call's round trip, else the message's latency. */
int64_t model_message_duration(const struct model *model, const struct message *message);

/* Whether software tracing made that duration longer. */
bool model_is_stretched(const struct model *model, const struct message *message);

/* The thread that handled a message, or else that sent its reply, or else that read it, or 0. */
uint32_t model_responder(const struct model *model, const struct message *message);

/* The window of a message's handler, or 0. */
uint32_t model_handler(const struct model *model, uint32_t message);

/* Those that threads dropped and those in gaps. */
uint64_t model_lost_events(const struct model *model);

/* The stack that the caller waited in, or else the one that it began in, or its site, or 0. */
uint32_t model_call_stack(const struct model *model, const struct window *call);

/* The part of a stack from its root to the function of a call site, or 0. */
uint32_t stack_from_site(const struct catalog *catalog, uint32_t stack, uint32_t site);

/* What to call each in any output; a process goes by its role if it has one. Never empty. */
const char *model_process_name(const struct model *model, uint32_t process);
const char *model_thread_name(const struct model *model, uint32_t thread);
const char *model_message_name(const struct model *model, const struct message *message);

static inline uint32_t model_process_of(const struct model *model, uint32_t thread)
{
    return model->catalog->threads.items[thread].process;
}

/* When a thread ended, or else the recording. */
int64_t model_thread_end(const struct model *model, uint32_t thread);

bool model_is_main_thread(const struct model *model, uint32_t thread);

/* Every thread in the order to show them: by process, each one's main thread first. Free it. */
u32_vec model_threads_in_order(const struct model *model);
