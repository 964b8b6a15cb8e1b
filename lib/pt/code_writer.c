#include "lib/pt/code_writer.h"

#include "lib/pt/format.h"
#include "lib/pt/overlay.h"
#include "trace.pb-c.h"

enum {
    PAGES_PER_CHUNK = 48,
    FUNCTIONS_PER_CHUNK = 512,
};

struct module {
    struct image *image; /* or NULL */
    uint32_t path;
    uint32_t id;
    bool is_stored; /* in this segment */
    bool is_waiting;
    VEC(Ipcprof__Trace__Page) pages; /* these two wait to be stored */
    VEC(Ipcprof__Trace__Function) functions;
};

struct used_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t bias;
    uint64_t offset;
    struct module *module;
};

struct kept_patch {
    struct patch patch;
    bool is_used;
};

struct code_layout {
    struct code_source source;
    struct code_writer *code_writer;
    struct space *space;
    struct graph *graph;
    uint32_t id;
    VEC(struct used_mapping) mappings;
    size_t stored_mappings;
    struct map known; /* those mappings, by start and end */
    bool is_bound;
    bool is_waiting;
    VEC(struct kept_patch) patches; /* all that the space has */
    u32_vec waiting_patches;
    struct jit_layout jit;
};

struct code_writer {
    struct writer *writer;
    uint32_t segment;
    uint32_t last_layout;
    struct strtab paths;
    VEC(struct module *) modules;
    struct map module_by_file;
    u32_vec missing_paths;

    /* What this segment has or is about to get, by module and address. */
    struct map pages;
    struct map functions;
    VEC(struct module *) waiting_modules;
    VEC(struct code_layout *) waiting_layouts;
};

struct code_writer *code_writer_create(struct writer *writer)
{
    struct code_writer *code_writer = memory_new(1, sizeof(*code_writer));

    code_writer->writer = writer;
    code_writer->segment = writer_segment(writer);
    return code_writer;
}

static void forget_functions(struct module *module)
{
    vec_each (function, &module->functions)
        free(function->landings);
    vec_free(&module->functions);
}

void code_writer_destroy(struct code_writer *code_writer)
{
    vec_each (module, &code_writer->modules) {
        vec_free(&(*module)->pages);
        forget_functions(*module);
        free(*module);
    }
    strtab_free(&code_writer->paths);
    vec_free(&code_writer->modules);
    map_free(&code_writer->module_by_file);
    vec_free(&code_writer->missing_paths);
    map_free(&code_writer->pages);
    map_free(&code_writer->functions);
    vec_free(&code_writer->waiting_modules);
    vec_free(&code_writer->waiting_layouts);
    free(code_writer);
}

bool code_writer_begin(struct code_writer *code_writer)
{
    if (code_writer->segment == writer_segment(code_writer->writer))
        return false;
    code_writer->segment = writer_segment(code_writer->writer);
    map_free(&code_writer->pages);
    map_free(&code_writer->functions);
    vec_each (module, &code_writer->modules)
        (*module)->is_stored = false;
    return true;
}

const char *code_writer_missing_file(const struct code_writer *code_writer, size_t index)
{
    if (index >= code_writer->missing_paths.count)
        return NULL;
    return strtab_text(&code_writer->paths, code_writer->missing_paths.items[index]);
}

static void wait_for_storing(struct code_writer *code_writer, struct module *module)
{
    if (!module->is_waiting)
        vec_push(&code_writer->waiting_modules, module);
    module->is_waiting = true;
}

static struct module *module_of(struct code_writer *code_writer, const struct region *region)
{
    uint32_t path = strtab_intern(&code_writer->paths, region->mapping.path);
    struct module *module =
        map_get_pointer(&code_writer->module_by_file, (uintptr_t)region->image, path);

    if (!module) {
        module = memory_new(1, sizeof(*module));
        vec_push(&code_writer->modules, module);
        module->image = region->image;
        module->path = path;
        module->id = (uint32_t)code_writer->modules.count;
        map_put_pointer(&code_writer->module_by_file, (uintptr_t)region->image, path, module);
        if (!region->image)
            vec_push(&code_writer->missing_paths, path);
    }
    if (!module->is_stored)
        wait_for_storing(code_writer, module);
    return module;
}

