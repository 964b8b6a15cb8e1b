/* Makes a recording's summary from its events as they are written, which is in the order of time
 * only within a thread. At the first that is not plain it gives up, and then costs nothing. */
#pragma once

#include "lib/recording/catalog.h"
#include "lib/recording/summary.h"
#include "recording.pb-c.h"

struct summary_writer;

struct summary_writer *summary_writer_create(const struct catalog *catalog);
void summary_writer_destroy(struct summary_writer *writer);

/* Takes the events of one chunk. */
void summary_writer_take(struct summary_writer *writer, const struct event *events, size_t count);

/* After the last chunk. NULL if the recording is short or not plain. Release the result with
 * chunk_free_message(). */
Rec__Summary *summary_writer_finish(struct summary_writer *writer);
