/* Which memory holds code, and whether that code can be trusted to stay as it is. */
#pragma once

#include "agent/agent.h"
#include "agent/soft/block.h"
#include "markers/soft.h"

enum {
    CODE_MAP_MAX_AREAS = 256
};

/* Executable memory that is readable too. */
struct area {
    uint64_t start;
    uint64_t end;
    struct soft_range object; /* all of its program or library */
    uint8_t origin;
};

/* The areas that one thread has run. */
struct code_map {
    struct area areas[CODE_MAP_MAX_AREAS];
    unsigned count;
};

void code_map_set_up(void);

/* False if running `address` might fault, or the map is full. The caller has saved the vector
 * registers. For memory outside the loader's objects, this may wait for the collector. */
bool code_map_find(struct code_map *map, uint64_t address, struct area *area);

/* Forgets the generated code in a range whose mapping is about to change. Returns whether the
 * range holds code that may be in the cache. */
bool code_map_release(struct code_map *map, uint64_t start, uint64_t size);

/* Takes a change of protection, on any thread. A library's code that becomes anything but readable
 * and executable counts as generated from then on. Returns whether caches are now stale. */
bool code_map_protect(uint64_t start, uint64_t size, int protection);

/* Set while this thread places a probe. The collector is told of those bytes, so its stub and
 * the code around it can still be traced. */
extern __attribute__((visibility("hidden"))) AGENT_TLS bool code_map_probing;

bool code_map_is_agent(const void *address);
bool code_map_is_readable(uint64_t address);
