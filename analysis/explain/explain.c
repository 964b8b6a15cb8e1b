/* Sums a call's segments into its explanation, and follows the calls that it waited for. */
#include "analysis/explain/explainer.h"
#include "analysis/model/timeline.h"
#include "lib/base/ranking.h"

/* A shorter call has too few samples for a verdict that says more than its largest part. */
#define SHORT_CALL MILLISECOND

enum {
    MAX_NESTED_NAMES = 8,
    NESTED_BUDGET = 1000,
    /* Each call of a runaway recursion would explain all those inside it once more. */
    MAX_SUMMARISED_DEPTH = 32,
    /* Another handler's own calls are followed if they took this share of the whole. */
    FOLLOWED_DIVISOR = 4
};

/* The calls of one name that a part waited for. */
struct nested_tally {
    struct nested_call nested;
    uint32_t longest; /* these two are windows */
    uint32_t last;
};

typedef VEC(struct nested_tally) nested_tally_list;

const char *part_name(enum part part)
{
    static const char *const names[PART_COUNT] = {
        [PART_UNSENT] = "unsent",
        [PART_TRANSIT] = "transit",
        [PART_HELD] = "held",
        [PART_QUEUE] = "queue",
        [PART_HANDLER_CPU] = "handler_cpu",
        [PART_HANDLER_BLOCKED] = "handler_blocked",
        [PART_HANDLER_PREEMPTED] = "handler_preempted",
        [PART_HANDLER] = "handler",
        [PART_NESTED_CALL] = "nested_call",
        [PART_REPLY] = "reply",
        [PART_REENTRANT] = "reentrant",
        [PART_CALLER_WAKEUP] = "caller_wakeup",
        [PART_UNKNOWN] = "unknown",
    };

    return names[part];
}

static void add_loss(loss_list *losses, struct loss loss)
{
    if (losses->count && loss.start <= vec_last(losses)->end)
        vec_last(losses)->end = MAX(vec_last(losses)->end, loss.end);
    else if (loss.end > loss.start)
        vec_push(losses, loss);
}

struct explainer *explainer_create(const struct model *model)
{
    struct explainer *explainer = memory_new(1, sizeof(*explainer));

    explainer->model = model;
    explainer->losses = memory_new(model->catalog->threads.count, sizeof(*explainer->losses));
    for (size_t i = 0; i < model_loss_count(model); i++)
        add_loss(&explainer->losses[model_loss(model, i)->thread], *model_loss(model, i));
    for (size_t i = 0; i < model_gap_count(model); i++)
        add_loss(&explainer->losses[0], *model_gap(model, i));
    explainer->threads = memory_new(model->catalog->processes.count, sizeof(*explainer->threads));
    for (uint32_t thread = 1; thread < model->catalog->threads.count; thread++)
        vec_push(&explainer->threads[model_process_of(model, thread)], thread);
    effort_init(explainer);
    vec_each (caveat, &model->recording->caveats) {
        if (caveat->kind == STORED_CAVEAT_UNSAMPLED)
            vec_push(&explainer->unsampled, (struct time_span){caveat->start, caveat->end});
    }
    vec_sort(&explainer->unsampled, timeline_compare_times);
    return explainer;
}

void explainer_destroy(struct explainer *explainer)
{
    if (!explainer)
        return;
    for (size_t thread = 0; thread < explainer->model->catalog->threads.count; thread++)
        vec_free(&explainer->losses[thread]);
    for (size_t process = 0; process < explainer->model->catalog->processes.count; process++)
        vec_free(&explainer->threads[process]);
    free(explainer->losses);
    free(explainer->threads);
    vec_free(&explainer->legs);
    vec_free(&explainer->segments);
    vec_free(&explainer->open);
    explanation_destroy(explainer->summarised);
    vec_free(&explainer->unsampled);
    free(explainer);
}

static enum part sum_parts(const struct explainer *explainer, int64_t *parts)
{
    enum part largest = PART_UNKNOWN;

    memset(parts, 0, PART_COUNT * sizeof(*parts));
    vec_each (segment, &explainer->segments)
        parts[segment->part] += segment->end - segment->start;
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (parts[part] > parts[largest])
            largest = part;
    }
    return largest;
}

/* A weighted majority vote: it finds the thread that has over half of a part, if one does. */
static void find_main_threads(const struct explainer *explainer, struct explanation *explanation)
{
    int64_t leads[PART_COUNT] = {0};

    vec_each (segment, &explainer->segments) {
        int64_t ns = segment->end - segment->start;
        int64_t *lead = &leads[segment->part];

        *lead += explanation->threads[segment->part] == segment->thread ? ns : -ns;
        if (*lead < 0) {
            *lead = -*lead;
            explanation->threads[segment->part] = segment->thread;
        }
    }
}

