/* What a recording lost or could not see, in words. Every output passes these on. */
#pragma once

#include "analysis/model/model.h"
#include "analysis/model/traffic.h"

enum caveat_kind {
    CAVEAT_INCOMPLETE,
    CAVEAT_LOST_EVENTS,
    CAVEAT_GAP,
    CAVEAT_LOST_SAMPLES,
    CAVEAT_UNSEEN_IPC,
    CAVEAT_NO_AGENT,
    CAVEAT_STRETCHED,
    CAVEAT_AMBIGUOUS,
    CAVEAT_UNPAIRED,
    CAVEAT_INFERRED,
    CAVEAT_OTHER,
};

struct unseen_process {
    uint32_t process;
    struct traffic_amount amount;
};

typedef VEC(struct unseen_process) unseen_list;

struct caveat {
    char *text;
    uint64_t count;
    int64_t start; /* TIME_UNKNOWN if it has no bounds */
    int64_t end;
    uint32_t process; /* or 0 */
    enum caveat_kind kind;
    bool hides_messages;   /* slow ones may be missing, so no budget can be shown to be kept */
    unseen_list processes; /* of unseen IPC, the busiest first; `count` is then their bytes */
};

typedef VEC(struct caveat) caveat_list;

/* The gravest first. Caveats that say the same are one caveat. */
caveat_list caveats_collect(const struct model *model);
void caveats_free(caveat_list *caveats);

/* Whether samples were lost or suspended at some time in a stretch. Reads every stored caveat. */
bool caveats_lack_samples(const struct model *model, int64_t start, int64_t end);

/* As JSON gives it, such as "lost_events". */
const char *caveat_kind_name(enum caveat_kind kind);
