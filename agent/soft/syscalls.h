/* The program's system calls. They are made from the cache, with the program's own registers, stack
 * and signal mask. The dispatcher sees each one before and after. */
#pragma once

#include "agent/soft/context.h"

enum {
    SYSCALL_SIZE = 2,
    CLONE_STUB_SIZE = 32,
};

/* These two are about the call at the machine's target. */
bool syscall_can_be_followed(struct context *context);

/* Sets the machine's `jump`. It does not return from an rt_sigreturn. */
void syscall_begin(struct context *context);

void syscall_end(struct context *context);

/* The address of the call that the clone stub around a position in the cache makes. */
uint64_t syscall_clone_site(const struct context *context, uint32_t position);
