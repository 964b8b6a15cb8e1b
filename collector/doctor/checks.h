/* What this machine lets ipcprof do, why not the rest, and what would change that. Wherever it can,
 * a check tries the thing itself rather than trusting a setting. None changes anything. */
#pragma once

#include <stddef.h>

enum verdict {
    VERDICT_OK,
    VERDICT_LIMITED,
    VERDICT_UNAVAILABLE,
    VERDICT_BROKEN, /* it should work here, and does not */
};

struct check {
    const char *name;
    enum verdict verdict;
    char text[1024];
    char fix[256]; /* a command, or "" */
};

/* Fills in a result, and for check_fix() its remedy. */
void check_say(struct check *check, enum verdict verdict, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void check_fix(struct check *check, const char *format, ...) __attribute__((format(printf, 2, 3)));

struct check check_markers(void);
struct check check_sampling(void);
struct check check_blocked_stacks(void);
struct check check_locked_memory(void);
struct check check_clock(void);
struct check check_soft_tracing(void);

/* Where there is Intel PT, it traces a function whose path is known, and decodes that. */
struct check check_pt(void);
