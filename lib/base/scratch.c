/* A large array has a file to itself, and grows without being copied. Smaller ones share files, in
 * blocks whose sizes are powers of two.
 *
 * Room in a file is written before it is used. So a full disk is an error rather than a SIGBUS, and
 * the kernel caches the file in pieces no larger than those writes: it may map a whole piece for
 * each byte that is touched. */
#include "lib/base/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/error.h"
#include "lib/base/resident.h"
#include "lib/base/scratch_folder.h"

enum {
    SMALLEST = 1 << 10, /* anything less stays in the heap */
    LARGE_BITS = 22,
    LARGE = 1 << LARGE_BITS,
    SHARED_FILE_SIZE = 4 * LARGE,
    PIECE = 256 << 10,
    LEAST_RESIDENT = 16 << 20,
    DISK_LEFT_FREE = 256 << 20,
};

static struct {
    pthread_mutex_t lock;
    _Atomic size_t budget;
    _Atomic size_t in_heap;
    atomic_bool has_files;
    bool has_failed;
    void (*warn)(const char *text);
    char *folder;

    char *unused; /* of the latest shared file */
    size_t unused_size;
    void *free_blocks[LARGE_BITS]; /* by the bits of their size; each points to the next */
} state = {PTHREAD_MUTEX_INITIALIZER, .budget = SIZE_MAX};

void scratch_enable(size_t budget, void (*warn)(const char *text))
{
    state.warn = warn;
    state.budget = budget;
    resident_limit(MAX(budget, LEAST_RESIDENT));
}

size_t scratch_budget(void)
{
    return state.budget;
}

static void give_up(void)
{
    struct error error;

    /* With no addresses left, another folder is no help, and the heap will say so. */
    state.has_failed = true;
    if (state.folder && errno == ENOMEM)
        return;
    if (state.folder)
        error_format(&error, "cannot keep more temporary data in %s: %m", state.folder);
    else
        error_format(&error, "found no folder on a local disk for temporary data");

    char *text = memory_format("%s. Going on in memory, which may run out; set " SCRATCH_VARIABLE
                               " to a folder with room",
                               error.text);

    state.warn(text);
    free(text);
}

static int open_file(void)
{
    struct rlimit files;

    if (!state.folder && getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    state.folder = state.folder ?: scratch_folder(true);
    if (!state.folder)
        return -1;

    int fd = open(state.folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    if (fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
        char *path = memory_format("%s/XXXXXX", state.folder);

        if ((fd = mkostemp(path, O_CLOEXEC)) >= 0)
            unlink(path);
        free(path);
    }
    return fd;
}

static bool extend_file(int fd, size_t size, size_t wanted)
{
    static char zeros[PIECE];
    struct statvfs disk;

    if (fstatvfs(fd, &disk) == 0 && disk.f_blocks &&
        disk.f_bavail * disk.f_frsize < wanted - size + DISK_LEFT_FREE) {
        errno = ENOSPC;
        return false;
    }
    while (size < wanted) {
        ssize_t written = pwrite(fd, zeros, MIN(wanted - size, PIECE - size % PIECE), (off_t)size);

        if (written < 0)
            return false;
        size += (size_t)written;
    }
    return true;
}

static void *map_new_file(size_t size)
{
    int fd = open_file();
    void *start = fd >= 0 && extend_file(fd, 0, size) ? resident_map(fd, size, true) : NULL;
    int saved_errno = errno;

    if (!start && fd >= 0)
        close(fd);
    errno = saved_errno;
    state.has_files |= start != NULL;
    return start;
}

static unsigned bits_of(size_t size)
{
    return 64 - (unsigned)__builtin_clzl(size - 1);
}

static bool is_large(size_t size)
{
    return size > LARGE / 2;
}

static void *take_block(unsigned bits)
{
    void *block = state.free_blocks[bits];
    size_t size = (size_t)1 << bits;

    if (block) {
        memcpy(&state.free_blocks[bits], block, sizeof(block));
        return block;
    }
    if (state.unused_size < size) {
        state.unused = map_new_file(SHARED_FILE_SIZE);
        state.unused_size = state.unused ? SHARED_FILE_SIZE : 0;
    }
    if (!state.unused)
        return NULL;
    state.unused_size -= size;
    state.unused += size;
    return state.unused - size;
}

/* Room in a file, or NULL. `mapping` is the file that the array has to itself, if it has one. */
static void *take_room(struct mapping mapping, size_t *wanted)
{
    void *room = NULL;

    pthread_mutex_lock(&state.lock);
    if (!state.has_failed) {
        size_t size = is_large(*wanted) ? (*wanted + LARGE - 1) / LARGE * LARGE
                                        : (size_t)1 << bits_of(*wanted);

        if (!is_large(size))
            room = take_block(bits_of(size));
        else if (!mapping.start)
            room = map_new_file(size);
        else if (extend_file(mapping.fd, mapping.size, size))
            room = resident_remap(mapping.start, size);
        if (room)
            *wanted = size;
        else
            give_up();
    }
    pthread_mutex_unlock(&state.lock);
    return room;
}

static struct mapping mapping_of(const void *memory, size_t size)
{
    return size >= SMALLEST && state.has_files ? resident_find(memory) : (struct mapping){0};
}

static size_t counted(size_t size)
{
    return size >= SMALLEST ? size : 0;
}

void *scratch_grow(void *memory, size_t size, size_t least, size_t *wanted, size_t unit)
{
    struct mapping mapping = mapping_of(memory, size);
    bool has_own_file = mapping.start && is_large(size);
    size_t others = state.in_heap - (mapping.start ? 0 : counted(size));
    size_t given = has_own_file ? least : *wanted;
    void *room = NULL;

    /* Once there are files, a large array is likely to end up in one. */
    if (given >= SMALLEST &&
        (mapping.start || others + given > state.budget || (state.has_files && is_large(given))))
        room = take_room(has_own_file ? mapping : (struct mapping){0}, &given);
    if (room) {
        *wanted = given - given % unit;
        if (has_own_file)
            return room;
    } else if (!mapping.start) {
        state.in_heap += counted(*wanted) - counted(size);
        return memory_resize(memory, *wanted, 1);
    } else {
        state.in_heap += *wanted;
        room = memory_resize(NULL, *wanted, 1);
    }
    if (size)
        memcpy(room, memory, size);
    scratch_free(memory, size);
    return room;
}

void scratch_free(void *memory, size_t size)
{
    struct mapping mapping = mapping_of(memory, size);

    if (!mapping.start) {
        if (counted(size))
            state.in_heap -= size;
        free(memory);
    } else if (is_large(size)) {
        resident_unmap(memory);
        close(mapping.fd);
    } else {
        pthread_mutex_lock(&state.lock);
        memcpy(memory, &state.free_blocks[bits_of(size)], sizeof(memory));
        state.free_blocks[bits_of(size)] = memory;
        pthread_mutex_unlock(&state.lock);
    }
}

bool scratch_name(const void *memory, size_t size, int folder, const char *name)
{
    struct mapping mapping = is_large(size) ? mapping_of(memory, size) : (struct mapping){0};
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", mapping.fd);
    return mapping.start && linkat(AT_FDCWD, path, folder, name, AT_SYMLINK_FOLLOW) == 0;
}
