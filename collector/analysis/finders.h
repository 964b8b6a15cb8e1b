/* One search for each kind of finding. */
#pragma once

#include "collector/analysis/findings.h"

void find_chatty_loops(const struct model *model, finding_list *findings);

/* Adds a message to a finding, unless it has one of that name. */
void finding_add_message(struct finding *finding, const struct model *model, uint32_t message);
