#include "collector/capture/storms.h"

#include "tests/support/unit.h"

struct fixture {
    struct feed feed; /* first, so that it leads to the fixture */
    struct tasks tasks;
    struct storms storms;
    struct live_thread *thread;
    int64_t time;
    int64_t unsampled;      /* in all */
    unsigned missed_starts; /* of long runs */
    bool is_off;
};

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for stand-ins. */
int64_t __wrap_feed_time(const struct feed *feed)
{
    return ((const struct fixture *)feed)->time;
}

void __wrap_perf_events_set_sampling(struct perf_events *events, bool on)
{
    ((struct fixture *)events)->is_off = !on;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int set_up(void **state)
{
    struct fixture *fixture = *state = memory_new(1, sizeof(*fixture));

    feed_init(&fixture->feed);
    fixture->feed.now.time = 0;
    fixture->tasks = (struct tasks){.feed = &fixture->feed, .kernel_reports = true};
    fixture->storms = (struct storms){&fixture->tasks, .perf = (struct perf_events *)fixture};
    fixture->thread = tasks_add_process(&fixture->tasks, INT32_MAX, NULL, 0)->threads.items[0];
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;

    tasks_free(&fixture->tasks);
    feed_free(&fixture->feed);
    free(fixture);
    return 0;
}

/* The thread spends so long in a state, and passes come as they are due. */
static void spend(struct fixture *fixture, enum thread_state state, int64_t duration)
{
    struct feed *feed = &fixture->feed;
    int64_t end = fixture->time + duration;

    tasks_set_state(&fixture->tasks, fixture->thread, state, fixture->time, 1);
    feed->batch->switches.count = 0;
    while (fixture->time < end) {
        int64_t next = MIN(feed->now.time + UNHURRIED_PASS, end);

        fixture->unsampled += fixture->is_off ? next - fixture->time : 0;
        fixture->time = next;
        if (next == feed->now.time + UNHURRIED_PASS) {
            feed->now.time = next;
            storms_watch(&fixture->storms);
        }
    }
}

static void take_turns(struct fixture *fixture, int64_t turn, int64_t sleep, int64_t duration)
{
    for (int64_t end = fixture->time + duration; fixture->time < end;) {
        spend(fixture, THREAD_RUNNING, turn);
        spend(fixture, THREAD_BLOCKED, sleep);
    }
}

static void storm(struct fixture *fixture, int64_t duration)
{
    take_turns(fixture, 30 * MICROSECOND, 70 * MICROSECOND, duration);
}

static void a_storm_is_sampled_only_now_and_then(void **state)
{
    struct fixture *fixture = *state;

    storm(fixture, 30 * MILLISECOND);
    assert_int_equal(fixture->unsampled, 0);
    storm(fixture, 5 * SECOND);
    assert_in_range(fixture->unsampled, 4250 * MILLISECOND, 4800 * MILLISECOND);
    spend(fixture, THREAD_BLOCKED, 70 * MILLISECOND);
    assert_false(fixture->is_off);
}

static void rare_or_longer_turns_are_always_sampled(void **state)
{
    struct fixture *fixture = *state;

    take_turns(fixture, 30 * MICROSECOND, 700 * MICROSECOND, SECOND);
    take_turns(fixture, 300 * MICROSECOND, 50 * MICROSECOND, SECOND);
    assert_int_equal(fixture->unsampled, 0);
}

static void a_long_run_is_sampled_however_often_it_is_preempted(void **state)
{
    struct fixture *fixture = *state;

    storm(fixture, 100 * MILLISECOND);
    assert_true(fixture->is_off);
    fixture->unsampled = 0;
    for (int turn = 0; turn < 1000; turn++) {
        spend(fixture, THREAD_RUNNING, 100 * MICROSECOND);
        spend(fixture, THREAD_PREEMPTED, 100 * MICROSECOND);
    }
    assert_in_range(fixture->unsampled, 1, 2 * LONG_RUN + UNHURRIED_PASS);
}

static void a_long_window_of_short_turns_is_sampled(void **state)
{
    struct fixture *fixture = *state;

    storm(fixture, 100 * MILLISECOND);
    fixture->unsampled = 0;
    vec_push(&fixture->thread->windows, (struct open_window){.start = fixture->time});
    storm(fixture, SECOND);
    assert_in_range(fixture->unsampled, 1, 12 * MILLISECOND);
}

static void slow_work_that_recurs_comes_to_be_sampled_from_its_start(void **state)
{
    struct fixture *fixture = *state;

    for (int round = 0; round < 50; round++) {
        storm(fixture, 200 * MILLISECOND);
        fixture->missed_starts += fixture->is_off;
        spend(fixture, THREAD_RUNNING, 3 * MILLISECOND);
        spend(fixture, THREAD_BLOCKED, 70 * MICROSECOND);
    }
    assert_in_range(fixture->missed_starts, 1, 3);
}

static void every_unsampled_stretch_is_recorded(void **state)
{
    struct fixture *fixture = *state;
    int64_t told = 0;

    storm(fixture, 1200 * MILLISECOND);
    assert_true(fixture->is_off);
    storms_resume_sampling(&fixture->storms);
    vec_each (item, &fixture->feed.batch->items) {
        if (item->kind == ITEM_CAVEAT && item->caveat.kind == STORED_CAVEAT_UNSAMPLED)
            told += item->caveat.end - item->caveat.start;
    }
    assert_int_equal(told, fixture->unsampled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_storm_is_sampled_only_now_and_then, set_up, tear_down),
        cmocka_unit_test_setup_teardown(rare_or_longer_turns_are_always_sampled, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_long_run_is_sampled_however_often_it_is_preempted, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_long_window_of_short_turns_is_sampled, set_up, tear_down),
        cmocka_unit_test_setup_teardown(slow_work_that_recurs_comes_to_be_sampled_from_its_start,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(every_unsampled_stretch_is_recorded, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
