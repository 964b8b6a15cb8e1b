/* The tables of the processed format that all threads share: stacks, frames, functions,
 * symbols, libraries, source files and strings. Frames gain their inlined functions, files
 * and lines here. */
#pragma once

#include "viewer-export/libraries.h"
#include "viewer-export/stack_table.h"

struct frame_tables;

struct frame_tables *frame_tables_create(const struct catalog *catalog,
                                         struct libraries *libraries);
void frame_tables_destroy(struct frame_tables *tables);

/* Each returns an index into its table, and adds an entry if need be. Stack 0 gives NO_ROW. A
 * text must last as long as the tables. */
uint32_t frame_tables_stack(struct frame_tables *tables, uint32_t stack, enum category category);
uint32_t frame_tables_string(struct frame_tables *tables, const char *text);

/* Whether some function still has no name, which a symbol server might supply. */
bool frame_tables_lack_names(const struct frame_tables *tables);

/* Writes the profile's keys "libs" and "shared". */
void frame_tables_write(const struct frame_tables *tables, struct json *json);
