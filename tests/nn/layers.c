/* Sequential, Linear and the layers that hold no tensors. */
#include <wick/layers/activations.h>

#include "tests/support/test.h"

static size_t peak_of_chain(int depth) {
    wk_module *model = wk_sequential_new((wk_modules){NULL, 0});
    for (int i = 0; i < depth; i++) {
        char name[16];
        snprintf(name, sizeof name, "layer%d", i);
        wk_add_module(model, name, wk_tanh_new(NULL));
    }
    wk_tensor *x = wk_ones(WK_INTS(10000), WK_F32, WK_CPU);
    size_t before = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    wk_memory_reset_peak(WK_CPU);
    assert_shape(wk_forward(model, x), 10000);
    size_t peak = wk_memory_stat(WK_CPU, WK_MEMORY_PEAK_BYTES) - before;
    wk_module_free(model);
    return peak;
}

TEST(sequential_takes_no_more_memory_for_more_depth) {
    ck_assert_uint_eq(peak_of_chain(40), peak_of_chain(2));
    ck_assert_uint_lt(peak_of_chain(0), 1000);
}

TEST(linear_starts_uniform_within_pytorchs_bound) {
    wk_module *layer = wk_linear_new(100, 400, NULL);
    wk_tensors parameters = wk_parameters(layer);
    assert_shape(parameters.v[0], 400, 100);
    assert_shape(parameters.v[1], 400);
    for (size_t i = 0; i < parameters.n; i++) {
        ck_assert_double_le(wk_item(wk_max(wk_abs(parameters.v[i]))), 0.1);
        ck_assert_double_gt(wk_item(wk_max(parameters.v[i])), 0.095);
        ck_assert_double_lt(wk_item(wk_min(parameters.v[i])), -0.095);
    }
    ck_assert_double_eq_tol(wk_item(wk_std(parameters.v[0], 1)), 0.1 / sqrt(3), 1e-3);
    wk_module_free(layer);
}

TEST(linear_draws_from_its_generator_alone) {
    wk_linear_options options = WK_LINEAR_DEFAULTS;
    options.generator = wk_generator_new(7);
    wk_module *first = wk_linear_new(3, 2, &options);
    wk_generator_set(options.generator, 7, 0);
    wk_module *second = wk_linear_new(3, 2, &options);
    assert_equal(wk_get_parameter(first, "weight"), wk_get_parameter(second, "weight"));
    ck_assert_uint_eq(wk_generator_get_offset(NULL), 0);
    wk_generator_free(options.generator);
    wk_module_free(first);
    wk_module_free(second);
}

TEST(linear_works_in_float64_without_bias_and_with_no_inputs) {
    wk_linear_options options;
    wk_linear_options_init(&options, sizeof options);
    options.dtype = WK_F64;
    wk_module *empty = wk_linear_new(0, 2, &options);
    assert_values(wk_forward(empty, wk_zeros(WK_INTS(1, 0), WK_F64, WK_CPU)), 0, 0);
    options.bias = false;
    wk_module *layer = wk_linear_new(2, 1, &options);
    ck_assert_uint_eq(wk_parameters(layer).n, 1);
    wk_copy_(wk_detach(wk_get_parameter(layer, "weight")), F64(1, 1e-12));
    ck_assert_double_eq(wk_item(wk_forward(layer, F64(1, 1))), 1 + 1e-12);
    wk_module_free(empty);
    wk_module_free(layer);
}

TEST(linear_refuses_bad_options) {
    wk_linear_options options = WK_LINEAR_DEFAULTS;
    options.dtype = WK_I64;
    ck_assert_ptr_null(wk_linear_new(2, 2, &options));
    assert_error(WK_ERROR_DTYPE, "linear_new", "int64");
    ck_assert_ptr_null(wk_linear_new(2, 2, &(wk_linear_options){0}));
    assert_error(WK_ERROR_ARGUMENT, "wk_linear_options");
}

static wk_tensor *leaky_relu_by_half(wk_tensor *t) {
    return wk_leaky_relu(t, 0.5);
}

static const struct {
    wk_module *(*make)(const wk_activation_options *options);
    wk_tensor *(*op)(wk_tensor *t);
} activations[] = {{wk_relu_new, wk_relu},
                   {wk_leaky_relu_new, leaky_relu_by_half},
                   {wk_sigmoid_new, wk_sigmoid},
                   {wk_tanh_new, wk_tanh},
                   {wk_silu_new, wk_silu}};

