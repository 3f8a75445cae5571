/* Multi-head attention, apart from its values, which sequence_answers.c checks. */
#include <wick/layers/attention.h>
#include <wick/precision.h>

#include "tests/support/test.h"

static wk_tensor *random_input(void) {
    return wk_requires_grad_(wk_randn(WK_INTS(5, 2, 8), WK_F32, WK_CPU, NULL), true);
}

static double largest(wk_module *module, const char *name) {
    return wk_item(wk_max(wk_abs(wk_get_parameter(module, name))));
}

TEST(multihead_attention_starts_as_pytorchs_does_from_its_generator) {
    wk_multihead_attention_options options = WK_MULTIHEAD_ATTENTION_DEFAULTS;
    options.generator = wk_generator_new(1);
    options.add_bias_kv = true;
    wk_module *packed = wk_multihead_attention_new(400, 4, &options);
    options.kdim = 200;
    wk_module *apart = wk_multihead_attention_new(400, 4, &options);
    ck_assert_double_eq_tol(largest(packed, "in_proj_weight"), sqrt(6.0 / 1600), 1e-4);
    ck_assert_double_eq_tol(largest(apart, "q_proj_weight"), sqrt(6.0 / 800), 1e-4);
    ck_assert_double_eq_tol(largest(apart, "k_proj_weight"), sqrt(6.0 / 600), 1e-4);
    ck_assert_double_eq_tol(largest(packed, "out_proj.weight"), 0.05, 1e-4);
    ck_assert_double_eq(largest(packed, "in_proj_bias") + largest(packed, "out_proj.bias"), 0);
    ck_assert_double_eq_tol(wk_item(wk_std(wk_get_parameter(packed, "bias_v"), 1)), 0.05, 0.006);
    ck_assert_uint_eq(wk_generator_get_offset(NULL), 0);
    wk_generator_free(options.generator);
    wk_module_free(packed);
    wk_module_free(apart);
}

TEST(multihead_attention_drops_the_same_weights_whether_or_not_it_returns_them) {
    wk_multihead_attention_options options = WK_MULTIHEAD_ATTENTION_DEFAULTS;
    options.dropout = 0.5;
    wk_module *layer = wk_multihead_attention_new(8, 2, &options);
    wk_tensor *x = random_input();
    wk_tensor *weights;
    wk_manual_seed(1);
    wk_tensor *fused = wk_forward(layer, x);
    wk_manual_seed(1);
    assert_close(wk_multihead_attention_forward(layer, x, x, x, NULL, &weights), fused, 1e-6);
    assert_values(wk_min(weights), 0);
    wk_module_eval(layer);
    assert_close(wk_multihead_attention_forward(layer, x, x, x, NULL, &weights),
                 wk_forward_many(layer, WK_TENSORS(x, wk_clone(x), x)).v[0], 1e-6);
    assert_close(wk_sum_dims(weights, WK_INTS(2), false), wk_ones(WK_INTS(2, 5), WK_F32, WK_CPU), 1e-6);
    wk_module_free(layer);
}

TEST_EACH(multihead_attention_gives_a_sample_that_is_all_padding_no_weights, 2) {
    wk_module *layer = wk_multihead_attention_new(8, 2, NULL);
    wk_multihead_attention_forward_options options = WK_MULTIHEAD_ATTENTION_FORWARD_DEFAULTS;
    options.key_padding_mask = wk_expand(TENSOR(WK_BOOL, WK_INTS(2, 1), 0, 1), WK_INTS(2, 5));
    wk_tensor *x = random_input();
    wk_tensor *weights;
    wk_tensor *y = wk_multihead_attention_forward(layer, x, x, x, &options, _i ? &weights : NULL);
    wk_backward(wk_sum(y));
    assert_values(wk_norm(wk_select(y, 1, 1), 1), 0);
    assert_values(wk_norm(wk_select(wk_grad(x), 1, 1), 1), 0);
    assert_values(wk_min(wk_isfinite(wk_grad(wk_get_parameter(layer, "in_proj_weight")))), 1);
    wk_module_free(layer);
}

