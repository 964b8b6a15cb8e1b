#include "cli/command.h"
#include "cli/print.h"
#include "cli/terminal.h"
#include "collector/doctor/checks.h"

enum {
    NAME_WIDTH = 16,
    VERDICT_WIDTH = 13,
    TEXT_COLUMN = NAME_WIDTH + VERDICT_WIDTH,
};

struct settings {
    bool json;
};

static const struct {
    const char *name;
    enum style style;
} verdicts[] = {
    [VERDICT_OK] = {"ok", STYLE_GOOD},
    [VERDICT_LIMITED] = {"limited", STYLE_WARNING},
    [VERDICT_UNAVAILABLE] = {"unavailable", STYLE_WARNING},
    [VERDICT_BROKEN] = {"broken", STYLE_BAD},
};

extern const struct command doctor_command;

static void print_check(const struct check *check)
{
    terminal_print(STYLE_STRONG, "%-*s", NAME_WIDTH, check->name);
    terminal_print(verdicts[check->verdict].style, "%-*s", VERDICT_WIDTH,
                   verdicts[check->verdict].name);
    terminal_paragraph(STYLE_PLAIN, TEXT_COLUMN, check->text);
    if (!*check->fix)
        return;
    terminal_print(STYLE_FAINT, "%*s", TEXT_COLUMN, "fix: ");
    terminal_line(STYLE_NAME, "%s", check->fix);
}

static void write_checks(const struct check *checks, size_t count)
{
    struct json *json = print_json_open();

    json_begin_object(json);
    json_begin_array(json_key(json, "checks"));
    for (const struct check *check = checks; check < checks + count; check++) {
        json_begin_object(json);
        json_string(json_key(json, "name"), check->name);
        json_string(json_key(json, "status"), verdicts[check->verdict].name);
        json_string(json_key(json, "text"), check->text);
        json_string(json_key(json, "fix"), *check->fix ? check->fix : NULL);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    json_end_line(json);
    print_json_close(json);
}

static int run(int argc, char **argv)
{
    struct settings settings = {0};
    int status = EXIT_OK;

    command_parse(&doctor_command, argc, argv, &settings);

    const struct check checks[] = {check_markers(),       check_sampling(), check_blocked_stacks(),
                                   check_locked_memory(), check_clock(),    check_pt(),
                                   check_soft_tracing()};
    if (settings.json)
        write_checks(checks, COUNT_OF(checks));
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        if (!settings.json)
            print_check(&checks[i]);
        if (checks[i].verdict == VERDICT_BROKEN)
            status = EXIT_FAILED;
    }
    return status;
}

static const struct option options[] = {
    {"json", 0, OPTION_FLAG, offsetof(struct settings, json), NULL, "print the checks as JSON",
     NULL},
    {0},
};

const struct command doctor_command = {
    .name = "doctor",
    .topic = TOPIC_OTHER,
    .summary = "say what this machine can record, and how to get the rest",
    .operands = "",
    .description = "Tries each thing that recording relies on, and gives the command that fixes\n"
                   "what fails. Where there is Intel PT, it traces a known function and checks\n"
                   "the decode. It changes nothing, and exits with 1 only if something that\n"
                   "should work here is broken.\n",
    .example = "ipcprof doctor\n",
    .options = options,
    .run = run,
};
