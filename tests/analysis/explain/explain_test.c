/* Parts to the nanosecond, on stories whose times are chosen. Thread 1 calls thread 2. */
#include <sys/syscall.h>

#include "analysis/explain/explain.h"
#include "analysis/model/tables.h"
#include "tests/analysis/story.h"
#include "tests/support/unit.h"

struct scene {
    struct story story;
    struct explanation *explanation;
};

static void event(struct scene *scene, double ms, uint32_t thread, enum event_kind kind)
{
    story_event(&scene->story, ms, thread, kind, 1, 1, "Work");
}

static void begin(struct scene *scene)
{
    story_begin(&scene->story, 3);
    event(scene, 10, 1, EVENT_CALL_BEGIN);
}

static void handle_other(struct scene *scene, double from, double to, uint32_t thread, uint64_t id)
{
    story_event(&scene->story, 1, 3, EVENT_SEND, 2, id, "Other");
    story_event(&scene->story, from, thread, EVENT_HANDLE_BEGIN, 2, id, "Other");
    story_event(&scene->story, to, thread, EVENT_HANDLE_END, 2, id, NULL);
}

/* Ends the call at `ms`, and checks its parts, which are given in milliseconds. */
static void expect(struct scene *scene, double ms, const double parts[PART_COUNT],
                   const char *verdict)
{
    event(scene, ms, 1, EVENT_CALL_END);

    const struct model *model = story_end(&scene->story, 200);
    struct explainer *explainer = explainer_create(model);
    u32_vec calls = explain_slowest_calls(model, NULL, 1);

    scene->explanation = explain_message(explainer, calls.items[0]);
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (scene->explanation->parts[part] != MS(parts[part]))
            fail_msg("%s is %s", part_name(part),
                     units_duration(scene->explanation->parts[part]).text);
    }
    assert_string_equal(scene->explanation->verdict, verdict);
    assert_memory_equal(explain_summarise(explainer, calls.items[0])->parts,
                        scene->explanation->parts, sizeof(scene->explanation->parts));
    explainer_destroy(explainer);
    vec_free(&calls);
}

static void end(struct scene *scene)
{
    explanation_destroy(scene->explanation);
    story_free(&scene->story);
}

#define PARTS(...) ((const double[PART_COUNT]){__VA_ARGS__})

TEST(switches_split_the_wait_and_the_handler)
{
    struct scene scene;

    begin(&scene);
    story_switch(&scene.story, 0, 2, THREAD_BLOCKED);
    story_switch(&scene.story, 11, 1, THREAD_BLOCKED);
    story_switch(&scene.story, 12, 2, THREAD_RUNNING);
    event(&scene, 13, 2, EVENT_HANDLE_BEGIN);
    story_switch(&scene.story, 16, 2, THREAD_BLOCKED);
    story_sample(&scene.story, 18, 2, "main save", SYS_fsync);
    story_switch(&scene.story, 46, 2, THREAD_RUNNING);
    story_switch(&scene.story, 47, 2, THREAD_PREEMPTED);
    story_switch(&scene.story, 52, 2, THREAD_RUNNING);
    event(&scene, 53, 2, EVENT_REPLY);
    event(&scene, 54, 2, EVENT_HANDLE_END);
    story_switch(&scene.story, 60, 1, THREAD_RUNNING);
    expect(&scene, 60,
           PARTS([PART_TRANSIT] = 2, [PART_QUEUE] = 1, [PART_HANDLER_CPU] = 5,
                 [PART_HANDLER_BLOCKED] = 30, [PART_HANDLER_PREEMPTED] = 5, [PART_REPLY] = 1,
                 [PART_CALLER_WAKEUP] = 6),
           "50.0 ms: the handler in p2 (pid 102) was blocked for 30.0 ms in save (fsync)");
    assert_int_equal(scene.explanation->functions.items[0].ns, MS(30));
    assert_string_equal(
        catalog_text(scene.story.model->catalog, scene.explanation->functions.items[0].name),
        "save");
    end(&scene);
}

