#include "cli/print_in_order.h"

#include <stdio.h>

enum {
    FIRST_BATCH = 1024
};

/* In words, as an array of bytes would never move to a file. */
struct buffer {
    u64_vec words;
    size_t size;
};

struct entry {
    uint32_t call;
    uint32_t place;
};

struct span {
    size_t start;
    size_t end;
};

static ssize_t append(void *context, const char *bytes, size_t size)
{
    struct buffer *buffer = context;

    vec_resize(&buffer->words, (buffer->size + size) / sizeof(uint64_t) + 1);
    memcpy((char *)buffer->words.items + buffer->size, bytes, size);
    buffer->size += size;
    return (ssize_t)size;
}

static int compare_calls(const void *a, const void *b)
{
    return COMPARE(((const struct entry *)a)->call, ((const struct entry *)b)->call);
}

static void print_batch(const uint32_t *calls, size_t count, call_printer *print, void *context)
{
    VEC(struct entry) entries = {0};
    VEC(struct span) spans = {0};
    struct buffer buffer = {0};
    FILE *output = stdout;

    for (uint32_t place = 0; place < count; place++)
        vec_push(&entries, (struct entry){calls[place], place});
    vec_sort(&entries, compare_calls);
    vec_resize(&spans, count);
    stdout = memory_check(fopencookie(&buffer, "w", (cookie_io_functions_t){.write = append}));
    vec_each (entry, &entries) {
        size_t start = buffer.size;

        print(context, entry->call);
        fflush(stdout);
        spans.items[entry->place] = (struct span){start, buffer.size};
    }
    fclose(stdout);
    stdout = output;
    vec_each (span, &spans)
        fwrite((char *)buffer.words.items + span->start, 1, span->end - span->start, stdout);
    vec_free(&buffer.words);
    vec_free(&spans);
    vec_free(&entries);
}

/* Batches double, so that the earlier calls still come first to the explainer's allowance. */
void print_in_order(const u32_vec *calls, call_printer *print, void *context)
{
    for (size_t i = 0; i < MIN(calls->count, FIRST_BATCH); i++)
        print(context, calls->items[i]);
    for (size_t done = FIRST_BATCH; done < calls->count; done *= 2)
        print_batch(calls->items + done, MIN(done, calls->count - done), print, context);
}
