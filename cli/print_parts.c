#include "cli/print_parts.h"

#include <stdio.h>

#include "cli/print.h"
#include "cli/print_path.h"
#include "cli/terminal.h"

enum {
    BAR_WIDTH = 12,
    LABEL_COLUMN = 2 + 8 + 1 + BAR_WIDTH + 1,
    /* A part is shown with this share of the whole, and a line under it with the next. */
    PART_DIVISOR = 100,
    DETAIL_DIVISOR = 20,
    LARGE_DIVISOR = 5,
    COMPETITORS_SHOWN = 4,
    HOT_FRAMES = 4,
    MAX_INDENT = 16
};

struct tree {
    const struct model *model;
    int64_t whole;
    size_t depth;
    bool continues[MAX_INDENT]; /* whether more lines follow at each depth */
};

/* One line under a part. With none of its pointers set, it is the receiver's other work in one
 * state, or else `others` messages. */
struct detail {
    int64_t ns;
    const struct competitor *competitor;
    const struct nested_call *nested;
    const struct hot_stack *hot;
    const struct step *lead;
    enum thread_state state;
    uint64_t others;
    bool has_leads; /* the part's leads went on from this wait */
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

struct words print_receiver_words(const struct model *model, const struct explanation *explanation)
{
    const struct message *message = model_message(model, explanation->message);
    uint32_t thread =
        explanation->receiver ? explanation->receiver : explanation->threads[PART_QUEUE];

    if (thread)
        return words_thread(model, thread);
    return words_format("%s", message->peer ? catalog_text(model->catalog, message->peer)
                                            : "an unseen receiver");
}

static void print_hot_stack(const struct tree *tree, const struct hot_stack *hot, size_t column)
{
    bool state_is_told = (hot->part >= PART_HANDLER_CPU && hot->part <= PART_HANDLER_PREEMPTED) ||
                         (hot->part == PART_QUEUE && !hot->in_handler);
    sentence text = {0};

    if (!state_is_told)
        sentence_add(&text, "%s ", words_state(hot->state));
    if (hot->stack) {
        sentence_add(&text, hot->is_leaf ? "in " : "under ");
        print_add_stack(&text, tree->model, hot->stack, hot->syscall, HOT_FRAMES);
    } else {
        sentence_add(&text, hot->state == THREAD_RUNNING ? "in the kernel, or unsampled"
                                                         : "with no stack seen");
    }
    terminal_paragraph(STYLE_PLAIN, column, text.items);
    vec_free(&text);
}

static void print_lead(const struct tree *tree, const struct explanation *explanation,
                       const struct step *step, size_t column)
{
    const struct visit *visits = explanation->path.visits.items;
    const char *arrow = terminal_symbol("→", "->");
    uint32_t first = 0;
    sentence text = {0};

    for (uint32_t at = step->visit; at; at = visits[at].from)
        first = visits[at].edge.via == VIA_MESSAGE ? first : at;
    if (first)
        sentence_add(&text, "%s %s ", via_name(visits[first].edge.via), arrow);
    if (first && first != step->visit)
        sentence_add(&text, "%s %s ", terminal_symbol("…", "..."), arrow);
    sentence_add(&text, "%s ", words_thread(tree->model, step->thread).text);
    print_add_step(&text, tree->model, step, HOT_FRAMES);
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
                   model_message_name(model, model_message(model, inner->message)));
    terminal_print(STYLE_PLAIN, " to %s", print_receiver_words(model, inner).text);
    terminal_line(STYLE_FAINT, nested->count > 1 ? ", the slowest #%u" : " #%u",
                  model_public_id(model, inner->message));
    print_parts(tree, inner);
}

/* A `state` of THREAD_UNKNOWN takes any. */
static void add_hot_stacks(detail_list *details, const struct tree *tree,
                           const struct explanation *explanation, enum part part, bool in_handler,
                           enum thread_state state)
{
    /* However thinly a large part is spread, its top functions are shown. */
    bool is_large = explanation->parts[part] >= tree->whole / LARGE_DIVISOR;
    int64_t least = tree->whole / (is_large && !in_handler ? PART_DIVISOR : DETAIL_DIVISOR);
    bool is_in_calls = false;

    vec_each (nested, &explanation->nested)
        is_in_calls |= in_handler && nested->part == part && part == PART_QUEUE;
    vec_each (hot, &explanation->hot_stacks) {
        bool tells_more = hot->stack ||
                          (hot->state == THREAD_RUNNING && hot->ns >= 2 * MILLISECOND) ||
                          (in_handler && hot->state != THREAD_UNKNOWN);

        if (hot->part == part && hot->in_handler == in_handler && (!state || hot->state == state) &&
            tells_more && hot->ns >= least && !(is_in_calls && hot->state == THREAD_BLOCKED))
            vec_push(details, (struct detail){hot->ns, .hot = hot});
    }
}

