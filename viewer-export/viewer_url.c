#include "viewer-export/viewer_url.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

/* The version of the address syntax that this file writes. The viewer upgrades old ones. */
#define URL_VERSION "17"

/* The viewer writes a number five bits to a digit, and sets a sixth on all digits but the last. */
enum {
    DIGIT_BITS = 5,
    MORE_DIGITS = 1 << DIGIT_BITS,
};

static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ._";

static void put_escaped(FILE *url, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < 0x80 && (isalnum(*c) || strchr("-._~", *c)))
            fputc(*c, url);
        else
            fprintf(url, "%%%02X", *c);
    }
}

static void put_number(FILE *url, uint64_t number)
{
    unsigned shift = 0;

    while (number >> shift >= MORE_DIGITS)
        shift += DIGIT_BITS;
    for (; shift; shift -= DIGIT_BITS)
        fputc(digits[MORE_DIGITS | (number >> shift) % MORE_DIGITS], url);
    fputc(digits[number % MORE_DIGITS], url);
}

/* A leading zero on a number stands for all the numbers since the one before. */
static void put_set(FILE *url, const u32_vec *ascending)
{
    for (size_t first = 0, last; first < ascending->count; first = last + 1) {
        last = first;
        while (last + 1 < ascending->count &&
               ascending->items[last + 1] == ascending->items[last] + 1)
            last++;
        put_number(url, ascending->items[first]);
        if (last > first + 1)
            fputc(digits[MORE_DIGITS], url);
        if (last > first)
            put_number(url, ascending->items[last]);
    }
}

static void count_track(u32_vec *hidden, uint32_t *next, bool is_shown)
{
    if (!is_shown)
        vec_push(hidden, *next);
    ++*next;
}

/* The viewer numbers the tracks under a process: other threads, then counters, then IPC. */
static u32_vec hidden_under_process(const struct profile *profile, const struct track *first,
                                    const struct track *end)
{
    u32_vec hidden = {0};
    uint32_t next = 0;

    for (const struct track *track = first; track < end; track++) {
        if (!track->is_main)
            count_track(&hidden, &next, track->is_featured);
    }
    vec_each (gauge, &profile->gauges) {
        const struct track *track = &profile->tracks.items[profile->track_of[gauge->thread]];

        if (track->process == first->process)
            count_track(&hidden, &next, track->is_featured || track->is_main);
    }
    for (const struct track *track = first; track < end; track++) {
        if (track->has_ipc)
            count_track(&hidden, &next, track->is_featured);
    }
    return hidden;
}

static void put_hidden_tracks(FILE *url, const struct profile *profile)
{
    const struct track *last = vec_last(&profile->tracks);
    const char *separator = "&hiddenLocalTracksByPid=";
    u32_vec hidden_processes = {0};
    uint32_t next_process = 0;

    for (const struct track *first = profile->tracks.items, *end; first <= last; first = end) {
        bool is_shown = false;

        for (end = first; end <= last && end->process == first->process; end++)
            is_shown |= end->is_featured;
        count_track(&hidden_processes, &next_process, is_shown);

        u32_vec hidden = hidden_under_process(profile, first, end);

        if (is_shown && hidden.count) {
            fprintf(url, "%s%" PRId64 "-", separator, first->pid);
            put_set(url, &hidden);
            separator = "~";
        }
        vec_free(&hidden);
    }
    if (hidden_processes.count) {
        fputs("&hiddenGlobalTracks=", url);
        put_set(url, &hidden_processes);
    }
    vec_free(&hidden_processes);
}

char *viewer_url(const struct profile *profile, const char *viewer, const char *profile_url,
                 const char *symbol_server)
{
    char *text = NULL;
    size_t size;
    FILE *url = memory_check(open_memstream(&text, &size));
    size_t length = strlen(viewer);

    while (length && viewer[length - 1] == '/')
        length--;
    fprintf(url, "%.*s/from-url/", (int)length, viewer);
    put_escaped(url, profile_url);
    fputs("/marker-chart/?symbolServer=", url);
    put_escaped(url, symbol_server);
    put_hidden_tracks(url, profile);
    fputs("&thread=", url);
    put_number(url, profile->selected);
    fputs("&v=" URL_VERSION, url);
    fclose(url);
    return memory_check(text);
}
