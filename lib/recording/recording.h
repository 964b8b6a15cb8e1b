/* Reads a recording. Opening loads all but the events and the traces, which are streamed. A file
 * that is cut, damaged or partly overwritten opens with what is whole, and its caveats say what is
 * missing. Every id that comes out of here is valid in the catalog. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <sys/stat.h>

#include "lib/base/error.h"
#include "lib/recording/catalog.h"
#include "lib/recording/late_symbols.h"
#include "lib/recording/records.h"
#include "lib/recording/summary.h"
#include "lib/recording/wait_event.h"
#include "markers/event.h"

/* A chunk of a kind from CHUNK_FIRST_TRACE on. */
struct recording_chunk {
    uint64_t offset;
    uint32_t segment;
    uint32_t kind;
};

struct recording {
    struct recording_info info;
    struct catalog catalog;
    int64_t end;
    bool complete;          /* it lasted as long as its program, and is not cut or damaged */
    uint64_t event_count;   /* that the stream will give */
    uint64_t emitted_count; /* those of them that programs emitted, counted as they are linked */

    VEC(struct sample) samples; /* these two in the order written, which is by time in a thread */
    VEC(struct state_change) switches; /* until a model takes them */
    VEC(struct stored_caveat) caveats;
    VEC(struct recording_chunk) chunks; /* in the order written */
    struct late_symbols symbols;        /* those that the file holds have been applied */
    struct recording_summary summary;

    struct recording_source *source;
};

/* Fails if the file cannot be read, is no recording, is of a later format, or would unpack to
 * far more than a real one. */
struct recording *recording_open(const char *path, struct error *error);

/* The same from memory, which must outlive the recording. `name` is for errors. */
struct recording *recording_open_bytes(const void *bytes, size_t size, const char *name,
                                       struct error *error);
void recording_close(struct recording *recording);

/* Of its file as it was opened; zeros if it has none. */
const struct stat *recording_status(const struct recording *recording);

/* Whether its samples, switches and wait events are few beside its events. */
bool recording_is_mostly_events(const struct recording *recording);

/* Where its chunks are. With these bytes the same file can be opened again in a moment, with its
 * catalog but with no samples or switches, for a reader that has the rest already. */
const void *recording_outline(const struct recording *recording, size_t *size);
struct recording *recording_open_outline(const char *path, const void *outline, size_t size);

/* Unpacks one of `chunks`, or returns NULL if it holds no such message. Release the result with
 * protobuf_c_message_free_unpacked(message, NULL). Threads may call this at the same time. */
ProtobufCMessage *recording_read_chunk(const struct recording *recording,
                                       const struct recording_chunk *chunk,
                                       const ProtobufCMessageDescriptor *descriptor);

/* Whether a read has found the file cut or overwritten since it was opened. */
bool recording_has_changed(const struct recording *recording);

/* The catalog's id for a thread that such a chunk names by the writer's id, or 0. */
uint32_t recording_thread(const struct recording *recording, uint32_t written_id);

/* Gives every wait event, in the order written. Those of a chunk that makes no sense are left out.
 */
void recording_each_wait_event(const struct recording *recording,
                               void (*visit)(void *context, const struct wait_event *),
                               void *context);

/* All the events in the order of time, in memory that does not grow with their number. */
struct event_stream;

struct event_stream *event_stream_open(struct recording *recording);

/* The same for some of the chunks of events, counted in the order written. */
struct event_stream *event_stream_open_chunks(struct recording *recording, size_t first,
                                              size_t end);

/* NULL at the end. The event lasts until the next call. */
const struct event *event_stream_next(struct event_stream *stream);

/* Events that turned out to be unreadable become a caveat here, and the recording incomplete. */
void event_stream_close(struct event_stream *stream);
