/* Worked cases of the law in docs/views-and-autograd.md, each with the value that it must give. */
#include <stdio.h>

#include "tests/core/helpers.h"

TEST(write_to_overlapping_windows_is_refused) {
    wk_tensor *x = F32(1, 2, 3, 4);
    ck_assert_ptr_null(wk_add_scalar_(wk_unfold(x, 0, 2, 1), 10));
    assert_error(WK_ERROR_IN_PLACE, "add_()", "overlaps itself");
    assert_values(x, 1, 2, 3, 4);
    ck_assert_uint_eq(wk_version(x), 0);
    wk_add_scalar_(wk_unfold(x, 0, 2, 2), 10);
    assert_values(x, 11, 12, 13, 14);
}

TEST(write_to_a_slice_of_an_unbind_output_is_refused) {
    wk_tensors rows = wk_unbind(times_one(wk_view(LEAF(1, 2, 3, 4), WK_INTS(2, 2))), 0);
    wk_add_scalar_(wk_slice(rows.v[0], 0, 0, 1, 1), 1);
    assert_error(WK_ERROR_IN_PLACE, "one of several outputs", "Clone it first");
}

TEST(write_through_a_detach_names_the_saver_the_writer_and_its_line) {
    wk_tensor *x = LEAF(1, 2);
    wk_tensor *y = wk_exp(x);
    int line = (wk_fill_(wk_detach(y), 0), __LINE__);
    ck_assert_int_eq(wk_backward(wk_sum(y)), WK_ERROR_VERSION);
    char place[64];
    snprintf(place, sizeof place, WICK_WITH_BACKTRACE ? "(semantics.c:%d)" : "(addr2line -e ", line);
    assert_error(WK_ERROR_VERSION, "the output of exp", "shape [2]", "overwritten by fill_", place);
    ck_assert_ptr_null(wk_grad(x));
}

TEST(write_through_a_full_slice_reaches_both_gradients) {
    wk_tensor *x = LEAF(2, 3);
    wk_tensor *w = LEAF(5, 7);
    wk_tensor *y = times_one(x);
    wk_mul_(wk_slice(y, 0, 0, INT64_MAX, 1), w);
    wk_backward(wk_sum(y));
    assert_values(wk_grad(x), 5, 7);
    assert_values(wk_grad(w), 2, 3);
}

TEST(cat_counts_constants_when_it_places_a_gradient) {
    wk_tensor *x = LEAF(1);
    backward_with(wk_cat(WK_TENSORS(F64(0), F64(0), x), 0), F64(2, 3, 5));
    assert_values(wk_grad(x), 5);
}

TEST(a_million_chained_adds_run_and_free_without_recursion) {
    wk_tensor *x = LEAF(0);
    wk_tensor *one = F64(1);
    wk_tensor *y = wk_retain(x);
    for (int i = 0; i < 1000000; i++) {
        wk_scope step = wk_scope_begin();
        wk_tensor *next = wk_retain(wk_add(y, one));
        wk_scope_end(step, NULL);
        wk_release(y);
        y = next;
    }
    wk_backward(y);
    assert_values(y, 1e6);
    wk_release(y);
    assert_values(wk_grad(x), 1);
}

TEST(matmul_never_reads_its_destination) {
    wk_tensor *out = wk_full(WK_INTS(2, 2), NAN, WK_F32, WK_CPU);
    wk_matmul_out(out, TENSOR(WK_F32, WK_INTS(2, 1), 1, 2), TENSOR(WK_F32, WK_INTS(1, 2), 3, 4));
    assert_values(out, 3, 4, 6, 8);
    wk_matmul_out(wk_fill_(out, NAN), wk_zeros(WK_INTS(2, 0), WK_F32, WK_CPU), wk_zeros(WK_INTS(0, 2), WK_F32, WK_CPU));
    assert_values(out, 0, 0, 0, 0);
}

