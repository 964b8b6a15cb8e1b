/* The process's interned names: in its arena, or else in private memory. */
#pragma once

#include "markers/arena.h"

/* Makes `names`, which is empty, the table. */
void names_use(struct names *names);

/* Copies a table that other processes may be adding to. Every id in it stays valid. */
void names_copy(struct names *to, const struct names *from);

/* Moves the table out of an arena that is not this process's own. */
void names_make_private(void);
