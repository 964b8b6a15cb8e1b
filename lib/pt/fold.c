/* Each branch that is folded here is one for which call_stack.c looks only at the two innermost
 * frames. The two must agree, which tests/lib/pt/pieces_test.c checks. */
#include "lib/pt/fold_note.h"

enum {
    MAX_OPEN_CALLS = 1024,
    MAX_NOTES = 1 << 14,
    MAX_SUMS = 1 << 15,
    /* The innermost frame is that of the running function, unless this is a probe. */
    FUNCTION_UNKNOWN = FUNCTION_PROBE,
};

/* A time and a count of instructions, which one instruction adds or subtracts. */
typedef int64_t amount __attribute__((vector_size(16)));

struct account {
    amount self;
    amount total;
    uint64_t calls;
    uint32_t *open_count; /* of its group */
    bool is_used;
    bool is_ordinary;
    bool is_stub;
    bool has_size;
};

struct open_call {
    amount start;
    amount inner; /* what its own calls took */
    uint64_t return_address;
    struct account *account;
    uint64_t is_entry;
    uint32_t function;
};

static inline amount amount_of(int64_t time, uint64_t instructions)
{
    return (amount){time, (int64_t)instructions};
}

static struct trace_moment moment_of(amount both)
{
    return (struct trace_moment){both[0], (uint64_t)both[1]};
}

static void add_note(struct fold *fold, struct fold_note note, uint64_t instructions)
{
    note.instructions = instructions - fold->noted_instructions;
    note.layout = fold->layout;
    fold->noted_instructions = instructions;
    vec_push(&fold->notes.list, note);
    if (fold->notes.list.count >= MAX_NOTES || fold->notes.sums.count >= MAX_SUMS)
        fold->relieve(fold);
}

static void note_sums(struct fold *fold)
{
    struct fold_note note = {NOTE_SUMS,
                             .sums = {fold->used_accounts.count, moment_of(fold->calls->inner)}};

    if (!note.sums.count)
        return;
    vec_each (function, &fold->used_accounts) {
        struct account *account = &fold->accounts[*function];

        vec_push(&fold->notes.sums,
                 (struct call_sum){*function, account->calls, moment_of(account->self),
                                   moment_of(account->total)});
        account->calls = 0;
        account->self = account->total = (amount){0};
        account->is_used = false;
    }
    fold->used_accounts.count = 0;
    add_note(fold, note, fold->noted_instructions);
}

/* Brings the stack up to date, after which the open calls are among the frames below. */
static void catch_up(struct fold *fold)
{
    note_sums(fold);
    for (const struct open_call *call = fold->calls + 1; call <= fold->top; call++) {
        enum entry_kind kind = call->is_entry ? ENTRY_CALL : ENTRY_SEEN;

        *call->account->open_count = 0;
        add_note(fold,
                 (struct fold_note){NOTE_CALL,
                                    .call = {call->return_address, call->function, kind,
                                             moment_of(call->start).time, moment_of(call->inner)}},
                 moment_of(call->start).instructions);
    }
    *fold->calls = (struct open_call){.function = fold->top->function};
    fold->top = fold->calls;
    if (fold->has_moved)
        add_note(fold,
                 (struct fold_note){NOTE_POSITION, .position = {fold->last_end, fold->last_kind}},
                 fold->instructions);
    fold->has_moved = false;
    if (fold->is_in_kernel) {
        add_note(fold, (struct fold_note){NOTE_EVENT, .event = fold->stop}, fold->instructions);
        fold->is_followed = false;
    }
    fold->is_in_kernel = false;
}

static void note_event(struct fold *fold, struct stack_event event)
{
    catch_up(fold);
    if (event.stop.block)
        event.stop.block = memcpy(bump_allocate(&fold->notes.blocks, sizeof(struct block)),
                                  event.stop.block, sizeof(struct block));
    add_note(fold, (struct fold_note){NOTE_EVENT, .event = event}, fold->instructions);
}

static void note_gap(struct trace_visitor *visitor, const struct trace_gap *gap)
{
    struct fold *fold = (struct fold *)visitor;

    add_note(fold, (struct fold_note){NOTE_GAP, .gap = *gap}, fold->noted_instructions);
}

/* Leaves a branch to the stack. */
static void note_arrival(struct fold *fold, const struct block *block, int64_t time)
{
    note_event(fold, (struct stack_event){STACK_ARRIVE, .stop = {time, .block = block}});
    fold->top->function = block->function;
    fold->is_followed = true;
}

static inline void open_call(struct fold *fold, struct open_call *call, uint32_t function,
                             bool is_entry, amount now)
{
    call->start = now;
    call->inner = (amount){0};
    call->account = &fold->accounts[function];
    call->is_entry = is_entry;
    call->function = function;
    ++*call->account->open_count;
}

static inline void close_call(struct fold *fold, struct open_call *call, amount now)
{
    struct account *account = call->account;
    amount taken = now - call->start;

    if (__builtin_expect(!account->is_used, 0)) {
        account->is_used = true;
        fold->used_accounts.items[fold->used_accounts.count++] = call->function;
    }
    account->calls += call->is_entry;
    account->self += taken - call->inner;
    if (!--*account->open_count)
        account->total += taken;
    call[-1].inner += taken;
}

/* The thread goes to `block` from one that ends so. Returns the innermost call after that, or NULL
 * if it cannot be folded. */
