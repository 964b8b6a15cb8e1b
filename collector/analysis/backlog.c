/* Finds threads that were sent async messages faster than they handled them. A queue that grew
 * because its thread stalled once is no backlog. */
#include "collector/analysis/finders.h"
#include "collector/analysis/queues.h"
#include "collector/analysis/timeline.h"
#include "collector/analysis/words.h"

#define LONG_WAIT (50 * MILLISECOND)

enum {
    DEEP_QUEUE = 32,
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

/* What a thread did with the queue that it had at its peak. */
struct clearing {
    int64_t wait;
    int64_t busy;
    uint32_t handled;
    uint32_t commonest; /* a message */
    bool is_cleared;
};

static void watch_depth(void *context, uint32_t thread, int64_t time, uint32_t depth)
{
    struct watch *watch = (struct watch *)context + thread;

    if (!watch->depth)
        watch->filled = time;
    if (depth > watch->worst.depth)
        watch->worst = (struct peak){watch->filled, time, depth};
    watch->depth = depth;
}

static bool is_queued_handler(const struct model *model, const struct window *window,
                              int64_t before)
{
    const struct message *message = &model->messages.items[window->message];

    return window->kind == WINDOW_HANDLER && message->kind == MESSAGE_ASYNC && message->sender &&
           message_sent_at(message) <= before;
}

/* The longest wait among the messages up to the peak, or that of the oldest one left at the end. */
static const struct window *find_longest_wait(const struct model *model, uint32_t thread,
                                              const struct peak *peak, struct clearing *clearing)
{
    const u32_vec *ids = &model->timelines.items[thread].windows;
    const struct window *longest = NULL;
    uint32_t cleared = 0;

    for (size_t i = timeline_windows_until(model, thread, peak->since); i < ids->count; i++) {
        const struct window *window = &model->windows.items[ids->items[i]];
        int64_t wait = message_latency(&model->messages.items[window->message]);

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
    const u32_vec *ids = &model->timelines.items[last->thread].windows;
    struct map times = {0};
    uint64_t most = 0;
    int64_t next_start = last->start;
    size_t first = timeline_windows_until(model, last->thread, last->start - clearing->wait);

    for (size_t i = timeline_windows_until(model, last->thread, last->start - 1); i-- > first;) {
        const struct window *window = &model->windows.items[ids->items[i]];

        if (!is_queued_handler(model, window, last->start) || window->flags & WINDOW_STRETCHED)
            continue;

        uint64_t count = map_get(&times, window->name, 0) + 1;

        map_put(&times, window->name, 0, count);
        if (count > most) {
            most = count;
            clearing->commonest = window->message;
        }
        clearing->busy += MIN(next_start - window->start, clearing->wait / STALL_DIVISOR);
        clearing->handled++;
        next_start = window->start;
    }
    map_free(&times);
}

static void judge(const struct model *model, uint32_t thread, const struct peak *peak,
                  finding_list *findings)
{
    struct clearing clearing = {0};
    const struct window *last = find_longest_wait(model, thread, peak, &clearing);

    if (!last || clearing.wait < LONG_WAIT)
        return;
    sum_handlers(model, last, &clearing);
    if (!clearing.handled || clearing.busy < clearing.wait / 2)
        return;

    const struct message *message = &model->messages.items[clearing.commonest];
    const struct timed_stack *stack = timeline_last_stack(model, thread, peak->since, last->start);
    struct finding finding = {
        .kind = FINDING_BACKLOG,
        .start = peak->since,
        .duration = last->start - peak->since,
        .count = peak->depth,
    };

    finding.text = memory_format(
        "%s is sent %s by %s faster than it handles them (%s each). Its queue grew to %s at %s%s, "
        "and one waited %s.",
        words_thread(model, thread).text, model_message_name(model, message),
        words_thread(model, message->sender).text,
        units_duration(clearing.busy / clearing.handled).text,
        words_count(peak->depth, "message").text, words_moment(peak->time).text,
        clearing.is_cleared ? "" : " and never emptied", units_duration(clearing.wait).text);
    vec_push(&finding.messages, clearing.commonest);
    finding_add_message(&finding, model, last->message);
    vec_push(&finding.witnesses, (struct witness){message->sender, 0, SYSCALL_NONE, "sender"});
    vec_push(&finding.witnesses, finding_witness(thread, stack, "receiver"));
    vec_push(findings, finding);
}

void find_backlogs(const struct model *model, finding_list *findings)
{
    struct watch *watches = memory_new(model->catalog->threads.count, sizeof(*watches));

    queues_visit(model, watch_depth, watches);
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        if (watches[thread].worst.depth >= DEEP_QUEUE)
            judge(model, thread, &watches[thread].worst, findings);
    }
    free(watches);
}
