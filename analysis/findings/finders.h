/* One search for each kind of finding. */
#pragma once

#include "analysis/explain/path.h"
#include "analysis/findings/findings.h"
#include "analysis/model/census.h"
#include "analysis/model/receivers.h"

/* A call that has been open for less may just have been in flight when the recording ended. */
#define HANG_TIME (100 * MILLISECOND)

/* Processes that are stopped together end within this time of each other. */
#define HANG_MARGIN (50 * MILLISECOND)

enum {
    MAX_HANGS = 1000
};

void find_deadlocks(const struct model *model, finding_list *findings);
void find_unanswered_calls(const struct model *model, finding_list *findings);
void find_stalled_readers(const struct model *model, finding_list *findings);
void find_backlogs(const struct model *model, struct time_span span, finding_list *findings);
void find_chatty_loops(const struct model *model, struct time_span span, finding_list *findings);

/* Has a model keep its findings, and gives them back. The second returns whether it has any that
 * still hold. */
void findings_pack(const struct model *model, const finding_list *findings);
bool findings_unpack(const struct model *model, finding_list *findings);

/* Adds a message to a finding, unless it has one of that name. */
void finding_add_message(struct finding *finding, const struct model *model, uint32_t message);

/* `stack` may be NULL. */
struct witness finding_witness(uint32_t thread, const struct timed_stack *stack, const char *role);

/* When to look at a hung call: late, but before what ended it had disturbed its peers. */
int64_t finding_last_moment(const struct window *call);
