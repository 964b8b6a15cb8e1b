/* The analyses as text and as JSON, apart from the commands so that any command can show them. */
#pragma once

#include "collector/analysis/filter.h"
#include "collector/base/json.h"

enum {
    REPORT_DEFAULT_ROWS = 10,
    EXPLAIN_DEFAULT_CALLS = 5,
};

/* These end with what was lost or unseen. `filter` may be NULL; a `rows` or `calls` of 0 is all. */
void print_report(const struct model *model, const struct filter *filter, size_t rows);
void print_slowest_calls(const struct model *model, const struct filter *filter, size_t calls);

/* What was lost or unseen, under a heading; nothing if all was seen. */
void print_caveats(const struct model *model);

/* The same as warnings on standard error, for a command whose output has no room for them. */
void print_caveats_as_warnings(const struct model *model);

/* The same as the keys "complete", "lost_events" and "caveats" of the open object. */
void print_caveats_json(struct json *json, const struct model *model);

/* A writer to standard output. Closing flushes and frees it. */
struct json *print_json_open(void);
void print_json_close(struct json *json);
