#include "lib/base/clock_map.h"
#include "lib/base/json.h"
#include "lib/base/strtab.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/base/vec.h"
#include "tests/support/unit.h"

TEST(map_agrees_with_an_array_under_random_changes)
{
    uint64_t expected[64][8] = {{0}};
    uint64_t seed = 1;
    struct map map = {0};

    for (uint64_t step = 1; step < 100000; step++) {
        uint32_t a = random_below(&seed, 64);
        uint32_t b = random_below(&seed, 8);

        assert_int_equal(map_get(&map, a, b), expected[a][b]);
        if (random_below(&seed, 2)) {
            map_put(&map, a, b, expected[a][b] = step);
        } else {
            assert_int_equal(map_take(&map, a, b), expected[a][b]);
            expected[a][b] = 0;
        }
    }
    map_free(&map);
}

TEST(a_cleared_bump_reuses_its_memory_and_allocations_never_overlap)
{
    enum {
        COUNT = 100
    };
    struct bump bump = {0};
    uint64_t seed = 1;

    for (int round = 0; round < 10; round++) {
        uint8_t *blocks[COUNT];
        size_t sizes[COUNT];

        for (size_t i = 0; i < COUNT; i++) {
            sizes[i] = 1 + random_below(&seed, 100000);
            blocks[i] = memset(bump_allocate(&bump, sizes[i]), (int)i, sizes[i]);
        }
        for (size_t i = 0; i < COUNT; i++)
            assert_true(blocks[i][0] == i && blocks[i][sizes[i] - 1] == i);
        bump_clear(&bump);
    }

    void *first = bump_allocate(&bump, 1);

    bump_clear(&bump);
    assert_ptr_equal(bump_allocate(&bump, 1), first);
    bump_free(&bump);
}

TEST(equal_texts_get_one_id)
{
    struct strtab table = {0};
    uint32_t id = strtab_intern(&table, "abc");

    assert_int_equal(strtab_intern_bytes(&table, "abcd", 3), id);
    assert_int_not_equal(strtab_intern(&table, "ab"), id);
    assert_int_equal(strtab_intern(&table, ""), 0);
    assert_string_equal(strtab_text(&table, id), "abc");
    strtab_free(&table);
}

TEST(durations_and_sizes_parse_as_typed)
{
    static const char *const wrong[] = {"",      "5",    "ms",     "-1s",         "1e3s",
                                        "0x10s", "nans", "1.2.3s", "99999999999h"};
    int64_t ns;
    uint64_t bytes;

    assert_true(units_parse_duration("1.5 ms", &ns));
    assert_int_equal(ns, 1500000);
    assert_true(units_parse_size("100M", &bytes));
    assert_int_equal(bytes, 104857600);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(units_parse_duration(wrong[i], &ns));
    assert_int_equal(strcmp(units_duration(999600).text, "1.00 ms"), 0);
}

TEST(terminal_escapes_and_invalid_bytes_become_text)
{
    char *printable = text_printable("é\033[2J\xc2\x9b\xed\xa0\x80");

    assert_string_equal(printable, "é\\x1b[2J\\xc2\\x9b\\xed\\xa0\\x80");
    free(printable);
}

static bool gather(void *context, const void *bytes, size_t size)
{
    vec_append((byte_vec *)context, bytes, size);
    return true;
}

TEST(json_is_escaped_and_exact)
{
    static struct json json;
    byte_vec out = {0};

    json_init(&json, gather, &out);
    json_begin_object(&json);
    json_string(json_key(&json, "s"), "\"\\\n\xffé");
    json_begin_array(json_key(&json, "n"));
    json_int(&json, INT64_MIN);
    json_milliseconds(&json, -1500);
    json_milliseconds(&json, 2000000);
    json_time(&json, TIME_UNKNOWN);
    json_end_array(&json);
    json_end_object(&json);
    assert_true(json_flush(&json));
    vec_push(&out, 0);
    assert_string_equal((const char *)out.items, "{\"s\":\"\\\"\\\\\\u000a\\ufffdé\","
                                                 "\"n\":[-9223372036854775808,-0.0015,2,null]}");
    vec_free(&out);
}

TEST(ticks_are_interpolated_between_pairs)
{
    struct clock_map map = {0};

    clock_map_add(&map, (struct clock_pair){1000, 0});
    clock_map_add(&map, (struct clock_pair){3000, 1000});
    clock_map_add(&map, (struct clock_pair){5000, 1500});
    assert_int_equal(clock_map_time(&map, 2000), 500);
    assert_int_equal(clock_map_time(&map, 4000), 1250);
    assert_int_equal(clock_map_time(&map, 9000), 3000);
    clock_map_free(&map);
}

/* An item of any size holds its key in its first byte, and its first place in the next two. */
static int compare_keys(const void *a, const void *b)
{
    return COMPARE(*(const uint8_t *)a, *(const uint8_t *)b);
}

static uint32_t rank_of(const uint8_t *item)
{
    return (uint32_t)(item[0] << 16 | item[1] << 8 | item[2]);
}

TEST(sorting_keeps_equal_items_in_their_order)
{
    static const size_t sizes[] = {3, 4, 8, 200};

    for (size_t round = 0; round < 200; round++) {
        size_t size = sizes[round % COUNT_OF(sizes)];
        size_t count = round * round / 16;
        uint8_t *items = memory_new(count, size);
        uint64_t sum = 0;

        for (size_t i = 0; i < count; i++) {
            uint8_t *item = items + i * size;

            memcpy(item,
                   (uint8_t[]){(uint8_t)((i + round) * 2654435761u >> 13 & 7), (uint8_t)(i >> 8),
                               (uint8_t)i},
                   3);
            sum += rank_of(item);
        }
        sort_stable(items, count, size, compare_keys);
        for (size_t i = 0; i < count; i++) {
            assert_true(!i || rank_of(items + (i - 1) * size) < rank_of(items + i * size));
            sum -= rank_of(items + i * size);
        }
        assert_int_equal(sum, 0);
        free(items);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array_under_random_changes),
        cmocka_unit_test(a_cleared_bump_reuses_its_memory_and_allocations_never_overlap),
        cmocka_unit_test(equal_texts_get_one_id),
        cmocka_unit_test(durations_and_sizes_parse_as_typed),
        cmocka_unit_test(terminal_escapes_and_invalid_bytes_become_text),
        cmocka_unit_test(json_is_escaped_and_exact),
        cmocka_unit_test(ticks_are_interpolated_between_pairs),
        cmocka_unit_test(sorting_keeps_equal_items_in_their_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
