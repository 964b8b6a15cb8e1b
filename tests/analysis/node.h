/* A few processes that talk through real sockets and mark their messages with the C API. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    NODE_COUNT = 5
};

struct packet;

/* Nodes are forks of one program, so a packet can carry the function that handles it. */
typedef void action(const struct packet *packet);

struct packet {
    action *handle; /* NULL in a reply */
    const char *name;
    uint64_t id;
    int from;
    int argument;
    bool is_call;
    bool is_reentrant;
};

/* This process's number. The first process is node 0. */
extern int node_self;

/* Whether this node handles what comes in while it waits for a reply. */
extern bool node_is_reentrant;

/* Set in a handler that replies by itself, later or never. */
extern bool node_withholds_reply;

/* Set in a node that plays a program without markers. */
extern bool node_is_unmarked;

void nodes_open(void);

/* Starts a node that runs `setup`, if there is one, and then serves. */
void node_start(int node, void (*setup)(void));

/* Ends the nodes once they have handled what they were sent. */
void nodes_stop(void);

void node_send(int to, const char *name, action *handle, int argument);
void node_call(int to, const char *name, action *handle, int argument);
void node_reply(const struct packet *request);
void node_serve_one(void);
