/* Tells clients from servers. Each writes and then waits, so one exchange cannot tell them apart,
 * but how the whole conversation began and ended can. */
#include "analysis/model/tables.h"
#include "analysis/model/timeline.h"
#include "analysis/unmarked/search.h"
#include "lib/base/search.h"

#define SEVERAL_USERS UINT32_MAX
#define PIPE_KEY (UINT64_C(1) << 32)

enum {
    /* A marked message may take a few writes. */
    WRITES_OF_A_MESSAGE = 4,
    MAX_GENERATIONS = 64,
};

static void add_user(struct search *search, uint32_t connection, uint32_t thread)
{
    uint32_t process = model_process_of(search->model, thread);
    uint32_t *user = &search->users[connection];

    if (connection && thread)
        *user = !*user || *user == process ? process : SEVERAL_USERS;
}

static void find_users(struct search *search)
{
    const struct model *model = search->model;

    search->users = memory_new(model->tables->connection_ends.count + 1, sizeof(*search->users));
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++) {
        for (size_t i = 0; i < model_transfer_count(model, thread); i++)
            add_user(search, model_transfer(model, thread, i)->connection, thread);
        for (size_t i = 0; i < model_wait_count(model, thread); i++) {
            const struct wait *wait = model_wait(model, thread, i);
            uint32_t peer = model_connection_end(model, wait->connection)->peer;

            add_user(search, wait->connection, thread);
            if (!search->users[peer])
                add_user(search, peer, wait->other.thread);
        }
    }
}

static uint32_t other_process(const struct search *search, uint32_t connection)
{
    uint32_t user = search->users[model_connection_end(search->model, connection)->peer];

    return user == SEVERAL_USERS ? 0 : user;
}

/* 0 for an end that only leads back into its own process, or for a pipe with no one other side. */
static uint64_t key_of(const struct search *search, uint32_t process, uint32_t connection)
{
    uint32_t other = other_process(search, connection);

    if (!connection || other == process)
        return 0;
    if (model_connection_end(search->model, connection)->via == VIA_SOCKET)
        return connection;
    return other ? PIPE_KEY | other : 0;
}

uint32_t conversation_of(const struct search *search, uint32_t thread, uint32_t connection)
{
    uint32_t process = model_process_of(search->model, thread);

    return (uint32_t)map_get(&search->conversation_ids, process,
                             key_of(search, process, connection));
}

/* What belongs to none gets the blank. The pointer lasts until the next call. */
static struct conversation *add(struct search *search, uint32_t thread, uint32_t connection)
{
    uint32_t process = model_process_of(search->model, thread);
    uint64_t key = process ? key_of(search, process, connection) : 0;
    uint64_t id = map_get(&search->conversation_ids, process, key);

    if (key && !id) {
        id = search->conversations.count;
        map_put(&search->conversation_ids, process, key, id);
        vec_push(&search->conversations,
                 (struct conversation){process, other_process(search, connection), connection,
                                       .first_read = INT64_MAX, .first_write = INT64_MAX});
    }
    return &search->conversations.items[id];
}

static void add_sighting(struct conversation *conversation, int64_t time, bool is_write)
{
    int64_t *first = is_write ? &conversation->first_write : &conversation->first_read;
    int64_t *last = is_write ? &conversation->last_write : &conversation->last_read;

    *first = MIN(*first, time);
    *last = MAX(*last, time);
}

static bool had_other_business(const struct model *model, uint32_t thread, int64_t start,
                               int64_t end)
{
    const struct wait *wait = model_wait_before(model, thread, end);

    return start > end ||
           timeline_windows_until(model, thread, start) !=
               timeline_windows_until(model, thread, end) ||
           (wait && wait->start > start && wait->flags & WAIT_ON_SEVERAL && wait->other.thread);
}

static void add_turn(const struct model *model, uint32_t thread, struct conversation *conversation,
                     int64_t time)
{
    conversation->work +=
        timeline_time_in(model, thread, THREAD_RUNNING, conversation->last_read, time);
    conversation->turns++;
    conversation->direct_turns += !had_other_business(model, thread, conversation->last_read, time);
}