static bool is_anonymous(const struct region *region)
{
    const char *path = region->mapping.path;

    return !region->image && strcmp(path, "[vdso]") != 0 && (path[0] != '/' || path[1] == '/');
}

static uint64_t bias_of(const struct region *region)
{
    return region->image ? region->bias : region->mapping.start - region->mapping.offset;
}

static void layout_waits(struct code_layout *layout)
{
    if (!layout->is_waiting)
        vec_push(&layout->code_writer->waiting_layouts, layout);
    layout->is_waiting = true;
}

/* The mapping that holds readable code at an address, or NULL. */
static const struct used_mapping *use_mapping(struct code_layout *layout, uint64_t address)
{
    const struct region *region = layout->space ? space_find(layout->space, address) : NULL;

    if (!region || is_anonymous(region))
        return NULL;

    const struct mapping *mapping = &region->mapping;
    uint64_t number = map_get(&layout->known, mapping->start, mapping->end);

    if (!number) {
        layout_waits(layout);
        vec_push(&layout->mappings,
                 (struct used_mapping){mapping->start, mapping->end, bias_of(region),
                                       mapping->offset, module_of(layout->code_writer, region)});
        number = layout->mappings.count;
        map_put(&layout->known, mapping->start, mapping->end, number);
    }
    return region->image ? &layout->mappings.items[number - 1] : NULL;
}

/* A segment of the file may start inside a page. */
static uint64_t first_in_page(struct image *image, uint64_t address, const uint8_t *bytes)
{
    uint64_t low = address - address % TRACE_PAGE_SIZE;

    for (uint64_t high = address, probe = low; low < high; probe = low + (high - low) / 2) {
        struct image_bytes found;

        if (image_bytes_at(image, probe, &found) && found.size > address - probe &&
            found.bytes + (address - probe) == bytes)
            high = probe;
        else
            low = probe + 1;
    }
    return low;
}

static void use_page(struct code_writer *code_writer, struct module *module, uint64_t address)
{
    struct image_bytes bytes;

    if (map_get(&code_writer->pages, module->id, address / TRACE_PAGE_SIZE) ||
        !image_bytes_at(module->image, address, &bytes))
        return;
    map_put(&code_writer->pages, module->id, address / TRACE_PAGE_SIZE, 1);

    Ipcprof__Trace__Page page = IPCPROF__TRACE__PAGE__INIT;

    page.address = first_in_page(module->image, address, bytes.bytes);
    page.code.data = (uint8_t *)bytes.bytes - (address - page.address);
    page.code.len =
        address - page.address + MIN(bytes.size, TRACE_PAGE_SIZE - address % TRACE_PAGE_SIZE);
    vec_push(&module->pages, page);
    wait_for_storing(code_writer, module);
}

static size_t read_file(struct code_layout *layout, uint64_t address, uint8_t *bytes, size_t size)
{
    const struct used_mapping *mapping = use_mapping(layout, address);
    struct image_bytes found;

    if (!mapping || !image_bytes_at(mapping->module->image, address - mapping->bias, &found))
        return 0;
    size = MIN(MIN(size, found.size), mapping->end - address);
    if (!size)
        return 0;
    memcpy(bytes, found.bytes, size);
    use_page(layout->code_writer, mapping->module, address - mapping->bias);
    use_page(layout->code_writer, mapping->module, address - mapping->bias + size - 1);
    return size;
}

static bool may_be_generated(const struct code_layout *layout, uint64_t address)
{
    if (!layout->jit.writer)
        return false;

    const struct region *region = space_find(layout->space, address);

    return !region || !region->image;
}

static size_t read_code(struct code_source *source, uint64_t address, uint8_t *bytes, size_t size)
{
    struct code_layout *layout = (struct code_layout *)source;
    size_t generated =
        may_be_generated(layout, address) ? jit_layout_read(&layout->jit, address, bytes, size) : 0;
    struct overlay overlay =
        overlay_begin(address, bytes, size, generated ?: read_file(layout, address, bytes, size));

    vec_each (kept, &layout->patches) {
        if (overlay_add(&overlay, &kept->patch) && !kept->is_used) {
            kept->is_used = true;
            vec_push(&layout->waiting_patches, (uint32_t)(kept - layout->patches.items));
            layout_waits(layout);
        }
    }
    return overlay_size(&overlay);
}

