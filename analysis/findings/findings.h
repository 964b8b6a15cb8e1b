/* Faults in how a program uses IPC, each with its evidence. docs/analysis.md gives the rules. */
#pragma once

#include "analysis/model/filter.h"

enum finding_kind {
    FINDING_DEADLOCK,
    FINDING_UNANSWERED,
    FINDING_NOT_READING,
    FINDING_BACKLOG,
    FINDING_CHATTY,
};

/* A thread that has a part in a finding, and where it was. */
struct witness {
    uint32_t thread;
    uint32_t stack; /* or 0 */
    int16_t syscall;
    const char *role; /* "caller", "receiver" or "sender" */
};

struct finding {
    enum finding_kind kind;
    const char *state; /* of an unanswered call, as JSON gives it; else NULL */
    char *text;
    int64_t start;
    int64_t duration;
    uint64_t count;   /* of the calls, of the threads in a cycle, or the queue's greatest depth */
    u32_vec messages; /* one of each name involved */
    VEC(struct witness) witnesses;
};

typedef VEC(struct finding) finding_list;

enum {
    FINDINGS_MARGIN = 100000
};

/* By kind, then the longest first. One of its names and threads is enough to choose a finding.
 * Only the worst backlog of a thread and the worst loop of a site are told, so those are looked for
 * no more than FINDINGS_MARGIN messages beyond the filter's range. */
finding_list findings_collect(const struct model *model, const struct filter *filter);
void findings_free(finding_list *findings);

bool findings_has_deadlock(const struct model *model, struct time_span span);

/* Finding takes a look at every message. This does that once, for a model that is to be kept. */
void findings_prepare(struct model *model);

const char *finding_kind_name(enum finding_kind kind);
