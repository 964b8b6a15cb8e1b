/* libdbus. A dispatched message's handler is seen whole. One that the host pops for itself is
 * taken to be handled until the host frees it or goes back to the connection. */
#include "frameworks/dbus/tap/clients.h"

enum {
    SEND_AND_BLOCK,
    SEND_WITH_REPLY,
    PENDING_BLOCK,
    SET_SERIAL,
    DISPATCH,
    GET_REPLY_SERIAL,
    POP,
    UNREF,
    READ_WRITE,
    GET_COMPLETED,
    GET_TYPE,
    GET_SERIAL,
    GET_INTERFACE,
    GET_MEMBER,
    GET_SENDER,
    HOOK_COUNT
};

enum {
    REMEMBERED_CALLS = 1024
};

int number_getter(void *object);
const char *text_getter(void *message);
void object_action(void *object);

static struct hook hooks[HOOK_COUNT];
static struct hook private_hook;
static struct code_range libdbus;

/* A DBusPendingCall has no accessor for its message. A slot that is taken over costs a wait. */
static struct remembered_call {
    const void *pending;
    uint32_t serial;
    ipcprof_name name;
} remembered[REMEMBERED_CALLS];

static AGENT_TLS struct remembered_call last_queued;
static AGENT_TLS const void *popped;
static AGENT_TLS struct dispatch {
    bool awaits_message;
    uint64_t ticket;
} dispatching;

/* Returns false for a reply, which has no handler and is nearly always written by its own thread.
 */
static bool summarize(void *message, struct summary *summary)
{
    *summary = (struct summary){.type = HOOK_ORIGINAL(hooks[GET_TYPE], number_getter)(message)};
    if (type_is_reply(summary->type))
        return false;
    summary->serial = (uint32_t)HOOK_ORIGINAL(hooks[GET_SERIAL], number_getter)(message);
    summary->interface = HOOK_ORIGINAL(hooks[GET_INTERFACE], text_getter)(message);
    summary->member = HOOK_ORIGINAL(hooks[GET_MEMBER], text_getter)(message);
    return true;
}

static bool describe_handler(void *message, struct event *begin)
{
    struct summary summary;

    if (!summarize(message, &summary))
        return false;
    summary.sender = HOOK_ORIGINAL(hooks[GET_SENDER], text_getter)(message);
    *begin = summary_handled(&summary);
    return true;
}

static struct remembered_call *slot_of(const void *pending)
{
    return &remembered[(exchange_key((uintptr_t)pending, 0) >> 1) % REMEMBERED_CALLS];
}

static TAP_USUAL void *send_and_block(void *connection, void *message, int timeout, void *error)
{
    struct wait outer = wait_enter(FRAMEWORK_DBUS, HOOK_SITE, NULL);
    void *reply =
        HOOK_ORIGINAL(hooks[SEND_AND_BLOCK], send_and_block)(connection, message, timeout, error);

    wait_leave(outer, !reply);
    return reply;
}

/* This and the next are also the two steps of the one above, which has no need of them. */
static uint32_t send_with_reply(void *connection, void *message, void **pending, int timeout)
{
    __typeof__(send_with_reply) *original = hooks[SEND_WITH_REPLY].probe.original;
    uint32_t sent;

    if (wait_is_unbound(FRAMEWORK_DBUS) && code_range_holds(libdbus, HOOK_SITE))
        return original(connection, message, pending, timeout);
    last_queued.serial = 0;
    sent = original(connection, message, pending, timeout);
    if (sent && pending && *pending) {
        last_queued.pending = *pending;
        *slot_of(*pending) = last_queued;
    }
    return sent;
}

static void wait_for_pending(void *pending, uintptr_t site)
{
    struct remembered_call call = *slot_of(pending);
    struct wait outer = wait_enter(FRAMEWORK_DBUS, site, NULL);

    if (call.pending == pending && call.serial &&
        !HOOK_ORIGINAL(hooks[GET_COMPLETED], number_getter)(pending))
        wait_bind(ticket_of_request(call.serial, call.name), call.name, 0, 0);
    HOOK_ORIGINAL(hooks[PENDING_BLOCK], object_action)(pending);
    wait_leave(outer, false);
}

static void pending_block(void *pending)
{
    if (wait_current.site && code_range_holds(libdbus, HOOK_SITE))
        HOOK_ORIGINAL(hooks[PENDING_BLOCK], pending_block)(pending);
    else
        wait_for_pending(pending, HOOK_SITE);
}

