/* Builds the model: streams the events to their link rules, and itself takes those that mean the
 * same in every framework. */
#include "analysis/link/call_sites.h"
#include "analysis/link/linker.h"
#include "analysis/model/timeline.h"
#include "analysis/unmarked/unmarked.h"
#include "lib/base/scratch.h"
#include "lib/recording/chunk.h"

enum {
    FRAMEWORK_COUNT = UINT8_MAX + 1,
    PROGRESS_STEP = 1 << 16
};

struct running_rules {
    const struct link_rules *rules;
    void *state;
};

struct builder {
    struct linker linker;
    struct running_rules by_framework[FRAMEWORK_COUNT];
    VEC(struct running_rules) rules;
    size_t next_gap;
    struct map counters; /* (process, name) -> index + 1 */
    struct map tokens;   /* (process, token) -> message */
    uint64_t foreign_events;
};

static void bound(int64_t *time)
{
    if (*time != TIME_UNKNOWN)
        *time = time_clamp(*time);
}

static void bound_recording(struct recording *recording)
{
    recording->end = time_clamp(recording->end);
    recording->info.sample_interval = MAX(0, MIN(recording->info.sample_interval, SECOND));
    vec_each (thread, &recording->catalog.threads) {
        bound(&thread->start);
        bound(&thread->end);
    }
    vec_each (process, &recording->catalog.processes) {
        bound(&process->start);
        bound(&process->end);
    }
    vec_each (caveat, &recording->caveats) {
        bound(&caveat->start);
        bound(&caveat->end);
        if (caveat->start == TIME_UNKNOWN || caveat->end == TIME_UNKNOWN)
            continue;
        caveat->end = MAX(caveat->start, caveat->end);
    }
}

static void add_rules(struct builder *builder, const struct link_rules *rules)
{
    struct running_rules running = {rules, rules->create(&builder->linker)};

    builder->by_framework[rules->framework] = running;
    vec_push(&builder->rules, running);
}

static void begin(struct builder *builder, const struct model_options *options)
{
    struct linker *linker = &builder->linker;
    const struct recording *recording = linker->model->recording;
    const struct catalog *catalog = &recording->catalog;

    linker->threads = memory_new(catalog->threads.count, sizeof(*linker->threads));
    linker->first_threads = memory_new(catalog->processes.count, sizeof(uint32_t));
    for (uint32_t thread = 1; thread < catalog->threads.count; thread++) {
        uint32_t *first = &linker->first_threads[catalog->threads.items[thread].process];

        linker->threads[thread].sibling = *first;
        *first = thread;
    }
    vec_each (caveat, &recording->caveats) {
        if (caveat->kind == STORED_CAVEAT_GAP && caveat->start != TIME_UNKNOWN) {
            int64_t end = caveat->end == TIME_UNKNOWN ? recording->end : caveat->end;

            vec_push(&linker->model->tables->gaps,
                     (struct loss){caveat->start, end, caveat->count, 0});
        }
    }
    vec_sort(&linker->model->tables->gaps, timeline_compare_times);
    /* Messages that are bound to outgrow the heap need not fill it first. */
    if (!options->part && recording->event_count / 2 > scratch_budget() / sizeof(struct message))
        vec_reserve(&linker->model->tables->messages,
                    scratch_budget() / sizeof(struct message) + 1);
    link_add(linker, MESSAGE_ASYNC, &(struct event){0});
    vec_resize(&linker->model->tables->windows, 1);
    add_rules(builder, &api_link_rules);
    for (size_t i = 0; options->rules && options->rules[i]; i++)
        add_rules(builder, options->rules[i]);
}

static void take_loss(struct builder *builder, const struct loss *loss)
{
    struct linker *linker = &builder->linker;

    vec_each (running, &builder->rules) {
        if (running->rules->lost)
            running->rules->lost(running->state, loss);
    }
    if (loss->thread) {
        vec_push(&linker->model->tables->losses, *loss);
        linker_abandon(linker, loss->thread, loss->start, WINDOW_BROKEN);
        return;
    }
    for (uint32_t thread = 1; thread < linker->model->catalog->threads.count; thread++) {
        if (linker->threads[thread].scopes.count &&
            model_thread_end(linker->model, thread) >= loss->start)
            linker_abandon(linker, thread, loss->start, WINDOW_BROKEN);
    }
}

