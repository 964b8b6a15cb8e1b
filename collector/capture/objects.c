#include "collector/capture/objects.h"

#include <unistd.h>

#include "collector/capture/survey.h"
#include "lib/base/proc_maps.h"

enum {
    PAGE = OBJECT_PAGE,
    PRIVATE_PAGE = 1,
    UNKNOWN_PAGE = 2,
    /* Of each of the maps, which a process could otherwise fill with invented objects. */
    MAX_OBJECTS = 64 * 1024,
    ALLOWANCE_PERCENT = 4,
};

#define MAX_ALLOWANCE (50 * MILLISECOND)
/* Facts are stated again, as older segments may be overwritten. */
#define RESTATE_INTERVAL SECOND
#define RETRY_INTERVAL (2 * MILLISECOND)
#define OBJECT_LIFE (10 * SECOND)

static int64_t now_of(const struct objects *objects)
{
    return MAX(objects->tasks->feed->now.time, 1);
}

/* The work is charged by CPU time, as a busy machine would otherwise get none done. */
int64_t objects_begin_work(const struct objects *objects)
{
    return objects->allowance > 0 ? proc_own_cpu_time() : 0;
}

int64_t objects_end_work(struct objects *objects, int64_t begun)
{
    int64_t took = proc_own_cpu_time() - begun;

    objects->allowance -= took;
    return took;
}

void objects_free(struct objects *objects)
{
    map_each (entry, &objects->known)
        free((void *)(uintptr_t)entry->value);
    map_free(&objects->known);
    map_free(&objects->anonymous);
    map_free(&objects->pages);
    vec_free(&objects->queue);
    survey_free(&objects->survey);
    socket_peers_free(&objects->peers);
}

static void announce(struct objects *objects, struct known_object *known)
{
    known->announced = now_of(objects);
    objects_emit(objects, (struct wait_event){
                              .kind = WAIT_EVENT_PEER,
                              .time = known->announced,
                              .thread = known->thread,
                              .type = known->is_listener ? OBJECT_LISTENER : OBJECT_SOCKET,
                              .object = known->object,
                              .value = (int64_t)known->peer,
                              .name = known->address,
                          });
    if (known->role && objects->attachment) { /* elsewhere the agent tells */
        objects_emit(objects, (struct wait_event){
                                  .kind = known->role == SOCKET_CONNECTED ? WAIT_EVENT_CONNECTED
                                                                          : WAIT_EVENT_ACCEPTED,
                                  .time = known->announced,
                                  .thread = known->thread,
                                  .type = OBJECT_SOCKET,
                                  .object = known->object,
                              });
    }
}

static void take_peer(struct objects *objects, struct known_object *known,
                      const struct socket_peer *peer)
{
    known->peer = peer->inode;
    known->is_listener = peer->is_listener;
    known->role = (uint8_t)peer->role;
    known->is_settled = peer->inode || peer->is_listener || peer->is_remote;
    known->address = strtab_intern(&objects->tasks->feed->strings, peer->address);
    announce(objects, known);
    if (known->peer && known->wanted_ends)
        survey_plan(&objects->survey, known, now_of(objects));
}

static void find_peers(struct objects *objects)
{
    bool listed = false;
    struct socket_peer peer;

    for (int64_t begun; objects->queue.count && (begun = objects_begin_work(objects));) {
        struct known_object *known = objects->queue.items[--objects->queue.count];
        bool found =
            !known->is_tcp && socket_peers_find_unix(&objects->peers, known->object, &peer);

        if (!found && !listed) {
            socket_peers_list_tcp(&objects->peers);
            listed = true;
        }
        if (!found)
            found = known->is_tcp = socket_peers_find_tcp(&objects->peers, known->object, &peer);
        known->is_queued = false;
        known->asked = now_of(objects);
        known->is_settled = !found; /* it is closed, of another kind or in another namespace */
        if (found)
            take_peer(objects, known, &peer);
        objects_end_work(objects, begun);
    }
}

static struct known_object *use(struct objects *objects, const struct wait_event *event)
{
    struct known_object *known = map_get_pointer(&objects->known, event->type, event->object);
    int64_t now = now_of(objects);

    if (!known && objects->known.count >= MAX_OBJECTS)
        return NULL;
    if (!known) {
        known = memory_new(1, sizeof(*known));
        *known = (struct known_object){.object = event->object, .type = event->type};
        known->is_settled = event->type != OBJECT_SOCKET;
        map_put_pointer(&objects->known, event->type, event->object, known);
    }
    known->thread = event->thread;
    known->used = now;
    if (!known->is_settled && !known->is_queued && now - known->asked >= known->patience) {
        known->is_queued = true;
        known->patience = MIN(known->patience * 2 + RETRY_INTERVAL, OBJECT_LIFE);
        vec_push(&objects->queue, known);
    } else if (known->announced && now - known->announced >= RESTATE_INTERVAL) {
        announce(objects, known);
    }
    return known;
}

