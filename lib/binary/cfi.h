/* Call frame information: for an address, the rule that gives the caller's registers. libdw
 * interprets the tables once for each address, and the outcome is kept in a form that is quick to
 * apply. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/base/bump.h"
#include "lib/base/map.h"
#include "lib/binary/image.h"

enum location_kind {
    LOCATION_REGISTER,      /* register `base`, plus `offset` */
    LOCATION_SAVED,         /* on the stack, at the CFA plus `offset` */
    LOCATION_EXPRESSION,    /* the expression's value */
    LOCATION_AT_EXPRESSION, /* on the stack, at the expression's value */
};

struct location {
    uint8_t kind;
    uint8_t target; /* the caller's register that is found here */
    uint8_t base;
    uint8_t op_count;
    int32_t offset;
    const Dwarf_Op *ops;
};

enum rule_kind {
    RULE_NONE, /* the tables do not cover the address */
    RULE_CALL,
    RULE_SIGNAL, /* the "caller" was interrupted, and made no call */
    RULE_ROOT,
};

struct frame_rule {
    uint8_t kind;
    uint8_t count;
    bool needs_rbp;
    struct location cfa;         /* the canonical frame address: rsp before the call */
    struct location registers[]; /* callee-saved ones that are not listed are unchanged */
};

/* A zeroed cache is empty. */
struct cfi_cache {
    bool opened;
    Elf *segments_only; /* the file without its sections, or NULL */
    Dwarf_CFI *eh_frame;
    struct map rules;
    struct bump storage;
};

/* Never NULL. The rule lasts until the next call for the same image. */
const struct frame_rule *cfi_rule(struct image *image, uint64_t address);

void cfi_cache_free(struct cfi_cache *cache);
