/* Turns a profile's tables of functions, frames and stacks into the catalog's stacks. */
#pragma once

#include "ipdl-hooks/import/profile.h"

/* Replaces `thread->stacks` with those of `owner`: the thread's node, or what all threads share. */
void stacks_read(struct profile *profile, struct thread_source *thread, const struct node *owner);

/* The stack for a sample's index into them, or 0. */
uint32_t stacks_find(struct profile *profile, const struct thread_source *thread,
                     const struct node *index);
