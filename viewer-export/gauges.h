/* Gathers a profile's gauges: the program's counters and the depths of its threads' queues. */
#pragma once

#include "viewer-export/profile.h"

/* `first_thread` gives, for each process, the thread that its counters are shown with. */
void gauges_add(struct profile *profile, const struct profile_options *options,
                const uint32_t *first_thread);

void gauge_free(struct gauge *gauge);
