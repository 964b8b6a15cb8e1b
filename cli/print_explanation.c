/* Explanations as text: a verdict above a tree with bars. */
#include <stdio.h>

#include "cli/print.h"
#include "cli/terminal.h"
#include "collector/analysis/chain.h"
#include "collector/analysis/explain.h"

enum {
    BAR_WIDTH = 12,
    LABEL_COLUMN = 2 + 8 + 1 + BAR_WIDTH + 1,
    /* A part is shown with this share of the whole, and a line under it with the next. */
    PART_DIVISOR = 100,
    DETAIL_DIVISOR = 20,
    COMPETITORS_SHOWN = 4,
    SPOT_FRAMES = 4,
    CALLER_FRAMES = 10,
    MAX_INDENT = 16,
    HOPS_SHOWN = 40
};

struct tree {
    const struct model *model;
    int64_t whole;
    size_t depth;
    bool continues[MAX_INDENT]; /* whether more lines follow at each depth */
};

/* One line under a part: exactly one of its pointers is set. */
struct detail {
    int64_t ns;
    const struct competitor *competitor;
    const struct nested_call *nested;
    const struct hot_spot *spot;
};

typedef VEC(struct detail) detail_list;

static void print_parts(struct tree *tree, const struct explanation *explanation);

/* Prints a line up to its label, and returns the column. */
static size_t begin_line(const struct tree *tree, int64_t ns, enum style style)
{
    size_t depth = MIN(tree->depth, MAX_INDENT);

    terminal_print(style == STYLE_FAINT ? STYLE_FAINT : STYLE_PLAIN, "  %8s ",
                   units_duration(ns).text);
    terminal_bar(style, (double)ns / (double)MAX(tree->whole, 1), BAR_WIDTH);
    putchar(' ');
    for (size_t level = 0; level < depth; level++) {
        bool continues = tree->continues[level];

        if (level + 1 < depth)
            terminal_print(STYLE_FAINT, "%s", continues ? terminal_symbol("│  ", "|  ") : "   ");
        else
            terminal_print(STYLE_FAINT, "%s",
                           continues ? terminal_symbol("├─ ", "|- ")
                                     : terminal_symbol("└─ ", "`- "));
    }
    return LABEL_COLUMN + 3 * depth;
}

static void descend(struct tree *tree, bool continues)
{
    if (tree->depth < MAX_INDENT)
        tree->continues[tree->depth] = continues;
    tree->depth++;
}

static struct words describe_receiver(const struct model *model,
                                      const struct explanation *explanation)
{
    const struct message *message = &model->messages.items[explanation->message];
    uint32_t thread =
        explanation->receiver ? explanation->receiver : explanation->threads[PART_QUEUE];

    if (thread)
        return words_thread(model, thread);
    return words_format("%s", message->peer ? catalog_text(model->catalog, message->peer)
                                            : "an unseen receiver");
}

static void print_spot(const struct tree *tree, const struct hot_spot *spot, size_t column)
{
    bool says_state = spot->part < PART_HANDLER_CPU || spot->part > PART_HANDLER_PREEMPTED;
    const char *call = syscall_name(spot->syscall);
    sentence text = {0};

    if (says_state) {
        sentence_add(&text, "%s ",
                     spot->state == THREAD_BLOCKED     ? "blocked"
                     : spot->state == THREAD_PREEMPTED ? "waiting for a CPU"
                                                       : "running");
    }
    if (!spot->stack) {
        sentence_add(&text, "%s",
                     spot->state == THREAD_RUNNING ? "in the kernel, or between samples"
                                                   : "with no stack seen");
    } else {
        sentence_add(&text, "in ");
        if (call && !strstr(words_function(tree->model, spot->stack).text, call))
            sentence_add(&text, "%s: ", call);
        print_add_stack(&text, tree->model, spot->stack, SPOT_FRAMES);
    }
    terminal_paragraph(STYLE_PLAIN, column, text.items);
    vec_free(&text);
}

static void print_nested(struct tree *tree, const struct nested_call *nested)
{
    const struct model *model = tree->model;
    const struct explanation *inner = nested->explanation;

    if (nested->count > 1)
        terminal_print(STYLE_PLAIN, "%s calls of ", words_number(nested->count).text);
    else if (nested->part != PART_NESTED_CALL)
        terminal_print(STYLE_PLAIN, "in the call ");
    terminal_print(STYLE_NAME, "%s",
                   model_message_name(model, &model->messages.items[inner->message]));
    terminal_print(STYLE_PLAIN, " to %s", describe_receiver(model, inner).text);
    terminal_line(STYLE_FAINT, nested->count > 1 ? ", the slowest #%u" : " #%u", inner->message);
    print_parts(tree, inner);
}

