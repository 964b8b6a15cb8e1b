#include "cli/load.h"

#include "analysis/index/index.h"
#include "analysis/index/part.h"
#include "analysis/link/link.h"
#include "analysis/names/names.h"
#include "cli/symbols.h"
#include "cli/terminal.h"
#include "lib/base/scratch.h"
#include "lib/pt/code.h"

#define MEMORY_VARIABLE "IPCPROF_MEMORY"
#define DEFAULT_MEMORY (96 * MIB)

#define ENTRY(symbol) extern const struct link_rules symbol;
#include "link_rules.def"
#undef ENTRY

static const struct link_rules *const rules[] = {
#define ENTRY(symbol) &(symbol),
#include "link_rules.def"
#undef ENTRY
    NULL,
};

const char *load_path(struct operands operands, size_t index)
{
    return index < operands.count ? operands.items[index] : DEFAULT_RECORDING;
}

static const char *last_path = DEFAULT_RECORDING;

const char *load_last_path(void)
{
    return last_path;
}

static void warn(const char *text)
{
    command_say("%s", text);
}

static bool limit_memory(void)
{
    const char *text = getenv(MEMORY_VARIABLE);
    uint64_t budget = DEFAULT_MEMORY;

    if (text && *text && !units_parse_size(text, &budget)) {
        command_say(MEMORY_VARIABLE " takes a size such as 500M or 8G, not '%s'", text);
        return false;
    }
    scratch_enable(budget, warn);
    return true;
}

static struct trace_code **wanted_code;

static void name_frames(struct recording *recording)
{
    if (wanted_code) {
        trace_code_destroy(*wanted_code);
        *wanted_code = names_resolve_with_code(recording, symbols_sources(), &terminal_progress);
        return;
    }

    named_libraries libraries = names_resolve(recording, symbols_sources(), &terminal_progress);

    vec_free(&libraries);
}

/* `range` may be NULL. */
static struct model *build(const char *path, const struct time_span *range,
                           const struct model_options *options)
{
    struct model_part part;
    struct error error;
    struct recording *recording = recording_open(path, &error);

    if (!recording) {
        command_fail(&error);
        return NULL;
    }
    name_frames(recording);
    if (range && part_plan(recording, *range, &part))
        return part_build(recording, &part, options) ?: build(path, NULL, options);
    return index_build(recording, path, options);
}

static struct model *load(const char *path, enum load_detail detail, const struct time_span *range)
{
    last_path = path;
    if (!limit_memory())
        return NULL;

    struct model_options options = {
        .rules = rules,
        .progress = &terminal_progress,
        .without_traces = detail == LOAD_WITHOUT_TRACES,
    };
    struct model *model = index_open(path, name_frames, &options) ?: build(path, range, &options);

    terminal_progress_clear();
    return model;
}

struct model *load_model(const char *path, enum load_detail detail)
{
    return load(path, detail, NULL);
}

struct model *load_model_for(const char *path, enum load_detail detail,
                             const struct filter_options *filter)
{
    struct time_span range = filter_options_range(filter);

    return load(path, detail, &range);
}

struct model *load_model_and_code(const char *path, struct trace_code **code)
{
    *code = NULL;
    wanted_code = code;

    struct model *model = load_model(path, LOAD_WITHOUT_TRACES);

    wanted_code = NULL;
    return model;
}

struct model *load_quietly(struct recording *recording)
{
    named_libraries libraries = names_resolve(recording, symbols_sources(), NULL);

    vec_free(&libraries);
    return model_build(recording, &(struct model_options){.rules = rules, .without_traces = true});
}
