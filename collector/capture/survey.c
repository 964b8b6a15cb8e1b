#include "collector/capture/survey.h"

#include <unistd.h>

#include "collector/capture/attach.h"
#include "lib/base/proc.h"

enum {
    MAX_DESCRIPTORS = 4096, /* of one process */
    /* For event loops, surveys that take more than a step lie so many times that excess apart. */
    REST_FACTOR = 400,
};

#define STEP (300 * MICROSECOND)
#define LONGEST_REST (500 * MILLISECOND)

/* An object whose holders are sought, for the sake of one that a thread is blocked on. */
struct quarry {
    uint64_t awaited;
    uint64_t object; /* the same, or a socket's peer */
    uint32_t thread;
    uint8_t type;
    uint8_t ends;    /* R_OK and W_OK */
    uint8_t missing; /* those of them for which no holder has been found */
};

struct search {
    struct objects *objects;
    const struct live_process *process; /* or NULL outside the recording */
};

void survey_free(struct survey *survey)
{
    map_free(&survey->sought);
    vec_free(&survey->quarries);
    vec_free(&survey->pids);
}

static struct known_object *known_of(const struct objects *objects, const struct quarry *quarry)
{
    return map_get_pointer(&objects->known, quarry->type, quarry->awaited);
}

static void state(const struct objects *objects, const struct quarry *quarry, int ends,
                  struct wait_event event)
{
    event.time = feed_time(objects->tasks->feed);
    event.type = quarry->type;
    event.object = quarry->object;
    if (ends & R_OK || quarry->type != OBJECT_PIPE)
        objects_emit(objects, event);
    event.flags = ACCESS_FOR_ROOM;
    if (ends & W_OK && quarry->type == OBJECT_PIPE)
        objects_emit(objects, event);
}

static void state_outsider(const struct objects *objects, const struct quarry *quarry, int ends,
                           uint32_t name)
{
    state(objects, quarry, ends,
          (struct wait_event){.kind = WAIT_EVENT_OUTSIDER, .thread = quarry->thread, .name = name});
}

static void state_holder(const struct objects *objects, const struct quarry *quarry, int ends,
                         const struct live_process *process)
{
    state(objects, quarry, ends,
          (struct wait_event){.kind = WAIT_EVENT_HOLDER,
                              .thread = process->threads.items[0]->ids.thread});
}

static void take_outsider(struct search *search, const struct quarry *quarry, int ends, pid_t pid)
{
    struct objects *objects = search->objects;
    struct known_object *known = known_of(objects, quarry);
    struct proc_entry entry;

    if (!known || !proc_read(pid, &entry))
        return;

    if (objects->attachment && known->is_long_awaited)
        search->process =
            attach_peer(objects->attachment, pid, quarry->thread, !known->is_awaited_alone);
    if (search->process) {
        state_holder(objects, quarry, ends, search->process);
        return;
    }

    char *text = memory_format("%s (pid %d)", entry.name, pid);

    known->outsider = strtab_intern(&objects->tasks->feed->strings, text);
    state_outsider(objects, quarry, ends, known->outsider);
    free(text);
}

static struct quarry *quarry_of(const struct survey *survey, const struct proc_file *file)
{
    uint64_t number = 0;

    if (file->type == PROC_FILE_SOCKET)
        number = map_get(&survey->sought, OBJECT_SOCKET, file->inode);
    else if (file->type == PROC_FILE_PIPE || file->type == PROC_FILE_PLAIN)
        number = map_get(&survey->sought, file->type == PROC_FILE_PIPE ? OBJECT_PIPE : OBJECT_FILE,
                         object_of_file(file->device, file->inode));
    return number ? &survey->quarries.items[number - 1] : NULL;
}

static void take_file(void *context, struct proc_file *file)
{
    struct search *search = context;
    struct quarry *quarry = quarry_of(&search->objects->survey, file);

    if (!quarry || (quarry->type == OBJECT_FILE && !proc_file_is_locked(file)))
        return;

    int ends = quarry->ends & (quarry->type == OBJECT_PIPE ? proc_file_access(file) : R_OK | W_OK);

    if (search->process && ends)
        state_holder(search->objects, quarry, ends, search->process);
    else if (ends & quarry->missing)
        take_outsider(search, quarry, ends, file->pid);
    quarry->missing &= (uint8_t)~ends;
}

