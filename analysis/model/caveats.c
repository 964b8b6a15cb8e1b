#include "analysis/model/caveats.h"

#include "analysis/model/census.h"
#include "analysis/model/unseen.h"
#include "analysis/model/words.h"

/* Caveats or losses that are told as one. */
struct group {
    struct caveat caveat;
    uint32_t key;
    uint32_t members;
    bool several_processes;
};

typedef VEC(struct group) group_list;

const char *caveat_kind_name(enum caveat_kind kind)
{
    static const char *const names[] = {
        [CAVEAT_INCOMPLETE] = "incomplete",
        [CAVEAT_LOST_EVENTS] = "lost_events",
        [CAVEAT_GAP] = "gap",
        [CAVEAT_LOST_SAMPLES] = "lost_samples",
        [CAVEAT_UNSEEN_IPC] = "unseen_ipc",
        [CAVEAT_NO_AGENT] = "no_agent",
        [CAVEAT_STRETCHED] = "stretched",
        [CAVEAT_AMBIGUOUS] = "ambiguous",
        [CAVEAT_UNPAIRED] = "unpaired",
        [CAVEAT_INFERRED] = "inferred",
        [CAVEAT_OTHER] = "notice",
    };

    return names[kind];
}

static void add(caveat_list *caveats, enum caveat_kind kind, uint64_t count, char *text)
{
    vec_push(caveats, (struct caveat){.text = text,
                                      .count = count,
                                      .start = TIME_UNKNOWN,
                                      .end = TIME_UNKNOWN,
                                      .kind = kind,
                                      .hides_messages = kind == CAVEAT_INCOMPLETE});
}

static void add_to_group(group_list *groups, struct map *ids, uint32_t key, uint64_t detail,
                         struct caveat caveat)
{
    uint64_t number = map_get(ids, (uint64_t)caveat.kind << 32 | key, detail);

    if (!number || !groups->items) {
        vec_push(groups, (struct group){.caveat = caveat, .key = key, .members = 1});
        map_put(ids, (uint64_t)caveat.kind << 32 | key, detail, groups->count);
        return;
    }

    struct group *group = &groups->items[number - 1];

    group->members++;
    group->caveat.hides_messages |= caveat.hides_messages;
    group->several_processes |= group->caveat.process != caveat.process;
    group->caveat.count += caveat.count;
    group->caveat.start = MIN(group->caveat.start, caveat.start);
    group->caveat.end = MAX(group->caveat.end, caveat.end);
}

static void add_bounds(sentence *text, const struct caveat *caveat)
{
    if (caveat->start != TIME_UNKNOWN && caveat->end != TIME_UNKNOWN) {
        sentence_add(text, " between %s and %s", words_moment(caveat->start).text,
                     words_moment(caveat->end).text);
    }
}

static int compare_counts(const void *a, const void *b)
{
    return COMPARE(((const struct group *)b)->caveat.count,
                   ((const struct group *)a)->caveat.count);
}

static void add_losses(caveat_list *caveats, const struct model *model)
{
    group_list groups = {0};
    struct map ids = {0};

    for (size_t index = 0; index < model_loss_count(model); index++) {
        const struct loss *loss = model_loss(model, index);

        add_to_group(&groups, &ids, loss->thread, 0,
                     (struct caveat){.count = loss->count,
                                     .start = loss->start,
                                     .end = loss->end,
                                     .process = model_process_of(model, loss->thread),
                                     .kind = CAVEAT_LOST_EVENTS,
                                     .hides_messages = true});
    }
    vec_sort(&groups, compare_counts);
    vec_each (group, &groups) {
        sentence text = {0};

        sentence_add(&text, "%s lost %s", words_thread(model, group->key).text,
                     group->caveat.count
                         ? words_count(group->caveat.count, "event").text
                         : "some of what the agent notes of waits, connections and names");
        add_bounds(&text, &group->caveat);
        group->caveat.text = text.items;
        vec_push(caveats, group->caveat);
    }
    vec_free(&groups);
    map_free(&ids);
}

