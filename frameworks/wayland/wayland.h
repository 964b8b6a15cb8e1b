/* What the Wayland tap and its resolver agree on, beyond exchange.h. */
#pragma once

enum {
    FRAMEWORK_WAYLAND = 3
};
