#include "lib/pt/code.h"

#include <inttypes.h>

#include "lib/base/search.h"
#include "lib/base/text.h"
#include "lib/pt/format.h"
#include "lib/pt/overlay.h"
#include "trace.pb-c.h"

struct page {
    uint16_t first; /* the offset of `bytes` in the page */
    uint16_t size;
    uint8_t bytes[];
};

static const char *keep_text(struct trace_code *code, const char *text)
{
    return strtab_text(&code->strings, strtab_intern(&code->strings, text));
}

static enum function_role role_of(const char *name)
{
    if (strstr(name, "setjmp") || text_matches("*getcontext", name))
        return ROLE_SAVES_CONTEXT;
    if (strstr(name, "longjmp") || text_matches("*setcontext", name))
        return ROLE_RESTORES_CONTEXT;
    if (text_matches("_Unwind_*", name))
        return ROLE_THROWS;
    return text_matches("*swapcontext", name) ? ROLE_SWITCHES_STACK : ROLE_ORDINARY;
}

static uint32_t function_named(struct trace_code *code, uint32_t module, const char *name)
{
    uint32_t text = strtab_intern(&code->strings, name);
    uint32_t id = (uint32_t)map_get(&code->function_ids, module, text);

    if (id)
        return id;
    id = (uint32_t)code->functions.count;
    if (!map_get(&code->namesakes, text, 0))
        map_put(&code->namesakes, text, 0, id);
    vec_push(&code->functions, (struct trace_function){
                                   .name = strtab_text(&code->strings, text),
                                   .module = module,
                                   .namesake = (uint32_t)map_get(&code->namesakes, text, 0),
                                   .role = (uint8_t)role_of(name),
                                   .is_stub = text_matches("*@plt", name),
                               });
    map_put(&code->function_ids, module, text, id);
    return id;
}

static void add_function(struct trace_code *code, const struct recording *recording,
                         uint32_t module, const Ipcprof__Trace__Function *message)
{
    struct trace_module *owner = &code->modules.items[module];

    if (message->start + message->size <= message->start ||
        map_get(&code->part_starts, module, message->start))
        return;
    map_put(&code->part_starts, module, message->start, 1);

    const struct late_symbol *late = late_symbols_find(
        recording, owner->build_id[0] ? owner->build_id : owner->path, message->start);
    const char *name =
        late && !message->name[0] ? catalog_text(&recording->catalog, late->name) : message->name;
    char *label = name[0] ? NULL : text_unnamed_function(owner->path, message->start);
    uint32_t id = function_named(code, module, label ?: name);
    struct trace_function *function = &code->functions.items[id];

    if (message->size > function->size) {
        function->start = message->start;
        function->size = message->size;
    }
    vec_push(&owner->parts,
             (struct function_part){message->start, message->start + message->size, id});
    for (size_t i = 0; i + 3 <= message->n_landings; i += 3) {
        const uint32_t *offsets = &message->landings[i];

        vec_push(&owner->landings,
                 (struct image_landing){message->start + offsets[0], message->start + offsets[1],
                                        message->start + offsets[2]});
    }
    free(label);
}

static void add_page(struct trace_code *code, uint32_t module, const Ipcprof__Trace__Page *message)
{
    uint64_t number = message->address / TRACE_PAGE_SIZE;
    size_t first = message->address % TRACE_PAGE_SIZE;
    size_t size = MIN(message->code.len, TRACE_PAGE_SIZE - first);

    if (!size || map_get(&code->pages, module, number))
        return;

    struct page *page = bump_allocate(&code->storage, sizeof(*page) + size);

    page->first = (uint16_t)first;
    page->size = (uint16_t)size;
    memcpy(page->bytes, message->code.data, size);
    map_put_pointer(&code->pages, module, number, page);
}

