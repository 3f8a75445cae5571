/* Tensors from literals, and the assertions on tensors and errors. */
#include <stdlib.h>
#include <string.h>

#include "core/runtime/error.h"
#include "tests/support/test.h"

#define REQUIRE(condition, ...) \
    do { \
        if (!(condition)) { \
            _ck_assert_failed(file, line, #condition, __VA_ARGS__); \
        } \
    } while (0)

wk_tensor *test_tensor(test_values values, wk_ints shape, wk_dtype dtype) {
    int64_t count = 1;
    for (int d = 0; d < shape.n; d++) {
        count *= shape.v[d];
    }
    ck_assert_int_eq(count, (int64_t)values.n);
    return wk_to_dtype(wk_from_array(values.v, shape, WK_F64, WK_CPU), dtype);
}

wk_tensor *test_vector(test_values values, wk_dtype dtype) {
    return test_tensor(values, WK_INTS((int64_t)values.n), dtype);
}

static double *read_values(const char *file, int line, const wk_tensor *t) {
    REQUIRE(wk_error() == WK_OK, "%s", wk_error_message());
    REQUIRE(t != NULL, "the tensor is NULL");
    size_t count = (size_t)wk_numel(t);
    double *values = calloc(count + 1, sizeof(double));
    REQUIRE(wk_to_array(t, values, count, WK_F64) == WK_OK, "%s", wk_error_message());
    return values;
}

void test_assert_values(const char *file, int line, const wk_tensor *t, test_values expected, double tolerance) {
    double *actual = read_values(file, line, t);
    REQUIRE((size_t)wk_numel(t) == expected.n, "%zu elements, expected %zu", (size_t)wk_numel(t), expected.n);
    for (size_t i = 0; i < expected.n; i++) {
        double want = expected.v[i];
        bool agree = isfinite(want) ? fabs(actual[i] - want) <= tolerance * (1 + fabs(want))
                                    : actual[i] == want || (isnan(want) && isnan(actual[i]));
        REQUIRE(agree, "element %zu is %.17g, expected %.17g", i, actual[i], want);
    }
    free(actual);
}

void test_assert_shape(const char *file, int line, const wk_tensor *t, wk_ints expected) {
    wk_ints shape = wk_shape(t);
    REQUIRE(wk_error() == WK_OK, "%s", wk_error_message());
    REQUIRE(shape.n == expected.n && memcmp(shape.v, expected.v, (size_t)shape.n * sizeof(int64_t)) == 0,
            "the shape is %s, expected %s", wki_ints_text(shape).text, wki_ints_text(expected).text);
}

void test_assert_close(const char *file, int line, const wk_tensor *t, const wk_tensor *expected, double tolerance) {
    double *values = read_values(file, line, expected);
    test_assert_shape(file, line, t, wk_shape(expected));
    test_assert_values(file, line, t, (test_values){values, (size_t)wk_numel(expected)}, tolerance);
    free(values);
}

void test_assert_error(const char *file, int line, wk_status status, const char *const *words) {
    REQUIRE(wk_error() == status, "status %d, expected %d: \"%.2000s\"", wk_error(), status, wk_error_message());
    for (; *words; words++) {
        REQUIRE(strstr(wk_error_message(), *words), "\"%s\" is not in \"%.2000s\"", *words, wk_error_message());
    }
    wk_error_clear();
}
