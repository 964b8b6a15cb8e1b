#include <stdio.h>

#include "analysis/compare/absence.h"
#include "analysis/compare/budget.h"
#include "cli/filter_options.h"
#include "cli/load.h"
#include "cli/print.h"
#include "cli/terminal.h"

#define AGAIN ", which may hide messages; record it again"

enum {
    EXIT_BROKEN = 3
};

struct settings {
    text_list budgets;
    text_list forbidden;
    bool json;
    struct filter_options filter;
};

struct outcome {
    const char *text;
    struct budget budget;
    budget_results results;
    bool is_kept;
};

typedef VEC(struct outcome) outcome_list;

/* How a --forbid stands. */
struct ban {
    const char *pattern;
    occurrence_list found;
    struct words doubt;
    bool is_kept;
};

typedef VEC(struct ban) ban_list;

extern const struct command check_command;

static const char *name_of(const struct model *model, const struct budget_result *result)
{
    return model_message_name(model, model_message(model, result->message));
}

static bool is_over(const struct outcome *outcome)
{
    vec_each (result, &outcome->results) {
        if (result->is_over)
            return true;
    }
    return false;
}

static void print_result(const struct model *model, const struct budget *budget,
                         const struct budget_result *result)
{
    terminal_print(STYLE_NAME, "      %s", name_of(model, result));
    if (result->is_unfinished) {
        terminal_print(STYLE_PLAIN, ": a call never ended, and had waited %s",
                       units_duration(result->value).text);
    } else if (budget->metric == BUDGET_COUNT) {
        terminal_print(STYLE_PLAIN, ": count is %s", words_number(result->count).text);
    } else {
        terminal_print(STYLE_PLAIN, ": %s is %s, of %s", budget->metric_name,
                       units_duration(result->value).text,
                       words_count(result->count, "message").text);
    }
    if (result->is_over)
        terminal_print(STYLE_FAINT, "; see 'ipcprof explain --call %u'",
                       model_public_id(model, result->message));
    putchar('\n');
}

/* Lists the names that are over, or else the one that came nearest. */
static void print_outcome(const struct model *model, const struct outcome *outcome)
{
    terminal_print(outcome->is_kept ? STYLE_GOOD : STYLE_BAD, "%-6s",
                   outcome->is_kept         ? "ok"
                   : is_over(outcome)       ? "OVER"
                   : outcome->results.count ? "MAYBE"
                                            : "FAIL");
    terminal_line(STYLE_PLAIN, "%s", outcome->text);
    vec_each (result, &outcome->results) {
        if (result->is_over || result == outcome->results.items)
            print_result(model, &outcome->budget, result);
    }
}

