/* Chooses the part of a model that the user asked about. It changes neither the model nor any id.
 * Wherever a filter is taken, NULL chooses everything. */
#pragma once

#include "analysis/model/model.h"

/* Each list ends in NULL, or is NULL to choose all. An item must meet every rule, and a list is met
 * by any of its patterns. */
struct filter_rules {
    const char *const *names;
    const char *const *processes; /* a pid, or a pattern for the name or the role */
    const char *const *threads;   /* a tid, or a pattern for the name */
    int64_t start;                /* TIME_UNKNOWN leaves that side open */
    int64_t end;
    int64_t min_duration;
};

struct filter;

/* `model` must outlive the filter; the rules' lists need not. */
struct filter *filter_create(const struct model *model, const struct filter_rules *rules);
void filter_destroy(struct filter *filter);

/* A message is chosen by either of its ends, by any moment of its life, and by its duration: a
 * call's round trip, else its latency. The reply to a call goes with its request. */
bool filter_message(const struct filter *filter, const struct message *message);

/* The next message after `id` that the filter chooses, or 0; start from 0. The waits that nobody
 * marked come last. What lies far from the filter's range is not even read. */
uint32_t filter_next_message(const struct model *model, const struct filter *filter, uint32_t id);

/* Likewise, of the calls that lasted at least `least`. */
uint32_t filter_next_call(const struct model *model, const struct filter *filter, uint32_t id,
                          int64_t least);

/* Likewise, of the windows that are open at some time from `start` to `end`. */
uint32_t model_next_window(const struct model *model, uint32_t id, int64_t start, int64_t end);

/* A time in which every window that the filter chooses is open. It may be wider than its range. */
void filter_window_range(const struct model *model, const struct filter *filter, int64_t *start,
                         int64_t *end);

/* A call or a handler goes with its message. */
bool filter_window(const struct filter *filter, const struct window *window);

/* One rule each, for what is not a message. */
bool filter_name(const struct filter *filter, uint32_t name);
bool filter_thread(const struct filter *filter, uint32_t thread);
bool filter_process(const struct filter *filter, uint32_t process);
bool filter_duration(const struct filter *filter, int64_t duration);
bool filter_time(const struct filter *filter, int64_t start, int64_t end);

/* The shortest that filter_duration() lets pass. */
int64_t filter_min_duration(const struct filter *filter);

/* The time range, with INT64_MIN and INT64_MAX for open sides. */
void filter_range(const struct filter *filter, int64_t *start, int64_t *end);
