#include "analysis/findings/finders.h"
#include "analysis/model/words.h"
#include "lib/base/search.h"

#define ALL_TIME ((struct time_span){INT64_MIN, INT64_MAX})

/* A finding names at most so many messages. */
enum {
    MAX_NAMES = 64
};

const char *finding_kind_name(enum finding_kind kind)
{
    static const char *const names[] = {
        [FINDING_DEADLOCK] = "deadlock",       [FINDING_UNANSWERED] = "unanswered",
        [FINDING_NOT_READING] = "not_reading", [FINDING_BACKLOG] = "backlog",
        [FINDING_CHATTY] = "chatty",
    };

    return names[kind];
}

void finding_add_message(struct finding *finding, const struct model *model, uint32_t message)
{
    vec_each (known, &finding->messages) {
        if (model_message(model, *known)->name == model_message(model, message)->name)
            return;
    }
    if (finding->messages.count < MAX_NAMES)
        vec_push(&finding->messages, message);
}

struct witness finding_witness(uint32_t thread, const struct timed_stack *stack, const char *role)
{
    if (!stack)
        return (struct witness){thread, 0, SYSCALL_NONE, role};
    return (struct witness){thread, stack->stack, stack->syscall, role};
}

int64_t finding_last_moment(const struct window *call)
{
    return call->end - MIN(HANG_MARGIN, (call->end - call->start) / 2);
}

static void free_finding(struct finding *finding)
{
    free(finding->text);
    vec_free(&finding->messages);
    vec_free(&finding->witnesses);
}

static bool is_chosen(const struct finding *finding, const struct model *model,
                      const struct filter *filter)
{
    bool by_name = !finding->messages.count && filter_name(filter, 0);
    bool by_thread = false;

    vec_each (message, &finding->messages)
        by_name |= filter_name(filter, model_message(model, *message)->name);
    vec_each (witness, &finding->witnesses)
        by_thread |= filter_thread(filter, witness->thread);
    return by_name && by_thread && filter_duration(filter, finding->duration) &&
           filter_time(filter, finding->start, finding->start + finding->duration);
}

static int compare_findings(const void *a, const void *b)
{
    const struct finding *first = a;
    const struct finding *second = b;

    return first->kind != second->kind ? COMPARE(first->kind, second->kind)
                                       : COMPARE(second->duration, first->duration);
}

static int64_t time_of(const struct model *model, size_t id)
{
    return message_first_seen(model_message(model, (uint32_t)id));
}

static struct time_span span_to_search(const struct model *model, const struct filter *filter)
{
    size_t count = model_message_limit(model) - 1;
    struct time_span range;

    filter_range(filter, &range.start, &range.end);

    size_t before = PARTITION_POINT(i, count, time_of(model, i + 1) < range.start);
    size_t until = PARTITION_POINT(i, count, time_of(model, i + 1) <= range.end);

    return (struct time_span){
        before > FINDINGS_MARGIN ? time_of(model, before - FINDINGS_MARGIN) : INT64_MIN,
        count - until > FINDINGS_MARGIN ? time_of(model, until + 1 + FINDINGS_MARGIN) : INT64_MAX};
}

static void add_bounds(struct finding *finding, const struct model *model, struct time_span span)
{
    char *text = finding->text;

    finding->text =
        memory_format("%s Only %s to %s was searched.", text, words_moment(MAX(span.start, 0)).text,
                      words_moment(MIN(span.end, model->recording->end)).text);
    free(text);
}

static finding_list find_all(const struct model *model, struct time_span span)
{
    bool is_all = span.start == INT64_MIN && span.end == INT64_MAX;
    finding_list findings = {0};

    if (!findings_unpack(model, &findings)) {
        find_deadlocks(model, &findings);
        find_unanswered_calls(model, &findings);
        find_stalled_readers(model, &findings);
    } else if (is_all) {
        return findings;
    }
    while (findings.count && vec_last(&findings)->kind >= FINDING_BACKLOG)
        free_finding(&findings.items[--findings.count]);

    size_t first = findings.count;

    find_backlogs(model, span, &findings);
    find_chatty_loops(model, span, &findings);
    for (size_t i = first; !is_all && i < findings.count; i++)
        add_bounds(&findings.items[i], model, span);
    return findings;
}

bool findings_has_deadlock(const struct model *model, struct time_span span)
{
    finding_list findings = {0};
    bool has = false;

    find_deadlocks(model, &findings);
    vec_each (finding, &findings)
        has |= time_spans_meet(
            (struct time_span){finding->start, finding->start + finding->duration}, span);
    findings_free(&findings);
    return has;
}

void findings_prepare(struct model *model)
{
    finding_list findings = find_all(model, ALL_TIME);

    findings_pack(model, &findings);
    findings_free(&findings);
}

finding_list findings_collect(const struct model *model, const struct filter *filter)
{
    finding_list findings = find_all(model, span_to_search(model, filter));
    size_t kept = 0;

    vec_each (finding, &findings) {
        if (is_chosen(finding, model, filter))
            findings.items[kept++] = *finding;
        else
            free_finding(finding);
    }
    findings.count = kept;
    vec_sort(&findings, compare_findings);
    return findings;
}

void findings_free(finding_list *findings)
{
    vec_each (finding, findings)
        free_finding(finding);
    vec_free(findings);
}
