/* Activation checkpointing. */
#include "core/tensor/access.h"
#include "tests/core/helpers.h"

enum { ROWS = 256, WIDTH = 32 };

/* A layer with all that makes running twice hard: a parameter, random numbers and running statistics. */
typedef struct {
    wk_tensor *weight, *bias, *mean, *var, *calls;
    wk_generator *generator;
    double scale;
    int first_runs, second_runs;
} layer;

static layer new_layer(void) {
    wk_manual_seed(1);
    return (layer){.weight = wk_requires_grad_(wk_randn(WK_INTS(WIDTH, WIDTH), WK_F64, WK_CPU, NULL), true),
                   .bias = wk_zeros(WK_INTS(WIDTH), WK_F64, WK_CPU),
                   .mean = wk_zeros(WK_INTS(WIDTH), WK_F64, WK_CPU),
                   .var = wk_ones(WK_INTS(WIDTH), WK_F64, WK_CPU),
                   .calls = I64(0),
                   .scale = 1};
}

static wk_tensor *new_input(void) {
    return wk_randn(WK_INTS(ROWS, WIDTH), WK_F64, WK_CPU, NULL);
}

static wk_tensor *run_layer(wk_tensors inputs, void *user) {
    layer *l = user;
    ++*(wk_is_recomputing() ? &l->second_runs : &l->first_runs);
    wk_add_scalar_(l->calls, 1);
    wk_tensor *y = wk_tanh(wk_linear(inputs.v[0], l->weight, l->bias));
    y = wk_batch_norm(y, l->mean, l->var, NULL, NULL, true, 0.1, 1e-5);
    y = wk_mul(y, wk_bernoulli_(wk_empty_like(y), 0.5, l->generator));
    return wk_sigmoid(wk_mul_scalar(y, l->scale));
}

static wk_tensor *run_checkpointed(wk_tensors inputs, void *user) {
    return wk_activation_checkpoint(run_layer, inputs, user);
}

static wk_tensor *run_two_checkpointed(wk_tensors inputs, void *user) {
    return run_checkpointed(WK_TENSORS(wk_sin(run_checkpointed(inputs, user))), user);
}

TEST_EACH(gradients_statistics_and_draws_are_those_of_a_plain_run, 3) {
    layer layers[2];
    uint64_t offsets[2];
    for (int checkpointed = 0; checkpointed < 2; checkpointed++) {
        layer *l = &layers[checkpointed];
        *l = new_layer();
        l->generator = _i == 1 ? wk_generator_new(5) : NULL;
        wk_tensors x = WK_TENSORS(new_input()); /* it needs no gradient, and the weight must get one even so */
        wk_tensor *y = !checkpointed ? run_layer(WK_TENSORS(wk_sin(run_layer(x, l))), l)
                       : _i == 2     ? wk_activation_checkpoint(run_two_checkpointed, x, l)
                                     : run_two_checkpointed(x, l);
        wk_generator_next(l->generator);
        wk_backward(wk_sum(y));
        offsets[checkpointed] = wk_generator_get_offset(l->generator);
        wk_generator_free(l->generator);
    }
    assert_equal(wk_grad(layers[1].weight), wk_grad(layers[0].weight));
    assert_equal(layers[1].mean, layers[0].mean);
    assert_equal(layers[1].var, layers[0].var);
    assert_values(layers[1].calls, 2);
    ck_assert(wk_version(layers[1].mean) == 2 && offsets[0] == offsets[1]);
    ck_assert(layers[1].first_runs == 2 && layers[1].second_runs == (_i == 2 ? 4 : 2));
}

static size_t kept_for_backward(wk_tensor_fn fn, layer *l, wk_tensor *x) {
    size_t before = live_bytes();
    wk_scope scope = wk_scope_begin();
    wk_scope_end(scope, wk_sum(fn(WK_TENSORS(x), l)));
    return live_bytes() - before;
}

TEST(no_activation_is_kept) {
    layer l = new_layer();
    wk_tensor *x = new_input();
    size_t activation = sizeof(double) * ROWS * WIDTH;
    ck_assert_uint_ge(kept_for_backward(run_layer, &l, x), 3 * activation);
    ck_assert_uint_lt(kept_for_backward(run_checkpointed, &l, x), activation / 2);
}

