/* The analyses as text and as JSON, apart from the commands so that any command can show them. */
#pragma once

#include "analysis/model/caveats.h"
#include "analysis/model/latency.h"
#include "analysis/model/words.h"
#include "lib/base/json.h"

enum {
    REPORT_DEFAULT_ROWS = 8,
    EXPLAIN_DEFAULT_CALLS = 5,
};

/* `filter` may be NULL; a `rows` or `calls` of 0 is all. The report ends with the caveats. */
void print_report(const struct model *model, const struct filter *filter, size_t rows);
void print_slowest_calls(const struct model *model, const struct filter *filter, size_t calls);

/* One message of any kind, after the chain of messages that led to it. */
void print_message_story(const struct model *model, uint32_t message);

/* What was lost or unseen, under a heading; nothing if all was seen. */
void print_caveats(const struct model *model);
void print_caveat_list(const caveat_list *caveats, const char *heading);

/* The same as warnings on standard error, for a command whose output has no room for them. */
void print_caveats_as_warnings(const struct model *model);

/* The same as the keys "complete", "lost_events" and "caveats" of the open object. */
void print_caveats_json(struct json *json, const struct model *model);

/* The innermost `frames` of a stack that have names, leaf first, and its script's frame however far
 * up that is: added to a text, or as the rest of a line that has reached `column`. */
void print_add_stack(sentence *text, const struct model *model, uint32_t stack, int syscall,
                     size_t frames);
void print_stack(const struct model *model, uint32_t stack, int syscall, size_t column,
                 size_t frames);
void print_stack_json(struct json *json, const struct model *model, uint32_t stack);

/* The caller, unless that only starts the program or the thread; never a probe of ours. */
uint32_t print_next_frame(const struct catalog *catalog, uint32_t stack);

/* The part of a call's stack that text shows as its caller, or 0. */
uint32_t print_caller_stack(const struct model *model, const struct window *call);

/* "content → parent". */
struct words print_ends_words(const struct model *model, const struct message *message);

/* The keys "count", "total_ns", "p50_ns", "p99_ns", "max_ns" and "slowest" of the open object. */
void print_latency_json(struct json *json, const struct model *model, struct latency *latency);

/* An id, a pid or a tid, or null for 0. */
void print_id_json(struct json *json, int64_t id);

/* The keys "pid", "tid", "process", "role" and "thread" of the open object. */
void print_thread_json(struct json *json, const struct model *model, uint32_t thread);

/* A writer to standard output. Closing flushes and frees it. */
struct json *print_json_open(void);
void print_json_close(struct json *json);
