/* Finds the calls that no probe saw, because their thread leaves the reading to another and waits
 * to be woken, as with Qt and zbus. Each becomes a call of the thread that waited. */
#include "analysis/link/linker.h"
#include "analysis/model/timeline.h"
#include "lib/base/search.h"

/* What a caller may spend on a CPU between its request and its wait. */
#define BRIEF_WORK MILLISECOND
/* Without a reply, a shorter wait says too little. */
#define LEAST_VAIN_WAIT (100 * MILLISECOND)

enum {
    MAX_STEPS = 64
};

/* A wait in memory that a thread of the same process ended. */
struct wake {
    const struct wait *wait;
    uint32_t thread;
    bool is_taken;
};

struct call {
    int64_t start;
    int64_t end;
    uint32_t thread;
    uint32_t message;
    bool is_open;
};

struct search {
    struct model *model;
    VEC(struct wake) wakes; /* by waker, then end; NULL until one is looked for */
    VEC(struct call) calls;
};

static bool is_in_process(const struct model *model, uint32_t thread, uint32_t other)
{
    return other && other != thread &&
           model_process_of(model, other) == model_process_of(model, thread);
}

static int compare_wakes(const void *a, const void *b)
{
    const struct wait *first = ((const struct wake *)a)->wait;
    const struct wait *second = ((const struct wake *)b)->wait;

    return first->other.thread != second->other.thread
               ? COMPARE(first->other.thread, second->other.thread)
               : COMPARE(first->end, second->end);
}

static void list_wakes(struct search *search)
{
    const struct model *model = search->model;

    vec_reserve(&search->wakes, 1);
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        for (size_t i = 0; i < model_wait_count(model, thread); i++) {
            const struct wait *wait = model_wait(model, thread, i);

            if (via_is_in_memory(wait->via) && is_in_process(model, thread, wait->other.thread))
                vec_push(&search->wakes, (struct wake){wait, thread, false});
        }
    }
    vec_sort(&search->wakes, compare_wakes);
}

/* A thread's last wait for input up to `time`, or NULL. Locks are passed over. */
static const struct wait *last_rest(const struct model *model, uint32_t thread, int64_t time)
{
    const struct wait *wait = model_wait_before(model, thread, time);

    for (size_t i = 0; wait && (wait->via == VIA_MUTEX || wait->via == VIA_DISK); i++)
        wait = i < MAX_STEPS ? model_wait_before(model, thread, wait->start - 1) : NULL;
    return wait;
}

static bool did_little(const struct model *model, uint32_t thread, int64_t start, int64_t end)
{
    if (timeline_state_at(model, thread, start).state == THREAD_UNKNOWN)
        return end - start <= BRIEF_WORK;
    return timeline_time_in(model, thread, THREAD_RUNNING, start, end) <= BRIEF_WORK;
}

/* Whether a thread waited in no other way from `time` until `wait`, as one in an event loop does.
 */
static bool stayed_in_memory(const struct model *model, uint32_t thread, int64_t time,
                             const struct wait *wait)
{
    for (size_t i = 0; wait && wait->start >= time; i++) {
        if (!via_is_in_memory(wait->via) || i == MAX_STEPS)
            return false;
        wait = last_rest(model, thread, wait->start - 1);
    }
    return true;
}

/* When `thread` made the request for whose reply it is in `wait`, or TIME_UNKNOWN if it made none.
 * It either sent the request, or set the sender going and then waited. */
static int64_t find_start(const struct model *model, const struct message *request, uint32_t thread,
                          const struct wait *wait)
{
    int64_t sent = message_sent_at(request);
    const struct wait *rest = last_rest(model, request->sender, sent);
    const struct wait *before = last_rest(model, thread, wait->start - 1);

    if (thread == request->sender && stayed_in_memory(model, thread, sent, wait) &&
        did_little(model, thread, sent, wait->start))
        return sent;
    /* It did other things first. A bare futex is then more likely a lock that the reader held. */
    if (thread == request->sender)
        return wait->via == VIA_FUTEX ? TIME_UNKNOWN : wait->start;
    if (rest && rest->other.thread == thread && !(before && before->end > rest->end))
        return did_little(model, thread, rest->end, wait->start) ? MIN(rest->end, wait->start)
                                                                 : wait->start;

    /* The sender was still awake from its last errand for this thread, or awake again for
     * something else, and so needed no waking. */
    if (before && before->other.thread == request->sender && before->end <= sent &&
        (!rest || rest->end <= wait->start) && did_little(model, thread, sent, wait->start))
        return MIN(sent, wait->start);
    return TIME_UNKNOWN;
}

