/* A toy browser of three processes, for `ipcprof demo`. The content process loads a page, and four
 * of its sync calls are slow, each for another reason: see content.c. */
#include <err.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ipc.h"
#include "processes.h"

static void run(enum process process, void (*process_main)(void))
{
    ipc_join(process);
    process_main();
    ipc_leave();
}

static void spawn(enum process process, void (*process_main)(void))
{
    pid_t child = fork();

    if (child < 0)
        err(1, "fork");
    if (child == 0) {
        run(process, process_main);
        exit(0);
    }
}

int main(void)
{
    int status;

    ipc_create();
    spawn(GPU, gpu_main);
    spawn(CONTENT, content_main);
    run(BROWSER, browser_main);

    while (wait(&status) > 0) {
        if (status != 0)
            errx(1, "a child process failed");
    }
    return 0;
}
