/* The objects that threads wait for, as the draining thread knows them: it gives each the number
 * that it has in every process, and finds out who is at its other end.
 *
 * That takes system calls in proportion to the program's descriptors, so it runs on an allowance of
 * a few percent of a CPU. What does not fit is done later or stays unknown. */
#pragma once

#include "collector/capture/tasks.h"
#include "lib/base/proc_files.h"
#include "lib/base/socket_peers.h"

/* A socket, a pipe or a locked file that has been in use lately. Times are 0 for never. */
struct known_object {
    uint64_t object;
    uint64_t peer;     /* of a socket */
    uint32_t thread;   /* the last to use it */
    uint32_t address;  /* a string */
    uint32_t outsider; /* a string: who has its other end, outside the recording */
    int64_t used;
    int64_t asked;     /* for its peer */
    int64_t patience;  /* how long after that to ask again */
    int64_t announced; /* its peer */
    int64_t surveyed;  /* for the holders of its other end */
    uint8_t type;
    uint8_t role;        /* a socket's */
    uint8_t wanted_ends; /* R_OK and W_OK: the ends whose holders the next survey is to find */
    bool is_listener;
    bool is_tcp;
    bool is_settled; /* its peer is known, or known not to be on this host */
    bool is_queued;
    bool is_long_awaited;
    bool is_awaited_alone; /* for long, and not in a poll */
    bool is_urgent;        /* it has been awaited other than by an event loop */
    bool sought_outside;
};

/* One search through the processes for those that hold some objects. */
struct survey {
    struct map sought; /* (type, object) -> the index of its quarry, plus one */
    VEC(struct quarry) quarries;
    VEC(pid_t) pids; /* still to be searched */
    bool is_outside;
    int64_t due;   /* when the next is to start, or 0 */
    int64_t begun; /* when the last did */
    int64_t cost;  /* its CPU time inside the recording */
};

struct objects {
    struct tasks *tasks;
    struct attachment *attachment; /* or NULL, if a command is recorded */
    struct socket_peers peers;
    struct map known;                 /* (type, object) -> struct known_object */
    VEC(struct known_object *) queue; /* of sockets whose peers are to be found */
    struct map anonymous;             /* (process, its agent's object) -> type and object */
    struct map pages;                 /* (process, address) -> the object at a page's start */
    struct survey survey;
    int64_t allowance; /* nanoseconds */
    int64_t credited;  /* when */
    int64_t swept;
};

void objects_free(struct objects *objects);

/* Does what is due, once a pass. */
void objects_poll(struct objects *objects);

/* Takes an agent's event of one of the kinds in markers/waits.h, for a call that began at `start`.
 * Both times are the recording's. */
void objects_take_event(struct objects *objects, struct live_thread *thread,
                        const struct event *event, int64_t start);

/* Each sets the type and the object in `event`. A descriptor that is of no known type, or closed,
 * gives OBJECT_NONE. */
void objects_identify_descriptor(const struct live_thread *thread, int fd,
                                 struct wait_event *event);
void objects_identify_lock(const struct live_thread *thread, int fd, struct wait_event *event);

/* Turns the address in an event with ACCESS_SHARED into its number, or else clears the flag. */
void objects_identify_memory(struct objects *objects, const struct live_thread *thread,
                             struct wait_event *event);

/* A thread is blocked on the object of `event`: finds those who could end that. Only for a long
 * wait does it look outside the recording. */
void objects_await(struct objects *objects, const struct wait_event *event, bool is_long);

/* Work between these two is charged to the allowance. The first gives 0 if that is used up,
 * and the second the work's CPU time. */
int64_t objects_begin_work(const struct objects *objects);
int64_t objects_end_work(struct objects *objects, int64_t begun);

static inline void objects_emit(const struct objects *objects, struct wait_event event)
{
    vec_push(&objects->tasks->feed->batch->wait_events, event);
}
