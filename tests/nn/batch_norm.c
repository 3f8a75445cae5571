/* The BatchNorm layer: its running statistics, its count and its options. */
#include <wick/summary.h>

#include "tests/support/test.h"

#define COLUMN(...) wk_unsqueeze(F32(__VA_ARGS__), 1)

static void assert_statistics(wk_module *layer, double mean, double var, double batches) {
    assert_values(wk_get_buffer(layer, "running_mean"), mean);
    assert_values(wk_get_buffer(layer, "running_var"), var);
    assert_values(wk_get_buffer(layer, "num_batches_tracked"), batches);
}

TEST(a_batch_of_one_value_is_refused_and_not_counted) {
    wk_module *layer = wk_batch_norm_new(1, NULL);
    wk_forward(layer, COLUMN(1, 5));
    assert_statistics(layer, 0.3, 1.7, 1);
    ck_assert_ptr_null(wk_forward(layer, COLUMN(4)));
    assert_error(WK_ERROR_SHAPE, "batch_norm");
    assert_statistics(layer, 0.3, 1.7, 1);
    wk_module_free(layer);
}

TEST(the_cumulative_average_passes_over_an_empty_batch) {
    wk_batch_norm_options options = WK_BATCH_NORM_DEFAULTS;
    options.cumulative = true;
    wk_module *layer = wk_batch_norm_new(1, &options);
    wk_forward(layer, COLUMN(0, 2));
    assert_shape(wk_forward(layer, wk_zeros(WK_INTS(0, 1), WK_F32, WK_CPU)), 0, 1);
    wk_forward(layer, COLUMN(3, 7));
    assert_statistics(layer, 3, 5, 2);
    wk_module_free(layer);
}

TEST(two_forwards_share_one_backward) {
    wk_module *layer = wk_batch_norm_new(1, NULL);
    wk_tensor *first = wk_forward(layer, COLUMN(1, 5));
    wk_backward(wk_sum(wk_mul(wk_add(first, wk_forward(layer, COLUMN(2, 8))), COLUMN(1, 3))));
    assert_values(wk_grad(wk_get_parameter(layer, "weight")), 3.999996);
    assert_values(wk_grad(wk_get_parameter(layer, "bias")), 8);
    wk_module_free(layer);
}

TEST(eval_mode_uses_the_running_statistics_and_leaves_them) {
    wk_batch_norm_options options;
    wk_batch_norm_options_init(&options, sizeof options);
    options.momentum = 1;
    options.eps = 1;
    wk_module *layer = wk_batch_norm_new(1, &options);
    wk_forward(layer, COLUMN(1, 5));
    wk_module_eval(layer);
    assert_values(wk_forward(layer, COLUMN(9)), 2);
    assert_statistics(layer, 3, 8, 1);
    wk_module_free(layer);
}

/* The penalty reaches the weight without passing through the layer's result. */
TEST(a_gradient_penalty_goes_through_eval_mode) {
    wk_tensor *x = wk_requires_grad_(TENSOR(WK_F64, WK_INTS(2, 1), 1, 5), true);
    wk_tensor *weight = LEAF(3);
    wk_tensor *y = wk_batch_norm(x, F64(1), F64(4), weight, NULL, false, 0.1, 0);
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = true;
    wk_tensor *slope = NULL;
    wk_autograd_grad(&slope, WK_TENSORS(wk_sum(y)), WK_TENSORS(x), &options);
    wk_backward(wk_sum(wk_mul(slope, slope)));
    assert_values(slope, 1.5, 1.5);
    assert_values(wk_grad(weight), 3);
}

TEST_EACH(options_choose_the_tensors, 8) {
    wk_batch_norm_options options = WK_BATCH_NORM_DEFAULTS;
    options.affine = _i & 1;
    options.bias = _i & 2;
    options.track_running_stats = _i & 4;
    options.eps = 0;
    wk_module *layer = wk_batch_norm_new(1, &options);
    ck_assert_uint_eq(wk_parameters(layer).n, options.affine ? 1 + options.bias : 0);
    ck_assert_uint_eq(wk_buffers(layer).n, options.track_running_stats ? 3 : 0);
    wk_module_eval(layer);
    assert_close(wk_forward(layer, COLUMN(1, 5)), options.track_running_stats ? COLUMN(1, 5) : COLUMN(-1, 1), 1e-6);
    wk_module_free(layer);
}

