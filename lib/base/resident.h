/* Mappings of files of which only so much stays in the process's memory. What is dropped is still
 * in the file, and mostly in the kernel's cache, so their users notice nothing but the time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct mapping {
    char *start;
    size_t size;
    int fd; /* the caller's */
};

/* About how many bytes of all the mappings may be resident, or more while the whole process has
 * under three times as many. Without this there is no limit. */
void resident_limit(size_t bytes);

/* Each returns NULL with errno set if it fails. The mapping is shared with the file. */
void *resident_map(int fd, size_t size, bool is_writable);
void *resident_remap(void *start, size_t size);
void resident_unmap(void *start);

/* Likewise for a mapping of the caller's own, to which nothing is written. */
void resident_adopt(const void *start, size_t size);
void resident_disown(const void *start);

/* The mapping that holds an address; its `start` is NULL if none does. */
struct mapping resident_find(const void *address);
