#include <stdio.h>

#include "analysis/model/timeline.h"
#include "cli/print.h"
#include "cli/terminal.h"
#include "cli/trace_view.h"
#include "lib/base/search.h"
#include "lib/pt/calls.h"
#include "lib/pt/stats.h"

enum {
    DEFAULT_CALLS = 1000,
    MAX_INDENT = 60,
};

struct printer {
    const struct trace_view *view;
    struct call_limits limits;
    struct trace_walker *walker;
    struct json *json; /* or NULL */
    size_t next_section;
    size_t printed;
    bool has_more;
};

static void write_call(struct printer *printer, const struct trace_section *section,
                       const struct traced_call *call, int depth)
{
    const struct trace_view *view = printer->view;
    const struct model *model = view->model;
    uint32_t function = call->function ? call->function : FUNCTION_GAP;
    struct json *json = printer->json;

    json_begin_object(json);
    json_int(json_key(json, "pid"), catalog_process_of(model->catalog, section->thread)->pid);
    json_int(json_key(json, "tid"), model->catalog->threads.items[section->thread].tid);
    print_id_json(json_key(json, "message"), model_window(model, section->window)->message);
    json_int(json_key(json, "depth"), depth);
    json_string(json_key(json, "function"), view->query.code->functions.items[function].name);
    json_int(json_key(json, "start_ns"), call->span.start);
    json_int(json_key(json, "duration_ns"), call->span.end - call->span.start);
    json_int(json_key(json, "instructions"), (int64_t)call->instructions);
    json_bool(json_key(json, "start_seen"), !call->start_cut);
    json_bool(json_key(json, "end_seen"), !call->end_cut);
    if (function == FUNCTION_GAP)
        json_string(json_key(json, "gap"), trace_gap_name(call->gap));
    trace_view_mark_json(view, json);
    json_end_object(json);
    json_end_line(json);
}

static void print_columns(struct trace_span span, bool is_cut, const char *instructions, int depth)
{
    terminal_print(STYLE_FAINT, "%13.9fs ", (double)span.start / (double)SECOND);
    terminal_print(STYLE_PLAIN, "%9s%c %12s  %*s", units_duration(span.end - span.start).text,
                   is_cut ? '+' : ' ', instructions, 2 * MIN(depth, MAX_INDENT), "");
    if (depth > MAX_INDENT)
        terminal_print(STYLE_FAINT, "(%d) ", depth);
}

static void print_call(struct printer *printer, const struct trace_section *section,
                       const struct traced_call *call, int depth)
{
    if (printer->limits.count && printer->printed == printer->limits.count) {
        printer->has_more = true;
        return;
    }
    printer->printed++;
    if (printer->json) {
        write_call(printer, section, call, depth);
        return;
    }
    print_columns(call->span, call->start_cut || call->end_cut,
                  call->instructions ? words_number(call->instructions).text : "", depth);
    if (call->gap || !call->function)
        terminal_line(STYLE_WARNING, "[gap] %s", trace_gap_text(call->gap));
    else
        terminal_line(call->function < FIRST_REAL_FUNCTION ? STYLE_FAINT : STYLE_NAME, "%s",
                      printer->view->query.code->functions.items[call->function].name);
}

static void print_heading(const struct printer *printer, const struct trace_section *section,
                          bool is_empty, int depth)
{
    const struct model *model = printer->view->model;
    const struct window *window = model_window(model, section->window);

    if (!section->window) {
        if (!is_empty)
            terminal_line(STYLE_STRONG, "%s", words_thread(model, section->thread).text);
        return;
    }
    print_columns((struct trace_span){window->start, window->end}, false, "", depth);
    if (!window->message) {
        terminal_line(STYLE_STRONG, "%s %s is in %s", terminal_symbol("▶", ">"),
                      words_thread(model, section->thread).text,
                      catalog_text(model->catalog, window->name));
        return;
    }
    terminal_line(STYLE_STRONG, "%s %s %s %s (#%u)%s", terminal_symbol("▶", ">"),
                  words_thread(model, section->thread).text,
                  window->kind == WINDOW_CALL ? "calls" : "handles",
                  catalog_text(model->catalog, window->name), window->message,
                  is_empty ? ", which has no trace" : "");
}

/* When the next section begins, if it is inside the one given. */
static int64_t next_inner_start(const struct printer *printer, const struct trace_section *outer)
{
    const struct trace_view *view = printer->view;

    if (printer->next_section == view->sections.count || printer->has_more)
        return INT64_MAX;

    const struct trace_section *next = &view->sections.items[printer->next_section];

    return next->nesting > outer->nesting ? model_window(view->model, next->window)->start
                                          : INT64_MAX;
}

/* One below the innermost of the first `count` calls that was still running at a time. */
static int depth_at(const struct call_list *list, size_t count, int64_t time)
{
    while (count--) {
        if (list->calls.items[count].span.end >= time)
            return list->calls.items[count].depth + 1;
    }
    return 0;
}

