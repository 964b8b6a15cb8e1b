#include "cli/filter_options.h"

#include <inttypes.h>
#include <stdio.h>

#include "analysis/model/words.h"
#include "cli/symbols.h"

#define FIELD(name) offsetof(struct filter_options, name)

const struct option filter_option_group[] = {
    {"name", 0, OPTION_TEXTS, FIELD(names), "PATTERN",
     "only messages of this name, such as 'PLayer::*'", NULL},
    {"process", 0, OPTION_TEXTS, FIELD(processes), "WHICH",
     "only this pid, process name, role or site", NULL},
    {"thread", 0, OPTION_TEXTS, FIELD(threads), "WHICH", "only this tid or thread name", NULL},
    {"range", 0, OPTION_TEXT, FIELD(range), "FROM..TO",
     "only this time, such as 1s..2.5s, 3s.. or ..800ms", NULL},
    {"min-duration", 0, OPTION_DURATION, FIELD(min_duration), "TIME",
     "only what took at least this long", NULL},
    SYMBOLS_OPTION(struct filter_options, symbols),
    {0},
};

static bool parse_bound(const char *text, size_t size, int64_t *time)
{
    char copy[64];

    *time = TIME_UNKNOWN;
    snprintf(copy, sizeof(copy), "%.*s", (int)MIN(size, sizeof(copy)), text);
    return !size || (size < sizeof(copy) && units_parse_duration(copy, time));
}

static bool parse_range(const char *text, struct filter_rules *rules)
{
    rules->start = rules->end = TIME_UNKNOWN;
    if (!text)
        return true;

    const char *dots = strstr(text, "..");
    const char *separator = dots ? dots : strpbrk(text, "-:,");

    if (!separator)
        return false;

    const char *end = separator + (dots ? 2 : 1);

    return parse_bound(text, (size_t)(separator - text), &rules->start) &&
           parse_bound(end, strlen(end), &rules->end);
}

void filter_options_check(const struct command *command, const struct filter_options *options)
{
    struct filter_rules rules;

    if (!parse_range(options->range, &rules)) {
        exit(command_usage_error(
            command, "--range takes two times with their units, such as 1s..2.5s, not '%s'",
            options->range));
    }
    if (rules.end != TIME_UNKNOWN && rules.end < rules.start)
        exit(command_usage_error(command, "--range %s ends before it starts", options->range));
    symbols_choose(command, &options->symbols, false);
}

struct time_span filter_options_range(const struct filter_options *options)
{
    struct filter_rules rules;

    parse_range(options->range, &rules);
    return (struct time_span){MAX(-TIME_LIMIT, MIN(rules.start, TIME_LIMIT)),
                              rules.end == TIME_UNKNOWN ? TIME_LIMIT : MIN(rules.end, TIME_LIMIT)};
}

static bool chooses_a_name(const struct model *model, const struct filter *filter)
{
    for (uint32_t name = 1; name < strtab_count(&model->catalog->strings); name++) {
        if (filter_name(filter, name))
            return true;
    }
    return false;
}

static bool chooses_a_thread(const struct model *model, const struct filter *filter)
{
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        if (filter_thread(filter, thread))
            return true;
    }
    return false;
}

/* `rule` is the list in `rules` that takes each pattern in turn. */
static void warn_of_misses(const struct model *model, const char *option, const text_list *patterns,
                           struct filter_rules *rules, const char *const **rule)
{
    vec_each (pattern, patterns) {
        const char *alone[] = {*pattern, NULL};

        *rule = alone;

        struct filter *filter = filter_create(model, rules);

        if (rules->names ? !chooses_a_name(model, filter) : !chooses_a_thread(model, filter)) {
            command_say("--%s '%s' matches nothing; a pattern covers the whole name, as in '*%s*'",
                        option, *pattern, *pattern);
        }
        filter_destroy(filter);
        *rule = NULL;
    }
}

struct filter *filter_options_apply(const struct filter_options *options, const struct model *model)
{
    struct filter_rules rules = {.min_duration = options->min_duration};

    parse_range(options->range, &rules);
    warn_of_misses(model, "name", &options->names, &rules, &rules.names);
    warn_of_misses(model, "process", &options->processes, &rules, &rules.processes);
    warn_of_misses(model, "thread", &options->threads, &rules, &rules.threads);
    if (rules.start > model->recording->end) {
        command_say("--range %s starts after the recording, which lasts %s", options->range,
                    units_duration(model->recording->end).text);
    }
    rules.names = options->names.items;
    rules.processes = options->processes.items;
    rules.threads = options->threads.items;
    return filter_create(model, &rules);
}

bool filter_options_check_call(const struct model *model, int64_t id)
{
    if (id && (uint64_t)id < model_call_limit(model))
        return true;
    command_say("the recording has no message %" PRId64 "; 'ipcprof messages' lists its %s", id,
                words_count(model_message_limit(model) - 1, "message").text);
    return false;
}

void filter_options_free(struct filter_options *options)
{
    vec_free(&options->names);
    vec_free(&options->processes);
    vec_free(&options->threads);
    vec_free(&options->symbols);
}
