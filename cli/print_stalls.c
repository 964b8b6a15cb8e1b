#include "cli/print_stalls.h"

#include <stdio.h>

#include "analysis/explain/stalls.h"
#include "analysis/model/timeline.h"
#include "cli/advice.h"
#include "cli/print.h"
#include "cli/print_path.h"
#include "cli/terminal.h"

enum {
    STALLS_SHOWN = 5,
    /* A narrower terminal would cut the culprits out of a table. */
    TABLE_WIDTH = 200,
    DURATION_WIDTH = 11,
};

static const struct window *call_of(const struct model *model, const struct stall *stall)
{
    return model_window(model, model_message(model, stall->message)->call);
}

static struct words duration_words(const struct window *call)
{
    return words_format("%s%s", window_is_whole(call) ? "" : "> ",
                        units_duration(call->end - call->start).text);
}

static void print_as_table(const struct model *model, const stall_list *stalls)
{
    static const struct table_column columns[] = {
        {"blocked", true}, {"thread", false}, {"call", false}, {"culprit", false}, {0},
    };
    struct table table = {.columns = columns};

    vec_each (stall, stalls) {
        const struct window *call = call_of(model, stall);

        table_add(&table, STYLE_STRONG, "%s", duration_words(call).text);
        table_add(&table, STYLE_PLAIN, "%s", words_thread_briefly(model, call->thread).text);
        table_add(&table, STYLE_NAME, "#%u %s", model_public_id(model, stall->message),
                  model_message_name(model, model_message(model, stall->message)));
        table_add(&table, STYLE_PLAIN, "%s", stall->text);
    }
    table_print(&table);
}

static void print_wrapped(const struct model *model, const struct stall *stall)
{
    const struct window *call = call_of(model, stall);
    struct words duration = duration_words(call);
    int padding = DURATION_WIDTH - (int)terminal_text_width(duration.text);

    terminal_print(STYLE_STRONG, "%*s%s  ", MAX(padding, 0), "", duration.text);
    terminal_print(STYLE_PLAIN, "%s in ", words_thread_briefly(model, call->thread).text);
    terminal_line(STYLE_NAME, "#%u %.100s", model_public_id(model, stall->message),
                  model_message_name(model, model_message(model, stall->message)));
    printf("%*s", DURATION_WIDTH + 2, "");
    terminal_paragraph(STYLE_PLAIN, DURATION_WIDTH + 2, stall->text);
}

void print_stalls(const struct model *model, const struct filter *filter, size_t rows)
{
    stall_list stalls = stalls_find(model, filter, rows ? MIN(rows, STALLS_SHOWN) : STALLS_SHOWN);

    if (!stalls.count)
        return;
    putchar('\n');
    terminal_line(STYLE_STRONG, "Worst stalls of main threads");
    if (terminal_width() >= TABLE_WIDTH) {
        print_as_table(model, &stalls);
    } else {
        vec_each (stall, &stalls)
            print_wrapped(model, stall);
    }

    char *command = advice_for_call("explain", model_public_id(model, stalls.items[0].message));

    terminal_line(STYLE_FAINT, "  for the whole story: %s", command);
    free(command);
    stalls_free(&stalls);
}

void print_stalls_json(struct json *json, const struct model *model, const struct filter *filter)
{
    stall_list stalls = stalls_find(model, filter, STALLS_SHOWN);

    json_begin_array(json);
    vec_each (stall, &stalls) {
        const struct message *message = model_message(model, stall->message);
        const struct window *call = call_of(model, stall);

        json_begin_object(json);
        json_int(json_key(json, "id"), model_public_id(model, stall->message));
        json_string(json_key(json, "name"), model_message_name(model, message));
        json_string(json_key(json, "kind"), message_kind_name(message->kind));
        print_thread_json(json, model, call->thread);
        json_int(json_key(json, "start_ns"), call->start);
        json_int(json_key(json, "duration_ns"), call->end - call->start);
        json_bool(json_key(json, "ended"), window_is_whole(call));
        json_int(json_key(json, "followed_ns"), stall->path.duration);
        json_string(json_key(json, "text"), stall->text);
        print_culprit_json(json, model, &stall->path);
        json_end_object(json);
    }
    json_end_array(json);
    stalls_free(&stalls);
}
