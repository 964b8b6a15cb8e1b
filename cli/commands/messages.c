#include <inttypes.h>
#include <stdio.h>

#include "analysis/model/timeline.h"
#include "analysis/model/words.h"
#include "cli/filter_options.h"
#include "cli/load.h"
#include "cli/print.h"
#include "cli/terminal.h"

struct settings {
    bool json;
    struct filter_options filter;
};

extern const struct command messages_command;

static const char *const phase_keys[PHASE_COUNT] = {
    [PHASE_SEND] = "send_ns",
    [PHASE_TRANSFER_START] = "transfer_start_ns",
    [PHASE_TRANSFER_END] = "transfer_end_ns",
    [PHASE_ARRIVE] = "arrive_ns",
    [PHASE_HANDLE] = "handle_ns",
    [PHASE_HANDLE_END] = "handle_end_ns",
};

static void write_end(struct json *json, const struct model *model, uint32_t thread, int64_t time)
{
    if (!thread) {
        json_null(json);
        return;
    }
    json_begin_object(json);
    print_thread_json(json, model, thread);
    json_time(json_key(json, "time_ns"), time);
    json_end_object(json);
}

static void write_phases(struct json *json, const struct message *message)
{
    json_begin_object(json_key(json, "phases"));
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        json_time(json_key(json, phase_keys[phase]), message->phases[phase]);
    json_end_object(json);
    json_begin_array(json_key(json, "inferred"));
    for (size_t phase = 0; phase < PHASE_COUNT; phase++) {
        if (message->inferred & 1u << phase)
            json_string(json, phase_keys[phase]);
    }
    json_end_array(json);
}

static void write_call(struct json *json, const struct model *model, const struct window *call)
{
    const struct catalog *catalog = model->catalog;

    json_begin_object(json);
    json_int(json_key(json, "tid"), catalog->threads.items[call->thread].tid);
    json_int(json_key(json, "start_ns"), call->start);
    json_time(json_key(json, "duration_ns"),
              window_is_whole(call) ? call->end - call->start : TIME_UNKNOWN);
    json_bool(json_key(json, "inferred"), call->flags & WINDOW_INFERRED);
    json_string(json_key(json, "site"),
                call->site ? catalog_text(catalog, catalog_leaf(catalog, call->site)->name) : NULL);
    json_end_object(json);
}

static void write_message(struct json *json, const struct model *model, uint32_t id)
{
    const struct message *message = model_message(model, id);
    const struct window *call = model_window(model, message->call);
    char channel[24];

    snprintf(channel, sizeof(channel), "%" PRIu64, message->channel);
    json_begin_object(json);
    json_int(json_key(json, "id"), model_public_id(model, id));
    json_string(json_key(json, "framework"), model->framework_names[message->framework]);
    json_string(json_key(json, "name"), model_message_name(model, message));
    json_string(json_key(json, "kind"), message_kind_name(message->kind));
    if (message->sender || message->bytes)
        json_int(json_key(json, "bytes"), message->bytes);
    else
        json_null(json_key(json, "bytes"));
    json_string(json_key(json, "channel"), channel);
    if (!model_has_trait(model, message, TRAIT_SIGNED_SEQNO))
        json_string(json_key(json, "seqno"),
                    words_format("%" PRIu64, (uint64_t)message->seqno).text);
    else
        json_int_string(json_key(json, "seqno"), message->seqno);
    print_id_json(json_key(json, "reply_to"),
                  message->kind == MESSAGE_REPLY ? model_public_id(model, message->partner) : 0);
    print_id_json(json_key(json, "parent"), model_public_id(model, message->parent));
    write_end(json_key(json, "sender"), model, message->sender, message_sent_at(message));
    write_end(json_key(json, "receiver"), model, message->receiver, message_received_at(message));
    write_phases(json, message);
    json_int(json_key(json, "status"), message->status);
    json_string(json_key(json, "peer"),
                message->peer ? catalog_text(model->catalog, message->peer) : NULL);
    json_bool(json_key(json, "ambiguous"),
              message->flags & (MESSAGE_AMBIGUOUS | MESSAGE_PAIRED_BY_ORDER));
    json_bool(json_key(json, "stretched"), model_is_stretched(model, message));
    if (message->call)
        write_call(json_key(json, "call"), model, call);
    else
        json_null(json_key(json, "call"));
    json_end_object(json);
    json_end_line(json);
}

