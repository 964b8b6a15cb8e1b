#include "agent/soft/syscalls.h"

#include <asm/prctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "agent/kernel.h"
#include "agent/soft/dispatch.h"
#include "agent/soft/emit.h"
#include "agent/soft/handlers.h"

enum {
    MAX_CLONE_STUBS = (CACHE_FIRST_BLOCK - CACHE_CLONE_STUBS) / CLONE_STUB_SIZE,
    CODE_SEGMENT_64 = 0x33,
};

static uint64_t *site_of(uint8_t *stub)
{
    return (uint64_t *)(stub + CLONE_STUB_SIZE) - 1;
}

uint64_t syscall_clone_site(const struct context *context, uint32_t position)
{
    return *site_of(context->cache.code + position - position % CLONE_STUB_SIZE);
}

/* The child goes straight to the program's own code, and writes nothing, as it may share the
 * parent's memory. It may start at any later time, so a stub is never reused. */
static void write_clone_stub(struct cache *cache, uint8_t *stub, uint64_t site)
{
    struct emitter out = {cache, stub};

    EMIT(&out, 0x0f, 0x05);                                 /* syscall */
    EMIT(&out, REX_W, OPCODE_STORE, 0xc0 | RAX << 3 | RCX); /* mov %rax, %rcx */
    EMIT(&out, OPCODE_JRCXZ, JUMP_SIZE);
    emit_jump(&out, cache_routine(cache, routine_syscall_done));
    emit_constant(&out, RCX, site + SYSCALL_SIZE);
    EMIT(&out, 0xff, 0xe1); /* jmp *%rcx */
    *site_of(stub) = site;
}

/* NULL if there are too many. */
static uint8_t *find_clone_stub(struct context *context)
{
    uint8_t *stub = context->cache.code + CACHE_CLONE_STUBS;

    for (unsigned i = 0; i < context->clone_stub_count; i++, stub += CLONE_STUB_SIZE) {
        if (*site_of(stub) == context->machine->target)
            return stub;
    }
    if (context->clone_stub_count == MAX_CLONE_STUBS)
        return NULL;
    write_clone_stub(&context->cache, stub, context->machine->target);
    context->clone_stub_count++;
    return stub;
}

static bool is_clone(uint32_t number)
{
    return number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork;
}

/* Whether the frame at the stack pointer returns to ordinary 64-bit code. */
static bool is_plain_frame(uint64_t stack)
{
    const greg_t *saved = ((const ucontext_t *)stack)->uc_mcontext.gregs;

    return code_map_is_readable(stack) && code_map_is_readable((uintptr_t)&saved[REG_CSGSFS]) &&
           (uint16_t)saved[REG_CSGSFS] == CODE_SEGMENT_64 && !(saved[REG_EFL] & TRAP_FLAG);
}

bool syscall_can_be_followed(struct context *context)
{
    const uint64_t *registers = context->machine->registers;
    uint32_t number = (uint32_t)registers[RAX];
    uint32_t option = (uint32_t)registers[RDI];

    switch (number) {
    case SYS_rt_sigreturn:
        return is_plain_frame(registers[RSP]);
    /* A new filter may forbid the dispatcher's own calls. */
    case SYS_seccomp:
        return false;
    case SYS_prctl:
        return option != PR_SET_SECCOMP && option != PR_SET_SYSCALL_USER_DISPATCH &&
               option != PR_SET_TSC;
    case SYS_arch_prctl:
        return option == ARCH_GET_FS || option == ARCH_GET_GS || option == ARCH_SET_GS;
    default:
        return !is_clone(number) || find_clone_stub(context);
    }
}

/* The kernel restores the registers, the vector state and the mask, but returns to the cache. */
static _Noreturn void return_from_signal(struct context *context)
{
    struct machine *machine = context->machine;
    greg_t *saved = ((ucontext_t *)machine->registers[RSP])->uc_mcontext.gregs;

    machine->registers[RCX] = (uint64_t)saved[REG_RCX];
    saved[REG_RCX] = saved[REG_RIP];
    saved[REG_RIP] = (greg_t)cache_routine(&context->cache, routine_exit);
    context->vectors_saved = false;
    dispatch_publish(context);
    machine_sigreturn(machine->registers[RSP]);
}

static void release_range(struct context *context, uint64_t start, uint64_t size)
{
    if (code_map_release(&context->code_map, start, size))
        context_invalidate_all();
}

static void note_changes_to_code(struct context *context)
{
    const uint64_t *registers = context->machine->registers;

    switch (context->syscall_number) {
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        context_save_vectors(context);
        if (code_map_protect(registers[RDI], registers[RSI], (int)registers[RDX]))
            context_invalidate_all();
        if (!(registers[RDX] & PROT_EXEC))
            release_range(context, registers[RDI], registers[RSI]);
        break;
    case SYS_mmap:
        if (registers[R10] & MAP_FIXED)
            release_range(context, registers[RDI], registers[RSI]);
        break;
    case SYS_mremap:
        if (registers[R10] & MREMAP_FIXED)
            release_range(context, registers[R8], registers[RDX]);
        release_range(context, registers[RDI], registers[RSI]);
        break;
    case SYS_munmap:
        release_range(context, registers[RDI], registers[RSI]);
        break;
    default:
        break;
    }
}

void syscall_begin(struct context *context)
{
    struct machine *machine = context->machine;
    struct soft_stream *shared = context->stream.shared;

    context->syscall_number = (uint32_t)machine->registers[RAX];
    if (context->syscall_number == SYS_rt_sigreturn)
        return_from_signal(context);
    note_changes_to_code(context);
    shared->syscall_return = machine->target + SYSCALL_SIZE;
    shared->syscall_stack = machine->registers[RSP];
    context->in_syscall = true;
    machine->jump = is_clone(context->syscall_number)
                        ? find_clone_stub(context)
                        : cache_routine(&context->cache, routine_syscall);
}

void syscall_end(struct context *context)
{
    const uint64_t *registers = context->machine->registers;

    context->in_syscall = false;
    if (context->syscall_number != SYS_rt_sigaction || registers[RAX] != 0)
        return;

    /* The call may have been made without the sigaction() that wraps handlers. */
    struct kernel_action *old = (struct kernel_action *)registers[RDX];

    if (old)
        old->handler = handlers_unwrap(old->handler);
    if (registers[RSI])
        handlers_wrap_installed((int)registers[RDI]);
}
