#include "agent/soft/windows.h"

#include <string.h>

#include "agent/agent.h"
#include "agent/soft/pattern.h"
#include "markers/soft.h"

/* A reply that is never seen must not slow its thread for good. This is 2 to 10 seconds. */
#define INFERRED_PATIENCE UINT64_C(10000000000)

static char patterns[SOFT_MAX_PATTERN_BYTES];
static size_t patterns_size;

void windows_set_patterns(const char *text)
{
    patterns_size = text ? strnlen(text, sizeof(patterns)) : 0;
    if (patterns_size)
        memcpy(patterns, text, patterns_size);
}

bool windows_is_chosen(const struct event *event)
{
    if (!patterns_size)
        return true;

    size_t size = 0;
    const char *name = ipcprof_agent_name_text(event->name, &size);
    const char *start = patterns;

    for (const char *end = start; end < patterns + patterns_size; end++) {
        if (*end != '\n')
            continue;
        if (pattern_may_match(start, end, name, name + size))
            return true;
        start = end + 1;
    }
    return false;
}

static void remove_window(struct windows *windows, unsigned index)
{
    windows->count--;
    for (; index < windows->count; index++) {
        windows->open[index] = windows->open[index + 1];
        __asm__ volatile("" ::: "memory"); /* or the compiler would call memmove() */
    }
}

/* The others are kept only inside a chosen one, so that their ends are not taken for its end. */
static void forget_unchosen(struct windows *windows)
{
    while (windows->count && !windows->open[0].chosen)
        remove_window(windows, 0);
}

void windows_open(struct windows *windows, const struct event *event, uint64_t now)
{
    static const uint8_t closing_kinds[EVENT_KIND_COUNT] = {
        [EVENT_CALL_BEGIN] = EVENT_CALL_END,
        [EVENT_HANDLE_BEGIN] = EVENT_HANDLE_END,
        [EVENT_WINDOW_BEGIN] = EVENT_WINDOW_END,
    };

    if (windows->count == MAX_OPEN_WINDOWS)
        remove_window(windows, 0);
    windows->open[windows->count++] = (struct window){
        .channel = event->channel,
        .id = event->id,
        .start = now,
        .closing_kind = closing_kinds[event->kind],
        .framework = event->framework,
        .inferred = event->flags & EVENT_INFERRED,
        .chosen = windows_is_chosen(event),
    };
    forget_unchosen(windows);
}

void windows_close(struct windows *windows, const struct event *event)
{
    for (unsigned i = windows->count; i--;) {
        const struct window *window = &windows->open[i];

        if (window->closing_kind == event->kind && window->framework == event->framework &&
            window->channel == event->channel && window->id == event->id) {
            remove_window(windows, i);
            break;
        }
    }
    forget_unchosen(windows);
}

bool windows_expire(struct windows *windows, uint64_t closed_until, uint64_t now)
{
    bool gave_up = false;

    for (unsigned i = windows->count; i--;) {
        const struct window *window = &windows->open[i];
        bool over = window->start < closed_until;
        bool too_long = window->inferred && now > window->start + INFERRED_PATIENCE;

        gave_up |= too_long && !over;
        if (over || too_long)
            remove_window(windows, i);
    }
    forget_unchosen(windows);
    return gave_up;
}
