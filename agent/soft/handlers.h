/* Puts a thunk in front of each of the program's signal handlers, so that a signal that comes in
 * translated code can be shown the program's own state. Safe on any thread and in a handler. */
#pragma once

#include <stdint.h>

/* As rt_sigaction takes it. */
struct kernel_action {
    void *handler;
    uint64_t flags;
    void *restorer;
    uint64_t mask;
};

/* Each returns its argument if there is nothing to do, as for SIG_IGN. */
void *handlers_wrap(void *handler);
void *handlers_unwrap(void *handler);

/* For handlers that were installed behind the back of libc's sigaction(). */
void handlers_wrap_installed(int signal);
void handlers_wrap_all_installed(void);
