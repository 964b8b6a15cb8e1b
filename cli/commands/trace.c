#include "cli/load.h"
#include "cli/terminal.h"
#include "cli/trace_view.h"

#define FIELD(name) offsetof(struct trace_settings, name)

enum view_kind {
    VIEW_STATS,
    VIEW_CALLS,
    VIEW_HISTORY,
    VIEW_PACKETS,
};

extern const struct command trace_command;

static const char *const view_names[] = {"stats", "calls", "history", "packets", NULL};

static void (*const printers[])(const struct trace_view *) = {
    [VIEW_STATS] = print_trace_stats,
    [VIEW_CALLS] = print_trace_calls,
    [VIEW_HISTORY] = print_trace_history,
    [VIEW_PACKETS] = print_trace_packets,
};

static enum view_kind find_view(struct operands operands)
{
    if (!operands.count)
        exit(command_usage_error(&trace_command,
                                 "say what to show: stats, calls, history or packets"));
    for (enum view_kind kind = 0; view_names[kind]; kind++) {
        if (strcmp(operands.items[0], view_names[kind]) == 0)
            return kind;
    }

    const char *meant = command_suggest(operands.items[0], view_names);

    if (meant)
        exit(command_usage_error(&trace_command, "there is no 'trace %s'; did you mean '%s'?",
                                 operands.items[0], meant));
    exit(command_usage_error(&trace_command,
                             "stats, calls, history or packets must come before '%s'",
                             operands.items[0]));
}

static void check_options(const struct trace_settings *settings, enum view_kind kind)
{
    const struct {
        const char *option;
        bool is_given;
        enum view_kind kind;
    } rules[] = {
        {"sort", settings->sort != 0, VIEW_STATS},
        {"own-frames", settings->own_frames, VIEW_STATS},
        {"depth", settings->depth != 0, VIEW_CALLS},
        {"hide-under", settings->hide_under != 0, VIEW_CALLS},
        {"skip", settings->skip != 0 && kind != VIEW_PACKETS, VIEW_HISTORY},
        {"reverse", settings->reverse, VIEW_HISTORY},
    };

    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i].is_given && rules[i].kind != kind)
            exit(command_usage_error(&trace_command, "--%s is for 'trace %s'", rules[i].option,
                                     view_names[rules[i].kind]));
    }
    filter_options_check(&trace_command, &settings->filter);
}

static int say_no_trace(const struct model *model, const char *path)
{
    enum trace_mode mode = model->recording->info.trace;

    if (mode == TRACE_PT || mode == TRACE_SOFT)
        command_say("%s has no branch trace, as no window was traced; check --trace-only and "
                    "--trace-min, and that 'ipcprof messages' lists sync calls or handlers",
                    path);
    else
        command_say("%s has no branch trace; record with --trace=pt, or with --trace=soft on a "
                    "machine without Intel PT",
                    path);
    return EXIT_FAILED;
}

static int show(struct model *model, const struct traces *traces, const struct trace_code *code,
                const struct trace_settings *settings, enum view_kind kind)
{
    struct trace_view view = {
        .settings = settings,
        .model = model,
        .query = {traces, code, .whole = settings->whole, .engine = settings->decoder,
                  .progress = &terminal_progress, .unfolded = settings->decoder == FLOW_LIBIPT},
        .is_stretched = model->recording->info.trace == TRACE_SOFT,
    };
    bool ok = trace_view_choose(&view);

    if (ok && !view.query.choices.count)
        command_say("nothing that was chosen has a trace");
    if (ok && traces->untimed)
        command_say("the trace has no timing packets, so each instruction counts as 1 ns");
    if (ok)
        printers[kind](&view);
    trace_view_free(&view);
    return ok ? EXIT_OK : EXIT_FAILED;
}

static int run(int argc, char **argv)
{
    struct trace_settings settings = {.call = TRACE_UNSET, .limit = TRACE_UNSET};
    struct operands operands = command_parse(&trace_command, argc, argv, &settings);
    enum view_kind kind = find_view(operands);
    const char *path = load_path(operands, 1);
    int status = EXIT_FAILED;

    check_options(&settings, kind);

    struct trace_code *code;
    struct model *model = load_model_and_code(path, &code);

    if (model) {
        struct traces *traces = traces_open(model->recording);

        status = traces->streams.count ? show(model, traces, code, &settings, kind)
                                       : say_no_trace(model, path);
        traces_close(traces);
    }
    trace_code_destroy(code);
    model_destroy(model);
    filter_options_free(&settings.filter);
    return status;
}

static const struct option options[] = {
    {"call", 0, OPTION_ID, FIELD(call), "ID", "only this message's caller and handlers", NULL},
    {"limit", 0, OPTION_NUMBER, FIELD(limit), "N",
     "functions (25), calls (1000) or others (100); 0 for all", NULL},
    {"sort", 0, OPTION_CHOICE, FIELD(sort), "self|total|calls|instructions", "the order of stats",
     NULL},
    {"own-frames", 0, OPTION_FLAG, FIELD(own_frames), NULL,
     "list ipcprof's own functions in stats too", NULL},
    {"depth", 0, OPTION_NUMBER, FIELD(depth), "N", "only this many levels of calls", NULL},
    {"hide-under", 0, OPTION_DURATION, FIELD(hide_under), "TIME", "leave out shorter calls", NULL},
    {"skip", 0, OPTION_NUMBER, FIELD(skip), "N", "start after N instructions or packets", NULL},
    {"reverse", 0, OPTION_FLAG, FIELD(reverse), NULL, "the history from its last instruction back",
     NULL},
    {"whole", 0, OPTION_FLAG, FIELD(whole), NULL, "also the trace stored around the windows", NULL},
    {"decoder", 0, OPTION_CHOICE, FIELD(decoder), "graph|libipt",
     "libipt alone is slower, and is the reference", NULL},
    {"json", 0, OPTION_FLAG, FIELD(json), NULL, "print JSON", NULL},
    FILTER_OPTIONS(struct trace_settings, filter),
    {0},
};

const struct command trace_command = {
    .name = "trace",
    .topic = TOPIC_ANALYSE,
    .summary = "show the functions and instructions that a branch trace ran",
    .operands = "stats|calls|history|packets [FILE]",
    .description = "Decodes a recording made with --trace=pt or --trace=soft, or imported from\n"
                   "perf.\n"
                   "\n"
                   "  stats    calls, instructions, self and total time for each function\n"
                   "  calls    every call in order; a + marks one that began or ended unseen.\n"
                   "           With --call, the handler's calls are inside the caller's wait\n"
                   "  history  every instruction, with its source line\n"
                   "  packets  the Intel PT packets themselves\n",
    .example = "ipcprof trace stats --name 'PWebGL::*'\n"
               "ipcprof trace calls --call 17 --hide-under 5us\n"
               "ipcprof trace history --call 17 --reverse --limit 40\n",
    .options = options,
    .max_operands = 2,
    .run = run,
};
