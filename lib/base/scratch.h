/* Memory for arrays that may outgrow the machine's. It is the heap's until scratch_enable() and a
 * budget are passed, and then that of unnamed files, mapped so that an array is still an array.
 * vec.h and sort.h allocate here, so other code seldom does. Any thread may. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/base/memory.h"

/* From now on, arrays take at most `budget` bytes of the heap, which is also their files'
 * resident_limit(). If no file can be had, or the disk fills, they go on growing in the heap, and
 * `warn` hears why, once. */
void scratch_enable(size_t budget, void (*warn)(const char *text));

/* SIZE_MAX until then. */
size_t scratch_budget(void);

/* As realloc(), from `size` bytes to about `*wanted` and no fewer than `least`. All three are
 * multiples of `unit`, as is the size that was given, which `*wanted` becomes. */
MEMORY_RESULT void *scratch_grow(void *memory, size_t size, size_t least, size_t *wanted,
                                 size_t unit);
void scratch_free(void *memory, size_t size);

/* If the memory has a file to itself, gives that a name in a folder of scratch_folder(). */
bool scratch_name(const void *memory, size_t size, int folder, const char *name);