static void take_gaps_until(struct builder *builder, int64_t time)
{
    const struct model *model = builder->linker.model;

    while (builder->next_gap < model->tables->gaps.count &&
           model->tables->gaps.items[builder->next_gap].start < time)
        take_loss(builder, &model->tables->gaps.items[builder->next_gap++]);
}

static void take_exec(struct builder *builder, uint32_t process, int64_t time)
{
    struct linker *linker = &builder->linker;

    vec_each (running, &builder->rules) {
        if (running->rules->exec)
            running->rules->exec(running->state, process);
    }
    for (uint32_t thread = linker->first_threads[process]; thread;
         thread = linker->threads[thread].sibling)
        linker_abandon(linker, thread, time, WINDOW_OPEN);
}

static void take_counter(struct builder *builder, uint32_t process, const struct event *event)
{
    struct model *model = builder->linker.model;
    uint64_t number = map_get(&builder->counters, process, event->name);

    if (!number) {
        vec_push(&model->tables->counters,
                 (struct counter){.process = process, .name = event->name});
        number = model->tables->counters.count;
        map_put(&builder->counters, process, event->name, number);
    }
    vec_push(&model->tables->counters.items[number - 1].values,
             (struct counter_value){event->time, (int64_t)event->id});
}

static void take_cause(struct builder *builder, uint32_t process, const struct event *event)
{
    struct linker *linker = &builder->linker;

    if (event->kind == EVENT_CAUSE_END) {
        linker_end_cause(linker, event->thread);
    } else if (event->kind == EVENT_CAUSE_BEGIN) {
        uint32_t cause = (uint32_t)map_get(&builder->tokens, process, event->id);

        linker_begin_cause(linker, event->thread, cause);
        if (cause)
            vec_push(&linker->model->tables->handovers,
                     (struct handover){event->time, event->thread, cause});
    } else if (linker_cause(linker, event->thread)) {
        map_put(&builder->tokens, process, event->id, linker_cause(linker, event->thread));
    } else {
        map_take(&builder->tokens, process, event->id);
    }
}

static void close_innermost(struct linker *linker, enum window_kind kind, const struct event *event)
{
    uint32_t window = linker_find_window(linker, event->thread, kind, 0);

    if (window)
        linker_close_window(linker, window, event);
}

static void take_common_event(struct builder *builder, const struct event *event)
{
    struct linker *linker = &builder->linker;
    uint32_t process = model_process_of(linker->model, event->thread);

    switch (event->kind) {
    case EVENT_WINDOW_BEGIN:
        linker_open_window(linker, WINDOW_HOST, 0, event);
        break;
    case EVENT_WINDOW_END:
        close_innermost(linker, WINDOW_HOST, event);
        break;
    case EVENT_SPAN_BEGIN:
        linker_open_window(linker, WINDOW_SPAN, 0, event);
        break;
    case EVENT_SPAN_END:
        close_innermost(linker, WINDOW_SPAN, event);
        break;
    case EVENT_MARK:
        vec_push(&linker->model->tables->marks,
                 (struct mark){event->time, event->thread, event->name});
        break;
    case EVENT_COUNTER:
        take_counter(builder, process, event);
        break;
    case EVENT_CAUSE_SAVE:
    case EVENT_CAUSE_BEGIN:
    case EVENT_CAUSE_END:
        take_cause(builder, process, event);
        break;
    case EVENT_LOST: {
        int64_t end = MAX(event->time, time_clamp((int64_t)event->aux[0]));

        take_loss(builder, &(struct loss){event->time, end, event->id, event->thread});
        break;
    }
    case EVENT_EXEC:
        take_exec(builder, process, event->time);
        break;
    default:
        break;
    }
}

