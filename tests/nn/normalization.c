/* The normalisation layers: their state, their settings, and the op that each runs. */
#include <stdio.h>
#include <string.h>
#include <wick/layers/normalization.h>
#include <wick/summary.h>

#include "tests/support/test.h"

/* Frees the layer. `names` lists its parameters and then its buffers. */
static void assert_layer(wk_module *layer, const char *repr, const char *names) {
    assert_ok();
    char text[256];
    snprintf(text, sizeof text, "%s(%s)", wk_module_type_name(layer), wk_module_extra_repr(layer));
    ck_assert_str_eq(text, repr);
    text[0] = '\0';
    for (int buffers = 0; buffers < 2; buffers++) {
        wk_strings paths;
        wk_tensors tensors = (buffers ? wk_named_buffers : wk_named_parameters)(layer, &paths);
        for (size_t i = 0; i < tensors.n; i++) {
            snprintf(text + strlen(text), sizeof text - strlen(text), "%s ", paths.v[i]);
            bool starts_as_one = strcmp(paths.v[i], "weight") == 0 || strcmp(paths.v[i], "running_var") == 0;
            assert_equal(tensors.v[i], (starts_as_one ? wk_ones_like : wk_zeros_like)(tensors.v[i]));
        }
    }
    ck_assert_str_eq(text, names);
    wk_module_free(layer);
}

static wk_instance_norm_options tracking(void) {
    wk_instance_norm_options o = WK_INSTANCE_NORM_DEFAULTS;
    o.affine = o.track_running_stats = true;
    return o;
}

TEST(norm_layers_have_pytorchs_state_and_description) {
    wk_layer_norm_options layer = WK_LAYER_NORM_DEFAULTS;
    layer.bias = false;
    assert_layer(wk_layer_norm_new(WK_INTS(4), &layer),
                 "LayerNorm((4,), eps=1e-05, elementwise_affine=True, bias=False)", "weight ");
    layer.bias = true;
    layer.elementwise_affine = false;
    assert_layer(wk_layer_norm_new(WK_INTS(2, 3), &layer),
                 "LayerNorm((2, 3), eps=1e-05, elementwise_affine=False, bias=False)", "");
    assert_layer(wk_rms_norm_new(WK_INTS(3), NULL), "RMSNorm((3,), eps=None, elementwise_affine=True)", "weight ");
    assert_layer(wk_group_norm_new(2, 4, NULL), "GroupNorm(2, 4, eps=1e-05, affine=True, bias=True)", "weight bias ");
    assert_layer(wk_instance_norm2d_new(3, NULL),
                 "InstanceNorm2d(3, eps=1e-05, momentum=0.1, affine=False, bias=False, track_running_stats=False)", "");
    wk_instance_norm_options instance = tracking();
    assert_layer(wk_instance_norm2d_new(3, &instance),
                 "InstanceNorm2d(3, eps=1e-05, momentum=0.1, affine=True, bias=True, track_running_stats=True)",
                 "weight bias running_mean running_var num_batches_tracked ");
}

TEST(norm_layers_run_their_op_with_their_parameters) {
    wk_layer_norm_options layer_options;
    wk_rms_norm_options rms_options;
    wk_group_norm_options group_options;
    wk_layer_norm_options_init(&layer_options, sizeof layer_options);
    wk_rms_norm_options_init(&rms_options, sizeof rms_options);
    wk_group_norm_options_init(&group_options, sizeof group_options);
    layer_options.dtype = rms_options.dtype = group_options.dtype = WK_F64;
    layer_options.eps = rms_options.eps = group_options.eps = 0.25;
    wk_module *layers[] = {wk_layer_norm_new(WK_INTS(4), &layer_options), wk_rms_norm_new(WK_INTS(4), &rms_options),
                           wk_group_norm_new(2, 4, &group_options)};
    wk_tensor *x = wk_randn(WK_INTS(3, 4, 4), WK_F64, WK_CPU, NULL), *weight = F64(1, 2, 3, 4), *bias = F64(5, 6, 7, 8);
    wk_tensor *expected[] = {wk_layer_norm(x, WK_INTS(4), weight, bias, 0.25), wk_rms_norm(x, WK_INTS(4), weight, 0.25),
                             wk_group_norm(x, 2, weight, bias, 0.25)};
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        wk_tensors parameters = wk_parameters(layers[i]);
        for (size_t p = 0; p < parameters.n; p++) {
            ck_assert_int_eq(wk_dtype_of(parameters.v[p]), WK_F64);
            wk_copy_(wk_detach(parameters.v[p]), p ? bias : weight);
        }
        assert_equal(wk_forward(layers[i], x), expected[i]);
        wk_module_free(layers[i]);
    }
}