TEST_EACH(an_activation_is_its_op_fresh_or_in_place, 2 * COUNT_OF(activations)) {
    wk_activation_options options;
    wk_activation_options_init(&options, sizeof options);
    options.inplace = _i % 2;
    options.negative_slope = 0.5;
    wk_module *layer = activations[_i / 2].make(&options);
    wk_tensor *x = F32(-2, 0, 3);
    wk_tensor *expected = activations[_i / 2].op(x);
    wk_tensor *y = wk_forward(layer, x);
    assert_equal(y, expected);
    ck_assert((y == x) == options.inplace);
    wk_module_free(layer);
}

static wk_tensor *run_once(wk_module *layer, wk_tensor *x) {
    wk_tensor *y = wk_forward(layer, x);
    wk_module_free(layer);
    return y;
}

TEST(the_other_stateless_layers_pass_their_arguments_on) {
    wk_tensor *x = wk_randn(WK_INTS(2, 3, 4, 5), WK_F32, WK_CPU, NULL);
    assert_equal(run_once(wk_softmax_new(1), x), wk_softmax(x, 1));
    assert_equal(run_once(wk_log_softmax_new(-2), x), wk_log_softmax(x, 2));
    assert_shape(run_once(wk_flatten_new(1, -1), x), 2, 60);
    assert_shape(run_once(wk_flatten_new(0, 2), x), 24, 5);
    assert_values(run_once(wk_leaky_relu_new(NULL), F32(-1)), -0.01);
    assert_equal(run_once(wk_gelu_new(WK_GELU_TANH), x), wk_gelu(x, WK_GELU_TANH));
    assert_equal(run_once(wk_gelu_new(WK_GELU_EXACT), x), wk_gelu(x, WK_GELU_EXACT));
    assert_equal(run_once(wk_softplus_new(NULL), x), wk_softplus(x, 1, 20));
    assert_equal(run_once(wk_softplus_new(&(wk_softplus_options){sizeof(wk_softplus_options), 2, 1}), x),
                 wk_softplus(x, 2, 1));
    ck_assert_ptr_eq(run_once(wk_identity_new(), x), x);
    assert_equal(run_once(wk_elu_new(0.5), x), wk_elu(x, 0.5));
    assert_shape(run_once(wk_unflatten_new(2, WK_INTS(-1, 2)), x), 2, 3, 2, 2, 5);
    wk_unflatten_new(1, WK_NO_DIMS);
    assert_error(WK_ERROR_ARGUMENT, "unflatten_new()");
}

TEST(upsample_scales_each_spatial_size) {
    wk_tensor *x = wk_randn(WK_INTS(2, 3, 4, 5), WK_F32, WK_CPU, NULL);
    assert_equal(run_once(wk_upsample_new(WK_INTS(2), WK_INTERPOLATE_NEAREST, false), x),
                 wk_interpolate(x, WK_INTS(8, 10), WK_INTERPOLATE_NEAREST, false));
    assert_equal(run_once(wk_upsample_new(WK_INTS(1, 3), WK_INTERPOLATE_LINEAR, true), x),
                 wk_interpolate(x, WK_INTS(4, 15), WK_INTERPOLATE_LINEAR, true));
    run_once(wk_upsample_new(WK_INTS(2, 2, 2), WK_INTERPOLATE_NEAREST, false), x);
    assert_error(WK_ERROR_SHAPE, "[2, 3, 4, 5]", "[2, 2, 2]");
    run_once(wk_upsample_new(WK_INTS(INT64_MAX), WK_INTERPOLATE_NEAREST, false), x);
    assert_error(WK_ERROR_SHAPE, "Upsample");
    wk_upsample_new(WK_INTS(0), WK_INTERPOLATE_NEAREST, false);
    assert_error(WK_ERROR_ARGUMENT, "upsample_new()", "positive");
}

TEST(activation_layers_refuse_bad_settings) {
    ck_assert_ptr_null(wk_gelu_new((wk_gelu_form)2));
    assert_error(WK_ERROR_ARGUMENT, "gelu_new", "WK_GELU_TANH");
    wk_softplus_options options;
    wk_softplus_options_init(&options, sizeof options);
    options.beta = 0;
    ck_assert_ptr_null(wk_softplus_new(&options));
    assert_error(WK_ERROR_ARGUMENT, "softplus_new", "beta");
}