/* No survey is needed for a socket whose other end has just been seen in use. */
static bool state_user_of_peer(struct objects *objects, struct known_object *known)
{
    const struct known_object *peer = map_get_pointer(&objects->known, OBJECT_SOCKET, known->peer);
    int64_t now = now_of(objects);

    if (!known->peer || !peer || now - peer->used > RESTATE_INTERVAL)
        return false;
    if (!known->surveyed || now - known->surveyed >= RESTATE_INTERVAL) {
        known->surveyed = now;
        objects_emit(objects, (struct wait_event){.kind = WAIT_EVENT_HOLDER,
                                                  .time = now,
                                                  .thread = peer->thread,
                                                  .type = OBJECT_SOCKET,
                                                  .object = known->peer});
    }
    return true;
}

void objects_await(struct objects *objects, const struct wait_event *event, bool is_long)
{
    if (event->type != OBJECT_SOCKET && event->type != OBJECT_PIPE && event->type != OBJECT_FILE)
        return;

    struct known_object *known = use(objects, event);

    if (!known || (known->type == OBJECT_SOCKET && known->is_settled && !known->peer))
        return;

    if (state_user_of_peer(objects, known))
        return;

    /* A lock has another holder each time. */
    bool is_new =
        !known->surveyed || known->type == OBJECT_FILE || (is_long && !known->is_long_awaited);
    int64_t due = is_new ? now_of(objects) : known->surveyed + RESTATE_INTERVAL;

    known->is_long_awaited |= is_long;
    known->is_awaited_alone |= is_long && !(event->flags & ACCESS_POLLED);
    known->wanted_ends |= event->flags & ACCESS_FOR_ROOM ? R_OK : W_OK;
    known->is_urgent |= !(event->flags & ACCESS_POLLED) || objects->attachment;
    survey_plan(&objects->survey, known, due);
}

static void sweep(struct objects *objects)
{
    struct map kept = {0};

    map_each (entry, &objects->known) {
        struct known_object *known = (void *)(uintptr_t)entry->value;

        if (known->is_queued || now_of(objects) - known->used < OBJECT_LIFE)
            map_put(&kept, entry->a, entry->b, entry->value);
        else
            free(known);
    }
    map_free(&objects->known);
    objects->known = kept;
    /* Nothing tells when memory is unmapped. */
    map_free(&objects->pages);
    if (objects->anonymous.count >= MAX_OBJECTS)
        map_free(&objects->anonymous);
    objects->swept = now_of(objects);
}

void objects_poll(struct objects *objects)
{
    int64_t now = now_of(objects);
    int64_t earned = (now - objects->credited) * ALLOWANCE_PERCENT / 100;

    objects->allowance =
        objects->credited ? MIN(objects->allowance + earned, MAX_ALLOWANCE) : MAX_ALLOWANCE;
    objects->credited = now;
    find_peers(objects);
    survey_go_on(objects);
    if (now - objects->swept >= SECOND)
        sweep(objects);
}

static void identify_file(const struct live_thread *thread, struct proc_file *file,
                          struct wait_event *event)
{
    static const uint8_t types[] = {
        [PROC_FILE_PLAIN] = OBJECT_DISK,      [PROC_FILE_SOCKET] = OBJECT_SOCKET,
        [PROC_FILE_PIPE] = OBJECT_PIPE,       [PROC_FILE_EVENTFD] = OBJECT_EVENTFD,
        [PROC_FILE_SIGNALFD] = OBJECT_SIGNAL, [PROC_FILE_TIMERFD] = OBJECT_TIMER,
        [PROC_FILE_PIDFD] = OBJECT_CHILD,
    };

    proc_file_refine(file);
    event->type = types[file->type];
    event->object = file->number;
    if (event->type == OBJECT_SOCKET || event->type == OBJECT_PIPE)
        event->object = object_of_file(event->type == OBJECT_PIPE ? file->device : 0, file->inode);
    else if (event->type == OBJECT_EVENTFD && !file->number) /* before Linux 5.2 */
        event->object = (uint64_t)thread->process->id << ANONYMOUS_FD_BITS | (unsigned)file->fd;
}

void objects_identify_descriptor(const struct live_thread *thread, int fd, struct wait_event *event)
{
    struct proc_file file;

    event->type = OBJECT_NONE;
    event->object = 0;
    if (proc_file_read(thread->ids.tid, fd, &file) || proc_file_read(thread->ids.pid, fd, &file))
        identify_file(thread, &file, event);
}

