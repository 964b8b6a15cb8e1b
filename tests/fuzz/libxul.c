/* The recovery of message names from a libxul, the search for where to place hooks, and the
 * reading of its labels. */
#include "ipdl-hooks/labels/code_labels.h"
#include "ipdl-hooks/labels/layout.h"
#include "ipdl-hooks/libxul/locate.h"
#include "ipdl-hooks/libxul/names.h"
#include "tests/fuzz/fuzz.h"

enum {
    MOST_CODE = 8192
};

static void recover_names(struct image *image)
{
    struct error error;
    struct ipdl_names *names = ipdl_names_open(image, &error);

    if (!names)
        return;

    const u32_vec *types = ipdl_names_types(names);

    vec_each (type, types) {
        const char *name = ipdl_names_find(names, *type);

        REQUIRE(name && strlen(name));
    }
    ipdl_names_close(names);
}

static void read_labels(struct image *image)
{
    struct ipdl_label_layout layout;
    struct ipdl_script_layout scripts;
    struct categories categories;
    struct code_labels *labels;
    struct image_bytes code;
    struct error error;

    if (!layout_find_labels(image, &layout, &error) || !image_section(image, ".text", &code))
        return;
    REQUIRE(layout.tls_index && layout.flags_offset < layout.frame_size);
    categories_read(&categories, image);
    REQUIRE(layout_find_scripts(image, &layout, &categories, &scripts, &error) ==
            (scripts.format_stack != 0));
    labels = code_labels_create(image, &layout, &categories);
    for (size_t offset = 0; offset < MIN(code.size, MOST_CODE); offset += 8) {
        const char *texts[4];

        for (size_t i = code_labels_at(labels, code.address + offset, texts, COUNT_OF(texts)); i--;)
            REQUIRE(strlen(texts[i]));
    }
    code_labels_destroy(labels);
    vec_free(&categories.names);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    struct probe_plan plan = {0};
    struct image *image = image_open_memory(data, size, "libxul.so", &error);

    if (!image)
        return 0;
    recover_names(image);
    read_labels(image);
    if (!ipdl_has_source_hooks(image) && ipdl_locate(image, &plan, &error))
        REQUIRE(plan.probes.count && plan.probes.count <= PROBE_PLAN_MAX);
    else
        REQUIRE(!plan.probes.count);
    plan_free(&plan);
    image_close(image);
    return 0;
}