TEST(a_thread_that_reads_its_own_socket_queues_before_the_arrival)
{
    struct scene scene;

    begin(&scene);
    handle_other(&scene, 5, 20, 2, 1);
    handle_other(&scene, 20, 40, 2, 2);
    event(&scene, 40, 2, EVENT_ARRIVE);
    event(&scene, 40, 2, EVENT_HANDLE_BEGIN);
    event(&scene, 41, 2, EVENT_REPLY);
    expect(&scene, 42, PARTS([PART_QUEUE] = 30, [PART_HANDLER] = 1, [PART_REPLY] = 1),
           "32.0 ms: p2 (pid 102) took 31.0 ms; the call waited 30.0 ms behind 2 × Other from p3 "
           "(pid 103)");
    end(&scene);
}

TEST(without_switches_an_empty_wait_is_unknown)
{
    struct scene scene;

    begin(&scene);
    event(&scene, 40, 2, EVENT_HANDLE_BEGIN);
    event(&scene, 41, 2, EVENT_REPLY);
    expect(&scene, 41, PARTS([PART_UNKNOWN] = 30, [PART_HANDLER] = 1),
           "31.0 ms: 30.0 ms is unaccounted for, because the recording has no perf events, so what "
           "p2 (pid 102) did before the handler was not seen");
    end(&scene);
}

TEST(on_the_wire_the_replying_thread_is_the_receiver)
{
    struct scene scene;

    begin(&scene);
    story_switch(&scene.story, 0, 2, THREAD_BLOCKED);
    event(&scene, 11, 3, EVENT_ARRIVE);
    story_switch(&scene.story, 12, 2, THREAD_RUNNING);
    for (int ms = 12; ms < 32; ms++)
        story_sample(&scene.story, ms, 2, ms % 4 ? "main layout a" : "main layout", SYSCALL_NONE);
    event(&scene, 32, 2, EVENT_REPLY);
    expect(&scene, 32, PARTS([PART_TRANSIT] = 1, [PART_QUEUE] = 1, [PART_HANDLER_CPU] = 20),
           "22.0 ms: p2 (pid 102) ran for 20.0 ms, mostly in a");
    assert_non_null(strstr(scene.explanation->caveats.items[0], "start was not seen"));
    end(&scene);
}

TEST(other_messages_hold_the_caller_up_only_once_the_reply_is_sent)
{
    struct scene scene;

    begin(&scene);
    event(&scene, 10, 2, EVENT_HANDLE_BEGIN);
    handle_other(&scene, 12, 35, 1, 1);
    event(&scene, 30, 2, EVENT_REPLY);
    expect(&scene, 35, PARTS([PART_HANDLER] = 20, [PART_REENTRANT] = 5),
           "25.0 ms: the handler in p2 (pid 102) took 20.0 ms");
    end(&scene);
}

TEST(a_gap_is_unknown)
{
    struct scene scene;

    begin(&scene);
    event(&scene, 10, 2, EVENT_HANDLE_BEGIN);
    vec_push(&scene.story.caveats,
             (struct stored_caveat){MS(12), MS(30), 5, .kind = STORED_CAVEAT_GAP});
    event(&scene, 31, 2, EVENT_REPLY);
    expect(
        &scene, 31, PARTS([PART_HANDLER] = 3, [PART_UNKNOWN] = 18),
        "21.0 ms: 18.0 ms is unaccounted for, because nothing was recorded from 0.012s to 0.030s");
    assert_int_equal(model_lost_events(scene.story.model), 5);
    end(&scene);
}

