#include "agent/soft/rseq.h"

#include <sys/rseq.h>

enum {
    MAX_SEQUENCE_SIZE = 1 << 16,
    LOWEST_MAPPING = 1 << 16,
};

static bool is_within(const struct area *area, uint64_t address)
{
    return address >= area->start && address < area->end;
}

/* Aligned, so that it lies in one page. */
static bool is_object(uint64_t address, size_t size)
{
    return address >= LOWEST_MAPPING && address % size == 0 && code_map_is_readable(address);
}

bool rseq_is_announced(const struct instruction *instruction, const struct area *area)
{
    uint64_t address = instruction->pointer;

    if (instruction->pointer_is_indirect)
        address = is_object(address, sizeof(uint64_t)) ? *(const uint64_t *)address : 0;
    /* A descriptor is static data, which keeps the look away from memory that may come and go. */
    if (address - area->object.start >= area->object.end - area->object.start ||
        !is_object(address, sizeof(struct rseq_cs)))
        return false;

    const struct rseq_cs *descriptor = (const struct rseq_cs *)address;

    return descriptor->version == 0 && descriptor->post_commit_offset < MAX_SEQUENCE_SIZE &&
           descriptor->post_commit_offset && is_within(area, descriptor->start_ip) &&
           is_within(area, descriptor->abort_ip);
}

static struct sequence read_sequence(uint64_t address)
{
    const struct rseq_cs *descriptor = (const struct rseq_cs *)address;

    if (!is_object(address, sizeof(*descriptor)))
        return (struct sequence){0};
    return (struct sequence){address, descriptor->start_ip, descriptor->post_commit_offset,
                             descriptor->abort_ip};
}

bool rseq_learn(struct sequences *sequences)
{
    const volatile struct rseq *area =
        (const struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    uint64_t armed = __rseq_size ? area->rseq_cs : 0;

    if (!armed || sequences->count == MAX_SEQUENCES)
        return false;
    for (unsigned i = 0; i < sequences->count; i++) {
        if (sequences->known[i].descriptor == armed)
            return false;
    }
    sequences->known[sequences->count++] = read_sequence(armed);
    return true;
}

uint64_t rseq_restart(const struct sequences *sequences, uint64_t address)
{
    for (unsigned i = 0; i < sequences->count; i++) {
        const struct sequence *known = &sequences->known[i];

        if (address - known->start >= known->size)
            continue;

        /* Its library may have been replaced. */
        struct sequence now = read_sequence(known->descriptor);

        if (now.start == known->start && now.size == known->size && now.abort == known->abort)
            return known->abort;
    }
    return address;
}
