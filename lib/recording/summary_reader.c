#include "lib/recording/source.h"

static struct time_span span_of(int64_t start, int64_t end)
{
    return start <= end ? (struct time_span){time_clamp(start), time_clamp(end)} : TIME_SPAN_EMPTY;
}

static uint64_t count_of(uint64_t count)
{
    return MIN(count, UINT32_MAX);
}

void summary_read(struct recording *recording, const Rec__Summary *message)
{
    struct recording_summary *summary = &recording->summary;
    uint64_t chunks = 0;

    recording_summary_free(summary);
    for (size_t row = 0; row < message->n_periods; row++)
        chunks += message->periods[row]->chunks;
    if (chunks != recording->source->event_chunks.count || message->n_periods > CHUNK_MAX_ROWS)
        return;
    for (size_t row = 0; row < message->n_periods; row++) {
        const Rec__Period *period = message->periods[row];

        vec_push(&summary->periods,
                 (struct period){period->chunks, period->messages,
                                 span_of(period->first_event, period->last_event),
                                 span_of(period->lives_start, period->lives_end),
                                 MAX(0, time_clamp(period->longest_life))});
    }
    for (size_t row = 0; row < message->n_speakers; row++)
        vec_push(&summary->speakers, recording_thread(recording, message->speakers[row]));
    summary->emitted = count_of(message->emitted);
    summary->windows = count_of(message->windows);
    summary->unreceived = count_of(message->unreceived);
    summary->unfinished_from = time_clamp(message->unfinished_from);
}
