/* What the planted program's scenarios share. Node 0 runs one, with nodes 1 and 2 serving. */
#pragma once

#include <pthread.h>

#include "node.h"

/* A function that tests look for in stacks. */
#define NAMED __attribute__((noipa)) static

struct scenario {
    const char *name; /* NULL ends a list */
    void (*plant)(void);
};

extern const struct scenario hangs[];

/* The program's second argument. */
extern int number;
extern pthread_mutex_t mutex;

void nothing(const struct packet *packet);

/* Calls "Work" in node 1. */
void make_the_call(action *handle, int argument);
void run_thread(void *(*body)(void *));
