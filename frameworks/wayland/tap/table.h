/* The protocols that were installed at build time. It holds no pointer, so it costs a process that
 * never speaks Wayland neither a relocation nor a page. */
#pragma once

#include "frameworks/common/tap/wire.h"

enum {
    WAYLAND_NAME_SIZE = 80,
    WAYLAND_SIGNATURE_SIZE = 32,
};

/* A request or an event. */
struct method_text {
    char name[WAYLAND_NAME_SIZE];
    char signature[WAYLAND_SIGNATURE_SIZE]; /* a letter for each argument on the wire */
    char creates[WAYLAND_NAME_SIZE]; /* the interface of its new object, unless the wire names it */
};

struct table_interface {
    char name[WAYLAND_NAME_SIZE];
    uint16_t first_method;
    uint16_t counts[WIRE_SIDES]; /* of requests, and of the events that follow them */
};

extern const struct method_text table_methods[];
extern const struct table_interface table_interfaces[];
extern const size_t table_interface_count;
