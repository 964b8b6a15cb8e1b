#include "node.h"

#include <ipcprof.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MARK(marker) (node_is_unmarked ? (void)0 : (marker))

int node_self;
bool node_is_reentrant;
bool node_withholds_reply;
bool node_is_unmarked;

static int inboxes[NODE_COUNT][2];
static int replies[NODE_COUNT][2];
static pid_t pids[NODE_COUNT];
static uint64_t last_id;

static uint64_t channel(int from, int to)
{
    return ipcprof_channel("planted", (uint64_t)from * NODE_COUNT + (uint64_t)to);
}

static void put(int fd, const struct packet *packet)
{
    if (write(fd, packet, sizeof(*packet)) != sizeof(*packet))
        exit(1);
}

static void get(int fd, struct packet *packet)
{
    if (read(fd, packet, sizeof(*packet)) != sizeof(*packet))
        exit(1);
}

void nodes_open(void)
{
    for (int node = 0; node < NODE_COUNT; node++) {
        if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, inboxes[node]) ||
            socketpair(AF_UNIX, SOCK_SEQPACKET, 0, replies[node]))
            exit(1);
    }
    ipcprof_process_name("node0");
}

void node_reply(const struct packet *request)
{
    MARK(ipcprof_reply(channel(request->from, node_self), request->id, 8, 0));
    put((request->is_reentrant ? inboxes : replies)[request->from][1], &(struct packet){0});
}

static void handle(const struct packet *packet)
{
    MARK(ipcprof_handle_begin(channel(packet->from, node_self), packet->id,
                              ipcprof_intern(packet->name)));
    node_withholds_reply = false;
    packet->handle(packet);
    if (packet->is_call && !node_withholds_reply)
        node_reply(packet);
    MARK(ipcprof_handle_end(channel(packet->from, node_self), packet->id));
}

void node_serve_one(void)
{
    struct packet packet;

    get(inboxes[node_self][0], &packet);
    if (!packet.handle)
        exit(0);
    handle(&packet);
}

void node_start(int node, void (*setup)(void))
{
    char name[16];

    if ((pids[node] = fork()))
        return;
    node_self = node;
    snprintf(name, sizeof(name), "node%d", node);
    ipcprof_process_name(name);
    if (setup)
        setup();
    for (;;)
        node_serve_one();
}

void nodes_stop(void)
{
    for (int node = 1; node < NODE_COUNT; node++) {
        if (pids[node]) {
            put(inboxes[node][1], &(struct packet){0});
            waitpid(pids[node], NULL, 0);
        }
    }
}

void node_send(int to, const char *name, action *act, int argument)
{
    struct packet packet = {
        .handle = act, .id = ++last_id, .name = name, .from = node_self, .argument = argument};

    MARK(ipcprof_send(channel(node_self, to), packet.id, ipcprof_intern(name), sizeof(packet)));
    put(inboxes[to][1], &packet);
}

void node_call(int to, const char *name, action *act, int argument)
{
    struct packet packet = {act, name, ++last_id, node_self, argument, true, node_is_reentrant};
    struct packet incoming;

    ipcprof_call_begin(channel(node_self, to), packet.id, ipcprof_intern(name), sizeof(packet));
    put(inboxes[to][1], &packet);
    for (;;) {
        get((node_is_reentrant ? inboxes : replies)[node_self][0], &incoming);
        if (!incoming.handle)
            break;
        handle(&incoming);
    }
    ipcprof_call_end(channel(node_self, to), packet.id, 0);
}