static void add_module(struct trace_code *code, const struct recording *recording,
                       const Ipcprof__Trace__Module *message)
{
    uint32_t module = (uint32_t)map_get(&code->module_ids, message->id, 0);

    if (!module) {
        char *rest = memory_format("[%s]", text_basename(message->path));

        module = (uint32_t)code->modules.count;
        vec_push(&code->modules, (struct trace_module){
                                     .path = keep_text(code, message->path),
                                     .build_id = keep_text(code, message->build_id),
                                     .missing = message->missing,
                                     .rest = function_named(code, module, rest),
                                 });
        map_put(&code->module_ids, message->id, 0, module);
        free(rest);
    }
    for (size_t i = 0; i < message->n_pages; i++)
        add_page(code, module, message->pages[i]);
    for (size_t i = 0; i < message->n_functions; i++)
        add_function(code, recording, module, message->functions[i]);
}

static void add_patch(struct trace_code *code, struct trace_layout *layout,
                      const Ipcprof__Trace__Patch *message)
{
    if (!message->code.len || layout->patches.count == SPACE_MAX_PATCHES)
        return;

    const char *bytes = bump_copy(&code->storage, message->code.data, message->code.len);

    vec_push(&layout->patches, (struct trace_patch){
                                   message->order,
                                   {message->address, message->code.len, (const uint8_t *)bytes},
                               });
}

static void add_layout(struct trace_code *code, const Ipcprof__Trace__Layout *message)
{
    uint64_t index = map_get(&code->layout_ids, message->id, 0);

    if (!index) {
        index = code->layouts.count;
        vec_push(&code->layouts, (struct trace_layout){0});
        map_put(&code->layout_ids, message->id, 0, index);
    }
    for (size_t i = 0; i < message->n_patches; i++)
        add_patch(code, &code->layouts.items[index], message->patches[i]);
    for (size_t i = 0; i < message->n_mappings; i++) {
        const Ipcprof__Trace__Mapping *mapping = message->mappings[i];
        uint32_t module = (uint32_t)map_get(&code->module_ids, mapping->module, 0);

        if (module && mapping->start < mapping->end)
            vec_push(&code->layouts.items[index].mappings,
                     (struct trace_mapping){mapping->start, mapping->end, mapping->bias,
                                            mapping->offset, module});
    }
}

/* How many of some items, which each begin with their start and are sorted by it, start at the
 * address or before. */
static size_t count_up_to(const void *items, size_t count, size_t size, uint64_t address)
{
    return PARTITION_POINT(i, count,
                           *(const uint64_t *)((const char *)items + i * size) <= address);
}

