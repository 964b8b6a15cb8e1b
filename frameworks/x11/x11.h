/* What the X11 tap and its resolver agree on, beyond exchange.h. */
#pragma once

enum {
    FRAMEWORK_X11 = 4
};
