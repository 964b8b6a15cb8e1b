/* Shell patterns without fnmatch(), which may allocate and take locks. */
#pragma once

#include <stdbool.h>

/* True whenever the collector's text_matches() is. It is also true for a few names that are not
 * chosen, as it lets a named class such as [[:digit:]] match anything; the collector drops those.
 */
bool pattern_may_match(const char *pattern, const char *pattern_end, const char *name,
                       const char *name_end);
