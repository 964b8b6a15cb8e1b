/* The example's IPC layer. Every ipcprof marker for a message is in ipc.c, as it would be in a real
 * engine: the code that sends and handles messages knows nothing of the profiler. */
#pragma once

#include <stdint.h>

/* Requests go only down this list, and replies only up, so no two processes can deadlock. */
enum process {
    CONTENT,
    BROWSER,
    GPU,
    PROCESS_COUNT
};

enum method {
    /* Served by the browser process. */
    COOKIES_GET,
    COOKIES_SAVE,
    FONT_MEASURE,
    PAGE_SCROLL,
    SCREEN_GET_INFO,

    /* Served by the GPU process. */
    CANVAS_DRAW,
    CANVAS_GET_ERROR,
    CANVAS_READ_PIXELS,
    DISPLAY_PROBE,
    LAYER_UPDATE,

    METHOD_COUNT
};

/* Takes a message's argument and returns the result, which only a sync call gets. */
typedef int32_t ipc_handler(int32_t argument);

/* Call ipc_create() before forking, and then ipc_join() in each process. */
void ipc_create(void);
void ipc_join(enum process process);

/* Sends a message and goes on. */
void ipc_send(enum process to, enum method method, int32_t argument);

/* Sends a message and blocks until its reply. */
int32_t ipc_call(enum process to, enum method method, int32_t argument);

/* Handles messages in the order of their arrival, until every sender has left. */
void ipc_serve(ipc_handler *const handlers[METHOD_COUNT]);

void ipc_leave(void);
