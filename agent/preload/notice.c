#include "agent/preload/tap.h"

enum {
    NOTICE_SIZE = 200
};

static size_t append(char *notice, size_t size, const char *text)
{
    size_t added = strnlen(text, NOTICE_SIZE - size);

    memcpy(notice + size, text, added);
    return size + added;
}

TAP_RARE void tap_notice(const char *subject, const char *text, uint64_t count)
{
    char notice[NOTICE_SIZE];
    size_t size = append(notice, 0, subject);

    size = append(notice, size, ": ");
    size = append(notice, size, text);
    ipcprof_agent_emit(&(struct event){
        .kind = EVENT_NOTICE,
        .name = ipcprof_agent_intern(notice, size),
        .id = count,
    });
}
