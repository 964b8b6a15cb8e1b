#include "analysis/model/filter.h"

#include <stdio.h>

#include "analysis/model/tables.h"
#include "lib/base/text.h"

/* Each table says by id what is chosen, and is NULL where all is. */
struct filter {
    const struct model *model;
    bool *names;
    size_t name_count;
    bool *processes;
    bool *threads;
    int64_t start;
    int64_t end;
    int64_t min_duration;
    bool chooses_all;
};

static bool any_matches(const char *const *patterns, const char *text)
{
    for (; *patterns; patterns++) {
        if (text_matches(*patterns, text))
            return true;
    }
    return false;
}

static bool any_is_number(const char *const *patterns, int32_t number)
{
    char digits[16];

    snprintf(digits, sizeof(digits), "%d", number);
    for (; *patterns; patterns++) {
        if (strcmp(*patterns, digits) == 0)
            return true;
    }
    return false;
}

static void choose_names(struct filter *filter, const char *const *patterns)
{
    const struct catalog *catalog = filter->model->catalog;

    filter->name_count = strtab_count(&catalog->strings);
    filter->names = memory_new(filter->name_count, sizeof(bool));
    for (uint32_t name = 0; name < filter->name_count; name++)
        filter->names[name] = any_matches(patterns, catalog_text(catalog, name));
}

/* With its scheme or without. */
static bool is_of_site(const char *const *patterns, const char *site)
{
    const char *host = strstr(site, "://");

    return *site &&
           (any_matches(patterns, site) || (host && any_matches(patterns, host + strlen("://"))));
}

static void choose_processes(struct filter *filter, const char *const *patterns)
{
    const struct catalog *catalog = filter->model->catalog;

    filter->processes = memory_new(catalog->processes.count, sizeof(bool));
    for (uint32_t id = 1; id < catalog->processes.count; id++) {
        const struct process *process = &catalog->processes.items[id];

        filter->processes[id] = any_is_number(patterns, process->pid) ||
                                any_matches(patterns, catalog_text(catalog, process->name)) ||
                                any_matches(patterns, model_process_name(filter->model, id)) ||
                                is_of_site(patterns, catalog_text(catalog, process->site));
    }
}

static void choose_threads(struct filter *filter, const char *const *patterns)
{
    const struct catalog *catalog = filter->model->catalog;

    filter->threads = memory_new(catalog->threads.count, sizeof(bool));
    for (uint32_t id = 1; id < catalog->threads.count; id++) {
        const struct thread *thread = &catalog->threads.items[id];

        filter->threads[id] = (!filter->processes || filter->processes[thread->process]) &&
                              (!patterns || any_is_number(patterns, thread->tid) ||
                               any_matches(patterns, model_thread_name(filter->model, id)));
    }
}

struct filter *filter_create(const struct model *model, const struct filter_rules *rules)
{
    struct filter *filter = memory_new(1, sizeof(*filter));

    filter->model = model;
    filter->start = rules->start;
    filter->end = rules->end == TIME_UNKNOWN ? INT64_MAX : rules->end;
    filter->min_duration = rules->min_duration;
    if (rules->names)
        choose_names(filter, rules->names);
    if (rules->processes)
        choose_processes(filter, rules->processes);
    if (rules->processes || rules->threads)
        choose_threads(filter, rules->threads);
    filter->chooses_all = !filter->names && !filter->threads && !filter->min_duration &&
                          filter->start == INT64_MIN && filter->end == INT64_MAX;
    return filter;
}

void filter_destroy(struct filter *filter)
{
    if (!filter)
        return;
    free(filter->names);
    free(filter->processes);
    free(filter->threads);
    free(filter);
}

bool filter_message(const struct filter *filter, const struct message *message)
{
    if (!filter || filter->chooses_all)
        return true;

    const struct model *model = filter->model;
    const struct message *partner = model_message(model, message->partner);
    bool name_chosen = filter_name(filter, message->name);

    if (message->kind == MESSAGE_REPLY && partner->call) {
        const struct message *reply = message;

        message = partner;
        partner = reply;
        name_chosen |= filter_name(filter, message->name);
    }

    const struct window *call = model_window(model, message->call);

    if (!name_chosen)
        return false;
    if (!filter_thread(filter, message->sender) && !filter_thread(filter, message->receiver) &&
        !(message->call &&
          (filter_thread(filter, call->thread) || filter_thread(filter, partner->sender))))
        return false;
    if (filter->min_duration && model_message_duration(model, message) < filter->min_duration)
        return false;
    if (filter->start == INT64_MIN && filter->end == INT64_MAX)
        return true;
    return message->call
               ? filter_time(filter, call->start, call->end)
               : filter_time(filter, message_first_seen(message), message_last_seen(message));
}

