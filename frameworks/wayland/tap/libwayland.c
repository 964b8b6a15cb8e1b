#include "frameworks/wayland/tap/libwayland.h"

#include "frameworks/common/tap/wire.h"
#include "frameworks/wayland/tap/interfaces.h"

enum {
    ROUNDTRIP,
    ROUNDTRIP_QUEUE,
    MARSHAL,
    GET_ID,
    GET_CLASS,
    GET_FD,
    HOOK_COUNT
};

int number_getter(void *object);
const char *text_getter(void *object);

static struct hook hooks[HOOK_COUNT];
static struct hook server_hook;
static struct code_range client_library;

static int roundtrip(void *display)
{
    struct wait outer = wait_enter(FRAMEWORK_WAYLAND, HOOK_SITE, display);
    int result = HOOK_ORIGINAL(hooks[ROUNDTRIP], roundtrip)(display);

    wait_leave(outer, result < 0);
    return result;
}

static int roundtrip_queue(void *display, void *queue)
{
    struct wait outer = wait_enter(FRAMEWORK_WAYLAND, HOOK_SITE, display);
    int result = HOOK_ORIGINAL(hooks[ROUNDTRIP_QUEUE], roundtrip_queue)(display, queue);

    wait_leave(outer, result < 0);
    return result;
}

/* Every request passes here. The first that a round trip makes is its wl_display.sync. */
static void *marshal(void *proxy, uint32_t opcode, const struct wl_interface *interface,
                     uint32_t version, uint32_t flags, void *arguments)
{
    void *created;

    if (interface &&
        strcmp(HOOK_ORIGINAL(hooks[GET_CLASS], text_getter)(proxy), "wl_registry") == 0)
        interface_learn(interface);
    created =
        HOOK_ORIGINAL(hooks[MARSHAL], marshal)(proxy, opcode, interface, version, flags, arguments);
    if (created && wait_is_unbound(FRAMEWORK_WAYLAND)) {
        int fd = HOOK_ORIGINAL(hooks[GET_FD], number_getter)(wait_current.message);
        int callback = HOOK_ORIGINAL(hooks[GET_ID], number_getter)(created);

        wait_bind(ticket_of_sync(fd, (uint32_t)callback), wire_name("wl_display", "sync"), 0, 0);
    }
    return created;
}

static void *create_global(void *display, const struct wl_interface *interface, int version,
                           void *data, void *bind)
{
    interface_learn(interface);
    return HOOK_ORIGINAL(server_hook, create_global)(display, interface, version, data, bind);
}

static struct hook hooks[HOOK_COUNT] = {
    [ROUNDTRIP] = HOOK("wl_display_roundtrip", roundtrip),
    [ROUNDTRIP_QUEUE] = HOOK("wl_display_roundtrip_queue", roundtrip_queue),
    [MARSHAL] = HOOK("wl_proxy_marshal_array_flags", marshal),
    [GET_ID] = HOOK("wl_proxy_get_id", NULL),
    [GET_CLASS] = HOOK("wl_proxy_get_class", NULL),
    [GET_FD] = HOOK("wl_display_get_fd", NULL),
};

static struct hook server_hook = HOOK("wl_global_create", create_global);

/* By name, as programs that may run without Wayland carry stubs of these functions. */
void libwayland_probe(const struct tap_library *library)
{
    if (strstr(library->file, "libwayland-server"))
        hooks_install(WAYLAND_TAP_NAME, library, &server_hook, 1);
    if (strstr(library->file, "libwayland-client") &&
        hooks_install(WAYLAND_TAP_NAME, library, hooks, HOOK_COUNT))
        client_library = code_range_of(library);
}

bool libwayland_is_probed(uintptr_t site)
{
    return code_range_holds(client_library, site);
}
