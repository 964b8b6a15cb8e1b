/* What is known of all the messages together. It is counted once, as the model is built, so that a
 * question about a short range never has to look at the rest. */
#pragma once

#include "analysis/model/model.h"

enum {
    CENSUS_PEERS = 4
};

struct census_count {
    uint64_t count;
    uint32_t example; /* the first that has a name, if any has */
};

struct census {
    uint64_t with_peers; /* outside the recording */
    uint32_t peers[CENSUS_PEERS];
    uint64_t unreceived;
    uint64_t unsent;
    uint64_t unhandled; /* of those that are no reply */
    uint64_t arrived;
    uint64_t inferred_calls;
    uint64_t broken_calls;
    uint64_t failed_calls; /* or never ended */
    uint64_t stretched;
    struct census_count ambiguous;
    struct census_count paired_by_order;
    uint64_t lost_events;
    uint64_t unread_windows; /* of a model that is only of a part */
    bool has_switches;
};

/* The last step of building a model. */
void model_take_census(struct model *model);

/* Then, if only a part was linked, this makes it that of the whole, by the recording's summary. */
void model_take_census_of_rest(struct model *model);

const struct census *model_census(const struct model *model);

/* Whether a process sent or received any message of a framework. */
bool model_process_speaks(const struct model *model, uint32_t process, uint8_t framework);

/* When the last loss of a process ended, or of any for 0; TIME_UNKNOWN if there was none. */
int64_t model_last_loss(const struct model *model, uint32_t process);

/* Where analysis/findings may keep what it has found, for the same reason. */
byte_vec *model_packed_findings(const struct model *model);
