/* Names a connection's requests, events and errors: "InternAtom", "RENDER.Composite". A server
 * numbers its extensions as it likes, so each is known from its QueryExtension on. */
#pragma once

#include "frameworks/common/tap/wire.h"
#include "frameworks/x11/tap/table.h"

enum {
    X11_FIRST_EXTENSION = 128,
    X11_OPCODES = 256,
    X11_CACHED_NAMES = 512,
};

struct extension {
    char name[X11_NAME_SIZE]; /* "" if it was never queried */
    uint8_t first_event;      /* 0 if it has none, as for the next */
    uint8_t first_error;
};

/* Starts zeroed. */
struct names {
    struct cached_name {
        uint32_t code;
        ipcprof_name name;
    } cache[X11_CACHED_NAMES];
    struct extension extensions[X11_OPCODES - X11_FIRST_EXTENSION];
};

void names_add_extension(struct names *names, uint8_t opcode, const struct extension *extension);

/* `code` is the opcode, the event's or the error's code, or a generic event's extension. `detail`
 * is the second byte of a request or an event, or a generic event's type. */
ipcprof_name names_get(struct names *names, enum x11_kind kind, uint8_t code, uint16_t detail);
