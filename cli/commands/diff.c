#include <stdio.h>

#include "analysis/compare/comparison.h"
#include "cli/filter_options.h"
#include "cli/load.h"
#include "cli/print.h"
#include "cli/terminal.h"
#include "lib/base/output_file.h"

enum {
    /* Of the calls that may have changed, text lists so many. */
    UNCLEAR_ROWS = 3
};

struct settings {
    text_list files[SIDE_COUNT];
    bool all;
    bool json;
    struct filter_options filter;
};

/* What is kept of a recording, beside its figures, once its model is gone. */
struct run {
    const char *path;
    enum side side;
    caveat_list caveats;
    sentence soundness; /* those keys, as JSON */
    bool is_complete;
    uint64_t lost_events;
};

typedef VEC(struct run) run_list;

extern const struct command diff_command;

static const char *const side_keys[SIDE_COUNT] = {"before", "after"};

static void write_figures(struct json *json, const run_list *runs,
                          const struct difference *difference, enum side side)
{
    const struct figures *figures = &difference->figures[side];

    if (!difference->runs_with_it[side]) {
        json_null(json);
        return;
    }
    json_begin_object(json);
    json_int(json_key(json, "count"), figures->count);
    json_int(json_key(json, "total_ns"), figures->total);
    json_int(json_key(json, "p50_ns"), figures->p50);
    json_int(json_key(json, "p99_ns"), figures->p99);
    json_int(json_key(json, "max_ns"), figures->max);
    json_int(json_key(json, "slowest"), figures->slowest);
    json_string(json_key(json, "file"), runs->items[figures->run].path);
    json_int(json_key(json, "runs"), (int64_t)difference->runs_with_it[side]);
    json_end_object(json);
}

static bool is_less_sound(const struct run *run, const struct run *other)
{
    return run->is_complete != other->is_complete ? other->is_complete
                                                  : run->lost_events > other->lost_events;
}

static void write_side(struct json *json, const run_list *runs, enum side side)
{
    const struct run *worst = NULL;

    json_begin_object(json);
    json_begin_array(json_key(json, "runs"));
    vec_each (run, runs) {
        if (run->side != side)
            continue;
        if (!worst || is_less_sound(run, worst))
            worst = run;
        json_begin_object(json);
        json_string(json_key(json, "file"), run->path);
        json_raw(json, run->soundness.items);
        json_end_object(json);
    }
    json_end_array(json);
    if (worst)
        json_raw(json, worst->soundness.items);
    json_end_object(json);
}

static void write_differences(const run_list *runs, const difference_list *differences)
{
    struct json *json = print_json_open();

    json_begin_object(json);
    json_begin_array(json_key(json, "messages"));
    vec_each (difference, differences) {
        json_begin_object(json);
        json_string(json_key(json, "name"), difference->name);
        json_string(json_key(json, "kind"), message_kind_name(difference->kind));
        json_string(json_key(json, "change"), change_name(difference->change));
        json_bool(json_key(json, "significant"), difference->change < CHANGE_UNCLEAR);
        json_int(json_key(json, "blocked_change_ns"), difference->blocked_change);
        for (enum side side = 0; side < SIDE_COUNT; side++)
            write_figures(json_key(json, side_keys[side]), runs, difference, side);
        json_end_object(json);
    }
    json_end_array(json);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        write_side(json_key(json, side_keys[side]), runs, side);
    json_end_object(json);
    json_end_line(json);
    print_json_close(json);
}

static void add_times(struct table *table, const struct difference *difference, int64_t before,
                      int64_t after)
{
    table_add(table, STYLE_PLAIN, "%s %s %s",
              difference->runs_with_it[SIDE_BEFORE] ? units_duration(before).text : "-",
              terminal_symbol("→", "->"),
              difference->runs_with_it[SIDE_AFTER] ? units_duration(after).text : "-");
}

