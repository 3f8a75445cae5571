/* Layer, RMS, group and instance norm against their formula in float64 ops, where the op table's samples do not reach.
 */
#include <float.h>
#include <wick/normalization.h>
#include <wick/precision.h>

#include "tests/core/cpu/arrays.h"

typedef enum { LAYER, RMS, GROUP, GROUP_CHANNELS_LAST, KINDS } norm_kind;

static const double eps = 1e-3;

/* x is [N, C, P]. Layer and RMS norm take P as 1. */
static wk_tensor *fused(norm_kind kind, wk_tensor *x, int64_t groups, wk_tensor *weight, wk_tensor *bias) {
    if (kind == GROUP_CHANNELS_LAST) {
        x = wk_transpose(wk_contiguous(wk_transpose(x, 1, 2)), 1, 2);
    }
    if (kind >= GROUP) {
        return wk_group_norm(x, groups, weight, bias, eps);
    }
    wk_tensor *rows = wk_squeeze(x, 2);
    wk_tensor *y = kind == LAYER ? wk_layer_norm(rows, wk_shape(weight), weight, bias, eps)
                                 : wk_add(wk_rms_norm(rows, wk_shape(weight), weight, eps), bias);
    return wk_unsqueeze(y, 2);
}

static wk_tensor *by_formula(norm_kind kind, wk_tensor *x, int64_t groups, wk_tensor *weight, wk_tensor *bias) {
    wk_tensor *rows = wk_reshape(x, WK_INTS(wk_shape(x).v[0] * groups, -1));
    for (int round = 0; kind != RMS && round < 2; round++) {
        rows = wk_sub(rows, wk_mean_dims(rows, WK_INTS(1), true));
    }
    wk_tensor *invstd = wk_rsqrt(wk_add_scalar(wk_mean_dims(wk_mul(rows, rows), WK_INTS(1), true), eps));
    wk_tensor *xhat = wk_reshape(wk_mul(rows, invstd), wk_shape(x));
    return wk_add(wk_mul(xhat, wk_unsqueeze(weight, 1)), wk_unsqueeze(bias, 1));
}

/* Beside the largest of the expected values. */
static void assert_near(wk_tensor *t, wk_tensor *expected, double tolerance) {
    double error = wk_item(wk_max(wk_abs(wk_sub(wk_to_dtype(t, WK_F64), expected))));
    ck_assert_double_le(error, tolerance * wk_item(wk_max(wk_abs(expected))));
}

static void check_norm(norm_kind kind, wk_tensor *x, int64_t groups, double tolerance) {
    wk_dtype dtype = wk_dtype_of(x), parameter_dtype = dtype == WK_F64 ? WK_F64 : WK_F32;
    wk_tensor *in[] = {x, wk_randn(WK_INTS(wk_shape(x).v[1]), parameter_dtype, WK_CPU, NULL),
                       wk_randn(WK_INTS(wk_shape(x).v[1]), parameter_dtype, WK_CPU, NULL)};
    wk_tensor *wide[3];
    for (int i = 0; i < 3; i++) {
        wide[i] = wk_requires_grad_(wk_clone(wk_to_dtype(in[i], WK_F64)), true);
        wk_requires_grad_(in[i], true);
    }
    wk_tensor *grad = wk_randn(wk_shape(x), dtype, WK_CPU, NULL);
    wk_tensor *y = fused(kind, in[0], groups, in[1], in[2]),
              *expected = by_formula(kind, wide[0], groups, wide[1], wide[2]);
    wk_backward(wk_add(wk_sum(wk_mul(y, grad)), wk_sum(wk_mul(expected, grad))));
    assert_ok();
    assert_near(y, expected, tolerance);
    for (int i = 0; i < 3; i++) {
        assert_near(wk_grad(in[i]), wk_grad(wide[i]), tolerance);
    }
}

KERNEL_TEST(norms_follow_their_formula_in_every_cut_of_the_work) {
    (void)cpu;
    /* Samples, channels, points and groups. */
    static const int64_t rows[][4] = {{1, 7, 1, 1}, {5, 16, 1, 1}, {37, 45, 1, 1}, {2100, 9, 1, 1}, {3, 2077, 1, 1}};
    static const int64_t planes[][4] = {
        {3, 6, 1, 2}, {2, 12, 49, 4}, {1, 3, 17000, 3}, {3, 20, 1100, 1}, {1, 300, 70, 30}};
    for (norm_kind kind = 0; kind < KINDS; kind++) {
        for (size_t i = 0; i < 3 * COUNT_OF(rows); i++) {
            const int64_t *s = (kind >= GROUP ? planes : rows)[i / 3];
            wk_scope scope = wk_scope_begin();
            check_norm(kind, wk_randn(WK_INTS(s[0], s[1], s[2]), i % 3, WK_CPU, NULL), s[3], tolerance_of(i % 3));
            wk_scope_end(scope, NULL);
        }
    }
}

