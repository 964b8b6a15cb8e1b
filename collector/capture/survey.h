/* Finds the processes that hold the other ends of the objects that threads are blocked on: first
 * among those of the recording, and then among the user's others. */
#pragma once

#include "collector/capture/objects.h"

/* Asks for one at `due`. In a program with many descriptors it may come later, if the object is
 * only one of an event loop's. */
void survey_plan(struct survey *survey, const struct known_object *known, int64_t due);

/* Starts a survey if one is due, and takes the current one a fraction of a millisecond further. */
void survey_go_on(struct objects *objects);

/* Does all that is planned at once, as far as the allowance goes. */
void survey_finish(struct objects *objects);

void survey_free(struct survey *survey);
