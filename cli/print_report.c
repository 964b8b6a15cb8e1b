/* The report as text. */
#include <stdio.h>

#include "analysis/findings/findings.h"
#include "analysis/model/latency.h"
#include "analysis/model/words.h"
#include "cli/print.h"
#include "cli/print_sites.h"
#include "cli/print_stalls.h"
#include "cli/terminal.h"

/* A shorter delay of an async message is no stall, but its ordinary latency. */
#define LEAST_STALL (20 * MILLISECOND)

enum {
    FINDINGS_OF_A_KIND = 3,
    WITNESS_FRAMES = 8,
    WITNESSES_SHOWN = 8,
    FINDING_COLUMN = 14
};

static void print_heading(const struct model *model, const struct latencies *latencies)
{
    const struct recording *recording = model->recording;
    size_t processes = latencies->processes;

    if (recording->info.program && *recording->info.program)
        terminal_print(STYLE_STRONG, "%s: ", recording->info.program);
    terminal_line(STYLE_PLAIN, "%s, %s in %zu process%s, %s paired, trace: %s",
                  units_duration(recording->end).text,
                  words_count(latencies->messages, "message").text, processes,
                  processes == 1 ? "" : "es", words_number(latencies->paired).text,
                  trace_mode_name(recording->info.trace));
    if (model_call_limit(model) == 1) {
        putchar('\n');
        terminal_paragraph(STYLE_PLAIN, 0,
                           "No IPC was seen: no message of a framework that ipcprof taps, no "
                           "marker of ipcprof.h, and no request and reply on a socket or a pipe. "
                           "'ipcprof path' shows what the time went on.");
    }
}

/* A process says enough, unless the other end is in it too. */
static struct words name_end(const struct model *model, uint32_t thread, uint32_t other)
{
    uint32_t process = model_process_of(model, thread);

    if (process == model_process_of(model, other))
        return words_thread_briefly(model, thread);
    return words_process_briefly(model, process);
}

struct words print_ends_words(const struct model *model, const struct message *message)
{
    uint32_t from = message->call ? model_window(model, message->call)->thread : message->sender;
    uint32_t to = model_responder(model, message);
    const char *peer = message->peer ? catalog_text(model->catalog, message->peer) : "?";

    return words_format("%s %s %s", from ? name_end(model, from, to).text : "?",
                        terminal_symbol("→", "->"), to ? name_end(model, to, from).text : peer);
}

static void add_row(struct table *table, const struct model *model, struct latency *latency,
                    size_t alike)
{
    const struct message *slowest = model_message(model, latency->slowest);

    table_add(table, STYLE_NAME, "%s%s", model_message_name(model, slowest),
              latency->until_arrival ? " *" : "");
    table_add(table, STYLE_PLAIN, "%s", words_number(latency->values.count).text);
    table_add(table, slowest->call ? STYLE_STRONG : STYLE_PLAIN, "%s",
              units_duration(latency->total).text);
    table_add(table, STYLE_PLAIN, "%s", units_duration(latency_percentile(latency, 50)).text);
    table_add(table, STYLE_PLAIN, "%s", units_duration(latency_percentile(latency, 99)).text);
    table_add(table, slowest->call ? STYLE_PLAIN : STYLE_STRONG, "%s",
              units_duration(latency->max).text);
    table_add(table, STYLE_FAINT, "#%u %s%s", model_public_id(model, latency->slowest),
              print_ends_words(model, slowest).text,
              alike ? words_format(", with %s", words_count(alike, "other name").text).text : "");
}

/* One stall delays every name that is sent meanwhile. Marks the later rows that only repeat this
 * one's, and returns how many they are. */
static size_t fold_stall(const struct model *model, const latency_list *list, size_t row,
                         bool *is_folded)
{
    size_t count = 0;

    for (size_t i = row + 1; i < list->count && list->items[i].max >= LEAST_STALL; i++) {
        if (!is_folded[i] && latency_shares_stall(model, &list->items[row], &list->items[i])) {
            is_folded[i] = true;
            count++;
        }
    }
    return count;
}

