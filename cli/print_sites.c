#include "cli/print_sites.h"

#include <stdio.h>

#include "analysis/model/sites.h"
#include "analysis/model/words.h"
#include "cli/terminal.h"

/* The script that made the call, or else whatever did. */
static struct words caller_of(const struct model *model, const struct message *message)
{
    uint32_t site = model_window(model, message->call)->site;
    uint32_t script = stack_find_script(model->catalog, site);

    return words_format("%s%s", site ? " from " : "",
                        site ? words_function(model, script ? script : site).text : "");
}

void print_sites(const struct model *model, const struct filter *filter, size_t rows)
{
    static const struct table_column columns[] = {
        {"site", false}, {"count", true}, {"total", true}, {"max", true}, {"slowest", false}, {0},
    };
    site_calls_list sites = sites_collect(model, filter);
    size_t shown = rows ? MIN(rows, sites.count) : sites.count;
    struct table table = {.columns = columns};

    for (size_t i = 0; i < shown; i++) {
        const struct site_calls *calls = &sites.items[i];
        const struct message *slowest = model_message(model, calls->slowest);

        table_add(&table, STYLE_NAME, "%s", catalog_text(model->catalog, calls->site));
        table_add(&table, STYLE_PLAIN, "%s", words_number(calls->count).text);
        table_add(&table, STYLE_STRONG, "%s", units_duration(calls->total).text);
        table_add(&table, STYLE_PLAIN, "%s", units_duration(calls->max).text);
        table_add(&table, STYLE_FAINT, "#%u %s%s", model_public_id(model, calls->slowest),
                  model_message_name(model, slowest), caller_of(model, slowest).text);
    }
    if (shown) {
        putchar('\n');
        terminal_line(STYLE_STRONG, "Sync calls, by site");
        table_print(&table);
    } else if (sites_were_left_out(model)) {
        putchar('\n');
        terminal_paragraph(STYLE_FAINT, 0,
                           "To see which site and script made each call, record with --js. That "
                           "stores their URLs.");
    }
    if (shown < sites.count)
        terminal_line(STYLE_FAINT, "  and %zu more; --top 0 lists all", sites.count - shown);
    vec_free(&sites);
}

void print_sites_json(struct json *json, const struct model *model, const struct filter *filter)
{
    site_calls_list sites = sites_collect(model, filter);

    json_begin_array(json);
    vec_each (calls, &sites) {
        json_begin_object(json);
        json_string(json_key(json, "site"), catalog_text(model->catalog, calls->site));
        json_int(json_key(json, "count"), (int64_t)calls->count);
        json_int(json_key(json, "total_ns"), calls->total);
        json_int(json_key(json, "max_ns"), calls->max);
        json_int(json_key(json, "slowest"), model_public_id(model, calls->slowest));
        json_end_object(json);
    }
    json_end_array(json);
    vec_free(&sites);
}
