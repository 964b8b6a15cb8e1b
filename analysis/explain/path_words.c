/* Puts a path's culprit into words: what it did, and who was waiting for it. */
#include <sched.h>

#include "analysis/explain/explainer.h"
#include "analysis/model/caveats.h"
#include "analysis/model/frames.h"
#include "analysis/model/scheduling.h"
#include "analysis/model/timeline.h"

enum {
    RIVALS_TOLD = 2,
    /* A share of a culprit's time that is worth a word. */
    NOTABLE_DIVISOR = 5,
    /* Of a longer line of waiting threads, the middle is left out. */
    WAITERS_TOLD = 3,
};

static const char *via_words(enum via via)
{
    static const char *const words[VIA_COUNT] = {
        [VIA_MESSAGE] = " to take a message",
        [VIA_SOCKET] = " on a socket",
        [VIA_PIPE] = " on a pipe",
        [VIA_EVENTFD] = " on an eventfd",
        [VIA_MUTEX] = " on a mutex",
        [VIA_CONDITION] = " on a condition variable",
        [VIA_SEMAPHORE] = " on a semaphore",
        [VIA_FUTEX] = " on a futex",
        [VIA_FILE_LOCK] = " on a file lock",
        [VIA_CHILD] = " to exit",
        [VIA_JOIN] = " to exit",
        [VIA_SIGNAL] = " to send a signal",
        [VIA_ACTIVATION] = " to start",
        [VIA_GRAB] = " to release its grab",
        [VIA_FLOOD] = " to read through a flood",
    };

    return words[via] ?: "";
}

struct words edge_how_words(const struct edge *edge)
{
    if (edge->flags & WAIT_FOR_ROOM)
        return words_format(" to read from a full %s", via_name(edge->via));
    return words_format("%s", via_words(edge->via));
}

struct words other_side_words(const struct model *model, const struct other_side *other)
{
    if (other->thread)
        return words_thread(model, other->thread);
    if (other->process)
        return words_process(model, other->process);
    return words_format("%s", other->peer ? catalog_text(model->catalog, other->peer)
                                          : "a thread that was not seen");
}

static struct words priority_words(const struct model *model, uint32_t thread, int64_t time)
{
    const struct priority *priority = model_priority_at(model, thread, time);

    if (!priority)
        return words_format("%s", "");
    if (priority->policy == SCHED_FIFO || priority->policy == SCHED_RR)
        return words_format(" at a real-time priority");
    if (priority->policy == SCHED_IDLE)
        return words_format(" at idle priority");
    return words_format(" at nice %d", priority->nice);
}

void path_add_rivals(sentence *text, const struct model *model, const struct path *path)
{
    int64_t whole = path->culprit_time[STEP_PREEMPTED];
    int64_t end = path->start + path->duration;
    const struct priority *priority = model_priority_at(model, path->culprit.thread, end);
    bool is_named = path->rivals.count && path->rivals.items->ns >= whole / (2 * NOTABLE_DIVISOR);
    /* Polling sees only a part of what the rivals had, so the rest is nobody's. */
    bool is_polled =
        catalog_process_of(model->catalog, path->culprit.thread)->flags & PROCESS_POLLED;
    int64_t recorded = is_polled ? whole : 0;
    size_t told = 0;

    if (model_cpu_limit(model) <= 1 || (is_polled && !is_named) ||
        whole <= path->culprit_time[STEP_RUNNING] ||
        (path->culprit.state != STEP_RUNNING && path->culprit.state != STEP_PREEMPTED))
        return;
    if (priority && (priority->nice > 0 || priority->policy != SCHED_OTHER || is_named))
        sentence_add(text, ": it was%s", priority_words(model, path->culprit.thread, end).text);
    sentence_add(text, ", while the CPU went to ");
    vec_each (rival, &path->rivals) {
        recorded += rival->ns;
        if (told == RIVALS_TOLD ||
            rival->ns < whole / (told ? NOTABLE_DIVISOR : 2 * NOTABLE_DIVISOR))
            continue;
        sentence_add(
            text, "%s%s%s for %s", told++ ? " and " : "", words_thread(model, rival->thread).text,
            priority_words(model, rival->thread, end).text, units_duration(rival->ns).text);
    }
    if (whole - recorded >= whole / (told ? NOTABLE_DIVISOR : 2))
        sentence_add(text, "%sprocesses outside the recording", told ? " and " : "");
    else if (!told)
        sentence_add(text, "%s", words_count(path->rivals.count, "other thread").text);
}

