/* What was worked out about one build of a large library, kept from one recording to the next.
 * Notes only save time: a file that is damaged, or by another build of ipcprof, is ignored, and one
 * that cannot be written is done without. Every function accepts NULL, as notes that stay empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/vec.h"

enum {
    NOTES_MAX_SIZE = 16 << 20
};

enum note_topic {
    NOTE_USES_OF_STRING, /* by the text's hash */
    NOTE_HAS_STRING,
    NOTE_CALLS,  /* by the function's address */
    NOTE_LABELS, /* likewise */
    NOTE_OMITTED_NAMES,
};

struct note {
    const void *bytes; /* aligned for a word, until the next notes_add() */
    size_t size;
};

struct notes;

/* `author` tells the program from all others that may have written the file. */
struct notes *notes_open(const char *path, uint64_t author);

/* Saves them, if there are new ones. */
void notes_close(struct notes *notes);

bool notes_find(const struct notes *notes, enum note_topic topic, uint64_t key, struct note *note);
void notes_add(struct notes *notes, enum note_topic topic, uint64_t key, struct note note);

/* The same for a note that is a list. The first appends to `words`. */
bool notes_find_words(const struct notes *notes, enum note_topic topic, uint64_t key,
                      u64_vec *words);
void notes_add_words(struct notes *notes, enum note_topic topic, uint64_t key,
                     const u64_vec *words);

struct image;

/* NULL unless the image is large, has a build id, and is of a cache that keeps notes. They are
 * saved when it is closed. */
struct notes *image_notes(struct image *image);
