/* The convolution layers, and what programs do with a convolution's result. */
#include <wick/convolution.h>
#include <wick/layers/convolution.h>
#include <wick/precision.h>
#include <wick/summary.h>

#include "tests/support/test.h"

/* The defaults, with some fields changed. */
#define WITH(...) (o = (wk_conv_module_options)WK_CONV_MODULE_DEFAULTS, __VA_ARGS__, &o)

static wk_tensor *pattern(wk_ints shape) {
    wk_tensor *t = wk_empty(shape, WK_F32, WK_CPU);
    for (int64_t i = 0; i < wk_numel(t); i++) {
        wk_fill_(wk_select(wk_view(t, WK_INTS(-1)), 0, i), (double)(i * 3 % 7 - 3));
    }
    return t;
}

typedef struct {
    const char *type_name, *settings;
    wk_ints weight, x, y;
    test_values y_values, x_grad;
} answer;

TEST(convolution_layers_give_what_pytorch_gives) {
    wk_conv_module_options o;
    wk_module *layers[7];
    layers[0] = wk_conv1d_new(2, 4, WK_INTS(2),
                              WITH(o.stride = WK_INTS(2), o.padding = WK_INTS(1), o.groups = 2, o.bias = false));
    layers[1] = wk_conv1d_new(1, 1, WK_INTS(4), WITH(o.same_padding = true, o.padding_mode = WK_PAD_CIRCULAR));
    layers[2] =
        wk_conv2d_new(2, 1, WK_INTS(2, 3),
                      WITH(o.padding = WK_INTS(1, 2), o.dilation = WK_INTS(1, 2), o.padding_mode = WK_PAD_REFLECT));
    layers[3] = wk_conv2d_new(
        1, 1, WK_INTS(2), WITH(o.same_padding = true, o.dilation = WK_INTS(1, 3), o.padding_mode = WK_PAD_REPLICATE));
    layers[4] = wk_conv2d_new(1, 2, WK_INTS(2), WITH(o.same_padding = true));
    layers[5] = wk_conv_transpose1d_new(
        2, 1, WK_INTS(3), WITH(o.stride = WK_INTS(2), o.padding = WK_INTS(1), o.output_padding = WK_INTS(1)));
    layers[6] = wk_conv_transpose2d_new(4, 2, WK_INTS(1, 2), WITH(o.stride = WK_INTS(2, 1), o.groups = 2));
    const answer answers[COUNT_OF(layers)] = {
#include "tests/nn/convolution_answers.h"
    };
    assert_ok();
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        const answer *a = &answers[i];
        ck_assert_str_eq(wk_module_type_name(layers[i]), a->type_name);
        ck_assert_str_eq(wk_module_extra_repr(layers[i]), a->settings);
        test_assert_shape(__FILE__, __LINE__, wk_get_parameter(layers[i], "weight"), a->weight);
        wk_tensors parameters = wk_parameters(layers[i]);
        for (size_t p = 0; p < parameters.n; p++) {
            wk_copy_(wk_detach(parameters.v[p]), pattern(wk_shape(parameters.v[p])));
        }
        wk_tensor *x = wk_requires_grad_(pattern(a->x), true);
        wk_tensor *y = wk_forward(layers[i], x);
        assert_equal(y, test_tensor(a->y_values, a->y, WK_F32));
        wk_backward(wk_sum(wk_mul(y, pattern(a->y))));
        assert_equal(wk_grad(x), test_tensor(a->x_grad, a->x, WK_F32));
        wk_module_free(layers[i]);
    }
}

/* Both weights are [6, 2, 3, 3], so the bound is 1 / sqrt(18). */
TEST_EACH(convolution_layers_start_uniform_within_the_bound_of_their_fan_in, 2) {
    wk_conv_module_options o;
    wk_conv_module_options_init(&o, sizeof o);
    o.groups = 2;
    o.dtype = WK_F64;
    wk_module *layer = _i ? wk_conv_transpose2d_new(6, 4, WK_INTS(3), &o) : wk_conv2d_new(4, 6, WK_INTS(3), &o);
    wk_manual_seed(0);
    double bound = 1 / sqrt(18);
    assert_equal(wk_get_parameter(layer, "weight"),
                 wk_uniform_(wk_empty(WK_INTS(6, 2, 3, 3), WK_F64, WK_CPU), -bound, bound, NULL));
    assert_equal(wk_get_parameter(layer, "bias"),
                 wk_uniform_(wk_empty(WK_INTS(_i ? 4 : 6), WK_F64, WK_CPU), -bound, bound, NULL));
    wk_module_free(layer);
}

