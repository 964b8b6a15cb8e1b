#include "collector/capture/engines.h"

#include "lib/base/text.h"
#include "lib/binary/search/references.h"

enum {
    /* Searching every file would cost more, and would find the texts in tools such as this one. */
    MIN_SEARCHED_CODE = 16 << 20
};

#define FIRST_INTERVAL (100 * MILLISECOND)
#define LONGEST_INTERVAL (5 * SECOND)

static bool has_file(const struct engine *engine, const char *name)
{
    for (size_t i = 0; i < ENGINE_MAX_SIGNS && engine->files[i]; i++) {
        if (text_matches(engine->files[i], name))
            return true;
    }
    return false;
}

/* The index of the first engine whose text the file holds, or else of the list's NULL. */
static size_t search_texts(const struct engine *const *known, struct image *image)
{
    VEC(const char *) texts = {0};
    u32_vec owners = {0};
    uint32_t number = 0;

    for (; known[number]; number++) {
        for (size_t i = 0; i < ENGINE_MAX_SIGNS && known[number]->texts[i]; i++) {
            vec_push(&texts, known[number]->texts[i]);
            vec_push(&owners, number);
        }
    }
    vec_push(&owners, number);
    number = owners.items[references_first_string(image, texts.items, texts.count)];
    vec_free(&texts);
    vec_free(&owners);
    return number;
}

static const struct engine *search_image(struct engines *engines, struct image *image)
{
    uint64_t number = map_get(&engines->by_image, (uintptr_t)image, 0);

    if (!number) {
        number = search_texts(engines->known, image) + 1;
        map_put(&engines->by_image, (uintptr_t)image, 0, number);
    }
    return engines->known[number - 1];
}

static const struct engine *recognise(struct engines *engines, const struct region *region)
{
    const struct mapping *mapping = &region->mapping;

    for (const struct engine *const *engine = engines->known; mapping->inode && *engine; engine++) {
        if (has_file(*engine, text_basename(mapping->path)))
            return *engine;
    }
    return region->image && mapping->end - mapping->start >= MIN_SEARCHED_CODE
               ? search_image(engines, region->image)
               : NULL;
}

static struct process *entry_of(struct recorder *recorder, uint32_t process)
{
    return &recorder_catalog(recorder)->processes.items[process];
}

static void set_engine(struct recorder *recorder, uint32_t process, struct process_engine engine)
{
    if (entry_of(recorder, process)->engine.name == engine.name)
        return;
    entry_of(recorder, process)->engine = engine;
    writer_add_process(recorder_writer(recorder), process);
}

static void look_at(struct engines *engines, struct recorder *recorder, uint32_t process,
                    const struct region *region)
{
    struct catalog *catalog = recorder_catalog(recorder);
    const struct engine *engine =
        region && !entry_of(recorder, process)->engine.name ? recognise(engines, region) : NULL;

    if (engine) {
        set_engine(recorder, process,
                   (struct process_engine){catalog_string(catalog, engine->name),
                                           catalog_string(catalog, engine->framework)});
    }
}

static void look_at_all(struct engines *engines, struct recorder *recorder, uint32_t process)
{
    struct space *space = recorder_space(recorder, process);

    for (size_t i = 0; space_region(space, i); i++)
        look_at(engines, recorder, process, space_region(space, i));
}

static void stop_polling(struct engines *engines, uint32_t process)
{
    for (size_t i = engines->polled.count; i--;) {
        if (engines->polled.items[i].process == process)
            vec_remove(&engines->polled, i);
    }
}

void engines_take_item(struct engines *engines, struct recorder *recorder, const struct item *item)
{
    uint32_t process = item->process;

    if (!engines->known)
        return;
    switch (item->kind) {
    case ITEM_FORK:
        set_engine(recorder, process, entry_of(recorder, item->parent)->engine);
        break;
    case ITEM_EXEC:
        set_engine(recorder, process, (struct process_engine){0});
        break;
    case ITEM_MAPPING:
        look_at(engines, recorder, process,
                space_find(recorder_space(recorder, process), item->mapping.start));
        break;
    case ITEM_READ_MAPS:
        look_at_all(engines, recorder, process);
        stop_polling(engines, process);
        vec_push(&engines->polled,
                 (struct polled_process){process, item->time + FIRST_INTERVAL, FIRST_INTERVAL});
        break;
    case ITEM_RELEASE:
        stop_polling(engines, process);
        break;
    default:
        break;
    }
}

void engines_poll(struct engines *engines, struct recorder *recorder, int64_t now)
{
    vec_each (polled, &engines->polled) {
        if (now < polled->due || entry_of(recorder, polled->process)->engine.name)
            continue;
        look_at_all(engines, recorder, polled->process);
        polled->interval = MIN(2 * polled->interval, LONGEST_INTERVAL);
        polled->due = now + polled->interval;
    }
}

void engines_free(struct engines *engines)
{
    map_free(&engines->by_image);
    vec_free(&engines->polled);
}

void engine_report_unseen(struct recorder *recorder, uint32_t process, const char *why)
{
    struct stored_caveat caveat = {
        .start = TIME_UNKNOWN,
        .end = TIME_UNKNOWN,
        .process = process,
        .text = catalog_string(recorder_catalog(recorder), why),
        .kind = STORED_CAVEAT_UNSEEN_IPC,
    };

    writer_add_caveat(recorder_writer(recorder), &caveat);
}
