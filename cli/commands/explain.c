#include <stdio.h>

#include "analysis/explain/explain.h"
#include "analysis/model/chain.h"
#include "analysis/model/timeline.h"
#include "cli/filter_options.h"
#include "cli/load.h"
#include "cli/print.h"
#include "cli/print_in_order.h"
#include "cli/print_path.h"

enum {
    NO_CALL = -1
};

struct settings {
    int64_t top;
    int64_t call;
    bool json;
    struct filter_options filter;
};

extern const struct command explain_command;

static void write_thread(struct json *json, const struct model *model, uint32_t thread)
{
    if (!thread) {
        json_null(json);
        return;
    }
    json_begin_object(json);
    print_thread_json(json, model, thread);
    json_end_object(json);
}

static void write_competitors(struct json *json, const struct model *model,
                              const competitor_list *competitors)
{
    json_begin_array(json);
    vec_each (competitor, competitors) {
        json_begin_object(json);
        json_string(json_key(json, "name"), catalog_text(model->catalog, competitor->name));
        print_id_json(json_key(json, "pid"),
                      model->catalog->processes.items[competitor->process].pid);
        json_int(json_key(json, "count"), competitor->count);
        json_int(json_key(json, "ns"), competitor->ns);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_code(struct json *json, const struct model *model,
                       const struct explanation *explanation)
{
    static const char *const states[] = {
        [THREAD_RUNNING] = "running",
        [THREAD_BLOCKED] = "blocked",
        [THREAD_PREEMPTED] = "preempted",
    };

    json_begin_array(json_key(json, "functions"));
    vec_each (function, &explanation->functions) {
        json_begin_object(json);
        json_string(json_key(json, "name"), catalog_text(model->catalog, function->name));
        json_int(json_key(json, "ns"), function->ns);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json_key(json, "spots"));
    vec_each (hot, &explanation->hot_stacks) {
        if (!hot->stack)
            continue;
        json_begin_object(json);
        json_string(json_key(json, "part"), part_name(hot->part));
        json_string(json_key(json, "state"), states[hot->state]);
        json_string(json_key(json, "syscall"), syscall_name(hot->syscall));
        json_int(json_key(json, "ns"), hot->ns);
        print_stack_json(json_key(json, "stack"), model, hot->stack);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_identity(struct json *json, const struct model *model, uint32_t id)
{
    const struct message *message = model_message(model, id);
    const struct window *call = model_window(model, message->call);

    json_int(json_key(json, "id"), model_public_id(model, id));
    json_string(json_key(json, "name"), model_message_name(model, message));
    json_string(json_key(json, "kind"), message_kind_name(message->kind));
    print_thread_json(json, model, message->call ? call->thread : message->sender);
    write_thread(json_key(json, "receiver"), model, model_responder(model, message));
    json_string(json_key(json, "peer"),
                message->peer ? catalog_text(model->catalog, message->peer) : NULL);
}

/* Fills the open object. */
static void write_explanation(struct json *json, const struct model *model,
                              const struct explanation *explanation)
{
    const struct window *call = model_window(model, explanation->call);

    write_identity(json, model, explanation->message);
    json_int(json_key(json, "start_ns"), explanation->start);
    json_int(json_key(json, "duration_ns"), explanation->duration);
    json_bool(json_key(json, "ended"), !explanation->call || window_is_whole(call));
    json_bool(json_key(json, "stretched"),
              model_is_stretched(model, model_message(model, explanation->message)));
    json_bool(json_key(json, "estimated"), explanation->is_estimated);
    json_string(json_key(json, "cause"), part_name(explanation->cause));
    json_string(json_key(json, "verdict"), explanation->verdict);
    print_path_json(json, model, &explanation->path);
    json_begin_object(json_key(json, "parts"));
    for (enum part part = 0; part < PART_COUNT; part++)
        json_int(json_key(json, part_name(part)), explanation->parts[part]);
    json_end_object(json);
    json_begin_array(json_key(json, "notes"));
    vec_each (caveat, &explanation->caveats)
        json_string(json, *caveat);
    json_end_array(json);
    print_stack_json(json_key(json, "stack"), model,
                     explanation->call ? model_call_stack(model, call) : 0);
    json_string(json_key(json, "site"),
                call->site
                    ? catalog_text(model->catalog, catalog_leaf(model->catalog, call->site)->name)
                    : NULL);
    write_code(json, model, explanation);
    write_competitors(json_key(json, "ahead"), model, &explanation->ahead);
    write_competitors(json_key(json, "reentered"), model, &explanation->reentered);
    json_begin_array(json_key(json, "nested"));
    vec_each (nested, &explanation->nested) {
        json_begin_object(json);
        write_explanation(json, model, nested->explanation);
        json_string(json_key(json, "within"), part_name(nested->part));
        json_int(json_key(json, "count"), nested->count);
        json_int(json_key(json, "waited_ns"), nested->ns);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_chain(struct json *json, const struct model *model, uint32_t message)
{
    hop_list hops = chain_find(model, message);

    json_begin_array(json);
    vec_each (hop, &hops) {
        json_begin_object(json);
        write_identity(json, model, hop->message);
        json_time(json_key(json, "start_ns"),
                  message_first_seen(model_message(model, hop->message)));
        json_time(json_key(json, "latency_ns"), hop->latency);
        json_time(json_key(json, "handled_ns"), hop->handled);
        json_end_object(json);
    }
    json_end_array(json);
    vec_free(&hops);
}

struct listing {
    const struct model *model;
    struct explainer *explainer;
    uint32_t first;
};

static void write_call(void *context, uint32_t call)
{
    const struct listing *listing = context;
    struct explanation *explanation = explain_message(listing->explainer, call);
    struct json json;

    if (call != listing->first)
        putchar(',');
    json_init(&json, json_write_to_stream, stdout);
    json_begin_object(&json);
    write_explanation(&json, listing->model, explanation);
    json_end_object(&json);
    json_flush(&json);
    explanation_destroy(explanation);
}

static void write_calls(const struct model *model, const u32_vec *calls, bool with_chain)
{
    struct listing listing = {model, explainer_create(model), calls->count ? calls->items[0] : 0};
    struct json *json = print_json_open();

    json_begin_object(json);
    json_begin_array(json_key(json, "calls"));
    json_flush(json);
    print_in_order(calls, write_call, &listing);
    json_end_array(json);
    if (with_chain)
        write_chain(json_key(json, "chain"), model, calls->items[0]);
    print_caveats_json(json, model);
    json_end_object(json);
    json_end_line(json);
    print_json_close(json);
    explainer_destroy(listing.explainer);
}

static int explain_one(const struct model *model, const struct settings *settings)
{
    uint32_t id = (uint32_t)settings->call;

    if (!filter_options_check_call(model, settings->call))
        return EXIT_FAILED;
    if (settings->json) {
        write_calls(model, &(u32_vec){&id, 1, 1}, true);
    } else {
        print_message_story(model, id);
        print_caveats(model);
    }
    return EXIT_OK;
}

static int explain_slowest(const struct model *model, const struct settings *settings)
{
    struct filter *filter = filter_options_apply(&settings->filter, model);

    if (settings->json) {
        u32_vec calls = explain_slowest_calls(model, filter, (size_t)settings->top);

        write_calls(model, &calls, false);
        vec_free(&calls);
    } else {
        print_slowest_calls(model, filter, (size_t)settings->top);
        print_caveats(model);
    }
    filter_destroy(filter);
    return EXIT_OK;
}

static int run(int argc, char **argv)
{
    struct settings settings = {.top = EXPLAIN_DEFAULT_CALLS, .call = NO_CALL};
    struct operands operands = command_parse(&explain_command, argc, argv, &settings);

    filter_options_check(&explain_command, &settings.filter);

    const char *path = load_path(operands, 0);
    struct model *model = settings.call == NO_CALL
                              ? load_model_for(path, LOAD_WITH_TRACES, &settings.filter)
                              : load_model(path, LOAD_WITH_TRACES);
    int status = EXIT_FAILED;

    if (model)
        status = (settings.call == NO_CALL ? explain_slowest : explain_one)(model, &settings);
    model_destroy(model);
    filter_options_free(&settings.filter);
    return status;
}

static const struct option options[] = {
    {"top", 0, OPTION_NUMBER, offsetof(struct settings, top), "N",
     "how many of the slowest calls (5); 0 for all", NULL},
    {"call", 0, OPTION_ID, offsetof(struct settings, call), "ID",
     "this message, of any kind, and the chain that led to it", NULL},
    {"json", 0, OPTION_FLAG, offsetof(struct settings, json), NULL, "print JSON", NULL},
    FILTER_OPTIONS(struct settings, filter),
    {0},
};

const struct command explain_command = {
    .name = "explain",
    .topic = TOPIC_ANALYSE,
    .summary = "trace the slowest calls to their causes",
    .operands = "[FILE]",
    .description =
        "Names the culprit of each of the slowest calls: the thread and the function that\n"
        "it was waiting for, through any number of messages, locks and processes. Below\n"
        "that, it splits the call into its stages: in transit, queued behind other work,\n"
        "in the handler (running, blocked or without a CPU), or in nested calls.\n",
    .example = "ipcprof explain --top 3\nipcprof explain --call 17\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
