/* Says why a call took as long as it did: its path, its culprit, and its parts, which give each
 * moment to one stage of the way from the request through the receiver to the reply. */
#pragma once

#include "analysis/explain/path.h"
#include "analysis/model/filter.h"

enum {
    EXPLAIN_MAX_DEPTH = 200 /* of calls that waited for calls */
};

enum part {
    PART_UNSENT,
    PART_TRANSIT,
    PART_HELD,
    PART_QUEUE,
    PART_HANDLER_CPU,
    PART_HANDLER_BLOCKED,
    PART_HANDLER_PREEMPTED,
    PART_HANDLER, /* that could not be split */
    PART_NESTED_CALL,
    PART_REPLY,
    PART_REENTRANT,
    PART_CALLER_WAKEUP,
    PART_UNKNOWN,
    PART_COUNT
};

/* As JSON gives it, such as "handler_cpu". */
const char *part_name(enum part part);

/* As people read it, such as "handler running". */
const char *part_label(enum part part);

/* Other messages of one name from one process, which held the call up. */
struct competitor {
    int64_t ns;
    uint32_t name;
    uint32_t process; /* of the sender, or 0 */
    uint32_t count;
};

/* "40 × Update from ui (pid 812)". */
struct words competitor_words(const struct model *model, const struct competitor *competitor);

struct function_time {
    int64_t ns; /* inclusive */
    uint32_t name;
};

/* A place in code where much of a part went. */
struct hot_stack {
    int64_t ns;
    uint32_t stack; /* 0 for time of which no stack was seen */
    int16_t syscall;
    uint8_t part;
    uint8_t state;   /* THREAD_UNKNOWN if it was not observed */
    bool is_leaf;    /* most of the time is the function's own, rather than its callees' */
    bool in_handler; /* of the part's first competitor, rather than outside any */
};

/* Where the path led from a part whose own thread was waiting. */
struct lead {
    struct step step; /* a sum of steps */
    uint8_t part;
};

struct explanation;

struct nested_call {
    struct explanation *explanation;
    int64_t ns;     /* how long the outer call waited for it and the others like it */
    uint32_t count; /* calls of this name, of which the longest is explained */
    uint8_t part;   /* of the outer call, that this time is in */
};

typedef VEC(struct competitor) competitor_list;

/* Each list has its largest first. */
struct explanation {
    uint32_t message;
    uint32_t call;     /* the window, or 0 for a message that nobody waited for */
    uint32_t receiver; /* the thread, or 0 */
    uint32_t replier;  /* the thread that sent the reply, or 0 */
    int64_t start;
    int64_t duration;
    int64_t parts[PART_COUNT]; /* these sum to the duration */
    enum part cause;           /* the largest */
    char *verdict; /* "42.0 ms: gpu (pid 812) ran for 39.0 ms, mostly in blur; the call ..." */
    struct path path;
    bool is_estimated;            /* as one of very many calls that waited for the same work */
    uint32_t threads[PART_COUNT]; /* the one that most of each part went in, or 0 */
    enum part culprit_part;       /* that has the most of the culprit's time */

    int64_t otherwise[THREAD_PREEMPTED + 1]; /* the queue outside handlers and calls, by state */
    competitor_list ahead;                   /* what the receiver handled meanwhile */
    competitor_list reentered;               /* what the caller did */
    VEC(struct function_time) functions;
    VEC(struct hot_stack) hot_stacks;
    VEC(struct lead) leads;
    VEC(struct nested_call) nested;
    VEC(char *) caveats; /* why a part is unknown, inferred or stretched */
};

/* Explains a sync call, given its request. Any other message is explained from its sending to the
 * end of its handler. Texts hold names as they are, so they are not yet safe for a terminal. */
struct explanation *explain_message(struct explainer *explainer, uint32_t message);
void explanation_destroy(struct explanation *explanation);

/* Whether the handler ended long before the reply was sent. */
bool explanation_is_deferred(const struct model *model, const struct explanation *explanation);

/* Whether a call lies inside so many others that to explain each in full would take too long. */
bool explain_is_deeply_nested(const struct model *model, const struct window *window);

struct summary {
    int64_t parts[PART_COUNT];
    enum part cause;
    const char *verdict; /* for a short or deeply nested call, only the label of its cause */
};

/* The same in brief, cheap enough for every call. The result lasts until the next one. */
const struct summary *explain_summarise(struct explainer *explainer, uint32_t request);

/* The requests of the `count` slowest calls, or of all for 0, slowest first. Free the result. */
u32_vec explain_slowest_calls(const struct model *model, const struct filter *filter, size_t count);
