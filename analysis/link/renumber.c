/* Ends linking: drops what was merged away, and numbers messages and windows in the order of time.
 * They mostly are in that order already, and then nothing is written. */
#include "analysis/link/linker.h"

/* The ids that one table's rows are to have. */
struct numbering {
    const void *items;
    size_t item_size;
    int64_t (*time_of)(const void *item);

    int64_t latest;
    bool is_unsorted;
    bool has_changed; /* until then, every row keeps its id, and these two are empty */
    u32_vec kept;     /* old ids, in the new order */
    u32_vec new_ids;  /* by the old; 0 for a row that is dropped */
};

static int64_t message_time(const void *item)
{
    return message_first_seen(item);
}

static int64_t window_time(const void *item)
{
    return ((const struct window *)item)->start;
}

static int64_t time_at(const struct numbering *numbering, uint32_t id)
{
    return numbering->time_of((const char *)numbering->items + id * numbering->item_size);
}

static int compare_ids(const void *a, const void *b, void *numbering)
{
    int64_t first = time_at(numbering, *(const uint32_t *)a);
    int64_t second = time_at(numbering, *(const uint32_t *)b);

    return COMPARE(first, second);
}

/* Takes each row in turn. */
static inline void count_row(struct numbering *numbering, uint32_t id, bool is_kept, int64_t time)
{
    if (is_kept) {
        numbering->is_unsorted |= time < numbering->latest;
        numbering->latest = time;
    }
    if (!numbering->has_changed && (!is_kept || numbering->is_unsorted)) {
        numbering->has_changed = true;
        for (uint32_t earlier = 1; earlier < id; earlier++)
            vec_push(&numbering->kept, earlier);
    }
    if (numbering->has_changed && is_kept)
        vec_push(&numbering->kept, id);
}

static void give_ids(struct numbering *numbering, size_t count)
{
    u32_vec *kept = &numbering->kept;

    if (!numbering->has_changed)
        return;
    if (numbering->is_unsorted)
        sort_stable_with(kept->items, kept->count, sizeof(*kept->items), compare_ids, numbering);
    vec_resize(&numbering->new_ids, count);
    for (size_t i = 0; i < kept->count; i++)
        numbering->new_ids.items[kept->items[i]] = (uint32_t)i + 1;
}

static uint32_t new_id(const struct numbering *numbering, uint32_t id)
{
    return numbering->has_changed ? numbering->new_ids.items[id] : id;
}

/* Moves each row to its new id, going through the table once. A row that would be overwritten
 * before its turn is set aside, and those are taken again in nearly the same order. */
static void rearrange(void *items, size_t *count, struct numbering *numbering)
{
    union row {
        struct message message;
        struct window window;
    };
    VEC(union row) aside = {0};
    uint32_t *places = numbering->new_ids.items; /* becomes the index among those */
    size_t size = numbering->item_size;
    char *rows = items;

    for (uint32_t to = 1; to <= numbering->kept.count; to++) {
        uint32_t from = numbering->kept.items[to - 1];

        if (places[to] > to) {
            memcpy(vec_add(&aside), rows + to * size, size);
            places[to] = (uint32_t)aside.count - 1;
        }
        if (from < to)
            memcpy(rows + to * size, vec_at(&aside, places[from]), size);
        else if (from > to)
            memcpy(rows + to * size, rows + from * size, size);
    }
    if (numbering->has_changed)
        *count = numbering->kept.count + 1;
    vec_free(&aside);
    vec_free(&numbering->kept);
    vec_free(&numbering->new_ids);
}

static void update(uint32_t *field, uint32_t value)
{
    if (*field != value)
        *field = value;
}

/* Resolves a message's references, and tells whether anything of it was seen. */
static bool settle_message(struct linker *linker, struct message *message)
{
    if (message->flags & MESSAGE_MERGED)
        return false;
    update(&message->partner, linker_resolve(linker, message->partner));
    update(&message->parent, linker_resolve(linker, message->parent));
    if (message->call && !message->sender) {
        const struct window *call = &linker->model->tables->windows.items[message->call];

        message->sender = call->thread;
        message->phases[PHASE_SEND] = call->start;
    }
    return message->sender || message->receiver;
}

