/* Tells an instruction's length, and how it ends a block. */
#pragma once

#include "lib/pt/graph.h"

struct instruction {
    uint64_t target; /* of a direct branch, or else its own end */
    uint8_t size;
    uint8_t kind; /* an enum block_kind */
};

struct instruction_reader;

/* `source` must outlive the reader. */
struct instruction_reader *instruction_reader_create(struct code_source *source);
void instruction_reader_destroy(struct instruction_reader *reader);

/* False, with nothing set, where there is no valid code. `mode` is an enum pt_exec_mode. */
bool instruction_read(struct instruction_reader *reader, uint64_t address, uint8_t mode,
                      struct instruction *instruction);

/* The same by libipt alone. */
bool instruction_read_with_libipt(struct instruction_reader *reader, uint64_t address, uint8_t mode,
                                  struct instruction *instruction);
