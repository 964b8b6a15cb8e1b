/* Turns a profile that Firefox wrote, in the Gecko format and plain or gzipped, into a recording.
 * The profile is untrusted. */
#pragma once

#include "collector/base/progress.h"
#include "collector/store/sink.h"

/* Whether a file that starts with these bytes may be such a profile. */
bool gecko_profile_sniff(const void *head, size_t size);

/* Reads `fd` from where it stands to its end, and writes a finished recording. `name` is for the
 * error's text, and `progress` may be NULL. */
bool gecko_import(int fd, const char *name, struct sink *sink, const struct progress *progress,
                  struct error *error);

bool gecko_import_memory(const void *bytes, size_t size, const char *name, struct sink *sink,
                         struct error *error);
