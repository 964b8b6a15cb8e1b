/* Takes the place of collector/control/endpoint.c, so that a target opens no socket. */
#pragma once

#include <signal.h>

#include "tests/fuzz/fuzz.h"

struct fake_endpoint {
    const struct input *messages; /* still to be received */
    size_t count;
    size_t replies;
    volatile sig_atomic_t exhausted; /* a receive has found nothing */
};

extern struct fake_endpoint fake_endpoint;
