/* What every suite uses: test registration, small tensors from literals, and assertions on tensors and errors.
 *
 * Each test runs in a process of its own, in a fresh temporary working directory, inside a scope, with alias checks on
 * and seed 0. It fails if it leaves an error pending or any of the library's memory live. */
#ifndef WICK_TESTS_SUPPORT_TEST_H
#define WICK_TESTS_SUPPORT_TEST_H

#include <check.h>
#include <math.h>
#include <wick/wick.h>

void test_register(const TTest *test, int runs);

/* TEST(a_sentence_about_behaviour) { ... }. A TEST_EACH body runs `runs` times, with _i counting them. */
#define TEST_EACH(name, runs) \
    static void name(int _i); \
    __attribute__((constructor)) static void name##_register(void) { \
        static const TTest test = {#name, name, __FILE__, __LINE__}; \
        test_register(&test, (int)(runs)); \
    } \
    static void name(int _i __attribute__((unused)))
#define TEST(name) TEST_EACH(name, 1)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
    const double *v;
    size_t n;
} test_values;
#define VALUES(...) ((test_values){(const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__}))})

/* Vectors from literals; LEAF is a float64 one that requires grad. */
wk_tensor *test_vector(test_values values, wk_dtype dtype);
#define F32(...) test_vector(VALUES(__VA_ARGS__), WK_F32)
#define F64(...) test_vector(VALUES(__VA_ARGS__), WK_F64)
#define I64(...) test_vector(VALUES(__VA_ARGS__), WK_I64)
#define LEAF(...) wk_requires_grad_(F64(__VA_ARGS__), true)

/* A tensor that is not a view, from literals in row-major order: TENSOR(WK_F32, WK_INTS(2, 1), 5, 6). */
wk_tensor *test_tensor(test_values values, wk_ints shape, wk_dtype dtype);
#define TENSOR(dtype, shape, ...) test_tensor(VALUES(__VA_ARGS__), shape, dtype)

/* Values agree if they differ by at most tolerance * (1 + |expected|), are the same infinity, or are both NaN. */
void test_assert_values(const char *file, int line, const wk_tensor *t, test_values expected, double tolerance);
void test_assert_close(const char *file, int line, const wk_tensor *t, const wk_tensor *expected, double tolerance);
void test_assert_shape(const char *file, int line, const wk_tensor *t, wk_ints expected);
void test_assert_error(const char *file, int line, wk_status status, const char *const *words);

#define assert_ok() ck_assert_msg(wk_error() == WK_OK, "%s", wk_error_message())
#define assert_values(t, ...) test_assert_values(__FILE__, __LINE__, t, VALUES(__VA_ARGS__), 1e-6)
#define assert_close(t, expected, tolerance) test_assert_close(__FILE__, __LINE__, t, expected, tolerance)
#define assert_equal(t, expected) assert_close(t, expected, 0)
#define assert_shape(t, ...) test_assert_shape(__FILE__, __LINE__, t, WK_INTS(__VA_ARGS__))
/* That error is pending, and its message holds each of the words. Clears it. */
#define assert_error(status, ...) \
    test_assert_error(__FILE__, __LINE__, status, (const char *const[]){__VA_ARGS__, NULL})

/* Runs `body` in a scope again and again, with the library's first allocation failing, then its second, and so on,
 * until it gets through. Each run must end in WK_ERROR_MEMORY and free all it took. Returns the number of failed runs.
 */
int test_fail_each_allocation(void (*body)(void *user), void *user);

#endif
