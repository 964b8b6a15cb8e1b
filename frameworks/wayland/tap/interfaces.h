/* The interfaces that this process has met, from the built-in table or from the host's own
 * wl_interface structures, which also cover private and newer protocols. They are copied, as the
 * host may unload theirs, into storage that only grows and takes no lock. */
#pragma once

#include <stdatomic.h>

#include "frameworks/wayland/tap/table.h"

struct method {
    struct method_text text;
    bool creates_object;
    _Atomic ipcprof_name name;               /* once used */
    const struct interface *_Atomic creates; /* likewise */
};

struct interface {
    char name[WAYLAND_NAME_SIZE];
    uint16_t counts[WIRE_SIDES];
    struct method *methods[WIRE_SIDES]; /* by sender, then by opcode */
    const struct interface *next;
};

/* libwayland's ABI, from wayland-util.h. */
struct wl_message {
    const char *name;
    const char *signature;
    const struct wl_interface **types;
};

struct wl_interface {
    const char *name;
    int version;
    int request_count;
    const struct wl_message *requests;
    int event_count;
    const struct wl_message *events;
};

/* One that is not known has only its name. NULL when the storage is full. */
const struct interface *interface_find(const char *name);

/* Takes in the interface, and those of the objects that it creates. */
void interface_learn(const struct wl_interface *source);
