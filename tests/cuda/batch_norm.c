/* Batch norm on the GPU: its layouts, its accuracy, and what keeps the host from waiting. */
#include <wick/device.h>

#include "tests/cuda/support/helpers.h"

static wk_tensor *normalise(wk_tensors in, void *user) {
    (void)user;
    return wk_batch_norm(in.v[0], in.v[1], in.v[2], in.v[3], in.v[4], true, 0.25, 1e-5);
}

/* The square keeps x's layout in the gradient that batch norm gets. */
static wk_tensor *normalise_and_square(wk_tensors in, void *user) {
    wk_tensor *y = normalise(in, user);
    return wk_mul(y, y);
}

static wk_tensor *images(wk_ints shape, wk_dtype dtype, bool channels_last) {
    const int64_t *v = shape.v;
    wk_tensor *x = wk_randn(channels_last ? WK_INTS(v[0], v[2], v[3], v[1]) : shape, dtype, WK_CPU, NULL);
    return wk_detach(channels_last ? wk_permute(x, WK_INTS(0, 3, 1, 2)) : x);
}

static void check(test_function function, wk_tensor *x, double tolerance) {
    wk_ints channels = WK_INTS(wk_shape(x).v[1]);
    wk_dtype dtype = wk_dtype_of(x) == WK_F64 ? WK_F64 : WK_F32;
    wk_tensor *vectors[4];
    for (int i = 0; i < 4; i++) {
        vectors[i] = wk_requires_grad_(wk_rand(channels, dtype, WK_CPU, NULL), i >= 2);
    }
    assert_like_cpu(function, WK_TENSORS(wk_requires_grad_(x, true), vectors[0], vectors[1], vectors[2], vectors[3]),
                    NULL, tolerance);
}

TEST_EACH(batch_norm_is_the_cpus_in_packs_and_across_blocks, 3) {
    const double tolerances[] = {[WK_F32] = 1e-5, [WK_F64] = 1e-13, [WK_BF16] = 0x1p-6};
    check(normalise_and_square, images(WK_INTS(2, 24, 3, 5), _i, true), tolerances[_i]);  /* packs of channels */
    check(normalise_and_square, images(WK_INTS(3, 264, 1, 1), _i, true), tolerances[_i]); /* in several blocks */
    check(normalise_and_square, images(WK_INTS(3, 3, 4, 6), _i, false), tolerances[_i]);  /* packs of positions */
    check(normalise, images(WK_INTS(3, 19, 7, 7), _i, true), tolerances[_i]);             /* bands, in two layouts */
    check(normalise, images(WK_INTS(1, 1, 67, 63), _i, false), tolerances[_i]);
}

/* At this mean a float32 steps by 1/16, so sums of x and x^2 in float32 would keep nothing of the spread. */
TEST_EACH(batch_norm_loses_nothing_to_a_large_mean_or_a_first_outlier, 2) {
    check(normalise, wk_add_scalar(images(WK_INTS(4, 4, 8, 8), WK_F32, _i), 1e6), 1e-5);
    wk_tensor *x = images(WK_INTS(1, 1, 64, 64), _i ? WK_F64 : WK_F32, false);
    wk_fill_(wk_select(wk_view(x, WK_INTS(-1)), 0, 0), 1e3);
    check(normalise, x, _i ? 1e-13 : 1e-5);
}

static wk_module *cumulative_layer(void) {
    wk_batch_norm_options options = WK_BATCH_NORM_DEFAULTS;
    options.cumulative = true;
    options.device = GPU;
    return wk_batch_norm_new(1, &options);
}

static wk_tensor *column(double first, double second) {
    return wk_to_device(TENSOR(WK_F32, WK_INTS(2, 1), first, second), GPU);
}

static wk_tensor *activate(double weight) {
    wk_tensor *leaf = wk_requires_grad_(wk_to_device(F32(weight), GPU), true);
    return wk_batch_norm_leaky_relu_(column(1, 2), NULL, NULL, leaf, NULL, true, 0.1, 1e-5, 0.1);
}

TEST(cumulative_and_activated_batch_norm_read_nothing_on_the_host) {
    wk_module *layer = cumulative_layer();
    sim_counters start = sim_get_counters();
    wk_backward(wk_sum(wk_forward(layer, column(0, 2))));
    wk_forward(layer, wk_zeros(WK_INTS(0, 1), WK_F32, GPU));
    wk_forward(layer, column(3, 7));
    wk_backward(wk_sum(activate(2)));
    ck_assert_uint_eq(sim_counters_since(start).downloads, 0);
    ck_assert_uint_eq(sim_counters_since(start).synchronizations, 0);
    assert_values(wk_get_buffer(layer, "running_mean"), 3);
    assert_values(wk_get_buffer(layer, "running_var"), 5);
    assert_values(wk_get_buffer(layer, "num_batches_tracked"), 2);
    wk_module_free(layer);
}

TEST(a_weight_that_cannot_be_undone_is_reported_at_the_next_read_and_stops_running_statistics) {
    wk_module *layer = cumulative_layer();
    ck_assert_ptr_nonnull(activate(0));
    wk_item(wk_sum(wk_forward(layer, column(3, 7))));
    assert_error(WK_ERROR_AUTOGRAD, "batch_norm_leaky_relu_", "channel 0's weight");
    assert_values(wk_get_buffer(layer, "running_mean"), 0);
    assert_values(wk_get_buffer(layer, "running_var"), 1);
    assert_values(wk_get_buffer(layer, "num_batches_tracked"), 0);
    wk_module_free(layer);
}

TEST(a_fault_holds_the_running_statistics_of_merged_shards_too) {
    wk_tensor *running_mean = wk_zeros(WK_INTS(1), WK_F32, GPU);
    wk_tensor *running_var = wk_ones(WK_INTS(1), WK_F32, GPU);
    wk_tensor *counts = wk_to_device(I64(1, 1), GPU);
    for (int faults = 1; faults >= 0; faults--) {
        ck_assert_ptr_nonnull(activate(faults ? 0 : 2));
        wk_batch_norm_gather_stats_with_counts(NULL, NULL, column(3, 7), column(INFINITY, INFINITY), counts,
                                               running_mean, running_var, 0.5, 0);
        ck_assert_int_eq(wk_device_synchronize(GPU), faults ? WK_ERROR_AUTOGRAD : WK_OK);
        wk_error_clear();
        assert_values(running_mean, faults ? 0 : 2.5);
        assert_values(running_var, faults ? 1 : 4.5);
    }
}
