/* Cross-entropy's kernels at each size of group, and at every alignment of a row. */
#include <wick/device.h>
#include <wick/precision.h>

#include "tests/cuda/support/helpers.h"

static wk_tensor *loss_of(wk_tensors in, void *user) {
    wk_cross_entropy_options options = *(const wk_cross_entropy_options *)user;
    options.weight = in.n > 2 ? in.v[2] : NULL;
    return wk_cross_entropy(in.v[0], in.v[1], &options);
}

static const double tolerances[] = {[WK_F32] = 1e-6, [WK_F64] = 1e-14, [WK_BF16] = 0x1p-8};

/* A thread, a warp and a block for a row; more rows than the grid has groups; an image's classes, which lie apart. */
static const wk_ints shapes[] = {{2, {300, 10}}, {2, {270, 19}},    {2, {9, 333}},
                                 {2, {9, 2051}}, {3, {2, 21, 130}}, {3, {2, 40, 3}}};

TEST_EACH(cross_entropy_is_like_the_cpu_for_rows_of_every_length, COUNT_OF(shapes)) {
    sim_get_settings()->multiprocessors = 1;
    wk_ints shape = shapes[_i];
    wk_ints rows = {shape.n - 1, {shape.v[0], shape.v[2]}};
    for (wk_dtype dtype = WK_F32; dtype <= WK_BF16; dtype++) {
        wk_tensor *logits = wk_mul_scalar(wk_randn(shape, dtype, WK_CPU, NULL), 3);
        wk_fill_(wk_slice(logits, 1, 0, 2, 1), -INFINITY);
        wk_tensor *target = wk_randint(2, shape.v[1], rows, WK_I64, WK_CPU, NULL);
        wk_fill_(wk_select(target, 0, 1), -100);
        wk_fill_(wk_select(logits, 0, 1), NAN);
        wk_tensor *inputs[] = {wk_requires_grad_(logits, true), target,
                               wk_rand(WK_INTS(shape.v[1]), dtype, WK_CPU, NULL)};
        wk_cross_entropy_options options = WK_CROSS_ENTROPY_DEFAULTS;
        options.reduction = (wk_reduction)((_i + dtype) % 3);
        options.label_smoothing = (_i + dtype) % 2 ? 0.1 : 0;
        assert_like_cpu(loss_of, ((wk_tensors){inputs, dtype == WK_F32 ? 2 : 3}), &options, tolerances[dtype]);
    }
}

TEST(rows_that_are_aligned_unlike_their_gradient_are_like_the_cpu) {
    wk_tensor *logits = wk_detach(wk_slice(wk_randn(WK_INTS(5, 103), WK_F32, WK_CPU, NULL), 1, 1, 101, 1));
    assert_like_cpu(loss_of, WK_TENSORS(wk_requires_grad_(logits, true), I64(0, 99, 3, 50, 4)),
                    &(wk_cross_entropy_options)WK_CROSS_ENTROPY_DEFAULTS, 1e-6);
}

static wk_tensor *autocast_loss(wk_tensors in, void *user) {
    (void)user;
    wk_set_autocast(WK_BF16);
    wk_tensor *loss = wk_cross_entropy(in.v[0], in.v[1], NULL);
    wk_set_autocast(WK_F32);
    return loss;
}

TEST(gpt2s_vocabulary_in_bfloat16_has_a_float32_loss) {
    wk_tensor *logits = wk_randn(WK_INTS(2, 50257), WK_BF16, WK_CPU, NULL);
    assert_like_cpu(autocast_loss, WK_TENSORS(logits, I64(50256, 0)), NULL, 1e-6);
    assert_like_cpu(autocast_loss, WK_TENSORS(wk_requires_grad_(logits, true), I64(50256, 0)), NULL, 0x1p-8);
}

TEST(a_bad_target_is_reported_at_the_next_read_and_costs_no_wait) {
    wk_tensor *logits = wk_requires_grad_(wk_zeros(WK_INTS(4, 3), WK_F32, GPU), true);
    wk_tensor *target = wk_to_device(I64(0, 1e15, -7, 2), GPU);
    sim_counters start = sim_get_counters();
    wk_tensor *loss = wk_cross_entropy(logits, target, NULL);
    ck_assert_uint_eq(sim_counters_since(start).launches, 1);
    wk_backward(loss);
    assert_ok();
    ck_assert_uint_eq(sim_counters_since(start).synchronizations, 0);
    wk_item(loss);
    assert_error(WK_ERROR_INDEX, "cross_entropy", "target 1000000000000000 at position 1", "3 classes");
}
