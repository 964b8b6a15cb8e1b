/* Messages' names inside the process, where a tracer chooses windows by name. The collector says
 * where each text lies in libxul, and a name is interned when it is first used. */
#pragma once

#include "agent/preload/tap.h"

/* Call before any of the library's code has run. False if the collector did not answer. */
bool name_table_load(const struct tap_library *library);

/* 0 if it is not known here; the capture resolver then names the event. */
ipcprof_name name_table_find(uint32_t type);
