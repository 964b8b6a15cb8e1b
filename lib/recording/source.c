#include "lib/recording/source.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/resident.h"

enum {
    PAGE = 4096,
    /* The kernel maps this much around each page that is touched. */
    FAULT_AROUND = 64 * 1024,
    READ_SIZE = 1 << 20,
    /* It may map far more, and so bring back pages that were let go. In a long file that adds up.
     */
    LONG_FILE = 16 << 20,

    ALWAYS_UNPACKED = 16 << 20,
    MAX_EXPANSION = 100,
    /* The trace of a tight loop packs far better than events do, and is not kept in memory. */
    TRACE_DISCOUNT = 16,
};

static bool has_magic(const uint8_t *bytes, size_t size)
{
    return size >= sizeof(struct file_header) &&
           memcmp(bytes, FILE_MAGIC, sizeof(current_file_header.magic)) == 0;
}

bool source_check_header(const struct recording_source *source, const char *name,
                         struct error *error)
{
    struct file_header header;

    if (!has_magic(source->bytes, source->size)) {
        return error_set(error,
                         "%s is not an ipcprof recording%s; 'ipcprof record' makes one, and "
                         "'ipcprof import' converts a perf.data file or a Firefox profile",
                         name, source->size ? "" : " (it is empty)");
    }
    memcpy(&header, source->bytes, sizeof(header));
    if (header.version < 1 || header.version > FORMAT_VERSION) {
        return error_set(error,
                         "%s is a recording of format %u, and this ipcprof reads formats 1 to %d; "
                         "open it with a newer ipcprof",
                         name, header.version, FORMAT_VERSION);
    }
    return true;
}

/* Stops early if it is no recording, as a device may never end. */
static bool read_stream(struct recording_source *source, int fd)
{
    byte_vec *owned = &source->owned;

    while (owned->count < sizeof(struct file_header) || has_magic(owned->items, owned->count)) {
        vec_reserve(owned, owned->count + READ_SIZE);

        ssize_t got = read(fd, owned->items + owned->count, READ_SIZE);

        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return false;
        owned->count += got > 0 ? (size_t)got : 0;
    }
    source->bytes = owned->items;
    source->size = owned->count;
    return true;
}

static bool load(struct recording_source *source, int fd)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return false;
    if (!S_ISREG(status.st_mode) || !status.st_size)
        return read_stream(source, fd);
    if (!file_view_map_to_read(&source->view, fd, (size_t)status.st_size))
        return false;
    source->bytes = source->view.bytes;
    source->size = source->view.size;
    source->status = status;
    if (source->view.size >= LONG_FILE)
        resident_adopt(source->view.bytes, source->view.size);
    return true;
}

bool source_open(struct recording_source *source, const char *path, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool loaded = fd >= 0 && load(source, fd);

    if (!loaded) {
        error_format(error, "cannot read %s: %m; %s", path,
                     errno == ENOENT ? "make one with 'ipcprof record -- COMMAND', or name another"
                     : errno == ENOMEM ? "raise 'ulimit -v'"
                                       : "name a recording that you can read");
    }
    if (fd >= 0)
        close(fd);
    return loaded && source_check_header(source, path, error);
}

void source_close(struct recording_source *source)
{
    if (source->view.size >= LONG_FILE)
        resident_disown(source->view.bytes);
    file_view_release(&source->view);
    vec_free(&source->owned);
    vec_free(&source->chunks);
    vec_free(&source->event_chunks);
    vec_free(&source->wait_chunks);
    map_free(&source->strings);
    map_free(&source->libraries);
    map_free(&source->frames);
    map_free(&source->stacks);
    map_free(&source->processes);
    map_free(&source->threads);
}

void source_release(const struct recording_source *source, size_t start, size_t end)
{
    start -= start % FAULT_AROUND;
    if (source->view.bytes)
        madvise((void *)(source->bytes + start), end - start, MADV_DONTNEED);
}

static int compare_chunks(const void *left, const void *right)
{
    const struct chunk_header *a = &((const struct located_chunk *)left)->header;
    const struct chunk_header *b = &((const struct located_chunk *)right)->header;

    return a->segment != b->segment ? COMPARE(a->segment, b->segment) : COMPARE(a->index, b->index);
}

chunk_list source_list_chunks(const struct recording_source *source)
{
    struct located_chunk chunk = {.offset = sizeof(struct file_header)};
    chunk_list chunks = {0};
    size_t released = 0;

    while (chunk_find(source->bytes, source->size, &chunk.offset, &chunk.header)) {
        vec_push(&chunks, chunk);
        chunk.offset += sizeof(chunk.header) + chunk.header.size;
        if (chunk.offset - released >= READ_SIZE) {
            source_release(source, released, chunk.offset);
            released = chunk.offset;
        }
    }
    vec_sort(&chunks, compare_chunks);
    return chunks;
}

bool source_check_expansion(const struct recording_source *source, const chunk_list *chunks,
                            const char *name, struct error *error)
{
    const char *allowed = getenv("IPCPROF_ALLOW_EXPANSION");
    uint64_t unpacked = 0;
    uint64_t weighted = 0;

    vec_each (chunk, chunks) {
        uint64_t size = MIN(chunk->header.unpacked_size, CHUNK_MAX_SIZE);

        unpacked += size;
        weighted += chunk->header.kind < CHUNK_FIRST_TRACE ? MIN(size, CHUNK_MAX_TABLE_SIZE)
                                                           : size / TRACE_DISCOUNT;
    }
    if (weighted <= ALWAYS_UNPACKED + MAX_EXPANSION * source->size ||
        (allowed && strcmp(allowed, "1") == 0))
        return true;
    return error_set(error,
                     "%s would unpack from %s to %s, far more than a real recording does; if you "
                     "trust it, set IPCPROF_ALLOW_EXPANSION=1",
                     name, units_size(source->size).text, units_size(unpacked).text);
}

void *source_unpack(struct recording_source *source, size_t offset,
                    const ProtobufCMessageDescriptor *descriptor)
{
    const uint8_t *chunk = source->bytes + offset;
    struct chunk_header header = chunk_header_of(chunk);

    /* Checked again if a flight recorder may have overwritten it since it was listed. */
    void *message = source->has_ended || chunk_check(chunk, source->size - offset, &header)
                        ? chunk_unpack(chunk, source->size - offset, descriptor)
                        : NULL;

    if (!message && !chunk_check(chunk, source->size - offset, &header)) {
        __atomic_store_n(&source->has_changed, true, __ATOMIC_RELAXED);
        return NULL;
    }
    if (header.size >= PAGE)
        source_release(source, offset, offset + sizeof(header) + header.size);
    return message;
}
