/* The markers of ipcprof.h. Each tests the switch again, for callers that bypass the header. */
#include "agent/ring.h"

static inline __attribute__((always_inline)) void emit(struct event event)
{
    if (*ipcprof_switch && __builtin_expect(!ring_write_quickly(&event), 0)) {
        /* A copy, so that the usual path can keep the event in registers. */
        struct event copy = event;

        ring_write_slowly(&copy);
    }
}

#define EMIT(event_kind, ...) emit((struct event){.kind = event_kind, __VA_ARGS__})

void ipcprof_send(uint64_t channel, uint64_t id, ipcprof_name name, uint32_t bytes)
{
    EMIT(EVENT_SEND, .channel = channel, .id = id, .name = name, .bytes = bytes);
}

void ipcprof_call_begin(uint64_t channel, uint64_t id, ipcprof_name name, uint32_t bytes)
{
    EMIT(EVENT_CALL_BEGIN, .channel = channel, .id = id, .name = name, .bytes = bytes,
         .flags = EVENT_HAS_SITE, .aux = {(uintptr_t)__builtin_return_address(0)});
}

void ipcprof_call_end(uint64_t channel, uint64_t id, int status)
{
    EMIT(EVENT_CALL_END, .channel = channel, .id = id, .status = status);
}

void ipcprof_transfer_begin(uint64_t channel, uint64_t id)
{
    EMIT(EVENT_TRANSFER_BEGIN, .channel = channel, .id = id);
}

void ipcprof_transfer_end(uint64_t channel, uint64_t id)
{
    EMIT(EVENT_TRANSFER_END, .channel = channel, .id = id);
}

void ipcprof_arrive(uint64_t channel, uint64_t id)
{
    EMIT(EVENT_ARRIVE, .channel = channel, .id = id);
}

void ipcprof_handle_begin(uint64_t channel, uint64_t id, ipcprof_name name)
{
    EMIT(EVENT_HANDLE_BEGIN, .channel = channel, .id = id, .name = name);
}

void ipcprof_reply(uint64_t channel, uint64_t id, uint32_t bytes, int status)
{
    EMIT(EVENT_REPLY, .channel = channel, .id = id, .bytes = bytes, .status = status);
}

void ipcprof_handle_end(uint64_t channel, uint64_t id)
{
    EMIT(EVENT_HANDLE_END, .channel = channel, .id = id);
}

void ipcprof_window_begin(ipcprof_name name)
{
    EMIT(EVENT_WINDOW_BEGIN, .name = name);
}

void ipcprof_window_end(void)
{
    EMIT(EVENT_WINDOW_END);
}

void ipcprof_mark(ipcprof_name name)
{
    EMIT(EVENT_MARK, .name = name);
}

void ipcprof_span_begin(ipcprof_name name)
{
    EMIT(EVENT_SPAN_BEGIN, .name = name);
}

void ipcprof_span_end(void)
{
    EMIT(EVENT_SPAN_END);
}

void ipcprof_counter(ipcprof_name name, int64_t value)
{
    EMIT(EVENT_COUNTER, .name = name, .id = (uint64_t)value);
}

/* A name is given once, so it is written during a pause too. */
static void give_name(enum event_kind kind, const char *text)
{
    if (ipcprof_agent_active())
        ipcprof_agent_emit(&(struct event){.kind = (uint8_t)kind, .name = ipcprof_intern(text)});
}

void ipcprof_thread_name(const char *text)
{
    give_name(EVENT_THREAD_NAME, text);
}

void ipcprof_process_name(const char *text)
{
    give_name(EVENT_PROCESS_NAME, text);
}

ipcprof_cause ipcprof_cause_save(void)
{
    if (!*ipcprof_switch)
        return 0;

    /* Unique with no shared counter: the time, and an address that only this thread has. */
    ipcprof_cause token = (uint64_t)ipcprof_agent_now() ^ (uintptr_t)&agent_thread << 20;

    EMIT(EVENT_CAUSE_SAVE, .id = token);
    return token;
}

void ipcprof_cause_begin(ipcprof_cause cause)
{
    EMIT(EVENT_CAUSE_BEGIN, .id = cause);
}

void ipcprof_cause_end(void)
{
    EMIT(EVENT_CAUSE_END);
}
