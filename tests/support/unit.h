/* cmocka with the headers that it needs, and seeded random numbers for property tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/support/random.h"

/* Defines a test for cmocka_unit_test(). */
#define TEST(name) static void name(void **state __attribute__((unused)))
