/* The names in xcb-proto at build time. It holds no pointer, so it costs a process that never
 * speaks X11 neither a relocation nor a page. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    X11_NAME_SIZE = 60
};

enum x11_kind {
    X11_REQUEST,
    X11_EVENT,
    X11_GENERIC_EVENT,
    X11_ERROR,
    X11_KINDS
};

struct table_name {
    uint16_t kind;
    uint16_t number;
    char text[X11_NAME_SIZE];
};

struct table_protocol {
    char extension[X11_NAME_SIZE]; /* as QueryExtension has it: "" for the core */
    uint16_t first_name;
    uint16_t name_count;
};

extern const struct table_name table_names[];
extern const struct table_protocol table_protocols[];
extern const size_t table_protocol_count;
