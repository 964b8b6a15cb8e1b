/* What a Gecko process asks of the collector and tells it. Process 1 has mapped the mock libxul,
 * 2 is its child, and 3 has none. This file takes the place of the workspace. */
#include "collector/capture/resolver.h"
#include "ipdl-hooks/common/events.h"
#include "markers/handshake.h"
#include "tests/fuzz/fuzz.h"

enum {
    PROCESSES = 3
};

struct workspace {
    struct catalog catalog;
    struct space *with_libxul;
    struct space *empty;
};

extern const struct capture_resolver ipdl_capture_resolver;

struct catalog *workspace_catalog(struct workspace *workspace)
{
    return &workspace->catalog;
}

struct space *workspace_space(struct workspace *workspace, uint32_t process)
{
    return process == 1 ? workspace->with_libxul : workspace->empty;
}

void workspace_set_role(struct workspace *workspace, uint32_t process, const char *role)
{
    workspace->catalog.processes.items[process].role = catalog_string(&workspace->catalog, role);
}

void workspace_notice(struct workspace *workspace, uint32_t process, uint64_t count,
                      const char *text)
{
    (void)count;
    REQUIRE(process < workspace->catalog.processes.count && *text);
}

static void open_spaces(struct workspace *workspace)
{
    static struct image_cache *cache;
    struct mapping mapping = {.start = 4096, .end = MIB, .inode = 1, .path = MOCK_LIBXUL};
    struct error error;
    struct image *image = image_open(MOCK_LIBXUL, &error);

    REQUIRE(image);
    cache = image_cache_create();
    workspace->with_libxul = space_create(cache, 0);
    workspace->empty = space_create(cache, 0);
    space_map_image(workspace->with_libxul, &mapping, image);
}

static void ask(void *state, uint32_t process, struct input *input)
{
    struct input request = input_copy(input, input_byte(input));
    uint8_t answer[HANDSHAKE_MAX_PAYLOAD];

    REQUIRE(ipdl_capture_resolver.answer(state, process, request.bytes, request.size, answer) <=
            sizeof(answer));
    free((void *)request.bytes);
}

static void tell(void *state, uint32_t process, struct input *input, struct catalog *catalog)
{
    struct event event = {.framework = FRAMEWORK_IPDL, .kind = input_byte(input) % EVENT_LOST};
    struct input name = input_copy(input, input_byte(input));

    event.name = strtab_intern_bytes(&catalog->strings, name.bytes, name.size);
    event.id = input_number(input, 8);
    event.aux[IPDL_AUX_HEADER] = input_number(input, 8);
    ipdl_capture_resolver.event(state, process, &event);
    REQUIRE(event.name < strtab_count(&catalog->strings));
    free((void *)name.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct workspace workspace;
    struct input input = {data, size};

    if (!workspace.empty)
        open_spaces(&workspace);
    catalog_init(&workspace.catalog);
    for (uint32_t process = 1; process <= PROCESSES; process++)
        catalog_add_process(&workspace.catalog, (struct process){.parent = process == 2});

    void *state = ipdl_capture_resolver.create(&workspace);

    while (input.size) {
        uint8_t step = input_byte(&input);

        if (step & 1)
            ask(state, 1 + step / 2u % PROCESSES, &input);
        else
            tell(state, 1 + step / 2u % PROCESSES, &input, &workspace.catalog);
    }
    ipdl_capture_resolver.destroy(state);
    catalog_free(&workspace.catalog);
    return 0;
}