static void add_spots(detail_list *details, const struct tree *tree,
                      const struct explanation *explanation, enum part part, bool in_handler)
{
    bool is_in_calls = false;

    vec_each (nested, &explanation->nested)
        is_in_calls |= nested->part == part && part != PART_REENTRANT;
    vec_each (spot, &explanation->spots) {
        bool tells_more =
            spot->stack || (spot->state != THREAD_UNKNOWN && spot->ns >= 2 * MILLISECOND);

        if (spot->part == part && spot->in_handler == in_handler && tells_more &&
            spot->ns >= tree->whole / DETAIL_DIVISOR &&
            !(is_in_calls && spot->state == THREAD_BLOCKED))
            vec_push(details, (struct detail){spot->ns, .spot = spot});
    }
}

static detail_list find_details(const struct tree *tree, const struct explanation *explanation,
                                enum part part)
{
    const competitor_list *competitors =
        part == PART_QUEUE ? &explanation->ahead : &explanation->reentered;
    int64_t least = tree->whole / DETAIL_DIVISOR;
    detail_list details = {0};

    for (size_t i = 0; i < MIN(competitors->count, COMPETITORS_SHOWN); i++) {
        const struct competitor *competitor = &competitors->items[i];

        if ((part == PART_QUEUE || part == PART_REENTRANT) && competitor->ns >= least / 2)
            vec_push(&details, (struct detail){competitor->ns, .competitor = competitor});
    }
    vec_each (nested, &explanation->nested) {
        if (nested->part == part && nested->ns >= least && part != PART_REENTRANT)
            vec_push(&details, (struct detail){nested->ns, .nested = nested});
    }
    if (part != PART_NESTED_CALL && part != PART_REPLY)
        add_spots(&details, tree, explanation, part, false);
    return details;
}

/* Frees the details. */
static void print_details(struct tree *tree, const struct explanation *explanation, enum part part,
                          detail_list details)
{
    vec_each (detail, &details) {
        descend(tree, detail != vec_last(&details));

        size_t column = begin_line(tree, detail->ns, STYLE_FAINT);
        detail_list inside = {0};

        if (detail->competitor)
            terminal_line(STYLE_NAME, "%s", competitor_words(tree->model, detail->competitor).text);
        else if (detail->nested)
            print_nested(tree, detail->nested);
        else if (detail->spot)
            print_spot(tree, detail->spot, column);
        if (detail->competitor && detail == details.items) {
            add_spots(&inside, tree, explanation, part, true);
            print_details(tree, explanation, part, inside);
        }
        tree->depth--;
    }
    vec_free(&details);
}

static bool is_shown(const struct tree *tree, const struct explanation *explanation, enum part part)
{
    int64_t least = tree->whole / (tree->depth ? DETAIL_DIVISOR : PART_DIVISOR);

    return part == explanation->cause || explanation->parts[part] > least;
}

static void print_parts(struct tree *tree, const struct explanation *explanation)
{
    const struct model *model = tree->model;
    bool is_nested = tree->depth;
    bool shown[PART_COUNT];
    size_t left = 0;

    for (enum part part = 0; part < PART_COUNT; part++)
        left += shown[part] = is_shown(tree, explanation, part);
    for (enum part part = 0; part < PART_COUNT; part++) {
        uint32_t thread = explanation->threads[part];
        bool is_cause = part == explanation->cause;

        if (!shown[part])
            continue;
        if (is_nested)
            descend(tree, --left);
        begin_line(tree, explanation->parts[part], is_cause ? STYLE_WARNING : STYLE_PLAIN);
        terminal_print(is_cause ? STYLE_STRONG : STYLE_PLAIN, "%s", part_label(part));
        if (part >= PART_QUEUE && part <= PART_NESTED_CALL && explanation->receiver &&
            thread != explanation->receiver)
            terminal_print(STYLE_PLAIN, ", on %s", words_thread(model, thread).text);
        putchar('\n');
        print_details(tree, explanation, part, find_details(tree, explanation, part));
        tree->depth -= is_nested;
    }
}

/* Prints the notes of the call and of the calls that it mostly waited for, each text once. */
static void print_notes(const struct explanation *explanation, struct strtab *told)
{
    vec_each (note, &explanation->notes) {
        size_t known = strtab_count(told);

        if (strtab_intern(told, *note) < known ||
            (explanation->cause == PART_UNKNOWN && note == explanation->notes.items))
            continue;
        terminal_print(STYLE_WARNING, "  note:   ");
        terminal_paragraph(STYLE_PLAIN, 10, *note);
    }
    if (explanation->nested.count && explanation->nested.items[0].ns >= explanation->duration / 2)
        print_notes(explanation->nested.items[0].explanation, told);
}