static void add_competitors(detail_list *details, const competitor_list *competitors, int64_t least)
{
    struct detail rest = {0};

    vec_each (competitor, competitors) {
        if (details->count < COMPETITORS_SHOWN && competitor->ns >= least) {
            vec_push(details, (struct detail){competitor->ns, .competitor = competitor});
        } else {
            rest.ns += competitor->ns;
            rest.others += competitor->count;
        }
    }
    if (rest.others && rest.ns >= least)
        vec_push(details, rest);
}

static void add_leads(detail_list *details, const struct tree *tree,
                      const struct explanation *explanation, enum part part)
{
    vec_each (lead, &explanation->leads) {
        if (lead->part == part && lead->step.duration >= tree->whole / DETAIL_DIVISOR)
            vec_push(details, (struct detail){lead->step.duration, .lead = &lead->step});
    }
}

/* Leads tell the same time as the wait that they went on from, so they go under that. */
static void place_leads(detail_list *details, const struct tree *tree,
                        const struct explanation *explanation, enum part part)
{
    struct detail *longest = NULL;

    vec_each (detail, details) {
        bool is_wait = detail->hot ? detail->hot->state == THREAD_BLOCKED
                                   : detail->state == THREAD_BLOCKED || detail->competitor;

        if (is_wait && (!longest || detail->ns > longest->ns))
            longest = detail;
    }
    if (longest)
        longest->has_leads = true;
    else
        add_leads(details, tree, explanation, part);
}

static detail_list find_details(const struct tree *tree, const struct explanation *explanation,
                                enum part part)
{
    int64_t least = tree->whole / DETAIL_DIVISOR;
    detail_list details = {0};

    if (part == PART_REENTRANT) {
        add_competitors(&details, &explanation->reentered, least);
        place_leads(&details, tree, explanation, part);
        return details;
    }
    if (part == PART_QUEUE)
        add_competitors(&details, &explanation->ahead, least);
    vec_each (nested, &explanation->nested) {
        if (nested->part == part && nested->ns >= least)
            vec_push(&details, (struct detail){nested->ns, .nested = nested});
    }
    for (enum thread_state state = THREAD_RUNNING; state <= THREAD_PREEMPTED; state++) {
        if (part == PART_QUEUE && explanation->otherwise[state] > least)
            vec_push(&details, (struct detail){explanation->otherwise[state], .state = state});
    }
    if (part != PART_QUEUE && part != PART_NESTED_CALL && part != PART_REPLY)
        add_hot_stacks(&details, tree, explanation, part, false, THREAD_UNKNOWN);
    place_leads(&details, tree, explanation, part);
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
        else if (detail->hot)
            print_hot_stack(tree, detail->hot, column);
        else if (detail->lead)
            print_lead(tree, explanation, detail->lead, column);
        else if (detail->state)
            terminal_line(STYLE_PLAIN, "%s, outside any handler", words_state(detail->state));
        else
            terminal_line(STYLE_PLAIN, "%s", words_count(detail->others, "other message").text);
        /* Where a thread was preempted only repeats where it ran. */
        if ((detail->state && detail->state != THREAD_PREEMPTED) ||
            (detail->competitor && detail == details.items))
            add_hot_stacks(&inside, tree, explanation, part, !detail->state, detail->state);
        if (detail->has_leads)
            place_leads(&inside, tree, explanation, part);
        print_details(tree, explanation, part, inside);
        tree->depth--;
    }
    vec_free(&details);
}

/* Where no handler was seen, or it left the reply for later, its parts are whatever the receiver
 * did. */
static struct words label_of(const struct model *model, const struct explanation *explanation,
                             enum part part)
{
    const char *label = part_label(part);
    const char *noun = strstr(label, "handler");
    const int64_t *phases = model_message(model, explanation->message)->phases;
    bool is_deferred = explanation_is_deferred(model, explanation);

    if (!noun || (phases[PHASE_HANDLE] != TIME_UNKNOWN && !is_deferred))
        return words_format("%s", label);
    return words_format("%.*sreceiver%s%s", (int)(noun - label), label, noun + strlen("handler"),
                        is_deferred ? ", after its handler" : "");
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
        terminal_print(is_cause ? STYLE_STRONG : STYLE_PLAIN, "%s",
                       label_of(model, explanation, part).text);
        if (part >= PART_QUEUE && part <= PART_NESTED_CALL && explanation->receiver &&
            thread != explanation->receiver)
            terminal_print(STYLE_PLAIN, ", on %s", words_thread(model, thread).text);
        putchar('\n');
        print_details(tree, explanation, part, find_details(tree, explanation, part));
        tree->depth -= is_nested;
    }
}

void print_parts_tree(const struct model *model, const struct explanation *explanation)
{
    print_parts(&(struct tree){.model = model, .whole = explanation->duration}, explanation);
}
