/* marker_rate EVENTS-A-SECOND MILLISECONDS: one thread plays both ends of a mix of calls and async
 * messages at that rate. Prints how many events it emitted, and the seconds that it took. */
#include <ipcprof.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    NAMES = 32,
    CHANNELS = 8,
};

static double seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Returns how many events it took. */
static long exchange(uint64_t channel, uint64_t id, ipcprof_name name, uint32_t bytes, int sync)
{
    if (sync)
        ipcprof_call_begin(channel, id, name, bytes);
    else
        ipcprof_send(channel, id, name, bytes);
    ipcprof_handle_begin(channel, id, name);
    if (sync)
        ipcprof_reply(channel, id, 16, 0);
    ipcprof_handle_end(channel, id);
    if (sync)
        ipcprof_call_end(channel, id, 0);
    return sync ? 5 : 3;
}

int main(int argc, char **argv)
{
    ipcprof_name names[NAMES];
    uint64_t ids[CHANNELS] = {0};
    long events = 0;

    if (argc != 3)
        return 2;
    for (int i = 0; i < NAMES; i++) {
        char text[32];

        snprintf(text, sizeof(text), "Protocol::Message%d", i);
        names[i] = ipcprof_intern(text);
    }

    double rate = strtod(argv[1], NULL);
    double total = rate * strtod(argv[2], NULL) / 1000;
    double start = seconds();

    while ((double)events < total) {
        for (int i = 0; i < 100; i++) {
            unsigned choice = (unsigned)random();
            unsigned name = choice % NAMES;
            unsigned channel = name % CHANNELS;

            events += exchange(ipcprof_channel("bench", channel), ids[channel]++, names[name],
                               64 + (choice >> 8) % 256, name < NAMES / 4);
        }
        while ((seconds() - start) * rate < (double)events)
            continue;
    }
    printf("%ld %f\n", events, seconds() - start);
    return 0;
}
