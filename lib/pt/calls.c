#include "lib/pt/calls.h"

#define NOT_LISTED INT64_MAX

struct open_call {
    int64_t number;
    struct trace_moment start;
    uint8_t gap;
    bool start_cut;
};

struct lister {
    struct trace_visitor visitor;
    const struct trace_code *code;
    struct call_limits limits;
    struct call_reader *reader;

    /* The passage. */
    bool in_passage;
    struct trace_moment start;
    VEC(struct open_call) open;
    size_t calls;
    size_t callers;
};

static int64_t next_caller(const struct lister *lister)
{
    return -1 - (int64_t)lister->callers;
}

/* Open calls may yet be dropped as too short, and any call as too deep, so those do not count. */
static int64_t number_call(struct lister *lister)
{
    struct call_limits limits = lister->limits;

    if (limits.depth ? lister->open.count >= limits.depth
                     : limits.count && lister->calls > limits.count + lister->open.count)
        return NOT_LISTED;
    return (int64_t)lister->calls++;
}

/* Its parent is the innermost call that is open. */
static void give(struct lister *lister, struct traced_call call, int64_t number)
{
    struct call_reader *reader = lister->reader;

    if (number == NOT_LISTED || !reader->take)
        return;
    call.depth = (int32_t)lister->open.count - (int32_t)lister->callers;
    reader->take(reader, &call, number,
                 lister->open.count ? vec_last(&lister->open)->number : next_caller(lister));
    lister->visitor.done = reader->done;
}

static void enter(struct trace_visitor *visitor, uint32_t function, enum entry_kind kind,
                  struct trace_moment moment)
{
    struct lister *lister = (struct lister *)visitor;
    uint8_t gap = function == FUNCTION_GAP ? (uint8_t)visitor->gap_reason : 0;

    vec_push(&lister->open,
             (struct open_call){number_call(lister), moment, gap, kind == ENTRY_SEEN});
}

/* Only a call that has no callee left can go. Its number is then used again. */
static bool drop(struct lister *lister, int64_t number)
{
    if (number >= 0 && number == (int64_t)lister->calls - 1)
        lister->calls--;
    else if (number == -1 && !lister->calls && lister->limits.drops_short_callers)
        lister->callers--;
    else
        return false;
    return true;
}

static void leave(struct trace_visitor *visitor, uint32_t function, enum exit_kind kind,
                  struct trace_moment moment)
{
    struct lister *lister = (struct lister *)visitor;
    struct open_call open = lister->open.items[--lister->open.count];
    bool is_noise = moment.time - open.start.time < lister->limits.min_duration ||
                    (kind == EXIT_JUMP && lister->code->functions.items[function].is_stub);

    if (is_noise && function != FUNCTION_GAP && drop(lister, open.number))
        return;
    give(lister,
         (struct traced_call){
             .span = {open.start.time, moment.time},
             .instructions = moment.instructions - open.start.instructions,
             .function = function,
             .gap = open.gap,
             .start_cut = open.start_cut,
             .end_cut = kind == EXIT_CUT,
         },
         open.number);
}

static void adopt(struct trace_visitor *visitor, uint32_t function, struct trace_moment moment)
{
    struct lister *lister = (struct lister *)visitor;

    (void)function, (void)moment;
    vec_push(&lister->open,
             (struct open_call){next_caller(lister), lister->start, .start_cut = true});
    lister->callers++;
}

static void begin_passage(struct trace_visitor *visitor, struct trace_moment moment)
{
    struct lister *lister = (struct lister *)visitor;

    lister->start = moment;
    lister->in_passage = true;
}

static void end_passage(struct trace_visitor *visitor, struct trace_moment moment)
{
    struct lister *lister = (struct lister *)visitor;

    (void)moment;
    lister->reader->end_passage(lister->reader, lister->callers, lister->calls);
    lister->visitor.done = lister->reader->done;
    lister->callers = 0;
    lister->calls = 0;
    lister->in_passage = false;
}

static void add_gap(struct trace_visitor *visitor, const struct trace_gap *gap)
{
    struct lister *lister = (struct lister *)visitor;

    if (gap->has_frame)
        return;
    give(lister, (struct traced_call){.span = gap->span, .gap = (uint8_t)gap->reason},
         number_call(lister));
    if (!lister->in_passage)
        end_passage(visitor, (struct trace_moment){0});
}

void trace_read_calls(struct trace_walker *walker, const struct trace_code *code,
                      const struct trace_choice *choice, struct call_limits limits,
                      struct call_reader *reader)
{
    struct lister lister = {
        .visitor = {enter, leave, adopt, begin_passage, end_passage, .gap = add_gap},
        .code = code,
        .limits = limits,
        .reader = reader,
    };

    trace_walk(walker, choice, &lister.visitor);
    vec_free(&lister.open);
}

struct gatherer {
    struct call_reader reader;
    struct call_limits limits;
    struct call_list list;
    VEC(struct traced_call) calls; /* these two are of the passage */
    VEC(struct traced_call) callers;
};

static void gather(struct call_reader *reader, const struct traced_call *call, int64_t number,
                   int64_t parent)
{
    struct gatherer *gatherer = (struct gatherer *)reader;

    (void)parent;
    if (number < 0)
        *vec_at(&gatherer->callers, (size_t)(-1 - number)) = *call;
    else
        *vec_at(&gatherer->calls, (size_t)number) = *call;
}

static void keep_passage(struct call_reader *reader, size_t callers, size_t calls)
{
    struct gatherer *gatherer = (struct gatherer *)reader;
    struct call_limits limits = gatherer->limits;
    struct call_list *list = &gatherer->list;

    for (size_t i = 0; i < callers + calls; i++) {
        struct traced_call call = i < callers ? gatherer->callers.items[callers - 1 - i]
                                              : gatherer->calls.items[i - callers];

        call.depth += (int32_t)callers;
        if (limits.depth && (size_t)call.depth >= limits.depth)
            continue;
        if (limits.count && list->calls.count == limits.count)
            list->has_more = reader->done = true;
        else
            vec_push(&list->calls, call);
    }
}

struct call_list trace_list_calls(struct trace_walker *walker, const struct trace_code *code,
                                  const struct trace_choice *choice, struct call_limits limits)
{
    struct gatherer gatherer = {.reader = {.take = gather, .end_passage = keep_passage},
                                .limits = limits};

    trace_read_calls(walker, code, choice, limits, &gatherer.reader);
    vec_free(&gatherer.calls);
    vec_free(&gatherer.callers);
    return gatherer.list;
}