TEST(a_receiver_in_a_call_of_its_own_is_followed)
{
    struct scene scene;

    begin(&scene);
    story_event(&scene.story, 5, 2, EVENT_CALL_BEGIN, 2, 1, "Own");
    story_event(&scene.story, 5, 3, EVENT_HANDLE_BEGIN, 2, 1, "Own");
    story_event(&scene.story, 30, 3, EVENT_REPLY, 2, 1, NULL);
    story_event(&scene.story, 30, 2, EVENT_CALL_END, 2, 1, NULL);
    event(&scene, 30, 2, EVENT_HANDLE_BEGIN);
    event(&scene, 40, 2, EVENT_REPLY);
    expect(&scene, 40, PARTS([PART_QUEUE] = 20, [PART_HANDLER] = 10),
           "30.0 ms: p3 (pid 103) took 20.0 ms; the call waited 20.0 ms for p2 (pid 102), which "
           "was itself waiting for Own");
    end(&scene);
}

TEST(a_message_that_its_busy_sender_has_not_written_is_not_in_transit)
{
    struct scene scene;

    story_begin(&scene.story, 3);
    scene.story.catalog.threads.items[3].process = 1;
    story_switch(&scene.story, 0, 1, THREAD_RUNNING);
    story_switch(&scene.story, 0, 3, THREAD_BLOCKED);
    event(&scene, 10, 1, EVENT_SEND);
    for (int ms = 10; ms < 100; ms++)
        story_sample(&scene.story, ms, 1, "main run_script", SYSCALL_NONE);
    story_switch(&scene.story, 100, 3, THREAD_RUNNING);
    event(&scene, 100, 3, EVENT_TRANSFER_BEGIN);
    event(&scene, 100.5, 2, EVENT_HANDLE_BEGIN);
    event(&scene, 101, 2, EVENT_HANDLE_END);

    struct explainer *explainer = explainer_create(story_end(&scene.story, 200));

    scene.explanation = explain_message(explainer, 1);
    assert_int_equal(scene.explanation->parts[PART_UNSENT], MS(90));
    assert_string_equal(scene.explanation->verdict,
                        "91.0 ms: p1 (pid 101) ran for 90.0 ms, mostly in run_script; the message "
                        "waited 90.0 ms to be sent");
    explainer_destroy(explainer);
    end(&scene);
}

TEST(a_verdict_gives_a_place_only_its_own_time)
{
    struct scene scene;

    begin(&scene);
    story_switch(&scene.story, 0, 2, THREAD_RUNNING);
    event(&scene, 10, 2, EVENT_HANDLE_BEGIN);
    story_switch(&scene.story, 10, 2, THREAD_BLOCKED);
    story_sample(&scene.story, 12, 2, "main save", SYS_fsync);
    story_switch(&scene.story, 40, 2, THREAD_RUNNING);
    story_switch(&scene.story, 41, 2, THREAD_BLOCKED);
    story_sample(&scene.story, 43, 2, "main rest", SYS_nanosleep);
    story_switch(&scene.story, 61, 2, THREAD_RUNNING);
    event(&scene, 61, 2, EVENT_REPLY);
    expect(&scene, 61, PARTS([PART_HANDLER_CPU] = 1, [PART_HANDLER_BLOCKED] = 50),
           "51.0 ms: the handler in p2 (pid 102) was blocked for 30.0 ms in save (fsync)");
    end(&scene);
}

TEST(time_with_no_samples_is_the_kernels_only_if_there_could_have_been_some)
{
    const enum stored_caveat_kind kinds[] = {STORED_CAVEAT_TEXT, STORED_CAVEAT_UNSAMPLED,
                                             STORED_CAVEAT_LOST_SAMPLES};

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct scene scene;

        begin(&scene);
        vec_push(&scene.story.caveats, (struct stored_caveat){MS(5), MS(70), .kind = kinds[i]});
        story_switch(&scene.story, 0, 2, THREAD_RUNNING);
        event(&scene, 10, 2, EVENT_HANDLE_BEGIN);
        event(&scene, 60, 2, EVENT_REPLY);
        expect(&scene, 60, PARTS([PART_HANDLER_CPU] = 50),
               i ? "50.0 ms: the handler in p2 (pid 102) ran for 50.0 ms, mostly unsampled"
                 : "50.0 ms: the handler in p2 (pid 102) ran for 50.0 ms, mostly in the kernel");
        assert_int_equal(scene.explanation->caveats.count, i ? 1 : 0);
        end(&scene);
    }
}

