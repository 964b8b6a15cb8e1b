#include "lib/pt/call_stack.h"

#include "lib/pt/call_stack_moves.h"

bool call_stack_is_in_gap(const struct call_stack *stack)
{
    return stack->frames.list.count && vec_last(&stack->frames.list)->function == FUNCTION_GAP;
}

static enum entry_kind entry_by_jump(const struct block *block)
{
    return block->is_entry ? ENTRY_CALL : ENTRY_SEEN;
}

static void replace_top(struct call_stack *stack, const struct block *block, enum entry_kind kind,
                        struct trace_moment moment)
{
    struct stack_frame frame = *top(stack);

    pop(stack, EXIT_JUMP, moment);
    frame.function = block->function;
    push(stack, frame, kind, moment);
}

/* The branch of longjmp, or of the unwinder, that leads out of it. */
static void land(struct call_stack *stack, const struct block *block, struct trace_moment moment)
{
    size_t depth = frames_find_landing(&stack->frames, stack->layout, block);

    if (depth)
        pop_to(stack, depth, moment);
    else
        adopt(stack, block->function, moment);
}

static void take_jump(struct call_stack *stack, const struct block *block, bool indirect,
                      struct trace_moment moment)
{
    if (!stack->frames.list.count) {
        push(stack, (struct stack_frame){.function = block->function}, entry_by_jump(block),
             moment);
        return;
    }
    /* A probe's stub runs on behalf of the function that jumped to it. */
    if (top(stack)->function == block->function || block->function == FUNCTION_PROBE)
        return;

    bool may_unwind = indirect && !stack->code->functions.items[top(stack)->function].is_stub;
    /* Only the unwinder itself lands at an entry, that of a cold part. Others make tail calls. */
    bool unwinding = may_unwind && frames_are_unwinding(&stack->frames, stack->code) &&
                     (!block->is_entry || role_of(stack, top(stack)->function) != ROLE_ORDINARY);
    size_t depth = may_unwind && (unwinding || !block->is_entry)
                       ? frames_find_function(&stack->frames, block->function)
                       : 0;

    if (unwinding && (depth || !block->is_entry))
        land(stack, block, moment);
    else if (depth)
        pop_to(stack, depth, moment);
    else
        replace_top(stack, block, entry_by_jump(block), moment);
}

static void start_afresh(struct call_stack *stack, const struct block *block,
                         struct trace_moment moment)
{
    lose_frames(stack, moment);
    take_jump(stack, block, false, moment);
}

/* The thread is in the middle of a function, under the frame of a gap. If that function is further
 * out too, nothing says whether this is the same call of it. */
static void surface_in_gap(struct call_stack *stack, const struct block *block,
                           struct trace_moment moment)
{
    /* A signal's trampoline is nothing but a system call. */
    struct stack_frame frame = {
        .function = block->function,
        .role = block->kind == BLOCK_FAR && block->count == 2 ? FRAME_SIGNAL_RETURN : FRAME_PLAIN};

    if (frames_find_function(&stack->frames, block->function))
        start_afresh(stack, block, moment);
    else
        push(stack, frame, ENTRY_SEEN, moment);
}

/* A return to where no known call was made: from a call that was not seen, or by a thunk, an
 * unwinder or setcontext, which return in order to jump. */
static void take_stray_return(struct call_stack *stack, const struct block *block,
                              struct trace_moment moment)
{
    size_t count = stack->frames.list.count;

    if (count > 1 && top(stack)->function == block->function &&
        top(stack)[-1].function != FUNCTION_GAP)
        return;
    if (count && role_of(stack, top(stack)->function) != ROLE_ORDINARY &&
        top(stack)->return_address) {
        land(stack, block, moment);
        return;
    }
    if (count)
        pop(stack, EXIT_RETURN, moment);
    if (!stack->frames.list.count)
        adopt(stack, block->function, moment);
    else if (call_stack_is_in_gap(stack))
        surface_in_gap(stack, block, moment);
    else
        take_jump(stack, block, true, moment);
}

static void take_return(struct call_stack *stack, const struct block *block,
                        struct trace_moment moment)
{
    size_t depth = stack->frames.list.count;

    if (depth && top(stack)->role == FRAME_SIGNAL) {
        replace_top(stack, block, ENTRY_CALL, moment);
        top(stack)->role = FRAME_SIGNAL_RETURN;
        return;
    }
    if (depth && role_of(stack, top(stack)->function) == ROLE_SWITCHES_STACK) {
        start_afresh(stack, block, moment);
        return;
    }
    if (depth && top(stack)->return_address != block->address)
        depth = frames_find_return(&stack->frames, block->address);
    if (!depth) {
        take_stray_return(stack, block, moment);
    } else if (depth == 1) {
        adopt(stack, block->function, moment);
    } else {
        pop_to(stack, depth - 1, moment);
        take_jump(stack, block, true, moment);
    }
}

