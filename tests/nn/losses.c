/* What the losses promise beyond the op table, where PyTorch gives no answer or another one. */
#include <wick/precision.h>

#include "tests/support/test.h"

static wk_tensor *gradient_of(wk_tensor *loss, wk_tensor *x, bool recorded) {
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.retain_graph = true;
    options.create_graph = recorded;
    wk_tensor *grad = NULL;
    wk_autograd_grad(&grad, WK_TENSORS(loss), WK_TENSORS(x), &options);
    return grad;
}

/* With and without weights, for classes and for probabilities, through the fused gradient and the recorded one. */
TEST_EACH(label_smoothing_treats_a_masked_class_as_absent, 8) {
    bool is_soft = _i & 2;
    wk_tensor *masked = wk_requires_grad_(TENSOR(WK_F64, WK_INTS(2, 3), 0.5, 2, -INFINITY, 1, -1, -INFINITY), true);
    wk_tensor *target = is_soft ? TENSOR(WK_F64, WK_INTS(2, 3), 0.25, 0.75, 0, 1, 0, 0) : I64(1, 0);
    wk_cross_entropy_options options = WK_CROSS_ENTROPY_DEFAULTS;
    options.label_smoothing = 0.2;
    options.weight = _i & 1 ? F64(1, 3, 5) : NULL;
    wk_tensor *loss = wk_cross_entropy(masked, target, &options);
    options.weight = _i & 1 ? F64(1, 3) : NULL;
    wk_tensor *expected =
        wk_cross_entropy(wk_slice(masked, 1, 0, 2, 1), is_soft ? wk_slice(target, 1, 0, 2, 1) : target, &options);
    ck_assert(isfinite(wk_item(expected)));
    assert_close(loss, expected, 1e-15);
    assert_close(gradient_of(loss, masked, _i & 4), gradient_of(expected, masked, false), 1e-15);
}

TEST(a_target_that_is_masked_out_has_an_infinite_loss) {
    wk_tensor *logits = F32(1, -INFINITY);
    assert_values(wk_cross_entropy(logits, wk_select(I64(1), 0, 0), NULL), INFINITY);
    assert_values(wk_cross_entropy(logits, F32(0.5, 0.5), NULL), INFINITY);
}

TEST_EACH(an_ignored_row_has_no_second_gradient_whatever_it_holds, 2) {
    wk_tensor *logits = wk_requires_grad_(TENSOR(WK_F64, WK_INTS(2, 2), 0, 0, NAN, INFINITY), true);
    wk_tensor *grad = gradient_of(wk_cross_entropy(logits, I64(_i ? 0 : -100, -100), NULL), logits, true);
    assert_values(grad, -0.5 * _i, 0.5 * _i, 0, 0);
    assert_values(gradient_of(wk_sum(wk_select(grad, 1, 0)), logits, false), 0.25 * _i, -0.25 * _i, 0, 0);
}

TEST(autocast_gives_the_loss_of_widened_logits_without_copying_them) {
    wk_tensor *logits = wk_requires_grad_(wk_randn(WK_INTS(100, 1000), WK_BF16, WK_CPU, NULL), true);
    wk_tensor *target = wk_randint(0, 1000, WK_INTS(100), WK_I64, WK_CPU, NULL);
    size_t before = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    wk_set_autocast(WK_BF16);
    wk_tensor *loss = wk_cross_entropy(logits, target, NULL);
    ck_assert_uint_lt(wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES) - before, 10000);
    wk_tensor *losses[] = {loss,
                           wk_cross_entropy(logits, wk_ones_like(logits), NULL),
                           wk_nll_loss(logits, target, NULL),
                           wk_mse_loss(logits, logits, NULL),
                           wk_l1_loss(logits, logits, NULL),
                           wk_huber_loss(logits, logits, NULL),
                           wk_smooth_l1_loss(logits, logits, NULL),
                           wk_binary_cross_entropy_with_logits(logits, logits, NULL)};
    wk_set_autocast(WK_F32);
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        ck_assert_int_eq(wk_dtype_of(losses[i]), WK_F32);
    }
    wk_tensor *expected = wk_cross_entropy(wk_to_dtype(logits, WK_F32), target, NULL);
    assert_equal(loss, expected);
    assert_equal(gradient_of(loss, logits, false), gradient_of(expected, logits, false));
}

TEST(a_confident_logits_small_loss_and_gradient_keep_their_digits) {
    wk_tensor *logits = wk_requires_grad_(F32(-30, 30), true);
    wk_tensor *loss = wk_binary_cross_entropy_with_logits(logits, TENSOR(WK_BOOL, WK_INTS(2), 0, 1), NULL);
    assert_values(wk_mul_scalar(loss, exp(30)), 1);
    assert_values(wk_mul_scalar(gradient_of(loss, logits, false), exp(30)), 0.5, -0.5);
}

TEST(a_refusal_says_what_does_not_fit) {
    wk_tensor *column = TENSOR(WK_F32, WK_INTS(2, 1), 1, 2);
    ck_assert_ptr_null(wk_mse_loss(column, F32(1, 2), NULL));
    assert_error(WK_ERROR_SHAPE, "mse_loss()", "[2, 1]", "[2]");
    ck_assert_ptr_null(wk_cross_entropy(column, F32(0, 0), NULL));
    assert_error(WK_ERROR_SHAPE, "cross_entropy()", "floating point", "int64");
    ck_assert_ptr_null(wk_nll_loss(column, I64(0, 4), NULL));
    assert_error(WK_ERROR_INDEX, "nll_loss()", "4 at position 1");
    ck_assert_ptr_null(wk_huber_loss(column, column, &(wk_loss_options){0}));
    assert_error(WK_ERROR_ARGUMENT, "huber_loss()", "wk_loss_options");
}

TEST(the_init_functions_give_pytorchs_defaults) {
    wk_loss_options loss;
    wk_nll_loss_options nll;
    wk_bce_options bce;
    wk_loss_options_init(&loss, sizeof loss);
    wk_nll_loss_options_init(&nll, sizeof nll);
    wk_bce_options_init(&bce, sizeof bce);
    assert_values(wk_huber_loss(F32(0.5, 3), F32(0, 0), &loss), (0.125 + 2.5) / 2);
    assert_values(wk_smooth_l1_loss(F32(0.5, 3), F32(0, 0), &loss), (0.125 + 2.5) / 2);
    assert_values(wk_nll_loss(TENSOR(WK_F32, WK_INTS(3, 1), 1, 2, 9), I64(0, 0, -100), &nll), -1.5);
    assert_values(wk_binary_cross_entropy_with_logits(F32(0, 0), F32(0, 1), &bce), M_LN2);
}
