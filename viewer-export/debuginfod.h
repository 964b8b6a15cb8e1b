/* Fetches files by build id from the servers that DEBUGINFOD_URLS lists, through elfutils' client
 * and its cache. The client brings libcurl, so it is loaded only when that variable is set. */
#pragma once

#include <stdbool.h>

struct debuginfod;

/* Whether the user has named any server. */
bool debuginfod_wanted(void);

/* NULL if libdebuginfod is not installed. */
struct debuginfod *debuginfod_open(void);
void debuginfod_close(struct debuginfod *debuginfod);

/* Each returns the path of the file in the cache, to be freed, or NULL if no server has it. */
char *debuginfod_fetch_debug(struct debuginfod *debuginfod, const char *build_id);
char *debuginfod_fetch_code(struct debuginfod *debuginfod, const char *build_id);
char *debuginfod_fetch_source(struct debuginfod *debuginfod, const char *build_id,
                              const char *path);
