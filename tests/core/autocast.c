/* Mixed precision. */
#include "tests/core/helpers.h"

/* bfloat16 holds 8 bits, so it rounds this to 1. */
#define NEARLY_ONE (1 + 0x1p-10)

static wk_tensor *matrix(double value, wk_dtype dtype) {
    return wk_requires_grad_(wk_full(WK_INTS(2, 2), value, dtype, WK_CPU), true);
}

TEST(autocast_multiplies_in_bfloat16_and_gives_float32_gradients) {
    wk_tensor *x = matrix(3, WK_F32);
    wk_tensor *weight = matrix(NEARLY_ONE, WK_F32);
    ck_assert_int_eq(wk_set_autocast(WK_BF16), WK_F32);
    wk_tensor *y = wk_linear(x, weight, F32(1, 2));
    ck_assert_int_eq(wk_dtype_of(y), WK_BF16);
    ck_assert_int_eq(wk_dtype_of(wk_matmul(y, weight)), WK_BF16);
    ck_assert_int_eq(wk_dtype_of(wk_addmm(x, y, weight, 1, 1)), WK_BF16);
    ck_assert_int_eq(wk_set_autocast(WK_F32), WK_BF16);
    assert_values(y, 7, 8, 7, 8);
    wk_backward(wk_sum(y));
    ck_assert_int_eq(wk_dtype_of(wk_grad(weight)), WK_F32);
    assert_values(wk_grad(weight), 6, 6, 6, 6);
    assert_values(wk_grad(x), 2, 2, 2, 2);
}

TEST(autocast_widens_what_is_sensitive_to_rounding) {
    wk_tensor *x = matrix(19, WK_BF16); /* whose square takes 9 bits */
    wk_set_autocast(WK_BF16);
    wk_tensors results =
        WK_TENSORS(wk_pow_scalar(x, 2), wk_pow(wk_scalar(2), x), wk_rsqrt(x), wk_reciprocal(x), wk_exp(x), wk_log(x),
                   wk_log1p(x), wk_softplus(x, 1, 20), wk_sum(x), wk_cumsum(x, 0), wk_norm(x, 2), wk_logsumexp(x),
                   wk_softmax(x, 0), wk_log_softmax(x, 0), wk_square(x), wk_expm1(x));
    for (size_t i = 0; i < results.n; i++) {
        ck_assert_msg(wk_dtype_of(results.v[i]) == WK_F32, "result %zu is not float32", i);
    }
    assert_values(results.v[0], 361, 361, 361, 361);
    wk_backward(wk_sum(results.v[0]));
    assert_values(wk_grad(x), 38, 38, 38, 38);
}

TEST(autocast_leaves_float64_integers_and_destinations_alone) {
    wk_tensor *x = wk_detach(matrix(NEARLY_ONE, WK_F32));
    wk_tensor *exact = wk_matmul(x, x);
    wk_set_autocast(WK_BF16);
    ck_assert_int_eq(wk_dtype_of(wk_matmul(matrix(1, WK_F64), matrix(1, WK_F64))), WK_F64);
    ck_assert_int_eq(wk_dtype_of(wk_matmul(I64(1), I64(2))), WK_I64);
    assert_equal(wk_matmul_out(wk_empty_like(x), x, x), exact);
    assert_equal(wk_addmm_(wk_zeros_like(x), x, x, 1, 1), exact);
}

TEST(backward_keeps_the_types_of_forward_whatever_autocast_says) {
    wk_tensor *x = matrix(1, WK_F32);
    wk_tensor *loss = wk_sum(wk_matmul(x, matrix(NEARLY_ONE, WK_F32)));
    wk_set_autocast(WK_BF16);
    wk_backward(loss);
    ck_assert_int_eq(wk_get_autocast(), WK_BF16);
    assert_equal(wk_grad(x), matrix(2 * NEARLY_ONE, WK_F32));
}

static wk_tensor *square_twice(wk_tensors inputs, void *user __attribute__((unused))) {
    wk_tensor *square = wk_matmul(inputs.v[0], inputs.v[0]);
    return wk_matmul(square, square);
}

TEST(an_activation_checkpoint_runs_again_under_its_first_autocast) {
    wk_tensor *x = matrix(NEARLY_ONE, WK_F32);
    wk_set_autocast(WK_BF16);
    wk_tensor *y = wk_activation_checkpoint(square_twice, WK_TENSORS(x), NULL);
    wk_set_autocast(WK_F32);
    wk_backward(wk_sum(y));
    assert_values(wk_grad(x), 32, 32, 32, 32);
}

static wk_status product_forward(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    outputs[0] = wk_matmul(inputs.v[0], inputs.v[1]);
    return wk_context_save(context, inputs);
}

static wk_status product_backward(wk_context *context, wk_tensors grads, wk_tensor **input_grads) {
    input_grads[0] = wk_matmul(grads.v[0], wk_transpose(wk_context_saved(context, 1), 0, 1));
    return wk_error();
}

TEST(a_custom_backward_runs_under_the_autocast_of_its_forward) {
    wk_function product = WK_FUNCTION_DEFAULTS;
    product.name = "product";
    product.forward = product_forward;
    product.backward = product_backward;
    wk_tensor *x = matrix(1, WK_F32);
    wk_set_autocast(WK_BF16);
    wk_tensor *y = wk_function_apply(&product, WK_TENSORS(x, wk_detach(matrix(NEARLY_ONE, WK_F32))), NULL, 0).v[0];
    wk_set_autocast(WK_F32);
    wk_backward(wk_sum(y));
    assert_values(wk_grad(x), 2, 2, 2, 2);
}

TEST(autocast_takes_no_other_type) {
    wk_set_autocast(WK_BF16);
    wk_set_autocast(WK_I64);
    assert_error(WK_ERROR_ARGUMENT, "WK_BF16 for on", "int64");
    ck_assert_int_eq(wk_get_autocast(), WK_BF16);
}

static void multiply_under_autocast(void *user __attribute__((unused))) {
    wk_set_autocast(WK_BF16);
    wk_backward(wk_sum(wk_matmul(matrix(1, WK_F32), matrix(2, WK_F32))));
    ck_assert_int_eq(wk_set_autocast(WK_F32), WK_BF16);
}

TEST(autocast_survives_each_allocation_failing) {
    ck_assert_int_gt(test_fail_each_allocation(multiply_under_autocast, NULL), 0);
}
