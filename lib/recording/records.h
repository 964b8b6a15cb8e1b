/* What a recording holds besides its catalog and its events. */
#pragma once

#include <stdint.h>

#include "lib/recording/syscalls.h"

enum trace_mode {
    TRACE_OFF = 0,
    TRACE_SAMPLE = 1,
    TRACE_PT = 2,
    TRACE_SOFT = 3,
};

/* "off", "sample", "pt" or "soft". */
const char *trace_mode_name(enum trace_mode mode);

#define ARCHITECTURE_X86_64 "x86_64"
#define ARCHITECTURE_UNKNOWN "unknown"

struct recording_info {
    int64_t start_monotonic; /* CLOCK_MONOTONIC at time 0 */
    int64_t start_realtime;  /* the same moment, in nanoseconds since the epoch */
    int64_t sample_interval; /* of CPU time between samples; 0 without sampling */
    enum trace_mode trace;
    const char *program; /* the command's name; its arguments may hold secrets */
    /* Of the machine, as uname -m has it. A writer takes NULL for unknown. */
    const char *architecture;
};

enum thread_state {
    THREAD_UNKNOWN = 0,
    THREAD_RUNNING = 1,
    THREAD_BLOCKED = 2,   /* off the CPU by its own doing, until it is back on one */
    THREAD_PREEMPTED = 3, /* off the CPU though it could run */
};

/* A context switch: the thread is in `state` from `time` on. */
struct state_change {
    int64_t time;
    uint32_t thread;
    uint8_t state;
    uint16_t cpu; /* that it came to or left, numbered from 1; or 0 */
};

/* A running sample stands for one sample interval of CPU time in user space. A blocked one holds
 * for the whole stretch off the CPU that it falls in, and is taken once in each. */
struct sample {
    int64_t time;
    uint32_t thread;
    uint32_t stack;
    int16_t syscall; /* the call that it is blocked in, as syscalls.h numbers it */
    uint8_t state;   /* THREAD_RUNNING or THREAD_BLOCKED */
};

enum stored_caveat_kind {
    /* Nothing but words for the user. */
    STORED_CAVEAT_TEXT = 0,
    /* `count` of them, of any thread, between `start` and `end`. */
    STORED_CAVEAT_LOST_SAMPLES = 1,
    /* Every thread's state is unknown from `start` to its next switch. */
    STORED_CAVEAT_LOST_SWITCHES = 2,
    /* The process ran a program that the agent was not loaded into. */
    STORED_CAVEAT_NO_AGENT = 3,
    /* Nothing at all is known between `start` and `end`: paused, overwritten, damaged or dropped on
     * a link. `count` is the events lost, where known. */
    STORED_CAVEAT_GAP = 4,

    /* With any of these three, messages may be missing, so no budget can be shown to be kept. */

    /* Events are missing, and nobody could count them. */
    STORED_CAVEAT_UNCOUNTED_LOSS = 5,
    /* The process had an agent, which could not be recorded. */
    STORED_CAVEAT_AGENT_REFUSED = 6,
    /* An adapter knows that it cannot see some of its engine's messages. */
    STORED_CAVEAT_UNSEEN_IPC = 7,

    /* `count` events of no known thread were dropped. */
    STORED_CAVEAT_LOST_EVENTS = 10,
    /* No thread was sampled between `start` and `end`, by the collector's choice. */
    STORED_CAVEAT_UNSAMPLED = 11,

    STORED_CAVEAT_KIND_COUNT
};

/* Something that was not seen, or not seen well, which every output passes on to the user. */
struct stored_caveat {
    int64_t start; /* TIME_UNKNOWN if it has no bounds */
    int64_t end;
    uint64_t count;
    uint32_t process; /* or 0 */
    uint32_t text;    /* a whole explanation, with the remedy if there is one */
    enum stored_caveat_kind kind;
};

/* The numbers are part of the file format. A reader skips the kinds that it does not know. */
enum chunk_kind {
    CHUNK_SEGMENT = 1,
    CHUNK_CATALOG = 2,
    CHUNK_EVENTS = 3,
    CHUNK_SAMPLES = 4,
    CHUNK_SWITCHES = 5,
    CHUNK_CAVEATS = 6,
    CHUNK_END = 7,
    CHUNK_SYMBOLS = 8,
    CHUNK_WAIT_EVENTS = 9,
    CHUNK_SUMMARY = 10,
    /* This kind and the fifteen after it belong to lib/pt, which defines their messages.
     */
    CHUNK_FIRST_TRACE = 16,
};