static void add_row(struct table *table, const struct difference *difference)
{
    static const char *const labels[] = {
        [CHANGE_SLOWER] = "slower",    [CHANGE_SLOWER_TAIL] = "slower tail",
        [CHANGE_NEW] = "new",          [CHANGE_MORE] = "more often",
        [CHANGE_FASTER] = "faster",    [CHANGE_FASTER_TAIL] = "faster tail",
        [CHANGE_FEWER] = "less often", [CHANGE_GONE] = "gone",
        [CHANGE_UNCLEAR] = "unclear",  [CHANGE_NONE] = "same",
    };
    const struct figures *before = &difference->figures[SIDE_BEFORE];
    const struct figures *after = &difference->figures[SIDE_AFTER];
    enum change change = difference->change;

    table_add(table,
              change < CHANGE_FASTER    ? STYLE_BAD
              : change < CHANGE_UNCLEAR ? STYLE_GOOD
                                        : STYLE_FAINT,
              "%s", labels[change]);
    table_add(table, STYLE_NAME, "%s", difference->name);
    table_add(table, STYLE_PLAIN, "%s", message_kind_name(difference->kind));
    if (difference->kind == MESSAGE_ASYNC)
        table_add(table, STYLE_PLAIN, "%s", "");
    else
        table_add(table, STYLE_STRONG, "%c%s", difference->blocked_change < 0 ? '-' : '+',
                  units_duration(llabs(difference->blocked_change)).text);
    table_add(table, STYLE_PLAIN, "%s %s %s", words_number((uint64_t)before->count).text,
              terminal_symbol("→", "->"), words_number((uint64_t)after->count).text);
    add_times(table, difference, before->p50, after->p50);
    add_times(table, difference, before->p99, after->p99);
}

/* Among many runs, only what may have bent the figures is worth a line. */
static void print_run_caveats(const struct run *run, bool is_one_of_many)
{
    caveat_list shown = {0};

    vec_each (caveat, &run->caveats) {
        if (!is_one_of_many || caveat->hides_messages || caveat->kind == CAVEAT_GAP ||
            caveat->kind == CAVEAT_STRETCHED)
            vec_push(&shown, *caveat);
    }
    print_caveat_list(&shown, words_format("Lost or unseen in %s", run->path).text);
    vec_free(&shown);
}

static void print_differences(const struct settings *settings, const run_list *runs,
                              const difference_list *differences)
{
    static const struct table_column columns[] = {
        {"change", false}, {"message", false}, {"kind", false}, {"blocked", true},
        {"count", true},   {"p50", true},      {"p99", true},   {0},
    };
    struct table table = {.columns = columns};
    bool has_many = runs->count > SIDE_COUNT;
    size_t changed = 0;
    size_t unclear = 0;

    vec_each (difference, differences) {
        changed += difference->change < CHANGE_UNCLEAR;
        unclear += difference->change == CHANGE_UNCLEAR;
        if (settings->all || difference->change < CHANGE_UNCLEAR ||
            (difference->change == CHANGE_UNCLEAR && unclear <= UNCLEAR_ROWS &&
             llabs(difference->blocked_change) >= MILLISECOND))
            add_row(&table, difference);
    }
    terminal_print(STYLE_STRONG, "%zu of %s changed", changed,
                   words_count(differences->count, "message name").text);
    if (has_many)
        terminal_print(STYLE_PLAIN, ", from %s before to %zu after",
                       words_count(settings->files[SIDE_BEFORE].count, "run").text,
                       settings->files[SIDE_AFTER].count);
    if (unclear)
        terminal_print(STYLE_PLAIN, "; for %zu more, a change cannot be told from noise", unclear);
    putchar('\n');
    if (table.cells.count) {
        putchar('\n');
        table_print(&table);
    }
    if (runs->count < COMPARISON_LEAST_RUNS && changed + unclear) {
        putchar('\n');
        terminal_line(STYLE_FAINT, "So few runs cannot show how runs vary. To be sure, give five "
                                   "to each of --before and --after.");
    }
    vec_each (run, runs)
        print_run_caveats(run, has_many);
}

static bool append(void *context, const void *bytes, size_t size)
{
    sentence_add(context, "%.*s", (int)size, (const char *)bytes);
    return true;
}

static bool load_run(struct run *run, const struct settings *settings,
                     struct comparison *comparison)
{
    struct model *model = load_model_for(run->path, LOAD_WITHOUT_TRACES, &settings->filter);

    if (!model)
        return false;

