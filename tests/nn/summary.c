/* The table of a model's shapes and sizes. */
#include <string.h>
#include <wick/layers/dropout.h>
#include <wick/layers/embedding.h>
#include <wick/summary.h>

#include "tests/support/test.h"

static char written[4096];

static const char *summary_of(wk_module *model, wk_tensors inputs) {
    written[0] = '\0';
    FILE *file = fmemopen(written, sizeof written, "w");
    wk_module_summary(model, inputs, file);
    fclose(file);
    return written;
}

static wk_module *language_model(void) {
    wk_module *shared = wk_relu_new(NULL);
    wk_module *model = wk_sequential_new(
        WK_MODULES(wk_embedding_new(1000, 8, NULL),
                   wk_sequential_new(WK_MODULES(wk_linear_new(8, 4, NULL), shared, wk_linear_new(4, 8, NULL), shared)),
                   wk_linear_new(8, 1000, NULL)));
    wk_set_parameter(model, "2.weight", wk_get_parameter(model, "0.weight"));
    wk_module_requires_grad_(wk_get_submodule(model, "1.0"), false);
    return wk_module_finish(model);
}

TEST(a_summary_counts_tied_parameters_once_and_frozen_ones_apart) {
    wk_module *model = language_model();
    ck_assert_str_eq(
        summary_of(model, WK_TENSORS(I64(1, 2, 3))),
        "Layer                                                        Output      Parameters\n"
        "Sequential                                                   [3, 1000]        9,076   36 frozen\n"
        "  (0): Embedding(1000, 8)                                    [3, 8]           8,000\n"
        "  (1): Sequential                                            [3, 8]              76   36 frozen\n"
        "    (0): Linear(in_features=8, out_features=4, bias=True)    [3, 4]              36   all frozen\n"
        "    (1): ReLU()                                              [3, 4]               0\n"
        "    (2): Linear(in_features=4, out_features=8, bias=True)    [3, 8]              40\n"
        "    (3): ReLU()                                              [3, 8]               0\n"
        "  (2): Linear(in_features=8, out_features=1000, bias=True)   [3, 1000]        1,000   weight tied to "
        "0.weight\n"
        "\n"
        "Parameters: 9,076 (35.5 KiB), 9,040 trainable, 36 frozen\n");
    ck_assert_int_eq(wk_num_parameters(model, false), 9076);
    ck_assert_int_eq(wk_num_parameters(model, true), 9040);
    wk_module_free(model);
}

/* Whatever its mode, it writes its input and its buffer, and draws a number. */
static wk_status meddle(wk_module *self, wk_tensors inputs, wk_tensor **outputs) {
    wk_add_scalar_(wk_get_buffer(self, "calls"), 1);
    outputs[0] = wk_normal_(inputs.v[0], 0, 1, NULL);
    outputs[2] = wk_forward(wk_get_submodule(self, "norm"), wk_unsqueeze(outputs[0], 0));
    return wk_error();
}

static wk_module *meddler(void) {
    wk_module *self = wk_module_new_many("Meddler", meddle, 3, NULL, 0);
    wk_module_set_extra_repr(self, "level=%d", 9);
    wk_register_buffer(self, "calls", wk_zeros(WK_NO_DIMS, WK_I64, WK_CPU));
    wk_add_module(self, "norm", wk_batch_norm_new(2, NULL));
    wk_add_module(self, "unused", wk_dropout_new(0.5, NULL));
    return wk_module_finish(self);
}

TEST_EACH(running_the_example_changes_nothing_even_if_it_fails, 2) {
    wk_module *model = meddler();
    wk_module_eval(wk_get_submodule(model, "unused"));
    wk_tensor *x = _i ? F32(1, 2, 3) : F32(1, 2);
    wk_tensor *before = wk_clone(x);
    wk_tensor *calls = wk_get_buffer(model, "calls");
    const char *text = summary_of(model, WK_TENSORS(x, NULL));
    if (_i) {
        assert_error(WK_ERROR_SHAPE, "norm");
        ck_assert_str_eq(text, "");
    } else {
        ck_assert_msg(strstr(text, "Meddler(level=9)") && strstr(text, "   [2], none, [1, 2]   "), "%s", text);
        ck_assert_msg(strstr(text, "\nBuffers: 6 (32 bytes)\n"), "%s", text);
    }
    assert_equal(x, before);
    ck_assert_ptr_eq(wk_get_buffer(model, "calls"), calls);
    ck_assert(wk_item(calls) == 0 && wk_version(calls) == 0 && wk_generator_get_offset(NULL) == 0 &&
              wk_is_grad_enabled());
    ck_assert(wk_module_is_training(model) && !wk_module_is_training(wk_get_submodule(model, "unused")));
    wk_module_free(model);
}