static void take_transfers(struct search *search, uint32_t thread)
{
    const struct model *model = search->model;

    for (size_t i = 0; i < model_transfer_count(model, thread); i++) {
        const struct transfer *transfer = model_transfer(model, thread, i);
        struct conversation *conversation = add(search, thread, transfer->connection);

        if (transfer->is_write && conversation->last_read > conversation->last_write)
            add_turn(model, thread, conversation, transfer->start);
        add_sighting(conversation, transfer->is_write ? transfer->start : transfer->end,
                     transfer->is_write);
        conversation->writes += transfer->is_write;
        conversation->has_transfers = true;
        conversation->is_decoded |= transfer->is_decoded;
    }
}

static void add_delivery(struct conversation *sender, int64_t time)
{
    if (!sender->process || sender->has_transfers)
        return;
    add_sighting(sender, time, true);
    vec_push(&sender->deliveries, time);
}

/* Where the agent saw no transfer, a wait that ended was a read, and its waker wrote. */
static void take_waits(struct search *search, uint32_t thread)
{
    const struct model *model = search->model;

    for (size_t i = 0; i < model_wait_count(model, thread); i++) {
        const struct wait *wait = model_wait(model, thread, i);
        struct conversation *conversation = add(search, thread, wait->connection);

        if (!conversation->process || wait->flags & WAIT_FOR_ROOM)
            continue;
        conversation->last_wait = MAX(conversation->last_wait, wait->start);
        conversation->is_polled |= (wait->flags & WAIT_ON_SEVERAL) != 0;
        if (conversation->has_transfers || wait->flags & (WAIT_TIMED_OUT | WAIT_OPEN))
            continue;
        add_sighting(conversation, wait->end, false);
        add_delivery(
            add(search, wait->other.thread, model_connection_end(model, wait->connection)->peer),
            wait->end);
    }
}

static void find_mirrors(struct search *search)
{
    for (uint32_t id = 1; id < search->conversations.count; id++) {
        struct conversation *conversation = &search->conversations.items[id];
        const struct connection_end *end =
            model_connection_end(search->model, conversation->connection);

        conversation->mirror = (uint32_t)map_get(
            &search->conversation_ids, conversation->other,
            end->via == VIA_SOCKET ? end->peer : PIPE_KEY | conversation->process);
    }
}

/* A read tells that the other side wrote, and an event loop that is left waiting that its sides
 * were ready for more. */
static void take_mirrored(struct search *search, uint32_t thread)
{
    const struct model *model = search->model;
    size_t waits = model_wait_count(model, thread);
    const struct wait *last = waits ? model_wait(model, thread, waits - 1) : NULL;

    for (size_t i = 0; i < model_transfer_count(model, thread); i++) {
        const struct transfer *transfer = model_transfer(model, thread, i);
        struct conversation *conversation = add(search, thread, transfer->connection);

        if (!transfer->is_write)
            add_delivery(&search->conversations.items[conversation->mirror], transfer->end);
        if (last && last->flags & WAIT_OPEN && last->flags & WAIT_ON_SEVERAL)
            conversation->last_wait = MAX(conversation->last_wait, last->start);
    }
}

/* A marker comes just before the write that it stands for. */
static void count_marked_write(struct search *search, uint32_t thread, int64_t time)
{
    const struct model *model = search->model;
    size_t count = thread && time != TIME_UNKNOWN ? model_transfer_count(model, thread) : 0;
    size_t next = PARTITION_POINT(i, count, model_transfer(model, thread, i)->end < time);

    if (next < count && model_transfer(model, thread, next)->is_write)
        add(search, thread, model_transfer(model, thread, next)->connection)->marked_writes++;
}

static bool is_covered(const struct conversation *conversation)
{
    return conversation->is_decoded ||
           (conversation->marked_writes &&
            conversation->marked_writes * WRITES_OF_A_MESSAGE >= conversation->writes);
}

/* It spoke first and last, and then waited for more: its first words were a greeting. */
static bool is_greeter(const struct conversation *conversation)
{
    return conversation->first_write < conversation->first_read &&
           conversation->last_write > conversation->last_read &&
           conversation->last_wait > conversation->last_write;
}

