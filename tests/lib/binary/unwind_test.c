/* The expected stacks come from glibc's backtrace(), which uses GCC's unwinder. */
#include "tests/support/unit.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/binary/unwind.h"

enum {
    ALL_REGISTERS = (1 << UNWIND_REGISTER_COUNT) - 1,
    BLOCKED_REGISTERS = 1 << UNWIND_RSP | 1 << UNWIND_RIP,
    TRAP_FLAG = 0x100,
    MAX_STACK = 1 << 20,
};

typedef void leaf_function(void);
typedef void case_function(leaf_function *leaf);

static const char *const builds[] = {"frames_o0", "frames_o2", "frames_o2_fp", "frames_hardened"};
static const char *const cases[] = {
    "case_fixed",
    "case_stack_arguments",
    "case_switch",
    "case_recursion",
    "case_library_calls",
    "case_alloca_over_old_frames",
    "case_alloca_over_old_recursion",
    "case_alloca_after_tail_call",
    "case_alloca_through_pointer",
    "case_aligned",
    "case_realigned",
};

struct snapshot {
    struct stack_copy copy;
    uint64_t expected[UNWIND_MAX_DEPTH];
    size_t depth;
};

static struct image_cache *cache;
static struct space *space;
static struct snapshot snapshot;
static struct unwound result;
static uint8_t stack_bytes[MAX_STACK];
static uintptr_t stack_top;
static void (*on_snapshot)(void);

static void find_stack_top(void)
{
    pthread_attr_t attributes;
    void *bottom;
    size_t size;

    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
    stack_top = (uintptr_t)bottom + size;
}

static void take_snapshot(const greg_t *registers)
{
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    const void *source = (const void *)registers[REG_RSP];
    size_t size = MIN(stack_top - (uintptr_t)source, MAX_STACK);
    void *target = stack_bytes;

    snapshot.copy = (struct stack_copy){.known = ALL_REGISTERS, .bytes = stack_bytes, .size = size};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        snapshot.copy.registers[i] = (uint64_t)registers[order[i]];
    /* A sanitizer would object to memcpy() reading between the variables. */
    __asm__ volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(size) : : "memory");
}

/* It is raised only where the test says, so it may call anything. */
static void on_trap(int signal __attribute__((unused)), siginfo_t *info __attribute__((unused)),
                    void *context)
{
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    void *frames[UNWIND_MAX_DEPTH];
    int count = backtrace(frames, UNWIND_MAX_DEPTH);

    take_snapshot(registers);
    snapshot.depth = 0;
    for (int i = 0; i < count; i++) {
        if (snapshot.depth)
            snapshot.expected[snapshot.depth++] = (uintptr_t)frames[i] - 1;
        else if ((greg_t)frames[i] == registers[REG_RIP])
            snapshot.expected[snapshot.depth++] = (uintptr_t)frames[i];
    }
    if (on_snapshot)
        on_snapshot();
}

/* Like a system call's wrapper, it saves no register. */
__attribute__((naked)) static void trap(void)
{
    __asm__("int3; ret");
}

static void do_nothing(void)
{
}

static case_function *load_case(const char *build, const char *name)
{
    char *path = memory_format(SUBJECTS "/%s.so", build);
    void *library = dlopen(path, RTLD_LAZY);

    free(path);
    assert_non_null(library);
    assert_true(space_read_proc(space));
    return (case_function *)memory_check(dlsym(library, name));
}

static void unwind_with(uint32_t known)
{
    struct stack_copy copy = snapshot.copy;

    copy.known = known;
    for (unsigned i = 0; i < UNWIND_REGISTER_COUNT; i++) {
        if (!(known & 1u << i))
            copy.registers[i] = 0;
    }
    unwind(space, &copy, &result);
}

static bool is_prefix(void)
{
    return result.depth <= snapshot.depth &&
           memcmp(result.addresses, snapshot.expected, result.depth * sizeof(uint64_t)) == 0;
}

static bool is_whole(void)
{
    return is_prefix() && result.depth == snapshot.depth && result.reached_root;
}

static void check_every_case(uint32_t known)
{
    for (size_t build = 0; build < COUNT_OF(builds); build++) {
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            load_case(builds[build], cases[i])(trap);
            unwind_with(known);
            if (!is_whole())
                fail_msg("%s in %s: %zu frames of %zu", cases[i], builds[build], result.depth,
                         snapshot.depth);
        }
    }
}

TEST(a_running_thread_unwinds_to_its_root)
{
    check_every_case(ALL_REGISTERS);
}

TEST(a_blocked_thread_unwinds_from_rsp_and_rip_alone)
{
    check_every_case(BLOCKED_REGISTERS);
}

