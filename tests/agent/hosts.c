/* Hosts that make life hard for the agent. Each sends async messages whose name says where they
 * came from, and prints what the test needs to know of them. */
#include <errno.h>
#include <fcntl.h>
#include <ipcprof.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static char *self;
static long count;

static void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(1);
    }
}

static void send_some(const char *name, long how_many)
{
    ipcprof_name interned = ipcprof_intern(name);
    uint64_t channel = ipcprof_channel(name, (uint64_t)gettid());

    for (long id = 0; id < how_many; id++)
        ipcprof_send(channel, (uint64_t)id, interned, 1);
}

static void wait_for_children(void)
{
    for (int status; wait(&status) > 0;)
        require(status == 0, "child");
}

/* Says that it is ready, and waits for a line. */
static void rendezvous(void)
{
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
}

static void *send_in_thread(void *name)
{
    send_some(name, 10);
    return NULL;
}

static void plain(void)
{
    errno = EDOM;
    send_some("plain", count);
    require(errno == EDOM, "errno was changed");
}

/* Children use a name that their parent interned, and add one each. */
static void fork_family(void)
{
    ipcprof_name inherited = ipcprof_intern("inherited");

    send_some("parent", 10);
    for (int raw = 0; raw <= 1; raw++) {
        if ((raw ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork()) != 0)
            continue;
        ipcprof_send(1, (uint64_t)getpid(), inherited, 1);
        send_some(raw ? "cloned" : "forked", 10);
        if (fork() == 0)
            send_some("grandchild", 10);
        wait_for_children();
        _exit(0);
    }
    send_some("parent later", 10);
    wait_for_children();
}

/* On a thread that has no ring yet, which the vfork child must not claim for it. */
static void *vfork_then_send(void *unused)
{
    /* NOLINTBEGIN(clang-analyzer-unix.Vfork): doing what one should not is the test. */
    if (vfork() == 0) {
        ipcprof_mark(0);
        execl(self, self, "plain", "10", NULL);
        _exit(1);
    }
    /* NOLINTEND(clang-analyzer-unix.Vfork) */
    send_some("after vfork", 10);
    printf("%d\n", gettid());
    return unused;
}

static void spawn_family(void)
{
    char *arguments[] = {self, "plain", "10", NULL};
    pthread_t thread;
    pid_t pid;

    pthread_create(&thread, NULL, vfork_then_send, NULL);
    pthread_join(thread, NULL);
    require(posix_spawn(&pid, self, NULL, NULL, arguments, environ) == 0, "posix_spawn");
    wait_for_children();
    send_some("before exec", 10);
    fflush(stdout);
    execv(self, arguments);
}

static void *send_and_wait(void *name)
{
    send_in_thread(name);
    getchar();
    return NULL;
}

static void pid_namespace(void)
{
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
    pthread_t thread;

    require(child >= 0, "clone");
    if (child == 0) {
        require(syscall(SYS_getpid) == 1, "pid namespace");
        send_some("inner main", 10);
        pthread_create(&thread, NULL, send_in_thread, "inner brief");
        pthread_join(thread, NULL);
        pthread_create(&thread, NULL, send_and_wait, "inner thread");
        pthread_join(thread, NULL);
        _exit(0);
    }
    printf("%d\n", child);
    fflush(stdout);
    wait_for_children();
}

static volatile long from_handlers;
static sigjmp_buf escape;

static void on_alarm(int number)
{
    (void)number;
    ipcprof_send(2, (uint64_t)from_handlers, ipcprof_intern("handler"), 1);
    from_handlers++;
}

static void on_alarm_escape(int number)
{
    on_alarm(number);
    siglongjmp(escape, 1);
}

