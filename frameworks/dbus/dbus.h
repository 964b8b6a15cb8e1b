/* What the D-Bus tap and its resolver agree on, beyond exchange.h. */
#pragma once

enum {
    FRAMEWORK_DBUS = 2
};
