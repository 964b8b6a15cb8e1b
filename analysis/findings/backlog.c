/* Finds threads that were sent async messages faster than they handled them. A queue that grew
 * because its thread stalled once is no backlog. */
#include "analysis/findings/finders.h"
#include "analysis/model/queues.h"
#include "analysis/model/timeline.h"
#include "analysis/model/words.h"

#define LONG_WAIT (50 * MILLISECOND)

enum {
    DEEP_QUEUE = 32,
    /* The least that one thread of a pool must have had of it. */
    SHARE_OF_A_POOL = 8,
    /* No one message counts for more than this share of the wait. */
    STALL_DIVISOR = 16
};

/* The deepest that a thread's queue got, and since when it had not been empty. */
struct peak {
    int64_t since;
    int64_t time;
    uint32_t depth;
};

struct watch {
    struct peak worst;
    int64_t filled;
    uint32_t depth;
};

struct watches {
    struct time_span span;
    struct watch *by_thread;
};

/* What a thread did with the queue that it had at its peak. */
struct clearing {
    int64_t wait;
    int64_t busy;
    uint32_t handled;
    uint32_t costliest; /* a message of the name that took the most of that time */
    int64_t costliest_busy;
    int64_t costliest_own; /* inside its handlers */
    uint32_t costliest_handled;
    bool is_cleared;
};

struct backlog {
    uint32_t thread;
    uint32_t threads; /* of its pool */
    struct peak peak;
    struct clearing clearing;
    const struct window *last; /* the handler of the message that waited longest */
};

static void watch_depth(void *context, uint32_t thread, int64_t time, uint32_t depth)
{
    const struct watches *watches = context;
    struct watch *watch = &watches->by_thread[thread];

    if (!watch->depth)
        watch->filled = MAX(time, watches->span.start);
    if (depth > watch->worst.depth && time >= watches->span.start && time <= watches->span.end)
        watch->worst = (struct peak){watch->filled, time, depth};
    watch->depth = depth;
}

static bool is_queued_handler(const struct model *model, const struct window *window,
                              int64_t before)
{
    const struct message *message = model_message(model, window->message);

    return window->kind == WINDOW_HANDLER && message->kind == MESSAGE_ASYNC && message->sender &&
           message_sent_at(message) <= before;
}

/* The longest wait among the messages up to the peak, or that of the oldest one left at the end. */
static const struct window *find_longest_wait(const struct model *model, uint32_t thread,
                                              const struct peak *peak, struct clearing *clearing)
{
    const struct timeline *timeline = model_timeline(model, thread);
    const struct window *longest = NULL;
    uint32_t cleared = 0;

    for (size_t i = timeline_windows_until(model, thread, peak->since);
         i < timeline_window_count(timeline) && cleared < peak->depth; i++) {
        const struct window *window = model_window(model, timeline_window(timeline, i));
        int64_t wait = message_latency(model_message(model, window->message));

        if (!is_queued_handler(model, window, peak->time))
            continue;
        cleared += window->start > peak->time;
        if (wait >= clearing->wait) {
            clearing->wait = wait;
            longest = window;
        }
    }
    clearing->is_cleared = cleared + 1 >= peak->depth;
    return longest;
}

/* A message costs the time until the thread takes the next, as work may lie outside the markers. */
static void sum_handlers(const struct model *model, const struct window *last,
                         struct clearing *clearing)
{
    const struct timeline *timeline = model_timeline(model, last->thread);
    enum {
        SUM_COUNT,
        SUM_BUSY,
        SUM_OWN
    };
    struct map sums = {0};
    int64_t next_start = last->start;
    size_t first = timeline_windows_until(model, last->thread, last->start - clearing->wait);

    for (size_t i = timeline_windows_until(model, last->thread, last->start - 1); i-- > first;) {
        const struct window *window = model_window(model, timeline_window(timeline, i));

        if (!is_queued_handler(model, window, last->start) || window->flags & WINDOW_STRETCHED)
            continue;

        int64_t cost = MIN(next_start - window->start, clearing->wait / STALL_DIVISOR);
        uint64_t count = map_get(&sums, window->name, SUM_COUNT) + 1;
        uint64_t busy = map_get(&sums, window->name, SUM_BUSY) + (uint64_t)MAX(cost, 1);
        uint64_t own =
            map_get(&sums, window->name, SUM_OWN) + (uint64_t)MAX(window->end - window->start, 1);

        map_put(&sums, window->name, SUM_OWN, own);
        map_put(&sums, window->name, SUM_COUNT, count);
        map_put(&sums, window->name, SUM_BUSY, busy);
        if ((int64_t)busy > clearing->costliest_busy) {
            clearing->costliest = window->message;
            clearing->costliest_busy = (int64_t)busy;
            clearing->costliest_own = (int64_t)own;
            clearing->costliest_handled = (uint32_t)count;
        }
        clearing->busy += cost;
        clearing->handled++;
        next_start = window->start;
    }
    map_free(&sums);
}