/* They stay the function's until it has been stored. */
static void describe_landings(Ipcprof__Trace__Function *function, struct image *image)
{
    image_landings landings = image_find_landings(image, function->start);
    u32_vec offsets = {0};

    vec_each (landing, &landings) {
        const uint64_t words[] = {landing->start - function->start, landing->end - function->start,
                                  landing->pad - function->start};

        if ((words[0] | words[1] | words[2]) > UINT32_MAX)
            continue;
        for (size_t i = 0; i < COUNT_OF(words); i++)
            vec_push(&offsets, (uint32_t)words[i]);
    }
    function->n_landings = offsets.count;
    function->landings = offsets.items;
    vec_free(&landings);
}

static struct code_function find_function(struct code_source *source, uint64_t address)
{
    struct code_layout *layout = (struct code_layout *)source;
    struct code_writer *code_writer = layout->code_writer;
    struct code_function generated;

    if (may_be_generated(layout, address) && jit_layout_function(&layout->jit, address, &generated))
        return generated;

    const struct used_mapping *mapping = use_mapping(layout, address);
    struct image_function found;

    if (!mapping || !image_find_function(mapping->module->image, address - mapping->bias, &found))
        return (struct code_function){.end = UINT64_MAX};
    if (!map_get(&code_writer->functions, mapping->module->id, found.start)) {
        Ipcprof__Trace__Function function = IPCPROF__TRACE__FUNCTION__INIT;

        function.start = found.start;
        function.size = found.size;
        function.name = (char *)(found.name ? found.name : "");
        describe_landings(&function, mapping->module->image);
        vec_push(&mapping->module->functions, function);
        map_put(&code_writer->functions, mapping->module->id, found.start, 1);
        wait_for_storing(code_writer, mapping->module);
    }
    return (struct code_function){0, found.start + mapping->bias,
                                  found.start + found.size + mapping->bias};
}

struct code_layout *code_layout_create(struct code_writer *code_writer)
{
    struct code_layout *layout = memory_new(1, sizeof(*layout));

    layout->source = (struct code_source){.read = read_code, .function = find_function};
    layout->code_writer = code_writer;
    layout->graph = graph_create(&layout->source);
    layout->id = layout->jit.id = ++code_writer->last_layout;
    return layout;
}

void code_layout_destroy(struct code_layout *layout)
{
    graph_destroy(layout->graph);
    vec_free(&layout->mappings);
    map_free(&layout->known);
    vec_free(&layout->patches);
    vec_free(&layout->waiting_patches);
    jit_layout_free(&layout->jit);
    free(layout);
}

/* The first space decides what they are. */
static bool has_patches_of(struct code_layout *layout, struct space *space)
{
    const struct patch *patch;
    size_t count = 0;

    for (; space && (patch = space_patch_at(space, count)); count++) {
        if (!layout->is_bound)
            vec_push(&layout->patches, (struct kept_patch){.patch = *patch});
        else if (count == layout->patches.count ||
                 layout->patches.items[count].patch.bytes != patch->bytes)
            return false;
    }
    layout->is_bound = true;
    return count == layout->patches.count;
}

bool code_layout_bind(struct code_layout *layout, struct space *space, struct jit_writer *jit,
                      int64_t time)
{
    if ((layout->is_bound && !jit_layout_fits(&layout->jit, jit, time)) ||
        !has_patches_of(layout, space))
        return false;
    vec_each (used, &layout->mappings) {
        const struct region *region = space ? space_find(space, used->start) : NULL;

        if (!region || region->mapping.start != used->start || region->mapping.end != used->end ||
            region->image != used->module->image || bias_of(region) != used->bias)
            return false;
    }
    layout->space = space;
    layout->jit.writer = jit;
    layout->jit.time = time;
    return true;
}

uint32_t code_layout_id(const struct code_layout *layout)
{
    return layout->id;
}

struct graph *code_layout_graph(const struct code_layout *layout)
{
    return layout->graph;
}

