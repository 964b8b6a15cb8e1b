#include "tests/support/unit.h"

#include "lib/binary/search/anchor.h"
#include "lib/binary/search/plan.h"
#include "lib/binary/search/references.h"

static struct image *image;

static int open_subject(void **state)
{
    (void)state;
    image = image_open(SUBJECT, &(struct error){0});
    return !image;
}

static const char *count_call(void *count, struct flow *flow, size_t node)
{
    ++*(size_t *)count;
    return flow_is_call(flow, node) ? NULL : "it is no call";
}

/* The text of the error, or "". */
static const char *read_one(const char *text, anchor_reader *reader, bool in_helper, void *context)
{
    static struct error error;

    return anchors_read(image, &(struct anchor){text, "It", reader, in_helper}, 1, context, &error)
               ? ""
               : error.text;
}

TEST(a_string_is_found_across_any_boundary_and_the_first_of_several_is_told)
{
    const char *const texts[] = {"not in the file", "astride a boundary", "used in a helper"};

    assert_int_equal(references_first_string(image, texts, 1), 1);
    assert_int_equal(references_first_string(image, texts, COUNT_OF(texts)), 1);
    assert_int_equal(references_first_string(image, texts + 2, 1), 0);
}

TEST(bytes_are_found_at_every_offset)
{
    uint8_t bytes[300];

    for (size_t at = 0; at + 4 <= sizeof(bytes); at++) {
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = (uint8_t) "axxd"[i % 4];
        assert_null(references_find_bytes(bytes, bytes + sizeof(bytes), "abcd", 4));
        for (size_t i = 0; i < 4; i++)
            bytes[at + i] = (uint8_t) "abcd"[i];
        assert_ptr_equal(references_find_bytes(bytes, bytes + sizeof(bytes), "abcd", 4),
                         bytes + at);
    }
}

TEST(the_calls_of_a_helper_stand_for_its_string)
{
    size_t count = 0;

    assert_string_equal(read_one("used in a helper", count_call, true, &count), "");
    assert_int_equal(count, 2);
    assert_non_null(
        strstr(read_one("used in a helper", count_call, false, &count), "it is no call"));
}

TEST(an_anchor_that_leads_nowhere_is_an_error)
{
    assert_string_equal(read_one("absent", count_call, true, NULL), "It was not found");
    assert_string_equal(read_one("nothing calls", count_call, true, NULL),
                        "It was not found, but only a helper of it");
}

static const char *probe_after(void *context, struct flow *flow, size_t node)
{
    struct probe_plan plan = {0};
    bool fits = plan_add(&plan, flow, node + 1, 0);

    *(bool *)context = fits;
    assert_null(fits ? plan_add(&plan, flow, node + 2, 0) : NULL);
    plan_free(&plan);
    return NULL;
}

static bool fits_after(const char *text)
{
    bool fits;

    assert_string_equal(read_one(text, probe_after, false, &fits), "");
    return fits;
}

TEST(no_probe_goes_where_a_jump_may_land_or_a_value_be_spoilt)
{
    assert_true(fits_after("straight"));
    assert_false(fits_after("a loop into it"));
    assert_false(fits_after("a switch"));
    assert_false(fits_after("a cold part"));
    assert_false(fits_after("a leaf"));
    assert_false(fits_after("wide vectors"));
}

static const char *compare_with_loop(void *context, struct flow *flow, size_t node)
{
    size_t call = flow_search(flow, node, GRAPH_FORWARD, flow_is_call);
    size_t after = flow_search(flow, call, GRAPH_FORWARD, flow_is_branch) + 1;

    (void)context;
    assert_true(graph_dominates(&flow->graph, node, call));
    assert_false(graph_dominates(&flow->graph, call, node));
    assert_false(graph_equivalent(&flow->graph, node, call));
    assert_false(graph_equivalent(&flow->graph, call, after));
    assert_true(graph_equivalent(&flow->graph, node, after));
    return NULL;
}

TEST(what_is_inside_a_loop_does_not_pair_with_what_is_outside)
{
    assert_string_equal(read_one("a loop into it", compare_with_loop, false, NULL), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_string_is_found_across_any_boundary_and_the_first_of_several_is_told),
        cmocka_unit_test(bytes_are_found_at_every_offset),
        cmocka_unit_test(the_calls_of_a_helper_stand_for_its_string),
        cmocka_unit_test(an_anchor_that_leads_nowhere_is_an_error),
        cmocka_unit_test(no_probe_goes_where_a_jump_may_land_or_a_value_be_spoilt),
        cmocka_unit_test(what_is_inside_a_loop_does_not_pair_with_what_is_outside),
    };

    return cmocka_run_group_tests(tests, open_subject, NULL);
}