/* Likewise, once its message has been settled. */
static bool settle_window(struct linker *linker, uint32_t id)
{
    struct window *window = &linker->model->tables->windows.items[id];

    if (window->end == TIME_UNKNOWN)
        window->end = MAX(window->start, model_thread_end(linker->model, window->thread));
    if (window->kind != WINDOW_CALL && window->kind != WINDOW_HANDLER)
        return true;
    update(&window->message, linker_resolve(linker, window->message));

    const struct message *message = &linker->model->tables->messages.items[window->message];

    if (message->name)
        update(&window->name, message->name);
    if (window->kind == WINDOW_CALL && message_sent_at(message) < window->start)
        window->flags |= WINDOW_SENT_AHEAD;
    return window->message && (message->sender || message->receiver) &&
           (window->kind == WINDOW_HANDLER || message->call == id);
}

/* Settles the windows from `id` on whose messages are no later than `settled`, while those are
 * still in the CPU's cache. Returns the next. */
static uint32_t settle_windows(struct linker *linker, struct numbering *numbering, uint32_t id,
                               uint32_t settled)
{
    const struct model_tables *tables = linker->model->tables;
    const struct window *windows = tables->windows.items;

    for (; id < tables->windows.count && linker_resolve(linker, windows[id].message) <= settled;
         id++) {
        tables_prefetch_windows(tables, id);
        count_row(numbering, id, settle_window(linker, id), windows[id].start);
    }
    return id;
}

static bool has_false_partner(const struct message *messages, uint32_t id)
{
    const struct message *message = &messages[id];
    const struct message *partner = &messages[message->partner];

    return message->partner && (partner->partner != id || (partner->kind == MESSAGE_REPLY) ==
                                                              (message->kind == MESSAGE_REPLY));
}

/* Leaves no reference that could lead a reader in a circle, whatever the rules were fed. */
static void check_references(struct model_tables *tables)
{
    struct message *messages = tables->messages.items;

    for (uint32_t id = 1; id < tables->messages.count; id++) {
        if (messages[id].parent >= id)
            messages[id].parent = 0;
        if (has_false_partner(messages, id))
            messages[id].partner = 0;
    }
}

static void move_references(struct linker *linker, const struct numbering *messages,
                            const struct numbering *windows)
{
    struct model_tables *tables = linker->model->tables;

    vec_each (handover, &tables->handovers)
        handover->message = new_id(messages, linker_resolve(linker, handover->message));
    vec_each (hold, &tables->holds)
        hold->message = new_id(messages, linker_resolve(linker, hold->message));
    vec_each (window, &tables->windows)
        update(&window->message, new_id(messages, window->message));
    for (uint32_t id = 1; id < tables->messages.count; id++) {
        struct message *message = &tables->messages.items[id];

        update(&message->partner, new_id(messages, message->partner));
        update(&message->parent, new_id(messages, message->parent));
        update(&message->call, new_id(windows, message->call));
    }
}

struct linked linker_renumber(struct linker *linker)
{
    struct model_tables *tables = linker->model->tables;
    struct numbering messages = {tables->messages.items, sizeof(struct message), message_time,
                                 .latest = INT64_MIN};
    struct numbering windows = {tables->windows.items, sizeof(struct window), window_time,
                                .latest = INT64_MIN};
    struct linked linked = {0};
    uint32_t next_window = 1;
    bool is_sound = true;

    for (uint32_t id = 1; id < tables->messages.count; id++) {
        struct message *message = &tables->messages.items[id];
        bool is_kept = settle_message(linker, message);

        prefetch_message(
            &tables->messages.items[MIN(id + 2 * LOOK_AHEAD, tables->messages.count - 1)]);
        count_row(&messages, id, is_kept, message_first_seen(message));
        is_sound &= message->parent < id && !has_false_partner(tables->messages.items, id);
        linked.has_arrivals |= message->arrive_thread != 0;
        linked.flags |= message->flags;
        if (id % LOOK_AHEAD == 0)
            next_window = settle_windows(linker, &windows, next_window, id);
    }
    settle_windows(linker, &windows, next_window, UINT32_MAX);
    give_ids(&messages, tables->messages.count);
    give_ids(&windows, tables->windows.count);
    if (messages.has_changed || windows.has_changed)
        move_references(linker, &messages, &windows);
    rearrange(tables->messages.items, &tables->messages.count, &messages);
    rearrange(tables->windows.items, &tables->windows.count, &windows);
    if (messages.has_changed || !is_sound)
        check_references(tables);
    return linked;
}
