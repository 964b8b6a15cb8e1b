/* Gives a recording to the commands that read one, in this process, and checks what they print. */
#pragma once

#include "tests/fuzz/fuzz.h"

enum {
    EVERY_READER = 0
};

/* Any other `choice` picks one command, as running them all would be slow. */
void read_recording(const uint8_t *bytes, size_t size, uint32_t choice);