static TAP_USUAL void set_serial(void *message, uint32_t serial)
{
    struct summary summary;

    HOOK_ORIGINAL(hooks[SET_SERIAL], set_serial)(message, serial);
    if (message && probes_are_wanted() && summarize(message, &summary)) {
        last_queued.name = summary_queued(&summary);
        last_queued.serial = serial;
    }
}

static TAP_USUAL int dispatch(void *connection)
{
    struct dispatch outer = dispatching;
    int status;

    dispatching = (struct dispatch){.awaits_message = probes_are_wanted()};
    status = HOOK_ORIGINAL(hooks[DISPATCH], dispatch)(connection);
    if (dispatching.ticket) {
        tap_emit(&(struct event){
            .kind = EVENT_HANDLE_END,
            .framework = FRAMEWORK_DBUS,
            .id = dispatching.ticket,
        });
    }
    dispatching = outer;
    return status;
}

/* The first thing that dispatch() asks of the message that it takes from the queue is its reply
 * serial, through one of the two functions below, depending on the version. */
static TAP_USUAL void note_dispatched(void *message)
{
    struct event begin;

    dispatching.awaits_message = false;
    if (describe_handler(message, &begin)) {
        dispatching.ticket = begin.id;
        tap_emit(&begin);
    }
}

static uint32_t get_reply_serial(void *message)
{
    if (dispatching.awaits_message && message)
        note_dispatched(message);
    return HOOK_ORIGINAL(hooks[GET_REPLY_SERIAL], get_reply_serial)(message);
}

static uint32_t get_serial_if_reply(void *message)
{
    if (dispatching.awaits_message && message)
        note_dispatched(message);
    return HOOK_ORIGINAL(private_hook, get_serial_if_reply)(message);
}

static void finish_popped(void)
{
    if (popped)
        handler_close();
    popped = NULL;
}

static void *pop(void *connection)
{
    struct event begin;
    void *message;

    finish_popped();
    message = HOOK_ORIGINAL(hooks[POP], pop)(connection);
    if (message && probes_are_wanted() && describe_handler(message, &begin)) {
        handler_open(&begin);
        popped = message;
    }
    return message;
}

static void unref(void *message)
{
    if (message == popped)
        finish_popped();
    HOOK_ORIGINAL(hooks[UNREF], unref)(message);
}

static uint32_t read_write(void *connection, int timeout)
{
    finish_popped();
    return HOOK_ORIGINAL(hooks[READ_WRITE], read_write)(connection, timeout);
}

static struct hook hooks[HOOK_COUNT] = {
    [SEND_AND_BLOCK] = HOOK("dbus_connection_send_with_reply_and_block", send_and_block),
    [SEND_WITH_REPLY] = HOOK("dbus_connection_send_with_reply", send_with_reply),
    [PENDING_BLOCK] = HOOK("dbus_pending_call_block", pending_block),
    [SET_SERIAL] = HOOK("dbus_message_set_serial", set_serial),
    [DISPATCH] = HOOK("dbus_connection_dispatch", dispatch),
    [GET_REPLY_SERIAL] = HOOK("dbus_message_get_reply_serial", get_reply_serial),
    [POP] = HOOK("dbus_connection_pop_message", pop),
    [UNREF] = HOOK("dbus_message_unref", unref),
    [READ_WRITE] = HOOK("dbus_connection_read_write", read_write),
    [GET_COMPLETED] = HOOK("dbus_pending_call_get_completed", NULL),
    [GET_TYPE] = HOOK("dbus_message_get_type", NULL),
    [GET_SERIAL] = HOOK("dbus_message_get_serial", NULL),
    [GET_INTERFACE] = HOOK("dbus_message_get_interface", NULL),
    [GET_MEMBER] = HOOK("dbus_message_get_member", NULL),
    [GET_SENDER] = HOOK("dbus_message_get_sender", NULL),
};

static struct hook private_hook =
    HOOK("_dbus_message_get_reply_serial_if_reply", get_serial_if_reply);

bool libdbus_probe(const struct tap_library *library)
{
    if (!hooks_install(DBUS_TAP_NAME, library, hooks, HOOK_COUNT))
        return false;
    hooks_install(DBUS_TAP_NAME, library, &private_hook, 1);
    libdbus = code_range_of(library);
    return true;
}