static void print_next_section(struct printer *printer, int depth)
{
    const struct trace_view *view = printer->view;
    const struct trace_section *section = &view->sections.items[printer->next_section++];
    struct call_list list = {0};

    if (section->choice.stream)
        list =
            trace_list_calls(printer->walker, view->query.code, &section->choice, printer->limits);
    if (!printer->json) {
        print_heading(printer, section, !list.calls.count, depth);
        depth += section->window != 0;
    }
    for (size_t i = 0; i <= list.calls.count && !printer->has_more && !ferror(stdout); i++) {
        const struct traced_call *call = i < list.calls.count ? &list.calls.items[i] : NULL;
        int64_t inner;

        while ((inner = next_inner_start(printer, section)) < (call ? call->span.start : INT64_MAX))
            print_next_section(printer, depth + depth_at(&list, i, inner));
        if (call)
            print_call(printer, section, call, depth + call->depth);
    }
    printer->has_more |= list.has_more;
    vec_free(&list.calls);
}

static void print_column_names(const struct trace_view *view)
{
    terminal_line(STYLE_FAINT, "%14s %9s  %12s  %s", "start",
                  view->is_stretched ? "stretched" : "took", "instructions", "function");
}

void print_trace_calls(const struct trace_view *view)
{
    const struct trace_settings *settings = view->settings;
    struct printer printer = {
        .view = view,
        .limits = {trace_view_limit(view, DEFAULT_CALLS), (size_t)settings->depth,
                   .min_duration = settings->hide_under},
        .walker = trace_walker_create(&view->query),
        .json = settings->json ? print_json_open() : NULL,
    };

    if (!printer.json)
        print_column_names(view);
    while (printer.next_section < view->sections.count && !printer.has_more)
        print_next_section(&printer, 0);
    if (printer.json)
        print_json_close(printer.json);
    fflush(stdout);
    if (printer.has_more)
        command_say("these are the first %s; --limit 0 shows all, and --depth or --hide-under an "
                    "outline",
                    words_count(printer.printed, "call").text);
    print_caveats_as_warnings(view->model);
    trace_walker_destroy(printer.walker);
}

/* What ipcprof's own functions call moves up to their place. */
static void remove_own_calls(const struct trace_code *code, struct call_list *list)
{
    VEC(int32_t) depths = {0}; /* by a call's depth: the new one of its callees */
    size_t kept = 0;

    vec_each (call, &list->calls) {
        size_t depth = (size_t)call->depth;
        bool is_own = trace_function_is_own(code, call->function);

        call->depth = depth ? *vec_at(&depths, depth - 1) : 0;
        *vec_at(&depths, depth) = call->depth + !is_own;
        if (!is_own)
            list->calls.items[kept++] = *call;
    }
    list->calls.count = kept;
    vec_free(&depths);
}

static void print_window_backwards(struct printer *printer, const struct trace_stream *stream,
                                   uint32_t id, size_t *skip)
{
    const struct window *window = model_window(printer->view->model, id);
    struct trace_span span = {window->start, window->end};
    struct trace_section section = {stream->thread, id, .choice = {stream, {&span, 1, 1}}};
    struct call_list list = trace_list_calls(printer->walker, printer->view->query.code,
                                             &section.choice, (struct call_limits){0});
    size_t before = printer->printed;

    remove_own_calls(printer->view->query.code, &list);

    size_t skipped = MIN(*skip, list.calls.count);

    *skip -= skipped;
    for (size_t i = list.calls.count - skipped; i-- && !printer->has_more;)
        print_call(printer, &section, &list.calls.items[i], list.calls.items[i].depth + 1);
    if (printer->printed > before && !printer->has_more)
        print_heading(printer, &section, false, 0);
    vec_free(&list.calls);
}

/* Spans are only labels, and are not traced. */
static bool is_outermost(const struct model *model, const struct window *window)
{
    const struct window *outer = model_window(model, window->outer);

    while (outer->thread && outer->kind == WINDOW_SPAN)
        outer = model_window(model, outer->outer);
    return window->kind != WINDOW_SPAN && !outer->thread;
}

static bool has_trace(const struct trace_stream *stream, const struct window *window)
{
    size_t first = PARTITION_POINT(i, stream->stretches.count,
                                   stream->stretches.items[i].span.end < window->start);

    return first < stream->stretches.count &&
           stream->stretches.items[first].span.start <= window->end;
}

bool print_trace_calls_backwards(const struct trace_view *view, const struct trace_stream *stream)
{
    const struct timeline *timeline = model_timeline(view->model, stream->thread);
    struct printer printer = {
        .view = view,
        .limits.count = trace_view_limit(view, DEFAULT_CALLS),
        .walker = trace_walker_create(&view->query),
    };
    size_t skip = (size_t)view->settings->skip;

    if (!skip)
        print_column_names(view);
    for (size_t i = timeline_window_count(timeline); i-- && !printer.has_more;) {
        const struct window *window = model_window(view->model, timeline_window(timeline, i));

        if (is_outermost(view->model, window) && has_trace(stream, window))
            print_window_backwards(&printer, stream, timeline_window(timeline, i), &skip);
    }
    trace_walker_destroy(printer.walker);
    return printer.has_more;
}