/* A retpoline calls into the middle of its own function, which is no new call of that. Code with no
 * symbols has no known entries. */
static enum entry_kind entry_by_call(struct call_stack *stack, const struct block *block)
{
    return !block->is_entry && stack->frames.list.count &&
                   top(stack)->function == block->function &&
                   stack->code->functions.items[block->function].size
               ? ENTRY_SEEN
               : ENTRY_CALL;
}

/* The thread goes from the last block to this one. */
static inline void take_branch(struct call_stack *stack, const struct block *block,
                               struct trace_moment moment)
{
    uint8_t kind = stack->last_kind;

    if (block_kind_is_call(kind))
        push(stack, (struct stack_frame){stack->last_end, .function = block->function},
             entry_by_call(stack, block), moment);
    else if (kind == BLOCK_RETURN)
        take_return(stack, block, moment);
    else
        take_jump(stack, block, kind >= BLOCK_INDIRECT_JUMP, moment);
}

/* The same for the first block of a run, before which the tracer may have told of an unwinding. */
static void take_first_branch(struct call_stack *stack, const struct block *block,
                              struct trace_moment moment)
{
    struct flow_unwinding unwinding = stack->unwinding;

    stack->unwinding.count = 0;
    if (!unwinding.count || !stack->frames.list.count ||
        role_of(stack, top(stack)->function) == ROLE_SWITCHES_STACK) {
        take_branch(stack, block, moment);
        return;
    }

    size_t depth = frames_find_survivor(&stack->frames, unwinding);

    if (depth && stack->frames.list.items[depth - 1].function == block->function)
        pop_to(stack, depth, moment);
    else
        start_afresh(stack, block, moment);
}

/* The top frame stands for code that could not be followed, which has now called or returned. */
static void come_back_from_gap(struct call_stack *stack, const struct block *block,
                               struct trace_moment moment)
{
    size_t depth = frames_find_return(&stack->frames, block->address);

    if (depth)
        pop_to(stack, depth - 1, moment);
    else if (block->is_entry)
        push(stack, (struct stack_frame){.function = block->function}, ENTRY_CALL, moment);
    else
        lose_frames(stack, moment);
}

static void come_back_from_kernel(struct call_stack *stack, const struct block *block,
                                  struct trace_moment moment)
{
    uint64_t left_at = stack->stop.address;

    if (stop_resumes_at(&stack->stop, block)) {
        take_jump(stack, block, false, moment);
        return;
    }
    if (top(stack)->role == FRAME_SIGNAL_RETURN) {
        left_at = top(stack)->return_address;
        pop(stack, EXIT_RETURN, moment);
    }
    if (call_stack_is_in_gap(stack)) {
        come_back_from_gap(stack, block, moment);
        return;
    }

    size_t depth = frames_find_function(&stack->frames, block->function);

    if (block->is_entry && block->address != left_at) {
        push(stack,
             (struct stack_frame){left_at, .function = block->function, .role = FRAME_SIGNAL},
             ENTRY_CALL, moment);
    } else if (depth) {
        pop_to(stack, depth, moment);
    } else if (!stack->frames.list.count) {
        adopt(stack, block->function, moment);
    } else {
        lose_frames(stack, moment);
    }
}

/* Time in the kernel becomes a frame only once the thread is known to have come back. */
static void show_kernel_time(struct call_stack *stack, int64_t until)
{
    struct trace_moment moment = {MAX(stack->stop.time, stack->shown_since), stack->instructions};
    struct trace_visitor *visitor = stack->visitor;

    if (!stack->in_passage || !stack->is_stopped || stack->stop.gap)
        return;
    visitor->enter(visitor, FUNCTION_KERNEL,
                   moment.time == stack->stop.time ? ENTRY_CALL : ENTRY_SEEN, moment);
    moment.time = MAX(until, moment.time);
    visitor->leave(visitor, FUNCTION_KERNEL, EXIT_RETURN, moment);
}

static void come_back(struct call_stack *stack, const struct block *block,
                      struct trace_moment moment)
{
    show_kernel_time(stack, moment.time);
    stack->is_stopped = false;
    if (call_stack_is_in_gap(stack))
        come_back_from_gap(stack, block, moment);
    else if (stack->frames.list.count)
        come_back_from_kernel(stack, block, moment);
    take_jump(stack, block, false, moment);
}

static void arrive(struct call_stack *stack, const struct block *block, int64_t time)
{
    struct trace_moment moment = {time, stack->instructions};

    if (stack->is_stopped)
        come_back(stack, block, moment);
    else
        take_first_branch(stack, block, moment);
}

static inline void move_past(struct call_stack *stack, const struct block *last)
{
    stack->last_kind = last->kind;
    stack->last_end = block_end(last);
}