/* Of a stack that ends in a library, the last named function of the program that called it, or 0.
 */
static uint32_t find_own_function(const struct catalog *catalog, uint32_t stack)
{
    uint32_t told = stack_without_libc_insides(catalog, stack);
    uint32_t program = 0;

    if (told && frame_is_system(catalog, told))
        told = stack_without_probes(catalog, stack_caller(catalog, told));
    for (uint32_t at = told; at; at = stack_caller(catalog, at)) {
        if (catalog_leaf(catalog, at)->library && !frame_is_system(catalog, at))
            program = catalog_leaf(catalog, at)->library;
    }
    if (catalog_leaf(catalog, told)->library == program || stack_telling_label(catalog, stack))
        return 0;
    for (uint32_t at = told; at; at = stack_caller(catalog, at)) {
        if (catalog_leaf(catalog, at)->library == program)
            return frame_kind_of(catalog, at) == FRAME_FUNCTION ? at : 0;
    }
    return 0;
}

static void add_place(sentence *text, const struct model *model, const struct step *step,
                      const char *before)
{
    uint32_t own = find_own_function(model->catalog, step->stack);

    if (step->stack) {
        sentence_add(text, "%s%s %s", before, step->flags & STEP_IS_LEAF ? "in" : "under",
                     words_place(model, step->stack, step->syscall).text);
    }
    if (own && own != stack_entering_generated_code(model->catalog, step->stack))
        sentence_add(text, ", under %s", words_function(model, own).text);
}

static int percent(int64_t part, int64_t whole)
{
    return (int)(100.0 * (double)part / (double)MAX(whole, 1) + 0.5);
}

static void add_running(sentence *text, const struct model *model, const struct path *path)
{
    const struct step *culprit = &path->culprit;
    int64_t ran = path->culprit_time[STEP_RUNNING];
    int64_t starved = path->culprit_time[STEP_PREEMPTED];
    bool is_starved = starved > ran;
    int64_t whole = ran + starved;

    if (is_starved)
        sentence_add(text, " could run but had no CPU for %s", units_duration(starved).text);
    else
        sentence_add(text, " ran for %s", units_duration(ran).text);
    if (is_starved && ran >= whole / (2 * NOTABLE_DIVISOR))
        sentence_add(text, " and ran for %s", units_duration(ran).text);
    if (!is_starved && starved >= whole / NOTABLE_DIVISOR)
        sentence_add(text, " and had no CPU for %s", units_duration(starved).text);
    if (is_starved && culprit->state == STEP_PREEMPTED && culprit->stack &&
        culprit->syscall != SYSCALL_NONE)
        sentence_add(text, ", %sonce woken from %s", culprit->duration < whole / 2 ? "partly " : "",
                     words_place(model, culprit->stack, culprit->syscall).text);
    else if (culprit->duration < whole / 2)
        add_place(text, model, culprit,
                  words_format(", %d%% of the time ", percent(culprit->duration, whole)).text);
    else if (culprit->stack)
        add_place(text, model, culprit, is_starved ? ", " : ", mostly ");
    else if (!is_starved && model->recording->info.sample_interval &&
             !(catalog_process_of(model->catalog, culprit->thread)->flags & PROCESS_POLLED) &&
             ran > 4 * model->recording->info.sample_interval)
        sentence_add(text, caveats_lack_samples(model, path->start, path->start + path->duration)
                               ? ", mostly unsampled"
                               : ", mostly in the kernel");
}

/* What a blocked step was waiting for, where that is no recorded thread. */
static void add_awaited(sentence *text, const struct model *model, const struct step *step)
{
    const struct wait *wait = model_wait_before(model, step->thread, step->start);

    if (!wait || wait->end <= step->start || step->flags & STEP_IN_CYCLE)
        return;
    if (!wait->other.thread && (wait->other.process || wait->other.peer)) {
        sentence_add(text, ", waiting for %s%s", other_side_words(model, &wait->other).text,
                     via_words(wait->via));
    } else if (wait->flags & WAIT_TIMED_OUT && !syscall_sleeps(step->syscall)) {
        sentence_add(text, ", until its timeout");
    }
}

