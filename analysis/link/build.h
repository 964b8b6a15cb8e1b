/* Builds the model of a recording. */
#pragma once

#include "analysis/model/model.h"
#include "lib/base/progress.h"

struct link_rules;

/* Which events of a recording with a summary to link; see analysis/index/part.h. */
struct model_part {
    struct time_span range;  /* that was asked for */
    struct time_span sure;   /* what is alive in this time comes out as in the whole */
    struct time_span linked; /* no event outside it is */
    size_t first_chunk;
    size_t end_chunk;
    uint64_t messages_before; /* those chunks */
};

struct model_options {
    const struct link_rules *const *rules; /* ends in NULL */
    const struct progress *progress;       /* may be NULL */
    const struct model_part *part;         /* or NULL for the whole */
    bool without_traces;                   /* skips decoding, for a reader that looks at no stack */
};

/* Takes the recording over. Whatever is wrong in it becomes a caveat, so this cannot fail. */
struct model *model_build(struct recording *recording, const struct model_options *options);

/* The same with empty tables, for an index to fill. */
struct model *model_create(struct recording *recording, const struct model_options *options);
