/* Reads the markers that tell of IPC. */
#include "ipdl-hooks/import/profile.h"

enum marker_phase {
    MARKER_INSTANT,
    MARKER_INTERVAL,
    MARKER_START,
    MARKER_END,
};

#define REQUEST_INFIX "::Msg_"
#define REPLY_INFIX "::Reply_"

/* The oldest profiles have endpoints only, and no phase. */
static enum moment moment_of(const struct node *payload)
{
    const struct node *phase = node_member(payload, KEY_phase);
    bool sending = node_is(node_member(payload, KEY_direction), "sending");

    if (!sending && !node_is(node_member(payload, KEY_direction), "receiving"))
        return MOMENT_COUNT;
    if (node_is(phase, "endpoint") || node_is(phase, ""))
        return sending ? MOMENT_SEND : MOMENT_RECEIVE;
    if (node_is(phase, "transferEnd"))
        return sending ? MOMENT_TRANSFER_END : MOMENT_ARRIVE;
    return sending && node_is(phase, "transferStart") ? MOMENT_TRANSFER_START : MOMENT_COUNT;
}

/* Returns whether it is a reply's name. */
static bool read_name(struct catalog *catalog, const char *name, struct sighting *sighting)
{
    const char *reply = strstr(name, REPLY_INFIX);
    const char *infix = reply ? reply : strstr(name, REQUEST_INFIX);

    sighting->name = catalog_string(catalog, name);
    sighting->stem = infix ? catalog_string(catalog, strchr(infix, '_') + 1) : sighting->name;
    if (infix)
        sighting->protocol = strtab_intern_bytes(&catalog->strings, name, (size_t)(infix - name));
    return reply;
}

static bool read_sighting(struct profile *profile, const struct thread_source *thread,
                          const struct node *payload, const struct node *row_time)
{
    uint32_t process = profile->catalog.threads.items[thread->id].process;
    int32_t own_pid = profile->catalog.processes.items[process].pid;
    int32_t other_pid = (int32_t)node_integer(node_member(payload, KEY_otherPid), 0);
    const char *name = node_text(node_member(payload, KEY_messageType));
    const struct node *sync = node_member(payload, KEY_sync);
    enum moment moment = moment_of(payload);
    struct sighting sighting = {
        .seqno = node_integer(node_member(payload, KEY_messageSeqno), INT64_MIN),
        .sync = sync && sync->type == NODE_BOOL && sync->truth,
    };

    if (moment == MOMENT_COUNT || !name[0] || sighting.seqno == INT64_MIN ||
        !(thread_source_time(thread, node_member(payload, KEY_startTime), &sighting.time) ||
          thread_source_time(thread, row_time, &sighting.time)))
        return false;

    bool is_reply = read_name(&profile->catalog, name, &sighting);
    bool at_requester = (moment < MOMENT_ARRIVE) != is_reply;
    /* The markers of a thread that was not profiled are kept with the main thread's. */
    int64_t tid = node_integer(node_member(payload, KEY_threadId), 0);

    sighting.requester = at_requester ? own_pid : other_pid;
    sighting.responder = at_requester ? other_pid : own_pid;
    sighting.slot = (uint8_t)(moment + (is_reply ? MOMENT_COUNT : 0));
    sighting.thread = tid ? profile_thread(profile, process, tid) : thread->id;
    vec_push(&profile->sightings, sighting);
    return true;
}

/* `open` holds the spans that have started and not ended, innermost last. */
static void read_span(struct profile *profile, const struct thread_source *thread,
                      const struct rows *rows, u64_vec *open)
{
    int64_t phase = node_integer(rows_cell(rows, KEY_phase), MARKER_INSTANT);
    const char *name = thread_source_string(thread, rows_cell(rows, KEY_name));

    if (phase < MARKER_INTERVAL || phase > MARKER_END || !strstr(name, REQUEST_INFIX))
        return;

    struct call_span span = {.process = profile->catalog.threads.items[thread->id].process,
                             .name = catalog_string(&profile->catalog, name),
                             .thread = thread->id,
                             .end = INT64_MAX};

    if (phase != MARKER_START &&
        !thread_source_time(thread, rows_cell(rows, KEY_endTime), &span.end))
        return;
    if (phase == MARKER_END) {
        if (open->count && profile->spans.items[*vec_last(open)].name == span.name)
            profile->spans.items[open->items[--open->count]].end = span.end;
    } else if (thread_source_time(thread, rows_cell(rows, KEY_startTime), &span.start)) {
        if (phase == MARKER_START)
            vec_push(open, profile->spans.count);
        vec_push(&profile->spans, span);
    }
}

void profile_read_markers(struct profile *profile, const struct thread_source *thread)
{
    struct rows rows = {.table = node_member(thread->node, KEY_markers)};
    u64_vec open = {0};

    while (rows_next(&rows)) {
        const struct node *payload = rows_cell(&rows, KEY_data);

        if (!node_is(node_member(payload, KEY_type), "IPC"))
            read_span(profile, thread, &rows, &open);
        else if (!read_sighting(profile, thread, payload, rows_cell(&rows, KEY_startTime)))
            profile->unreadable_markers++;
    }
    vec_free(&open);
}
