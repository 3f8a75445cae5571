/* The norms' kernels, in the shapes that the op table's samples miss. */
#include "tests/cuda/support/helpers.h"

static const double eps = 1e-3;
static const double tolerances[] = {[WK_F32] = 1e-6, [WK_F64] = 1e-14, [WK_BF16] = 0x1p-7};

static wk_tensor *layer_norm(wk_tensors in, void *user) {
    (void)user;
    return wk_layer_norm(in.v[0], wk_shape(in.v[1]), in.v[1], in.v[2], eps);
}

static wk_tensor *rms_norm(wk_tensors in, void *user) {
    (void)user;
    return wk_rms_norm(in.v[0], wk_shape(in.v[1]), in.v[1], eps);
}

static wk_tensor *group_norm(wk_tensors in, void *groups) {
    return wk_group_norm(in.v[0], *(const int64_t *)groups, in.v[1], in.v[2], eps);
}

static wk_tensor *leaf(wk_tensor *t) {
    return wk_requires_grad_(wk_detach(t), true);
}

/* With a weight and a bias for dimension 1, in float32 beside bfloat16. */
static void check(test_function norm, wk_tensor *x, int64_t groups) {
    wk_dtype dtype = wk_dtype_of(x), wide = dtype == WK_F64 ? WK_F64 : WK_F32;
    wk_tensor *weight = leaf(wk_randn(WK_INTS(wk_shape(x).v[1]), wide, WK_CPU, NULL));
    wk_tensor *bias = wk_requires_grad_(wk_randn(wk_shape(weight), wide, WK_CPU, NULL), norm != rms_norm);
    assert_like_cpu(norm, WK_TENSORS(x, weight, bias), &groups, tolerances[dtype]);
}

/* A warp a row, a block a row, rows too long for the registers, and many bands of rows; with packs and without. */
TEST_EACH(layer_norm_is_the_cpus_for_rows_of_any_length, WK_BF16 + 1) {
    static const int64_t shapes[][2] = {{11, 64}, {3, 776}, {1, 17000}, {2, 2101}, {300, 40}, {4100, 1}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        wk_tensor *x = leaf(wk_randn(WK_INTS(shapes[i][0], shapes[i][1]), _i, WK_CPU, NULL));
        check(i % 3 == 1 ? rms_norm : layer_norm, x, 0);
    }
}

TEST_EACH(group_norm_is_the_cpus_in_both_layouts, 2 * (WK_BF16 + 1)) {
    /* Samples, channels, points and groups. */
    static const int64_t shapes[][4] = {
        {3, 6, 49, 2}, {2, 24, 8, 8}, {1, 2, 4200, 1}, {2, 3, 1501, 3}, {1, 264, 136, 1}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const int64_t *s = shapes[i];
        wk_tensor *x = wk_randn(_i % 2 ? WK_INTS(s[0], s[2], s[1]) : WK_INTS(s[0], s[1], s[2]), _i / 2, WK_CPU, NULL);
        check(group_norm, leaf(_i % 2 ? wk_transpose(x, 1, 2) : x), s[3]);
    }
}

TEST(norms_take_an_input_that_is_not_aligned_or_wants_no_gradient) {
    wk_tensor *x = wk_slice(wk_randn(WK_INTS(257), WK_F32, WK_CPU, NULL), 0, 1, 257, 1);
    for (int wanted = 0; wanted < 2; wanted++) {
        check(layer_norm, wk_requires_grad_(wk_detach(wk_view(x, WK_INTS(4, 64))), wanted), 0);
        check(group_norm, wk_requires_grad_(wk_detach(wk_view(x, WK_INTS(2, 8, 16))), wanted), 2);
    }
}

/* Scaling the input inside the function keeps its gradient near 1, where the comparison sees it. */
static wk_tensor *huge_layer_norm(wk_tensors in, void *user) {
    return layer_norm(WK_TENSORS(wk_mul_scalar(in.v[0], 0x1p80), in.v[1], in.v[2]), user);
}

static wk_tensor *huge_group_norm(wk_tensors in, void *user) {
    return group_norm(WK_TENSORS(wk_mul_scalar(in.v[0], 0x1p80), in.v[1], in.v[2]), user);
}

TEST_EACH(norms_are_accurate_however_large_the_mean, 2) {
    wk_tensor *x = wk_add_scalar(wk_randn(WK_INTS(2, 8, 500), WK_F32, WK_CPU, NULL), 3e6);
    check(_i ? huge_layer_norm : layer_norm, leaf(wk_view(x, WK_INTS(4, 2000))), 0);
    check(_i ? huge_group_norm : group_norm, leaf(x), 2);
    check(_i ? huge_group_norm : group_norm, leaf(wk_transpose(x, 1, 2)), 2);
}

TEST(norms_are_accurate_where_the_first_value_is_an_outlier) {
    wk_tensor *x = wk_randn(WK_INTS(1, 8000), WK_F32, WK_CPU, NULL);
    wk_fill_(wk_select(x, 1, 0), 1e4);
    check(layer_norm, leaf(x), 0);
    check(group_norm, leaf(wk_view(x, WK_INTS(1, 2, 4000))), 1);
}

TEST(instance_norm_leaves_its_running_statistics_after_a_fault) {
    wk_tensor *x = test_twin(wk_randn(WK_INTS(2, 2, 5), WK_F32, WK_CPU, NULL), GPU);
    wk_tensor *mean = test_twin(F32(1, 2), GPU), *variance = test_twin(F32(3, 4), GPU);
    /* A weight of zero is a fault there. */
    wk_batch_norm_leaky_relu_(wk_clone(x), NULL, NULL, test_twin(LEAF(0, 1), GPU), NULL, true, 0.1, eps, 0.5);
    wk_instance_norm(x, mean, variance, NULL, NULL, true, 0.5, eps);
    assert_ok();
    wk_device_synchronize(GPU);
    assert_error(WK_ERROR_AUTOGRAD, "batch_norm_leaky_relu");
    assert_values(wk_cat(WK_TENSORS(mean, variance), 0), 1, 2, 3, 4);
}