TEST(weight_gradient_of_a_transposed_batch_is_one_product) {
    wk_tensor *numbers = wk_arange(1, 13, 1, WK_F64, WK_CPU);
    wk_tensor *x = wk_transpose(wk_view(numbers, WK_INTS(2, 3, 2)), 0, 1);
    wk_tensor *w = wk_requires_grad_(TENSOR(WK_F64, WK_INTS(2, 2), 1, 0, 1, 2), true);
    backward_with(wk_matmul(x, w), wk_view(numbers, WK_INTS(3, 2, 2)));
    assert_values(wk_grad(w), 266, 302, 302, 344);

    /* A product for each entry of the batch would need a weight's worth of memory for each. */
    enum { BATCH = 64, WIDTH = 128 };
    x = wk_transpose(wk_ones(WK_INTS(2, BATCH, WIDTH), WK_F32, WK_CPU), 0, 1);
    w = wk_requires_grad_(wk_ones(WK_INTS(WIDTH, WIDTH), WK_F32, WK_CPU), true);
    wk_tensor *loss = wk_sum(wk_matmul(x, w));
    size_t before = live_bytes();
    wk_memory_reset_peak(WK_CPU);
    wk_backward(loss);
    ck_assert_uint_lt(wk_memory_stat(WK_CPU, WK_MEMORY_PEAK_BYTES) - before, sizeof(float) * BATCH * WIDTH * WIDTH / 2);
}

TEST(products_are_never_views_and_can_be_written) {
    wk_tensor *x = wk_requires_grad_(wk_ones(WK_INTS(2, 3, 4), WK_F32, WK_CPU), true);
    wk_tensor *w = wk_ones(WK_INTS(4, 4), WK_F32, WK_CPU);
    wk_tensor *v = wk_ones(WK_INTS(4), WK_F32, WK_CPU);
    wk_tensor *results[] = {wk_matmul(x, w), wk_matmul(x, v), wk_matmul(v, wk_transpose(x, 1, 2)), wk_linear(x, w, v),
                            wk_linear(x, w, NULL)};
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        ck_assert(!wk_is_view(results[i]));
        ck_assert_ptr_eq(wk_mul_scalar_(results[i], 2), results[i]);
    }
}

TEST(norm_of_a_long_tensor_keeps_its_digits) {
    assert_values(wk_get_total_norm(WK_TENSORS(wk_full(WK_INTS(1 << 24), 0.1, WK_F32, WK_CPU)), 2), 409.6);
}

TEST(total_norm_takes_any_p) {
    wk_tensors tensors = WK_TENSORS(F32(2, -4), F32(1));
    assert_values(wk_get_total_norm(tensors, INFINITY), 4);
    assert_values(wk_get_total_norm(tensors, -INFINITY), 1);
    assert_values(wk_get_total_norm(tensors, -1), 0.5714286);
    assert_values(wk_get_total_norm(tensors, 0), 3);
    assert_values(wk_get_total_norm(WK_TENSORS(wk_zeros(WK_INTS(0), WK_F32, WK_CPU), F32(3, -4)), INFINITY), 4);
    assert_values(wk_get_total_norm(WK_NO_TENSORS, 2), 0);
}

TEST(foreach_norms_share_a_buffer_and_nothing_else) {
    wk_tensor *norms[3];
    wk_foreach_norm(norms, WK_TENSORS(F32(3, 4), F64(5, 12), F32(8, 15)), 2);
    ck_assert(wk_shares_storage(norms[0], norms[2]) && !wk_is_view(norms[1]) && wk_dtype_of(norms[1]) == WK_F64);
    wk_mul_scalar_(norms[1], 2);
    assert_values(wk_stack((wk_tensors){norms, 3}, 0), 5, 26, 17);
    ck_assert(wk_version(norms[0]) == 0 && wk_version(norms[1]) == 1);
    wk_as_strided(norms[0], WK_INTS(2), WK_INTS(4), wk_storage_offset(norms[0]));
    assert_error(WK_ERROR_SHAPE, "reaches outside");
}

TEST(batch_norm_moves_its_running_statistics_unless_refused) {
    wk_tensor *mean = F32(0);
    wk_tensor *var = F32(1);
    wk_batch_norm(TENSOR(WK_F32, WK_INTS(2, 1), 1, 5), mean, var, NULL, NULL, true, 0.1, 1e-5);
    wk_batch_norm(TENSOR(WK_F32, WK_INTS(1, 1), 7), mean, var, NULL, NULL, true, 0.1, 1e-5);
    assert_error(WK_ERROR_SHAPE, "more than one value");
    assert_values(mean, 0.3);
    assert_values(var, 1.7);
    ck_assert(wk_version(mean) == 1 && wk_version(var) == 1);
}

