/* The instructions that a probe moves out of a function. */
#include "agent/preload/prologue.h"
#include "tests/fuzz/fuzz.h"

enum {
    /* An instruction of the greatest length, from the last of the five bytes that a jump takes. */
    READABLE = 4 + 15
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    intptr_t distance = (int32_t)input_number(&input, 4);
    uint8_t function[READABLE] = {0};
    uint8_t moved[PROLOGUE_MAX_SIZE];

    memcpy(function, input.bytes, MIN(input.size, sizeof(function)));
    REQUIRE(prologue_move(function, (uintptr_t)function + (uintptr_t)distance, moved) <=
            sizeof(moved));
    return 0;
}