static void write_outcome(struct json *json, const struct model *model,
                          const struct outcome *outcome)
{
    json_begin_object(json);
    json_string(json_key(json, "budget"), outcome->text);
    json_bool(json_key(json, "ok"), outcome->is_kept);
    json_begin_array(json_key(json, "names"));
    vec_each (result, &outcome->results) {
        json_begin_object(json);
        json_string(json_key(json, "name"), name_of(model, result));
        json_int(json_key(json, "count"), (int64_t)result->count);
        json_int(json_key(json, "value"), result->value);
        json_bool(json_key(json, "over"), result->is_over);
        json_bool(json_key(json, "unfinished"), result->is_unfinished);
        json_int(json_key(json, "slowest"), model_public_id(model, result->message));
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void print_ban(const struct model *model, const struct ban *ban)
{
    terminal_print(ban->is_kept ? STYLE_GOOD : STYLE_BAD, "%-6s",
                   ban->is_kept       ? "ok"
                   : ban->found.count ? "SEEN"
                                      : "MAYBE");
    terminal_line(STYLE_PLAIN, "no %s", ban->pattern);
    vec_each (occurrence, &ban->found) {
        const struct message *first = model_message(model, occurrence->first);

        terminal_print(STYLE_NAME, "      %s", model_message_name(model, first));
        terminal_print(STYLE_PLAIN, ": %s, the first at %s",
                       words_count(occurrence->count, first->call ? "call" : "message").text,
                       words_moment(message_first_seen(first)).text);
        if (first->sender)
            terminal_print(STYLE_PLAIN, " from %s", words_thread(model, first->sender).text);
        terminal_line(STYLE_FAINT, "; see 'ipcprof explain --call %u'",
                      model_public_id(model, occurrence->first));
    }
}

static void write_ban(struct json *json, const struct model *model, const struct ban *ban)
{
    json_begin_object(json);
    json_string(json_key(json, "pattern"), ban->pattern);
    json_bool(json_key(json, "ok"), ban->is_kept);
    json_begin_array(json_key(json, "names"));
    vec_each (occurrence, &ban->found) {
        json_begin_object(json);
        json_string(json_key(json, "name"),
                    model_message_name(model, model_message(model, occurrence->first)));
        json_int(json_key(json, "count"), (int64_t)occurrence->count);
        json_int(json_key(json, "first"), model_public_id(model, occurrence->first));
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

/* A pattern that leaves out the protocol, say, would pass for ever. */
static void warn_of_near_miss(const struct model *model, const struct filter *filter,
                              const char *pattern)
{
    char *wider = memory_format("*%s*", pattern);
    occurrence_list near = absence_search(model, filter, wider);

    if (near.count) {
        command_say("'%s' is only a part of the name %s; a pattern covers the whole name", pattern,
                    model_message_name(model, model_message(model, near.items[0].first)));
    }
    vec_free(&near);
    free(wider);
}

static void write_outcomes(const struct model *model, const outcome_list *outcomes,
                           const ban_list *bans, int status)
{
    struct json *json = print_json_open();

    json_begin_object(json);
    json_bool(json_key(json, "ok"), status == EXIT_OK);
    json_begin_array(json_key(json, "budgets"));
    vec_each (outcome, outcomes)
        write_outcome(json, model, outcome);
    json_end_array(json);
    json_begin_array(json_key(json, "forbidden"));
    vec_each (ban, bans)
        write_ban(json, model, ban);
    json_end_array(json);
    print_caveats_json(json, model);
    json_end_object(json);
    json_end_line(json);
    print_json_close(json);
}

/* Why the recording cannot show that anything is kept, or "". */
static struct words find_obstacle(const struct model *model, const caveat_list *caveats)
{
    uint64_t lost = model_lost_events(model);
    struct words obstacle = {""};

    vec_each (caveat, caveats) {
        if (!caveat->hides_messages || *obstacle.text)
            continue;
        if (caveat->kind == CAVEAT_INCOMPLETE)
            obstacle = words_format("the recording is incomplete" AGAIN);
        else if (lost)
            obstacle = words_format("the recording lost %s" AGAIN, words_count(lost, "event").text);
        else
            obstacle = words_format("some of the program's IPC was not seen, so no check can pass");
    }
    return obstacle;
}

static void say_why_unjudged(const struct model *model, const struct filter *filter,
                             const outcome_list *outcomes, const ban_list *bans)
{
    vec_each (outcome, outcomes) {
        if (!outcome->results.count) {
            command_say(
                "'%s' matches no message with a latency; 'ipcprof report --top 0' lists them",
                outcome->budget.pattern);
        }
    }
    vec_each (ban, bans) {
        if (*ban->doubt.text)
            command_say("'%s' may have been missed: %s", ban->pattern, ban->doubt.text);
        if (!ban->found.count)
            warn_of_near_miss(model, filter, ban->pattern);
    }
}

static int check(const struct model *model, const struct settings *settings, outcome_list *outcomes)
{
    struct filter *filter = filter_options_apply(&settings->filter, model);
    struct latencies latencies =
        outcomes->count ? latencies_collect(model, filter) : (struct latencies){0};
    caveat_list caveats = caveats_collect(model);
    struct words obstacle = find_obstacle(model, &caveats);
    ban_list bans = {0};
    bool any_broken = false;
    bool all_kept = true;

    vec_each (outcome, outcomes) {
        outcome->results = budget_check(&outcome->budget, model, filter, &latencies);
        outcome->is_kept = outcome->results.count && !is_over(outcome) && !*obstacle.text;
        any_broken |= is_over(outcome);
        all_kept &= outcome->is_kept;
        if (!settings->json)
            print_outcome(model, outcome);
    }
    vec_each (pattern, &settings->forbidden) {
        struct ban ban = {.pattern = *pattern, .found = absence_search(model, filter, *pattern)};

        if (!ban.found.count && !*obstacle.text)
            ban.doubt = absence_doubt(model, filter, &caveats, *pattern);
        ban.is_kept = !ban.found.count && !*obstacle.text && !*ban.doubt.text;
        any_broken |= ban.found.count > 0;
        all_kept &= ban.is_kept;
        vec_push(&bans, ban);
        if (!settings->json)
            print_ban(model, &ban);
    }
    print_caveats_as_warnings(model);
    say_why_unjudged(model, filter, outcomes, &bans);
    if (*obstacle.text)
        command_say("%s", obstacle.text);

    int status = any_broken ? EXIT_BROKEN : all_kept ? EXIT_OK : EXIT_FAILED;

    if (settings->json)
        write_outcomes(model, outcomes, &bans, status);
    vec_each (ban, &bans)
        vec_free(&ban->found);
    vec_free(&bans);
    caveats_free(&caveats);
    latencies_free(&latencies);
    filter_destroy(filter);
    return status;
}

static int run(int argc, char **argv)
{
    struct settings settings = {0};
    struct operands operands = command_parse(&check_command, argc, argv, &settings);
    outcome_list outcomes = {0};
    struct error error;

    filter_options_check(&check_command, &settings.filter);
    if (!settings.budgets.count && !settings.forbidden.count) {
        exit(command_usage_error(&check_command,
                                 "check needs a --budget 'PATTERN:p99<5ms' or a --forbid PATTERN"));
    }
    vec_each (text, &settings.budgets) {
        vec_push(&outcomes, (struct outcome){.text = *text});
        if (!budget_parse(&vec_last(&outcomes)->budget, *text, &error))
            exit(command_usage_error(&check_command, "%s", error.text));
    }

    struct model *model =
        load_model_for(load_path(operands, 0), LOAD_WITHOUT_TRACES, &settings.filter);
    int status = model ? check(model, &settings, &outcomes) : EXIT_FAILED;

    vec_each (outcome, &outcomes) {
        budget_free(&outcome->budget);
        vec_free(&outcome->results);
    }
    vec_free(&outcomes);
    vec_free(&settings.budgets);
    vec_free(&settings.forbidden);
    model_destroy(model);
    filter_options_free(&settings.filter);
    return status;
}

static const struct option options[] = {
    {"budget", 0, OPTION_TEXTS, offsetof(struct settings, budgets), "BUDGET",
     "PATTERN:METRIC<LIMIT; may be repeated", NULL},
    {"forbid", 0, OPTION_TEXTS, offsetof(struct settings, forbidden), "PATTERN",
     "a name that no message may have; may be repeated", NULL},
    {"json", 0, OPTION_FLAG, offsetof(struct settings, json), NULL, "print JSON", NULL},
    FILTER_OPTIONS(struct settings, filter),
    {0},
};

const struct command check_command = {
    .name = "check",
    .topic = TOPIC_ANALYSE,
    .summary = "fail if a recording is over budget, or has a forbidden message",
    .operands = "[FILE]",
    .description =
        "Holds each message name that a budget's pattern matches to its limit. A metric\n"
        "is a percentile such as p50 or p99.9, or max, mean, total or count.\n"
        "Exits 3 if any name is over, or a forbidden one is seen. Exits 1 if a budget\n"
        "matches nothing, or if the recording may have missed messages: it is\n"
        "incomplete, lost events or could not see them.\n",
    .example = "ipcprof check --budget 'PWebGL::*:p99<5ms' --budget '*:max<100ms'\n"
               "ipcprof check --forbid 'PWebGL::Msg_ReadPixels'\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
