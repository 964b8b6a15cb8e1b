/* What a writer vouches for in a long recording, so that a reader can take a part of it and be sure
 * of missing nothing there.
 *
 * A recording has a summary only if its messages are so plain that each can be linked by itself:
 * all are of the C API, with rising ids, and either none was received, or each went from its send
 * through one handler and, if a call, back to its caller. docs/recording-format.md has the rules.
 */
#pragma once

#include "lib/base/vec.h"
#include "markers/event.h"

struct time_span {
    int64_t start;
    int64_t end;
};

#define TIME_SPAN_EMPTY ((struct time_span){INT64_MAX, INT64_MIN})

static inline struct time_span time_span_join(struct time_span a, struct time_span b)
{
    return (struct time_span){MIN(a.start, b.start), MAX(a.end, b.end)};
}

static inline bool time_spans_meet(struct time_span a, struct time_span b)
{
    return a.start <= b.end && b.start <= a.end;
}

/* Some chunks of events in a row. The times of neighbours may overlap. */
struct period {
    uint32_t chunks;
    uint32_t messages;
    struct time_span events;
    /* Of the messages and spans whose last event to be written is here: the time that they cover
     * together, and the most that one does. */
    struct time_span lives;
    int64_t longest_life;
};

struct recording_summary {
    VEC(struct period) periods; /* none if there is no summary */
    u32_vec speakers;           /* the threads that sent or received a message */
    uint64_t emitted;           /* events */
    uint64_t windows;
    uint64_t unreceived;     /* messages */
    int64_t unfinished_from; /* the start of the first life that never ended, or TIME_LIMIT */
};

/* In a recording with a summary, each of these is the first sighting of one message. */
static inline bool event_begins_message(const struct event *event)
{
    return event->kind == EVENT_SEND || event->kind == EVENT_CALL_BEGIN ||
           event->kind == EVENT_REPLY;
}

static inline void recording_summary_free(struct recording_summary *summary)
{
    vec_free(&summary->periods);
    vec_free(&summary->speakers);
}
