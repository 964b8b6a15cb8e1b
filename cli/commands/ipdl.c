/* ipcprof ipdl: tools for Gecko's binaries and sources. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/command.h"
#include "ipdl-hooks/libxul/locate.h"
#include "ipdl-hooks/libxul/names.h"
#include "ipdl-hooks/source/patch.h"
#include "lib/base/json.h"
#include "lib/base/text.h"

struct settings {
    bool json;
    bool undo;
};

extern const struct command ipdl_command;

static void print_names_json(const struct ipdl_names *names, const u32_vec *types)
{
    static struct json json;

    json_init(&json, json_write_to_stream, stdout);
    vec_each (type, types) {
        json_begin_object(&json);
        json_int(json_key(&json, "type"), *type);
        json_string(json_key(&json, "name"), ipdl_names_find(names, *type));
        json_end_object(&json);
        json_end_line(&json);
    }
    json_flush(&json);
}

static void print_names_text(const struct ipdl_names *names, const u32_vec *types)
{
    vec_each (type, types) {
        char *name = text_printable(ipdl_names_find(names, *type));

        printf("0x%06x %s\n", *type, name);
        free(name);
    }
}

static int run_names(const char *path, const struct settings *settings)
{
    struct error error;
    struct image *image = image_open(path, &error);
    struct ipdl_names *names = image ? ipdl_names_open(image, &error) : NULL;
    int status = names ? EXIT_OK : command_fail(&error);

    if (names)
        (settings->json ? print_names_json : print_names_text)(names, ipdl_names_types(names));
    ipdl_names_close(names);
    image_close(image);
    return status;
}

static void print_plan(const struct probe_plan *plan)
{
    static const char *const roles[] = {
        [IPDL_PROBE_SEND] = "async send",         [IPDL_PROBE_CALL_AHEAD] = "call's stack is taken",
        [IPDL_PROBE_CALL_BEGIN] = "call begins",  [IPDL_PROBE_GOT_REPLY] = "call has its reply",
        [IPDL_PROBE_CALL_END] = "call ends",      [IPDL_PROBE_HANDLE_BEGIN] = "handler begins",
        [IPDL_PROBE_HANDLE_END] = "handler ends",
    };

    vec_each (probe, &plan->probes)
        printf("0x%" PRIx64 " %s\n", probe->address, roles[probe->role]);
}

static int run_hooks(const char *path, const struct settings *settings)
{
    struct error error;
    struct image *image = image_open(path, &error);
    struct probe_plan plan = {0};
    int status = EXIT_OK;

    (void)settings;
    if (!image)
        return command_fail(&error);
    if (ipdl_has_source_hooks(image)) {
        puts("this build has hooks compiled in");
    } else if (ipdl_locate(image, &plan, &error)) {
        print_plan(&plan);
    } else {
        error_format(&error, "cannot place hooks in %s: %s; record will use the wire alone", path,
                     error.text);
        status = command_fail(&error);
    }
    plan_free(&plan);
    image_close(image);
    return status;
}

static int run_patch(const char *tree, const struct settings *settings)
{
    struct error error;
    const char *summary;

    if (!ipdl_patch_tree(tree, settings->undo, &summary, &error))
        return command_fail(&error);
    puts(summary);
    return EXIT_OK;
}

static const struct action {
    const char *name;
    int (*run)(const char *path, const struct settings *settings);
} actions[] = {
    {"names", run_names},
    {"hooks", run_hooks},
    {"patch", run_patch},
};

static int unknown_action(const char *typed)
{
    const char *names[COUNT_OF(actions) + 1] = {0};
    const char *meant;

    for (size_t i = 0; i < COUNT_OF(actions); i++)
        names[i] = actions[i].name;
    meant = command_suggest(typed, names);
    if (meant)
        return command_usage_error(&ipdl_command, "no action '%s'; did you mean '%s'?", typed,
                                   meant);
    return command_usage_error(&ipdl_command, "no action '%s'", typed);
}

static int run(int argc, char **argv)
{
    struct settings settings = {0};
    struct operands operands = command_parse(&ipdl_command, argc, argv, &settings);

    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(operands.items[0], actions[i].name) != 0)
            continue;
        if (operands.count < 2)
            return command_usage_error(&ipdl_command, "'%s' needs a path", actions[i].name);
        if (settings.json && actions[i].run != run_names)
            return command_usage_error(&ipdl_command, "--json goes only with 'names'");
        if (settings.undo && actions[i].run != run_patch)
            return command_usage_error(&ipdl_command, "--undo goes only with 'patch'");
        return actions[i].run(operands.items[1], &settings);
    }
    return unknown_action(operands.items[0]);
}

static const struct option options[] = {
    {.name = "json",
     .type = OPTION_FLAG,
     .offset = offsetof(struct settings, json),
     .help = "print names as JSON, one object a line"},
    {.name = "undo",
     .type = OPTION_FLAG,
     .offset = offsetof(struct settings, undo),
     .help = "take the patch out again"},
    {0},
};

const struct command ipdl_command = {
    .name = "ipdl",
    .topic = TOPIC_OTHER,
    .summary = "look into a build of Firefox, or add hooks to its source",
    .operands = "names LIBXUL | hooks LIBXUL | patch TREE",
    .description = "names   prints the type and the name of every IPDL message that a libxul.so\n"
                   "        knows. It needs no symbols.\n"
                   "hooks   prints where record would place its hooks in it, or why it cannot.\n"
                   "patch   adds hooks to a Firefox source tree, for a build of your own.\n",
    .example = "ipcprof ipdl names /usr/lib/firefox-esr/libxul.so\n"
               "ipcprof ipdl patch ~/src/firefox\n",
    .options = options,
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
