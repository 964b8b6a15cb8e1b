/* The windows for which one thread is traced. Nothing here calls libc, as a window may open in a
 * signal handler or an allocator. Times are ticks. */
#pragma once

#include <stdbool.h>

#include "markers/event.h"

enum {
    MAX_OPEN_WINDOWS = 256
};

struct window {
    uint64_t channel;
    uint64_t id;
    uint64_t start;
    uint8_t closing_kind;
    uint8_t framework;
    bool inferred;
    bool chosen;
};

struct windows {
    struct window open[MAX_OPEN_WINDOWS]; /* oldest first, and that one is chosen */
    unsigned count;
};

/* Takes SOFT_ONLY_VARIABLE's value, which may be NULL. */
void windows_set_patterns(const char *patterns);

/* Whether --trace-only may choose the window that `event` opens. */
bool windows_is_chosen(const struct event *event);

void windows_open(struct windows *windows, const struct event *event, uint64_t now);

/* An end that is not of one of these windows changes nothing. */
void windows_close(struct windows *windows, const struct event *event);

/* Drops the windows whose end the thread will not see: those that the collector knows to be over,
 * and those that were only inferred and have lasted too long. Returns whether one of the second
 * kind went. */
bool windows_expire(struct windows *windows, uint64_t closed_until, uint64_t now);
