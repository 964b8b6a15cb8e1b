/* Made-up recordings of any length. A shape adds its threads, and then plays rounds. */
#pragma once

#include "lib/recording/writer.h"

enum {
    NAMES = 200
};

struct traffic {
    struct writer *writer;
    struct catalog catalog;
    uint32_t names[NAMES];
    uint64_t wanted;
    uint64_t events; /* with samples, context switches and wait events */
    uint64_t rounds;
    uint64_t last_id;
    int64_t now;
};

struct shape {
    const char *name;
    void (*begin)(struct traffic *traffic);
    void (*play)(struct traffic *traffic);
};

/* Each ends in one with no name. */
extern const struct shape marker_shapes[];
extern const struct shape scheduled_shapes[];
extern const struct shape tangled_shapes[];

/* Adds processes with so many threads each. Ids count up from 1. */
void traffic_add_processes(struct traffic *traffic, uint64_t count, uint64_t threads);

/* Counts an event, and lets a little time pass. Returns a random number. */
uint64_t traffic_tick(struct traffic *traffic);

/* Gives an event its time, its name and its size. */
void traffic_emit(struct traffic *traffic, struct event event);