TEST(a_sample_does_not_stand_for_time_in_which_sampling_was_suspended)
{
    struct scene scene;

    begin(&scene);
    vec_push(&scene.story.caveats,
             (struct stored_caveat){MS(1), MS(14), .kind = STORED_CAVEAT_UNSAMPLED});
    story_switch(&scene.story, 0, 2, THREAD_RUNNING);
    event(&scene, 10, 2, EVENT_HANDLE_BEGIN);
    story_sample(&scene.story, 14.5, 2, "main innocent", SYSCALL_NONE);
    story_sample(&scene.story, 15.5, 2, "main innocent", SYSCALL_NONE);
    event(&scene, 16.5, 2, EVENT_REPLY);
    expect(&scene, 16.5, PARTS([PART_HANDLER_CPU] = 6.5),
           "6.50 ms: the handler in p2 (pid 102) ran for 6.50 ms, mostly unsampled");
    assert_int_equal(scene.explanation->path.culprit.stack, 0);
    assert_int_equal(scene.explanation->caveats.count, 1);
    end(&scene);
}

TEST(a_deferred_reply_is_not_blamed_on_the_sender_of_another_message)
{
    for (int is_message = 0; is_message <= 1; is_message++) {
        struct scene scene;

        begin(&scene);
        story_switch(&scene.story, 0, 2, THREAD_RUNNING);
        story_switch(&scene.story, 0, 3, THREAD_RUNNING);
        event(&scene, 10, 2, EVENT_HANDLE_BEGIN);
        event(&scene, 11, 2, EVENT_HANDLE_END);
        story_switch(&scene.story, 11, 2, THREAD_BLOCKED);
        story_switch(&scene.story, 100, 2, THREAD_RUNNING);
        event(&scene, 105, 2, EVENT_REPLY);
        event(&scene, 105, 1, EVENT_CALL_END);

        struct explainer *explainer = explainer_create(story_end(&scene.story, 200));

        model_add_wait(scene.story.model, 2,
                       &(struct wait){.start = MS(11),
                                      .end = MS(100),
                                      .other.thread = 3,
                                      .via = VIA_SOCKET,
                                      .flags = WAIT_ON_SEVERAL});
        vec_push(&scene.story.model->tables->timelines.items[2].transfers,
                 (struct transfer){.start = MS(101), .end = MS(101), .is_decoded = is_message});
        scene.explanation = explain_message(explainer, 1);
        assert_int_equal(scene.explanation->path.culprit.thread, is_message ? 0 : 3);
        explainer_destroy(explainer);
        end(&scene);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(switches_split_the_wait_and_the_handler),
        cmocka_unit_test(a_thread_that_reads_its_own_socket_queues_before_the_arrival),
        cmocka_unit_test(without_switches_an_empty_wait_is_unknown),
        cmocka_unit_test(on_the_wire_the_replying_thread_is_the_receiver),
        cmocka_unit_test(other_messages_hold_the_caller_up_only_once_the_reply_is_sent),
        cmocka_unit_test(a_gap_is_unknown),
        cmocka_unit_test(a_sample_does_not_stand_for_time_in_which_sampling_was_suspended),
        cmocka_unit_test(a_deferred_reply_is_not_blamed_on_the_sender_of_another_message),
        cmocka_unit_test(a_message_that_its_busy_sender_has_not_written_is_not_in_transit),
        cmocka_unit_test(a_verdict_gives_a_place_only_its_own_time),
        cmocka_unit_test(time_with_no_samples_is_the_kernels_only_if_there_could_have_been_some),
        cmocka_unit_test(a_receiver_in_a_call_of_its_own_is_followed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
