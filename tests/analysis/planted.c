/* planted SCENARIO [NUMBER]: each scenario makes the call "Work" slow, or hangs it, for another
 * reason. */
#include <fcntl.h>
#include <ipcprof.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "planted.h"

enum {
    SLOW_MS = 150
};

int number;
static int gate[2];
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct packet deferred;
static ipcprof_cause cause;

static void open_gate(void)
{
    if (write(gate[1], "", 1) != 1)
        exit(1);
}

static void await_gate(void)
{
    char byte;

    if (read(gate[0], &byte, 1) != 1)
        exit(1);
}

static double cpu_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

void nothing(const struct packet *packet)
{
    (void)packet;
}

NAMED void copy_pixels(const struct packet *packet)
{
    static char from[1 << 20];
    static char to[1 << 20];
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;

    for (double end = cpu_ms() + packet->argument; cpu_ms() < end;)
        copy(to, from, sizeof(to));
}

NAMED void take_a_nap(const struct packet *packet)
{
    usleep((useconds_t)packet->argument * 1000);
}

__attribute__((noipa)) void make_the_call(action *handle, int argument)
{
    node_call(1, "Work", handle, argument);
}

static void plant_cpu(void)
{
    make_the_call(copy_pixels, SLOW_MS / 2);
}

static void plant_sleep(void)
{
    make_the_call(take_a_nap, SLOW_MS);
}

static void plant_naps(void)
{
    for (int i = 0; i < 12; i++)
        make_the_call(take_a_nap, number);
}

static void wait_for_the_flood(const struct packet *packet)
{
    (void)packet;
    await_gate();
    usleep(20 * 1000);
}

static void flood(const struct packet *packet)
{
    node_send(1, "Hold", wait_for_the_flood, 0);
    for (int i = 0; i < packet->argument; i++)
        node_send(1, "Update", take_a_nap, 8);
}

static void plant_queue(void)
{
    node_call(2, "Flood", flood, 20);
    open_gate();
    make_the_call(nothing, 0);
}

NAMED void tidy_up(void)
{
    node_serve_one();
    open_gate();
    take_a_nap(&(struct packet){.argument = SLOW_MS});
}

static void plant_busy_elsewhere(void)
{
    node_start(3, tidy_up);
    node_call(3, "Hello", nothing, 0);
    await_gate();
    node_call(3, "Work", nothing, 0);
}

static void call_onwards(const struct packet *packet)
{
    if (node_self == 1)
        node_call(2, "Middle", call_onwards, packet->argument);
    else
        node_call(3, "Last", take_a_nap, packet->argument);
}

static void plant_nested(void)
{
    node_start(3, NULL);
    node_call(3, "Hello", nothing, 0);
    make_the_call(call_onwards, SLOW_MS);
}

NAMED void lock_the_cache(const struct packet *packet)
{
    int fd = open("lock", O_CREAT | O_RDWR, 0600);

    if (node_self == 1)
        open_gate();
    flock(fd, LOCK_EX);
    if (node_self == 2) {
        node_reply(packet);
        node_withholds_reply = true;
        await_gate();
        take_a_nap(packet);
    }
    close(fd);
}

static void plant_flock(void)
{
    node_call(2, "Hold", lock_the_cache, SLOW_MS);
    make_the_call(lock_the_cache, 0);
}

static void *hold_the_mutex(void *unused)
{
    pthread_mutex_lock(&mutex);
    open_gate();
    usleep(SLOW_MS * 1000);
    pthread_mutex_unlock(&mutex);
    return unused;
}

void run_thread(void *(*body)(void *))
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, body, NULL) || pthread_detach(thread))
        exit(1);
}

NAMED void lock_the_table(const struct packet *packet)
{
    (void)packet;
    run_thread(hold_the_mutex);
    await_gate();
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

static void plant_mutex(void)
{
    make_the_call(lock_the_table, 0);
}

static void *hog(void *unused)
{
    copy_pixels(&(struct packet){.argument = 1000});
    return unused;
}

NAMED void work_beside_hogs(const struct packet *packet)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    for (int i = 0; i < 4; i++)
        run_thread(hog);
    copy_pixels(packet);
}

