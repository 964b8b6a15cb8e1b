#include "collector/capture/windows.h"

#include "lib/base/text.h"

enum {
    /* Past this depth, the oldest window of a thread is taken never to end. */
    MAX_OPEN_WINDOWS = 256,
    MAX_FOREIGN_ENDS = 1024,
};

#define TRIGGER_REPEAT (500 * MILLISECOND)
/* A window that has been too long for this long stops holding the recording open. */
#define TRIGGER_PATIENCE (60 * SECOND)

struct firing {
    const struct capture_options *options;
    int64_t start;
    int64_t now;
};

static void run_firing(struct recorder *recorder, void *data)
{
    const struct firing *firing = data;

    (void)recorder;
    firing->options->on_trigger(firing->options->context, firing->start, firing->now);
}

static void check_triggers(struct windows *windows, struct open_window *window, int64_t now,
                           bool ended)
{
    const struct capture_options *options = windows->options;
    const char *name = strtab_text(&windows->feed->strings, window->name);

    for (size_t i = 0; i < options->trigger_count; i++) {
        int64_t excess = now - window->start - options->triggers[i].duration;

        if (excess <= 0 || (excess > TRIGGER_PATIENCE && !ended) ||
            !text_matches(options->triggers[i].pattern, name))
            continue;

        struct firing *firing = batch_allocate(windows->feed->batch, sizeof(*firing));
        struct item *item = feed_add(windows->feed, ITEM_JOB, 0, now);

        *firing = (struct firing){options, window->start, now};
        item->job.run = run_firing;
        item->job.data = firing;
        window->triggered = now;
        return;
    }
}

void windows_check_triggers(struct windows *windows, struct live_thread *thread)
{
    int64_t now = windows->feed->now.time;

    vec_each (window, &thread->windows) {
        if (!window->triggered || now - window->triggered >= TRIGGER_REPEAT)
            check_triggers(windows, window, now, false);
    }
}

static struct traced_window for_tracer(const struct windows *windows,
                                       const struct live_thread *thread,
                                       const struct open_window *window)
{
    return (struct traced_window){
        .name = strtab_text(&windows->feed->strings, window->name),
        .start = window->start_ticks,
        .depth = thread->windows.count - 1,
        .inferred = window->inferred,
    };
}

static void close_window(struct windows *windows, struct live_thread *thread, size_t index,
                         uint64_t ticks, bool inferred)
{
    const struct open_window *window = &thread->windows.items[index];

    if (windows->tracer && windows->tracer->window_end) {
        struct traced_window traced = for_tracer(windows, thread, window);

        traced.end = MAX(ticks, traced.start);
        traced.inferred |= inferred;
        windows->tracer->window_end(windows->tracer_state, &thread->ids, &traced);
    }
    vec_remove(&thread->windows, index);
}

static void open_window(struct windows *windows, struct live_thread *thread,
                        const struct event *event, uint64_t ticks)
{
    if (thread->windows.count == MAX_OPEN_WINDOWS)
        close_window(windows, thread, 0, ticks, true);
    vec_push(&thread->windows, (struct open_window){
                                   .channel = event->channel,
                                   .id = event->id,
                                   .start_ticks = ticks,
                                   .start = event->time,
                                   .name = event->name,
                                   .kind = event->kind,
                                   .framework = event->framework,
                                   .inferred = event->flags & EVENT_INFERRED,
                                   .has_stack = thread->sent_stack,
                               });
    thread->sent_stack = false;
    if (windows->tracer && windows->tracer->window_begin) {
        struct traced_window traced = for_tracer(windows, thread, vec_last(&thread->windows));

        thread->traced = true;
        windows->tracer->window_begin(windows->tracer_state, &thread->ids, &traced);
    }
}

/* Closes the newest window of `thread` that the event ends. False if there is none. */
static bool end_window(struct windows *windows, struct live_thread *thread,
                       enum event_kind opened_by, const struct event *event, uint64_t ticks)
{
    for (size_t index = thread->windows.count; index--;) {
        struct open_window *window = &thread->windows.items[index];

        if (window->kind != opened_by || window->framework != event->framework ||
            window->channel != event->channel || window->id != event->id ||
            window->start > event->time)
            continue;
        if (windows->options->trigger_count)
            check_triggers(windows, window, event->time, true);
        close_window(windows, thread, index, ticks,
                     (event->flags & EVENT_INFERRED) || event->thread != thread->ids.thread);
        return true;
    }
    return false;
}

void windows_take_event(struct windows *windows, struct live_thread *thread,
                        const struct event *event, uint64_t ticks)
{
    switch (event->kind) {
    case EVENT_CALL_BEGIN:
    case EVENT_HANDLE_BEGIN:
    case EVENT_WINDOW_BEGIN:
        open_window(windows, thread, event, ticks);
        break;
    case EVENT_CALL_END:
        /* The call may be in a ring that has yet to be read in this pass. */
        if (!end_window(windows, thread, EVENT_CALL_BEGIN, event, ticks) &&
            windows->foreign_ends.count < MAX_FOREIGN_ENDS)
            vec_push(&windows->foreign_ends, (struct foreign_end){*event, ticks});
        break;
    case EVENT_HANDLE_END:
        end_window(windows, thread, EVENT_HANDLE_BEGIN, event, ticks);
        break;
    case EVENT_WINDOW_END:
        end_window(windows, thread, EVENT_WINDOW_BEGIN, event, ticks);
        break;
    case EVENT_LOST:
        windows_abandon(windows, thread, ticks);
        break;
    default:
        break;
    }
}

void windows_settle(struct windows *windows, struct live_process *process)
{
    vec_each (end, &windows->foreign_ends) {
        vec_each (thread, &process->threads) {
            if (end_window(windows, *thread, EVENT_CALL_BEGIN, &end->event, end->ticks))
                break;
        }
    }
    windows->foreign_ends.count = 0;
}

void windows_abandon(struct windows *windows, struct live_thread *thread, uint64_t ticks)
{
    while (thread->windows.count)
        close_window(windows, thread, thread->windows.count - 1, ticks, true);
}

void windows_end_thread(struct windows *windows, struct live_thread *thread)
{
    windows_abandon(windows, thread, windows->feed->now.ticks);
    if (thread->traced && windows->tracer->thread_end)
        windows->tracer->thread_end(windows->tracer_state, &thread->ids);
    thread->traced = false;
    thread->ids.tracer_data = NULL;
}
