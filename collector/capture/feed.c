#include "collector/capture/feed.h"

#include <x86intrin.h>

#include "lib/base/machine.h"
#include "lib/base/proc.h"

enum {
    BATCH_SIZE = 512 * 1024,
    CONGESTED_SIZE = 128 << 20,
    CONGESTED_SHARE = 8, /* of what 'ulimit -v' leaves, if that is less */
    /* Each batch wakes the writing thread with cold caches. But a mapped file may soon be gone. */
    BATCH_AGE = 50 * MILLISECOND,
    MAPPING_AGE = 10 * MILLISECOND,
    CLOCK_PAIRS_KEPT = 16 * 1024,
    CLOCK_TRIES = 4,
    UNDISTURBED_TICKS = 300,
};

void feed_init(struct feed *feed)
{
    *feed = (struct feed){.strings_sent = 1, .ticks_are_tsc = machine_clock().is_tsc};
    feed->congested_size = MIN(CONGESTED_SIZE, proc_address_room() / CONGESTED_SHARE);
    batch_queue_init(&feed->queue);
    feed->batch = batch_queue_new(&feed->queue);
    feed->start_monotonic = monotonic_now();
    feed_tick(feed);
}

void feed_free(struct feed *feed)
{
    batch_queue_push(&feed->queue, feed->batch);
    batch_queue_free(&feed->queue);
    strtab_free(&feed->strings);
    clock_map_free(&feed->clock);
}

int64_t feed_time(const struct feed *feed)
{
    return monotonic_now() - feed->start_monotonic;
}

/* Not rdtscp, which qemu's default CPU lacks. */
static uint64_t read_ticks(void)
{
    _mm_lfence();
    return __rdtsc();
}

/* The closest of a few tries, as an interrupt or a cold cache may come between the clocks. */
static struct clock_pair read_both_clocks(const struct feed *feed)
{
    struct clock_pair best = {0};
    uint64_t best_spread = UINT64_MAX;

    for (int try = 0; try < CLOCK_TRIES && best_spread > UNDISTURBED_TICKS; try++) {
        uint64_t before = read_ticks();
        int64_t time = feed_time(feed);
        uint64_t spread = read_ticks() - before;

        if (spread < best_spread) {
            best_spread = spread;
            best = (struct clock_pair){before + spread / 2, time};
        }
    }
    return best;
}

void feed_tick(struct feed *feed)
{
    if (feed->ticks_are_tsc) {
        feed->now = read_both_clocks(feed);
    } else {
        feed->now.time = feed_time(feed);
        feed->now.ticks = (uint64_t)(feed->now.time + feed->start_monotonic);
    }
    if (feed->clock.pairs.count > 2 * CLOCK_PAIRS_KEPT)
        clock_map_forget(&feed->clock, CLOCK_PAIRS_KEPT);
    clock_map_add(&feed->clock, feed->now);
    vec_push(&feed->batch->clock, feed->now);
    feed->congested = batch_queue_size(&feed->queue) > feed->congested_size;
}

void feed_submit(struct feed *feed)
{
    for (; feed->strings_sent < strtab_count(&feed->strings); feed->strings_sent++)
        vec_push(&feed->batch->strings, strtab_text(&feed->strings, (uint32_t)feed->strings_sent));
    feed->batch->time = feed->whole_until;
    batch_queue_push(&feed->queue, feed->batch);
    feed->batch = batch_queue_new(&feed->queue);
    feed->submitted = feed->now.time;
    feed->urgent = feed->has_mappings = false;
    feed->congested = batch_queue_size(&feed->queue) > feed->congested_size;
}

void feed_submit_if_due(struct feed *feed)
{
    /* Only a part of a stack is ever read. */
    size_t weight = batch_size(feed->batch) - feed->batch->held / 4 * 3;

    if (feed->urgent || weight >= BATCH_SIZE ||
        (!feed->congested &&
         feed->now.time - feed->submitted >= (feed->has_mappings ? MAPPING_AGE : BATCH_AGE)))
        feed_submit(feed);
}

struct item *feed_add(struct feed *feed, enum item_kind kind, uint32_t process, int64_t time)
{
    feed->has_mappings |= kind == ITEM_MAPPING || kind == ITEM_READ_MAPS;
    vec_push(&feed->batch->items, (struct item){.kind = kind, .process = process, .time = time});
    return vec_last(&feed->batch->items);
}

void feed_caveat(struct feed *feed, struct stored_caveat caveat, const char *text)
{
    caveat.text = strtab_intern(&feed->strings, text);
    feed_add(feed, ITEM_CAVEAT, caveat.process, caveat.start)->caveat = caveat;
}

void feed_say(struct feed *feed, uint32_t process, const char *text)
{
    feed_caveat(feed, (struct stored_caveat){TIME_UNKNOWN, TIME_UNKNOWN, .process = process}, text);
}

void feed_uncounted_loss(struct feed *feed, uint32_t process, const char *text)
{
    feed_caveat(feed,
                (struct stored_caveat){TIME_UNKNOWN, TIME_UNKNOWN, .process = process,
                                       .kind = STORED_CAVEAT_UNCOUNTED_LOSS},
                text);
}
