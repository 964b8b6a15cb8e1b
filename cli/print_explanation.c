/* Explanations as text: a verdict above a tree with bars. */
#include <stdio.h>

#include "analysis/explain/explain.h"
#include "analysis/model/chain.h"
#include "cli/advice.h"
#include "cli/print.h"
#include "cli/print_in_order.h"
#include "cli/print_parts.h"
#include "cli/print_path.h"
#include "cli/terminal.h"

enum {
    CALLER_FRAMES = 7,
    HOPS_SHOWN = 40
};

/* Prints the caveats of the call and of the calls that it mostly waited for, each text once. */
static void print_call_caveats(const struct explanation *explanation, struct strtab *told)
{
    vec_each (caveat, &explanation->caveats) {
        size_t known = strtab_count(told);

        if (strtab_intern(told, *caveat) < known ||
            (explanation->cause == PART_UNKNOWN && caveat == explanation->caveats.items))
            continue;
        terminal_print(STYLE_WARNING, "  note:    ");
        terminal_paragraph(STYLE_PLAIN, 11, *caveat);
    }
    if (explanation->nested.count && explanation->nested.items[0].ns >= explanation->duration / 2)
        print_call_caveats(explanation->nested.items[0].explanation, told);
}

static void print_explanation(const struct model *model, const struct explanation *explanation,
                              struct strtab *told)
{
    const struct message *message = model_message(model, explanation->message);
    const struct window *call = model_window(model, explanation->call);
    uint32_t sender = explanation->call ? call->thread : message->sender;
    uint32_t stack = explanation->call ? print_caller_stack(model, call) : 0;

    terminal_print(STYLE_FAINT, "#%u ", model_public_id(model, explanation->message));
    terminal_print(STYLE_NAME, "%s", model_message_name(model, message));
    terminal_print(STYLE_PLAIN, "  %s %s %s",
                   sender ? words_thread(model, sender).text : "an unseen sender",
                   terminal_symbol("→", "->"), print_receiver_words(model, explanation).text);
    terminal_line(STYLE_FAINT, "  at %s", words_moment(explanation->start).text);
    fputs("  ", stdout);
    terminal_paragraph(STYLE_STRONG, 2, explanation->verdict);
    putchar('\n');
    print_parts_tree(model, explanation);
    print_culprit(model, &explanation->path);
    if (stack) {
        terminal_print(STYLE_PLAIN, "  caller:  ");
        print_stack(model, stack, SYSCALL_NONE, 11, CALLER_FRAMES);
    }
    print_call_caveats(explanation, told);

    char *command = advice_for_call("view", model_public_id(model, explanation->message));

    terminal_print(STYLE_PLAIN, "  see it:  ");
    terminal_line(STYLE_FAINT, "%s", command);
    free(command);
}

/* Beyond a range, the model may not be the whole recording's. */
static void print_no_calls(const struct model *model, const struct filter *filter)
{
    u32_vec any = explain_slowest_calls(model, NULL, 1);
    struct time_span range;

    filter_range(filter, &range.start, &range.end);
    terminal_line(STYLE_PLAIN, "%s",
                  any.count || range.start != INT64_MIN || range.end != INT64_MAX
                      ? "No sync call passes the filters."
                      : "The recording has no calls. 'ipcprof report' ranks its async messages, "
                        "--call ID explains one, and 'ipcprof path' shows what the time went on.");
    vec_free(&any);
}

struct listing {
    const struct model *model;
    struct explainer *explainer;
    struct strtab told;
    uint32_t first;
    uint32_t nameless; /* a culprit's stack */
};

static void print_call(void *context, uint32_t call)
{
    struct listing *listing = context;
    struct explanation *explanation = explain_message(listing->explainer, call);

    if (call != listing->first)
        putchar('\n');
    print_explanation(listing->model, explanation, &listing->told);
    if (!listing->nameless && print_culprit_lacks_symbol(listing->model, &explanation->path))
        listing->nameless = explanation->path.culprit.stack;
    explanation_destroy(explanation);
}

void print_slowest_calls(const struct model *model, const struct filter *filter, size_t count)
{
    u32_vec calls = explain_slowest_calls(model, filter, count);
    struct listing listing = {model, explainer_create(model),
                              .first = calls.count ? calls.items[0] : 0};

    if (!calls.count)
        print_no_calls(model, filter);
    print_in_order(&calls, print_call, &listing);
    print_symbols_advice(model, listing.nameless);
    strtab_free(&listing.told);
    explainer_destroy(listing.explainer);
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
    const struct message *first = model_message(model, hops->items[0].message);
    const struct message *last = model_message(model, vec_last(hops)->message);
    size_t skipped = hops->count - MIN(hops->count, HOPS_SHOWN);
    int64_t end = MAX(message_received_at(last), message_first_seen(last));

    terminal_line(STYLE_STRONG, "The chain that led to #%u: %s in %s", vec_last(hops)->message,
                  words_count(hops->count, "hop").text,
                  units_duration(end - message_first_seen(first)).text);
    if (skipped)
        terminal_line(STYLE_FAINT, "  the last %d of them; --json gives all", HOPS_SHOWN);
    for (const struct hop *hop = hops->items + skipped; hop <= vec_last(hops); hop++) {
        const struct message *message = model_message(model, hop->message);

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
    if (print_culprit_lacks_symbol(model, &explanation->path))
        print_symbols_advice(model, explanation->path.culprit.stack);
    strtab_free(&told);
    explanation_destroy(explanation);
    explainer_destroy(explainer);
    vec_free(&hops);
}