void path_add_activity(sentence *text, const struct model *model, const struct path *path)
{
    const struct step *culprit = &path->culprit;
    struct units_text time = units_duration(culprit->duration);

    switch (culprit->state) {
    case STEP_RUNNING:
    case STEP_PREEMPTED:
        add_running(text, model, path);
        break;
    case STEP_BLOCKED:
        sentence_add(text, " was blocked for %s", time.text);
        add_place(text, model, culprit, " ");
        add_awaited(text, model, culprit);
        break;
    case STEP_STOPPED:
        sentence_add(text, " was stopped for %s, by a signal or a debugger", time.text);
        break;
    default:
        sentence_add(text, " took %s", time.text);
    }
}

void path_add_share(sentence *text, const struct path *path)
{
    int64_t held = 0;

    for (enum step_state state = 0; state < STEP_STATE_COUNT; state++)
        held += path->culprit_time[state];
    if (held < path->duration / 3)
        sentence_add(text, "; the time is spread, and this culprit has only %d%% of it",
                     percent(held, path->duration));
}

static bool is_call(const struct model *model, const struct edge *edge)
{
    return edge->via == VIA_MESSAGE && (!edge->thread || model_message(model, edge->message)->call);
}

static void add_hold(sentence *text, const struct model *model, const struct edge *edge,
                     const char *other)
{
    const char *name = model_message_name(model, model_message(model, edge->message));

    if (edge->via == VIA_ACTIVATION) {
        sentence_add(text, "; %s was held while %s was being started for %s%s", name, other,
                     edge->subject ? catalog_text(model->catalog, edge->subject) : "it",
                     edge->flags & WAIT_OPEN ? ", a name that it never took" : "");
    } else if (edge->via == VIA_FLOOD) {
        sentence_add(text, "; the reply to %s was behind a flood of %s", name,
                     catalog_text(model->catalog, edge->subject));
    } else {
        sentence_add(text, "; %s was held while %s had a grab on the server", name, other);
    }
}

static void add_waiter(sentence *text, const struct model *model, const struct edge *edge,
                       const char *other)
{
    const struct timed_stack *stack = timeline_blocked_at(model, edge->thread, edge->end - 1);
    struct words waiter = words_thread(model, edge->thread);

    if (edge->via == VIA_ACTIVATION || edge->via == VIA_GRAB || edge->via == VIA_FLOOD) {
        add_hold(text, model, edge, other);
    } else if (edge->start == edge->end) {
        sentence_add(text, "; %s had yet to start %s", other, waiter.text);
    } else if (edge->via == VIA_MESSAGE) {
        sentence_add(text, "; %s waited for %s to take %s", waiter.text, other,
                     model_message_name(model, model_message(model, edge->message)));
    } else {
        struct words place =
            words_place(model, stack ? stack->stack : 0, stack ? stack->syscall : SYSCALL_NONE);

        sentence_add(text, "; %s waited for %s%s", waiter.text, other, edge_how_words(edge).text);
        if (stack && stack->stack && !strstr(place.text, "+0x"))
            sentence_add(text, ", in %s", place.text);
    }
}

void path_add_cycle(sentence *text, const struct model *model, const struct path *path)
{
    const struct step *culprit = &path->culprit;

    if (!(culprit->flags & STEP_IN_CYCLE))
        return;
    sentence_add(text, ", in a deadlock");
    vec_each (visit, &path->visits) {
        const struct edge *edge = &visit->edge;

        if (visit->from != culprit->visit || edge->start > culprit->start ||
            edge->end <= culprit->start || edge->other.thread == edge->thread)
            continue;
        sentence_add(text, ": it was waiting for %s", other_side_words(model, &edge->other).text);
        if (edge->via == VIA_MESSAGE)
            sentence_add(text, " to %s %s", is_call(model, edge) ? "answer" : "take",
                         model_message_name(model, model_message(model, edge->message)));
        else
            sentence_add(text, "%s", edge_how_words(edge).text);
        return;
    }
}

