#include "ipdl-hooks/tap/library.h"

#include <elf.h>

#include "ipdl-hooks/common/events.h"

enum {
    /* The first answer waits for the collector to read all of libxul, perhaps from a slow disk. */
    TIMEOUT_MS = 10000
};

ssize_t library_ask(struct ipdl_request request, void *answer, size_t capacity)
{
    return ipcprof_agent_request(&(struct agent_request){
        .topic = FRAMEWORK_IPDL,
        .payload = &request,
        .size = sizeof(request),
        .fd = -1,
        .answer = answer,
        .answer_capacity = capacity,
        .timeout_ms = TIMEOUT_MS,
    });
}

size_t library_bytes_at(const struct tap_library *library, uint64_t address, uint32_t flags)
{
    const Elf64_Phdr *headers = library->headers;

    for (size_t i = 0; i < library->header_count; i++) {
        uint64_t offset = address - headers[i].p_vaddr;

        if (headers[i].p_type == PT_LOAD && (headers[i].p_flags & flags) == flags &&
            offset < headers[i].p_filesz)
            return headers[i].p_filesz - offset;
    }
    return 0;
}