static void store_module(struct code_writer *code_writer, struct module *module)
{
    Ipcprof__Trace__Page *pages[PAGES_PER_CHUNK];
    Ipcprof__Trace__Function *functions[FUNCTIONS_PER_CHUNK];
    Ipcprof__Trace__Module message = IPCPROF__TRACE__MODULE__INIT;
    Ipcprof__Trace__Code code = IPCPROF__TRACE__CODE__INIT;
    size_t page = 0;
    size_t function = 0;

    message.id = module->id;
    message.path = (char *)strtab_text(&code_writer->paths, module->path);
    message.build_id = (char *)(module->image ? image_build_id(module->image) : "");
    message.missing = !module->image;
    message.pages = pages;
    message.functions = functions;
    code.n_modules = 1;
    code.modules = (Ipcprof__Trace__Module *[]){&message};
    do {
        message.n_pages = MIN(module->pages.count - page, COUNT_OF(pages));
        message.n_functions = MIN(module->functions.count - function, COUNT_OF(functions));
        for (size_t i = 0; i < message.n_pages; i++)
            pages[i] = &module->pages.items[page++];
        for (size_t i = 0; i < message.n_functions; i++)
            functions[i] = &module->functions.items[function++];
        writer_add_chunk(code_writer->writer, CHUNK_TRACE_CODE, &code.base);
    } while (page < module->pages.count || function < module->functions.count);
    vec_free(&module->pages);
    forget_functions(module);
    module->is_waiting = false;
    module->is_stored = true;
}

static void store_patches(struct code_writer *code_writer, struct code_layout *layout)
{
    Ipcprof__Trace__Patch patches[PAGES_PER_CHUNK];
    Ipcprof__Trace__Patch *pointers[PAGES_PER_CHUNK];
    Ipcprof__Trace__Layout message = IPCPROF__TRACE__LAYOUT__INIT;
    Ipcprof__Trace__Code code = IPCPROF__TRACE__CODE__INIT;
    u32_vec *waiting = &layout->waiting_patches;

    message.id = layout->id;
    message.patches = pointers;
    code.n_layouts = 1;
    code.layouts = (Ipcprof__Trace__Layout *[]){&message};
    while (waiting->count) {
        message.n_patches = MIN(waiting->count, COUNT_OF(patches));
        for (size_t i = 0; i < message.n_patches; i++) {
            uint32_t order = waiting->items[--waiting->count];
            const struct patch *patch = &layout->patches.items[order].patch;

            ipcprof__trace__patch__init(pointers[i] = &patches[i]);
            patches[i].address = patch->address;
            patches[i].code = (ProtobufCBinaryData){patch->size, (uint8_t *)patch->bytes};
            patches[i].order = order;
        }
        writer_add_chunk(code_writer->writer, CHUNK_TRACE_CODE, &code.base);
    }
}

static void store_layout(struct code_writer *code_writer, struct code_layout *layout)
{
    size_t count = layout->mappings.count - layout->stored_mappings;
    Ipcprof__Trace__Mapping *mappings = memory_new(count, sizeof(*mappings));
    Ipcprof__Trace__Layout message = IPCPROF__TRACE__LAYOUT__INIT;
    Ipcprof__Trace__Code code = IPCPROF__TRACE__CODE__INIT;

    message.id = layout->id;
    message.n_mappings = count;
    message.mappings = memory_new(count, sizeof(*message.mappings));
    for (size_t i = 0; i < count; i++) {
        const struct used_mapping *used = &layout->mappings.items[layout->stored_mappings++];

        ipcprof__trace__mapping__init(&mappings[i]);
        mappings[i].start = used->start;
        mappings[i].end = used->end;
        mappings[i].bias = used->bias;
        mappings[i].offset = used->offset;
        mappings[i].module = used->module->id;
        message.mappings[i] = &mappings[i];
    }
    code.n_layouts = 1;
    code.layouts = (Ipcprof__Trace__Layout *[]){&message};
    writer_add_chunk(code_writer->writer, CHUNK_TRACE_CODE, &code.base);
    free(message.mappings);
    free(mappings);
    store_patches(code_writer, layout);
    layout->is_waiting = false;
}

void code_writer_flush(struct code_writer *code_writer)
{
    vec_each (module, &code_writer->waiting_modules)
        store_module(code_writer, *module);
    vec_each (layout, &code_writer->waiting_layouts)
        store_layout(code_writer, *layout);
    code_writer->waiting_modules.count = 0;
    code_writer->waiting_layouts.count = 0;
}