static char *describe_stored(const struct model *model, const struct group *group)
{
    const struct caveat *caveat = &group->caveat;
    sentence text = {0};

    if (caveat->process && !group->several_processes)
        sentence_add(&text, "%s: ", words_process(model, caveat->process).text);
    else if (caveat->process && caveat->kind == CAVEAT_NO_AGENT)
        sentence_add(&text,
                     "%s and %u more of that name: ", words_process(model, caveat->process).text,
                     group->members - 1);
    if (group->key)
        sentence_add(&text, "%s", catalog_text(model->catalog, group->key));
    else if (caveat->kind == CAVEAT_NO_AGENT)
        sentence_add(&text, "ran without the agent, so its messages are not seen");
    else
        sentence_add(&text, "some data was lost");

    bool has_bounds = caveat->start != TIME_UNKNOWN && caveat->end != TIME_UNKNOWN;

    if (caveat->kind == CAVEAT_NO_AGENT || (!caveat->count && !has_bounds))
        return text.items;
    sentence_add(&text, " (");
    if (caveat->count && (caveat->kind == CAVEAT_GAP || caveat->kind == CAVEAT_LOST_EVENTS))
        sentence_add(&text, "%s", words_count(caveat->count, "event").text);
    else if (caveat->count)
        sentence_add(&text, "%s in all", words_number(caveat->count).text);
    else
        sentence_add(&text, "%s",
                     group->members > 1 ? words_count(group->members, "time").text : "once");
    add_bounds(&text, caveat);
    sentence_add(&text, ")");
    return text.items;
}

/* A gap that the user chose, and in which nothing was emitted, hides none. */
static bool hides_messages(const struct stored_caveat *stored)
{
    return stored->kind == STORED_CAVEAT_UNCOUNTED_LOSS ||
           stored->kind == STORED_CAVEAT_LOST_EVENTS ||
           stored->kind == STORED_CAVEAT_AGENT_REFUSED ||
           stored->kind == STORED_CAVEAT_UNSEEN_IPC ||
           (stored->kind == STORED_CAVEAT_GAP && stored->count);
}

static enum caveat_kind kind_of(const struct stored_caveat *stored)
{
    switch (stored->kind) {
    case STORED_CAVEAT_LOST_SAMPLES:
    case STORED_CAVEAT_LOST_SWITCHES:
        return CAVEAT_LOST_SAMPLES;
    case STORED_CAVEAT_UNCOUNTED_LOSS:
    case STORED_CAVEAT_LOST_EVENTS:
        return CAVEAT_LOST_EVENTS;
    case STORED_CAVEAT_NO_AGENT:
    case STORED_CAVEAT_AGENT_REFUSED:
        return CAVEAT_NO_AGENT;
    case STORED_CAVEAT_UNSEEN_IPC:
        return CAVEAT_UNSEEN_IPC;
    case STORED_CAVEAT_GAP:
        return CAVEAT_GAP;
    default:
        return CAVEAT_OTHER;
    }
}

static void add_stored(caveat_list *caveats, const struct model *model)
{
    group_list groups = {0};
    struct map ids = {0};

    vec_each (stored, &model->recording->caveats) {
        struct caveat caveat = {
            .count = stored->count,
            .start = stored->start,
            .end = stored->end,
            .process = stored->process,
            .kind = kind_of(stored),
            .hides_messages = hides_messages(stored),
        };
        uint32_t name = model->catalog->processes.items[stored->process].name;

        add_to_group(&groups, &ids, stored->text, caveat.kind == CAVEAT_NO_AGENT ? name : 0,
                     caveat);
    }
    vec_each (group, &groups) {
        group->caveat.text = describe_stored(model, group);
        if (group->several_processes)
            group->caveat.process = 0;
        vec_push(caveats, group->caveat);
    }
    vec_free(&groups);
    map_free(&ids);
}

bool caveats_lack_samples(const struct model *model, int64_t start, int64_t end)
{
    vec_each (stored, &model->recording->caveats) {
        if ((stored->kind == STORED_CAVEAT_UNSAMPLED ||
             stored->kind == STORED_CAVEAT_LOST_SAMPLES) &&
            stored->start < end && stored->end > start)
            return true;
    }
    return false;
}