/* An edge that says more than who waited for whom. */
static bool is_notable(const struct edge *edge)
{
    return edge->message || edge->flags & WAIT_FOR_ROOM || edge->via == VIA_MUTEX ||
           edge->via == VIA_FILE_LOCK;
}

/* Says who was waiting at the far end of a line of plain waits, of which `visits` has the nearest
 * first. A call's own wait for its reply goes without saying. */
static void add_line(sentence *text, const struct model *model, const struct path *path,
                     const u32_vec *visits, const char *other)
{
    const struct visit *last = &path->visits.items[*vec_last(visits)];
    const struct edge *before = &path->visits.items[last->from].edge;
    size_t between = visits->count - 1;

    if (!between) {
        if (!before->message || before->thread != last->edge.thread)
            add_waiter(text, model, &last->edge, other);
        return;
    }
    sentence_add(text, "; %s waited for %s through ", words_thread(model, last->edge.thread).text,
                 other);
    for (size_t i = 0; i < MIN(between, WAITERS_TOLD); i++) {
        uint32_t thread = path->visits.items[visits->items[between - 1 - i]].edge.thread;

        sentence_add(text, "%s%s",
                     !i                 ? ""
                     : i + 1 == between ? " and "
                                        : ", ",
                     words_thread_briefly(model, thread).text);
    }
    if (between > WAITERS_TOLD)
        sentence_add(text, " and %zu more", between - WAITERS_TOLD);
}

void path_add_waiters(sentence *text, const struct model *model, const struct path *path,
                      const struct step *step)
{
    u32_vec line = {0};
    size_t told = 0;

    for (uint32_t at = step->visit; at && told < WAITERS_TOLD; at = path->visits.items[at].from) {
        const struct edge *edge = &path->visits.items[at].edge;
        uint32_t from = path->visits.items[at].from;

        if (is_call(model, edge))
            continue;
        vec_push(&line, at);
        if (!is_notable(edge) && from && !is_notable(&path->visits.items[from].edge))
            continue;

        bool is_subject = line.items[0] == step->visit && !(step->flags & STEP_NO_CAUSE);
        struct words other =
            is_subject ? words_format("it")
                       : other_side_words(model, &path->visits.items[line.items[0]].edge.other);

        if (is_notable(edge))
            add_waiter(text, model, edge, other.text);
        else
            add_line(text, model, path, &line, other.text);
        line.count = 0;
        told++;
    }
    vec_free(&line);
}

bool path_add_unknown(sentence *text, const struct model *model, const struct path *path)
{
    step_list sums = path_sum_steps(path->steps.items, path->steps.count);
    struct step step = {0};

    vec_each (sum, &sums) {
        if (sum->flags & STEP_NO_CAUSE && !step.duration)
            step = *sum;
    }
    vec_free(&sums);

    const struct edge *edge = &path->visits.items[step.visit].edge;

    if (!step.visit || is_call(model, edge) || step.duration < path->duration / NOTABLE_DIVISOR)
        return false;
    if (step.thread) {
        sentence_add(text, "%s is unaccounted for, because what %s was waiting for",
                     units_duration(step.duration).text, words_thread(model, step.thread).text);
        add_place(text, model, &step, " ");
        sentence_add(text, " was not seen");
    } else if (edge->other.process) {
        sentence_add(text, "%s went on %s, and in which of its threads was not seen",
                     units_duration(step.duration).text,
                     words_process(model, edge->other.process).text);
    } else {
        sentence_add(text, "%s went on %s, which is outside the recording",
                     units_duration(step.duration).text,
                     edge->other.peer ? catalog_text(model->catalog, edge->other.peer)
                                      : "a process");
    }
    path_add_waiters(text, model, path, &step);
    return true;
}

char *path_verdict(const struct model *model, const struct path *path)
{
    sentence text = {0};

    sentence_add(&text, "%s: ", units_duration(path->duration).text);
    if (path->culprit.thread) {
        sentence_add(&text, "%s", words_thread(model, path->culprit.thread).text);
        path_add_activity(&text, model, path);
        path_add_rivals(&text, model, path);
        path_add_cycle(&text, model, path);
        path_add_waiters(&text, model, path, &path->culprit);
        path_add_share(&text, path);
    } else if (!path_add_unknown(&text, model, path)) {
        sentence_add(&text, "most of it was not seen");
    }
    return text.items;
}
