#include "ipdl-hooks/import/stacks.h"

#include "ipdl-hooks/import/libraries.h"

struct frame_row {
    const char *location;
    uint32_t as_caller; /* 0 until a stack has it */
};

typedef VEC(struct frame_row) frame_rows;

/* In the processed format a frame has no location, but a function with a name. */
static frame_rows read_frames(const struct thread_source *thread, const struct node *owner)
{
    struct rows rows = {.table = node_member(owner, KEY_funcTable)};
    VEC(const struct node *) names = {0};
    frame_rows frames = {0};

    while (rows_next(&rows))
        vec_push(&names, rows_cell(&rows, KEY_name));
    for (rows = (struct rows){.table = node_member(owner, KEY_frameTable)}; rows_next(&rows);) {
        uint64_t function = (uint64_t)node_integer(rows_cell(&rows, KEY_func), -1);

        vec_add(&frames)->location =
            thread_source_string(thread, function < names.count ? names.items[function]
                                                                : rows_cell(&rows, KEY_location));
    }
    /* For indexes that are out of range. */
    vec_add(&frames)->location = "";
    vec_free(&names);
    return frames;
}

/* A root's is out of range. */
static uint64_t prefix_of(const struct rows *rows, size_t index)
{
    uint64_t offset = (uint64_t)node_integer(rows_cell(rows, KEY_prefixOffset), 0);

    return offset ? index - offset : (uint64_t)node_integer(rows_cell(rows, KEY_prefix), -1);
}

void stacks_read(struct profile *profile, struct thread_source *thread, const struct node *owner)
{
    struct rows rows = {.table = node_member(owner, KEY_stackTable)};
    frame_rows frames = read_frames(thread, owner);

    thread->stacks.count = 0;
    while (rows_next(&rows)) {
        uint64_t prefix = prefix_of(&rows, thread->stacks.count);
        uint64_t index = (uint64_t)node_integer(rows_cell(&rows, KEY_frame), -1);
        struct frame_row *frame = &frames.items[MIN(index, frames.count - 1)];
        struct stack_row stack = {.location = frame->location};

        if (prefix < thread->stacks.count)
            stack.caller = thread->stacks.items[prefix].as_caller;
        if (!frame->as_caller)
            frame->as_caller = libraries_frame(thread->libraries, profile, frame->location, true);
        stack.as_caller = catalog_stack(&profile->catalog, stack.caller, frame->as_caller);
        vec_push(&thread->stacks, stack);
    }
    vec_free(&frames);
}

uint32_t stacks_find(struct profile *profile, const struct thread_source *thread,
                     const struct node *index)
{
    uint64_t number = (uint64_t)node_integer(index, -1);

    if (number >= thread->stacks.count)
        return 0;

    struct stack_row *row = &thread->stacks.items[number];

    if (!row->as_leaf) {
        row->as_leaf =
            catalog_stack(&profile->catalog, row->caller,
                          libraries_frame(thread->libraries, profile, row->location, false));
    }
    return row->as_leaf;
}
