#include "collector/capture/stack_namer.h"

#include <inttypes.h>

#include "lib/base/text.h"

enum {
    MAX_LABELS = 16 /* of one framework at one address */
};

void stack_namer_add_resolver(struct stack_namer *namer, struct running_resolver running)
{
    if (running.resolver->labels_at || running.resolver->read_frames)
        vec_push(&namer->resolvers, running);
}

void stack_namer_forget(struct stack_namer *namer)
{
    map_free(&namer->libraries);
    map_free(&namer->places);
    vec_free(&namer->frames);
    for (size_t i = 0; i < NAMER_RECENT_STACKS; i++)
        vec_free(&namer->recent[i]);
    namer->epoch++;
}

void stack_namer_free(struct stack_namer *namer)
{
    stack_namer_forget(namer);
    vec_free(&namer->resolvers);
}

static uint32_t label(struct catalog *catalog, const char *text)
{
    return catalog_frame(catalog, (struct frame){.name = catalog_string(catalog, text)});
}

/* From version 2.41, every blocking call of glibc ends in up to three of these, which would hide
 * the function that the program called. */
static bool is_cancellation_helper(const char *name)
{
    return name && text_matches("__*syscall_cancel*", name);
}

static uint32_t library_of(struct stack_namer *namer, struct image *image)
{
    uint32_t id = (uint32_t)map_get(&namer->libraries, (uintptr_t)image, 0);

    if (!id) {
        id = catalog_library(
            namer->catalog,
            (struct library){catalog_string(namer->catalog, image_path(image)),
                             catalog_string(namer->catalog, image_build_id(image))});
        map_put(&namer->libraries, (uintptr_t)image, 0, id);
    }
    return id;
}

/* 0 for a frame that is left out. */
static uint32_t describe(struct stack_namer *namer, struct image *image, uint64_t address)
{
    struct catalog *catalog = namer->catalog;
    struct frame frame = {address, address, library_of(namer, image), 0};
    struct image_function function;

    if (image_find_function(image, address, &function)) {
        if (is_cancellation_helper(function.name))
            return 0;
        frame.function = function.start;
        frame.name = function.name ? catalog_string(catalog, function.name) : 0;
    }
    if (!frame.name) {
        char *name = text_unnamed_function(image_path(image), frame.function);

        frame.name = catalog_string(catalog, name);
        free(name);
    }
    return catalog_frame(catalog, frame);
}

static void add_labels(struct stack_namer *namer, struct image *image, uint64_t address)
{
    vec_each (running, &namer->resolvers) {
        const char *texts[MAX_LABELS];
        size_t count =
            running->resolver->labels_at
                ? running->resolver->labels_at(running->state, image, address, texts, MAX_LABELS)
                : 0;

        for (size_t i = 0; i < count; i++)
            vec_push(&namer->frames, label(namer->catalog, texts[i]));
    }
}

/* An address's frame, and the labels below it. */
struct place {
    uint32_t frame;
    const uint32_t *labels; /* ends in 0, and lasts until the next place is looked up */
};

static struct place place_at(struct stack_namer *namer, const struct region *region,
                             uint64_t address)
{
    static const uint32_t none;
    size_t after;

    if (!region)
        return (struct place){label(namer->catalog, "[unknown]"), &none};
    if (!region->image) {
        const char *text = region->mapping.inode ? region->mapping.path : FRAME_ANONYMOUS;

        return (struct place){label(namer->catalog, text), &none};
    }
    address -= region->bias;
    after = map_get(&namer->places, (uintptr_t)region->image, address);
    if (!after) {
        vec_push(&namer->frames, describe(namer, region->image, address));
        after = namer->frames.count;
        add_labels(namer, region->image, address);
        vec_push(&namer->frames, 0);
        map_put(&namer->places, (uintptr_t)region->image, address, after);
    }
    return (struct place){namer->frames.items[after - 1], namer->frames.items + after};
}

/* A stack as it is built from its root, and the added frames that are still to come. */
struct building {
    struct catalog *catalog;
    uint32_t stack;
    const struct added_frame *next;
    const struct added_frame *end;
    named_frames *recent; /* or NULL if there are added frames, or the root is unknown */
};

/* The end of those that lie at or above an address. */
static const struct added_frame *added_above(const struct building *building, uint64_t address)
{
    const struct added_frame *frame = building->next;

    while (frame < building->end && frame->address >= address)
        frame++;
    return frame;
}