TEST(convolution_layers_refuse_bad_settings_by_name) {
    wk_conv_module_options o;
    ck_assert_ptr_null(wk_conv2d_new(3, 4, WK_INTS(3), WITH(o.groups = 2)));
    assert_error(WK_ERROR_SHAPE, "conv2d_new", "3 in", "groups");
    ck_assert_ptr_null(wk_conv2d_new(3, 4, WK_INTS(3), WITH(o.groups = 0)));
    assert_error(WK_ERROR_ARGUMENT, "groups");
    ck_assert_ptr_null(wk_conv2d_new(3, 4, WK_INTS(3, 0), NULL));
    assert_error(WK_ERROR_ARGUMENT, "kernel_size", "[3, 0]");
    ck_assert_ptr_null(wk_conv1d_new(3, 4, WK_INTS(3, 3), NULL));
    assert_error(WK_ERROR_ARGUMENT, "kernel_size", "one number");
    ck_assert_ptr_null(wk_conv2d_new(3, 4, WK_INTS(3), WITH(o.same_padding = true, o.padding = WK_INTS(1))));
    assert_error(WK_ERROR_ARGUMENT, "same_padding");
    ck_assert_ptr_null(wk_conv2d_new(3, 4, WK_INTS(3), WITH(o.stride = WK_INTS(2), o.output_padding = WK_INTS(1))));
    assert_error(WK_ERROR_ARGUMENT, "only a transposed");
    ck_assert_ptr_null(wk_conv2d_new(3, 4, WK_INTS(3), WITH(o.padding_mode = (wk_pad_mode)9)));
    assert_error(WK_ERROR_ARGUMENT, "9 is not a padding mode");
    ck_assert_ptr_null(wk_conv_transpose2d_new(3, 4, WK_INTS(3), WITH(o.padding_mode = WK_PAD_REFLECT)));
    assert_error(WK_ERROR_ARGUMENT, "padding_mode");
    ck_assert_ptr_null(wk_conv_transpose1d_new(3, 4, WK_INTS(3), WITH(o.same_padding = true)));
    assert_error(WK_ERROR_ARGUMENT, "same_padding");
    ck_assert_ptr_null(wk_conv2d_new(3, 4, WK_INTS(3), WITH(o.size = 0)));
    assert_error(WK_ERROR_ARGUMENT, "wk_conv_module_options");
}

TEST(convolutions_whose_sizes_overflow_are_refused) {
    wk_tensor *one = wk_ones(WK_INTS(1, 1, 1), WK_F32, WK_CPU);
    wk_tensor *huge = wk_expand(one, WK_INTS(1, 1, INT64_C(1) << 40));
    wk_conv_options o;
    wk_conv_options_init(&o, sizeof o);
    o.stride = o.dilation = WK_INTS(INT32_MAX);
    ck_assert_ptr_null(wk_conv_transpose1d(huge, one, NULL, &o));
    assert_error(WK_ERROR_SHAPE, "conv_transpose1d", "overflow");
    ck_assert_ptr_null(wk_conv1d(one, huge, NULL, &o));
    assert_error(WK_ERROR_SHAPE, "conv1d", "overflow");
    o.padding = WK_INTS(INT64_MAX);
    ck_assert_ptr_null(wk_conv1d(one, one, NULL, &o));
    assert_error(WK_ERROR_ARGUMENT, "padding");
}

TEST(a_convolution_lies_channels_last_and_flattens_in_pytorchs_order) {
    wk_tensor *x = wk_requires_grad_(TENSOR(WK_F32, WK_INTS(1, 1, 2, 2), 1, 2, 3, 4), true);
    wk_tensor *y = wk_conv2d(x, TENSOR(WK_F32, WK_INTS(2, 1, 1, 1), 1, 10), NULL, NULL);
    ck_assert(wk_is_contiguous(wk_permute(y, WK_INTS(0, 2, 3, 1))));
    ck_assert_ptr_null(wk_view(y, WK_INTS(1, 8)));
    assert_error(WK_ERROR_SHAPE, "wk_reshape");
    wk_tensor *flat = wk_flatten(y, 1, -1);
    assert_values(flat, 1, 2, 3, 4, 10, 20, 30, 40);
    wk_backward(wk_sum(wk_mul(flat, F32(1, 2, 3, 4, 5, 6, 7, 8))));
    assert_values(wk_grad(x), 51, 62, 73, 84);
}

static wk_module *small_network(void) {
    return wk_sequential_new(WK_MODULES(wk_conv2d_new(2, 8, WK_INTS(3), NULL), wk_batch_norm_new(8, NULL),
                                        wk_tanh_new(NULL), wk_conv_transpose2d_new(8, 1, WK_INTS(2), NULL)));
}

TEST(autocast_convolves_in_bfloat16_around_a_float32_batch_norm) {
    wk_tensor *x = wk_randn(WK_INTS(4, 2, 6, 6), WK_F32, WK_CPU, NULL);
    wk_tensor *grads[2][2];
    for (int narrow = 0; narrow < 2; narrow++) {
        wk_manual_seed(1);
        wk_module *model = small_network();
        wk_set_autocast(narrow ? WK_BF16 : WK_F32);
        wk_tensor *y = wk_forward(model, x);
        wk_set_autocast(WK_F32);
        ck_assert_int_eq(wk_dtype_of(y), narrow ? WK_BF16 : WK_F32);
        wk_backward(wk_mean(wk_mul(y, y)));
        grads[narrow][0] = wk_grad(wk_get_parameter(model, "0.weight"));
        grads[narrow][1] = wk_grad(wk_get_parameter(model, "1.weight"));
        wk_module_free(model);
    }
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(wk_dtype_of(grads[1][i]), WK_F32);
        wk_tensor *largest = wk_max(wk_abs(grads[0][i]));
        assert_close(wk_div(grads[1][i], largest), wk_div(grads[0][i], largest), 0.02);
    }
}

static void build_and_differentiate(void *user) {
    (void)user;
    wk_module *model = small_network();
    wk_backward(wk_sum(wk_forward(model, wk_ones(WK_INTS(2, 2, 3, 4), WK_F32, WK_CPU))));
    wk_module_free(model);
}

TEST(a_convolutional_network_survives_each_allocation_failing) {
    ck_assert_int_gt(test_fail_each_allocation(build_and_differentiate, NULL), 0);
}

TEST(a_batch_of_images_with_no_channel_dimension_is_told_so) {
    wk_module *conv = wk_conv2d_new(1, 2, WK_INTS(3), NULL);
    wk_forward(conv, wk_zeros(WK_INTS(4, 5, 5), WK_F32, WK_CPU));
    assert_error(WK_ERROR_SHAPE, "has 4 channels", "is one sample");
    wk_module_free(conv);
}