/* In float32 the spread is then a few units in the last place, and its square is beyond the range. */
TEST_EACH(norms_are_accurate_however_large_the_mean, KINDS) {
    wk_ints shape = _i >= GROUP ? WK_INTS(2, 6, 500) : WK_INTS(4, 1000, 1);
    for (int power = 0; power <= 80; power += 80) {
        wk_tensor *x = wk_add_scalar(wk_randn(shape, WK_F32, WK_CPU, NULL), 3e6);
        check_norm(_i, wk_mul_scalar(x, ldexp(1, power)), _i >= GROUP ? 2 : 1, tolerance_of(WK_F32));
    }
}

TEST(norms_give_the_same_bits_whether_threads_share_units_or_bands) {
    wk_tensor *x = wk_requires_grad_(wk_randn(WK_INTS(3, 8, 9000), WK_F64, WK_CPU, NULL), true);
    wk_tensor *weight = wk_randn(WK_INTS(8), WK_F64, WK_CPU, NULL);
    for (norm_kind kind = GROUP; kind < KINDS; kind++) {
        wk_tensor *results[2];
        for (int threads = 1; threads <= 2; threads++) {
            wk_set_num_threads(threads);
            wk_tensor *y = fused(kind, x, 1, weight, NULL);
            wk_set_grad(x, NULL);
            wk_backward(wk_sum(wk_sin(y)));
            results[threads - 1] = wk_stack(WK_TENSORS(y, wk_grad(x)), 0);
        }
        assert_equal(results[1], results[0]);
    }
}

TEST(group_norm_keeps_channels_last) {
    wk_tensor *x = wk_randn(WK_INTS(2, 4, 5), WK_F32, WK_CPU, NULL);
    ck_assert_int_eq(wk_strides(fused(GROUP_CHANNELS_LAST, x, 2, NULL, NULL)).v[1], 1);
    ck_assert_int_eq(wk_strides(fused(GROUP, x, 2, NULL, NULL)).v[2], 1);
}

TEST_EACH(rms_norm_takes_the_machine_epsilon_of_the_type_that_it_computes_in, WK_BF16 + 1) {
    wk_tensor *x = test_vector(VALUES(0, 0x1p-20), _i);
    assert_equal(wk_rms_norm(x, WK_INTS(2), NULL, WK_MACHINE_EPS),
                 wk_rms_norm(x, WK_INTS(2), NULL, _i == WK_F64 ? DBL_EPSILON : FLT_EPSILON));
}

TEST(instance_norm_of_an_empty_batch_leaves_the_running_statistics) {
    wk_tensor *mean = F32(1, 2), *variance = F32(3, 4);
    assert_shape(
        wk_instance_norm(wk_zeros(WK_INTS(0, 2, 3), WK_F32, WK_CPU), mean, variance, NULL, NULL, true, 0.1, eps), 0, 2,
        3);
    assert_values(wk_cat(WK_TENSORS(mean, variance), 0), 1, 2, 3, 4);
}

TEST(autocast_runs_norms_in_float32) {
    wk_tensor *x = wk_randn(WK_INTS(2, 4), WK_BF16, WK_CPU, NULL), *weight = F32(1, 2, 3, 4);
    wk_tensor *expected = wk_layer_norm(wk_to_dtype(x, WK_F32), WK_INTS(4), weight, NULL, eps);
    ck_assert_int_eq(wk_dtype_of(wk_layer_norm(x, WK_INTS(4), weight, NULL, eps)), WK_BF16);
    wk_set_autocast(WK_BF16);
    assert_equal(wk_layer_norm(x, WK_INTS(4), weight, NULL, eps), expected);
    for (int use_input_stats = 0; use_input_stats < 2; use_input_stats++) {
        wk_tensor *y =
            wk_instance_norm(wk_unsqueeze(x, 0), F32(0, 0), F32(1, 1), NULL, NULL, use_input_stats, 0.1, eps);
        ck_assert_int_eq(wk_dtype_of(y), WK_F32);
    }
}

TEST_EACH(running_statistics_keep_their_own_digits_beside_a_narrower_input, 2) {
    wk_dtype wide = _i ? WK_F64 : WK_F32;
    wk_tensor *mean = test_vector(VALUES(0), wide), *variance = test_vector(VALUES(1), wide);
    wk_instance_norm(TENSOR(WK_BF16, WK_INTS(1, 1, 3), 1, 2, 4), mean, variance, NULL, NULL, true, 0.1, eps);
    assert_close(wk_cat(WK_TENSORS(mean, variance), 0), F64(0.7 / 3, 0.9 + 0.7 / 3), tolerance_of(wide));
}