static void push_added(struct building *building, const struct added_frame *until)
{
    for (; building->next < until; building->next++) {
        uint32_t frame =
            catalog_frame(building->catalog, (struct frame){.name = building->next->name});

        building->stack = catalog_stack(building->catalog, building->stack, frame);
    }
}

/* The first before `until` that is the same label, perhaps with more to it, or NULL. */
static const struct added_frame *find_twin(const struct building *building, uint32_t label,
                                           const struct added_frame *until)
{
    const struct catalog *catalog = building->catalog;
    const char *text = catalog_text(catalog, catalog->frames.items[label].name);

    for (const struct added_frame *frame = building->next; frame < until; frame++) {
        if (strncmp(catalog_text(catalog, frame->name), text, strlen(text)) == 0)
            return frame;
    }
    return NULL;
}

static void push_place(struct building *building, struct place place, uint64_t stack_pointer)
{
    const struct added_frame *until = added_above(building, stack_pointer);

    if (place.frame)
        building->stack = catalog_stack(building->catalog, building->stack, place.frame);
    for (const uint32_t *label = place.labels; *label; label++) {
        const struct added_frame *twin = find_twin(building, *label, until);

        if (twin)
            push_added(building, twin + 1);
        else
            building->stack = catalog_stack(building->catalog, building->stack, *label);
    }
    push_added(building, until);
}

/* Takes the frame from the recent stack if that has it there, under the same callers. */
static bool reuse(struct building *building, size_t level, const struct region *region,
                  uint64_t address)
{
    named_frames *recent = building->recent;

    if (!recent || level >= recent->count)
        return false;

    const struct named_frame *known = &recent->items[level];

    if (region && known->image == region->image && known->address == address - region->bias) {
        building->stack = known->stack;
        return true;
    }
    recent->count = level;
    return false;
}

static uint32_t build(struct stack_namer *namer, struct space *space, const struct unwound *unwound,
                      uint32_t process, int64_t time, struct building building)
{
    if (!unwound->reached_root) {
        building.stack = catalog_stack(namer->catalog, 0, label(namer->catalog, FRAME_TRUNCATED));
        building.recent = NULL;
        push_added(&building, added_above(&building, unwound->stack_pointers[unwound->depth - 1]));
    }
    for (size_t level = 0; level < unwound->depth; level++) {
        size_t depth = unwound->depth - 1 - level;
        uint64_t address = unwound->addresses[depth];
        const struct region *region = space_find(space, address);

        if (reuse(&building, level, region, address))
            continue;

        struct place place = place_at(namer, region, address);
        bool is_in_file = region && region->image;

        if (!is_in_file)
            place.frame = jit_names_frame(namer->jit, process, space, address, time) ?: place.frame;
        push_place(&building, place, unwound->stack_pointers[depth]);
        if (is_in_file && building.recent && building.recent->count == level) {
            vec_push(building.recent,
                     (struct named_frame){region->image, address - region->bias, building.stack});
        }
    }
    push_added(&building, building.end);
    return building.stack;
}

uint32_t stack_namer_stack(struct stack_namer *namer, struct space *space,
                           const struct unwound *unwound, uint32_t thread, int64_t time)
{
    return build(
        namer, space, unwound, namer->catalog->threads.items[thread].process, time,
        (struct building){namer->catalog, .recent = &namer->recent[thread % NAMER_RECENT_STACKS]});
}

uint32_t stack_namer_call(struct stack_namer *namer, struct space *space,
                          const struct unwound *unwound, const struct tap_frames *sent,
                          int64_t time)
{
    uint32_t process = namer->catalog->threads.items[sent->thread].process;
    added_frames added = {0};
    uint32_t stack;

    vec_reserve(&added, 1);
    vec_each (running, &namer->resolvers) {
        if (running->resolver->framework == sent->framework && running->resolver->read_frames)
            running->resolver->read_frames(running->state, process, sent->bytes, sent->size,
                                           &added);
    }
    /* One whose address is not on the stack stays with the frame before it. */
    vec_each (frame, &added) {
        if (frame->address < unwound->stack_pointers[0])
            frame->address = UINT64_MAX;
    }
    stack =
        build(namer, space, unwound, process, time,
              (struct building){namer->catalog, 0, added.items, added.items + added.count, NULL});
    vec_free(&added);
    return stack;
}

uint32_t stack_namer_site(struct stack_namer *namer, struct space *space, uint64_t return_address)
{
    const struct region *region = space_find(space, return_address - 1);

    return region
               ? catalog_stack(namer->catalog, 0, place_at(namer, region, return_address - 1).frame)
               : 0;
}
