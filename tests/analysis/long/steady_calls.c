/* One thread sends messages through a queue in memory to another, and calls it now and then. */
#include <ipcprof.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

enum {
    MESSAGES = 1200000,
    CALL_EVERY = 2000,
    CHANNEL = 1,
    NAP = 100, /* microseconds */
};

static _Atomic uint64_t sent;
static _Atomic uint64_t handled;

static bool is_call(uint64_t id)
{
    return id % CALL_EVERY == 0;
}

static void *serve(void *unused)
{
    ipcprof_name name = ipcprof_intern("Work");

    for (uint64_t id = 1; id <= MESSAGES; id++) {
        while (sent < id)
            usleep(NAP);
        ipcprof_handle_begin(CHANNEL, id, name);
        if (is_call(id))
            ipcprof_reply(CHANNEL, id, 0, 0);
        ipcprof_handle_end(CHANNEL, id);
        handled = id;
    }
    return unused;
}

int main(void)
{
    ipcprof_name work = ipcprof_intern("Work");
    ipcprof_name flush = ipcprof_intern("Flush");
    pthread_t server;

    pthread_create(&server, NULL, serve, NULL);
    for (uint64_t id = 1; id <= MESSAGES; id++) {
        if (is_call(id))
            ipcprof_call_begin(CHANNEL, id, flush, 0);
        else
            ipcprof_send(CHANNEL, id, work, 0);
        sent = id;
        if (!is_call(id))
            continue;
        while (handled < id)
            usleep(NAP);
        ipcprof_call_end(CHANNEL, id, 0);
        usleep(30 * NAP);
    }
    return pthread_join(server, NULL);
}