static bool descends_from(const struct model *model, uint32_t process, uint32_t ancestor)
{
    for (size_t depth = 0; process && depth < MAX_GENERATIONS; depth++) {
        process = model->catalog->processes.items[process].parent;
        if (process == ancestor)
            return ancestor;
    }
    return false;
}

static bool works_for_event_loop(const struct search *search, const struct conversation *child,
                                 const struct conversation *parent)
{
    return parent->is_polled && child->work > 2 * parent->work &&
           descends_from(search->model, child->process, parent->process);
}

/* A child that says it is ready and is told to stop looks like a client, but does the work. */
static bool is_worker(const struct search *search, const struct conversation *child,
                      const struct conversation *parent)
{
    return child->is_polled && works_for_event_loop(search, child, parent);
}

/* Or it does nothing but answer, while its parent speaks when other business leads it to. That is
 * not sure enough to call the parent a client. Nor is a child that never had to wait, and so never
 * showed whether it has an event loop. */
static bool may_be_worker(const struct search *search, const struct conversation *child,
                          const struct conversation *parent)
{
    if (!child->last_wait && works_for_event_loop(search, child, parent))
        return true;
    return child->direct_turns == child->turns && 2 * parent->direct_turns <= parent->turns &&
           parent->turns && descends_from(search->model, child->process, parent->process);
}

static bool is_client(const struct search *search, const struct conversation *conversation)
{
    const struct conversation *mirror = &search->conversations.items[conversation->mirror];

    if (conversation->first_write == INT64_MAX)
        return false;
    if (!conversation->has_transfers && mirror->has_transfers)
        return !is_client(search, mirror);
    if (conversation->first_write < conversation->first_read)
        return !may_be_worker(search, conversation, mirror) &&
               !(conversation->first_read != INT64_MAX && is_greeter(conversation)) &&
               !is_worker(search, conversation, mirror);
    return mirror->process && (is_greeter(mirror) || is_worker(search, mirror, conversation));
}

static void settle_roles(struct search *search)
{
    for (uint32_t id = 1; id < search->conversations.count; id++) {
        struct conversation *conversation = &search->conversations.items[id];
        bool is_pipe =
            model_connection_end(search->model, conversation->connection)->via == VIA_PIPE;
        bool is_two_way =
            conversation->first_read != INT64_MAX && conversation->first_write != INT64_MAX;

        vec_sort(&conversation->deliveries, timeline_compare_times);
        if (is_covered(conversation) || (is_pipe && !is_two_way) ||
            (conversation->mirror &&
             is_covered(&search->conversations.items[conversation->mirror])))
            continue;
        conversation->is_client = is_client(search, conversation);
        if (!conversation->is_client && is_two_way && conversation->other)
            map_put(&search->servers, conversation->process, conversation->other, 1);
    }
    vec_each (conversation, &search->conversations) {
        if (conversation->is_client)
            map_take(&search->servers, conversation->process, conversation->other);
    }
}

void conversations_find(struct search *search)
{
    const struct model *model = search->model;
    uint32_t threads = (uint32_t)model->catalog->threads.count;

    vec_resize(&search->conversations, 1);
    find_users(search);
    for (uint32_t thread = 1; thread < threads; thread++)
        take_transfers(search, thread);
    for (uint32_t thread = 1; thread < threads; thread++)
        take_waits(search, thread);
    find_mirrors(search);
    for (uint32_t thread = 1; thread < threads; thread++)
        take_mirrored(search, thread);
    for (uint32_t id = 1; search->conversations.count > 1 && id < model_message_limit(model);
         id++) {
        const struct message *message = model_message(model, id);

        if (message->phases[PHASE_TRANSFER_START] != TIME_UNKNOWN)
            count_marked_write(search, message->transfer_thread,
                               message->phases[PHASE_TRANSFER_START]);
        else
            count_marked_write(search, message->sender, message->phases[PHASE_SEND]);
    }
    settle_roles(search);
}

void conversations_free(struct search *search)
{
    vec_each (conversation, &search->conversations)
        vec_free(&conversation->deliveries);
    vec_free(&search->conversations);
    map_free(&search->conversation_ids);
    map_free(&search->servers);
    free(search->users);
}
