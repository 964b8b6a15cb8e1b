#include "analysis/names/names.h"

#include "lib/base/text.h"
#include "lib/pt/code.h"
#include "lib/symbols/library_symbols.h"

struct wanted_name {
    uint32_t library; /* among the named libraries */
    uint64_t address;
    uint64_t function;
};

struct wanted_names {
    named_libraries libraries;
    struct map numbers; /* of those, from 1 */
    VEC(struct wanted_name) list;
};

static void want(struct wanted_names *wanted, struct library library, uint64_t address,
                 uint64_t function)
{
    if (!map_get(&wanted->numbers, library.path, library.build_id)) {
        vec_push(&wanted->libraries,
                 (struct named_library){.path = library.path, .build_id = library.build_id});
        map_put(&wanted->numbers, library.path, library.build_id, wanted->libraries.count);
    }

    uint64_t number = map_get(&wanted->numbers, library.path, library.build_id);

    vec_push(&wanted->list, (struct wanted_name){(uint32_t)number - 1, address, function});
}

static void want_frames(struct wanted_names *wanted, const struct catalog *catalog)
{
    vec_each (frame, &catalog->frames) {
        if (frame_lacks_symbol(catalog, frame))
            want(wanted, catalog->libraries.items[frame->library], frame->address, frame->function);
    }
}

static void want_traced_functions(struct wanted_names *wanted, struct recording *recording,
                                  const struct trace_code *code)
{
    vec_each (module, &code->modules) {
        struct library library = {catalog_string(&recording->catalog, module->path),
                                  catalog_string(&recording->catalog, module->build_id)};

        vec_each (part, &module->parts) {
            if (text_is_unnamed_function(code->functions.items[part->function].name))
                want(wanted, library, part->start, part->start);
        }
    }
}

static int compare_wanted(const void *left, const void *right)
{
    const struct wanted_name *a = left;
    const struct wanted_name *b = right;

    return COMPARE(a->library, b->library)     ?: COMPARE(a->function, b->function)
           ?: COMPARE(a->address, b->address);
}

static bool name_address(struct recording *recording, struct library_symbols *symbols,
                         uint32_t build, const struct wanted_name *wanted)
{
    struct image_function function;

    if (!library_symbols_function(symbols, wanted->address, &function) || !function.name)
        return false;
    late_symbols_add(recording, (struct late_symbol){
                                    .address = wanted->address,
                                    .function = function.size ? function.start : wanted->function,
                                    .build = build,
                                    .name = catalog_string(&recording->catalog, function.name),
                                });
    return true;
}

static void name_library(struct recording *recording, struct symbol_sources *sources,
                         struct named_library *library, const struct wanted_name *first,
                         const struct wanted_name *end)
{
    struct library_symbols *symbols =
        library_symbols_open(sources, catalog_text(&recording->catalog, library->path),
                             catalog_text(&recording->catalog, library->build_id));
    uint32_t build = library_build((struct library){library->path, library->build_id});

    library_symbols_note_time(symbols, recording->info.start_realtime);
    for (const struct wanted_name *wanted = first; wanted < end; wanted++)
        library_symbols_note_start(symbols, wanted->function);
    for (const struct wanted_name *wanted = first; wanted < end; wanted++) {
        bool is_named = name_address(recording, symbols, build, wanted);

        if (wanted == first || wanted->function != wanted[-1].function)
            ++*(is_named ? &library->named : &library->nameless);
    }
    library_symbols_close(symbols);
}

static named_libraries resolve(struct recording *recording, const struct trace_code *code,
                               struct symbol_sources *sources, const struct progress *progress)
{
    struct wanted_names wanted = {0};

    want_frames(&wanted, &recording->catalog);
    want_traced_functions(&wanted, recording, code);
    vec_sort(&wanted.list, compare_wanted);
    for (size_t first = 0, end = 0; first < wanted.list.count; first = end) {
        const struct wanted_name *list = wanted.list.items;

        while (end < wanted.list.count && list[end].library == list[first].library)
            end++;
        progress_update(progress, "reading symbols", list[first].library, wanted.libraries.count);
        name_library(recording, sources, &wanted.libraries.items[list[first].library], list + first,
                     list + end);
    }
    late_symbols_apply(recording);
    map_free(&wanted.numbers);
    vec_free(&wanted.list);
    return wanted.libraries;
}

named_libraries names_resolve(struct recording *recording, struct symbol_sources *sources,
                              const struct progress *progress)
{
    struct trace_code *code = trace_code_load(recording);
    named_libraries libraries = resolve(recording, code, sources, progress);

    trace_code_destroy(code);
    return libraries;
}

struct trace_code *names_resolve_with_code(struct recording *recording,
                                           struct symbol_sources *sources,
                                           const struct progress *progress)
{
    struct trace_code *code = trace_code_load(recording);
    size_t known = recording->symbols.list.count;
    named_libraries libraries = resolve(recording, code, sources, progress);

    vec_free(&libraries);
    if (recording->symbols.list.count == known)
        return code;
    trace_code_destroy(code);
    return trace_code_load(recording);
}
