/* Activation checkpointing on a GPU. */
#include "tests/cuda/support/helpers.h"

static wk_tensor *block(wk_tensors inputs, void *shift) {
    wk_tensor *x = inputs.v[0];
    wk_tensor *hidden = wk_tanh(wk_add(x, wk_scalar(*(double *)shift)));
    return wk_where(wk_gt(x, wk_scalar(0)), wk_mul(hidden, hidden), hidden);
}

static wk_tensor *checkpointed(wk_tensors inputs, void *shift) {
    return wk_activation_checkpoint(block, inputs, shift);
}

TEST_EACH(activation_checkpointing_gives_the_cpus_gradients, 3) {
    double shift = 0.5;
    wk_tensor *x = wk_requires_grad_(wk_randn(WK_INTS(3, 200), (wk_dtype)_i, WK_CPU, NULL), true);
    assert_like_cpu(checkpointed, WK_TENSORS(x), &shift, _i == WK_BF16 ? 0x1p-7 : 1e-6);
}

TEST_EACH(activation_checkpointing_never_waits_and_still_sees_a_changed_function, 2) {
    double shift = 0.5;
    wk_scope scope = wk_scope_begin();
    wk_tensor *y = checkpointed(WK_TENSORS(test_twin(LEAF(1), GPU)), &shift);
    shift += _i * 1e-9;
    ck_assert_int_eq(wk_backward(y), WK_OK);
    wk_scope_end(scope, NULL);
    ck_assert_uint_eq(sim_get_counters().synchronizations, 0);
    ck_assert_uint_eq(wk_memory_stat(GPU, WK_MEMORY_LIVE_BYTES), 0);
    wk_device_synchronize(GPU);
    if (_i) {
        assert_error(WK_ERROR_AUTOGRAD, "activation_checkpoint computed something else");
    }
}