TEST(two_batch_norms_with_the_same_running_statistics_share_one_backward) {
    wk_tensor *mean = F64(0);
    wk_tensor *var = F64(1);
    wk_tensor *weight = LEAF(1);
    wk_tensor *bias = LEAF(0);
    wk_tensor *first = wk_batch_norm(TENSOR(WK_F64, WK_INTS(2, 1), 1, 5), mean, var, weight, bias, true, 0.1, 1e-5);
    wk_tensor *second = wk_batch_norm(TENSOR(WK_F64, WK_INTS(2, 1), 2, 8), mean, var, weight, bias, true, 0.1, 1e-5);
    backward_with(wk_add(first, second), TENSOR(WK_F64, WK_INTS(2, 1), 1, 3));
    assert_values(wk_grad(weight), 3.999996);
    assert_values(wk_grad(bias), 8);
}

TEST(running_statistics_saved_by_another_op_are_caught) {
    wk_tensor *mean = F64(1);
    wk_tensor *loss = wk_mul(LEAF(2), mean);
    wk_batch_norm(TENSOR(WK_F64, WK_INTS(2, 1), 1, 5), mean, F64(1), NULL, NULL, true, 0.1, 1e-5);
    wk_backward(loss);
    assert_error(WK_ERROR_VERSION, "input 1 of mul", "overwritten by batch_norm");
}

TEST(batch_norm_parts_join_an_empty_shard_and_a_full_one) {
    wk_tensor *shards[] = {wk_zeros(WK_INTS(0, 1), WK_F32, WK_CPU), TENSOR(WK_F32, WK_INTS(3, 1), 2, 4, 9)};
    wk_tensor *means[2];
    wk_tensor *invstds[2];
    for (int r = 0; r < 2; r++) {
        wk_batch_norm_stats(&means[r], &invstds[r], shards[r], 1e-5);
    }
    wk_tensor *counts = I64(0, 3);
    wk_tensor *running_mean = F32(0);
    wk_tensor *running_var = F32(1);
    wk_tensor *mean = NULL;
    wk_tensor *invstd = NULL;
    wk_batch_norm_gather_stats_with_counts(&mean, &invstd, wk_stack((wk_tensors){means, 2}, 0),
                                           wk_stack((wk_tensors){invstds, 2}, 0), counts, running_mean, running_var,
                                           0.1, 1e-5);
    assert_values(wk_batch_norm_elemt(shards[1], NULL, NULL, mean, invstd), -1.019049, -0.339683, 1.358732);
    assert_values(running_mean, 0.5);
    assert_values(running_var, 2.2);

    wk_tensor *grad = TENSOR(WK_F32, WK_INTS(3, 1), 1, 0, 0);
    wk_tensor *sum_dy = NULL;
    wk_tensor *sum_dy_xmu = NULL;
    wk_batch_norm_backward_reduce(&sum_dy, &sum_dy_xmu, NULL, grad, shards[1], mean, invstd);
    assert_values(wk_batch_norm_backward_elemt(grad, shards[1], mean, invstd, NULL, sum_dy, sum_dy_xmu, counts),
                  0.108873, -0.152422, 0.043549);
}

TEST(batch_norm_is_accurate_where_the_mean_falls_between_two_floats) {
    wk_tensor *x = TENSOR(WK_F32, WK_INTS(2, 1), 1e6, 1e6 + 0.0625);
    assert_values(wk_batch_norm(x, NULL, NULL, NULL, NULL, true, 0.1, 0), -1, 1);
    wk_tensor *mean = NULL;
    wk_tensor *invstd = NULL;
    wk_batch_norm_stats(&mean, &invstd, x, 0);
    assert_values(wk_batch_norm_elemt(x, NULL, NULL, mean, invstd), -1, 1);
}

enum { LAYERS = 8, ROWS = 512, CHANNELS = 64 };

