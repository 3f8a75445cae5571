/* The pooling layers: their settings, and the op that each runs. */
#include <stdio.h>
#include <wick/layers/pooling.h>
#include <wick/summary.h>

#include "tests/support/test.h"

/* Frees the layer. */
static void assert_pools(wk_module *layer, const char *repr, wk_tensor *x, const wk_tensor *expected) {
    assert_equal(wk_forward(layer, x), expected);
    char text[256];
    snprintf(text, sizeof text, "%s(%s)", wk_module_type_name(layer), wk_module_extra_repr(layer));
    ck_assert_str_eq(text, repr);
    wk_module_free(layer);
}

TEST(pooling_layers_run_their_op_and_describe_it_as_pytorch_does) {
    wk_tensor *x = wk_randn(WK_INTS(2, 7, 9), WK_F32, WK_CPU, NULL);
    wk_max_pool_options max;
    wk_max_pool_options_init(&max, sizeof max);
    max.stride = WK_INTS(2);
    max.padding = WK_INTS(1);
    assert_pools(wk_max_pool2d_new(WK_INTS(3), &max),
                 "MaxPool2d(kernel_size=3, stride=2, padding=1, dilation=1, ceil_mode=False)", x,
                 wk_max_pool2d(x, WK_INTS(3), &max));
    assert_pools(wk_max_pool1d_new(WK_INTS(2), NULL),
                 "MaxPool1d(kernel_size=2, stride=2, padding=0, dilation=1, ceil_mode=False)", x,
                 wk_max_pool1d(x, WK_INTS(2), NULL));
    assert_pools(wk_avg_pool1d_new(WK_INTS(2), NULL), "AvgPool1d(kernel_size=(2,), stride=(2,), padding=(0,))", x,
                 wk_avg_pool1d(x, WK_INTS(2), NULL));
    wk_avg_pool_options average;
    wk_avg_pool_options_init(&average, sizeof average);
    average.divisor_override = 5;
    assert_pools(wk_avg_pool2d_new(WK_INTS(2, 3), &average), "AvgPool2d(kernel_size=(2, 3), stride=(2, 3), padding=0)",
                 x, wk_avg_pool2d(x, WK_INTS(2, 3), &average));
    assert_pools(wk_adaptive_avg_pool1d_new(WK_INTS(4)), "AdaptiveAvgPool1d(output_size=4)", x,
                 wk_adaptive_avg_pool1d(x, WK_INTS(4)));
    assert_pools(wk_adaptive_avg_pool2d_new(WK_INTS(-1, 2)), "AdaptiveAvgPool2d(output_size=(None, 2))", x,
                 wk_adaptive_avg_pool2d(x, WK_INTS(7, 2)));
    assert_pools(wk_adaptive_max_pool1d_new(WK_INTS(2), false), "AdaptiveMaxPool1d(output_size=2)", x,
                 wk_adaptive_max_pool1d(x, WK_INTS(2)));
    assert_pools(wk_adaptive_max_pool2d_new(WK_INTS(2), false), "AdaptiveMaxPool2d(output_size=2)", x,
                 wk_adaptive_max_pool2d(x, WK_INTS(2)));
}

TEST_EACH(max_pool_layers_return_indices_if_asked, 2) {
    wk_max_pool_options o = WK_MAX_POOL_DEFAULTS;
    o.return_indices = true;
    wk_module *layer = _i ? wk_adaptive_max_pool1d_new(WK_INTS(2), true) : wk_max_pool1d_new(WK_INTS(2), &o);
    wk_tensor *x = TENSOR(WK_F32, WK_INTS(1, 4), 1, 5, 4, 2);
    wk_tensors outputs = wk_forward_many(layer, WK_TENSORS(x));
    ck_assert_uint_eq(outputs.n, 2);
    assert_values(outputs.v[0], 5, 4);
    assert_values(outputs.v[1], 1, 2);
    ck_assert_uint_eq(wk_forward_many(layer, WK_TENSORS(x, x)).n, 0);
    assert_error(WK_ERROR_ARGUMENT, "one input");
    wk_module_free(layer);
}

TEST(pooling_layers_refuse_bad_settings_when_they_are_made) {
    ck_assert_ptr_null(wk_max_pool1d_new(WK_INTS(2, 2), NULL));
    assert_error(WK_ERROR_ARGUMENT, "max_pool1d_new", "kernel_size must hold one number, not 2");
    wk_avg_pool_options o = WK_AVG_POOL_DEFAULTS;
    o.padding = WK_INTS(0, 2);
    ck_assert_ptr_null(wk_avg_pool2d_new(WK_INTS(3), &o));
    assert_error(WK_ERROR_ARGUMENT, "avg_pool2d_new", "more than half");
    ck_assert_ptr_null(wk_adaptive_avg_pool2d_new(WK_INTS(1, 2, 3)));
    assert_error(WK_ERROR_ARGUMENT, "output_size");
}
