/* The keys that describe a profile and a thread in the same way in both formats. Each function
 * writes into the open object. */
#pragma once

#include "viewer-export/profile.h"

/* `fields_key` is as for schema_write_markers(). */
void headers_write_meta(const struct profile *profile, int64_t interval, const char *fields_key,
                        struct json *json);

/* All but the thread's name and pid. */
void headers_write_thread(const struct profile *profile, const struct track *track,
                          struct json *json);
