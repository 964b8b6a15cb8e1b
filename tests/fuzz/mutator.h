/* Mutates chunks from the inside, as a changed byte would only fail the checksum. The result is
 * still what a file holds, so `ipcprof` itself reproduces what a target finds. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* libFuzzer's own mutations, and the hook that takes their place. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

/* Changes one chunk's header or one field of its message. Returns the new size. */
size_t mutate_chunks(uint8_t *data, size_t size, size_t max_size, uint64_t *seed);
