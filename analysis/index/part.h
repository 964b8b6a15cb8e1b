/* Answers for a short range of a long recording that has no index yet, from the events around it.
 *
 * That is only done where the answers are sure to be those of the whole: the recording's summary
 * vouches for its messages, and a look at the result for the rest. The model has all the samples,
 * switches and waits. Far from the range it lacks messages and windows, and has calls that they
 * would have explained, so it serves only a reader that keeps to a filter of that range. */
#pragma once

#include "analysis/link/build.h"

/* Which part to link. False if there is no such shortcut, or if it would save little. */
bool part_plan(const struct recording *recording, struct time_span range, struct model_part *part);

/* As model_build(), but if the result might be wrong it is destroyed, and this returns NULL. */
struct model *part_build(struct recording *recording, const struct model_part *part,
                         const struct model_options *options);
