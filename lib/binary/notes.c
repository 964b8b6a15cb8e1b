#include "lib/binary/notes.h"

#include <unistd.h>

#include "lib/base/file_view.h"
#include "lib/base/map.h"
#include "lib/base/output_file.h"
#include "lib/base/vec.h"

/* A file is this, and then entries, each padded to a whole word. */
struct header {
    uint64_t author;
    uint64_t checksum; /* of all that follows */
};

struct entry {
    uint64_t key;
    uint32_t topic;
    uint32_t size;
};

struct notes {
    char *path;
    uint64_t author;
    byte_vec file;
    struct map places; /* from a topic and a key to the offset of the entry */
    bool has_news;
};

static size_t room_for(size_t size)
{
    return sizeof(struct entry) +
           (size + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

static const struct entry *entry_at(const struct notes *notes, size_t offset)
{
    return (const void *)(notes->file.items + offset);
}

static struct header header_of(const struct notes *notes)
{
    return (struct header){notes->author, hash_bytes(notes->file.items + sizeof(struct header),
                                                     notes->file.count - sizeof(struct header))};
}

static bool read_file(struct notes *notes)
{
    struct stat status;
    int fd = file_open_regular(notes->path, &status);
    size_t size = fd < 0 ? 0 : (size_t)status.st_size;
    bool is_read = size >= sizeof(struct header) && size <= NOTES_MAX_SIZE;

    if (is_read) {
        vec_resize(&notes->file, size);
        is_read = read(fd, notes->file.items, size) == (ssize_t)size;
    }
    if (fd >= 0)
        close(fd);
    return is_read;
}

static bool index_file(struct notes *notes)
{
    struct header expected = header_of(notes);

    if (memcmp(notes->file.items, &expected, sizeof(expected)) != 0)
        return false;
    for (size_t at = sizeof(expected); at < notes->file.count;
         at += room_for(entry_at(notes, at)->size)) {
        const struct entry *entry = entry_at(notes, at);
        size_t left = notes->file.count - at;

        if (left < sizeof(*entry) || left < room_for(entry->size))
            return false;
        map_put(&notes->places, entry->topic, entry->key, at);
    }
    return true;
}

struct notes *notes_open(const char *path, uint64_t author)
{
    struct notes *notes = memory_new(1, sizeof(*notes));

    notes->path = memory_format("%s", path);
    notes->author = author;
    if (!read_file(notes) || !index_file(notes)) {
        map_free(&notes->places);
        vec_resize(&notes->file, sizeof(struct header));
    }
    return notes;
}

static void save(struct notes *notes)
{
    struct header header = header_of(notes);
    struct output_file file;
    struct error ignored;

    memcpy(notes->file.items, &header, sizeof(header));
    unlink(notes->path); /* whatever it is */
    if (!output_file_open(&file, notes->path, &ignored))
        return;
    if (output_file_write(&file, notes->file.items, notes->file.count, &ignored))
        output_file_commit(&file, &ignored);
    else
        output_file_discard(&file);
}

void notes_close(struct notes *notes)
{
    if (!notes)
        return;
    if (notes->has_news)
        save(notes);
    map_free(&notes->places);
    vec_free(&notes->file);
    free(notes->path);
    free(notes);
}

bool notes_find(const struct notes *notes, enum note_topic topic, uint64_t key, struct note *note)
{
    size_t offset = notes ? map_get(&notes->places, topic, key) : 0;

    if (offset)
        *note = (struct note){entry_at(notes, offset) + 1, entry_at(notes, offset)->size};
    return offset;
}

void notes_add(struct notes *notes, enum note_topic topic, uint64_t key, struct note note)
{
    if (!notes || note.size > NOTES_MAX_SIZE ||
        notes->file.count + room_for(note.size) > NOTES_MAX_SIZE)
        return;

    size_t offset = notes->file.count;

    vec_append(&notes->file, &((struct entry){key, topic, (uint32_t)note.size}),
               sizeof(struct entry));
    vec_append(&notes->file, note.bytes, note.size);
    vec_resize(&notes->file, offset + room_for(note.size));
    map_put(&notes->places, topic, key, offset);
    notes->has_news = true;
}

bool notes_find_words(const struct notes *notes, enum note_topic topic, uint64_t key,
                      u64_vec *words)
{
    struct note note;

    if (!notes_find(notes, topic, key, &note))
        return false;
    vec_append(words, note.bytes, note.size / sizeof(uint64_t));
    return true;
}

void notes_add_words(struct notes *notes, enum note_topic topic, uint64_t key, const u64_vec *words)
{
    notes_add(notes, topic, key, (struct note){words->items, words->count * sizeof(uint64_t)});
}
