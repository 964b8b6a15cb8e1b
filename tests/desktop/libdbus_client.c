/* libdbus_client NAME STEP...: calls the service of work.h. A step is a method to call and wait
 * for, "+METHOD" to send without waiting, "?METHOD" to wait for through a pending call, or
 * "!SIGNAL". */
#include <dbus/dbus.h>

#include "work.h"

__attribute__((noinline)) bool take_step(DBusConnection *bus, const char *name, const char *step)
{
    DBusMessage *call = *step == '!'
                            ? dbus_message_new_signal(WORK_PATH, WORK_INTERFACE, step + 1)
                            : dbus_message_new_method_call(name, WORK_PATH, WORK_INTERFACE,
                                                           step + (*step == '+' || *step == '?'));
    bool is_one_way = *step == '+' || *step == '!';
    DBusPendingCall *pending = NULL;
    DBusMessage *reply = NULL;

    if (is_one_way) {
        dbus_message_set_no_reply(call, true);
        dbus_connection_send(bus, call, NULL);
    } else if (*step == '?' && dbus_connection_send_with_reply(bus, call, &pending, -1)) {
        dbus_pending_call_block(pending);
        reply = dbus_pending_call_steal_reply(pending);
        dbus_pending_call_unref(pending);
    } else {
        reply = dbus_connection_send_with_reply_and_block(bus, call, -1, NULL);
    }
    if (reply)
        dbus_message_unref(reply);
    dbus_message_unref(call);
    return reply || is_one_way;
}

int main(int argc, char **argv)
{
    DBusConnection *bus = dbus_bus_get(DBUS_BUS_SESSION, NULL);

    for (int i = 2; i < argc; i++) {
        if (!bus || !take_step(bus, argv[1], argv[i]))
            return 1;
    }
    return 0;
}
