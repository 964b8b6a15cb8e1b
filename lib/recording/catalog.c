#include "lib/recording/catalog.h"

#include "lib/recording/redaction.h"

void catalog_init(struct catalog *catalog)
{
    *catalog = (struct catalog){0};
    vec_resize(&catalog->libraries, 1);
    vec_resize(&catalog->frames, 1);
    vec_resize(&catalog->stacks, 1);
    vec_resize(&catalog->processes, 1);
    vec_resize(&catalog->threads, 1);
}

void catalog_free(struct catalog *catalog)
{
    strtab_free(&catalog->strings);
    vec_free(&catalog->libraries);
    vec_free(&catalog->frames);
    vec_free(&catalog->stacks);
    vec_free(&catalog->processes);
    vec_free(&catalog->threads);
    map_free(&catalog->library_ids);
    map_free(&catalog->frame_ids);
    vec_free(&catalog->first_callees);
    map_free(&catalog->stack_ids);
    redaction_destroy(catalog->redaction);
}

uint32_t catalog_string(struct catalog *catalog, const char *text)
{
    return strtab_intern(&catalog->strings, text);
}

/* The key's id, which is `next_id` if the key is new. */
static uint32_t find_or_add(struct map *ids, uint64_t a, uint64_t b, size_t next_id)
{
    uint64_t id = map_get(ids, a, b);

    if (!id)
        map_put(ids, a, b, id = next_id);
    return (uint32_t)id;
}

uint32_t catalog_library(struct catalog *catalog, struct library library)
{
    uint32_t id = find_or_add(&catalog->library_ids, library.path, library.build_id,
                              catalog->libraries.count);

    if (id == catalog->libraries.count)
        vec_push(&catalog->libraries, library);
    return id;
}

static uint64_t frame_key(const struct frame *frame)
{
    return (uint64_t)frame->library << 32 | frame->name;
}

uint32_t catalog_frame(struct catalog *catalog, struct frame frame)
{
    uint32_t id =
        find_or_add(&catalog->frame_ids, frame.address, frame_key(&frame), catalog->frames.count);

    if (id == catalog->frames.count)
        vec_push(&catalog->frames, frame);
    return id;
}

void catalog_rename_frame(struct catalog *catalog, uint32_t id, uint64_t function, uint32_t name)
{
    struct frame *frame = &catalog->frames.items[id];

    map_take(&catalog->frame_ids, frame->address, frame_key(frame));
    frame->function = function;
    frame->name = name;
    find_or_add(&catalog->frame_ids, frame->address, frame_key(frame), id);
}

uint32_t catalog_stack(struct catalog *catalog, uint32_t caller, uint32_t frame)
{
    uint32_t *first = vec_at(&catalog->first_callees, caller);
    uint32_t id;

    if (!*first)
        id = *first = (uint32_t)catalog->stacks.count;
    else if (catalog->stacks.items[*first].frame == frame)
        id = *first;
    else
        id = find_or_add(&catalog->stack_ids, caller, frame, catalog->stacks.count);
    if (id == catalog->stacks.count)
        vec_push(&catalog->stacks, (struct stack){caller, frame});
    return id;
}

uint32_t catalog_add_process(struct catalog *catalog, struct process process)
{
    vec_push(&catalog->processes, process);
    return (uint32_t)catalog->processes.count - 1;
}

uint32_t catalog_add_thread(struct catalog *catalog, struct thread thread)
{
    vec_push(&catalog->threads, thread);
    return (uint32_t)catalog->threads.count - 1;
}

void catalog_forget_stacks(struct catalog *catalog)
{
    catalog->frames.count = 1;
    catalog->stacks.count = 1;
    catalog->first_callees.count = 0;
    map_free(&catalog->frame_ids);
    map_free(&catalog->stack_ids);
}