static void set_alarm(void (*handler)(int), long microseconds)
{
    struct timeval period = {0, microseconds};

    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

/* The main thread is nearly always inside a marker when the signal comes. */
static void signals(void)
{
    set_alarm(on_alarm, 50);
    send_some("interrupted", count);
    set_alarm(SIG_IGN, 0);
    printf("%ld\n", from_handlers);
}

/* Handlers that never return to the marker that they interrupted. */
static void longjmps(void)
{
    ipcprof_name name = ipcprof_intern("interrupted");

    if (sigsetjmp(escape, 1) == 0)
        set_alarm(on_alarm_escape, 50);
    while (from_handlers < count)
        ipcprof_mark(name);
    set_alarm(SIG_IGN, 0);
    send_some("afterwards", 10);
    printf("%ld\n", from_handlers);
}

static void threads(void)
{
    for (long started = 0; started < count; started += 20) {
        pthread_t group[20];

        for (size_t i = 0; i < 20; i++)
            require(!pthread_create(&group[i], NULL, send_in_thread, "brief"), "pthread_create");
        for (size_t i = 0; i < 20; i++)
            pthread_join(group[i], NULL);
    }
}

/* All are alive at once. Every other one runs a program of its own. */
static void processes(void)
{
    int gate[2];
    char byte;

    require(pipe(gate) == 0, "pipe");
    for (long i = 0; i < count; i++) {
        pid_t child = fork();

        require(child >= 0, "fork");
        if (child)
            continue;
        close(gate[1]);
        require(read(gate[0], &byte, 1) == 0, "read");
        if (i % 2)
            execl(self, self, "plain", "10", NULL);
        send_some("plain", 10);
        _exit(0);
    }
    close(gate[1]);
    wait_for_children();
}

static void send_from_child(const char *name)
{
    if (fork() == 0) {
        send_some(name, 10);
        _exit(0);
    }
    wait_for_children();
}

/* The agent must neither lose events nor write to what has taken its descriptors' numbers. */
static void descriptors(void)
{
    int ends[2];
    char byte;

    require(dup(0) == 3, "the agent took a low descriptor");
    closefrom(3);
    send_from_child("after closing");
    require(pipe2(ends, O_NONBLOCK) == 0, "pipe");
    for (int fd = 5; fd < 1020; fd++)
        require(dup2(ends[1], fd) == fd, "dup2");
    send_some("parent", 10);
    if (fork() == 0) {
        send_some("after overwriting", 10);
        for (int fd = 5; fd < 1020; fd++)
            require(fcntl(fd, F_GETFD) == 0, "the agent closed the host's descriptor");
        _exit(0);
    }
    wait_for_children();
    require(read(ends[0], &byte, 1) < 0 && errno == EAGAIN, "the agent wrote to the host's pipe");
}

static void *send_at_once(void *start)
{
    pthread_barrier_wait(start);
    return send_in_thread("racing");
}

/* In each child, the threads race to make its first marker. */
static void forked_threads(void)
{
    pthread_barrier_t start;
    pthread_t group[8];

    for (long i = 0; i < count; i++) {
        if (fork() != 0)
            continue;
        pthread_barrier_init(&start, NULL, 8);
        for (size_t t = 0; t < 8; t++)
            pthread_create(&group[t], NULL, send_at_once, &start);
        for (size_t t = 0; t < 8; t++)
            pthread_join(group[t], NULL);
        _exit(0);
    }
    wait_for_children();
}

/* A child makes its first marker when its parent's program is over: by exec, or else by exit. */
static void heir(void)
{
    ipcprof_name inherited = ipcprof_intern("inherited");

    if (fork() == 0) {
        rendezvous();
        ipcprof_send(1, 1, inherited, 1);
        _exit(0);
    }
    if (count)
        execl(self, self, "wait", NULL);
}

static void daemonise(void)
{
    int done[2];
    char byte;

    require(pipe(done) == 0, "pipe");
    if (fork() == 0) {
        require(daemon(0, 0) == 0, "daemon");
        send_some("daemon", 10);
        _exit(0);
    }
    close(done[1]);
    require(read(done[0], &byte, 1) == 0, "read");
}

static void killed(void)
{
    send_some("plain", count);
    raise(SIGKILL);
}

/* Three bursts, each when the test says so. */
static void bursts(void)
{
    static const char *const names[] = {"first", "second", "third"};

    for (size_t i = 0; i < 3; i++) {
        rendezvous();
        send_some(names[i], i == 1 ? count : 10);
    }
    rendezvous();
}

/* One after another, so each is gone before the next starts. */
static void procession(void)
{
    rendezvous();
    for (long i = 0; i < count; i++)
        send_from_child("plain");
    rendezvous();
}

static void *flood_in_thread(void *name)
{
    send_some(name, count);
    return NULL;
}

/* Floods that leave nothing of the pool, from threads that then exit. */
static void overload(void)
{
    pthread_t group[4];

    rendezvous();
    for (size_t i = 0; i < 4; i++)
        pthread_create(&group[i], NULL, flood_in_thread, "flood");
    for (size_t i = 0; i < 4; i++)
        pthread_join(group[i], NULL);
    send_some("quiet", 10);
    rendezvous();
}

static void scribble(void)
{
    /* The switch is the arena's first word. */
    uint32_t *words = (uint32_t *)ipcprof_switch;
    size_t size = 0;
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "re");

    while (fgets(line, sizeof(line), maps)) {
        char *end;

        if (strtoul(line, &end, 16) == (uintptr_t)words)
            size = (strtoul(end + 1, NULL, 16) - (uintptr_t)words) / sizeof(*words);
    }
    fclose(maps);
    require(size != 0, "no arena");
    srandom((unsigned)count);
    for (int round = 0; round < 200; round++) {
        send_some("victim", 1000);
        for (int i = 0; i < 100; i++) {
            /* Mostly the parts that are in use: they lie at the start of each area. */
            size_t at = (size_t)random() % size;

            while (random() % 4 && at && !words[at -= at % 1024 ? at % 1024 : 1024])
                continue;
            words[(at + (size_t)random() % 32) % size] = (uint32_t)random() >> random() % 32;
        }
        words[0] = 1;
        usleep(500);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } hosts[] = {
        {"plain", plain},
        {"fork", fork_family},
        {"spawn", spawn_family},
        {"pidns", pid_namespace},
        {"signals", signals},
        {"longjmp", longjmps},
        {"threads", threads},
        {"processes", processes},
        {"descriptors", descriptors},
        {"daemon", daemonise},
        {"killed", killed},
        {"bursts", bursts},
        {"overload", overload},
        {"scribble", scribble},
        {"heir", heir},
        {"wait", wait_for_children},
        {"forked-threads", forked_threads},
        {"procession", procession},
    };

    self = argv[0];
    count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    for (size_t i = 0; argc > 1 && i < sizeof(hosts) / sizeof(*hosts); i++) {
        if (strcmp(argv[1], hosts[i].name) == 0) {
            hosts[i].run();
            return 0;
        }
    }
    return 2;
}
