/* The scenarios that never end. Each prints a line just before it hangs. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "planted.h"

NAMED void hang_for_ever(const struct packet *packet)
{
    (void)packet;
    for (;;)
        pause();
}

static void announce_hang(void)
{
    puts("hanging");
    fflush(stdout);
}

static void hang_in_handler(void)
{
    announce_hang();
    make_the_call(hang_for_ever, 0);
}

static void hang_untaken(void)
{
    node_send(1, "Stall", hang_for_ever, 0);
    announce_hang();
    make_the_call(nothing, 0);
}

static void forget_to_reply(const struct packet *packet)
{
    (void)packet;
    node_withholds_reply = true;
}

static void hang_without_reply(void)
{
    announce_hang();
    make_the_call(forget_to_reply, 0);
}

static void die(const struct packet *packet)
{
    (void)packet;
    raise(SIGKILL);
}

static void hang_on_the_dead(void)
{
    announce_hang();
    make_the_call(die, 0);
}

static void call_round(const struct packet *packet)
{
    node_call((node_self + 1) % packet->argument, "Round", call_round, packet->argument);
}

static void greet_node_zero(const struct packet *packet)
{
    (void)packet;
    node_send(0, "Hello", nothing, 0);
}

static void hang_in_a_new_cycle(void)
{
    announce_hang();
    make_the_call(call_round, number);
}

static void hang_in_a_cycle(void)
{
    node_send(number - 1, "Hello", greet_node_zero, 0);
    node_serve_one();
    hang_in_a_new_cycle();
}

static void *serve_once(void *unused)
{
    node_serve_one();
    return unused;
}

static void take_the_mutex(const struct packet *packet)
{
    (void)packet;
    pthread_mutex_lock(&mutex);
}

static void call_for_the_mutex(const struct packet *packet)
{
    node_call(packet->from, "Lock", take_the_mutex, 0);
}

static void hang_through_a_mutex(void)
{
    take_the_mutex(NULL);
    run_thread(serve_once);
    announce_hang();
    make_the_call(call_for_the_mutex, 0);
}

NAMED void fill_the_socket(const struct packet *packet)
{
    for (;;)
        node_send(packet->from, "Update", nothing, 0);
}

static void hang_on_a_full_socket(void)
{
    node_send(1, "Hello", greet_node_zero, 0);
    node_serve_one();
    announce_hang();
    if (number)
        make_the_call(fill_the_socket, 0);
    node_send(1, "Start", fill_the_socket, 0);
    fill_the_socket(&(struct packet){.from = 1});
}

const struct scenario hangs[] = {
    {"in_handler", hang_in_handler},
    {"never_taken", hang_untaken},
    {"no_reply", hang_without_reply},
    {"died", hang_on_the_dead},
    {"cycle", hang_in_a_cycle},
    {"new_cycle", hang_in_a_new_cycle},
    {"mutex_cycle", hang_through_a_mutex},
    {"full", hang_on_a_full_socket},
    {0},
};
