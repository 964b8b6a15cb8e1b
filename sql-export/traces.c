/* Traced calls, each written as it ends. Their ids and depths count the callers that a passage
 * returns into later, so a first walk finds how many those are. */
#include "lib/base/text.h"
#include "lib/binary/space.h"
#include "lib/pt/calls.h"
#include "lib/recording/redaction.h"
#include "sql-export/rows.h"

struct call_writer {
    struct call_reader reader;
    const struct writer *writer;
    const struct trace_code *code;
    uint32_t thread;
    byte_vec is_written; /* by function */

    u32_vec callers; /* of each passage */
    size_t passage;
    int64_t last_id; /* before that passage */
};

static struct cell add_function(struct call_writer *calls, uint32_t id)
{
    const struct trace_function *function = &calls->code->functions.items[id];

    if (!*vec_at(&calls->is_written, id)) {
        const struct catalog *catalog = calls->writer->model->catalog;
        const char *path = calls->code->modules.items[function->module].path ?: "";
        bool is_symbol = !text_is_unnamed_function(function->name) && !path_is_jit_dump(path);

        *vec_at(&calls->is_written, id) = true;
        DATABASE_ADD(
            calls->writer->database, TABLE_TRACED_FUNCTIONS, cell_id(id),
            cell_text(redaction_of(catalog, function->name, is_symbol ? TEXT_CODE : TEXT_ANY)),
            cell_text(redaction_of(catalog, path, TEXT_ANY)),
            function->module ? cell_unsigned(function->start) : (struct cell){0});
    }
    return cell_id(id);
}

static void note_callers(struct call_reader *reader, size_t callers, size_t count)
{
    (void)count;
    vec_push(&((struct call_writer *)reader)->callers, (uint32_t)callers);
}

static void add_call(struct call_reader *reader, const struct traced_call *call, int64_t number,
                     int64_t parent)
{
    struct call_writer *calls = (struct call_writer *)reader;
    int64_t callers = *vec_at(&calls->callers, calls->passage);
    int64_t first_id = calls->last_id + 1 + callers;
    uint32_t function = call->function ?: FUNCTION_GAP;

    /* Only if the file changed between the two walks. */
    if (number < -callers)
        return;
    DATABASE_ADD(calls->writer->database, TABLE_TRACED_CALLS, cell_id(first_id + number),
                 cell_id(calls->thread), add_function(calls, function),
                 cell_id(parent < -callers ? 0 : first_id + parent),
                 cell_number(call->depth + callers), cell_number(call->span.start),
                 cell_number(call->span.end - call->span.start), cell_unsigned(call->instructions),
                 cell_number(!call->start_cut), cell_number(!call->end_cut),
                 cell_text(function == FUNCTION_GAP ? trace_gap_name(call->gap) : NULL));
    reader->done = database_has_failed(calls->writer->database);
}

static void end_passage(struct call_reader *reader, size_t callers, size_t count)
{
    struct call_writer *calls = (struct call_writer *)reader;

    (void)callers;
    calls->last_id += *vec_at(&calls->callers, calls->passage++) + (int64_t)count;
}

static void add_thread(struct call_writer *calls, struct trace_walker *walker,
                       const struct trace_choice *choice)
{
    struct call_limits limits = {.min_duration = filter_min_duration(calls->writer->filter),
                                 .drops_short_callers = true};

    calls->thread = choice->stream->thread;
    calls->callers.count = calls->passage = 0;
    calls->reader = (struct call_reader){.end_passage = note_callers};
    trace_read_calls(walker, calls->code, choice, limits, &calls->reader);
    calls->reader = (struct call_reader){.take = add_call, .end_passage = end_passage};
    trace_read_calls(walker, calls->code, choice, limits, &calls->reader);
}

void rows_add_traces(const struct writer *writer)
{
    struct traces *traces = traces_open(writer->model->recording);
    struct trace_code *code = trace_code_load(writer->model->recording);
    struct trace_query query = {.traces = traces, .code = code};
    struct call_writer calls = {.writer = writer, .code = code};
    struct trace_span span;

    filter_range(writer->filter, &span.start, &span.end);
    span = (struct trace_span){MAX(span.start, -TIME_LIMIT), MIN(span.end, TIME_LIMIT)};
    vec_each (stream, &traces->streams) {
        if (filter_thread(writer->filter, stream->thread) && span.start < span.end) {
            struct trace_choice *choice = trace_query_add(&query, stream);

            vec_push(&choice->spans, span);
        }
    }

    struct trace_walker *walker = trace_walker_create(&query);

    vec_each (choice, &query.choices) {
        progress_update(writer->progress, "writing traced calls",
                        (uint64_t)(choice - query.choices.items), query.choices.count);
        add_thread(&calls, walker, choice);
    }
    trace_walker_destroy(walker);
    vec_free(&calls.is_written);
    vec_free(&calls.callers);
    trace_query_free(&query);
    trace_code_destroy(code);
    traces_close(traces);
}