static void print_explanation(const struct model *model, const struct explanation *explanation,
                              struct strtab *told)
{
    const struct message *message = &model->messages.items[explanation->message];
    const struct window *call = &model->windows.items[explanation->call];
    uint32_t sender = explanation->call ? call->thread : message->sender;
    uint32_t stack = explanation->call ? model_call_stack(model, call) : 0;
    struct tree tree = {.model = model, .whole = explanation->duration};

    terminal_print(STYLE_FAINT, "#%u ", explanation->message);
    terminal_print(STYLE_NAME, "%s", model_message_name(model, message));
    terminal_print(STYLE_PLAIN, "  %s %s %s",
                   sender ? words_thread(model, sender).text : "an unseen sender",
                   terminal_symbol("→", "->"), describe_receiver(model, explanation).text);
    terminal_line(STYLE_FAINT, "  at %s", words_moment(explanation->start).text);
    fputs("  ", stdout);
    terminal_paragraph(STYLE_STRONG, 2, explanation->verdict);
    putchar('\n');
    print_parts(&tree, explanation);
    if (stack) {
        terminal_print(STYLE_PLAIN, "  caller: ");
        print_stack(model, stack, 10, CALLER_FRAMES);
    }
    print_notes(explanation, told);
}

static void print_no_calls(const struct model *model)
{
    u32_vec any = explain_slowest_calls(model, NULL, 1);

    terminal_line(STYLE_PLAIN, "%s",
                  any.count ? "No sync call passes the filters."
                            : "The recording has no sync calls. 'ipcprof report' ranks its async "
                              "messages, and --call ID explains one.");
    vec_free(&any);
}

void print_slowest_calls(const struct model *model, const struct filter *filter, size_t count)
{
    u32_vec calls = explain_slowest_calls(model, filter, count);
    struct explainer *explainer = explainer_create(model);

    if (!calls.count)
        print_no_calls(model);
    vec_each (call, &calls) {
        struct explanation *explanation = explain_message(explainer, *call);
        struct strtab told = {0};

        if (call != calls.items)
            putchar('\n');
        print_explanation(model, explanation, &told);
        explanation_destroy(explanation);
        strtab_free(&told);
    }
    explainer_destroy(explainer);
    vec_free(&calls);
}

static void add_duration(struct table *table, int64_t ns)
{
    table_add(table, STYLE_PLAIN, "%s", ns == TIME_UNKNOWN ? "-" : units_duration(ns).text);
}

static void print_chain(const struct model *model, const hop_list *hops)
{
    static const struct table_column columns[] = {
        {"id", true},
        {"sent at", true},
        {"latency", true},
        {"then handled", true},
        {"message", false},
        {"from and to", false},
        {0},
    };
    struct table table = {.columns = columns};
    const struct message *first = &model->messages.items[hops->items[0].message];
    const struct message *last = &model->messages.items[vec_last(hops)->message];
    size_t skipped = hops->count - MIN(hops->count, HOPS_SHOWN);
    int64_t end = MAX(message_received_at(last), message_first_seen(last));

    terminal_line(STYLE_STRONG, "The chain that led to #%u: %s in %s", vec_last(hops)->message,
                  words_count(hops->count, "hop").text,
                  units_duration(end - message_first_seen(first)).text);
    if (skipped)
        terminal_line(STYLE_FAINT, "  the last %d of them; --json gives all", HOPS_SHOWN);
    for (const struct hop *hop = hops->items + skipped; hop <= vec_last(hops); hop++) {
        const struct message *message = &model->messages.items[hop->message];

        table_add(&table, STYLE_FAINT, "#%u", hop->message);
        table_add(&table, STYLE_PLAIN, "%s", words_moment(message_first_seen(message)).text);
        add_duration(&table, hop->latency);
        add_duration(&table, hop->handled);
        table_add(&table, STYLE_NAME, "%s%s", model_message_name(model, message),
                  message->kind == MESSAGE_REPLY ? " (reply)" : "");
        table_add(&table, STYLE_PLAIN, "%s %s %s",
                  message->sender ? words_thread_briefly(model, message->sender).text : "?",
                  terminal_symbol("→", "->"),
                  message->receiver ? words_thread_briefly(model, message->receiver).text : "?");
    }
    table_print(&table);
    putchar('\n');
}

void print_message_story(const struct model *model, uint32_t message)
{
    hop_list hops = chain_find(model, message);
    struct explainer *explainer = explainer_create(model);
    struct explanation *explanation = explain_message(explainer, message);
    struct strtab told = {0};

    if (hops.count > 1)
        print_chain(model, &hops);
    print_explanation(model, explanation, &told);
    strtab_free(&told);
    explanation_destroy(explanation);
    explainer_destroy(explainer);
    vec_free(&hops);
}
