/* Decides what in a profile deserves the user's eye, so that the rest can be hidden or muted. */
#pragma once

#include "viewer-export/profile.h"

/* Selects the caller of the slowest call, and features the threads of the slowest few. */
void feature_slowest_calls(struct profile *profile, const struct filter *filter);

/* Fills each track's `holds_up`. */
void feature_waits(struct profile *profile);
