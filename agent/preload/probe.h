/* Probes: a tap's own function in place of one of the host's, for every caller, including those
 * inside its library and those that found it with dlsym().
 *
 * The function's first five bytes become a jump, and the instructions that they held run from a
 * stub nearby. No return address ever points into a stub, so stacks and exceptions unwind through a
 * probe. Install from a tap's library_loaded(), when no thread can be in the code yet. */
#pragma once

#include "agent/preload/tap.h"

enum {
    PROBE_JUMP_SIZE = 5
};

/* Starts zeroed, and must last. It serves one function, and may be installed again once that
 * function's library has been unloaded. */
struct probe {
    void *original; /* for the replacement to call */
    uint8_t *patched;
    uint8_t jump[PROBE_JUMP_SIZE];
};

/* Returns NULL, or why nothing was changed: a first instruction that is not known to be safe to
 * move, or a system that forbids changing code. The caller vouches that no branch lands inside the
 * first five bytes, which holds for a function that begins by building its frame. */
const char *probe_install(struct probe *probe, void *function, void *replacement);

/* Whether the probe's jump is in a library that is still loaded. */
bool probe_is_installed(const struct probe *probe);

/* What probe_install() would say of the instructions, for installing several probes or none. */
const char *probe_check(const void *function);

/* The two steps of installing, for a tap that builds its own stubs. The first returns `size` bytes
 * of executable memory within reach of a 32-bit jump from `near`, or NULL. The second writes there
 * or over a library's code. */
void *probe_allocate(const void *near, size_t size);
bool probe_write(void *address, const void *code, size_t size);
