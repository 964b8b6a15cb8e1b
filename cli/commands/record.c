#include <inttypes.h>
#include <unistd.h>

#include "cli/record_options.h"
#include "collector/control/server.h"
#include "collector/tracers/pt/pt_device.h"
#include "lib/base/threads.h"

#define ENTRY(symbol) extern const struct resolver symbol;
#include "resolvers.def"
#undef ENTRY
#define ENTRY(symbol) extern const struct tracer symbol;
#include "tracers.def"
#undef ENTRY
#define ENTRY(symbol) extern const struct engine symbol;
#include "engines.def"
#undef ENTRY

#define ENTRY(symbol) &(symbol),
static const struct resolver *const resolvers[] = {
#include "resolvers.def"
    NULL,
};
static const struct tracer *const tracers[] = {
#include "tracers.def"
    NULL,
};
static const struct engine *const engines[] = {
#include "engines.def"
    NULL,
};
#undef ENTRY

struct recording_run {
    struct record_plan plan;
    struct capture *capture;
    struct destination destination;
    struct control_server *control; /* NULL if the default socket could not be made */
};

static void warn(const char *text)
{
    command_say("%s", text);
}

static void on_trigger(void *sink, int64_t start, int64_t now)
{
    trigger_sink_fire(sink, start, now);
}

static bool open_control(struct recording_run *run, struct error *error)
{
    run->control = control_server_open(run->plan.control_url, capture_program(run->capture),
                                       run->capture, &run->destination, error);
    if (run->control)
        return true;
    if (run->plan.control_url || run->plan.capture.paused)
        return false;
    command_say("'ipcprof ctl' will not work: %s", error->text);
    return true;
}

/* The command's process is made first, while there is no other thread. */
static bool start(struct recording_run *run, int *status, struct error *error)
{
    struct capture_options *options = &run->plan.capture;

    options->resolvers = resolvers;
    options->tracers = tracers;
    options->engines = engines;
    options->warn = warn;
    options->on_trigger = on_trigger;
    options->context = &run->destination.trigger;
    run->capture = capture_create(options, status, error);
    memory_keep_reserve(LAUNCH_FAILED);
    if (!run->capture || !destination_open(&run->destination, &run->plan.destination, error) ||
        !open_control(run, error) || !threads_can_start(1, error))
        return false;
    if (options->command && options->trace_is_automatic && pt_device_present())
        command_say("this machine has Intel PT: --trace=pt shows every call inside windows");
    return capture_launch(run->capture, status, error);
}

static void summarise(const struct recording_run *run)
{
    const struct destination *destination = &run->destination;
    struct capture_totals totals = capture_totals(run->capture);

    if (destination->file.full) {
        command_say("%s", destination->file.why_full.text);
    } else if (memory_is_low()) {
        command_say(CAPTURE_OUT_OF_MEMORY);
    } else if (run->plan.triggers.count) {
        command_say("saved %u stretch%s around --trigger to %s", destination->trigger.stretches,
                    destination->trigger.stretches == 1 ? "" : "es", destination_name(destination));
    } else if (totals.lost_events) {
        command_say("%" PRIu64 " events were lost, as they came faster than they could be stored",
                    totals.lost_events);
    }
    if (isatty(STDERR_FILENO)) {
        command_say("recorded %" PRIu64 " events and %" PRIu64 " samples in %s (%s)", totals.events,
                    totals.samples, destination_name(destination),
                    units_size(destination_size(destination)).text);
    }
}

/* Returns false if the recording is nowhere. */
static bool summarise_remote(const struct destination_options *options,
                             const struct remote_totals *remote)
{
    if (remote->refused) {
        command_say("%s", remote->refusal.text);
    } else if (!remote->delivered_bytes) {
        command_say("nothing reached %s; start 'ipcprof collect --listen URL' there first",
                    options->remote.url);
    } else if (remote->dropped_events || remote->queued_bytes) {
        command_say("%" PRIu64 " events%s did not reach %s, as the link was slow or lost",
                    remote->dropped_events, remote->queued_bytes ? " and the recording's end" : "",
                    options->remote.url);
    }
    return options->path || remote->delivered_bytes;
}

static bool record(struct recording_run *run, struct error *error)
{
    capture_begin(run->capture, run->destination.sink);
    while (capture_step(run->capture)) {
        if (run->control)
            control_server_poll(run->control);
    }
    return capture_finish(run->capture, error);
}

static int run_record(int argc, char **argv)
{
    struct recording_run run = {0};
    struct error error;
    int status;

    record_plan_parse(&run.plan, argc, argv);

    bool started = start(&run, &status, &error);
    bool stored = started && record(&run, &error);

    if (run.control)
        control_server_close(run.control, stored ? NULL : &error);
    if (stored)
        summarise(&run);
    else
        command_fail(&error);

    /* The remote goes on delivering meanwhile. */
    int command_status = started ? capture_wait(run.capture) : status;
    struct remote_totals remote = destination_close(&run.destination);

    if (started && run.plan.destination.remote.url)
        stored &= summarise_remote(&run.plan.destination, &remote);
    if (run.capture)
        capture_destroy(run.capture);
    record_plan_free(&run.plan);
    return stored ? command_status : status;
}

const struct command record_command = {
    .name = "record",
    .topic = TOPIC_RECORD,
    .summary = "record the IPC of a command, or of a running process",
    .operands = "-- COMMAND...",
    .description =
        "Runs COMMAND with the agent preloaded, until it exits. Ctrl-C, --duration and\n"
        "'ipcprof ctl stop' finish the file and then end the command. An existing FILE\n"
        "becomes FILE.old. The exit status is the command's; 125 if recording failed,\n"
        "126 if the command cannot be run, and 127 if it is not found.\n"
        "\n"
        "With --pid and no COMMAND, records a running process and its descendants from\n"
        "outside: stacks and waits, but no messages. They run on, and the status is 0.\n",
    .example = "ipcprof record -- firefox-esr\n"
               "ipcprof record --pid 4120 --duration 5s\n"
               "ipcprof record --trigger '*>200ms' --max-size 100M -- ./server\n",
    .options = record_options,
    .max_operands = SIZE_MAX,
    .takes_command = true,
    .run = run_record,
};