/* The first id from `id` on in an extent that meets the wanted one, or else `limit` or more. */
static size_t skip_extents(const struct extent *extents, size_t id, size_t limit,
                           struct extent wanted)
{
    for (; id < limit; id += EXTENT_ROWS - id % EXTENT_ROWS) {
        const struct extent *extent = &extents[id / EXTENT_ROWS];

        if (extent->start <= wanted.end && extent->end >= wanted.start &&
            extent->longest >= wanted.longest)
            break;
    }
    return id;
}

/* With a `least` of INT64_MIN, it need not be a call. */
static uint32_t next_chosen(const struct model *model, const struct filter *filter, size_t id,
                            int64_t least)
{
    const struct model_tables *tables = model->tables;
    size_t limit = model_call_limit(model);
    struct extent wanted = {.longest = least};

    filter_range(filter, &wanted.start, &wanted.end);
    while ((id = skip_extents(tables->message_extents.items, id + 1, limit, wanted)) < limit) {
        const struct message *message = tables_message(tables, (uint32_t)id);
        const struct window *call = tables_window(tables, message->call);

        tables_prefetch_messages(tables, id);
        if ((least == INT64_MIN || (message->call && call->end - call->start >= least)) &&
            filter_message(filter, message))
            return (uint32_t)id;
    }
    return 0;
}

uint32_t filter_next_message(const struct model *model, const struct filter *filter, uint32_t id)
{
    if (filter && !filter->chooses_all)
        return next_chosen(model, filter, id, INT64_MIN);
    tables_prefetch_messages(model->tables, id);
    return id + 1 < model->tables->messages.count + model->tables->unmarked.count ? id + 1 : 0;
}

uint32_t filter_next_call(const struct model *model, const struct filter *filter, uint32_t id,
                          int64_t least)
{
    return next_chosen(model, filter, id, MAX(least, 0));
}

uint32_t model_next_window(const struct model *model, uint32_t id, int64_t start, int64_t end)
{
    const struct model_tables *tables = model->tables;
    size_t at = id;

    while ((at = skip_extents(tables->window_extents.items, at + 1, tables->windows.count,
                              (struct extent){start, end, INT64_MIN})) < tables->windows.count &&
           tables->windows.items[at].start <= end) {
        __builtin_prefetch(&tables->windows.items[MIN(at + 3 * LOOK_AHEAD, tables->windows.count)]);
        if (tables->windows.items[at].end >= start)
            return (uint32_t)at;
    }
    return 0;
}

void filter_window_range(const struct model *model, const struct filter *filter, int64_t *start,
                         int64_t *end)
{
    filter_range(filter, start, end);
    if (*start == INT64_MIN && *end == INT64_MAX)
        return;
    for (uint32_t id = 0; (id = filter_next_message(model, filter, id));) {
        const struct message *message = model_message(model, id);

        *start = MIN(*start, message_first_seen(message));
        *end = MAX(*end, message_last_seen(message));
    }
}

bool filter_window(const struct filter *filter, const struct window *window)
{
    if (!filter)
        return true;
    if (window->message)
        return filter_message(filter, model_message(filter->model, window->message));
    return filter_name(filter, window->name) && filter_thread(filter, window->thread) &&
           filter_time(filter, window->start, window->end) &&
           filter_duration(filter, window->end - window->start);
}

bool filter_name(const struct filter *filter, uint32_t name)
{
    return !filter || !filter->names || (name < filter->name_count && filter->names[name]);
}

bool filter_thread(const struct filter *filter, uint32_t thread)
{
    return !filter || !filter->threads || filter->threads[thread];
}

bool filter_process(const struct filter *filter, uint32_t process)
{
    return !filter || !filter->processes || filter->processes[process];
}

bool filter_duration(const struct filter *filter, int64_t duration)
{
    return !filter || duration >= filter->min_duration;
}

int64_t filter_min_duration(const struct filter *filter)
{
    return filter ? filter->min_duration : 0;
}

bool filter_time(const struct filter *filter, int64_t start, int64_t end)
{
    return !filter || (start <= filter->end && end >= filter->start);
}

void filter_range(const struct filter *filter, int64_t *start, int64_t *end)
{
    *start = filter ? filter->start : INT64_MIN;
    *end = filter ? filter->end : INT64_MAX;
}
