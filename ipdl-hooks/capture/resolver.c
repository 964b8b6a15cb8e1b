/* The capture resolver: names messages from the libxul that each process runs, tells the tap where
 * to place its hooks, gives processes their roles and sites, and stacks their labels. */
#include <stdio.h>

#include "collector/capture/resolver.h"
#include "ipdl-hooks/capture/frames.h"
#include "ipdl-hooks/capture/roles.h"
#include "ipdl-hooks/common/events.h"
#include "ipdl-hooks/common/request.h"
#include "ipdl-hooks/libxul/locate.h"
#include "ipdl-hooks/libxul/names.h"
#include "lib/base/text.h"

enum {
    /* A compromised process could otherwise make up a new name with every event. */
    MAX_TYPES = 1 << 16
};

/* What is known of one libxul. Each part is worked out once, when it is first needed. */
struct build {
    struct image *image; /* NULL for processes whose libxul was not found */
    struct ipdl_names *names;
    bool looked_for_names;
    struct map name_ids; /* by type */
    struct gecko_frames *frames;
};

struct gecko_process {
    struct build *build;
    uint32_t hidden_name; /* a string */
    bool has_role;
};

struct capture {
    struct recorder *recorder;
    VEC(struct build *) builds;
    VEC(struct gecko_process) processes;
};

static bool is_same_build(const struct image *a, const struct image *b)
{
    return a == b ||
           (a && b && *image_build_id(a) && strcmp(image_build_id(a), image_build_id(b)) == 0);
}

static struct build *build_of_image(struct capture *capture, struct image *image)
{
    struct build *build;

    vec_each (known, &capture->builds) {
        if (is_same_build((*known)->image, image))
            return *known;
    }
    build = memory_new(1, sizeof(*build));
    build->image = image;
    vec_push(&capture->builds, build);
    return build;
}

static struct image *mapped_libxul(struct capture *capture, uint32_t process)
{
    const struct region *region =
        space_find_file(recorder_space(capture->recorder, process), IPDL_LIBRARY);

    return region ? region->image : NULL;
}

/* A child that was gone before its mappings could be read runs its ancestors' build. */
static struct build *find_build(struct capture *capture, uint32_t process)
{
    const struct catalog *catalog = recorder_catalog(capture->recorder);

    for (size_t depth = 0; process && depth < catalog->processes.count; depth++) {
        struct image *image = mapped_libxul(capture, process);

        if (image)
            return build_of_image(capture, image);
        process = catalog->processes.items[process].parent;
    }
    return build_of_image(capture, NULL);
}

static void look_for_names(struct capture *capture, struct build *build)
{
    struct error error;

    if (build->looked_for_names)
        return;
    build->looked_for_names = true;
    if (build->image)
        build->names = ipdl_names_open(build->image, &error);
    else
        error_format(&error, "the process has no readable " IPDL_LIBRARY);
    if (!build->names) {
        error_format(&error, "IPDL messages are shown by number: %s", error.text);
        recorder_caveat(capture->recorder, 0, 0, error.text);
    }
}

/* Names stay as Firefox's own profiler has them, so that the two can be compared. */
static void tell_of_faults(struct capture *capture, struct build *build, uint32_t type,
                           const char *name)
{
    const char *omitted = name ? ipdl_names_omitted(build->names, name) : NULL;
    char *text = NULL;

    if (omitted)
        text = memory_format("Firefox's table of names lacks %s, so it and each later message of "
                             "that protocol has the name of one after it",
                             omitted);
    else if (!name && (type == IPDL_ENDPOINT_BOUND_TYPE || type == IPDL_ENDPOINT_DROPPED_TYPE))
        text = memory_format("Firefox calls MANAGED_ENDPOINT_BOUND and _DROPPED messages %s",
                             IPDL_UNKNOWN_NAME);
    if (text)
        recorder_caveat(capture->recorder, 0, 0, text);
    free(text);
}

