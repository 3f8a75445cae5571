/* LSTM, GRU and their cells, apart from their values, which sequence_answers.c checks. */
#include <stdlib.h>
#include <wick/layers/recurrent.h>
#include <wick/precision.h>
#include <wick/summary.h>

#include "tests/support/test.h"

enum { MAX_PARAMETERS = 8 };

typedef wk_module *rnn_constructor(int64_t input_size, int64_t hidden_size, const wk_rnn_options *options);
static rnn_constructor *const constructors[] = {wk_lstm_new, wk_gru_new};

static wk_tensor *random_leaf(wk_ints shape, wk_dtype dtype) {
    return wk_requires_grad_(wk_randn(shape, dtype, WK_CPU, NULL), true);
}

static wk_tensor *output_of(wk_module *rnn, wk_tensor *x) {
    wk_tensors results = wk_forward_many(rnn, WK_TENSORS(x));
    return results.n ? results.v[0] : NULL;
}

TEST_EACH(a_recurrent_layer_starts_uniform_within_pytorchs_bound_from_its_generator, 2) {
    wk_rnn_options options = WK_RNN_DEFAULTS;
    options.generator = wk_generator_new(1);
    wk_module *rnn = constructors[_i](7, 100, &options);
    wk_tensors parameters = wk_parameters(rnn);
    for (size_t i = 0; i < parameters.n; i++) {
        ck_assert_double_le(wk_item(wk_max(wk_abs(parameters.v[i]))), 0.1);
        ck_assert_double_gt(wk_item(wk_max(parameters.v[i])), 0.09);
        ck_assert_double_lt(wk_item(wk_min(parameters.v[i])), -0.09);
    }
    ck_assert_uint_eq(wk_generator_get_offset(options.generator), 4);
    ck_assert_uint_eq(wk_generator_get_offset(NULL), 0);
    ck_assert_str_eq(wk_module_extra_repr(rnn), "7, 100");
    wk_generator_free(options.generator);
    wk_module_free(rnn);
}

/* One result of a second call, whose states depend on the weights too. */
static wk_tensor *loss_of_two_calls(wk_module *rnn, wk_tensor *x, size_t result) {
    wk_tensors first = wk_forward_many(rnn, WK_TENSORS(x));
    wk_tensor *again[] = {x, first.v[1], first.v[first.n - 1]};
    return wk_sum(wk_sin(wk_forward_many(rnn, (wk_tensors){again, first.n}).v[result]));
}

/* The slope of that loss along `directions`, after the parameters have moved that way by `distance`. */
static wk_tensor *slope(wk_module *rnn, wk_tensor *x, size_t result, wk_tensor *const *directions, double distance,
                        bool create_graph) {
    wk_tensors parameters = wk_parameters(rnn);
    for (size_t i = 0; i < parameters.n; i++) {
        wk_add_(wk_detach(parameters.v[i]), wk_mul_scalar(directions[i], distance));
    }
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = create_graph;
    wk_tensor *grads[MAX_PARAMETERS];
    wk_autograd_grad(grads, WK_TENSORS(loss_of_two_calls(rnn, x, result)), parameters, &options);
    wk_tensor *sum = wk_scalar(0);
    for (size_t i = 0; i < parameters.n; i++) {
        sum = wk_add(sum, wk_sum(wk_mul(grads[i], directions[i])));
    }
    return sum;
}

TEST_EACH(a_recurrent_layer_has_second_gradients_through_each_result, 5) {
    const double step = 1e-5;
    wk_rnn_options options = WK_RNN_DEFAULTS;
    options.dtype = WK_F64;
    options.bidirectional = _i % 3 == 0;
    options.proj_size = _i == 1 || _i == 2 ? 2 : 0;
    wk_module *rnn = constructors[_i / 3](2, 3, &options);
    wk_tensors parameters = wk_parameters(rnn);
    wk_tensor *x = wk_randn(WK_INTS(3, 2, 2), WK_F64, WK_CPU, NULL);
    wk_tensor *directions[MAX_PARAMETERS] = {NULL};
    for (size_t i = 0; i < parameters.n; i++) {
        directions[i] = wk_randn(wk_shape(parameters.v[i]), WK_F64, WK_CPU, NULL);
    }
    wk_tensor *ahead = slope(rnn, x, _i % 3, directions, step, false);
    wk_tensor *behind = slope(rnn, x, _i % 3, directions, -2 * step, false);
    wk_tensor *fused = slope(rnn, x, _i % 3, directions, step, false);
    wk_tensor *recorded = slope(rnn, x, _i % 3, directions, 0, true);
    assert_close(recorded, fused, 1e-12);
    wk_backward(recorded);
    wk_tensor *curvature = wk_scalar(0);
    for (size_t i = 0; i < parameters.n; i++) {
        curvature = wk_add(curvature, wk_sum(wk_mul(wk_grad(parameters.v[i]), directions[i])));
    }
    assert_close(curvature, wk_div_scalar(wk_sub(ahead, behind), 2 * step), 1e-6);
    wk_module_free(rnn);
}

