/* Who is taken for the waker when there is a choice. Thread 1 sleeps from 10 ms to 50 ms. */
#include "analysis/model/scheduling.h"
#include "tests/analysis/story.h"
#include "tests/support/unit.h"

enum {
    OBJECT = 0x7000,
    OTHER_OBJECT = 0x8000,
};

static struct story story;

static void switch_on(double ms, uint32_t thread, enum thread_state state)
{
    story_switch(&story, ms, thread, state);
    vec_last(&story.switches)->cpu = (uint16_t)thread;
}

static void runs(uint32_t thread, double from_ms, double to_ms)
{
    switch_on(from_ms, thread, THREAD_RUNNING);
    switch_on(to_ms, thread, THREAD_BLOCKED);
}

static void sleeps(uint32_t thread, double from_ms, double to_ms)
{
    runs(thread, 0, from_ms);
    switch_on(to_ms, thread, THREAD_RUNNING);
}

/* Every thread is of the first one's process. */
static void begin(void)
{
    story_begin(&story, 4);
    for (uint32_t thread = 2; thread <= 4; thread++)
        story.catalog.threads.items[thread].process = 1;
    sleeps(1, 10, 50);
}

static struct wait_event *add(double from_ms, double to_ms, uint32_t thread,
                              enum wait_event_kind kind, enum object_type type)
{
    vec_push(&story.wait_events, (struct wait_event){MS(from_ms), MS(to_ms - from_ms), OBJECT, 1,
                                                     thread, .kind = kind, .type = type});
    return vec_last(&story.wait_events);
}

static void signals(uint32_t thread, double ms)
{
    add(ms, ms + 0.01, thread, WAIT_EVENT_WAKE, OBJECT_CONDITION);
}

/* The collector sees thread 1 in a futex, and then that it waited for a CPU from `ms` on. */
static struct wait_event *is_woken_at(double ms)
{
    struct wait_event *after = add(51, 51, 1, WAIT_EVENT_DELAY, OBJECT_NONE);

    after->object = OBJECT + 1;
    after->value = MS(50 - ms);
    add(11, 11, 1, WAIT_EVENT_DELAY, OBJECT_NONE)->value = 0;
    return add(11, 11, 1, WAIT_EVENT_BLOCKED, OBJECT_FUTEX);
}

static struct wait wait_of(uint32_t thread)
{
    const struct wait *wait =
        model_wait_before(story.model ? story.model : story_end(&story, 100), thread, MS(25));

    assert_non_null(wait);
    return *wait;
}

TEST(each_signal_goes_to_the_oldest_waiter)
{
    begin();
    sleeps(2, 12, 45);
    add(9.99, 50.01, 1, WAIT_EVENT_WAIT, OBJECT_CONDITION);
    add(11.99, 45.01, 2, WAIT_EVENT_WAIT, OBJECT_CONDITION);
    signals(3, 30);
    signals(4, 40);
    assert_int_equal(wait_of(1).other.thread, 3);
    assert_int_equal(wait_of(1).end, MS(30));
    assert_int_equal(wait_of(2).other.thread, 4);
    story_free(&story);
}

TEST(a_waiter_that_timed_out_takes_no_signal)
{
    begin();
    sleeps(2, 12, 45);
    add(9.99, 50.01, 1, WAIT_EVENT_WAIT, OBJECT_CONDITION)->flags = ACCESS_TIMED_OUT;
    add(11.99, 45.01, 2, WAIT_EVENT_WAIT, OBJECT_CONDITION);
    signals(3, 40);
    assert_true(wait_of(1).flags & WAIT_TIMED_OUT);
    assert_int_equal(wait_of(1).other.process, 0);
    assert_int_equal(wait_of(2).other.thread, 3);
    story_free(&story);
}

TEST(a_call_on_another_object_or_long_before_the_wake_up_is_not_the_cause)
{
    begin();
    is_woken_at(40);
    add(39.99, 40, 2, WAIT_EVENT_WAKE, OBJECT_FUTEX)->object = OTHER_OBJECT;
    add(20, 20.01, 3, WAIT_EVENT_WAKE, OBJECT_FUTEX);
    assert_int_equal(wait_of(1).other.thread, 0);
    assert_int_equal(wait_of(1).end, MS(40));
    story_free(&story);
}