static void begin(struct objects *objects)
{
    struct survey *survey = &objects->survey;

    survey->due = survey->cost = 0;
    survey->begun = objects->tasks->feed->now.time;
    survey->is_outside = false;
    map_each (entry, &objects->known) {
        struct known_object *known = (void *)(uintptr_t)entry->value;
        uint64_t object = known->type == OBJECT_SOCKET ? known->peer : known->object;

        if (!known->wanted_ends || !object)
            continue;
        vec_push(&survey->quarries,
                 (struct quarry){known->object, object, known->thread, known->type,
                                 known->wanted_ends, known->wanted_ends});
        map_put(&survey->sought, known->type, object, survey->quarries.count);
        known->wanted_ends = 0;
        known->surveyed = objects->tasks->feed->now.time;
    }
    vec_each (process, &objects->tasks->processes) {
        if (survey->quarries.count && (*process)->entry.end == TIME_UNKNOWN)
            vec_push(&survey->pids, (*process)->entry.pid);
    }
}

static void add_outsider(void *context, pid_t pid)
{
    struct objects *objects = context;

    if (pid != getpid() && !tasks_find_process(objects->tasks, pid))
        vec_push(&objects->survey.pids, pid);
}

/* The rest of the machine is searched once for an object, as that may take many passes. */
static void turn_outside(struct objects *objects)
{
    bool is_needed = false;

    objects->survey.is_outside = true;
    vec_each (quarry, &objects->survey.quarries) {
        struct known_object *known = known_of(objects, quarry);

        if (!known || !quarry->missing)
            continue;
        if (known->outsider && quarry->type != OBJECT_FILE)
            state_outsider(objects, quarry, quarry->missing, known->outsider);
        else if (known->is_long_awaited && (!known->sought_outside || quarry->type == OBJECT_FILE))
            is_needed = known->sought_outside = true;
    }
    if (is_needed)
        proc_each_process(add_outsider, objects);
}

static void step(struct objects *objects)
{
    struct survey *survey = &objects->survey;

    if (!survey->quarries.count) {
        begin(objects);
    } else if (survey->pids.count) {
        pid_t pid = survey->pids.items[--survey->pids.count];
        struct search search = {objects, tasks_find_process(objects->tasks, pid)};

        if (search.process ? search.process->threads.count : survey->is_outside)
            proc_files_each(pid, MAX_DESCRIPTORS, take_file, &search);
    } else if (!survey->is_outside) {
        turn_outside(objects);
    } else {
        survey->quarries.count = 0;
        map_free(&survey->sought);
    }
}

void survey_plan(struct survey *survey, const struct known_object *known, int64_t due)
{
    if (!known->is_urgent)
        due = MAX(due, survey->begun + MIN((survey->cost - STEP) * REST_FACTOR, LONGEST_REST));
    survey->due = survey->due ? MIN(survey->due, due) : due;
}

/* With those that are due by `now`, until the allowance is down to `floor`. */
static void go_on(struct objects *objects, int64_t now, int64_t floor)
{
    struct survey *survey = &objects->survey;
    int64_t begun;

    while ((survey->quarries.count || (survey->due && survey->due <= now)) &&
           objects->allowance > floor && (begun = objects_begin_work(objects))) {
        step(objects);

        int64_t took = objects_end_work(objects, begun);

        survey->cost += survey->is_outside ? 0 : took;
    }
}

void survey_go_on(struct objects *objects)
{
    go_on(objects, objects->tasks->feed->now.time, objects->allowance - STEP);
    /* Analysis takes the holders that are seen within a few milliseconds for one survey's. */
    if (objects->survey.pids.count && !objects->survey.is_outside && objects->allowance > 0)
        tasks_hurry_once(objects->tasks);
}

void survey_finish(struct objects *objects)
{
    go_on(objects, INT64_MAX, 0);
}