/* By the word that each begins with. */
static int compare_starts(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

const struct trace_mapping *trace_layout_find(const struct trace_layout *layout, uint64_t address)
{
    const struct trace_mapping *mappings = layout->mappings.items;
    size_t count = count_up_to(mappings, layout->mappings.count, sizeof(*mappings), address);

    return count && address < mappings[count - 1].end ? &mappings[count - 1] : NULL;
}

uint64_t trace_layout_landing_pad(const struct trace_layout *layout, uint64_t return_address)
{
    const struct trace_mapping *mapping = trace_layout_find(layout, return_address - 1);

    if (!mapping)
        return 0;

    const struct trace_module *module = &layout->code->modules.items[mapping->module];
    const struct image_landing *landings = module->landings.items;
    uint64_t call = return_address - 1 - mapping->bias;
    size_t count = count_up_to(landings, module->landings.count, sizeof(*landings), call);

    return count && call < landings[count - 1].end ? landings[count - 1].pad + mapping->bias : 0;
}

static size_t read_pages(const struct trace_layout *layout, uint64_t address, uint8_t *bytes,
                         size_t size)
{
    const struct trace_mapping *mapping = trace_layout_find(layout, address);
    size_t done = 0;

    if (!mapping)
        return 0;
    size = MIN(size, mapping->end - address);
    while (done < size) {
        uint64_t at = address - mapping->bias + done;
        const struct page *page =
            map_get_pointer(&layout->code->pages, mapping->module, at / TRACE_PAGE_SIZE);
        size_t offset = page ? at % TRACE_PAGE_SIZE - page->first : 0;

        if (!page || offset >= page->size)
            break;

        size_t length = MIN(size - done, page->size - offset);

        memcpy(bytes + done, page->bytes + offset, length);
        done += length;
    }
    return done;
}

static size_t read_code(struct code_source *source, uint64_t address, uint8_t *bytes, size_t size)
{
    const struct trace_layout *layout = (const struct trace_layout *)source;
    struct overlay overlay =
        overlay_begin(address, bytes, size, read_pages(layout, address, bytes, size));

    vec_each (patch, &layout->patches)
        overlay_add(&overlay, &patch->patch);
    return overlay_size(&overlay);
}

static struct code_function find_function(struct code_source *source, uint64_t address)
{
    const struct trace_layout *layout = (const struct trace_layout *)source;
    const struct trace_mapping *mapping = trace_layout_find(layout, address);

    if (!mapping)
        return (struct code_function){.id = FUNCTION_PROBE, .end = UINT64_MAX};

    const struct trace_module *module = &layout->code->modules.items[mapping->module];
    const struct function_part *parts = module->parts.items;
    uint64_t bias = mapping->bias;
    size_t count = count_up_to(parts, module->parts.count, sizeof(*parts), address - bias);

    if (count && address - bias < parts[count - 1].end)
        return (struct code_function){parts[count - 1].function, parts[count - 1].start + bias,
                                      parts[count - 1].end + bias};
    return (struct code_function){
        .id = module->rest,
        .end = count < module->parts.count ? parts[count].start + bias : UINT64_MAX,
    };
}

struct trace_code *trace_code_load(const struct recording *recording)
{
    struct trace_code *code = memory_new(1, sizeof(*code));

    vec_push(&code->modules, (struct trace_module){.path = "", .build_id = ""});
    vec_push(&code->layouts, (struct trace_layout){0});
    vec_push(&code->functions, (struct trace_function){.name = ""});
    function_named(code, 0, "[kernel]");
    function_named(code, 0, "[gap]");
    function_named(code, 0, "[probe]");
    vec_each (chunk, &recording->chunks) {
        if (chunk->kind != CHUNK_TRACE_CODE)
            continue;

        Ipcprof__Trace__Code *message = (Ipcprof__Trace__Code *)recording_read_chunk(
            recording, chunk, &ipcprof__trace__code__descriptor);

        if (!message)
            continue;
        for (size_t i = 0; i < message->n_modules; i++)
            add_module(code, recording, message->modules[i]);
        for (size_t i = 0; i < message->n_layouts; i++)
            add_layout(code, message->layouts[i]);
        protobuf_c_message_free_unpacked(&message->base, NULL);
    }
    vec_each (module, &code->modules) {
        vec_sort(&module->parts, compare_starts);
        vec_sort(&module->landings, compare_starts);
    }
    vec_each (layout, &code->layouts) {
        layout->source = (struct code_source){read_code, find_function, .may_read_ahead = true};
        layout->code = code;
        vec_sort(&layout->mappings, compare_starts);
        vec_sort(&layout->patches, compare_starts);
    }
    return code;
}

void trace_code_destroy(struct trace_code *code)
{
    if (!code)
        return;
    vec_each (module, &code->modules) {
        vec_free(&module->parts);
        vec_free(&module->landings);
    }
    vec_each (layout, &code->layouts) {
        vec_free(&layout->mappings);
        vec_free(&layout->patches);
    }
    vec_free(&code->functions);
    vec_free(&code->modules);
    vec_free(&code->layouts);
    map_free(&code->layout_ids);
    map_free(&code->module_ids);
    map_free(&code->function_ids);
    map_free(&code->namesakes);
    map_free(&code->part_starts);
    map_free(&code->pages);
    strtab_free(&code->strings);
    bump_free(&code->storage);
    free(code);
}

struct trace_layout *trace_code_layout(const struct trace_code *code, uint32_t written_id)
{
    return &code->layouts.items[map_get(&code->layout_ids, written_id, 0)];
}
