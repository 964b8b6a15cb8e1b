/* The insides of explain. A route says whom a message waited for at each moment, and segments say
 * what those threads did then. The walk follows segments and waits from thread to thread, and the
 * explanation sums both and puts them into words. */
#pragma once

#include "analysis/explain/explain.h"
#include "analysis/model/receivers.h"

/* Waking a thread or passing a message on takes about this long at most, on a machine at ease. */
#define MOMENT MILLISECOND

/* Why a stretch is unknown. */
enum blindness {
    BLIND_NOT,
    BLIND_LOSS,
    BLIND_GAP,
    BLIND_PEER,
    BLIND_NO_SWITCHES,
    BLIND_NO_REPLY,
    BLIND_DIED,
    BLIND_WAKER,
    BLIND_COUNT
};

enum leg_kind {
    LEG_UNSENT,   /* `thread` has yet to write the message */
    LEG_TRANSIT,  /* `thread`, if any, reads it for the receiver */
    LEG_DELIVERY, /* `thread` has yet to take the message */
    LEG_WORK,     /* it works towards the reply */
    LEG_RETURN,   /* the reply is on its way to `thread` */
    LEG_UNSEEN,
};

struct leg {
    int64_t start;
    int64_t end;
    enum leg_kind kind;
    uint32_t thread;
    uint32_t handler;   /* the window that does the call's work, or 0 */
    int64_t anchor;     /* what was open on the thread at this moment holds that work */
    int64_t arrived;    /* from when on the message lay ready for the thread */
    int64_t written;    /* LEG_RETURN: by when the reply had left */
    enum blindness why; /* LEG_UNSEEN */
    bool is_inferred;   /* that it was this thread */
};

struct segment {
    int64_t start;
    int64_t end;
    uint32_t thread; /* or 0 */
    uint32_t window; /* another call or handler that the thread was in, or 0 */
    uint8_t part;
    uint8_t state;
    uint8_t why;
    bool is_inferred;
    bool is_estimated;       /* from its middle, and then it has no window */
    const struct hold *hold; /* PART_HELD */
};

typedef VEC(struct segment) segment_list;

typedef VEC(struct loss) loss_list;

/* How much more may be explained in full; see effort.c. */
struct effort {
    int64_t left;
    size_t calls;
    bool is_hurried; /* these two are of the call in hand */
    bool has_estimated;
};

struct explainer {
    const struct model *model;
    VEC(struct time_span) unsampled; /* when the sampler was suspended, in order */
    loss_list *losses;               /* by thread, sorted and apart; entry 0 holds the gaps */
    u32_vec *threads;                /* by process */

    /* Of the message in hand. */
    uint32_t message;
    VEC(struct leg) legs;
    segment_list segments;

    u32_vec open; /* the calls being explained, outermost first */
    size_t budget;
    struct effort effort;
    struct words label; /* of a summary that is an estimate */
    struct summary summary;
    struct explanation *summarised;
};

void effort_init(struct explainer *explainer);

/* Comes before each call's segments. */
void effort_begin(struct effort *effort);

static inline void effort_spend(struct effort *effort, size_t work)
{
    effort->left -= effort->is_hurried ? 0 : (int64_t)work;
}

/* Whether a thread's time is to be cut into SLICES, each taken to be all like its middle. */
bool effort_must_estimate(struct explainer *explainer, uint32_t thread, int64_t start, int64_t end);

enum {
    SLICES = 8
};

struct slice {
    int64_t start;
    int64_t middle;
    int64_t end;
};

struct slice slice_of(int64_t start, int64_t end, int number);

/* Fills `legs`, which cover `start` to `end`. */
void route_find(struct explainer *explainer, uint32_t message, int64_t start, int64_t end);

/* Fills `segments` likewise, from the route. */
void segments_find(struct explainer *explainer, uint32_t message, int64_t start, int64_t end);

/* An unmarked call has no route, so its segments are replaced by what its path found. */
void segments_of_path(struct explainer *explainer, uint32_t caller, const struct path *path);

/* Whom a message was waiting for in one of its segments. */
struct edge edge_of_segment(const struct explainer *explainer, uint32_t request,
                            const struct segment *segment);

/* As edge_at(), for a thread that is taken to be in no call. */
struct edge edge_of_wait(struct explainer *explainer, uint32_t thread, int64_t time);

/* The thread that a handler in a wait with no end is probably waiting for, or 0. */
uint32_t helper_find(const struct explainer *explainer, const struct edge *edge);

/* Whether it is the kind of wait that an idle thread is in. */
bool edge_is_for_input(const struct model *model, const struct edge *edge);

/* These fill a path whose bounds are set, in this order. A message's needs its `segments`. */
void walk_from_thread(struct explainer *explainer, struct path *path, uint32_t thread);
void walk_from_message(struct explainer *explainer, struct path *path, uint32_t message);
void steps_add_stacks(const struct explainer *explainer, struct path *path, int64_t divisor);
void rivals_find(const struct model *model, struct path *path);

struct path path_of_message(struct explainer *explainer, uint32_t message, int64_t start,
                            int64_t end);

/* " ran for 40.0 ms, mostly in blur", of the culprit. */
void path_add_activity(sentence *text, const struct model *model, const struct path *path);

/* ", while the CPU went to ...", if the culprit mostly had none. */
void path_add_rivals(sentence *text, const struct model *model, const struct path *path);

/* ", in a deadlock: it was waiting for ...", if the culprit was. */
void path_add_cycle(sentence *text, const struct model *model, const struct path *path);

/* A warning, if the culprit holds little of the path. */
void path_add_share(sentence *text, const struct path *path);

/* "; gpu (pid 812) waited for it on a mutex", for each edge to a step that is no call. */
void path_add_waiters(sentence *text, const struct model *model, const struct path *path,
                      const struct step *step);

/* Says where a path with no culprit was lost, and returns true, if that was beyond a wait. */
bool path_add_unknown(sentence *text, const struct model *model, const struct path *path);

/* The first loss or gap of a thread that ends after `time`, or NULL. */
const struct loss *explainer_next_loss(const struct explainer *explainer, uint32_t thread,
                                       int64_t time);

/* These complete an explanation: `functions` and `hot_stacks`, `leads` and `culprit_part`, then
 * `caveats`, all from the segments; and `verdict`, from all the rest. */
void hot_stacks_find(const struct explainer *explainer, struct explanation *explanation);
void leads_find(const struct explainer *explainer, struct explanation *explanation);
void explanation_add_caveats(const struct explainer *explainer, struct explanation *explanation);
void verdict_write(const struct model *model, struct explanation *explanation);
