/* The Embedding layer, and what its op promises beyond the op table. */
#include <wick/layers/embedding.h>

#include "tests/support/test.h"

TEST(embedding_starts_standard_normal_with_its_padding_row_zero) {
    wk_embedding_options options;
    wk_embedding_options_init(&options, sizeof options);
    options.padding_idx = -2;
    options.dtype = WK_F64;
    options.generator = wk_generator_new(3);
    wk_module *layer = wk_embedding_new(4, 3, &options);
    wk_generator_set(options.generator, 3, 0);
    wk_tensor *expected = wk_randn(WK_INTS(4, 3), WK_F64, WK_CPU, options.generator);
    wk_zero_(wk_select(expected, 0, 2));
    wk_tensor *weight = wk_get_parameter(layer, "weight");
    assert_equal(weight, expected);
    wk_backward(wk_sum(wk_forward(layer, I64(2, 3, 0, 3))));
    assert_values(wk_grad(weight), 1, 1, 1, 0, 0, 0, 0, 0, 0, 2, 2, 2);
    wk_generator_free(options.generator);
    wk_module_free(layer);
}

TEST(embedding_refuses_bad_settings) {
    wk_embedding_options options = WK_EMBEDDING_DEFAULTS;
    options.padding_idx = 4;
    ck_assert_ptr_null(wk_embedding_new(4, 3, &options));
    assert_error(WK_ERROR_INDEX, "embedding_new", "padding_idx 4", "4 rows");
    ck_assert_ptr_null(wk_embedding_new(-4, 3, NULL));
    assert_error(WK_ERROR_SHAPE, "embedding_new", "negative");
}

TEST(an_embedding_index_out_of_range_gives_its_value_and_position) {
    wk_module *model = wk_sequential_new(WK_MODULES(wk_embedding_new(200, 3, NULL)));
    ck_assert_ptr_null(wk_forward(model, wk_transpose(TENSOR(WK_U8, WK_INTS(2, 2), 0, 201, 1, 2), 0, 1)));
    assert_error(WK_ERROR_INDEX, "embedding()", "'0'", "index 201 at position 2", "size 200");
    wk_module_free(model);
}

TEST(a_rows_gradient_is_summed_in_float32_for_bfloat16) {
    wk_tensor *weight = wk_requires_grad_(wk_ones(WK_INTS(2, 1), WK_BF16, WK_CPU), true);
    wk_backward(wk_sum(wk_embedding(wk_ones(WK_INTS(1000), WK_I64, WK_CPU), weight, WK_NO_PADDING_IDX)));
    assert_values(wk_grad(weight), 0, 1000); /* a bfloat16 sum would stop at 256 */
}

TEST_EACH(embeddings_gradient_adds_in_the_order_of_the_indices_on_any_threads, 4) {
    enum { ROWS = 50, WIDTH = 600, COUNT = 700 };
    wk_set_num_threads(_i + 1);
    wk_tensor *weight = wk_requires_grad_(wk_zeros(WK_INTS(ROWS, WIDTH), WK_F32, WK_CPU), true);
    wk_tensor *skewed = wk_pow_scalar(wk_rand(WK_INTS(COUNT), WK_F32, WK_CPU, NULL), 4);
    wk_tensor *indices = wk_to_dtype(wk_mul_scalar(skewed, ROWS), WK_I64);
    wk_tensor *upstream = wk_randn(WK_INTS(COUNT, WIDTH), WK_F32, WK_CPU, NULL);
    wk_backward(wk_sum(wk_mul(wk_embedding(indices, weight, WK_NO_PADDING_IDX), upstream)));
    wk_tensor *spread = wk_expand(wk_unsqueeze(indices, 1), wk_shape(upstream));
    assert_equal(wk_grad(weight), wk_scatter_add(wk_zeros_like(weight), 0, spread, upstream));
}

TEST(the_padding_row_has_no_second_gradient_either) {
    wk_tensor *weight = wk_requires_grad_(TENSOR(WK_F64, WK_INTS(2, 1), 3, 5), true);
    wk_tensor *scale = LEAF(7, 11);
    wk_tensor *rows = wk_view(wk_embedding(I64(0, 1), weight, 1), WK_INTS(2));
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = true;
    wk_tensor *grad = NULL;
    wk_autograd_grad(&grad, WK_TENSORS(wk_sum(wk_mul(rows, scale))), WK_TENSORS(weight), &options);
    assert_values(grad, 7, 0);
    wk_backward(wk_sum(grad));
    assert_values(wk_grad(scale), 1, 0);
}

static wk_module *tied_model(void) {
    wk_linear_options options = WK_LINEAR_DEFAULTS;
    options.bias = false;
    wk_module *model = wk_sequential_new(WK_MODULES(wk_embedding_new(2, 1, NULL), wk_linear_new(1, 2, &options)));
    wk_set_parameter(model, "1.weight", wk_get_parameter(model, "0.weight"));
    wk_copy_(wk_detach(wk_get_parameter(model, "0.weight")), TENSOR(WK_F32, WK_INTS(2, 1), 2, 3));
    return model;
}

/* The sum of the logits is w0 * (w0 + w1). */
TEST(a_table_tied_to_the_output_gets_both_gradients_and_one_step) {
    wk_module *model = tied_model();
    wk_tensors parameters = wk_parameters(model);
    ck_assert_uint_eq(parameters.n, 1);
    wk_backward(wk_sum(wk_forward(model, I64(0))));
    assert_values(wk_grad(parameters.v[0]), 7, 2);
    wk_sgd_options options = WK_SGD_DEFAULTS;
    options.lr = 0.5;
    wk_optimizer *optimizer = wk_sgd_new(parameters, &options);
    wk_optimizer_step(optimizer);
    assert_values(wk_get_parameter(model, "1.weight"), -1.5, 2);
    wk_optimizer_free(optimizer);
    wk_module_free(model);
}

TEST(a_frozen_table_gets_no_gradient_and_the_layers_after_it_do) {
    wk_module *model = wk_sequential_new(WK_MODULES(wk_embedding_new(2, 1, NULL), wk_linear_new(1, 1, NULL)));
    wk_module_requires_grad_(wk_get_submodule(model, "0"), false);
    wk_backward(wk_sum(wk_forward(model, I64(1))));
    wk_tensor *table = wk_get_parameter(model, "0.weight");
    ck_assert_ptr_null(wk_grad(table));
    assert_equal(wk_grad(wk_get_parameter(model, "1.weight")), wk_slice(table, 0, 1, 2, 1));
    wk_module_free(model);
}
