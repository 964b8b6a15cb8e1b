#include <inttypes.h>
#include <stdio.h>

#include "cli/command.h"
#include "collector/capture/capture.h"
#include "collector/store/file_sink.h"

#define ENTRY(symbol) extern const struct capture_resolver symbol;
#include "capture_resolvers.def"
#undef ENTRY
#define ENTRY(symbol) extern const struct tracer symbol;
#include "tracers.def"
#undef ENTRY

#define ENTRY(symbol) &(symbol),
static const struct capture_resolver *const resolvers[] = {
#include "capture_resolvers.def"
    NULL,
};
static const struct tracer *const tracers[] = {
#include "tracers.def"
    NULL,
};
#undef ENTRY

struct settings {
    const char *output;
    int trace;
    text_list trace_only;
    int64_t trace_min;
    bool trace_gate;
    int64_t duration;
    uint64_t max_size;
    int on_full;
    bool paused;
};

#define FIELD(name) offsetof(struct settings, name)
static const struct option options[] = {
    {"output", 'o', OPTION_TEXT, FIELD(output), "FILE", "where to write (" DEFAULT_RECORDING ")",
     NULL},
    {"trace", 0, OPTION_CHOICE, FIELD(trace), "auto|pt|soft|sample|off", "what fills windows",
     NULL},
    {"trace-only", 0, OPTION_TEXTS, FIELD(trace_only), "PATTERN", "trace only these windows", NULL},
    {"trace-min", 0, OPTION_DURATION, FIELD(trace_min), "TIME", "only windows this long", NULL},
    {"trace-gate", 0, OPTION_FLAG, FIELD(trace_gate), NULL, "gate", NULL},
    {"duration", 0, OPTION_DURATION, FIELD(duration), "TIME", "stop after", NULL},
    {"max-size", 0, OPTION_SIZE, FIELD(max_size), "SIZE", "limit", NULL},
    {"on-full", 0, OPTION_CHOICE, FIELD(on_full), "stop|wrap", "at the limit", NULL},
    {"paused", 0, OPTION_FLAG, FIELD(paused), NULL, "start paused", NULL},
    {0},
};

extern const struct command record_command;

static void warn(const char *text)
{
    command_say("%s", text);
}

static int run(int argc, char **argv)
{
    static const enum trace_mode modes[] = {TRACE_SAMPLE, TRACE_PT, TRACE_SOFT, TRACE_SAMPLE,
                                            TRACE_OFF};
    static const char *const none[] = {NULL};
    struct settings settings = {.output = DEFAULT_RECORDING, .max_size = GIB};
    struct operands command = command_parse(&record_command, argc, argv, &settings);
    struct capture_options capture_options = {
        .command = command.items,
        .trace = {modes[settings.trace],
                  settings.trace_only.count ? settings.trace_only.items : none, settings.trace_min,
                  settings.trace_gate},
        .trace_is_optional = settings.trace == 0,
        .duration = settings.duration,
        .paused = settings.paused,
        .resolvers = resolvers,
        .tracers = tracers,
        .warn = warn,
    };
    struct file_sink file;
    struct error error;
    int status = LAUNCH_FAILED;
    struct capture *capture = NULL;
    bool ok = file_sink_open(&file, settings.output, settings.max_size,
                             (enum on_full)settings.on_full, &error) &&
              (capture = capture_create(&capture_options, &status, &error)) &&
              capture_launch(capture, &status, &error) && file_sink_start(&file, &error);

    if (ok) {
        capture_begin(capture, &file.sink);
        while (capture_step(capture))
            continue;
        ok = capture_finish(capture, &error);
        status = capture_wait(capture);
        if (!ok)
            status = LAUNCH_FAILED;
    }
    if (!ok)
        command_fail(&error);
    if (capture)
        capture_destroy(capture);
    file_sink_close(&file);
    vec_free(&settings.trace_only);
    return status;
}

const struct command record_command = {
    .name = "record",
    .topic = TOPIC_RECORD,
    .summary = "run a command and record the IPC of it and its descendants",
    .operands = "-- COMMAND...",
    .description = "Runs COMMAND and records it.\n",
    .example = "ipcprof record -- firefox-esr\n",
    .options = options,
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .takes_command = true,
    .run = run,
};
