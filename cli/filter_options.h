/* --name, --process, --thread, --range, --min-duration and --symbols, which mean the same in every
 * command that reads a recording:
 *
 *     struct settings { struct filter_options filter; };
 *     static const struct option options[] = {FILTER_OPTIONS(struct settings, filter), {0}};
 *
 *     filter_options_check(&my_command, &settings.filter);
 *     struct model *model = load_model(...);
 *     struct filter *filter = filter_options_apply(&settings.filter, model);
 */
#pragma once

#include "analysis/model/filter.h"
#include "cli/command.h"

/* Zeroed, it chooses everything. */
struct filter_options {
    text_list names;
    text_list processes;
    text_list threads;
    const char *range;
    int64_t min_duration;
    text_list symbols;
};

extern const struct option filter_option_group[];

/* clang-format off */
#define FILTER_OPTIONS(type, field) \
    {.name = "filters", .offset = offsetof(type, field), .group = filter_option_group}
/* clang-format on */

/* Also has the command use those symbols. For wrong usage it prints what is due and exits. */
void filter_options_check(const struct command *command, const struct filter_options *options);

/* The range of options that have been checked, within TIME_LIMIT. */
struct time_span filter_options_range(const struct filter_options *options);

/* Warns of each pattern that matches nothing. Release the result with filter_destroy(). */
struct filter *filter_options_apply(const struct filter_options *options,
                                    const struct model *model);

/* Whether the recording has the message of a --call. Says so if not. */
bool filter_options_check_call(const struct model *model, int64_t id);

void filter_options_free(struct filter_options *options);