void call_stack_run(struct call_stack *stack, const struct stack_run *run)
{
    const uint64_t origin = stack->instructions - run->first.instructions;

    arrive(stack, run->blocks[run->first.index], stack_run_time(run, run->first));
    for (const struct flow_place *turn = run->turns; turn->index < run->end.index; turn++) {
        move_past(stack, run->blocks[turn->index - 1]);
        take_branch(stack, run->blocks[turn->index],
                    (struct trace_moment){stack_run_time(run, *turn), origin + turn->instructions});
    }
    move_past(stack, run->blocks[run->end.index - 1]);
    stack->instructions = origin + run->end.instructions;
}

static void push_gap(struct call_stack *stack, uint64_t return_address,
                     enum trace_gap_reason reason, struct trace_moment moment)
{
    struct stack_frame frame = {return_address, .function = FUNCTION_GAP, .gap = (uint8_t)reason};

    if (call_stack_is_in_gap(stack))
        return;
    /* So that a passage which this begins does not set the reason anew. */
    if (stack->is_shown && !stack->in_passage)
        begin_passage(stack, moment);
    stack->visitor->gap_reason = reason;
    push(stack, frame, ENTRY_CALL, moment);
}

/* The gap takes the place of the frames that may end unseen. */
static void widen_gap(struct call_stack *stack, const struct flow_stop *stop,
                      struct trace_moment moment)
{
    uint64_t since = stack->instructions - MIN(stop->unseen_returns, stack->instructions);
    size_t depth = stack->frames.list.count;

    if (!call_stack_is_in_gap(stack))
        return;
    for (depth--; depth && stack->frames.list.items[depth - 1].born >= since;)
        depth--;
    if (depth + 1 == stack->frames.list.count)
        return;

    uint64_t return_address = stack->frames.list.items[depth].return_address;

    if (!depth)
        lose_frames(stack, moment);
    while (stack->frames.list.count > depth)
        pop(stack, EXIT_CUT, moment);
    push_gap(stack, return_address, stop->gap, moment);
}

static void enter_gap(struct call_stack *stack, const struct flow_stop *stop,
                      struct trace_moment moment)
{
    bool called = block_kind_is_call(stack->last_kind);
    bool returns_to_gap = stop->gap == GAP_RETURN_LOST && stack->frames.list.count > 1 &&
                          top(stack)[-1].function == FUNCTION_GAP;

    /* Only these leave the frames below as they were. */
    if (stop->gap != GAP_UNTRACED && stop->gap != GAP_MISSING_CODE && !returns_to_gap) {
        lose_frames(stack, moment);
        return;
    }
    if (stack->frames.list.count &&
        (stack->last_kind == BLOCK_RETURN ||
         (stack->is_stopped && top(stack)->role == FRAME_SIGNAL_RETURN)))
        pop(stack, EXIT_RETURN, moment);
    push_gap(stack, called ? stack->last_end : 0, stop->gap, moment);
}

static void take_stop(struct call_stack *stack, const struct flow_stop *stop)
{
    struct trace_moment moment = {stop->time, stack->instructions};

    if (stop->unseen_returns)
        widen_gap(stack, stop, moment);
    if (stop->unseen_returns || (stack->is_stopped && !stop->gap))
        return;
    show_kernel_time(stack, stop->time);
    if (stop->block && !stack->is_stopped && stack->frames.list.count) {
        take_first_branch(stack, stop->block, moment);
        stack->last_kind = BLOCK_PLAIN;
    }
    if (stop->gap)
        enter_gap(stack, stop, moment);
    stack->last_kind = BLOCK_PLAIN;
    stack->unwinding.count = 0;
    stack->is_stopped = true;
    stack->stop = *stop;
    stack->stop.block = NULL;
}

static void show(struct call_stack *stack, int64_t time)
{
    stack->is_shown = true;
    stack->shown_since = time;
    if (stack->frames.list.count)
        begin_passage(stack, (struct trace_moment){time, stack->instructions});
}

static void hide(struct call_stack *stack, int64_t time)
{
    if (stack->stop.time < time)
        show_kernel_time(stack, time);
    end_passage(stack, (struct trace_moment){time, stack->instructions});
    stack->is_shown = false;
}

static void clear(struct call_stack *stack)
{
    stack->frames.list.count = 0;
    stack->known_since = stack->instructions;
    stack->unwinding.count = 0;
    stack->is_stopped = false;
    stack->last_kind = BLOCK_PLAIN;
}

void call_stack_take(struct call_stack *stack, const struct stack_event *event)
{
    switch (event->kind) {
    case STACK_STOP:
        take_stop(stack, &event->stop);
        break;
    case STACK_ARRIVE:
        arrive(stack, event->stop.block, event->stop.time);
        break;
    case STACK_UNWIND:
        stack->unwinding = event->unwinding;
        break;
    case STACK_SHOW:
        show(stack, event->stop.time);
        break;
    case STACK_HIDE:
        hide(stack, event->stop.time);
        break;
    case STACK_CLEAR:
        clear(stack);
        break;
    }
}

void call_stack_free(struct call_stack *stack)
{
    frames_free(&stack->frames);
}
