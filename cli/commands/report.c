#include "analysis/findings/findings.h"
#include "analysis/model/latency.h"
#include "analysis/model/words.h"
#include "cli/filter_options.h"
#include "cli/load.h"
#include "cli/print.h"
#include "cli/print_sites.h"
#include "cli/print_stalls.h"

struct settings {
    int64_t top;
    bool json;
    struct filter_options filter;
};

extern const struct command report_command;

static void write_latencies(struct json *json, const struct model *model, latency_list *list)
{
    json_begin_array(json);
    vec_each (latency, list) {
        const struct message *slowest = model_message(model, latency->slowest);

        json_begin_object(json);
        json_string(json_key(json, "name"), model_message_name(model, slowest));
        print_latency_json(json, model, latency);
        if (!slowest->call)
            json_string(json_key(json, "until"), latency->until_arrival ? "arrive" : "handle");
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_pids(struct json *json, const struct model *model, const struct finding *finding)
{
    struct map seen = {0};

    json_begin_array(json);
    vec_each (witness, &finding->witnesses) {
        int32_t pid = catalog_process_of(model->catalog, witness->thread)->pid;

        if (!map_get(&seen, (uint32_t)pid, 0))
            json_int(json, pid);
        map_put(&seen, (uint32_t)pid, 0, 1);
    }
    json_end_array(json);
    map_free(&seen);
}

static void write_finding(struct json *json, const struct model *model,
                          const struct finding *finding)
{
    json_begin_object(json);
    json_string(json_key(json, "kind"), finding_kind_name(finding->kind));
    json_begin_array(json_key(json, "names"));
    vec_each (id, &finding->messages)
        json_string(json, model_message_name(model, model_message(model, *id)));
    json_end_array(json);
    write_pids(json_key(json, "pids"), model, finding);
    json_string(json_key(json, "text"), finding->text);
    json_string(json_key(json, "state"), finding->state);
    json_int(json_key(json, "count"), (int64_t)finding->count);
    json_int(json_key(json, "start_ns"), finding->start);
    json_int(json_key(json, "duration_ns"), finding->duration);
    json_begin_array(json_key(json, "ids"));
    vec_each (id, &finding->messages)
        json_int(json, model_public_id(model, *id));
    json_end_array(json);
    json_begin_array(json_key(json, "threads"));
    vec_each (witness, &finding->witnesses) {
        json_begin_object(json);
        json_string(json_key(json, "side"), witness->role);
        print_thread_json(json, model, witness->thread);
        json_string(json_key(json, "syscall"), syscall_name(witness->syscall));
        print_stack_json(json_key(json, "stack"), model, witness->stack);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_processes(struct json *json, const struct model *model)
{
    const struct catalog *catalog = model->catalog;

    json_begin_array(json);
    for (size_t id = 1; id < catalog->processes.count; id++) {
        const struct process *process = &catalog->processes.items[id];

        json_begin_object(json);
        json_int(json_key(json, "pid"), process->pid);
        json_string(json_key(json, "name"), catalog_text(catalog, process->name));
        json_string(json_key(json, "role"),
                    process->role ? catalog_text(catalog, process->role) : NULL);
        json_string(json_key(json, "site"),
                    process->site ? catalog_text(catalog, process->site) : NULL);
        json_bool(json_key(json, "agent"), process->flags & PROCESS_HAS_AGENT);
        json_time(json_key(json, "start_ns"), process->start);
        json_time(json_key(json, "end_ns"), process->end);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_report(const struct model *model, const struct filter *filter)
{
    const struct recording *recording = model->recording;
    struct latencies latencies = latencies_collect(model, filter);
    finding_list findings = findings_collect(model, filter);
    struct json *json = print_json_open();

    json_begin_object(json);
    json_string(json_key(json, "program"), recording->info.program);
    json_string(json_key(json, "architecture"), recording->info.architecture);
    json_int_string(json_key(json, "start_monotonic_ns"), recording->info.start_monotonic);
    json_int(json_key(json, "duration_ns"), recording->end);
    json_string(json_key(json, "trace"), trace_mode_name(recording->info.trace));
    json_int(json_key(json, "events"), (int64_t)recording->emitted_count);
    json_int(json_key(json, "messages"), (int64_t)latencies.messages);
    json_int(json_key(json, "paired"), (int64_t)latencies.paired);
    print_caveats_json(json, model);
    print_stalls_json(json_key(json, "stalls"), model, filter);
    write_latencies(json_key(json, "sync"), model, &latencies.sync);
    write_latencies(json_key(json, "waits"), model, &latencies.waits);
    write_latencies(json_key(json, "async"), model, &latencies.async);
    print_sites_json(json_key(json, "sites"), model, filter);
    json_begin_array(json_key(json, "findings"));
    vec_each (finding, &findings)
        write_finding(json, model, finding);
    json_end_array(json);
    write_processes(json_key(json, "processes"), model);
    json_end_object(json);
    json_end_line(json);
    print_json_close(json);
    findings_free(&findings);
    latencies_free(&latencies);
}

static int run(int argc, char **argv)
{
    struct settings settings = {.top = REPORT_DEFAULT_ROWS};
    struct operands operands = command_parse(&report_command, argc, argv, &settings);

    filter_options_check(&report_command, &settings.filter);

    struct model *model =
        load_model_for(load_path(operands, 0), LOAD_WITHOUT_TRACES, &settings.filter);
    int status = model ? EXIT_OK : EXIT_FAILED;

    if (model) {
        struct filter *filter = filter_options_apply(&settings.filter, model);

        if (settings.json)
            write_report(model, filter);
        else
            print_report(model, filter, (size_t)settings.top);
        filter_destroy(filter);
    }
    model_destroy(model);
    filter_options_free(&settings.filter);
    return status;
}

static const struct option options[] = {
    {"top", 0, OPTION_NUMBER, offsetof(struct settings, top), "N",
     "rows in each table (8); 0 for all", NULL},
    {"json", 0, OPTION_FLAG, offsetof(struct settings, json), NULL, "print all of it as JSON",
     NULL},
    FILTER_OPTIONS(struct settings, filter),
    {0},
};

const struct command report_command = {
    .name = "report",
    .topic = TOPIC_ANALYSE,
    .summary = "name the worst stalls, rank the IPC and list hangs",
    .operands = "[FILE]",
    .description =
        "Opens with the worst stalls of main threads, and the culprit of each. Then ranks\n"
        "sync calls by the time that they blocked and async messages by their latency.\n"
        "Lists unanswered calls, deadlocks, backlogs and chatty loops, and what the\n"
        "recording lost or could not see.\n",
    .example = "ipcprof report --process content --range 2s..5s\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