static void print_latencies(const struct model *model, const char *title, latency_list *list,
                            size_t rows)
{
    static const struct table_column columns[] = {
        {"message", false}, {"count", true}, {"total", true},    {"p50", true},
        {"p99", true},      {"max", true},   {"slowest", false}, {0},
    };
    struct table table = {.columns = columns};
    bool *is_folded = memory_new(list->count, sizeof(bool));
    bool until_arrival = false;
    size_t shown = 0;

    for (size_t i = 0; i < list->count && (!rows || shown < rows); i++) {
        if (is_folded[i])
            continue;
        add_row(&table, model, &list->items[i], rows ? fold_stall(model, list, i, is_folded) : 0);
        until_arrival |= list->items[i].until_arrival;
        shown++;
    }
    free(is_folded);
    if (!shown)
        return;
    putchar('\n');
    terminal_line(STYLE_STRONG, "%s", title);
    table_print(&table);
    if (shown < list->count)
        terminal_line(STYLE_FAINT, "  and %zu more; --top 0 lists all", list->count - shown);
    if (until_arrival)
        terminal_line(STYLE_FAINT, "  * until it arrived: its handler was not seen");
}

/* `shown` holds the stacks that earlier findings printed, by thread. */
static void print_finding(const struct model *model, const struct finding *finding,
                          struct map *shown)
{
    terminal_print(finding->kind <= FINDING_UNANSWERED ? STYLE_BAD : STYLE_WARNING, "  %-*s",
                   FINDING_COLUMN - 2, finding_kind_name(finding->kind));
    terminal_paragraph(STYLE_PLAIN, FINDING_COLUMN, finding->text);
    for (size_t i = 0; i < MIN(finding->witnesses.count, WITNESSES_SHOWN); i++) {
        const struct witness *witness = &finding->witnesses.items[i];

        if (!witness->stack || map_get(shown, witness->thread, witness->stack))
            continue;
        map_put(shown, witness->thread, witness->stack, 1);

        struct words label = words_format("%*s%s %d: ", FINDING_COLUMN, "", witness->role,
                                          model->catalog->threads.items[witness->thread].tid);

        terminal_print(STYLE_PLAIN, "%s", label.text);
        print_stack(model, witness->stack, witness->syscall, strlen(label.text), WITNESS_FRAMES);
    }
}

static void print_findings(const struct model *model, const struct filter *filter, bool all)
{
    finding_list findings = findings_collect(model, filter);
    struct map shown = {0};

    if (findings.count) {
        putchar('\n');
        terminal_line(STYLE_STRONG, "Findings");
    }
    for (size_t first = 0, end = 0; first < findings.count; first = end) {
        for (; end < findings.count && findings.items[end].kind == findings.items[first].kind;
             end++) {
            if (all || end - first < FINDINGS_OF_A_KIND)
                print_finding(model, &findings.items[end], &shown);
        }
        if (!all && end - first > FINDINGS_OF_A_KIND) {
            terminal_line(STYLE_FAINT, "%*sand %zu more; --top 0 lists all", FINDING_COLUMN, "",
                          end - first - FINDINGS_OF_A_KIND);
        }
    }
    map_free(&shown);
    findings_free(&findings);
}

void print_report(const struct model *model, const struct filter *filter, size_t rows)
{
    struct latencies latencies = latencies_collect(model, filter);

    print_heading(model, &latencies);
    print_stalls(model, filter, rows);
    print_latencies(model, "Sync calls, by time blocked", &latencies.sync, rows);
    print_sites(model, filter, rows);
    print_latencies(model, "Waits that nobody marked, by time blocked", &latencies.waits, rows);
    print_latencies(model, "Async messages, by time from send to handler", &latencies.async, rows);
    print_findings(model, filter, !rows);
    print_caveats(model);
    latencies_free(&latencies);
}
