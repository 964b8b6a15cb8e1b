/* A writer vouches only for what can be linked in one way. */
#include "lib/recording/chunk.h"
#include "lib/recording/recording.h"
#include "lib/recording/writer.h"
#include "tests/support/unit.h"

enum {
    PLAIN_MESSAGES = 160000,
    CALLER = 1,
    SERVER = 2,
    OTHER = 3,
};

struct memory_sink {
    struct sink sink;
    byte_vec bytes;
};

/* Times count from the end of the plain messages. A story ends in one with no thread. */
struct line {
    uint32_t thread;
    enum event_kind kind;
    int64_t time;
    uint64_t id;
    int32_t status;
    uint8_t framework;
};

#define STORY(...) ((const struct line[]){__VA_ARGS__, {0}})
#define AT(thread_, kind_, time_, ...)                                           \
    {                                                                            \
        .thread = (thread_), .kind = EVENT_##kind_, .time = (time_), __VA_ARGS__ \
    }

static const int64_t story_start = 10 * PLAIN_MESSAGES;

static enum sink_result put(struct sink *sink, const void *chunk, size_t size, struct error *error)
{
    (void)error;
    vec_append(&((struct memory_sink *)sink)->bytes, chunk, size);
    return SINK_TAKEN;
}

static void add_plain_messages(struct writer *writer)
{
    static const uint8_t kinds[] = {EVENT_SEND, EVENT_HANDLE_BEGIN, EVENT_HANDLE_END};

    for (int64_t id = 0; id < PLAIN_MESSAGES; id++) {
        for (int64_t step = 0; step < 3; step++) {
            writer_add_event(writer, &(struct event){.time = 10 * id + step,
                                                     .id = (uint64_t)id,
                                                     .thread = step ? SERVER : CALLER,
                                                     .kind = kinds[step]});
        }
        if (writer_wants_flush(writer))
            writer_flush(writer, 10 * id);
    }
}

static struct recording_summary summarise(const struct line *story)
{
    struct memory_sink sink = {.sink.put = put};
    struct catalog catalog;
    struct error error;

    catalog_init(&catalog);
    for (int32_t id = CALLER; id <= OTHER; id++) {
        uint32_t process = catalog_add_process(&catalog, (struct process){.pid = id});

        catalog_add_thread(&catalog, (struct thread){.tid = id, .process = process});
    }
    vec_append(&sink.bytes, &current_file_header, sizeof(current_file_header));

    struct writer *writer = writer_create(&sink.sink, &catalog, &(struct recording_info){0});

    add_plain_messages(writer);
    for (; story->thread; story++) {
        writer_add_event(writer, &(struct event){.time = story_start + story->time,
                                                 .channel = 1,
                                                 .id = story->id,
                                                 .status = story->status,
                                                 .thread = story->thread,
                                                 .kind = (uint8_t)story->kind,
                                                 .framework = story->framework});
    }
    assert_true(writer_finish(writer, 2 * story_start, NULL, &error));

    struct recording *recording =
        recording_open_bytes(sink.bytes.items, sink.bytes.count, "story", &error);
    struct recording_summary summary = recording->summary;

    recording->summary = (struct recording_summary){0};
    recording_close(recording);
    writer_destroy(writer);
    catalog_free(&catalog);
    vec_free(&sink.bytes);
    return summary;
}

TEST(either_end_may_be_written_first_and_the_last_messages_may_be_unfinished)
{
    struct recording_summary summary = summarise(
        STORY(AT(OTHER, EXEC, 0), AT(SERVER, HANDLE_BEGIN, 2), AT(SERVER, REPLY, 3),
              AT(SERVER, HANDLE_END, 4), AT(CALLER, CALL_BEGIN, 1), AT(CALLER, CALL_END, 71),
              AT(CALLER, SEND, 80, .id = 1), AT(CALLER, CALL_BEGIN, 81, .id = 2),
              AT(SERVER, HANDLE_BEGIN, 82, .id = 2), AT(SERVER, REPLY, 83, .id = 2)));
    uint64_t messages = 0;

    vec_each (period, &summary.periods)
        messages += period->messages;
    assert_int_equal(messages, PLAIN_MESSAGES + 5);
    assert_int_equal(vec_last(&summary.periods)->longest_life, 70);
    assert_int_equal(summary.unreceived, 2);
    assert_int_equal(summary.unfinished_from, story_start + 80);
    assert_int_equal(summary.windows, PLAIN_MESSAGES + 4);
    assert_int_equal(summary.speakers.count, 2);
    recording_summary_free(&summary);
}

TEST(one_message_that_is_not_plain_leaves_no_summary)
{
    const struct line *const stories[] = {
        STORY(AT(SERVER, HANDLE_BEGIN, 1), AT(SERVER, HANDLE_END, 2)),
        STORY(AT(SERVER, HANDLE_BEGIN, 1), AT(CALLER, SEND, 2), AT(SERVER, HANDLE_END, 3)),
        STORY(AT(CALLER, SEND, 1), AT(SERVER, HANDLE_BEGIN, 1)),
        STORY(AT(CALLER, HANDLE_BEGIN, 1), AT(CALLER, SEND, 1)),
        STORY(AT(CALLER, SEND, 1), AT(CALLER, SEND, 2)),
        STORY(AT(CALLER, SEND, 1), AT(SERVER, HANDLE_BEGIN, 2), AT(OTHER, HANDLE_BEGIN, 3)),
        STORY(AT(CALLER, SEND, 1), AT(SERVER, HANDLE_BEGIN, 2), AT(OTHER, HANDLE_END, 3)),
        STORY(AT(CALLER, SEND, 1), AT(SERVER, HANDLE_BEGIN, 2), AT(SERVER, REPLY, 3)),
        STORY(AT(CALLER, CALL_BEGIN, 1), AT(CALLER, CALL_END, 2)),
        STORY(AT(CALLER, CALL_BEGIN, 1), AT(SERVER, HANDLE_BEGIN, 2),
              AT(CALLER, CALL_END, 3, .status = 1)),
        STORY(AT(CALLER, CALL_BEGIN, 1), AT(SERVER, HANDLE_BEGIN, 2), AT(SERVER, HANDLE_END, 3),
              AT(SERVER, REPLY, 4)),
        STORY(AT(CALLER, SEND, 1), AT(SERVER, ARRIVE, 2)),
        STORY(AT(CALLER, SEND, 1, .framework = 1)),
        STORY(AT(CALLER, MARK, 2), AT(CALLER, MARK, 1)),
        STORY(AT(CALLER, CAUSE_SAVE, 1)),
        STORY(AT(CALLER, LOST, 1, .id = 1)),
        STORY(AT(SERVER, EXEC, 1)),
    };

    for (size_t i = 0; i < COUNT_OF(stories); i++) {
        if (summarise(stories[i]).periods.count)
            fail_msg("story %zu has a summary", i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(either_end_may_be_written_first_and_the_last_messages_may_be_unfinished),
        cmocka_unit_test(one_message_that_is_not_plain_leaves_no_summary),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