static uint32_t name_of(struct capture *capture, struct build *build, uint32_t type)
{
    struct catalog *catalog = recorder_catalog(capture->recorder);
    uint32_t id = (uint32_t)map_get(&build->name_ids, type, 0);
    const char *name = NULL;
    char number[32];

    if (id)
        return id;
    if (build->name_ids.count >= MAX_TYPES)
        return catalog_string(catalog, IPDL_UNKNOWN_NAME);
    look_for_names(capture, build);
    if (build->names) {
        name = ipdl_names_find(build->names, type);
        tell_of_faults(capture, build, type, name);
    } else {
        snprintf(number, sizeof(number), "IPDL 0x%x", type);
        name = number;
    }
    id = catalog_string(catalog, name ? name : IPDL_UNKNOWN_NAME);
    map_put(&build->name_ids, type, 0, id);
    return id;
}

static bool assign_role(struct capture *capture, uint32_t process, const struct event *event)
{
    const char *name = catalog_text(recorder_catalog(capture->recorder), event->name);
    const char *role = ipdl_role_of(name, (int64_t)event->id, event->kind == EVENT_TRANSFER_BEGIN);

    if (role)
        recorder_set_role(capture->recorder, process, role);
    return role != NULL;
}

static bool take_event(void *state, uint32_t process, struct event *event)
{
    struct capture *capture = state;
    struct gecko_process *gecko = vec_at(&capture->processes, process);

    if (event->kind == EVENT_PRIVATE || event->kind == EVENT_TRANSFER_END ||
        event->kind == EVENT_HANDLE_END || event->kind == EVENT_CALL_END)
        return true;
    if (!gecko->build)
        gecko->build = find_build(capture, process);
    if (!event->name)
        event->name = name_of(capture, gecko->build, ipdl_event_type(event));
    if (!gecko->has_role && (event->kind == EVENT_TRANSFER_BEGIN || event->kind == EVENT_ARRIVE))
        gecko->has_role = assign_role(capture, process, event);
    return true;
}

static const u32_vec *types_of(struct capture *capture, struct build *build)
{
    static const u32_vec none;

    look_for_names(capture, build);
    return build->names ? ipdl_names_types(build->names) : &none;
}

static size_t answer_names(struct capture *capture, struct build *build, size_t first, void *answer)
{
    const u32_vec *types = types_of(capture, build);
    size_t count = 0;

    for (; first + count < types->count && count < IPDL_NAMES_PER_PAGE; count++) {
        uint32_t type = types->items[first + count];
        uint64_t address = ipdl_names_address(build->names, type);
        struct ipdl_name name = {type, (uint32_t)address};

        if (address > UINT32_MAX)
            break;
        memcpy((char *)answer + count * sizeof(name), &name, sizeof(name));
    }
    return count * sizeof(struct ipdl_name);
}

/* NULL for a build with no image. */
static struct gecko_frames *frames_of(struct capture *capture, struct build *build)
{
    if (!build->frames && build->image)
        build->frames = gecko_frames_create(capture->recorder, build->image);
    return build->frames;
}

static size_t answer_settings(struct capture *capture, struct build *build, uint32_t process,
                              struct ipdl_settings *settings)
{
    const u32_vec *types = types_of(capture, build);

    memset(settings, 0, sizeof(*settings));
    if (frames_of(capture, build))
        gecko_frames_describe(build->frames, settings);
    vec_each (type, types) {
        if (ipdl_tells_remote_type(ipdl_names_find(build->names, *type)))
            settings->remote_type_message = *type;
    }
    if (settings->with_scripts && !settings->remote_type_message) {
        recorder_caveat(capture->recorder, 0, 0,
                        "Gecko's processes have no sites: ipcprof does not know the message by "
                        "which this libxul tells them theirs; try a newer ipcprof");
    }
    recorder_mention_scripts(capture->recorder, process);
    return sizeof(*settings);
}

static void take_remote_type(struct capture *capture, uint32_t process, const char *bytes,
                             size_t size)
{
    char *text = memory_format("%.*s", (int)MIN(size, IPDL_MAX_REMOTE_TYPE), bytes);
    const char *role = ipdl_role_of_remote_type(text);
    char *site = ipdl_site_of_remote_type(text);

    if (role) {
        recorder_set_role(capture->recorder, process, role);
        vec_at(&capture->processes, process)->has_role = true;
    }
    if (site)
        recorder_set_site(capture->recorder, process, site);
    free(site);
    free(text);
}

