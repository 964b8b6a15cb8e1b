/* Tells the taps of libraries. Those that load later announce themselves: see library.c. */
#pragma once

#include <stdbool.h>

void library_announce_present(void);

/* Whether a loaded library's file covers the address. */
bool library_holds(const void *address);