TEST_EACH(multihead_attention_works_in_bfloat16_and_under_autocast, 4) {
    bool autocast = _i / 2;
    wk_multihead_attention_options options = WK_MULTIHEAD_ATTENTION_DEFAULTS;
    options.add_bias_kv = true;
    wk_module *exact = wk_multihead_attention_new(8, 2, &options);
    options.dtype = autocast ? WK_F32 : WK_BF16;
    wk_module *rounded = wk_multihead_attention_new(8, 2, &options);
    wk_module_copy_state(rounded, exact);
    wk_multihead_attention_forward_options causal = WK_MULTIHEAD_ATTENTION_FORWARD_DEFAULTS;
    causal.is_causal = true;
    wk_tensor *x = random_input();
    wk_tensor *given = wk_to_dtype(x, options.dtype);
    wk_tensor *weights;
    wk_set_autocast(autocast ? WK_BF16 : WK_F32);
    wk_tensor *got = wk_multihead_attention_forward(rounded, given, given, given, &causal, _i % 2 ? &weights : NULL);
    wk_set_autocast(WK_F32);
    ck_assert_int_eq(wk_dtype_of(got), WK_BF16);
    wk_tensor *expected = wk_multihead_attention_forward(exact, x, x, x, &causal, NULL);
    assert_close(got, expected, 0.02);
    wk_backward(wk_add(wk_mean(got), wk_mean(expected)));
    assert_close(wk_grad(wk_get_parameter(rounded, "in_proj_weight")),
                 wk_grad(wk_get_parameter(exact, "in_proj_weight")), 0.002);
    wk_module_free(exact);
    wk_module_free(rounded);
}

TEST(multihead_attention_refuses_bad_settings_and_inputs) {
    ck_assert_ptr_null(wk_multihead_attention_new(8, 3, NULL));
    assert_error(WK_ERROR_SHAPE, "multihead_attention_new", "multiple", "8 and 3");
    ck_assert_ptr_null(wk_multihead_attention_new(INT64_MAX, 1, NULL));
    assert_error(WK_ERROR_SHAPE, "too many");

    wk_module *model = wk_sequential_new(WK_MODULES(wk_multihead_attention_new(8, 2, NULL)));
    wk_module *layer = wk_get_submodule(model, "0");
    wk_tensor *x = random_input();
    wk_tensor *weights = x;
    ck_assert_ptr_null(wk_multihead_attention_forward(layer, x, x, wk_slice(x, 0, 1, 5, 1), NULL, &weights));
    ck_assert_ptr_null(weights);
    assert_error(WK_ERROR_SHAPE, "multihead_attention()", "'0'", "[4, 2, 8]");
    wk_multihead_attention_forward(model, x, x, x, NULL, NULL);
    assert_error(WK_ERROR_ARGUMENT, "Sequential");
    wk_multihead_attention_forward(layer, x, NULL, x, NULL, NULL);
    assert_error(WK_ERROR_ARGUMENT, "NULL");
    wk_forward_many(layer, WK_TENSORS(x, x));
    assert_error(WK_ERROR_ARGUMENT, "one input or three");
    wk_multihead_attention_forward_options options = WK_MULTIHEAD_ATTENTION_FORWARD_DEFAULTS;
    options.key_padding_mask = wk_zeros(WK_INTS(5, 2), WK_BOOL, WK_CPU);
    wk_multihead_attention_forward(layer, x, x, x, &options, NULL);
    assert_error(WK_ERROR_SHAPE, "key_padding_mask must be [2, 5]");
    options.attn_mask = wk_zeros(WK_INTS(5, 5), WK_I64, WK_CPU);
    wk_multihead_attention_forward(layer, x, x, x, &options, NULL);
    assert_error(WK_ERROR_DTYPE, "attn_mask", "int64");
    wk_module_free(model);
}

static void build_and_train(void *user) {
    wk_multihead_attention_options options = WK_MULTIHEAD_ATTENTION_DEFAULTS;
    options.add_bias_kv = true;
    options.dropout = 0.5;
    wk_module *layer = wk_multihead_attention_new(8, 2, &options);
    wk_multihead_attention_forward_options causal = WK_MULTIHEAD_ATTENTION_FORWARD_DEFAULTS;
    causal.is_causal = true;
    wk_tensor *x = random_input();
    wk_backward(wk_sum(wk_multihead_attention_forward(layer, x, x, x, &causal, user)));
    wk_module_free(layer);
}

TEST_EACH(multihead_attention_survives_each_allocation_failing, 2) {
    wk_tensor *weights;
    ck_assert_int_gt(test_fail_each_allocation(build_and_train, _i ? &weights : NULL), 50);
}