TEST_EACH(inputs_of_two_to_five_dimensions_are_normalised_by_channel, 4) {
    wk_batch_norm_options options = WK_BATCH_NORM_DEFAULTS;
    options.dtype = WK_F64;
    wk_module *layer = wk_batch_norm_new(3, &options);
    wk_ints shape = {_i + 2, {4, 3, 2, 3, 2}};
    wk_ints others = {_i + 1, {0, 2, 3, 4}};
    wk_tensor *x = wk_randn(shape, WK_F64, WK_CPU, NULL);
    wk_tensor *centred = wk_sub(x, wk_mean_dims(x, others, true));
    assert_close(wk_forward(layer, x), wk_mul(centred, wk_rsqrt(wk_add_scalar(wk_var_dims(x, 0, others, true), 1e-5))),
                 1e-12);
    assert_close(wk_get_buffer(layer, "running_mean"), wk_mul_scalar(wk_mean_dims(x, others, false), 0.1), 1e-12);
    wk_module_free(layer);
}

TEST(wrong_shapes_and_settings_are_refused) {
    wk_module *layer = wk_batch_norm_new(3, NULL);
    const wk_ints shapes[] = {WK_INTS(3), WK_INTS(4, 2), WK_INTS(2, 3, 1, 1, 1, 1)};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        ck_assert_ptr_null(wk_forward(layer, wk_zeros(shapes[i], WK_F32, WK_CPU)));
        assert_error(WK_ERROR_SHAPE, "[N, 3, ...]");
    }
    wk_module_free(layer);
    wk_batch_norm_options options = WK_BATCH_NORM_DEFAULTS;
    options.momentum = 1.5;
    ck_assert_ptr_null(wk_batch_norm_new(3, &options));
    assert_error(WK_ERROR_ARGUMENT, "momentum", "1.5");
    options.eps = NAN;
    ck_assert_ptr_null(wk_batch_norm_new(3, &options));
    assert_error(WK_ERROR_ARGUMENT, "eps");
}

static wk_tensor *run_module(wk_tensors inputs, void *module) {
    return wk_forward(module, inputs.v[0]);
}

TEST_EACH(activation_checkpointing_counts_each_batch_once, 2) {
    wk_batch_norm_options options = WK_BATCH_NORM_DEFAULTS;
    options.cumulative = _i;
    wk_module *models[2];
    for (int checkpointed = 0; checkpointed < 2; checkpointed++) {
        wk_manual_seed(1);
        wk_module *model = models[checkpointed] =
            wk_sequential_new(WK_MODULES(wk_linear_new(2, 3, NULL), wk_batch_norm_new(3, &options), wk_tanh_new(NULL)));
        wk_tensor *loss = wk_scalar(0);
        for (int batch = 0; batch < 2; batch++) {
            wk_tensor *x = wk_randn(WK_INTS(4, 2), WK_F32, WK_CPU, NULL);
            loss = wk_add(loss, wk_sum(checkpointed ? wk_activation_checkpoint(run_module, WK_TENSORS(x), model)
                                                    : wk_forward(model, x)));
        }
        wk_backward(loss);
    }
    assert_values(wk_get_buffer(models[1], "1.num_batches_tracked"), 2);
    assert_equal(wk_get_buffer(models[1], "1.running_var"), wk_get_buffer(models[0], "1.running_var"));
    assert_equal(wk_grad(wk_get_parameter(models[1], "0.weight")), wk_grad(wk_get_parameter(models[0], "0.weight")));
    wk_module_free(models[0]);
    wk_module_free(models[1]);
}

TEST(batch_norm_describes_its_settings_as_pytorch_does) {
    wk_batch_norm_options options = WK_BATCH_NORM_DEFAULTS;
    options.cumulative = true;
    wk_module *layer = wk_batch_norm_new(3, &options);
    ck_assert_str_eq(wk_module_extra_repr(layer),
                     "3, eps=1e-05, momentum=None, affine=True, bias=True, track_running_stats=True");
    wk_module_free(layer);
}