static int compare_competitors(const void *a, const void *b)
{
    return COMPARE(((const struct competitor *)b)->ns, ((const struct competitor *)a)->ns);
}

static void find_competitors(const struct explainer *explainer, enum part part,
                             competitor_list *competitors)
{
    const struct model *model = explainer->model;
    struct map numbers = {0};
    uint32_t previous = 0;

    vec_each (segment, &explainer->segments) {
        const struct window *window = model_window(model, segment->window);

        if (segment->part != part || window->kind != WINDOW_HANDLER)
            continue;

        uint32_t process = model_process_of(model, model_message(model, window->message)->sender);

        if (!map_get(&numbers, window->name, process)) {
            vec_push(competitors, (struct competitor){.name = window->name, .process = process});
            map_put(&numbers, window->name, process, competitors->count);
        }

        struct competitor *competitor =
            vec_at(competitors, map_get(&numbers, window->name, process) - 1);

        competitor->ns += segment->end - segment->start;
        competitor->count += segment->window != previous;
        previous = segment->window;
    }
    vec_sort(competitors, compare_competitors);
    map_free(&numbers);
}

static int64_t duration_of(const struct window *window)
{
    return window->end - window->start;
}

/* The outermost call that a segment lies in, within its window. Segments are cut at each context
 * switch, so the wait of such a call is a segment of its own. */
static uint32_t find_awaited_call(const struct model *model, const struct segment *segment)
{
    int64_t middle = segment->start + (segment->end - segment->start) / 2;
    uint32_t call = 0;

    if (!segment->window || model_window(model, segment->window)->kind == WINDOW_CALL)
        return segment->window;

    uint32_t at = timeline_window_at(model, segment->thread, middle);

    for (size_t step = 0; at > segment->window && step < EXPLAIN_MAX_DEPTH;
         step++, at = model_window(model, at)->outer) {
        if (model_window(model, at)->kind == WINDOW_CALL)
            call = at;
    }

    /* A handler that the receiver called back into is that call's doing. */
    return call || segment->part != PART_REENTRANT
               ? call
               : model_message(model, model_window(model, segment->window)->message)->call;
}

static int compare_tallies(const void *a, const void *b)
{
    return COMPARE(((const struct nested_tally *)b)->nested.ns,
                   ((const struct nested_tally *)a)->nested.ns);
}

static nested_tally_list tally_nested_calls(const struct explainer *explainer)
{
    nested_tally_list tallies = {0};
    struct map numbers = {0};

    vec_each (segment, &explainer->segments) {
        uint32_t id = find_awaited_call(explainer->model, segment);
        const struct window *call = model_window(explainer->model, id);

        if (!id)
            continue;
        if (!map_get(&numbers, call->name, segment->part)) {
            vec_push(&tallies, (struct nested_tally){.nested.part = segment->part, .longest = id});
            map_put(&numbers, call->name, segment->part, tallies.count);
        }

        struct nested_tally *tally =
            vec_at(&tallies, map_get(&numbers, call->name, segment->part) - 1);

        tally->nested.ns += MAX(0, MIN(segment->end, call->end) - MAX(segment->start, call->start));
        tally->nested.count += id != tally->last;
        tally->last = id;
        if (duration_of(call) > duration_of(model_window(explainer->model, tally->longest)))
            tally->longest = id;
    }
    vec_sort(&tallies, compare_tallies);
    map_free(&numbers);
    return tallies;
}

static bool is_open(const struct explainer *explainer, uint32_t message)
{
    vec_each (outer, &explainer->open) {
        if (*outer == message)
            return true;
    }
    return false;
}

static struct explanation *explain(struct explainer *explainer, uint32_t id);

/* This uses up the explainer's segments. */
static void follow_nested_calls(struct explainer *explainer, struct explanation *explanation)
{
    nested_tally_list tallies = tally_nested_calls(explainer);

    vec_push(&explainer->open, explanation->message);
    for (size_t i = 0; i < MIN(tallies.count, MAX_NESTED_NAMES); i++) {
        struct nested_call nested = tallies.items[i].nested;
        uint32_t message = model_window(explainer->model, tallies.items[i].longest)->message;

        if (nested.part != PART_NESTED_CALL && nested.ns < explanation->duration / FOLLOWED_DIVISOR)
            continue;
        if (!is_open(explainer, message) && explainer->budget &&
            explainer->open.count < EXPLAIN_MAX_DEPTH) {
            explainer->budget--;
            nested.explanation = explain(explainer, message);
            vec_push(&explanation->nested, nested);
        }
    }
    explainer->open.count--;
    vec_free(&tallies);
}

