/* The catalog: everything that events and samples refer to by number. An id is an index into its
 * table, and entry 0 of each table is a blank that stands for none. Texts are ids in `strings`. */
#pragma once

#include <stdbool.h>

#include "lib/base/strtab.h"
#include "lib/base/units.h"

struct library {
    uint32_t path;
    uint32_t build_id; /* lower-case hexadecimal, or 0 */
};

/* A place in code. Addresses are the library's own virtual addresses, and a caller's lies inside
 * its call instruction. A frame with no library is a label, such as "[anonymous code]". */
struct frame {
    uint64_t address;
    uint64_t function; /* where the function starts */
    uint32_t library;
    uint32_t name; /* never 0: a function with no symbol is called "libfoo.so+0x1a2b0" */
};

/* The root of a stack whose unwinding stopped early. */
#define FRAME_TRUNCATED "[truncated]"
#define FRAME_ANONYMOUS "[anonymous code]"

/* A stack is its leaf: a frame and the stack that called it, whose id is lower. */
struct stack {
    uint32_t caller;
    uint32_t frame;
};

enum process_flag {
    PROCESS_HAS_AGENT = 1 << 0,        /* an agent spoke for the last program that it ran */
    PROCESS_NAMED = 1 << 1,            /* by itself or by a resolver, rather than by the kernel */
    PROCESS_SCRIPTS_LEFT_OUT = 1 << 2, /* it runs scripts, which `record --js` would have shown */
    PROCESS_ATTACHED = 1 << 3,         /* by `record --pid`: what it did before is not known */
    PROCESS_POLLED = 1 << 4, /* it had no perf events: its states and samples are coarse */
};

/* The browser engine in a process's last program. Both are strings, and 0 if there is none. */
struct process_engine {
    uint32_t name;
    uint32_t framework; /* that its messages belong to */
};

/* One life of a pid, across any exec. */
struct process {
    int64_t start;
    int64_t end; /* TIME_UNKNOWN if it outlived the recording */
    int32_t pid; /* in the collector's pid namespace, as is a tid */
    uint32_t parent;
    uint32_t name;
    uint32_t role; /* what a resolver knows it to be, such as "content", or 0 */
    uint32_t flags;
    uint32_t site; /* whose pages it runs, such as "https://example.org", or 0 */
    struct process_engine engine;
};

/* One life of a tid. */
struct thread {
    int64_t start;
    int64_t end; /* TIME_UNKNOWN if it outlived the recording */
    int32_t tid;
    uint32_t process;
    uint32_t name;
};

struct catalog {
    struct strtab strings;
    VEC(struct library) libraries;
    VEC(struct frame) frames;
    VEC(struct stack) stacks;
    VEC(struct process) processes;
    VEC(struct thread) threads;

    struct map library_ids;
    struct map frame_ids;
    /* Most stacks have one callee at most. The first of each is here, by its caller's id, and the
     * rest are in the map. */
    u32_vec first_callees;
    struct map stack_ids;
    struct redaction *redaction; /* NULL unless recording_redact() has rewritten the strings */
};

void catalog_init(struct catalog *catalog);
void catalog_free(struct catalog *catalog);

/* Each returns the id of the equal entry, adding it if there is none. */
uint32_t catalog_string(struct catalog *catalog, const char *text);
uint32_t catalog_library(struct catalog *catalog, struct library library);
uint32_t catalog_frame(struct catalog *catalog, struct frame frame);
uint32_t catalog_stack(struct catalog *catalog, uint32_t caller, uint32_t frame);

/* The frame keeps its id, so every stack that has it shows the new name. */
void catalog_rename_frame(struct catalog *catalog, uint32_t id, uint64_t function, uint32_t name);

uint32_t catalog_add_process(struct catalog *catalog, struct process process);
uint32_t catalog_add_thread(struct catalog *catalog, struct thread thread);

/* Empties the frames and the stacks, whose ids then start again. */
void catalog_forget_stacks(struct catalog *catalog);

static inline const char *catalog_text(const struct catalog *catalog, uint32_t string)
{
    return strtab_text(&catalog->strings, string);
}

static inline const struct process *catalog_process_of(const struct catalog *catalog,
                                                       uint32_t thread)
{
    return &catalog->processes.items[catalog->threads.items[thread].process];
}

static inline const struct frame *catalog_leaf(const struct catalog *catalog, uint32_t stack)
{
    return &catalog->frames.items[catalog->stacks.items[stack].frame];
}