static void take_event(struct builder *builder, const struct event *event)
{
    const struct running_rules *running = &builder->by_framework[event->framework];
    struct recording *recording = builder->linker.model->recording;

    recording->end = MAX(recording->end, event->time);
    take_gaps_until(builder, event->time);
    if ((event->kind < EVENT_SEND || event->kind > EVENT_HANDLE_END) &&
        event->kind != EVENT_PRIVATE)
        take_common_event(builder, event);
    else if (running->rules)
        running->rules->event(running->state, event);
    else
        builder->foreign_events++;
}

static void take_events(struct builder *builder, const struct progress *progress)
{
    struct recording *recording = builder->linker.model->recording;
    struct event_stream *stream = event_stream_open(recording);
    uint64_t done = 0;

    for (const struct event *event; (event = event_stream_next(stream));) {
        if (++done % PROGRESS_STEP == 0)
            progress_update(progress, "linking messages", done, recording->event_count);
        recording->emitted_count += event->kind < EVENT_LOST;
        if (event->thread && event->time == time_clamp(event->time))
            take_event(builder, event);
    }
    event_stream_close(stream);
    take_gaps_until(builder, INT64_MAX);
}

static void take_part(struct builder *builder, const struct model_part *part)
{
    struct model *model = builder->linker.model;
    struct recording *recording = model->recording;
    struct event_stream *stream =
        event_stream_open_chunks(recording, part->first_chunk, part->end_chunk);

    model->id_offset = (uint32_t)part->messages_before;
    for (const struct event *event; (event = event_stream_next(stream));) {
        if (event->time < part->linked.start)
            model->id_offset += event_begins_message(event);
        else if (event->time <= part->linked.end)
            take_event(builder, event);
    }
    event_stream_close(stream);
    recording->emitted_count = recording->summary.emitted;
    vec_each (period, &recording->summary.periods)
        recording->end = MAX(recording->end, period->events.end);
}

static struct linked finish(struct builder *builder)
{
    struct linker *linker = &builder->linker;
    struct model *model = linker->model;

    vec_each (running, &builder->rules)
        running->rules->finish(running->state);
    if (builder->foreign_events) {
        link_caveat(linker, 0, builder->foreign_events,
                    "events of a framework that this ipcprof does not know were left out; "
                    "read the file with the version that recorded it");
    }

    struct linked linked = linker_renumber(linker);

    /* Link rules may have written to the blank through a message that they removed. */
    model->tables->messages.items[0] = (struct message){0};
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        model->tables->messages.items[0].phases[phase] = TIME_UNKNOWN;

    for (size_t thread = 0; thread < model->catalog->threads.count; thread++)
        vec_free(&linker->threads[thread].scopes);
    free(linker->threads);
    free(linker->first_threads);
    map_free(&linker->left_handlers);
    map_free(&builder->counters);
    map_free(&builder->tokens);
    vec_free(&builder->rules);
    return linked;
}

static void name_framework(struct model *model, const struct link_rules *rules)
{
    model->framework_names[rules->framework] = rules->name;
    model->framework_traits[rules->framework] = rules->traits;
}

struct model *model_create(struct recording *recording, const struct model_options *options)
{
    struct model *model = memory_new(1, sizeof(*model));

    model->recording = recording;
    model->catalog = &recording->catalog;
    model->tables = memory_new(1, sizeof(*model->tables));
    name_framework(model, &api_link_rules);
    for (size_t i = 0; options->rules && options->rules[i]; i++)
        name_framework(model, options->rules[i]);
    return model;
}

struct model *model_build(struct recording *recording, const struct model_options *options)
{
    struct model *model = model_create(recording, options);
    struct builder builder = {.linker.model = model};

    bound_recording(recording);
    begin(&builder, options);
    if (options->part)
        take_part(&builder, options->part);
    else
        take_events(&builder, options->progress);
    timelines_build(model, finish(&builder));
    unmarked_find(model, call_sites_labels(options->rules));
    if (!options->without_traces)
        traced_add_stacks(model, options->progress);
    if (recording->info.trace == TRACE_SOFT)
        traced_flag_stretched(model);
    call_sites_settle(model, options->rules);
    model_take_census(model);
    if (options->part)
        model_take_census_of_rest(model);
    return model;
}