/* Linkers differ in where they put the table's index. */
TEST(only_the_needed_entries_of_a_large_table_are_read)
{
    const char *const crowded[] = {"frames_by_gold", "frames_by_ld"};

    for (size_t i = 0; i < COUNT_OF(crowded); i++) {
        load_case(crowded[i], "case_fixed")(trap);

        size_t before = mallinfo2().uordblks;

        unwind_with(ALL_REGISTERS);
        assert_true(is_whole());
        assert_true(mallinfo2().uordblks < before + (512 << 10));
    }
}

/* As Chromium is built. GCC's unwinder stops there, so the running thread is the judge. */
TEST(a_blocked_thread_unwinds_through_code_with_only_frame_pointers)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        load_case("frames_only_fp", cases[i])(trap);
        unwind_with(ALL_REGISTERS);
        memcpy(snapshot.expected, result.addresses, sizeof(snapshot.expected));
        snapshot.depth = result.depth;
        unwind_with(BLOCKED_REGISTERS);
        if (strstr(cases[i], "alloca") || strstr(cases[i], "aligned") ? !is_prefix() : !is_whole())
            fail_msg("%s: %zu frames of %zu", cases[i], result.depth, snapshot.depth);
    }
}

static size_t steps;
static size_t wrong_steps;

static void check_step(void)
{
    unwind_with(ALL_REGISTERS);
    steps++;
    wrong_steps += !is_whole();
}

__attribute__((naked)) static void set_flags(__attribute__((unused)) uint64_t flags)
{
    __asm__("push %rdi; .cfi_adjust_cfa_offset 8; popf; .cfi_adjust_cfa_offset -8; ret");
}

static void single_step(case_function *function, void (*check)(void))
{
    steps = 0;
    wrong_steps = 0;
    on_snapshot = check;
    set_flags(TRAP_FLAG);
    function(do_nothing);
    set_flags(0);
    on_snapshot = NULL;
}

/* Prologues, epilogues, PLT stubs, lazy binding and the vdso. */
TEST(every_instruction_unwinds)
{
    static const char *const stepped[] = {"case_library_calls", "case_stack_arguments",
                                          "case_aligned"};

    for (size_t build = 0; build < COUNT_OF(builds); build++) {
        for (size_t i = 0; i < COUNT_OF(stepped); i++) {
            single_step(load_case(builds[build], stepped[i]), check_step);
            assert_true(steps > 20);
            if (wrong_steps)
                fail_msg("%s in %s: %zu steps of %zu", stepped[i], builds[build], wrong_steps,
                         steps);
        }
    }
}

static uint64_t outer_frame;
static size_t stub_steps;

static void check_root(void)
{
    const struct region *region = space_find(space, snapshot.copy.registers[UNWIND_RIP]);
    struct image_bytes plt;

    unwind_with(ALL_REGISTERS);
    stub_steps += image_section(region->image, ".plt", &plt) &&
                  result.addresses[0] - region->bias - plt.address < plt.size;
    wrong_steps += !result.reached_root || result.addresses[result.depth - 1] != outer_frame;
}

TEST(code_with_only_debug_frame_and_a_bare_plt_unwinds)
{
    case_function *function = load_case("frames_no_tables", "case_library_calls");

    trap();
    outer_frame = snapshot.expected[snapshot.depth - 1];
    single_step(function, check_root);
    assert_true(stub_steps >= 10);
    assert_int_equal(wrong_steps, 0);
}

static void on_user_signal(int signal __attribute__((unused)))
{
    trap();
    __asm__ volatile("");
}

static void raise_user_signal(void)
{
    raise(SIGUSR1);
}

TEST(a_signal_handler_unwinds_into_what_it_interrupted)
{
    size_t exact = 0;

    signal(SIGUSR1, on_user_signal);
    load_case("frames_o0", "case_fixed")(raise_user_signal);
    unwind_with(BLOCKED_REGISTERS);
    assert_true(result.reached_root);
    assert_int_equal(result.depth, snapshot.depth);
    for (size_t i = 0; i < result.depth; i++) {
        assert_in_range(result.addresses[i] - snapshot.expected[i], 0, 1);
        exact += result.addresses[i] - snapshot.expected[i];
    }
    /* Neither the trampoline nor the interrupted frame is inside a call. */
    assert_int_equal(exact, 2);
}

static void *run_in_thread(void *function)
{
    find_stack_top();
    ((case_function *)function)(trap);
    return NULL;
}

TEST(a_second_thread_has_a_root)
{
    pthread_t thread;

    pthread_create(&thread, NULL, run_in_thread, (void *)load_case("frames_o2_fp", "case_fixed"));
    pthread_join(thread, NULL);
    find_stack_top();
    unwind_with(BLOCKED_REGISTERS);
    assert_true(is_whole());
}

