/* What the kernel tests share: a run for each instruction set, and arrays in each layout with plain access to them. */
#ifndef WICK_TESTS_CORE_CPU_ARRAYS_H
#define WICK_TESTS_CORE_CPU_ARRAYS_H

#include "core/backend/backend.h"
#include "tests/support/test.h"

/* The instruction sets that this machine can run, the slowest first. */
int isa_count(void);
const char *isa_name(int index);
const wki_backend *use_isa(int index);

/* A test that runs once for each of them, with its kernels as `cpu`. */
#define KERNEL_TEST(name) \
    static void name##_body(const wki_backend *cpu); \
    TEST_EACH(name, isa_count()) { \
        name##_body(use_isa(_i)); \
    } \
    static void name##_body(const wki_backend *cpu)

typedef enum {
    ROW_MAJOR,
    COLUMN_MAJOR,
    CHANNELS_LAST, /* dimension 1 varies fastest */
    PADDED,        /* contiguous rows with gaps between them */
    SPREAD,        /* gaps between all elements */
    LAYOUTS
} layout;

/* A layout from the tests' own random sequence, which starts afresh in each test. */
layout any_layout(void);
/* Uniform in [low, high). */
double any_number(double low, double high);

/* The scope owns these. All bits of a new array are set, in the gaps too, so a float that was never written is NaN. */
wki_array new_array(wk_ints shape, wk_dtype dtype, layout how);
wki_array random_array(wk_ints shape, wk_dtype dtype, layout how, double low, double high);
wki_array vector_of(test_values values, wk_dtype dtype);
/* float64 and row-major. */
wki_array zeros(wk_ints shape);
wki_array copy_of(const wki_array *array);

wk_ints shape_of(const wki_array *array);
int64_t length_of(const wki_array *array);
/* The distance between row-major positions along a dimension. */
int64_t step_along(const wki_array *array, int dim);

/* By row-major position. `get_broadcast` takes a position in `shape`. */
void *address_of(const wki_array *array, int64_t position);
double get(const wki_array *array, int64_t position);
double get_broadcast(const wki_array *array, const wki_array *shape, int64_t position);
void set(const wki_array *array, int64_t position, double value);

/* A few roundings in the dtype; 0 for an integer. */
double tolerance_of(wk_dtype dtype);
/* As test.h compares values. */
bool agree(double value, double expected, double tolerance);

/* The values agree, and the gaps of `array`, which came from new_array, are as they were. */
void check_array(const char *file, int line, const wki_array *array, const wki_array *expected, double tolerance);
#define assert_array(array, expected, tolerance) check_array(__FILE__, __LINE__, array, expected, tolerance)
#define assert_array_values(array, tolerance, ...) \
    do { \
        wki_array listed = vector_of(VALUES(__VA_ARGS__), WK_F64); \
        assert_array(array, &listed, tolerance); \
    } while (0)

#define assert_runs(call) ck_assert_msg((call) == WK_OK, "%s", wk_error_message())

#endif
