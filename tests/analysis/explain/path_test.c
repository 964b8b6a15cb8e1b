/* Paths through waits whose times and wakers are chosen. Thread 1 is the one that is explained. */
#include "analysis/explain/path.h"
#include "lib/recording/syscalls.h"
#include "tests/analysis/story.h"
#include "tests/support/random.h"
#include "tests/support/unit.h"

struct told_wait {
    uint64_t thread;
    double start;
    double end;
    enum via via;
    uint32_t waker;
    unsigned flags;
};

/* Each thread runs in "main workN" from 0 to 1000 ms, but for its waits, which are in "main waitN".
 */
static const struct model *tell(struct story *story, unsigned threads,
                                const struct told_wait *waits, size_t count)
{
    story_begin(story, threads);
    for (uint32_t thread = 1; thread <= threads; thread++) {
        double time = 0;

        for (size_t i = 0; i <= count; i++) {
            if (i < count && waits[i].thread != thread)
                continue;
            story_switch(story, time, thread, THREAD_RUNNING);
            for (int ms = (int)time; ms + 0.5 < (i < count ? waits[i].start : 1000); ms++)
                story_sample(story, ms + 0.5, thread, words_format("main work%u", thread).text,
                             SYSCALL_NONE);
            if (i == count)
                break;
            story_switch(story, waits[i].start, thread, THREAD_BLOCKED);
            story_sample(story, waits[i].start + 0.1, thread,
                         words_format("main wait%u", thread).text, SYSCALL_POLL);
            time = waits[i].end;
        }
    }
    story_end(story, 1000);
    for (const struct told_wait *wait = waits; wait < waits + count; wait++) {
        model_add_wait(story->model, (uint32_t)wait->thread,
                       &(struct wait){.start = MS(wait->start),
                                      .end = MS(wait->end),
                                      .other.thread = wait->waker,
                                      .via = (uint8_t)wait->via,
                                      .flags = (uint8_t)wait->flags});
    }
    return story->model;
}

static void assert_covers(const struct path *path)
{
    int64_t time = path->start;

    vec_each (step, &path->steps) {
        assert_int_equal(step->start, time);
        assert_true(step->duration > 0);
        time += step->duration;
    }
    assert_int_equal(time, path->start + path->duration);
}

/* The path of thread 1 up to 1000 ms, as "1 running 100, 2 blocked 900", and its verdict. */
static void expect(unsigned threads, const struct told_wait *waits, size_t count, const char *steps,
                   const char *verdict)
{
    struct story story;
    struct explainer *explainer = explainer_create(tell(&story, threads, waits, count));
    struct path path = path_of_thread(explainer, 1, 0, MS(1000));
    char *words = path_verdict(story.model, &path);
    sentence text = {0};

    assert_covers(&path);
    vec_each (step, &path.steps) {
        sentence_add(&text, "%s%u %s %d", text.count ? ", " : "", step->thread,
                     step_state_name(step->state), (int)(step->duration / MILLISECOND));
    }
    assert_string_equal(text.items, steps);
    assert_string_equal(words, verdict);
    free(words);
    vec_free(&text);
    path_free(&path);
    explainer_destroy(explainer);
    story_free(&story);
}

TEST(a_wait_goes_to_its_waker_through_any_number_of_threads)
{
    const struct told_wait waits[] = {
        {1, 100, 900, VIA_SOCKET, 2, 0},
        {2, 0, 100, VIA_SOCKET, 1, 0},
        {2, 150, 850, VIA_MUTEX, 3, 0},
    };

    expect(3, waits, COUNT_OF(waits),
           "1 running 100, 2 running 50, 3 running 700, 2 running 50, 1 running 100",
           "1.00 s: p3 (pid 103) ran for 700 ms, mostly in work3; p2 (pid 102) waited for it on a "
           "mutex, in wait2 (poll); p1 (pid 101) waited for p2 (pid 102) on a socket, in wait1 "
           "(poll)");
}

TEST(of_parallel_jobs_the_last_to_end_was_the_slow_one_throughout)
{
    const struct told_wait waits[] = {
        {1, 20, 800, VIA_PIPE, 2, 0},
        {1, 810, 900, VIA_PIPE, 3, 0},
        {2, 0, 10, VIA_PIPE, 1, 0},
        {3, 0, 15, VIA_PIPE, 1, 0},
    };

    expect(3, waits, COUNT_OF(waits), "1 running 15, 3 running 885, 1 running 100",
           "1.00 s: p3 (pid 103) ran for 885 ms, mostly in work3; p1 (pid 101) waited for it on a "
           "pipe, in wait1 (poll)");
}

TEST(a_busy_server_does_not_answer_for_its_clients_own_work)
{
    const struct told_wait waits[] = {{1, 700, 900, VIA_SOCKET, 2, 0},
                                      {2, 0, 10, VIA_SOCKET, 1, 0}};

    expect(2, waits, COUNT_OF(waits), "1 running 700, 2 running 200, 1 running 100",
           "1.00 s: p1 (pid 101) ran for 800 ms, mostly in work1");
}

TEST(a_culprit_is_reached_the_way_that_holds_most_of_its_time)
{
    const struct told_wait waits[] = {
        {1, 0, 240, VIA_MUTEX, 2, 0},
        {1, 250, 490, VIA_MUTEX, 2, 0},
        {1, 500, 800, VIA_SOCKET, 2, 0},
    };

    expect(2, waits, COUNT_OF(waits),
           "2 running 240, 1 running 10, 2 running 240, 1 running 10, 2 running 300, 1 running 200",
           "1.00 s: p2 (pid 102) ran for 780 ms, mostly in work2; p1 (pid 101) waited for it on a "
           "mutex, in wait1 (poll)");
}

