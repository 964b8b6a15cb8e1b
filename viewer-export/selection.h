/* Chooses the messages of a profile. The viewer needs about 3 GB for a million, so above a limit
 * only the slowest stay, with what happened around them. */
#pragma once

#include "collector/analysis/filter.h"

struct selection {
    bool *kept;     /* by the message's id; free it */
    size_t count;   /* that are kept */
    size_t matched; /* that the filter chose */
};

/* A `limit` of 0 keeps all that the filter chooses. A request and its reply stay together. */
struct selection selection_make(const struct model *model, const struct filter *filter,
                                size_t limit);