TEST(without_an_example_there_is_no_column_of_shapes) {
    wk_module *model = wk_identity_new();
    ck_assert_str_eq(summary_of(model, WK_NO_TENSORS), "Layer        Parameters\n"
                                                       "Identity()            0\n\n"
                                                       "Parameters: 0 (0 bytes), 0 trainable, 0 frozen\n");
    wk_module_set_extra_repr(model, "%400s", "long");
    ck_assert_uint_eq(strlen(wk_module_extra_repr(model)), 400);
    ck_assert_ptr_nonnull(strstr(summary_of(model, WK_NO_TENSORS), " ...   "));
    wk_module_free(model);
}

TEST(a_file_that_cannot_be_written_is_an_error) {
    wk_module *model = language_model();
    FILE *file = fmemopen(written, 20, "w");
    wk_module_print(model, file);
    assert_error(WK_ERROR_IO, "module_print");
    wk_module_summary(model, WK_NO_TENSORS, file);
    assert_error(WK_ERROR_IO, "module_summary");
    fclose(file);
    wk_module_summary(model, WK_NO_TENSORS, NULL);
    assert_error(WK_ERROR_ARGUMENT, "file is NULL");
    wk_module_free(model);
}

static void summarise(void *model) {
    summary_of(model, WK_TENSORS(wk_ones(WK_INTS(2), WK_F32, WK_CPU)));
}

TEST(a_summary_survives_each_allocation_failing) {
    wk_module *model = meddler();
    ck_assert_int_gt(test_fail_each_allocation(summarise, model), 10);
    ck_assert(wk_module_is_training(model));
    assert_values(wk_get_buffer(model, "calls"), 0);
    wk_module_free(model);
}

/* printed.py has the same model. */
TEST(a_model_prints_as_in_pytorch) {
    wk_module *block = wk_module_new("Block", NULL, NULL, 0);
    wk_module_set_extra_repr(block, "depth=%d", 3);
    wk_add_module(block, "act", wk_identity_new());
    wk_embedding_options padded = WK_EMBEDDING_DEFAULTS;
    padded.padding_idx = -1;
    wk_activation_options in_place = {sizeof in_place, true, 1e16};
    wk_module *model = wk_sequential_new(WK_MODULES(
        wk_sequential_new(WK_MODULES(wk_linear_new(3, 2, NULL), block, wk_sequential_new((wk_modules){NULL, 0}))),
        wk_embedding_new(5, 2, NULL), wk_embedding_new(5, 2, &padded), wk_dropout_new(0, NULL),
        wk_dropout1d_new(1e-5, NULL),
        wk_dropout2d_new(0.25, &(wk_dropout_options){sizeof(wk_dropout_options), true, NULL}),
        wk_dropout3d_new(1.0 / 3, NULL), wk_relu_new(NULL), wk_silu_new(&in_place), wk_leaky_relu_new(&in_place),
        wk_sigmoid_new(NULL), wk_tanh_new(NULL), wk_gelu_new(WK_GELU_EXACT), wk_gelu_new(WK_GELU_TANH),
        wk_softplus_new(NULL), wk_softmax_new(-1), wk_log_softmax_new(1), wk_flatten_new(1, -1),
        wk_conv2d_new(1, 2, WK_INTS(3), NULL), wk_conv_transpose1d_new(1, 2, WK_INTS(3), NULL),
        wk_max_pool2d_new(WK_INTS(2), NULL), wk_avg_pool1d_new(WK_INTS(2), NULL),
        wk_adaptive_avg_pool2d_new(WK_INTS(1)), wk_layer_norm_new(WK_INTS(4), NULL), wk_rms_norm_new(WK_INTS(4), NULL),
        wk_group_norm_new(2, 4, NULL), wk_instance_norm2d_new(4, NULL), wk_lstm_new(2, 3, NULL),
        wk_gru_cell_new(2, 3, NULL)));
    FILE *file = fmemopen(written, sizeof written, "w");
    wk_module_print(model, file);
    fclose(file);
    wk_module_free(model);
    char expected[sizeof written] = "";
    file = fopen(WICK_SOURCE_DIR "/tests/nn/printed.txt", "r");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_gt(fread(expected, 1, sizeof expected - 1, file), 0);
    fclose(file);
    ck_assert_msg(strcmp(written, expected) == 0, "%s", written);
}