static int64_t back_on_cpu(const struct model *model, uint32_t thread, const struct wait *wait)
{
    struct stretch stretch = timeline_state_at(model, thread, wait->end - 1);

    return stretch.state == THREAD_BLOCKED && !(wait->flags & WAIT_OPEN)
               ? MAX(wait->end, MIN(stretch.end, model_thread_end(model, thread)))
               : wait->end;
}

/* Among the threads that the reader woke before it next rested, the one that asked. */
static bool find_woken(struct search *search, uint32_t id, const struct message *reply)
{
    const struct model *model = search->model;
    const struct message *request = model_message(model, id);
    const struct wake *wakes = search->wakes.items;
    uint32_t reader = reply->arrive_thread;
    int64_t arrived = reply->phases[PHASE_ARRIVE];
    size_t first =
        PARTITION_POINT(i, search->wakes.count,
                        wakes[i].wait->other.thread != reader ? wakes[i].wait->other.thread < reader
                                                              : wakes[i].wait->end < arrived);

    for (size_t i = first; i < MIN(search->wakes.count, first + MAX_STEPS); i++) {
        struct wake *wake = &search->wakes.items[i];
        const struct wait *rest = last_rest(model, reader, wake->wait->end - 1);
        int64_t start;

        if (wake->wait->other.thread != reader || (rest && rest->start > arrived))
            break;
        start = wake->is_taken || (wake->wait->via == VIA_FUTEX && wake->wait->start > arrived)
                    ? TIME_UNKNOWN
                    : find_start(model, request, wake->thread, wake->wait);
        if (start != TIME_UNKNOWN) {
            wake->is_taken = true;
            vec_push(&search->calls,
                     (struct call){start, back_on_cpu(model, wake->thread, wake->wait),
                                   wake->thread, id, false});
            return true;
        }
    }
    return false;
}

/* A sender with no probed library may watch the socket itself, and still leave the reading to
 * another. It slept from its request until the reply was there to be read. */
static void find_watcher(struct search *search, uint32_t id, const struct message *reply)
{
    const struct model *model = search->model;
    const struct message *request = model_message(model, id);
    uint32_t thread = request->sender;
    int64_t sent = request->phases[PHASE_SEND];
    int64_t arrived = reply->phases[PHASE_ARRIVE];
    const struct wait *wait = last_rest(model, thread, sent + (arrived - sent) / 2);

    if (thread != reply->arrive_thread && sent == request->phases[PHASE_TRANSFER_START] && wait &&
        request->flags & MESSAGE_EXPECTS_REPLY && wait->via == VIA_SOCKET && wait->start >= sent &&
        wait->end <= arrived && wait->end - wait->start > (arrived - sent) / 2 &&
        did_little(model, thread, sent, wait->start) &&
        did_little(model, thread, wait->end, arrived))
        vec_push(&search->calls, (struct call){sent, arrived, thread, id, false});
}

/* The first wait in memory that a thread began at about `time`, with nothing else between. */
static const struct wait *find_next_wait(const struct model *model, uint32_t thread, int64_t time)
{
    size_t count = model_wait_count(model, thread);
    size_t next = PARTITION_POINT(i, count, model_wait(model, thread, i)->end <= time);

    for (size_t i = next; i < MIN(count, next + MAX_STEPS); i++) {
        const struct wait *wait = model_wait(model, thread, i);

        if (wait->via != VIA_MUTEX && wait->via != VIA_DISK)
            return via_is_in_memory(wait->via) && did_little(model, thread, time, wait->start)
                       ? wait
                       : NULL;
    }
    return NULL;
}

