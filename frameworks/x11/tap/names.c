#include "frameworks/x11/tap/names.h"

enum {
    FIRST_EXTENSION_EVENT = 64
};

static ipcprof_name look_up(const char *extension, enum x11_kind kind, uint16_t number)
{
    static const char unknown[X11_KINDS][10] = {"Request", "Event", "Event", "Error"};

    for (size_t i = 0; i < table_protocol_count; i++) {
        const struct table_protocol *protocol = &table_protocols[i];
        const struct table_name *name = &table_names[protocol->first_name];

        if (strcmp(protocol->extension, extension) != 0)
            continue;
        for (size_t left = protocol->name_count; left; left--, name++) {
            if (name->kind == kind && name->number == number)
                return wire_name(extension, name->text);
        }
    }
    return wire_numbered_name(extension, unknown[kind], number);
}

static uint8_t first_code(const struct extension *extension, enum x11_kind kind)
{
    return kind == X11_EVENT ? extension->first_event : extension->first_error;
}

/* An event or an error belongs to the extension whose codes begin nearest below it. */
static ipcprof_name find_by_range(const struct names *names, enum x11_kind kind, uint8_t code,
                                  uint16_t detail)
{
    const struct extension *owner = NULL;

    for (size_t i = 0; i < X11_OPCODES - X11_FIRST_EXTENSION; i++) {
        uint8_t first = first_code(&names->extensions[i], kind);

        if (first && first <= code && (!owner || first > first_code(owner, kind)))
            owner = &names->extensions[i];
    }
    if (!owner)
        return look_up("", kind, code);
    /* XKB has one code for all of its events, and puts their number in the next byte. */
    if (kind == X11_EVENT && strcmp(owner->name, "XKEYBOARD") == 0 && code == owner->first_event)
        return look_up(owner->name, kind, detail);
    return look_up(owner->name, kind, code - first_code(owner, kind));
}

static ipcprof_name find(const struct names *names, enum x11_kind kind, uint8_t code,
                         uint16_t detail)
{
    if (kind == X11_EVENT || kind == X11_ERROR)
        return find_by_range(names, kind, code, detail);
    if (code < X11_FIRST_EXTENSION || !names->extensions[code - X11_FIRST_EXTENSION].name[0])
        return look_up("", kind, code);
    return look_up(names->extensions[code - X11_FIRST_EXTENSION].name, kind, detail);
}

ipcprof_name names_get(struct names *names, enum x11_kind kind, uint8_t code, uint16_t detail)
{
    bool is_core = code < (kind == X11_EVENT ? FIRST_EXTENSION_EVENT : X11_FIRST_EXTENSION);
    uint32_t key = (uint32_t)kind << 24 | (uint32_t)code << 16 | (is_core ? 0u : detail);
    struct cached_name *slot = &names->cache[(exchange_key(key, 0) >> 1) % X11_CACHED_NAMES];

    if (!slot->name || slot->code != key)
        *slot = (struct cached_name){key, find(names, kind, code, detail)};
    return slot->name;
}

void names_add_extension(struct names *names, uint8_t opcode, const struct extension *extension)
{
    if (opcode < X11_FIRST_EXTENSION)
        return;
    names->extensions[opcode - X11_FIRST_EXTENSION] = *extension;
    memset(names->cache, 0, sizeof(names->cache));
}