void objects_identify_lock(const struct live_thread *thread, int fd, struct wait_event *event)
{
    struct proc_file file;

    event->type = OBJECT_FILE;
    event->object =
        proc_file_read(thread->ids.tid, fd, &file) ? object_of_file(file.device, file.inode) : 0;
}

static void identify_anonymous(struct objects *objects, const struct live_thread *thread,
                               struct wait_event *event)
{
    uint64_t own = event->object;
    uint64_t entry = map_get(&objects->anonymous, thread->process->id, own);
    int64_t begun = entry ? 0 : objects_begin_work(objects);

    if (begun) {
        objects_identify_descriptor(thread, (int)(own % (1 << ANONYMOUS_FD_BITS)), event);
        /* If it has been closed, all that is known is that its users in this process share it. */
        if (event->type == OBJECT_NONE || event->type == OBJECT_SOCKET ||
            event->type == OBJECT_PIPE || event->type == OBJECT_DISK) {
            event->type = OBJECT_EVENTFD;
            event->object = object_of_file(0, hash_words(thread->process->id, own));
        }
        entry = (uint64_t)event->type << OBJECT_BITS | event->object;
        map_put(&objects->anonymous, thread->process->id, own, entry);
        objects_end_work(objects, begun);
    }
    event->type = (uint8_t)(entry >> OBJECT_BITS);
    event->object = object_of_file(0, entry);
}

/* 0 if the process has no such page, or is gone. */
static uint64_t read_page(pid_t pid, uint64_t page)
{
    struct proc_maps maps;
    const struct mapping *mapping = &maps.mapping;
    uint64_t found = 0;

    proc_maps_open(&maps, pid);
    while (!found && proc_maps_next(&maps) && mapping->start <= page) {
        uint64_t file =
            object_of_file((uint64_t)mapping->major << 8 ^ mapping->minor, mapping->inode);

        if (page >= mapping->end)
            continue;
        found = maps.is_shared
                    ? hash_words(file, mapping->offset + page - mapping->start) / PAGE * PAGE
                    : PRIVATE_PAGE;
    }
    proc_maps_close(&maps);
    return found;
}

void objects_identify_memory(struct objects *objects, const struct live_thread *thread,
                             struct wait_event *event)
{
    const struct live_process *process = thread->process;
    uint64_t offset = event->object % PAGE;
    uint64_t address = event->object - offset;
    uint64_t page = map_get(&objects->pages, process->id, address);
    int64_t begun = page ? 0 : objects_begin_work(objects);

    if (begun) {
        page = read_page(process->entry.pid, address);
        map_put(&objects->pages, process->id, address, page ? page : UNKNOWN_PAGE);
        objects_end_work(objects, begun);
    }
    if (page == PRIVATE_PAGE)
        event->flags &= (uint16_t)~ACCESS_SHARED;
    else
        event->object = page / PAGE * PAGE + offset;
}

/* A pid means nothing outside its sender's namespace. */
static bool is_in_own_namespace(const struct live_thread *thread)
{
    return thread->ids.own_tid == thread->ids.tid;
}

void objects_take_event(struct objects *objects, struct live_thread *thread,
                        const struct event *event, int64_t start)
{
    struct wait_event taken = {
        .kind = (uint8_t)(WAIT_EVENT_READ + event->kind - EVENT_READ),
        .time = start,
        .duration = event->time - start,
        .thread = thread->ids.thread,
        .type = (uint32_t)event->status < OBJECT_TYPE_COUNT ? (uint8_t)event->status : OBJECT_NONE,
        .object = event->channel,
        .value = event->bytes,
        .flags = event->flags,
    };

    if ((taken.type == OBJECT_SIGNAL || taken.type == OBJECT_CHILD) && !is_in_own_namespace(thread))
        return;
    if (taken.type == OBJECT_ANONYMOUS)
        identify_anonymous(objects, thread, &taken);
    else if (taken.type == OBJECT_SOCKET)
        use(objects, &taken);
    if (taken.kind == WAIT_EVENT_WAIT && taken.type == OBJECT_CONDITION) {
        struct wait_event mutex = {.object = event->aux[2], .flags = taken.flags};

        if (mutex.flags & ACCESS_SHARED)
            objects_identify_memory(objects, thread, &mutex);
        taken.value = (int64_t)mutex.object;
    }
    if (taken.flags & ACCESS_SHARED)
        objects_identify_memory(objects, thread, &taken);
    if (taken.kind != WAIT_EVENT_WAKE && taken.duration >= LOOK_EARLIEST)
        thread->look.reported = event->time;
    thread->look.reports_polls |= (taken.flags & ACCESS_POLLED) != 0;
    objects_emit(objects, taken);
}