static inline __attribute__((always_inline)) struct open_call *
fold_branch(struct fold *fold, struct open_call *top, uint8_t kind, uint64_t end,
            const struct block *block, amount now)
{
    const uint32_t function = block->function;

    if (kind == BLOCK_RETURN) {
        if (top->return_address != block->address || top == fold->calls ||
            top[-1].function != function)
            return NULL;
        close_call(fold, top, now);
        return top - 1;
    }

    const struct account *account = &fold->accounts[function];

    if (block_kind_is_call(kind)) {
        if (top->function == FUNCTION_UNKNOWN || !account->is_ordinary ||
            top == fold->calls + MAX_OPEN_CALLS)
            return NULL;
        top[1].return_address = end;
        open_call(fold, top + 1, function,
                  block->is_entry || top->function != function || !account->has_size, now);
        return top + 1;
    }
    if (function == top->function || function == FUNCTION_PROBE)
        return top;
    if (top == fold->calls || !account->is_ordinary ||
        (kind >= BLOCK_INDIRECT_JUMP && !block->is_entry && !top->account->is_stub))
        return NULL;
    close_call(fold, top, now);
    open_call(fold, top, function, block->is_entry, now);
    return top;
}

static void arrive(struct fold *fold, const struct block *block, int64_t time)
{
    struct open_call *top = NULL;

    if (fold->is_followed)
        top = fold_branch(fold, fold->top, fold->last_kind, fold->last_end, block,
                          amount_of(time, fold->instructions));
    if (top)
        fold->top = top;
    else
        note_arrival(fold, block, time);
}

/* If the thread goes on where it left off, its time in the kernel is a call like any other. */
static void come_back(struct fold *fold, const struct block *block, int64_t time)
{
    const struct flow_stop *stop = &fold->stop.stop;

    if (fold->top->function == FUNCTION_UNKNOWN || !stop_resumes_at(stop, block)) {
        catch_up(fold);
        return;
    }
    open_call(fold, fold->top + 1, FUNCTION_KERNEL, true, amount_of(stop->time, 0));
    close_call(fold, fold->top + 1, amount_of(MAX(time, stop->time), 0));
    fold->is_in_kernel = false;
}

static inline void move_past(struct fold *fold, const struct block *last, uint64_t instructions)
{
    fold->instructions = instructions;
    fold->last_end = block_end(last);
    fold->last_kind = last->kind;
    fold->has_moved = true;
}

/* Returns the first turn that it cannot fold, or else the first after the run. */
static const struct flow_place *fold_turns(struct fold *fold, const struct stack_run run,
                                           const struct flow_place *turn, uint64_t origin)
{
    struct open_call *top = fold->top;

    for (; turn->index < run.end.index; turn++) {
        struct block *const *step = &run.blocks[turn->index];
        struct open_call *next =
            fold_branch(fold, top, step[-1]->kind, block_end(step[-1]), *step,
                        amount_of(stack_run_time(&run, *turn), origin + turn->instructions));

        if (!next)
            break;
        top = next;
    }
    fold->top = top;
    return turn;
}

void fold_run(struct fold *fold, const struct stack_run *run)
{
    const uint64_t origin = fold->instructions - run->first.instructions;
    const struct block *first = run->blocks[run->first.index];

    if (fold->is_in_kernel)
        come_back(fold, first, stack_run_time(run, run->first));
    arrive(fold, first, stack_run_time(run, run->first));
    for (const struct flow_place *turn = run->turns; turn->index < run->end.index; turn++) {
        turn = fold_turns(fold, *run, turn, origin);
        if (turn->index >= run->end.index)
            break;
        move_past(fold, run->blocks[turn->index - 1], origin + turn->instructions);
        note_arrival(fold, run->blocks[turn->index], stack_run_time(run, *turn));
    }
    move_past(fold, run->blocks[run->end.index - 1], origin + run->end.instructions);
}

static void enter_kernel(struct fold *fold, const struct stack_event *event)
{
    if (event->stop.block)
        arrive(fold, event->stop.block, event->stop.time);
    fold->last_kind = BLOCK_PLAIN;
    fold->has_moved = true;
    fold->is_in_kernel = true;
    fold->stop = *event;
    fold->stop.stop.block = NULL;
}

void fold_take(struct fold *fold, const struct stack_event *event)
{
    if (event->kind == STACK_STOP && !event->stop.gap && fold->is_followed && !fold->is_in_kernel) {
        enter_kernel(fold, event);
        return;
    }
    note_event(fold, *event);
    fold->is_followed &= event->kind == STACK_SHOW || event->kind == STACK_HIDE;
}

void fold_finish(struct fold *fold)
{
    catch_up(fold);
    fold->is_followed = false;
}

void fold_init(struct fold *fold, const struct trace_code *code, const uint32_t *groups)
{
    size_t count = code->functions.count;

    *fold = (struct fold){
        .visitor.gap = note_gap,
        .accounts = memory_new(count, sizeof(struct account)),
        .open_counts = memory_new(count, sizeof(uint32_t)),
        /* With room for the frame below and for the kernel. */
        .calls = memory_new(MAX_OPEN_CALLS + 2, sizeof(struct open_call)),
    };
    fold->top = fold->calls;
    vec_reserve(&fold->used_accounts, count);
    for (uint32_t id = 0; id < count; id++) {
        const struct trace_function *function = &code->functions.items[id];

        fold->accounts[id] = (struct account){
            .open_count = &fold->open_counts[groups[id]],
            .is_ordinary = function->role == ROLE_ORDINARY,
            .is_stub = function->is_stub,
            .has_size = function->size != 0,
        };
    }
}

void fold_free(struct fold *fold)
{
    fold_notes_free(&fold->notes);
    free(fold->accounts);
    free(fold->open_counts);
    free(fold->calls);
    vec_free(&fold->used_accounts);
}
