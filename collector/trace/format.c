#include "collector/trace/format.h"

static const struct {
    const char *name;
    const char *text;
} reasons[GAP_REASON_COUNT] = {
    [0] = {"unknown", "no trace, for a reason that this version does not know"},
    [GAP_LATE] = {"late", "the window began before its thread's trace did"},
    [GAP_BUFFER_FULL] = {"buffer_full", "the trace buffer was full"},
    [GAP_NO_MEMORY] = {"no_memory", "no lockable memory was left for the thread"},
    [GAP_REFUSED] = {"refused", "the kernel refused to trace the thread"},
    [GAP_DROPPED] = {"dropped", "the collector could not keep up"},
    [GAP_UNTRACED] = {"untraced", "code ran untraced"},
    [GAP_OVERFLOW] = {"overflow", "the processor's buffer overflowed"},
    [GAP_MISSING_CODE] = {"missing_code", "the code is not in the recording"},
    [GAP_BAD_TRACE] = {"bad_trace", "the packets could not be decoded"},
    [GAP_DAMAGED] = {"damaged", "part of the trace is missing from the file"},
};

const char *trace_gap_text(enum trace_gap_reason reason)
{
    return reasons[reason < GAP_REASON_COUNT ? reason : 0].text;
}

const char *trace_gap_name(enum trace_gap_reason reason)
{
    return reasons[reason < GAP_REASON_COUNT ? reason : 0].name;
}
