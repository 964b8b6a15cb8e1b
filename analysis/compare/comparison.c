#include "analysis/compare/series.h"
#include "analysis/model/latency.h"
#include "analysis/model/timeline.h"

enum {
    MAX_QUANTILES = 2000
};

typedef VEC(int64_t) number_list;

const char *change_name(enum change change)
{
    static const char *const names[] = {
        [CHANGE_SLOWER] = "slower",   [CHANGE_SLOWER_TAIL] = "slower_tail",
        [CHANGE_NEW] = "new",         [CHANGE_MORE] = "more",
        [CHANGE_FASTER] = "faster",   [CHANGE_FASTER_TAIL] = "faster_tail",
        [CHANGE_FEWER] = "fewer",     [CHANGE_GONE] = "gone",
        [CHANGE_UNCLEAR] = "too_few", [CHANGE_NONE] = "same",
    };

    return names[change];
}

struct comparison *comparison_create(size_t runs_before, size_t runs_after)
{
    struct comparison *comparison = memory_new(1, sizeof(*comparison));

    comparison->runs_before = runs_before;
    comparison->run_count = runs_before + runs_after;
    return comparison;
}

void comparison_destroy(struct comparison *comparison)
{
    vec_each (series, &comparison->series) {
        for (size_t run = 0; run < comparison->run_count; run++)
            vec_free(&series->runs[run].quantiles);
        free(series->runs);
    }
    vec_free(&comparison->series);
    strtab_free(&comparison->names);
    map_free(&comparison->numbers);
    free(comparison);
}

static struct series *find_series(struct comparison *comparison, const char *text,
                                  enum message_kind kind)
{
    uint32_t name = strtab_intern(&comparison->names, text);

    if (!map_get(&comparison->numbers, name, kind)) {
        vec_push(&comparison->series,
                 (struct series){strtab_text(&comparison->names, name), kind,
                                 memory_new(comparison->run_count, sizeof(struct observation)),
                                 CHANGE_NONE});
        map_put(&comparison->numbers, name, kind, comparison->series.count);
    }
    return vec_at(&comparison->series, map_get(&comparison->numbers, name, kind) - 1);
}

static void keep_quantiles(struct observation *observation, struct latency *latency)
{
    size_t count = latency->values.count;
    size_t kept = MIN(count, MAX_QUANTILES);

    vec_sort(&latency->values, timeline_compare_times);
    for (size_t i = 0; i < kept; i++)
        vec_push(&observation->quantiles, latency->values.items[(2 * i + 1) * count / (2 * kept)]);
}

static void add_kind(struct comparison *comparison, const struct model *model, latency_list *list,
                     enum message_kind kind)
{
    vec_each (latency, list) {
        const char *name = model_message_name(model, model_message(model, latency->slowest));
        struct observation *observation =
            &find_series(comparison, name, kind)->runs[comparison->runs_added];

        observation->until_arrival = latency->until_arrival;
        observation->figures = (struct figures){
            .count = (int64_t)latency->values.count,
            .total = latency->total,
            .p50 = latency_percentile(latency, 50),
            .p99 = latency_percentile(latency, 99),
            .max = latency->max,
            .slowest = model_public_id(model, latency->slowest),
            .run = comparison->runs_added,
        };
        if (comparison->run_count < COMPARISON_LEAST_RUNS && !observation->quantiles.count)
            keep_quantiles(observation, latency);
    }
}

void comparison_add_run(struct comparison *comparison, const struct model *model,
                        const struct filter *filter)
{
    struct latencies latencies = latencies_collect(model, filter);

    add_kind(comparison, model, &latencies.sync, MESSAGE_SYNC);
    add_kind(comparison, model, &latencies.waits, MESSAGE_WAIT);
    add_kind(comparison, model, &latencies.async, MESSAGE_ASYNC);
    comparison->runs_added++;
    latencies_free(&latencies);
}

/* Frees the numbers. */
static int64_t take_median(number_list *numbers)
{
    int64_t median = 0;

    vec_sort(numbers, timeline_compare_times);
    if (numbers->count) {
        int64_t low = numbers->items[(numbers->count - 1) / 2];

        median = low + (numbers->items[numbers->count / 2] - low) / 2;
    }
    vec_free(numbers);
    return median;
}

static void describe_side(struct difference *difference, enum side side,
                          const struct observation *first, const struct observation *end)
{
    struct figures *figures = &difference->figures[side];
    number_list counts = {0};
    number_list totals = {0};
    number_list p50s = {0};
    number_list p99s = {0};

    for (const struct observation *run = first; run < end; run++) {
        vec_push(&counts, run->figures.count);
        vec_push(&totals, run->figures.total);
        if (!run->figures.count)
            continue;
        vec_push(&p50s, run->figures.p50);
        vec_push(&p99s, run->figures.p99);
        if (!difference->runs_with_it[side]++ || run->figures.max > figures->max)
            *figures = run->figures;
    }
    figures->count = take_median(&counts);
    figures->total = take_median(&totals);
    figures->p50 = take_median(&p50s);
    figures->p99 = take_median(&p99s);
}

static int64_t total_change(const struct difference *difference)
{
    return difference->figures[SIDE_AFTER].total - difference->figures[SIDE_BEFORE].total;
}

static int compare_differences(const void *a, const void *b)
{
    const struct difference *first = a;
    const struct difference *second = b;

    return COMPARE(MAX(first->change, CHANGE_GONE), MAX(second->change, CHANGE_GONE))
               ?: COMPARE(first->kind == MESSAGE_ASYNC, second->kind == MESSAGE_ASYNC)
               ?: COMPARE(llabs(total_change(second)), llabs(total_change(first)));
}

difference_list comparison_judge(struct comparison *comparison)
{
    difference_list differences = {0};

    if (comparison->run_count < COMPARISON_LEAST_RUNS)
        pairs_judge(comparison);
    else
        runs_judge(comparison);
    vec_each (series, &comparison->series) {
        struct difference difference = {series->name, series->kind, .change = series->change};
        const struct observation *after = series->runs + comparison->runs_before;

        describe_side(&difference, SIDE_BEFORE, series->runs, after);
        describe_side(&difference, SIDE_AFTER, after, series->runs + comparison->run_count);
        difference.blocked_change = series->kind == MESSAGE_ASYNC ? 0 : total_change(&difference);
        vec_push(&differences, difference);
    }
    vec_sort(&differences, compare_differences);
    return differences;
}
