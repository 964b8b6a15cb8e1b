/* What the outputs share: caveats and the JSON writer. */
#include "cli/print.h"

#include <stdio.h>

#include "analysis/model/words.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "lib/base/text.h"

/* A text lists so many caveats of a kind and counts the rest; JSON has them all. */
enum {
    CAVEATS_OF_A_KIND = 5
};

static void show_caveats(const caveat_list *caveats, void (*show)(enum style, const char *))
{
    for (size_t first = 0, end = 0; first < caveats->count; first = end) {
        enum caveat_kind kind = caveats->items[first].kind;
        enum style style = kind <= CAVEAT_STRETCHED ? STYLE_WARNING : STYLE_PLAIN;

        for (; end < caveats->count && caveats->items[end].kind == kind; end++) {
            if (end - first < CAVEATS_OF_A_KIND)
                show(style, caveats->items[end].text);
        }
        if (end - first > CAVEATS_OF_A_KIND) {
            show(style, words_format("and %zu more like these, which 'ipcprof report --json' lists",
                                     end - first - CAVEATS_OF_A_KIND)
                            .text);
        }
    }
}

static void show_as_item(enum style style, const char *text)
{
    fputs("  - ", stdout);
    terminal_paragraph(style, 4, text);
}

static void show_as_warning(enum style style, const char *text)
{
    (void)style;
    command_say("%s", text);
}

void print_caveats(const struct model *model)
{
    caveat_list caveats = caveats_collect(model);

    print_caveat_list(&caveats, "Lost or unseen");
    caveats_free(&caveats);
}

void print_caveat_list(const caveat_list *caveats, const char *heading)
{
    if (caveats->count) {
        putchar('\n');
        terminal_line(STYLE_STRONG, "%s", heading);
    }
    show_caveats(caveats, show_as_item);
}

void print_caveats_as_warnings(const struct model *model)
{
    caveat_list caveats = caveats_collect(model);

    fflush(stdout);
    show_caveats(&caveats, show_as_warning);
    caveats_free(&caveats);
}

static void write_unseen(struct json *json, const struct model *model, const unseen_list *list)
{
    json_begin_array(json);
    vec_each (unseen, list) {
        json_begin_object(json);
        print_id_json(json_key(json, "pid"), model->catalog->processes.items[unseen->process].pid);
        json_string(json_key(json, "process"), model_process_name(model, unseen->process));
        json_int(json_key(json, "writes"), (int64_t)unseen->amount.writes);
        json_int(json_key(json, "bytes"), (int64_t)unseen->amount.bytes);
        json_end_object(json);
    }
    json_end_array(json);
}

void print_caveats_json(struct json *json, const struct model *model)
{
    caveat_list caveats = caveats_collect(model);

    json_bool(json_key(json, "complete"),
              model->recording->complete && !recording_has_changed(model->recording));
    json_int(json_key(json, "lost_events"), (int64_t)model_lost_events(model));
    json_begin_array(json_key(json, "caveats"));
    vec_each (caveat, &caveats) {
        json_begin_object(json);
        json_string(json_key(json, "kind"), caveat_kind_name(caveat->kind));
        json_string(json_key(json, "text"), caveat->text);
        json_int(json_key(json, "count"), (int64_t)MIN(caveat->count, INT64_MAX));
        print_id_json(json_key(json, "pid"), model->catalog->processes.items[caveat->process].pid);
        json_time(json_key(json, "start_ns"), caveat->start);
        json_time(json_key(json, "end_ns"), caveat->end);
        if (caveat->kind == CAVEAT_UNSEEN_IPC)
            write_unseen(json_key(json, "processes"), model, &caveat->processes);
        json_end_object(json);
    }
    json_end_array(json);
    caveats_free(&caveats);
}

void print_latency_json(struct json *json, const struct model *model, struct latency *latency)
{
    json_int(json_key(json, "count"), (int64_t)latency->values.count);
    json_int(json_key(json, "total_ns"), latency->total);
    json_int(json_key(json, "p50_ns"), latency_percentile(latency, 50));
    json_int(json_key(json, "p99_ns"), latency_percentile(latency, 99));
    json_int(json_key(json, "max_ns"), latency->max);
    json_int(json_key(json, "slowest"), model_public_id(model, latency->slowest));
}

void print_id_json(struct json *json, int64_t id)
{
    if (id)
        json_int(json, id);
    else
        json_null(json);
}

void print_thread_json(struct json *json, const struct model *model, uint32_t thread)
{
    const struct catalog *catalog = model->catalog;
    const struct process *process = catalog_process_of(catalog, thread);

    print_id_json(json_key(json, "pid"), process->pid);
    print_id_json(json_key(json, "tid"), catalog->threads.items[thread].tid);
    json_string(json_key(json, "process"),
                process->name ? catalog_text(catalog, process->name) : NULL);
    json_string(json_key(json, "role"),
                process->role ? catalog_text(catalog, process->role) : NULL);
    json_string(json_key(json, "thread"), thread ? model_thread_name(model, thread) : NULL);
}

struct json *print_json_open(void)
{
    struct json *json = memory_new(1, sizeof(*json));

    json_init(json, json_write_to_stream, stdout);
    return json;
}

void print_json_close(struct json *json)
{
    json_flush(json);
    free(json);
}