/* With no cache, every block comes from here. */
static void *counted_allocate(size_t bytes, size_t alignment, void *total) {
    *(size_t *)total += bytes;
    return aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

static void counted_release(void *block, void *total __attribute__((unused))) {
    free(block);
}

static size_t bytes_that_backward_takes(wk_module *rnn, int64_t steps) {
    wk_tensor *loss = wk_sum(output_of(rnn, random_leaf(WK_INTS(steps, 4, 16), WK_F32)));
    size_t total = 0;
    bool caching = wk_memory_set_caching(false);
    wk_set_allocator(counted_allocate, counted_release, &total);
    wk_backward(loss);
    wk_set_allocator(NULL, NULL, NULL);
    wk_memory_set_caching(caching);
    return total;
}

TEST_EACH(a_recurrent_layers_backward_fills_memory_in_proportion_to_the_steps, 2) {
    wk_module *rnn = constructors[_i](16, 16, NULL);
    size_t few = bytes_that_backward_takes(rnn, 100);
    ck_assert_uint_gt(few, sizeof(float) * 100 * 4 * 16);
    ck_assert_uint_le(bytes_that_backward_takes(rnn, 800), 8 * few);
    wk_module_free(rnn);
}

TEST_EACH(a_recurrent_layer_gives_the_same_bits_on_any_number_of_threads, 2) {
    wk_module *rnn = constructors[_i](9, 133, NULL);
    wk_tensor *x = wk_randn(WK_INTS(3, 67, 9), WK_F32, WK_CPU, NULL);
    wk_tensor *grads[2][4];
    for (int run = 0; run < 2; run++) {
        wk_set_num_threads(1 + 2 * run);
        wk_autograd_grad(grads[run], WK_TENSORS(wk_norm(output_of(rnn, x), 2)), wk_parameters(rnn), NULL);
    }
    for (int i = 0; i < 4; i++) {
        assert_equal(grads[1][i], grads[0][i]);
    }
    wk_module_free(rnn);
}

TEST_EACH(a_recurrent_layer_works_in_bfloat16_and_under_autocast, 4) {
    bool autocast = _i / 2;
    wk_rnn_options options = WK_RNN_DEFAULTS;
    options.num_layers = 2;
    options.proj_size = _i % 2 ? 0 : 3;
    wk_module *exact = constructors[_i % 2](4, 8, &options);
    options.dtype = autocast ? WK_F32 : WK_BF16;
    wk_module *rounded = constructors[_i % 2](4, 8, &options);
    wk_module_copy_state(rounded, exact);
    wk_tensor *x = wk_randn(WK_INTS(6, 2, 4), WK_BF16, WK_CPU, NULL);
    wk_tensor *h = wk_randn(WK_INTS(2, 2, _i % 2 ? 8 : 3), WK_BF16, WK_CPU, NULL);
    wk_tensors expected = wk_forward_many(exact, WK_TENSORS(wk_to_dtype(x, WK_F32), wk_to_dtype(h, WK_F32)));
    wk_set_autocast(autocast ? WK_BF16 : WK_F32);
    wk_tensors got = wk_forward_many(rounded, WK_TENSORS(x, h));
    wk_set_autocast(WK_F32);
    assert_ok();
    for (size_t i = 0; i < expected.n; i++) {
        ck_assert_int_eq(wk_dtype_of(got.v[i]), options.dtype);
        assert_close(got.v[i], expected.v[i], 0.01);
    }
    wk_backward(wk_add(wk_sum(expected.v[0]), wk_sum(got.v[0])));
    assert_close(wk_grad(wk_get_parameter(rounded, "weight_hh_l0")), wk_grad(wk_get_parameter(exact, "weight_hh_l0")),
                 0.01);
    wk_module_free(exact);
    wk_module_free(rounded);
}

TEST(dropout_comes_between_recurrent_layers_and_only_in_training) {
    wk_rnn_options options = WK_RNN_DEFAULTS;
    options.num_layers = 3;
    options.dropout = 0.5;
    options.batch_first = true;
    wk_module *rnn = wk_gru_new(2, 8, &options);
    ck_assert_str_eq(wk_module_extra_repr(rnn), "2, 8, num_layers=3, batch_first=True, dropout=0.5");
    wk_tensor *x = wk_randn(WK_INTS(2, 3, 2), WK_F32, WK_CPU, NULL);
    wk_manual_seed(0);
    wk_tensor *trained = output_of(rnn, x);
    wk_module_eval(rnn);
    ck_assert_double_gt(wk_item(wk_min(wk_abs(wk_sub(trained, output_of(rnn, x))))), 0);
    ck_assert_double_gt(wk_item(wk_min(wk_abs(trained))), 0);
    ck_assert_uint_eq(wk_generator_get_offset(NULL), 2);
    wk_module_free(rnn);
}

TEST_EACH(a_recurrent_layers_results_can_be_written_and_its_batch_can_be_empty, 2) {
    wk_module *rnn = constructors[_i](2, 3, NULL);
    wk_tensor *x = random_leaf(WK_INTS(4, 2, 2), WK_F32);
    wk_tensor *expected;
    wk_autograd_grad(&expected, WK_TENSORS(wk_sum(wk_relu(output_of(rnn, x)))), WK_TENSORS(x), NULL);
    wk_tensors results = wk_forward_many(rnn, WK_TENSORS(x));
    wk_zero_(results.v[1]);
    wk_zero_(results.v[results.n - 1]);
    wk_backward(wk_sum(wk_relu_(results.v[0])));
    assert_equal(wk_grad(x), expected);

    wk_module_zero_grad(rnn);
    wk_tensor *empty = output_of(rnn, wk_zeros(WK_INTS(4, 0, 2), WK_F32, WK_CPU));
    assert_shape(empty, 4, 0, 3);
    wk_backward(wk_sum(empty));
    assert_values(wk_norm(wk_grad(wk_get_parameter(rnn, "weight_hh_l0")), 1), 0);
    wk_module_free(rnn);
}

static wk_tensor *run_module(wk_tensors inputs, void *rnn) {
    return output_of(rnn, inputs.v[0]);
}

TEST_EACH(a_recurrent_layer_can_be_checkpointed, 2) {
    wk_module *rnn = constructors[_i](2, 3, NULL);
    wk_tensors x = WK_TENSORS(random_leaf(WK_INTS(4, 2, 2), WK_F32));
    wk_tensor *plain;
    wk_tensor *recomputed;
    wk_autograd_grad(&plain, WK_TENSORS(wk_sum(run_module(x, rnn))), x, NULL);
    wk_autograd_grad(&recomputed, WK_TENSORS(wk_sum(wk_activation_checkpoint(run_module, x, rnn))), x, NULL);
    assert_equal(recomputed, plain);
    wk_module_free(rnn);
}

TEST(recurrent_layers_refuse_bad_settings_and_inputs) {
    wk_rnn_options options = WK_RNN_DEFAULTS;
    ck_assert_ptr_null(wk_lstm_new(2, 0, NULL));
    assert_error(WK_ERROR_SHAPE, "lstm_new", "hidden_size");
    ck_assert_ptr_null(wk_gru_cell_new(2, INT64_MAX, NULL));
    assert_error(WK_ERROR_SHAPE, "gru_cell_new", "hidden_size");
    options.proj_size = 3;
    ck_assert_ptr_null(wk_lstm_new(2, 3, &options));
    assert_error(WK_ERROR_SHAPE, "proj_size");
    ck_assert_ptr_null(wk_gru_new(2, 4, &options));
    assert_error(WK_ERROR_ARGUMENT, "only an LSTM");
    options.dropout = 2;
    ck_assert_ptr_null(wk_lstm_new(2, 4, &options));
    assert_error(WK_ERROR_ARGUMENT, "dropout");
    options.num_layers = 0;
    ck_assert_ptr_null(wk_lstm_new(2, 4, &options));
    assert_error(WK_ERROR_ARGUMENT, "num_layers");

    wk_module *lstm = wk_lstm_new(2, 3, NULL);
    wk_tensor *x = wk_zeros(WK_INTS(5, 4, 2), WK_F32, WK_CPU);
    wk_forward_many(lstm, WK_TENSORS(wk_transpose(x, 1, 2)));
    assert_error(WK_ERROR_SHAPE, "lstm()", "[T, N, 2]", "[5, 2, 4]");
    wk_forward_many(lstm, WK_TENSORS(wk_slice(x, 0, 0, 0, 1)));
    assert_error(WK_ERROR_SHAPE, "no steps");
    wk_forward_many(lstm, WK_TENSORS(x, NULL, wk_zeros(WK_INTS(1, 1, 3), WK_F32, WK_CPU)));
    assert_error(WK_ERROR_SHAPE, "c must be [1, 4, 3]");
    wk_forward_many(lstm, WK_TENSORS(x, wk_zeros(WK_INTS(1, 4, 3), WK_F64, WK_CPU)));
    assert_error(WK_ERROR_DTYPE, "h must be float32");
    wk_forward_many(lstm, WK_TENSORS(wk_to_dtype(x, WK_F64)));
    assert_error(WK_ERROR_DTYPE, "lstm()", "float64");
    wk_forward_many(lstm, WK_NO_TENSORS);
    assert_error(WK_ERROR_ARGUMENT, "h and c");
    wk_module_free(lstm);
}

static void build_and_train(void *user) {
    int variant = *(const int *)user;
    wk_rnn_options options = WK_RNN_DEFAULTS;
    options.bidirectional = variant % 2;
    options.proj_size = variant % 2 == 0;
    wk_module *rnn = constructors[variant % 2](1, 2, &options);
    wk_tensor *loss = wk_sum(output_of(rnn, random_leaf(WK_INTS(2, 1, 1), WK_F32)));
    wk_backward_options backward = WK_BACKWARD_DEFAULTS;
    backward.create_graph = variant / 2;
    wk_autograd_backward(WK_TENSORS(loss), WK_NO_TENSORS, &backward);
    wk_module_free(rnn);
}

TEST_EACH(a_recurrent_layer_survives_each_allocation_failing, 4) {
    ck_assert_int_gt(test_fail_each_allocation(build_and_train, &_i), 50);
}
