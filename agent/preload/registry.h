/* The taps that were built in, and whether they run. */
#pragma once

#include "agent/preload/tap.h"

enum registry_state {
    REGISTRY_EARLY, /* our constructor has not run yet */
    REGISTRY_IDLE,  /* nothing records this program */
    REGISTRY_RUNNING,
};

extern const struct tap *const registry_taps[]; /* ends in NULL */
extern enum registry_state registry_state;

/* The constructor, and what to call when another library's constructor makes a socket first. */
void registry_start(void);