TEST(a_change_to_anything_that_was_read_is_an_error) {
    layer l = new_layer();
    wk_tensor *x = new_input();
    wk_tensor *loss = wk_sum(run_checkpointed(WK_TENSORS(x), &l));
    wk_add_scalar_(l.bias, 1); /* which no op saves */
    wk_backward(loss);
    assert_error(WK_ERROR_VERSION, "read under activation_checkpoint", "add_");

    loss = wk_sum(run_checkpointed(WK_TENSORS(x), &l));
    wk_neg_(x);
    wk_backward(loss);
    assert_error(WK_ERROR_VERSION, "input 0 of activation_checkpoint", "neg_");

    loss = wk_sum(run_checkpointed(WK_TENSORS(x), &l));
    wk_set_data(l.bias, wk_zeros_like(l.bias));
    wk_backward(loss);
    assert_error(WK_ERROR_VERSION, "set_data");
    ck_assert_int_eq(l.second_runs, 0);

    loss = wk_sum(run_checkpointed(WK_TENSORS(x), &l));
    l.scale = 2;
    wk_backward(loss);
    assert_error(WK_ERROR_AUTOGRAD, "computed something else");
    ck_assert_ptr_null(wk_grad(l.weight));
}

static wk_tensor *exp_of_sin(wk_tensors inputs, void *then_add) {
    wk_tensor *y = wk_exp(wk_sin(inputs.v[0]));
    return then_add ? wk_add_scalar_(y, 1) : y;
}

static wk_tensor *checkpointed_exp_of_sin(wk_tensors inputs, void *user) {
    return wk_activation_checkpoint(exp_of_sin, inputs, user);
}

TEST(gradients_of_gradients_pass_through) {
    wk_gradcheck_options options = WK_GRADCHECK_DEFAULTS;
    options.second_order = true;
    ck_assert_int_eq(wk_gradcheck(checkpointed_exp_of_sin, WK_TENSORS(LEAF(0.3, 2)), NULL, &options), WK_OK);
}

TEST(a_saved_result_may_be_overwritten_after_the_function_but_not_inside_it) {
    wk_tensor *x = LEAF(0);
    wk_backward(wk_mul_scalar_(checkpointed_exp_of_sin(WK_TENSORS(x), NULL), 3));
    assert_values(wk_grad(x), 3);
    wk_backward(checkpointed_exp_of_sin(WK_TENSORS(x), x));
    assert_error(WK_ERROR_VERSION, "the output of exp", "add_");
}

static wk_tensor *write_input(wk_tensors inputs, void *user) {
    (void)user;
    return wk_exp_(inputs.v[0]);
}

TEST(a_recorded_write_to_the_outside_is_refused) {
    wk_tensor *y = times_one(LEAF(2));
    wk_activation_checkpoint(write_input, WK_TENSORS(y), NULL);
    assert_error(WK_ERROR_IN_PLACE, "exp_()", "runs twice");
    assert_values(y, 2);
}

static void checkpoint_and_backward(void *user) {
    (void)user;
    layer l = new_layer();
    wk_tensor *x = wk_randn(WK_INTS(2, WIDTH), WK_F64, WK_CPU, NULL);
    wk_backward(wk_sum(wk_activation_checkpoint(run_checkpointed, WK_TENSORS(x), &l)));
}

TEST(checkpointing_survives_each_allocation_failing) {
    ck_assert_int_gt(test_fail_each_allocation(checkpoint_and_backward, NULL), 100);
}

/* The input times two tensors from outside, and then times the value of a third. */
static wk_tensor *scaled_by(wk_tensors inputs, void *user) {
    wk_tensor **factors = user;
    return wk_mul_scalar(wk_mul(wk_mul(inputs.v[0], factors[0]), factors[1]), wk_item(factors[2]));
}

TEST(a_second_run_that_differs_only_in_sign_or_in_what_it_saves_is_an_error) {
    wk_tensor *x = LEAF(2, 3);
    wk_tensor *factors[] = {LEAF(5, 7), F64(11, 13), F64(2)};
    wk_tensor *loss = wk_sum(wk_activation_checkpoint(scaled_by, WK_TENSORS(x), factors));
    wk_neg_(factors[2]);
    wk_backward(loss);
    assert_error(WK_ERROR_AUTOGRAD, "computed something else");

    loss = wk_sum(wk_activation_checkpoint(scaled_by, WK_TENSORS(x), factors));
    wk_requires_grad_(factors[1], true);
    wk_backward(loss);
    assert_error(WK_ERROR_AUTOGRAD, "computed something else");
}

