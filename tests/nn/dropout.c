/* The Dropout layers, and what their ops promise beyond the op table. */
#include <wick/dropout.h>
#include <wick/layers/dropout.h>

#include "tests/support/test.h"

static const struct {
    wk_module *(*make)(double p, const wk_dropout_options *options);
    wk_tensor *(*op)(wk_tensor *t, double p, bool training, wk_generator *generator);
    wk_ints shape;
} kinds[] = {{wk_dropout_new, wk_dropout, {2, {5, 6}}},
             {wk_dropout1d_new, wk_dropout1d, {3, {5, 6, 2}}},
             {wk_dropout2d_new, wk_dropout2d, {4, {5, 6, 2, 2}}},
             {wk_dropout3d_new, wk_dropout3d, {4, {30, 2, 2, 2}}}};

TEST_EACH(a_dropout_layer_is_its_op_in_training_and_nothing_in_eval, 2 * COUNT_OF(kinds)) {
    wk_dropout_options options;
    wk_dropout_options_init(&options, sizeof options);
    options.inplace = _i % 2;
    options.generator = wk_generator_new(0);
    wk_module *layer = kinds[_i / 2].make(0.25, &options);
    wk_tensor *x = wk_ones(kinds[_i / 2].shape, WK_F32, WK_CPU);
    wk_tensor *expected = kinds[_i / 2].op(x, 0.25, true, NULL);
    wk_tensor *y = wk_forward(layer, x);
    assert_equal(y, expected);
    ck_assert((y == x) == options.inplace);
    wk_module_eval(layer);
    uint64_t version = wk_version(x);
    ck_assert_ptr_eq(wk_forward(layer, x), x);
    ck_assert_uint_eq(wk_version(x), version);
    ck_assert_uint_eq(wk_generator_get_offset(options.generator), 1);
    wk_generator_free(options.generator);
    wk_module_free(layer);
}

TEST(dropout_of_nothing_draws_nothing_but_a_bad_p_is_always_refused) {
    wk_tensor *x = F32(1, 2);
    ck_assert_ptr_eq(wk_dropout(x, 0, true, NULL), x);
    ck_assert_uint_eq(wk_generator_get_offset(NULL), 0);
    ck_assert_ptr_null(wk_dropout(x, 1.5, false, NULL));
    assert_error(WK_ERROR_ARGUMENT, "dropout()", "1.5");
    ck_assert_ptr_null(wk_dropout2d_new(NAN, NULL));
    assert_error(WK_ERROR_ARGUMENT, "dropout2d_new()", "nan");
}

TEST(dropout_keeps_its_share_and_the_mean) {
    enum { COUNT = 400000 };
    wk_tensor *y = wk_dropout(wk_ones(WK_INTS(COUNT), WK_F64, WK_CPU), 0.1, true, NULL);
    ck_assert_double_eq(wk_item(wk_max(y)), 1 / 0.9);
    ck_assert_double_eq_tol(wk_item(wk_mean(y)), 1, 5 * sqrt(0.1 / 0.9 / COUNT));
}

TEST(dropout_stores_no_mask) {
    wk_tensor *x = wk_requires_grad_(wk_ones(WK_INTS(100000), WK_F32, WK_CPU), true);
    size_t before = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    wk_scope scope = wk_scope_begin();
    wk_tensor *sum = wk_scope_end(scope, wk_sum(wk_dropout(x, 0.5, true, NULL)));
    ck_assert_uint_lt(wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES) - before, 10000);
    wk_backward(sum);
    assert_equal(wk_sum(wk_grad(x)), sum);
}

static wk_tensor *noisy(wk_tensors inputs, void *user) {
    (void)user;
    wk_tensor *hidden = wk_tanh(wk_dropout(inputs.v[0], 0.5, true, NULL));
    return wk_sin(wk_dropout1d_(wk_mul(hidden, hidden), 0.25, true, NULL));
}

TEST(dropout_under_activation_checkpointing_gives_the_same_gradient_and_draws) {
    wk_tensor *x = wk_requires_grad_(wk_randn(WK_INTS(9, 7), WK_F32, WK_CPU, NULL), true);
    wk_tensor *grads[2];
    for (int checkpointed = 0; checkpointed < 2; checkpointed++) {
        wk_manual_seed(5);
        wk_tensor *y = checkpointed ? wk_activation_checkpoint(noisy, WK_TENSORS(x), NULL) : noisy(WK_TENSORS(x), NULL);
        wk_autograd_grad(&grads[checkpointed], WK_TENSORS(wk_sum(y)), WK_TENSORS(x), NULL);
        ck_assert_uint_eq(wk_generator_get_offset(NULL), 2);
    }
    assert_equal(grads[1], grads[0]);
}

TEST(the_generators_state_is_all_that_dropout_needs_to_resume) {
    wk_tensor *x = wk_ones(WK_INTS(64), WK_F32, WK_CPU);
    wk_tensor *first = wk_dropout(x, 0.5, true, NULL);
    wk_generator *restored = wk_generator_new(99);
    wk_state *from = wk_state_new();
    wk_state *to = wk_state_new();
    wk_generator_state(NULL, from, NULL);
    wk_generator_state(restored, to, NULL);
    wk_state_copy_(to, from, NULL);
    wk_tensor *second = wk_dropout(x, 0.5, true, NULL);
    ck_assert_double_gt(wk_item(wk_sum(wk_ne(first, second))), 0);
    assert_equal(wk_dropout(x, 0.5, true, restored), second);
    wk_state_free(from);
    wk_state_free(to);
    wk_generator_free(restored);
}