TEST(two_calls_at_once_leave_the_waker_unknown)
{
    begin();
    add(9.99, 50.01, 1, WAIT_EVENT_WAIT, OBJECT_CONDITION);
    signals(2, 30);
    signals(3, 30.001);
    assert_int_equal(wait_of(1).other.thread, 0);
    story_free(&story);
}

TEST(the_thread_on_a_cpu_at_the_wake_up_is_inferred_and_not_a_later_one)
{
    begin();
    is_woken_at(40);
    runs(2, 20, 30);
    runs(3, 35, 41);
    runs(4, 42, 49.99);
    assert_int_equal(wait_of(1).other.thread, 3);
    assert_true(wait_of(1).flags & WAIT_INFERRED);
    assert_int_equal(model_run_after(story.model, 3, 0)->thread, 3);
    story_free(&story);
}

TEST(of_two_threads_on_cpus_only_their_process_is_named)
{
    begin();
    is_woken_at(40);
    runs(2, 20, 45);
    runs(3, 35, 41);
    assert_int_equal(wait_of(1).other.thread, 0);
    assert_int_equal(wait_of(1).other.process, 1);
    story_free(&story);
}

TEST(another_process_cannot_wake_a_private_futex)
{
    begin();
    story.catalog.threads.items[2].process = 2;
    is_woken_at(40);
    runs(2, 20, 45);
    add(39.99, 40, 2, WAIT_EVENT_WAKE, OBJECT_FUTEX);
    assert_int_equal(wait_of(1).other.process, 0);
    story_free(&story);
}

TEST(a_wake_up_at_the_deadline_is_the_clocks_whoever_was_running)
{
    begin();
    is_woken_at(40.05)->duration = MS(30);
    runs(2, 20, 45);
    assert_true(wait_of(1).flags & WAIT_TIMED_OUT);
    assert_int_equal(wait_of(1).other.process, 0);
    story_free(&story);
}

TEST(a_childs_exit_is_taken_to_end_only_a_sleep_that_was_cut_short)
{
    for (int is_due = 0; is_due <= 1; is_due++) {
        begin();
        story.catalog.threads.items[2].process = 2;
        story.catalog.processes.items[2].parent = 1;
        story.catalog.processes.items[2].end = story.catalog.threads.items[2].end = MS(49.9);
        add(11, is_due ? 51 : 511, 1, WAIT_EVENT_BLOCKED, OBJECT_TIMER);
        assert_int_equal(wait_of(1).via, is_due ? VIA_TIMER : VIA_CHILD);
        story_free(&story);
    }
}

TEST(a_wait_whose_end_was_lost_is_not_taken_for_one_that_never_ended)
{
    begin();
    add(11, 11, 1, WAIT_EVENT_BLOCKED, OBJECT_MUTEX)->other = 2;
    vec_push(&story.caveats,
             (struct stored_caveat){MS(30), MS(40), .kind = STORED_CAVEAT_LOST_SWITCHES});
    assert_int_equal(wait_of(1).via, VIA_MUTEX);
    assert_int_equal(wait_of(1).flags, 0);
    assert_int_equal(wait_of(1).other.thread, 0);
    story_free(&story);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_signal_goes_to_the_oldest_waiter),
        cmocka_unit_test(a_waiter_that_timed_out_takes_no_signal),
        cmocka_unit_test(a_call_on_another_object_or_long_before_the_wake_up_is_not_the_cause),
        cmocka_unit_test(two_calls_at_once_leave_the_waker_unknown),
        cmocka_unit_test(the_thread_on_a_cpu_at_the_wake_up_is_inferred_and_not_a_later_one),
        cmocka_unit_test(of_two_threads_on_cpus_only_their_process_is_named),
        cmocka_unit_test(another_process_cannot_wake_a_private_futex),
        cmocka_unit_test(a_wake_up_at_the_deadline_is_the_clocks_whoever_was_running),
        cmocka_unit_test(a_childs_exit_is_taken_to_end_only_a_sleep_that_was_cut_short),
        cmocka_unit_test(a_wait_whose_end_was_lost_is_not_taken_for_one_that_never_ended),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
