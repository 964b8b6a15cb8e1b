/* Walks a profile's processes and threads. */
#pragma once

#include "ipdl-hooks/import/profile.h"

/* Reads the root process and all below it. */
void profile_read_processes(struct profile *profile, const struct node *root);