    struct filter *filter = filter_options_apply(&settings->filter, model);

    comparison_add_run(comparison, model, filter);
    run->is_complete = model->recording->complete;
    run->lost_events = model_lost_events(model);
    if (settings->json) {
        struct json *json = memory_new(1, sizeof(*json));

        json_init(json, append, &run->soundness);
        print_caveats_json(json, model);
        print_json_close(json);
    } else {
        run->caveats = caveats_collect(model);
    }
    filter_destroy(filter);
    model_destroy(model);
    return true;
}

static int compare(const struct settings *settings)
{
    struct comparison *comparison =
        comparison_create(settings->files[SIDE_BEFORE].count, settings->files[SIDE_AFTER].count);
    run_list runs = {0};
    bool loaded = true;

    vec_reserve(&runs, SIDE_COUNT);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        vec_each (path, &settings->files[side])
            vec_push(&runs, (struct run){.path = *path, .side = side});
    }
    vec_each (run, &runs)
        loaded = loaded && load_run(run, settings, comparison);
    if (loaded) {
        difference_list differences = comparison_judge(comparison);

        if (settings->json)
            write_differences(&runs, &differences);
        else
            print_differences(settings, &runs, &differences);
        vec_free(&differences);
    }
    vec_each (run, &runs) {
        caveats_free(&run->caveats);
        vec_free(&run->soundness);
    }
    vec_free(&runs);
    comparison_destroy(comparison);
    return loaded ? EXIT_OK : EXIT_FAILED;
}

/* A run that is counted twice agrees with itself, which would make noise look like a change. */
static void drop_repeats(text_list *files)
{
    for (size_t later = files->count; later--;) {
        for (size_t earlier = 0; earlier < later; earlier++) {
            if (is_same_file(files->items[earlier], files->items[later])) {
                command_say("%s is given twice on one side, and counts once", files->items[later]);
                vec_remove(files, later);
                break;
            }
        }
    }
}

static int run(int argc, char **argv)
{
    struct settings settings = {0};
    struct operands operands = command_parse(&diff_command, argc, argv, &settings);
    text_list *before = &settings.files[SIDE_BEFORE];
    text_list *after = &settings.files[SIDE_AFTER];

    filter_options_check(&diff_command, &settings.filter);
    if (operands.count == SIDE_COUNT && !before->count && !after->count) {
        vec_push(before, operands.items[SIDE_BEFORE]);
        vec_push(after, operands.items[SIDE_AFTER]);
    } else if (operands.count || !before->count || !after->count) {
        exit(command_usage_error(
            &diff_command, "diff needs BEFORE AFTER, or else --before FILE... --after FILE..."));
    }
    drop_repeats(before);
    drop_repeats(after);

    int status = compare(&settings);

    vec_free(before);
    vec_free(after);
    filter_options_free(&settings.filter);
    return status;
}

static const struct option options[] = {
    {"before", 0, OPTION_TEXTS, offsetof(struct settings, files[SIDE_BEFORE]), "FILE...",
     "runs from before the change", NULL},
    {"after", 0, OPTION_TEXTS, offsetof(struct settings, files[SIDE_AFTER]), "FILE...",
     "runs from after it", NULL},
    {"all", 0, OPTION_FLAG, offsetof(struct settings, all), NULL,
     "list the names that did not change too", NULL},
    {"json", 0, OPTION_FLAG, offsetof(struct settings, json), NULL, "print all of it as JSON",
     NULL},
    FILTER_OPTIONS(struct settings, filter),
    {0},
};

const struct command diff_command = {
    .name = "diff",
    .topic = TOPIC_ANALYSE,
    .summary = "compare runs from before and after a change, by message",
    .operands = "[BEFORE AFTER]",
    .description = "Lists the message names that became slower, faster, more or less frequent, by\n"
                   "the change in the time for which they blocked their callers. With five runs\n"
                   "a side, it tells a change from noise by how the runs vary.\n",
    .example = "ipcprof diff recording.ipcprof.old recording.ipcprof\n"
               "ipcprof diff --before old/*.ipcprof --after new/*.ipcprof\n",
    .options = options,
    .max_operands = 2,
    .run = run,
};