TEST(a_culprit_that_holds_little_is_said_to)
{
    const struct told_wait waits[] = {
        {1, 0, 260, VIA_MUTEX, 2, 0},
        {1, 300, 550, VIA_MUTEX, 3, 0},
        {1, 600, 850, VIA_MUTEX, 4, 0},
    };

    expect(4, waits, COUNT_OF(waits),
           "2 running 260, 1 running 40, 3 running 250, 1 running 50, 4 running 250, 1 running 150",
           "1.00 s: p2 (pid 102) ran for 260 ms, mostly in work2; p1 (pid 101) waited for it on a "
           "mutex, in wait1 (poll); the time is spread, and this culprit has only 26% of it");
}

TEST(retries_after_a_timeout_are_one_wait)
{
    const struct told_wait waits[] = {
        {1, 100, 500, VIA_CONDITION, 0, WAIT_TIMED_OUT},
        {1, 500.25, 900, VIA_CONDITION, 2, 0},
    };

    expect(2, waits, COUNT_OF(waits), "1 running 100, 2 running 800, 1 running 100",
           "1.00 s: p2 (pid 102) ran for 800 ms, mostly in work2; p1 (pid 101) waited for it on a "
           "condition variable, in wait1 (poll)");
}

TEST(an_idle_thread_is_no_culprit_but_a_timer_is)
{
    struct told_wait waits[] = {{1, 100, 900, VIA_SOCKET, 2, 0}, {2, 50, 890, VIA_UNKNOWN, 0, 0}};

    expect(
        2, waits, COUNT_OF(waits), "1 running 100, 2 unknown 790, 2 running 10, 1 running 100",
        "1.00 s: 790 ms is unaccounted for, because what p2 (pid 102) was waiting for in wait2 "
        "(poll) was not seen; p1 (pid 101) waited for p2 (pid 102) on a socket, in wait1 (poll)");
    waits[1].flags = WAIT_TIMED_OUT;
    expect(2, waits, COUNT_OF(waits), "1 running 100, 2 blocked 790, 2 running 10, 1 running 100",
           "1.00 s: p2 (pid 102) was blocked for 790 ms in wait2 (poll), until its timeout; p1 "
           "(pid 101) waited for it on a socket, in wait1 (poll)");
}

TEST(a_holder_of_a_lock_is_never_idle)
{
    const struct told_wait waits[] = {{1, 100, 900, VIA_FILE_LOCK, 2, 0},
                                      {2, 50, 890, VIA_SOCKET, 0, 0}};

    expect(2, waits, COUNT_OF(waits), "1 running 100, 2 blocked 790, 2 running 10, 1 running 100",
           "1.00 s: p2 (pid 102) was blocked for 790 ms in wait2 (poll); p1 (pid 101) waited for "
           "it on a file lock, in wait1 (poll)");
}

TEST(a_stopped_thread_is_called_stopped)
{
    const struct told_wait waits[] = {{1, 100, 900, VIA_SOCKET, 2, 0},
                                      {2, 50, 890, VIA_STOP, 3, 0}};

    expect(3, waits, COUNT_OF(waits), "1 running 100, 2 stopped 790, 2 running 10, 1 running 100",
           "1.00 s: p2 (pid 102) was stopped for 790 ms, by a signal or a debugger; p1 (pid 101) "
           "waited for it on a socket, in wait1 (poll)");
}

TEST(any_waits_give_a_path_that_covers_its_time_exactly)
{
    for (uint64_t round = 1; round <= 100; round++) {
        VEC(struct told_wait) waits = {0};
        uint64_t seed = round;
        struct story story;

        for (uint32_t thread = 1; thread <= 4; thread++) {
            for (uint32_t time = random_below(&seed, 50); time < 850;) {
                uint32_t end = time + 1 + random_below(&seed, 100);

                vec_push(&waits,
                         (struct told_wait){thread, time, end, random_below(&seed, VIA_COUNT),
                                            random_below(&seed, 5), random_below(&seed, 32)});
                time = end + 1 + random_below(&seed, 10);
            }
        }

        struct explainer *explainer = explainer_create(tell(&story, 4, waits.items, waits.count));
        struct path path = path_of_thread(explainer, 1, MS(3), MS(997));

        assert_covers(&path);
        free(path_verdict(story.model, &path));
        path_free(&path);
        explainer_destroy(explainer);
        story_free(&story);
        vec_free(&waits);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_goes_to_its_waker_through_any_number_of_threads),
        cmocka_unit_test(of_parallel_jobs_the_last_to_end_was_the_slow_one_throughout),
        cmocka_unit_test(a_busy_server_does_not_answer_for_its_clients_own_work),
        cmocka_unit_test(a_culprit_is_reached_the_way_that_holds_most_of_its_time),
        cmocka_unit_test(a_culprit_that_holds_little_is_said_to),
        cmocka_unit_test(retries_after_a_timeout_are_one_wait),
        cmocka_unit_test(an_idle_thread_is_no_culprit_but_a_timer_is),
        cmocka_unit_test(a_holder_of_a_lock_is_never_idle),
        cmocka_unit_test(a_stopped_thread_is_called_stopped),
        cmocka_unit_test(any_waits_give_a_path_that_covers_its_time_exactly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
