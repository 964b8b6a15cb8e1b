/* Prints very many calls in any order, such as the slowest first, without jumping about in a model
 * that lies in files. Past the first thousand, each batch is printed in the order of time into a
 * buffer, and then put out in the order that was asked for. */
#pragma once

#include "lib/base/vec.h"

/* It must write only to what `stdout` is when it is called, and hold nothing back. */
typedef void call_printer(void *context, uint32_t call);

void print_in_order(const u32_vec *calls, call_printer *print, void *context);