static void find_bounds(const struct model *model, struct explanation *explanation)
{
    const struct message *message = model_message(model, explanation->message);
    const struct window *call = model_window(model, message->call);

    if (message->call) {
        explanation->start = call->start;
        explanation->duration = duration_of(call);
        return;
    }

    uint32_t handler = model_handler(model, explanation->message);
    int64_t end = handler ? model_window(model, handler)->end : message_last_seen(message);

    explanation->start = message_first_seen(message);
    explanation->duration = end - explanation->start;
}

static struct explanation *explain(struct explainer *explainer, uint32_t id)
{
    const struct model *model = explainer->model;
    const struct message *message = model_message(model, id);
    struct explanation *explanation = memory_new(1, sizeof(*explanation));

    explanation->message = id;
    explanation->call = message->call;
    explanation->receiver = model_responder(model, message);
    if (message->kind != MESSAGE_REPLY)
        explanation->replier = model_message(model, message->partner)->sender;
    find_bounds(model, explanation);

    int64_t end = explanation->start + explanation->duration;

    effort_begin(&explainer->effort);
    segments_find(explainer, id, explanation->start, end);
    explanation->path = path_of_message(explainer, id, explanation->start, end);
    if (message->kind == MESSAGE_WAIT)
        segments_of_path(explainer, message->receiver == message->sender ? 0 : message->sender,
                         &explanation->path);
    explanation->is_estimated = explainer->effort.has_estimated;
    explanation->cause = sum_parts(explainer, explanation->parts);
    find_main_threads(explainer, explanation);
    vec_each (segment, &explainer->segments) {
        if (segment->part == PART_QUEUE && !segment->window && !segment->is_estimated)
            explanation->otherwise[segment->state] += segment->end - segment->start;
    }
    find_competitors(explainer, PART_QUEUE, &explanation->ahead);
    find_competitors(explainer, PART_REENTRANT, &explanation->reentered);
    hot_stacks_find(explainer, explanation);
    leads_find(explainer, explanation);
    explanation_add_caveats(explainer, explanation);
    follow_nested_calls(explainer, explanation);
    verdict_write(model, explanation);
    return explanation;
}

struct explanation *explain_message(struct explainer *explainer, uint32_t message)
{
    explainer->budget = NESTED_BUDGET;
    return explain(explainer, message);
}

void explanation_destroy(struct explanation *explanation)
{
    if (!explanation)
        return;
    vec_each (nested, &explanation->nested)
        explanation_destroy(nested->explanation);
    vec_each (caveat, &explanation->caveats)
        free(*caveat);
    vec_free(&explanation->ahead);
    vec_free(&explanation->reentered);
    vec_free(&explanation->functions);
    vec_free(&explanation->hot_stacks);
    vec_free(&explanation->nested);
    vec_free(&explanation->caveats);
    free(explanation->verdict);
    vec_free(&explanation->leads);
    path_free(&explanation->path);
    free(explanation);
}

bool explain_is_deeply_nested(const struct model *model, const struct window *window)
{
    for (size_t depth = 0; window->outer && depth < MAX_SUMMARISED_DEPTH; depth++)
        window = model_window(model, window->outer);
    return window->outer;
}

const struct summary *explain_summarise(struct explainer *explainer, uint32_t request)
{
    const struct model *model = explainer->model;
    const struct window *call = model_window(model, model_message(model, request)->call);
    struct summary *summary = &explainer->summary;

    if (call->thread && model_message(model, request)->kind != MESSAGE_WAIT &&
        (duration_of(call) < SHORT_CALL || explain_is_deeply_nested(model, call))) {
        effort_begin(&explainer->effort);
        segments_find(explainer, request, call->start, call->end);
        summary->cause = sum_parts(explainer, summary->parts);
        summary->verdict = part_label(summary->cause);
        if (explainer->effort.has_estimated) {
            explainer->label = words_format("%s (estimated)", summary->verdict);
            summary->verdict = explainer->label.text;
        }
        return summary;
    }
    explanation_destroy(explainer->summarised);
    explainer->summarised = explain_message(explainer, request);
    memcpy(summary->parts, explainer->summarised->parts, sizeof(summary->parts));
    summary->cause = explainer->summarised->cause;
    summary->verdict = explainer->summarised->verdict;
    return summary;
}

u32_vec explain_slowest_calls(const struct model *model, const struct filter *filter, size_t count)
{
    struct ranking ranking = {.limit = count};

    for (uint32_t id = 0; (id = filter_next_call(model, filter, id, ranking.bar));)
        ranking_offer(&ranking, model_message_duration(model, model_message(model, id)), id);
    return ranking_finish(&ranking);
}
