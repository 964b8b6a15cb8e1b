#include "ipdl-hooks/tap/hooks.h"

#include "agent/preload/tap.h"
#include "ipdl-hooks/common/events.h"
#include "ipdl-hooks/tap/name_table.h"

static bool hooks_active;

void ipdl_hooks_set_active(bool active)
{
    __atomic_store_n(&hooks_active, active, __ATOMIC_RELAXED);
}

bool ipdl_hooks_active(void)
{
    return __atomic_load_n(&hooks_active, __ATOMIC_RELAXED);
}

static struct event event_of(enum event_kind kind, const struct ipdl_message *message)
{
    bool opens_window = kind == EVENT_CALL_BEGIN || kind == EVENT_HANDLE_BEGIN;

    return (struct event){
        .kind = (uint8_t)kind,
        .framework = FRAMEWORK_IPDL,
        .channel = message->channel,
        .id = (uint64_t)message->seqno,
        .aux[IPDL_AUX_HEADER] = ipdl_header_word(message->type, message->flags),
        .name = opens_window && !message->name ? name_table_find(message->type) : message->name,
        .bytes = message->bytes,
    };
}

static void emit(enum event_kind kind, const struct ipdl_message *message)
{
    struct event event = event_of(kind, message);

    tap_emit(&event);
}

void ipdl_hook_send(const struct ipdl_message *message, uintptr_t site)
{
    enum event_kind sync_kind = message->flags & IPDL_REPLY ? EVENT_REPLY : EVENT_CALL_BEGIN;
    struct event event = event_of(message->flags & IPDL_SYNC ? sync_kind : EVENT_SEND, message);

    if (site) {
        event.aux[0] = site;
        event.flags = EVENT_HAS_SITE;
    }
    tap_emit(&event);
}

void ipdl_hook_call_end(const struct ipdl_message *request, bool got_reply)
{
    struct event event = event_of(EVENT_CALL_END, request);

    event.status = got_reply ? 0 : IPDL_CALL_FAILED;
    tap_emit(&event);
}

void ipdl_hook_arrive(const struct ipdl_message *message)
{
    emit(EVENT_ARRIVE, message);
}

void ipdl_hook_handle_begin(const struct ipdl_message *message)
{
    emit(EVENT_HANDLE_BEGIN, message);
}

void ipdl_hook_handle_end(const struct ipdl_message *message)
{
    emit(EVENT_HANDLE_END, message);
}
