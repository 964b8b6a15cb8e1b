/* A client and a server with no markers. usage: unmarked_scenes SCENE [parent-serves]
 * The client thinks for longer between its requests than the server takes over them, so that the
 * server's idle waits are the longest. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "ipcprof.h"
#include "tests/end-to-end/cases/work.h"

enum {
    ROUNDS = 3,
    WORK_MS = 30,
    RETRY_NS = 12 * 1000 * 1000,
    THINKING_US = 60 * 1000,
};

struct end {
    int in;
    int out;
};

static const char *scene;
static unsigned slowness = 1;
static struct end client_end;
static struct end server_end;
static sem_t *semaphores;
static sem_t reply_read;

static bool is(const char *name)
{
    return strcmp(scene, name) == 0;
}

static bool take(int fd)
{
    char byte;
    ssize_t size;

    /* The server never sleeps, and the client has an event loop. */
    if (is("eager") && fd == server_end.in) {
        while ((size = recv(fd, &byte, 1, MSG_DONTWAIT)) < 0)
            continue;
        return size == 1;
    }
    if (is("eager"))
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
    return read(fd, &byte, 1) == 1;
}

static void give(int fd)
{
    if (write(fd, "?", 1) != 1)
        exit(1);
}

static void work_out_answer(void)
{
    BURN(WORK_MS * slowness);
}

/* As Firefox waits for a remote canvas. */
static void wait_with_retries(sem_t *semaphore)
{
    struct timespec deadline;

    do {
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_nsec += RETRY_NS * slowness;
        deadline.tv_sec += deadline.tv_nsec / 1000000000;
        deadline.tv_nsec %= 1000000000;
    } while (sem_timedwait(semaphore, &deadline) != 0);
}

static void *ask_for_another(void *unused)
{
    give(client_end.out);
    take(client_end.in);
    sem_post(&reply_read);
    return unused;
}

static void *read_replies(void *unused)
{
    while (take(client_end.in))
        sem_post(&reply_read);
    return unused;
}

static void upload(void)
{
    static char block[1 << 20];

    if (write(client_end.out, block, sizeof(block)) < 0)
        exit(1);
}

static void ask(void)
{
    char byte = '?';

    if (is("shared")) {
        sem_post(&semaphores[0]);
        sem_wait(&semaphores[1]);
    } else if (is("shared_retries")) {
        sem_post(&semaphores[0]);
        wait_with_retries(&semaphores[1]);
    } else if (is("new_helper")) {
        pthread_t helper;

        pthread_create(&helper, NULL, ask_for_another, NULL);
        sem_wait(&reply_read);
        pthread_detach(helper);
    } else if (is("raw")) {
        syscall(SYS_write, client_end.out, &byte, 1);
        syscall(SYS_read, client_end.in, &byte, 1);
    } else if (is("reader_thread") || is("loop")) {
        give(client_end.out);
        sem_wait(&reply_read);
    } else {
        give(client_end.out);
        take(client_end.in);
    }
}

static void run_task(int depth)
{
    if (depth)
        run_task(depth - 1);
    else
        ask();
}

/* A turn of an event loop. Its own work comes back as a task, and a handler runs only after that.
 */
static void turn_loop(void)
{
    give(client_end.out);
    sem_wait(&reply_read);
    BURN(3);
    ipcprof_handle_begin(1, 1, ipcprof_intern("Event"));
    ipcprof_handle_end(1, 1);
    run_task(4);
}

static void be_client(void)
{
    pthread_t reader;

    close(server_end.in);
    close(server_end.out);
    if (is("reader_thread") || is("loop"))
        pthread_create(&reader, NULL, read_replies, NULL);
    if (is("greeting") || is("eager"))
        take(client_end.in);
    for (int round = 0; round < (is("full") ? 1 : ROUNDS); round++) {
        if (!is("eager"))
            usleep(THINKING_US * slowness);
        (is("full") ? upload : is("loop") ? turn_loop : ask)();
    }
    usleep(THINKING_US * slowness);
    shutdown(client_end.out, SHUT_RDWR);
    close(client_end.out);
}

static void be_server(void)
{
    static char block[1 << 20];

    close(client_end.in);
    close(client_end.out);
    if (is("greeting") || is("eager"))
        give(server_end.out);
    for (int round = 0; (is("shared") || is("shared_retries")) && round < ROUNDS; round++) {
        sem_wait(&semaphores[0]);
        work_out_answer();
        sem_post(&semaphores[1]);
    }
    for (int round = 0; is("full") && round < 10; round++)
        work_out_answer();
    while (is("full") && read(server_end.in, block, sizeof(block)) > 0) {
    }
    while (take(server_end.in)) {
        if (is("stopped"))
            raise(SIGSTOP);
        if (is("hang"))
            pause();
        work_out_answer();
        give(server_end.out);
    }
}

static void connect_ends(void)
{
    int first[2];
    int second[2];

    if (is("pipes") && pipe(first) == 0 && pipe(second) == 0) {
        client_end = (struct end){first[0], second[1]};
        server_end = (struct end){second[0], first[1]};
    } else if (socketpair(AF_UNIX, SOCK_STREAM, 0, first) == 0) {
        client_end = (struct end){first[0], first[0]};
        server_end = (struct end){first[1], first[1]};
    }
}

static void *wake_the_stopped(void *server)
{
    int status;

    while (waitpid(*(pid_t *)server, &status, WUNTRACED) > 0 && WIFSTOPPED(status)) {
        usleep(10 * WORK_MS * 1000);
        kill(*(pid_t *)server, SIGCONT);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    static pid_t child;

    if (getenv("SLOWLY"))
        slowness = 5;
    bool parent_serves = argc > 2;
    pthread_t waker;

    scene = argc > 1 ? argv[1] : "";
    semaphores =
        mmap(NULL, 2 * sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(&semaphores[0], 1, 0);
    sem_init(&semaphores[1], 1, 0);
    sem_init(&reply_read, 0, 0);
    connect_ends();
    child = spawn(parent_serves ? "client" : "server", parent_serves ? be_client : be_server);
    prctl(PR_SET_NAME, parent_serves ? "server" : "client");
    if (is("stopped"))
        pthread_create(&waker, NULL, wake_the_stopped, &child);
    (parent_serves ? be_server : be_client)();
    wait(NULL);
}