TEST(an_outside_tensor_that_a_hook_overwrites_midway_is_caught) {
    wk_tensor *factors[] = {F64(5), LEAF(11), F64(1)};
    wk_register_hook(factors[1], overwrite, factors[0]);
    wk_backward(wk_activation_checkpoint(scaled_by, WK_TENSORS(LEAF(2)), factors));
    assert_error(WK_ERROR_VERSION, "input 1 of mul", "zero_");
}

TEST(an_input_may_be_a_view_made_with_gradients_off) {
    wk_tensor *factors[] = {LEAF(5), LEAF(11), F64(1)};
    wk_set_grad_enabled(false);
    wk_tensor *view = wk_select(LEAF(2), 0, 0);
    wk_set_grad_enabled(true);
    wk_backward(wk_activation_checkpoint(exp_of_sin, WK_TENSORS(view), NULL));
    wk_backward(wk_activation_checkpoint(scaled_by, WK_TENSORS(view), factors));
    assert_values(wk_grad(factors[0]), 22);
}

typedef struct {
    wk_tensor *count;
    int hook_calls;
} effects;

static wk_tensor *with_effects(wk_tensors inputs, void *user) {
    effects *e = user;
    wk_register_hook(inputs.v[0], double_in_place, &e->hook_calls);
    wk_add_scalar_(wk_data(e->count), 1);
    wk_manual_seed(7);
    return exp_of_sin(inputs, NULL);
}

TEST(hooks_seeds_and_writes_through_data_take_effect_once) {
    effects e = {F64(0), 0};
    wk_tensor *x = LEAF(0);
    wk_tensor *y = wk_activation_checkpoint(with_effects, WK_TENSORS(x), &e);
    wk_generator_next(NULL);
    wk_backward(y);
    assert_values(wk_cat(WK_TENSORS(wk_grad(x), e.count), 0), 2, 1);
    ck_assert(e.hook_calls == 1 && wk_generator_get_offset(NULL) == 1);
}

typedef struct {
    wk_tensor *shared, *leaf;
    bool retain_graph;
} shared_graph;

static void *differentiate_shared(void *user) {
    const shared_graph *graph = user;
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.retain_graph = graph->retain_graph;
    wk_tensor *grad = NULL;
    if (wk_autograd_grad(&grad, WK_TENSORS(wk_sum(graph->shared)), WK_TENSORS(graph->leaf), &options) &&
        !graph->retain_graph) {
        assert_error(WK_ERROR_AUTOGRAD, "freed by an earlier backward");
    } else {
        assert_equal(grad, wk_ones_like(graph->leaf));
    }
    return NULL;
}

TEST_EACH(threads_in_one_graph_get_its_gradient_or_hear_that_it_was_freed, 4) {
    wk_tensor *x = wk_requires_grad_(wk_zeros(WK_INTS(20000), WK_F64, WK_CPU), true);
    for (int round = 0; round < 20; round++) {
        shared_graph graph = {(_i & 1 ? checkpointed_exp_of_sin : exp_of_sin)(WK_TENSORS(x), NULL), x, _i & 2};
        on_threads(2, differentiate_shared, &graph);
    }
}

TEST(the_digest_sees_each_element_and_nothing_between_them) {
    wk_tensor *whole = wk_zeros(WK_INTS(3, 4, 5), WK_U8, WK_CPU);
    wki_array part = wki_array_of(wk_transpose(wk_slice(whole, 1, 0, 4, 2), 0, 2));
    uint64_t before, after;
    wki_cpu_backend()->digest(&before, &part);
    uint8_t *bytes = wk_data_ptr(whole);
    for (int i = 0; i < 60; i++) {
        bytes[i] = 1;
        wki_cpu_backend()->digest(&after, &part);
        ck_assert((after != before) == (i / 5 % 2 == 0));
        bytes[i] = 0;
    }
}
