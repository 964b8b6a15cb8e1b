#include "agent/soft/pattern.h"

#include <stddef.h>

enum verdict {
    MISMATCH,
    MATCH,
    UNSURE,
};

static unsigned char take_literal(const char **at, const char *end)
{
    if (**at == '\\' && *at + 1 < end)
        ++*at;
    return (unsigned char)*(*at)++;
}

/* `*at` is just past the opening bracket, and moves past the closing one. */
static enum verdict match_set(const char **at, const char *end, unsigned char character)
{
    bool negated = *at < end && (**at == '!' || **at == '^');
    bool found = false;

    *at += negated;
    for (const char *first = *at; *at < end;) {
        if (**at == ']' && *at != first) {
            ++*at;
            return found != negated ? MATCH : MISMATCH;
        }
        if (**at == '[')
            break;

        unsigned char low = take_literal(at, end);
        unsigned char high = low;

        if (*at + 1 < end && **at == '-' && (*at)[1] != ']') {
            ++*at;
            if (**at == '[')
                break;
            high = take_literal(at, end);
        }
        found |= low <= character && character <= high;
    }
    return UNSURE;
}

static enum verdict match_one(const char **at, const char *end, unsigned char character)
{
    if (*at == end)
        return MISMATCH;
    if (**at == '?' || **at == '[')
        return *(*at)++ == '?' ? MATCH : match_set(at, end, character);
    return take_literal(at, end) == character ? MATCH : MISMATCH;
}

static bool is_same(const char *a, const char *a_end, const char *b, const char *b_end)
{
    while (a < a_end && b < b_end && *a == *b) {
        a++;
        b++;
    }
    return a == a_end && b == b_end;
}

bool pattern_may_match(const char *pattern, const char *pattern_end, const char *name,
                       const char *name_end)
{
    const char *after_star = NULL;
    const char *star_took_until = NULL;

    if (is_same(pattern, pattern_end, name, name_end))
        return true;
    for (;;) {
        if (pattern < pattern_end && *pattern == '*') {
            after_star = ++pattern;
            star_took_until = name;
            continue;
        }
        if (name == name_end)
            return pattern == pattern_end;

        enum verdict verdict = match_one(&pattern, pattern_end, (unsigned char)*name++);

        if (verdict == UNSURE)
            return true;
        if (verdict == MISMATCH && !after_star)
            return false;
        if (verdict == MISMATCH) {
            pattern = after_star;
            name = ++star_took_until;
        }
    }
}
