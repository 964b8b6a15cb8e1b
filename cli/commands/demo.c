/* The tour: what a user would type, one command after another, on the example browser. */
#include <stdio.h>
#include <unistd.h>

#include "cli/load.h"
#include "cli/print.h"
#include "cli/terminal.h"

#define EXAMPLE_FROM_BIN "../libexec/ipcprof/example-browser"

struct settings {
    int trace;
};

/* In the order of the option's choices. */
static const char *const trace_modes[] = {"auto", "pt", "soft", "sample", "off"};

extern const struct command demo_command;
extern const struct command record_command;
extern const struct command export_command;

/* From the program's own place, so that an installed tree can be moved. Free it. */
static char *find_example(struct error *error)
{
    char *self = realpath("/proc/self/exe", NULL);

    if (!self) {
        error_format(error, "cannot read /proc/self/exe: %m; is /proc mounted?");
        return NULL;
    }
    *strrchr(self, '/') = '\0';

    char *path = memory_format("%s/" EXAMPLE_FROM_BIN, self);

    free(self);
    if (access(path, X_OK) == 0)
        return path;
    error_format(error, "cannot run %s: %m; build or install ipcprof again", path);
    free(path);
    return NULL;
}

static int record_example(const char *example, const char *trace)
{
    char *flag = memory_format("--trace=%s", trace);
    char *words[] = {"record", flag, "--", (char *)example, NULL};

    terminal_line(STYLE_STRONG, "$ ipcprof record %s -- example-browser", flag);
    fflush(stdout);

    int status = record_command.run(COUNT_OF(words) - 1, words);

    free(flag);
    return status;
}

static int analyse(void)
{
    struct model *model = load_model(DEFAULT_RECORDING, LOAD_WITH_TRACES);

    if (!model)
        return EXIT_FAILED;
    terminal_line(STYLE_PLAIN, "%s", "");
    terminal_line(STYLE_STRONG, "$ ipcprof report");
    print_report(model, NULL, REPORT_DEFAULT_ROWS);
    terminal_line(STYLE_PLAIN, "%s", "");
    terminal_line(STYLE_STRONG, "$ ipcprof explain");
    print_slowest_calls(model, NULL, EXPLAIN_DEFAULT_CALLS);
    model_destroy(model);
    return EXIT_OK;
}

static int export_profile(void)
{
    char *words[] = {"export", NULL};

    terminal_line(STYLE_PLAIN, "%s", "");
    terminal_line(STYLE_STRONG, "$ ipcprof export");
    fflush(stdout);
    return export_command.run(COUNT_OF(words) - 1, words);
}

static int run(int argc, char **argv)
{
    struct settings settings = {0};
    struct error error;

    command_parse(&demo_command, argc, argv, &settings);

    char *example = find_example(&error);

    if (!example)
        return command_fail(&error);

    bool done = record_example(example, trace_modes[settings.trace]) == EXIT_OK &&
                analyse() == EXIT_OK && export_profile() == EXIT_OK;

    if (done)
        command_say("'ipcprof view' opens this recording in the Firefox Profiler");
    free(example);
    return done ? EXIT_OK : EXIT_FAILED;
}

static const struct option options[] = {
    {.name = "trace",
     .type = OPTION_CHOICE,
     .offset = offsetof(struct settings, trace),
     .value = "auto|pt|soft|sample|off",
     .help = "what fills the windows, as for record"},
    {0},
};

const struct command demo_command = {
    .name = "demo",
    .topic = TOPIC_OTHER,
    .summary = "record and explain an example browser",
    .operands = "",
    .description =
        "Records a toy browser of three processes, prints the report and explains its\n"
        "slow calls. Leaves recording.ipcprof and profile.json.gz in the current folder.\n",
    .example = "ipcprof demo\n",
    .options = options,
    .run = run,
};
