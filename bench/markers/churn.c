/* churn stacks|processes MILLISECONDS: for that long, keeps giving the collector something that it
 * has not seen before. */
#include <ipcprof.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    DEPTH = 60,
    SPINS = 2000,
};

static volatile int work;

static long milliseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Each level calls from one of two places. NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void wander(int depth)
{
    if (!depth) {
        for (int i = 0; i < SPINS; i++)
            work++;
    } else if (random() & 1) {
        wander(depth - 1);
        work++;
    } else {
        work++;
        wander(depth - 1);
        __asm__ volatile("nop");
    }
}

static void run_process(void)
{
    if (fork() == 0) {
        ipcprof_mark(ipcprof_intern("child"));
        execl("/bin/true", "true", NULL);
        _exit(1);
    }
    wait(NULL);
    usleep(2000);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    for (long end = milliseconds() + strtol(argv[2], NULL, 10); milliseconds() < end;) {
        if (strcmp(argv[1], "stacks") == 0)
            wander(DEPTH);
        else
            run_process();
    }
    return 0;
}
