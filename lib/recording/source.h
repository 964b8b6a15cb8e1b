/* The state that the parts of the recording reader share: the file's bytes, and how the writer's
 * ids translate into the catalog's. */
#pragma once

#include "lib/base/file_view.h"
#include "lib/recording/chunk.h"
#include "lib/recording/recording.h"
#include "recording.pb-c.h"

struct located_chunk {
    struct chunk_header header;
    size_t offset;
};

typedef VEC(struct located_chunk) chunk_list;

struct recording_source {
    const uint8_t *bytes;
    size_t size;
    struct file_view view; /* of a regular file */
    byte_vec owned;        /* the bytes of a pipe */
    bool has_ended;        /* so nobody is writing to it */
    bool has_changed;      /* a chunk that was listed is no longer there; any thread may set it */

    struct stat status;
    chunk_list chunks; /* all that are undamaged, in the order written */
    chunk_list event_chunks;
    u64_vec wait_chunks; /* their offsets */
    bool reported_unreadable;

    /* From (segment, id) for frames and stacks, and from (0, id) for the rest. */
    struct map strings;
    struct map libraries;
    struct map frames;
    struct map stacks;
    struct map processes;
    struct map threads;
};

/* Maps a file, or reads a pipe, and checks its header. */
bool source_open(struct recording_source *source, const char *path, struct error *error);
bool source_check_header(const struct recording_source *source, const char *name,
                         struct error *error);
void source_close(struct recording_source *source);

/* The undamaged chunks in the order that they were written. */
chunk_list source_list_chunks(const struct recording_source *source);

/* Fails if the chunks unpack to far more than those of any real recording of this size. */
bool source_check_expansion(const struct recording_source *source, const chunk_list *chunks,
                            const char *name, struct error *error);

/* Lets go of pages that have been read, so that a long file does not stay resident. */
void source_release(const struct recording_source *source, size_t start, size_t end);

/* As chunk_unpack(). */
void *source_unpack(struct recording_source *source, size_t offset,
                    const ProtobufCMessageDescriptor *descriptor);

/* Adds a Catalog message to the recording's catalog. False if its columns disagree. */
bool catalog_read(struct recording *recording, uint32_t segment, const Rec__Catalog *message);

/* The same for a Symbols message and the late symbols. */
bool late_symbols_read(struct recording *recording, const Rec__Symbols *message);

/* Keeps a Summary message, if it is of the chunks of events that came before it. */
void summary_read(struct recording *recording, const Rec__Summary *message);

/* Of the events in the last chunk, as a file that was cut does not say where it ends; or 0. */
int64_t last_event_time(struct recording *recording);

/* The catalog's id for one of the writer's, or 0. */
static inline uint32_t source_id(const struct map *ids, uint32_t segment, uint64_t written)
{
    return written ? (uint32_t)map_get(ids, segment, written) : 0;
}

/* Keeps a stored time within TIME_LIMIT, unless it is unknown. */
static inline int64_t source_time(int64_t time)
{
    return time == TIME_UNKNOWN ? time : time_clamp(time);
}