/* Fills in a backlog from its thread and peak. Returns whether the thread could not keep up. */
static bool judge(const struct model *model, struct backlog *backlog)
{
    struct clearing *clearing = &backlog->clearing;

    backlog->last = find_longest_wait(model, backlog->thread, &backlog->peak, clearing);
    if (!backlog->last || clearing->wait < LONG_WAIT)
        return false;
    sum_handlers(model, backlog->last, clearing);
    return clearing->handled && clearing->busy >= clearing->wait / 2;
}

/* Threads that take one channel's messages at the same time are a pool, which has one queue. */
static bool join_pool(const struct model *model, struct backlog *pool, const struct backlog *other)
{
    if (model_process_of(model, pool->thread) != model_process_of(model, other->thread) ||
        model_message(model, pool->clearing.costliest)->channel !=
            model_message(model, other->clearing.costliest)->channel ||
        pool->peak.since > other->last->start || other->peak.since > pool->last->start)
        return false;
    pool->peak.depth += other->peak.depth;
    pool->threads++;
    return true;
}

/* A name is only blamed for a queue if it took most of the time. */
static char *describe(const struct model *model, const struct backlog *backlog,
                      const char *receiver)
{
    const struct clearing *clearing = &backlog->clearing;
    const struct message *message = model_message(model, clearing->costliest);
    const struct message *last = model_message(model, backlog->last->message);
    const char *name = model_message_name(model, message);
    sentence text = {0};

    if (clearing->costliest_own < clearing->costliest_busy / 4) {
        sentence_add(&text,
                     "%s is sent messages such as %s faster than it gets to them: most of its time "
                     "goes between their handlers. ",
                     receiver, name);
    } else if (clearing->costliest_busy >= clearing->busy / 2) {
        sentence_add(&text, "%s is sent %s by %s faster than it handles them (%s each). ", receiver,
                     name, words_thread(model, message->sender).text,
                     units_duration(clearing->costliest_busy / clearing->costliest_handled).text);
    } else {
        sentence_add(&text,
                     "%s is sent messages of many names faster than it handles them; %s took the "
                     "most, %s in all. ",
                     receiver, name, units_duration(clearing->costliest_busy).text);
    }
    sentence_add(&text, "Its queue grew to %s at %s%s, and one %s%swaited %s.",
                 words_count(backlog->peak.depth, "message").text,
                 words_moment(backlog->peak.time).text,
                 clearing->is_cleared ? "" : " and never emptied",
                 last->name == message->name ? "" : model_message_name(model, last),
                 last->name == message->name ? "" : " ", units_duration(clearing->wait).text);
    return text.items;
}

static void report(const struct model *model, const struct backlog *backlog, finding_list *findings)
{
    const struct peak *peak = &backlog->peak;
    const struct clearing *clearing = &backlog->clearing;
    const struct message *message = model_message(model, clearing->costliest);
    const struct timed_stack *stack =
        timeline_last_stack(model, backlog->thread, peak->since, backlog->last->start);
    struct words receiver = words_thread(model, backlog->thread);
    struct finding finding = {
        .kind = FINDING_BACKLOG,
        .start = peak->since,
        .duration = backlog->last->start - peak->since,
        .count = peak->depth,
    };

    if (backlog->threads > 1) {
        receiver =
            words_format("A pool of %u threads in %s", backlog->threads,
                         words_process(model, model_process_of(model, backlog->thread)).text);
    }
    finding.text = describe(model, backlog, receiver.text);
    vec_push(&finding.messages, clearing->costliest);
    finding_add_message(&finding, model, backlog->last->message);
    vec_push(&finding.witnesses, (struct witness){message->sender, 0, SYSCALL_NONE, "sender"});
    vec_push(&finding.witnesses, finding_witness(backlog->thread, stack, "receiver"));
    vec_push(findings, finding);
}

void find_backlogs(const struct model *model, struct time_span span, finding_list *findings)
{
    struct watches watches = {span,
                              memory_new(model->catalog->threads.count, sizeof(struct watch))};
    VEC(struct backlog) backlogs = {0};

    queues_visit(model, span.start, span.end, watch_depth, &watches);
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        struct backlog backlog = {
            .thread = thread, .threads = 1, .peak = watches.by_thread[thread].worst};
        bool has_joined = false;

        if (backlog.peak.depth < SHARE_OF_A_POOL || !judge(model, &backlog))
            continue;
        vec_each (pool, &backlogs)
            has_joined = has_joined || join_pool(model, pool, &backlog);
        if (!has_joined)
            vec_push(&backlogs, backlog);
    }
    vec_each (backlog, &backlogs) {
        if (backlog->peak.depth >= DEEP_QUEUE)
            report(model, backlog, findings);
    }
    vec_free(&backlogs);
    free(watches.by_thread);
}
