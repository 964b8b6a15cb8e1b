#include "cli/record_options.h"

#include "collector/control/endpoint.h"

enum trace_choice {
    CHOICE_AUTO,
    CHOICE_PT,
    CHOICE_SOFT,
    CHOICE_SAMPLE,
    CHOICE_OFF,
};

struct settings {
    const char *output;
    int64_t pid;
    int trace;
    text_list trace_only;
    int64_t trace_min;
    bool trace_gate;
    bool js;
    int64_t duration;
    uint64_t max_size;
    int on_full;
    text_list triggers;
    bool paused;
    const char *control;
    const char *send;
    uint64_t send_buffer;
};

#define FIELD(name) offsetof(struct settings, name)
const struct option record_options[] = {
    {"output", 'o', OPTION_TEXT, FIELD(output), "FILE", "where to write (" DEFAULT_RECORDING ")",
     NULL},
    {"pid", 'p', OPTION_NUMBER, FIELD(pid), "PID", "record a running process, and leave it running",
     NULL},
    {"trace", 0, OPTION_CHOICE, FIELD(trace), "auto|pt|soft|sample|off",
     "what fills windows (auto: samples if allowed)", NULL},
    {"trace-only", 0, OPTION_TEXTS, FIELD(trace_only), "PATTERN",
     "trace only the windows with a matching name", NULL},
    {"trace-min", 0, OPTION_DURATION, FIELD(trace_min), "TIME",
     "keep only the traces of windows this long", NULL},
    {"trace-gate", 0, OPTION_FLAG, FIELD(trace_gate), NULL,
     "run PT only inside windows; not in a sandbox", NULL},
    {"js", 0, OPTION_FLAG, FIELD(js), NULL, "also store scripts' stacks and sites, with URLs",
     NULL},
    {"duration", 0, OPTION_DURATION, FIELD(duration), "TIME",
     "then finish the file and end the command", NULL},
    {"max-size", 0, OPTION_SIZE, FIELD(max_size), "SIZE", "the most disk to use (1G)", NULL},
    {"on-full", 0, OPTION_CHOICE, FIELD(on_full), "stop|wrap",
     "at that size, stop or overwrite the oldest (stop)", NULL},
    {"trigger", 0, OPTION_TEXTS, FIELD(triggers), "'PATTERN>TIME'",
     "keep only the seconds around such calls", NULL},
    {"paused", 0, OPTION_FLAG, FIELD(paused), NULL, "record nothing until 'ipcprof ctl resume'",
     NULL},
    {"control", 0, OPTION_TEXT, FIELD(control), "URL", "an ipc:// socket for 'ipcprof ctl'", NULL},
    {"send", 0, OPTION_TEXT, FIELD(send), "URL", "stream to 'ipcprof collect'; no file unless -o",
     NULL},
    {"send-buffer", 0, OPTION_SIZE, FIELD(send_buffer), "SIZE",
     "what to hold while the link is slow (64M)", NULL},
    {0},
};

#define MISUSE(...) exit(command_usage_error(&record_command, __VA_ARGS__))

static void check_target(const struct settings *settings, size_t operands)
{
    if (settings->pid < 0 && !operands)
        MISUSE("record needs -- COMMAND..., or --pid PID");
    if (settings->pid < 0)
        return;
    if (operands)
        MISUSE("give either --pid or a command, not both");
    if (!settings->pid || settings->pid > INT32_MAX)
        MISUSE("--pid takes the number of a process; find it with 'pgrep -a NAME'");
    if (settings->trace != CHOICE_AUTO && settings->trace != CHOICE_SAMPLE)
        MISUSE("with --pid, --trace is auto or sample: the rest need the agent, and so a command");
    if (settings->triggers.count)
        MISUSE("--trigger needs the agent, and so a command; with --pid, use --on-full=wrap");
}

static void check(const struct settings *settings)
{
    bool exact = settings->trace == CHOICE_PT || settings->trace == CHOICE_SOFT;

    if (!exact && (settings->trace_only.count || settings->trace_min))
        MISUSE("--trace-only and --trace-min need --trace=pt or --trace=soft");
    if (settings->trace_gate && settings->trace != CHOICE_PT)
        MISUSE("--trace-gate needs --trace=pt");
    if (settings->duration == 0)
        MISUSE("--duration must be more than 0");
    if (settings->max_size < FILE_SINK_MIN_LIMIT || settings->send_buffer < FILE_SINK_MIN_LIMIT)
        MISUSE("--max-size and --send-buffer must be at least %dK", FILE_SINK_MIN_LIMIT / 1024);
    if (settings->output && strcmp(settings->output, "-") == 0)
        MISUSE("standard output is the command's; give -o a file or a named pipe");
    if (settings->control && !url_is_ipc(settings->control))
        MISUSE("--control takes a URL like ipc:///tmp/control, as no other kind can be kept to one "
               "user");
}

static struct trigger parse_trigger(const char *text)
{
    const char *sign = strrchr(text, '>');
    struct trigger trigger;

    if (!sign || !units_parse_duration(sign + 1, &trigger.duration))
        MISUSE("--trigger takes a pattern and a time, quoted, such as '*Flush*>50ms', not '%s'",
               text);

    int size = (int)(sign - text);

    while (size && text[size - 1] == ' ')
        size--;
    trigger.pattern = memory_format("%.*s", size ? size : 1, size ? text : "*");
    return trigger;
}

void record_plan_parse(struct record_plan *plan, int argc, char **argv)
{
    static const enum trace_mode modes[] = {
        [CHOICE_AUTO] = TRACE_SAMPLE,   [CHOICE_PT] = TRACE_PT,   [CHOICE_SOFT] = TRACE_SOFT,
        [CHOICE_SAMPLE] = TRACE_SAMPLE, [CHOICE_OFF] = TRACE_OFF,
    };
    struct settings settings = {
        .pid = -1, .duration = -1, .max_size = GIB, .send_buffer = 64 * MIB};
    struct operands command = command_parse(&record_command, argc, argv, &settings);

    check_target(&settings, command.count);
    check(&settings);
    *plan =
        (struct record_plan){.control_url = settings.control, .trace_only = settings.trace_only};
    plan->destination = (struct destination_options){
        .path = settings.output || settings.send ? settings.output : DEFAULT_RECORDING,
        .remote = {settings.send, settings.send_buffer, settings.max_size,
                   (enum on_full)settings.on_full},
        .longest_trigger = -1,
    };
    vec_each (text, &settings.triggers) {
        vec_push(&plan->triggers, parse_trigger(*text));
        plan->destination.longest_trigger =
            MAX(plan->destination.longest_trigger, vec_last(&plan->triggers)->duration);
    }
    vec_free(&settings.triggers);
    vec_push(&plan->trace_only, NULL);
    plan->capture = (struct capture_options){
        .command = command.count ? command.items : NULL,
        .pid = (pid_t)MAX(settings.pid, 0),
        .trace = {modes[settings.trace], plan->trace_only.items, settings.trace_min,
                  settings.trace_gate},
        .trace_is_automatic = settings.trace == CHOICE_AUTO,
        .duration = MAX(settings.duration, 0),
        .paused = settings.paused,
        .with_scripts = settings.js,
        .triggers = plan->triggers.items,
        .trigger_count = plan->triggers.count,
    };
}

void record_plan_free(struct record_plan *plan)
{
    vec_each (trigger, &plan->triggers)
        free((char *)trigger->pattern);
    vec_free(&plan->triggers);
    vec_free(&plan->trace_only);
}
