/* The source patcher on any text. Taking the hooks out must give back what they were put into. */
#include "ipdl-hooks/source/edit.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    byte_vec plain = {0};
    byte_vec patched = {0};
    byte_vec restored = {0};
    struct error error;

    edit_remove_hooks(data, size, &plain);

    uint8_t *text = memory_copy(plain.items, plain.count);

    if (edit_add_hooks(text, plain.count, &patched, &error)) {
        edit_remove_hooks(patched.items, patched.count, &restored);
        REQUIRE(patched.count > plain.count && restored.count == plain.count);
        REQUIRE(memcmp(restored.items, text, plain.count) == 0);
    }
    free(text);
    vec_free(&plain);
    vec_free(&patched);
    vec_free(&restored);
    return 0;
}
