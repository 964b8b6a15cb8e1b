/* A million messages over the example's sockets. Three in five are async, and the rest are sync
 * calls and their replies, each of which the export has to explain. */
#include <err.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ipc.h"

enum {
    ROUNDS = 200000
};

static int32_t echo(int32_t argument)
{
    return argument;
}

int main(void)
{
    static ipc_handler *const handlers[METHOD_COUNT] = {
        [CANVAS_DRAW] = echo,
        [CANVAS_GET_ERROR] = echo,
    };

    ipc_create();

    pid_t server = fork();

    if (server < 0)
        err(1, "fork");
    ipc_join(server ? CONTENT : GPU);
    if (!server) {
        ipc_serve(handlers);
        return 0;
    }
    for (int32_t round = 0; round < ROUNDS; round++) {
        for (int shape = 0; shape < 3; shape++)
            ipc_send(GPU, CANVAS_DRAW, round);
        ipc_call(GPU, CANVAS_GET_ERROR, round);
    }
    ipc_leave();
    return wait(NULL) == server ? 0 : 1;
}