TEST(generated_code_unwinds_by_its_frame_pointer)
{
    /* push %rbp; mov %rsp,%rbp; sub $32,%rsp; call *%rdi; leave; ret */
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0x83,
                                   0xec, 0x20, 0xff, 0xd7, 0xc9, 0xc3};
    uint8_t *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memcpy(page, code, sizeof(code));
    assert_true(space_read_proc(space));
    trap();

    size_t depth = snapshot.depth;

    ((case_function *)(void *)page)(trap);
    unwind_with(ALL_REGISTERS);
    assert_true(result.reached_root);
    assert_int_equal(result.depth, depth + 1);
    assert_int_equal(result.addresses[1], (uintptr_t)page + 9);

    snapshot.copy.registers[UNWIND_RBP] -= 3;
    unwind_with(ALL_REGISTERS);
    assert_false(result.reached_root);
    assert_int_equal(result.depth, 2);
    munmap(page, sizeof(code));
}

TEST(a_short_copy_gives_the_true_frames_and_no_root)
{
    static const char *const cut[] = {"case_recursion", "case_fixed", "case_stack_arguments"};

    for (size_t i = 0; i < COUNT_OF(cut); i++) {
        load_case("frames_o0", cut[i])(trap);

        size_t whole = snapshot.copy.size;

        for (snapshot.copy.size = 0; snapshot.copy.size <= whole; snapshot.copy.size += 4) {
            unwind_with(snapshot.copy.size % 8 ? ALL_REGISTERS : BLOCKED_REGISTERS);
            assert_true(is_prefix());
            assert_int_equal(result.reached_root, result.depth == snapshot.depth);
        }
    }
}

static uint64_t random_word(uint64_t *seed, const struct snapshot *real)
{
    const struct region *region = space_region(space, random_below(seed, 8));

    switch (random_below(seed, 4)) {
    case 0:
        return real->expected[random_below(seed, real->depth)] + 1;
    case 1:
        return real->copy.registers[UNWIND_RSP] + 8 * (uint64_t)random_below(seed, 256);
    case 2:
        return region->mapping.start +
               random_below(seed, region->mapping.end - region->mapping.start);
    default:
        return random_next(seed);
    }
}

TEST(garbage_gives_only_addresses_of_code)
{
    uint64_t seed = 1;

    load_case("frames_o0", "case_alloca_over_old_frames")(trap);
    for (int round = 0; round < 2000; round++) {
        size_t count = random_below(&seed, 256);
        uint64_t *words = memory_new(count, sizeof(*words));
        struct stack_copy copy = {.known = round % 2 ? ALL_REGISTERS : BLOCKED_REGISTERS,
                                  .bytes = (const uint8_t *)words,
                                  .size = count * sizeof(*words)};

        for (size_t i = 0; i < count; i++)
            words[i] = random_word(&seed, &snapshot);
        for (size_t i = 0; i < UNWIND_REGISTER_COUNT; i++)
            copy.registers[i] = random_word(&seed, &snapshot);
        if (round % 8)
            copy.registers[UNWIND_RSP] = snapshot.copy.registers[UNWIND_RSP];
        unwind(space, &copy, &result);
        assert_in_range(result.depth, 1, count + 2);
        assert_int_equal(result.addresses[0], copy.registers[UNWIND_RIP]);
        for (size_t i = 1; i < result.depth; i++)
            assert_non_null(space_find(space, result.addresses[i]));
        free(words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_blocked_thread_unwinds_through_code_with_only_frame_pointers),
        cmocka_unit_test(every_instruction_unwinds), /* first, while binding is still to come */
        cmocka_unit_test(a_running_thread_unwinds_to_its_root),
        cmocka_unit_test(a_blocked_thread_unwinds_from_rsp_and_rip_alone),
        cmocka_unit_test(code_with_only_debug_frame_and_a_bare_plt_unwinds),
        cmocka_unit_test(a_signal_handler_unwinds_into_what_it_interrupted),
        cmocka_unit_test(a_second_thread_has_a_root),
        cmocka_unit_test(only_the_needed_entries_of_a_large_table_are_read),
        cmocka_unit_test(generated_code_unwinds_by_its_frame_pointer),
        cmocka_unit_test(a_short_copy_gives_the_true_frames_and_no_root),
        cmocka_unit_test(garbage_gives_only_addresses_of_code),
    };
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};

    sigaction(SIGTRAP, &action, NULL);
    find_stack_top();
    trap(); /* backtrace() loads a library on its first call */
    cache = image_cache_create();
    space = space_create(cache, getpid());

    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    space_destroy(space);
    image_cache_destroy(cache);
    return failures;
}
