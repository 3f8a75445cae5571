/* Printing tensors, and comparing them whole. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/test.h"

static const char *printed(wk_tensor *t) {
    static char text[4096];
    FILE *file = fmemopen(text, sizeof text, "w");
    wk_print(t, file);
    fclose(file);
    return text;
}

static wk_tensor *counting(wk_ints shape, int64_t count) {
    return wk_view(wk_arange(0, (double)count, 1, WK_I64, WK_CPU), shape);
}

TEST(a_printed_tensor_has_a_description_and_aligned_values) {
    wk_tensor *t = wk_requires_grad_(TENSOR(WK_F32, WK_INTS(2, 3), 1, -2.5, 3, 4, 5, -NAN), true);
    ck_assert_str_eq(printed(t), "float32 [2, 3] on cpu, requires grad\n[[   1 -2.5    3]\n [   4    5  nan]]\n");
    ck_assert_str_eq(printed(wk_transpose(counting(WK_INTS(2, 1, 2), 4), 0, 2)),
                     "int64 [2, 1, 2] on cpu\n[[[0 2]]\n\n [[1 3]]]\n");
    ck_assert_str_eq(printed(wk_scalar_int(INT64_MAX)), "int64 [] on cpu\n9223372036854775807\n");
    ck_assert_str_eq(printed(TENSOR(WK_BOOL, WK_INTS(2), 1, 0)), "bool [2] on cpu\n[ true false]\n");
    ck_assert_str_eq(printed(wk_zeros(WK_INTS(1000000, 0), WK_BF16, WK_CPU)), "bfloat16 [1000000, 0] on cpu\n[]\n");
}

TEST(a_large_tensor_is_abridged_and_a_long_row_is_folded) {
    ck_assert_str_eq(
        printed(counting(WK_INTS(2, 501), 1002)),
        "int64 [2, 501] on cpu\n[[   0    1    2 ...  498  499  500]\n [ 501  502  503 ...  999 1000 1001]]\n");
    const char *text = printed(counting(WK_INTS(100), 100));
    ck_assert_ptr_nonnull(strstr(text, " 24 25\n 26 27 "));
    ck_assert_ptr_nonnull(strstr(text, " 99]\n"));
}

TEST(printing_refuses_null_and_reports_a_failed_write) {
    wk_print(NULL, stdout);
    assert_error(WK_ERROR_ARGUMENT, "print()", "NULL");
    wk_print(F32(1), NULL);
    assert_error(WK_ERROR_ARGUMENT, "the file is NULL");
    FILE *read_only = fopen("/dev/null", "r");
    wk_print(F32(1), read_only);
    fclose(read_only);
    assert_error(WK_ERROR_IO, "print()");
}

TEST(equal_tensors_have_one_shape_and_no_nan) {
    ck_assert(wk_equal(LEAF(1, 2), I64(1, 2)));
    ck_assert(!wk_equal(F32(1, 2), F32(1, 3)));
    ck_assert(!wk_equal(F32(1, 1), F32(1)));
    ck_assert(!wk_equal(F32(NAN), F32(NAN)));
    assert_ok();
    ck_assert(!wk_equal(NULL, NULL));
    assert_error(WK_ERROR_ARGUMENT, "equal()", "NULL");
}

TEST(closeness_is_relative_to_the_second_tensor) {
    ck_assert(wk_allclose(F64(90, 110), F64(100), 0.1, 0));
    ck_assert(!wk_allclose(F64(100), F64(90), 0.1, 0));
    ck_assert(wk_allclose(LEAF(100), F64(90), 0.1, 1));
    ck_assert(wk_allclose(F32(INFINITY), F32(INFINITY), 0, 0));
    ck_assert(!wk_allclose(F32(1), F32(INFINITY), 1, 1));
    ck_assert(!wk_allclose(F32(NAN), F32(NAN), 1, 1));
    assert_ok();
    ck_assert(!wk_allclose(F32(1, 2), F32(1, 2, 3), 1, 1));
    assert_error(WK_ERROR_SHAPE, "allclose()");
    ck_assert(!wk_allclose(F32(1), F32(1), -1, 0));
    assert_error(WK_ERROR_ARGUMENT, "rtol");
}

static void inspect(void *user) {
    printed(user);
    wk_equal(user, user);
    wk_allclose(user, user, 0, 0);
}

TEST(any_allocation_in_an_inspection_may_fail) {
    ck_assert_int_gt(test_fail_each_allocation(inspect, counting(WK_INTS(2, 501), 1002)), 0);
}