/* The bytes that a stack of normalised and activated layers keeps for backward. */
static size_t kept_by_layers(bool in_place, wk_tensor *x, wk_tensor *weight, wk_tensor *bias) {
    size_t before = live_bytes();
    wk_scope forward = wk_scope_begin();
    wk_tensor *mixing = wk_eye(CHANNELS, CHANNELS, WK_F32, WK_CPU);
    wk_tensor *y = x;
    for (int layer = 0; layer < LAYERS; layer++) {
        y = wk_matmul(y, mixing);
        y = in_place ? wk_batch_norm_leaky_relu_(y, NULL, NULL, weight, bias, true, 0.1, 1e-5, 0.1)
                     : wk_leaky_relu_(wk_batch_norm(y, NULL, NULL, weight, bias, true, 0.1, 1e-5), 0.1);
    }
    wk_tensor *loss = wk_scope_end(forward, wk_mean(wk_sin(y)));
    size_t kept = live_bytes() - before;
    wk_backward(loss);
    return kept;
}

TEST(activated_batch_norm_keeps_one_buffer_where_the_pair_keeps_two) {
    const size_t buffers = sizeof(float) * LAYERS * ROWS * CHANNELS;
    wk_tensor *x = wk_randn(WK_INTS(ROWS, CHANNELS), WK_F32, WK_CPU, NULL);
    wk_tensor *weight = wk_uniform_(wk_empty(WK_INTS(CHANNELS), WK_F32, WK_CPU), 0.5, 1.5, NULL);
    wk_tensor *bias = wk_randn(WK_INTS(CHANNELS), WK_F32, WK_CPU, NULL);
    wk_tensor *weights[] = {wk_requires_grad_(wk_clone(weight), true), wk_requires_grad_(wk_clone(weight), true)};
    ck_assert_uint_eq(kept_by_layers(false, x, weights[0], bias) / buffers, 2);
    ck_assert_uint_eq(kept_by_layers(true, x, weights[1], bias) / buffers, 1);
    assert_close(wk_grad(weights[1]), wk_grad(weights[0]), 1e-6);
}

TEST(activated_batch_norm_refuses_a_weight_that_it_cannot_undo) {
    wk_tensor *x = TENSOR(WK_F64, WK_INTS(2, 2), 1, 2, 3, 5);
    wk_batch_norm_leaky_relu_(x, NULL, NULL, LEAF(1, 0), NULL, true, 0.1, 1e-5, 0.1);
    assert_error(WK_ERROR_AUTOGRAD, "channel 1's weight");
    assert_values(x, 1, 2, 3, 5);
}

TEST(cross_entropy_with_every_target_ignored_has_a_zero_gradient) {
    wk_tensor *logits = wk_requires_grad_(TENSOR(WK_F32, WK_INTS(2, 2), 1, 2, 3, 4), true);
    wk_tensor *loss = wk_cross_entropy(logits, I64(-100, -100), NULL);
    wk_backward(loss);
    assert_values(loss, NAN);
    assert_values(wk_grad(logits), 0, 0, 0, 0);
}

TEST(cross_entropy_passes_over_masked_classes_and_ignored_rows) {
    wk_tensor *logits = wk_requires_grad_(TENSOR(WK_F32, WK_INTS(2, 3), 0, -INFINITY, 0, NAN, INFINITY, 1), true);
    wk_tensor *loss = wk_cross_entropy(logits, I64(0, -100), NULL);
    wk_backward(loss);
    assert_values(loss, M_LN2);
    assert_values(wk_grad(logits), -0.5, 0, 0.5, 0, 0, 0);
}

TEST(cross_entropy_combines_weights_smoothing_and_an_ignored_row) {
    wk_cross_entropy_options options = WK_CROSS_ENTROPY_DEFAULTS;
    options.weight = F32(1, 3);
    options.label_smoothing = 0.2;
    assert_values(wk_cross_entropy(TENSOR(WK_F32, WK_INTS(3, 2), 0, 1, 2, 0, 5, 5), I64(0, 1, -100), &options),
                  1.757828);
}

TEST(an_index_out_of_range_is_named_with_its_position) {
    wk_tensor *table = wk_zeros(WK_INTS(3, 2), WK_F32, WK_CPU);
    wk_cross_entropy(table, I64(0, 1, 77), NULL);
    assert_error(WK_ERROR_INDEX, "cross_entropy()", "77", "position 2");
    wk_index_select(table, 0, I64(0, -5));
    assert_error(WK_ERROR_INDEX, "index_select()", "-5", "position 1");
}
