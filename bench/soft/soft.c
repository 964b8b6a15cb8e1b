/* Prints the CPU time that each of several kinds of warm code takes: in windows with the argument
 * "inside", and otherwise after a window has ended. With "turns" it runs a round of every kind for
 * each byte of its input, so that two copies can be timed in alternation. */
#include <ipcprof.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zlib.h>

enum {
    ROUNDS = 15,
    NUMBERS = 10000,
    TEXT_SIZE = 32 << 10,
};

static char text[TEXT_SIZE];
static regex_t expression;

static int compare_numbers(const void *a, const void *b)
{
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static void sort(void)
{
    static int numbers[NUMBERS];

    for (unsigned i = 0; i < NUMBERS; i++)
        numbers[i] = (int)(i * i * 2654435761u >> 8);
    qsort(numbers, NUMBERS, sizeof(*numbers), compare_numbers);
}

static void print(void)
{
    size_t size = 0;

    for (unsigned i = 0; size < TEXT_SIZE - 64; i++)
        size += (size_t)sprintf(text + size, "%u %s %.3f\n", i * 7919, "word", i / 7.0);
}

static void match(void)
{
    for (int i = 0; i < 4; i++) {
        if (regexec(&expression, text, 0, NULL, 0) == 0)
            abort();
    }
}

static void allocate(void)
{
    void *kept[256] = {0};

    for (unsigned i = 0; i < 20000; i++) {
        free(kept[i * 37 % 256]);
        kept[i * 37 % 256] = malloc(16 + i * 97 % 2000);
    }
    for (unsigned i = 0; i < 256; i++)
        free(kept[i]);
}

static void pack(void)
{
    static unsigned char packed[2 * TEXT_SIZE];
    uLongf size = sizeof(packed);

    compress(packed, &size, (const unsigned char *)text, strlen(text));
}

static long cpu_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static long time_once(void (*run)(void), int inside)
{
    long start = cpu_time();

    if (inside)
        ipcprof_window_begin(ipcprof_intern("round"));
    run();
    if (inside)
        ipcprof_window_end();
    return cpu_time() - start;
}

static long best_time(void (*run)(void), int inside)
{
    long best = time_once(run, inside);

    for (int round = 1; round < ROUNDS; round++) {
        long time = time_once(run, inside);

        best = best < time ? best : time;
    }
    return best;
}

static void nothing(void)
{
}

static const struct kind {
    const char *name;
    void (*run)(void);
} kinds[] = {
    {"qsort", sort},      {"printf", print}, {"regexec", match},
    {"malloc", allocate}, {"zlib", pack},    {NULL, NULL},
};

static void take_turns(void)
{
    while (getchar() != EOF) {
        long time = 0;

        time_once(nothing, 1);
        for (const struct kind *kind = kinds; kind->name; kind++)
            time += time_once(kind->run, 0);
        printf("%ld\n", time);
        fflush(stdout);
    }
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";

    regcomp(&expression, "[0-9]+ (word|text) 9+\\.5x", REG_EXTENDED);
    if (strcmp(mode, "turns") == 0) {
        take_turns();
        return 0;
    }
    printf("empty %ld\n", best_time(nothing, 1));
    for (const struct kind *kind = kinds; kind->name; kind++)
        printf("%s %ld\n", kind->name, best_time(kind->run, strcmp(mode, "inside") == 0));
    return 0;
}