static char *describe_peers(const struct model *model, const struct census *counts)
{
    sentence text = {0};

    sentence_add(&text, "the other end of %s is outside the recording",
                 words_count(counts->with_peers, "message").text);
    for (size_t i = 0; i < CENSUS_PEERS && counts->peers[i]; i++) {
        sentence_add(&text, "%s%s", i ? ", " : ": ",
                     i + 1 < CENSUS_PEERS ? catalog_text(model->catalog, counts->peers[i])
                                          : "and more");
    }
    return text.items;
}

static void add_message_counts(caveat_list *caveats, const struct model *model)
{
    struct census counts = *model_census(model);

    if (counts.broken_calls) {
        add(caveats, CAVEAT_UNPAIRED, counts.broken_calls,
            memory_format("the end of %s was lost; latency figures leave that out",
                          words_count(counts.broken_calls, "call").text));
    }
    if (model->recording->info.trace == TRACE_SOFT && !counts.stretched) {
        add(caveats, CAVEAT_STRETCHED, 0,
            memory_format("software tracing stretches time inside the windows that it traced"));
    } else if (model->recording->info.trace == TRACE_SOFT) {
        add(caveats, CAVEAT_STRETCHED, counts.stretched,
            memory_format("software tracing stretches time; latency figures and budgets leave out "
                          "the %s that it slowed (record with --trace-only to slow fewer)",
                          words_count(counts.stretched, "message").text));
    }
    if (counts.with_peers)
        add(caveats, CAVEAT_UNPAIRED, counts.with_peers, describe_peers(model, &counts));
    if (counts.unreceived) {
        add(caveats, CAVEAT_UNPAIRED, counts.unreceived,
            memory_format("no receiver was seen for %s",
                          words_count(counts.unreceived, "message").text));
    }
    if (counts.unsent) {
        add(caveats, CAVEAT_UNPAIRED, counts.unsent,
            memory_format("no sender was seen for %s", words_count(counts.unsent, "message").text));
    }
    if (counts.inferred_calls) {
        add(caveats, CAVEAT_INFERRED, counts.inferred_calls,
            memory_format("the duration of %s is inferred from the traffic: the wait itself was "
                          "not seen",
                          words_count(counts.inferred_calls, "call").text));
    }
}

static void add_ambiguous(caveat_list *caveats, const struct model *model,
                          struct census_count messages, const char *outcome)
{
    if (!messages.count)
        return;
    add(caveats, CAVEAT_AMBIGUOUS, messages.count,
        memory_format("the identity of %s (%s) is ambiguous, as several in flight had the same "
                      "channel and id: %s",
                      words_count(messages.count, "message").text,
                      model_message_name(model, model_message(model, messages.example)), outcome));
}

static int compare_kinds(const void *a, const void *b)
{
    return COMPARE(((const struct caveat *)a)->kind, ((const struct caveat *)b)->kind);
}

caveat_list caveats_collect(const struct model *model)
{
    caveat_list caveats = {0};

    if (!model->recording->complete) {
        add(&caveats, CAVEAT_INCOMPLETE, 0,
            memory_format("the recording is incomplete; what it holds ends at %s",
                          words_moment(model->recording->end).text));
    }
    if (recording_has_changed(model->recording)) {
        add(&caveats, CAVEAT_INCOMPLETE, 0,
            memory_format("the file was cut or overwritten while it was being read; read a copy"));
    }
    add_losses(&caveats, model);
    unseen_add_caveats(&caveats, model);
    add_stored(&caveats, model);
    add_message_counts(&caveats, model);
    add_ambiguous(
        &caveats, model, model_census(model)->ambiguous,
        "they stay unpaired. Give each sender a channel, and each message an id, of its own");
    add_ambiguous(&caveats, model, model_census(model)->paired_by_order,
                  "one thread sent them, so they are paired in that order");
    vec_sort(&caveats, compare_kinds);
    return caveats;
}

void caveats_free(caveat_list *caveats)
{
    vec_each (caveat, caveats) {
        free(caveat->text);
        vec_free(&caveat->processes);
    }
    vec_free(caveats);
}
