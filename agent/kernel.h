/* System calls made directly. Unlike libc's wrappers, they leave errno alone, are no cancellation
 * points, and pass no interposer: neither ours nor the host's. A failure is a negated errno. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>

static inline long kernel_call6(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    long result;

    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "0"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return result;
}

#define KERNEL_PAD(number, a, b, c, d, e, f, ...) \
    kernel_call6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define kernel_call(...) KERNEL_PAD(__VA_ARGS__, 0, 0, 0, 0, 0, 0)

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* Keeps handlers out of a rare step that could not be entered twice, and returns the mask to put
 * back. Signals that the thread itself causes stay open: a sandbox emulates calls through SIGSYS.
 */
static inline uint64_t signals_block(void)
{
    uint64_t blocked = ~(SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) |
                         SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP));
    uint64_t before = 0;

    kernel_call(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &before, sizeof(blocked));
    return before;
}

static inline void signals_restore(uint64_t mask)
{
    kernel_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof(mask));
}