static void plant_starvation(void)
{
    make_the_call(work_beside_hogs, 25);
}

NAMED void *finish_the_job(void *unused)
{
    if (number)
        ipcprof_cause_begin(cause);
    take_a_nap(&deferred);
    node_send(2, "Done", nothing, 0);
    node_reply(&deferred);
    if (number)
        ipcprof_cause_end();
    return unused;
}

static void pass_to_a_thread(const struct packet *packet)
{
    deferred = *packet;
    cause = ipcprof_cause_save();
    node_withholds_reply = true;
    run_thread(finish_the_job);
}

static void plant_other_thread(void)
{
    make_the_call(pass_to_a_thread, SLOW_MS);
}

static void finish_deferred(const struct packet *packet)
{
    (void)packet;
    node_reply(&deferred);
}

static void fetch(const struct packet *packet)
{
    take_a_nap(packet);
    node_send(1, "Fetched", finish_deferred, 0);
}

static void defer(const struct packet *packet)
{
    deferred = *packet;
    node_withholds_reply = true;
    node_send(2, "Fetch", fetch, packet->argument);
}

static void plant_later_reply(void)
{
    make_the_call(defer, SLOW_MS);
}

static void call_back(const struct packet *packet)
{
    (number ? node_call : node_send)(0, "Notify", take_a_nap, packet->argument);
}

static void plant_reentrant(void)
{
    node_is_reentrant = true;
    make_the_call(call_back, SLOW_MS);
}

static void drop_markers(void)
{
    node_is_unmarked = true;
}

static void plant_unmarked_peer(void)
{
    node_start(3, drop_markers);
    node_call(3, "Work", take_a_nap, SLOW_MS);
}

/* The collector is the parent of node 0. While it is stopped, the ring must overflow. */
static void overflow_the_ring(const struct packet *packet)
{
    ipcprof_name name = ipcprof_intern("filler");

    kill(packet->argument, SIGSTOP);
    for (int i = 0; i < 3000000; i++)
        ipcprof_mark(name);
    usleep(SLOW_MS * 1000);
    kill(packet->argument, SIGCONT);
}

static void plant_loss(void)
{
    make_the_call(overflow_the_ring, getppid());
}

static void plant_healthy(void)
{
    for (int i = 0; i < 30 || number; i++) {
        make_the_call(nothing, 0);
        node_send(2, "Update", nothing, 0);
        usleep(5000);
    }
}

static void plant_chatty(void)
{
    for (int i = 0; i < 3000; i++)
        make_the_call(nothing, 0);
}

static void plant_backlog(void)
{
    for (int i = 0; i < 150; i++)
        node_send(1, "Update", take_a_nap, 2);
}

static const struct scenario slow_calls[] = {
    {"cpu", plant_cpu},
    {"sleep", plant_sleep},
    {"naps", plant_naps},
    {"queue", plant_queue},
    {"elsewhere", plant_busy_elsewhere},
    {"nested", plant_nested},
    {"flock", plant_flock},
    {"mutex", plant_mutex},
    {"starved", plant_starvation},
    {"thread", plant_other_thread},
    {"later", plant_later_reply},
    {"reentrant", plant_reentrant},
    {"unmarked", plant_unmarked_peer},
    {"loss", plant_loss},
    {"healthy", plant_healthy},
    {"chatty", plant_chatty},
    {"backlog", plant_backlog},
    {0},
};

static const struct scenario *find(const struct scenario *scenario, const char *name)
{
    while (scenario->name && strcmp(scenario->name, name) != 0)
        scenario++;
    return scenario->name ? scenario : NULL;
}

int main(int argc, char **argv)
{
    if (argc < 2 || pipe(gate))
        return 2;

    const struct scenario *scenario = find(slow_calls, argv[1]);

    if (!scenario && !(scenario = find(hangs, argv[1])))
        return 2;
    number = argc > 2 ? atoi(argv[2]) : 0;
    nodes_open();
    for (int node = 1; node <= 2; node++) {
        node_start(node, NULL);
        node_call(node, "Hello", nothing, 0);
    }
    scenario->plant();
    nodes_stop();
    return 0;
}