/* With no reply, the wait ends with the recording or with a timeout, be that the sender's. */
static void find_vain_wait(struct search *search, uint32_t id)
{
    const struct model *model = search->model;
    const struct message *request = model_message(model, id);
    int64_t sent = message_sent_at(request);
    const struct wait *rest = last_rest(model, request->sender, sent);
    uint32_t thread = request->sender;
    const struct wait *wait = find_next_wait(model, thread, sent);

    if (!wait && rest && is_in_process(model, thread, rest->other.thread)) {
        thread = rest->other.thread;
        wait = find_next_wait(model, thread, rest->end);
    }
    if (!wait || wait->end - sent < LEAST_VAIN_WAIT ||
        !(wait->flags & (WAIT_OPEN | WAIT_TIMED_OUT) || wait->other.thread == request->sender))
        return;

    int64_t start = find_start(model, request, thread, wait);

    if (start != TIME_UNKNOWN)
        vec_push(&search->calls, (struct call){start, back_on_cpu(model, thread, wait), thread, id,
                                               wait->flags & WAIT_OPEN});
}

static void examine(struct search *search, uint32_t id)
{
    const struct message *request = model_message(search->model, id);
    const struct message *reply = model_message(search->model, request->partner);
    size_t count = search->calls.count;

    if (request->kind != MESSAGE_ASYNC || !request->sender ||
        !(request->flags & MESSAGE_EXPECTS_REPLY))
        return;
    if (!search->wakes.items)
        list_wakes(search);
    if (reply->arrive_thread && !find_woken(search, id, reply))
        find_watcher(search, id, reply);
    if (search->calls.count > count)
        return;
    find_vain_wait(search, id);
    /* One that outlasted the reply was for something else. */
    if (search->calls.count > count && reply->arrive_thread &&
        vec_last(&search->calls)->end > reply->phases[PHASE_ARRIVE])
        search->calls.count--;
}

static void add_call(struct model *model, const struct call *call)
{
    struct message *request = &model->tables->messages.items[call->message];
    struct message *reply = &model->tables->messages.items[request->partner];
    bool was_answered = reply->arrive_thread && reply->phases[PHASE_ARRIVE] <= call->end;

    request->kind = MESSAGE_SYNC;
    request->call = (uint32_t)model->tables->windows.count;
    request->status = was_answered ? reply->status : !call->is_open;
    if (request->sender != call->thread) {
        request->sender = call->thread;
        request->phases[PHASE_SEND] = MIN(call->start, message_sent_at(request));
        request->inferred |= 1u << PHASE_SEND;
        request->parent =
            model_window(model, timeline_window_at(model, call->thread, call->start))->message;
    }
    if (was_answered) {
        reply->receiver = call->thread;
        reply->phases[PHASE_HANDLE] = call->end;
        reply->inferred |= 1u << PHASE_HANDLE;
    }
    vec_push(&model->tables->windows,
             (struct window){
                 .start = call->start,
                 .end = call->end,
                 .thread = call->thread,
                 .name = request->name,
                 .message = call->message,
                 .kind = WINDOW_CALL,
                 .flags = WINDOW_INFERRED | (call->is_open ? WINDOW_OPEN : 0),
             });
}

/* One wait is one call, and none if the thread was in a call already. */
static bool is_free(const struct model *model, const struct call *call, int64_t *busy_until)
{
    uint32_t window =
        timeline_window_at(model, call->thread, call->start + (call->end - call->start) / 2);

    if (call->end <= call->start || call->start < busy_until[call->thread] ||
        (window && model_window(model, window)->kind == WINDOW_CALL))
        return false;
    busy_until[call->thread] = call->end;
    return true;
}

bool awaited_add_calls(struct model *model)
{
    struct search search = {.model = model};
    int64_t *busy_until = memory_new(model->catalog->threads.count, sizeof(*busy_until));
    size_t window_count = model->tables->windows.count;

    for (uint32_t id = 1; id < model->tables->messages.count; id++)
        examine(&search, id);
    vec_sort(&search.calls, timeline_compare_times);
    vec_each (call, &search.calls) {
        if (is_free(model, call, busy_until))
            add_call(model, call);
    }
    vec_free(&search.wakes);
    vec_free(&search.calls);
    free(busy_until);
    if (model->tables->windows.count == window_count)
        return false;
    linker_renumber(&(struct linker){.model = model});
    return true;
}
