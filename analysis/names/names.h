/* Names the functions that had no symbol when they were recorded, in stacks and in traces. It comes
 * before the model is built, so every report, verdict and export has the same names. */
#pragma once

#include "lib/recording/recording.h"
#include "lib/symbols/sources.h"

/* One build of a library that had such functions. Its texts are the catalog's. */
struct named_library {
    uint32_t path;
    uint32_t build_id;
    size_t named;
    size_t nameless;
};

typedef VEC(struct named_library) named_libraries;

struct trace_code;

/* The names join the recording's late symbols. Free the result with vec_free(). */
named_libraries names_resolve(struct recording *recording, struct symbol_sources *sources,
                              const struct progress *progress);

/* The same, and returns the traced code with its new names, which takes long to load again. */
struct trace_code *names_resolve_with_code(struct recording *recording,
                                           struct symbol_sources *sources,
                                           const struct progress *progress);
