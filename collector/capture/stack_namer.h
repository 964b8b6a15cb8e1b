/* Turns addresses in a process into the catalog's frames and stacks, with the frames that the
 * frameworks add to them. */
#pragma once

#include "collector/capture/jit_names.h"
#include "collector/capture/resolver.h"
#include "lib/binary/unwind.h"
#include "lib/recording/catalog.h"

enum {
    NAMER_RECENT_STACKS = 64
};

/* A frame in a file, and the stack that it and its callers make. */
struct named_frame {
    const struct image *image;
    uint64_t address;
    uint32_t stack;
};

typedef VEC(struct named_frame) named_frames;

/* Set the first two; the rest starts zeroed. */
struct stack_namer {
    struct catalog *catalog;
    struct jit_names *jit;
    VEC(struct running_resolver) resolvers; /* those that add frames */
    struct map libraries;                   /* image -> its id in the catalog */
    struct map places; /* from (image, address) to where its frames start in `frames` */
    u32_vec frames;    /* for each place its own, then its labels', and then 0 */
    uint32_t epoch;    /* counts the times that the catalog has forgotten its stacks */
    /* The outer frames of some threads' last samples, root first, which the next often shares. */
    named_frames recent[NAMER_RECENT_STACKS];
};

void stack_namer_add_resolver(struct stack_namer *namer, struct running_resolver running);

/* Call it whenever the catalog forgets its stacks. */
void stack_namer_forget(struct stack_namer *namer);
void stack_namer_free(struct stack_namer *namer);

uint32_t stack_namer_stack(struct stack_namer *namer, struct space *space,
                           const struct unwound *unwound, uint32_t thread, int64_t time);

/* What a tap sent with a call's stack, for its resolver to read. */
struct tap_frames {
    uint8_t framework;
    uint32_t thread;
    const void *bytes;
    size_t size;
};

uint32_t stack_namer_call(struct stack_namer *namer, struct space *space,
                          const struct unwound *unwound, const struct tap_frames *sent,
                          int64_t time);

/* A stack of the one frame that would be returned to, or 0 if no code is known there. */
uint32_t stack_namer_site(struct stack_namer *namer, struct space *space, uint64_t return_address);
