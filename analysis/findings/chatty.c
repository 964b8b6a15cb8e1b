/* Finds runs of round trips from one call site whose sum is slow, though each is short or takes
 * little more than its link does. */
#include "analysis/findings/finders.h"
#include "analysis/findings/link_delay.h"
#include "analysis/model/timeline.h"
#include "analysis/model/words.h"

#define SHORT_CALL (5 * MILLISECOND)
#define LONGEST_PAUSE (50 * MILLISECOND)
#define SLOW_SUM (10 * MILLISECOND)
#define SLOW_LINK MILLISECOND
#define SLOW_SUM_ON_LINK (100 * MILLISECOND)

enum {
    MANY_CALLS = 100,
    MANY_CALLS_ON_LINK = 10,
    /* Half as many are enough if their sum is this many times as slow. */
    VERY_SLOW = 5,
    /* A run ends once its calls take less than this share of its time. */
    SHARE_DIVISOR = 4
};

struct run {
    uint32_t first; /* a window */
    uint32_t count;
    int64_t end;
    int64_t sum;
    int64_t link_delay; /* of each, if that is slow */
};

/* The calls of one name from one place in one thread. */
struct site {
    struct run current;
    struct run worst;
    uint32_t slow_runs;
};

typedef VEC(struct site) site_list;

static void end_run(struct site *site)
{
    const struct run *run = &site->current;

    if ((run->count >= MANY_CALLS && run->sum >= SLOW_SUM) ||
        (run->count >= MANY_CALLS / 2 && run->sum >= VERY_SLOW * SLOW_SUM) ||
        (run->count >= MANY_CALLS_ON_LINK && run->count * run->link_delay >= SLOW_SUM_ON_LINK)) {
        site->slow_runs++;
        if (run->sum > site->worst.sum)
            site->worst = *run;
    }
    site->current = (struct run){0};
}

static void add_call(struct site *site, struct link_delays *delays, uint32_t id)
{
    const struct model *model = delays->model;
    const struct window *call = model_window(model, id);
    struct run *run = &site->current;
    int64_t duration = call->end - call->start;
    int64_t delay =
        duration >= SLOW_LINK ? link_delay_of(delays, model_message(model, call->message)) : 0;

    /* Its request was on its way before the last reply was in, so it cost no trip of its own. */
    if (run->count && (call->flags & WINDOW_SENT_AHEAD || call->start < run->end) &&
        message_sent_at(model_message(model, call->message)) < run->end)
        return;
    if (run->count) {
        int64_t span = call->start - model_window(model, run->first)->start;

        /* The allowance is for a thread that loses its CPU early in a run. */
        if (call->start - run->end > LONGEST_PAUSE ||
            span > run->sum * SHARE_DIVISOR + 2 * SLOW_SUM)
            end_run(site);
    }
    if (duration > MAX(SHORT_CALL, 2 * delay))
        return;
    if (delay < SLOW_LINK)
        delay = 0;
    if (!run->count++) {
        run->first = id;
        run->link_delay = delay;
    }
    run->link_delay = MIN(run->link_delay, delay);
    run->end = call->end;
    run->sum += duration;
}

/* The frame that tells one site from another: the script's if there is one. */
static uint32_t place_of(const struct model *model, const struct window *call)
{
    uint32_t script = stack_find_script(model->catalog, call->site);

    return model->catalog->stacks.items[script ? script : call->site].frame;
}

/* Any of the run's calls that was caught with a whole stack. */
static uint32_t find_stack(const struct model *model, const struct run *run)
{
    const struct window *first = model_window(model, run->first);
    const struct timeline *timeline = model_timeline(model, first->thread);

    for (size_t i = timeline_windows_until(model, first->thread, first->start - 1);
         i < timeline_window_count(timeline); i++) {
        const struct window *call = model_window(model, timeline_window(timeline, i));

        if (call->start > run->end)
            break;
        if (call->kind == WINDOW_CALL && call->name == first->name &&
            place_of(model, call) == place_of(model, first) &&
            model_call_stack(model, call) != call->site)
            return model_call_stack(model, call);
    }
    return first->site;
}

static void report_site(const struct model *model, const struct site *site, finding_list *findings)
{
    const struct run *run = &site->worst;
    const struct window *first = model_window(model, run->first);
    const struct message *message = model_message(model, first->message);
    uint32_t script = stack_find_script(model->catalog, first->site);
    uint32_t receiver = model_responder(model, message);
    struct finding finding = {
        .kind = FINDING_CHATTY,
        .start = first->start,
        .duration = run->end - first->start,
        .count = run->count,
    };
    sentence text = {0};

    sentence_add(&text, "%s made %s calls of %s in a row", words_thread(model, first->thread).text,
                 words_number(run->count).text, model_message_name(model, message));
    if (first->site)
        sentence_add(&text, " from %s", words_function(model, first->site).text);
    if (script && script != first->site)
        sentence_add(&text, " in %s", words_function(model, script).text);
    sentence_add(&text, " at %s: %s each, %s in all", words_moment(first->start).text,
                 units_duration(run->sum / run->count).text, units_duration(run->sum).text);
    if (site->slow_runs > 1)
        sentence_add(&text, " (the worst of %u such runs)", site->slow_runs);
    if (run->link_delay > run->sum / run->count / 2)
        sentence_add(&text,
                     ". The time is the link's, not the server's: no request on it took under %s",
                     units_duration(run->link_delay).text);
    sentence_add(&text, ". Batch them, or cache the answer.");
    finding.text = text.items;
    vec_push(&finding.messages, first->message);
    vec_push(&finding.witnesses,
             (struct witness){first->thread, find_stack(model, run), SYSCALL_NONE, "caller"});
    if (receiver)
        vec_push(&finding.witnesses, (struct witness){receiver, 0, SYSCALL_NONE, "receiver"});
    vec_push(findings, finding);
}

void find_chatty_loops(const struct model *model, struct time_span span, finding_list *findings)
{
    struct link_delays delays = {.model = model};
    site_list sites = {0};
    struct map numbers = {0};

    vec_reserve(&sites, 1);
    for (uint32_t id = 0; (id = model_next_window(model, id, span.start, span.end));) {
        const struct window *call = model_window(model, id);

        if (call->kind != WINDOW_CALL || !window_is_whole(call) || call->flags & WINDOW_STRETCHED)
            continue;

        uint64_t place = (uint64_t)place_of(model, call) << 32 | call->name;
        uint64_t number = map_get(&numbers, call->thread, place);

        if (!number) {
            vec_push(&sites, (struct site){0});
            number = sites.count;
            map_put(&numbers, call->thread, place, number);
        }
        add_call(&sites.items[number - 1], &delays, id);
    }
    vec_each (site, &sites) {
        end_run(site);
        if (site->slow_runs)
            report_site(model, site, findings);
    }
    link_delays_free(&delays);
    vec_free(&sites);
    map_free(&numbers);
}