static struct words describe_end(const struct model *model, uint32_t thread, uint32_t peer)
{
    if (!thread)
        return words_format("%s", peer ? catalog_text(model->catalog, peer) : "?");
    return words_format("%s[%d]", words_thread_briefly(model, thread).text,
                        model->catalog->threads.items[thread].tid);
}

static void print_message(const struct model *model, uint32_t id)
{
    const struct message *message = model_message(model, id);
    const struct window *call = model_window(model, message->call);
    int64_t duration = model_message_duration(model, message);

    terminal_print(STYLE_FAINT, "%8u ", model_public_id(model, id));
    terminal_print(STYLE_PLAIN, "%11.6fs  %-5s %8s%c %9u  ",
                   (double)message_first_seen(message) / (double)SECOND,
                   message_kind_name(message->kind),
                   duration == TIME_UNKNOWN ? "-" : units_duration(duration).text,
                   message->call && !window_is_whole(call) ? '+' : ' ', message->bytes);
    terminal_print(STYLE_NAME, "%s", model_message_name(model, message));
    terminal_print(
        STYLE_PLAIN, "  %s %s %s", describe_end(model, message->sender, message->peer).text,
        terminal_symbol("→", "->"), describe_end(model, message->receiver, message->peer).text);
    if (message->kind == MESSAGE_REPLY && message->partner)
        terminal_print(STYLE_FAINT, "  answers #%u", model_public_id(model, message->partner));
    else if (message->parent)
        terminal_print(STYLE_FAINT, "  caused by #%u", model_public_id(model, message->parent));
    if (message->status)
        terminal_print(STYLE_WARNING, "  status %d", message->status);
    if (model_is_stretched(model, message))
        terminal_print(STYLE_WARNING, "  stretched");
    putchar('\n');
}

static void list_messages(const struct model *model, const struct settings *settings)
{
    struct filter *filter = filter_options_apply(&settings->filter, model);
    struct json *json = settings->json ? print_json_open() : NULL;

    if (!json) {
        terminal_line(STYLE_FAINT, "%8s %12s  %-5s %8s  %9s  %s", "id", "time", "kind", "took",
                      "bytes", "message, sender and receiver");
    }
    for (uint32_t id = 0; (id = filter_next_message(model, filter, id)) &&
                          id < model_message_limit(model) && !ferror(stdout);) {
        if (json)
            write_message(json, model, id);
        else
            print_message(model, id);
    }
    if (json)
        print_json_close(json);
    print_caveats_as_warnings(model);
    filter_destroy(filter);
}

static int run(int argc, char **argv)
{
    struct settings settings = {0};
    struct operands operands = command_parse(&messages_command, argc, argv, &settings);

    filter_options_check(&messages_command, &settings.filter);

    struct model *model =
        load_model_for(load_path(operands, 0), LOAD_WITHOUT_TRACES, &settings.filter);
    int status = model ? EXIT_OK : EXIT_FAILED;

    if (model)
        list_messages(model, &settings);
    model_destroy(model);
    filter_options_free(&settings.filter);
    return status;
}

static const struct option options[] = {
    {"json", 0, OPTION_FLAG, offsetof(struct settings, json), NULL, "print one JSON object a line",
     NULL},
    FILTER_OPTIONS(struct settings, filter),
    {0},
};

const struct command messages_command = {
    .name = "messages",
    .topic = TOPIC_ANALYSE,
    .summary = "list every message with its sender and receiver",
    .operands = "[FILE]",
    .description = "Lists messages in the order of time. \"took\" is a call's round trip, and for\n"
                   "other messages the time from sending to receiving; a + marks a call whose\n"
                   "end was not seen. Give an id to 'ipcprof explain --call'.\n",
    .example = "ipcprof messages --name 'PWebGL::*' --min-duration 1ms\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