static size_t labels_at(void *state, struct image *image, uint64_t address, const char **texts,
                        size_t capacity)
{
    if (strcmp(text_basename(image_path(image)), IPDL_LIBRARY) != 0)
        return 0;
    return gecko_frames_labels_at(frames_of(state, build_of_image(state, image)), address, texts,
                                  capacity);
}

static void read_frames(void *state, uint32_t process, const void *bytes, size_t size,
                        added_frames *added)
{
    struct capture *capture = state;
    struct gecko_process *gecko = vec_at(&capture->processes, process);

    if (!gecko->build)
        gecko->build = find_build(capture, process);
    if (frames_of(capture, gecko->build))
        gecko_frames_read(gecko->build->frames, bytes, size, added);
}

/* The kernel names a process after its program's file. */
static bool names_a_file(struct space *space, const char *name)
{
    const struct region *region;

    for (size_t i = 0; (region = space_region(space, i)); i++) {
        if (strncmp(text_basename(region->mapping.path), name, strlen(name)) == 0)
            return true;
    }
    return false;
}

/* A new thread has the name of the one that started it, until it takes its own. */
static const char *hide_name(void *state, uint32_t process, bool is_main, const char *name)
{
    struct capture *capture = state;
    struct catalog *catalog = recorder_catalog(capture->recorder);
    struct gecko_process *gecko = vec_at(&capture->processes, process);

    if (is_main && ipdl_name_may_be_site(name) &&
        strcmp(name, catalog_text(catalog, catalog->processes.items[process].name)) != 0 &&
        mapped_libxul(capture, process) &&
        !names_a_file(recorder_space(capture->recorder, process), name))
        gecko->hidden_name = catalog_string(catalog, name);
    return gecko->hidden_name && strcmp(name, catalog_text(catalog, gecko->hidden_name)) == 0
               ? "Isolated Web Co"
               : NULL;
}

static bool locate(struct image *image, struct probe_plan *plan, struct error *error)
{
    return ipdl_has_source_hooks(image) || ipdl_locate(image, plan, error);
}

static void located(void *state, uint32_t process, const struct located *located)
{
    struct capture *capture = state;

    (void)process;
    if (located->problem) {
        char *text = memory_format(IPDL_WIRE_ONLY ": %s", located->problem);

        recorder_caveat(capture->recorder, 0, 0, text);
        free(text);
    }
}

/* An ancestor's build is no guide here: the answer must be about the very file that was mapped. */
static size_t answer_request(void *state, uint32_t process, const void *bytes, size_t size,
                             void *answer)
{
    struct capture *capture = state;
    struct ipdl_request request;
    struct build *build;

    if (size < sizeof(request))
        return 0;
    memcpy(&request, bytes, sizeof(request));
    if (request.subject == IPDL_TELL_REMOTE_TYPE) {
        take_remote_type(capture, process, (const char *)bytes + sizeof(request),
                         size - sizeof(request));
        return 0;
    }
    build = build_of_image(capture, mapped_libxul(capture, process));
    vec_at(&capture->processes, process)->build = build;
    if (request.subject == IPDL_ASK_SETTINGS)
        return answer_settings(capture, build, process, answer);
    return answer_names(capture, build, request.first, answer);
}

static void *create(struct recorder *recorder)
{
    struct capture *capture = memory_new(1, sizeof(*capture));

    capture->recorder = recorder;
    return capture;
}

static void destroy(void *state)
{
    struct capture *capture = state;

    vec_each (build, &capture->builds) {
        ipdl_names_close((*build)->names);
        gecko_frames_destroy((*build)->frames);
        map_free(&(*build)->name_ids);
        free(*build);
    }
    vec_free(&capture->builds);
    vec_free(&capture->processes);
    free(capture);
}

const struct resolver ipdl_resolver = {
    .framework = FRAMEWORK_IPDL,
    .create = create,
    .destroy = destroy,
    .event = take_event,
    .answer = answer_request,
    .locate = locate,
    .located = located,
    .labels_at = labels_at,
    .read_frames = read_frames,
    .hide_name = hide_name,
};