TEST(instance_norm_tracks_in_training_and_uses_what_it_tracked_in_eval) {
    wk_instance_norm_options o = tracking();
    o.eps = 0;
    wk_module *layer = wk_instance_norm1d_new(1, &o);
    /* The means are 3 and 5, and the unbiased variances 8 and 18. */
    assert_values(wk_forward(layer, TENSOR(WK_F32, WK_INTS(2, 1, 2), 1, 5, 8, 2)), -1, 1, 1, -1);
    assert_values(wk_get_buffer(layer, "running_mean"), 0.4);
    assert_values(wk_get_buffer(layer, "running_var"), 2.2);
    assert_values(wk_get_buffer(layer, "num_batches_tracked"), 0);
    wk_module_eval(layer);
    wk_tensor *unbatched = wk_forward(layer, TENSOR(WK_F32, WK_INTS(1, 2), 0.4, 2.6));
    assert_shape(unbatched, 1, 2);
    assert_values(unbatched, 0, sqrt(2.2));
    assert_values(wk_get_buffer(layer, "running_mean"), 0.4);
    wk_module_free(layer);
}

TEST(instance_norm_that_does_not_track_uses_the_input_in_eval) {
    wk_module *layer = wk_instance_norm3d_new(2, NULL);
    wk_module_eval(layer);
    wk_tensor *x = wk_randn(WK_INTS(1, 2, 2, 3, 2), WK_F32, WK_CPU, NULL);
    assert_equal(wk_forward(layer, x), wk_group_norm(x, 2, NULL, NULL, 1e-5));
    ck_assert_ptr_null(wk_forward(layer, wk_flatten(x, 2, 4)));
    assert_error(WK_ERROR_SHAPE, "InstanceNorm3d", "rank 5", "[1, 2, 12]");
    wk_module_free(layer);
}

TEST(norm_layers_refuse_bad_settings) {
    ck_assert_ptr_null(wk_layer_norm_new(WK_NO_DIMS, NULL));
    assert_error(WK_ERROR_SHAPE, "layer_norm_new", "empty");
    ck_assert_ptr_null(wk_rms_norm_new(WK_INTS(-2), NULL));
    assert_error(WK_ERROR_SHAPE, "rms_norm_new", "negative");
    for (int groups = 0; groups <= 3; groups += 3) {
        ck_assert_ptr_null(wk_group_norm_new(groups, 4, NULL));
        assert_error(WK_ERROR_SHAPE, "group_norm_new", "equal groups");
    }
    wk_instance_norm_options o;
    wk_instance_norm_options_init(&o, sizeof o);
    o.eps = WK_MACHINE_EPS;
    ck_assert_ptr_null(wk_instance_norm1d_new(2, &o));
    assert_error(WK_ERROR_ARGUMENT, "instance_norm1d_new", "eps");
    o.eps = 0;
    o.momentum = 2;
    ck_assert_ptr_null(wk_instance_norm2d_new(2, &o));
    assert_error(WK_ERROR_ARGUMENT, "momentum");
}

static void build_and_free(void *user) {
    wk_module_free(wk_instance_norm2d_new(3, user));
}

TEST(building_a_norm_layer_survives_each_allocation_failing) {
    wk_instance_norm_options o = tracking();
    ck_assert_int_gt(test_fail_each_allocation(build_and_free, &o), 5);
}
