/* Custom functions. */
#include "tests/core/helpers.h"

typedef wk_status (*step_fn)(wk_context *, wk_tensors, wk_tensor **);

static wk_function function_of(const char *name, step_fn forward, step_fn backward, const wk_alias *aliases) {
    wk_function function = WK_FUNCTION_DEFAULTS;
    function.name = name;
    function.forward = forward;
    function.backward = backward;
    function.aliases = aliases;
    return function;
}

static wk_tensor *apply(wk_function function, wk_tensors inputs) {
    wk_tensors outputs = wk_function_apply(&function, inputs, NULL, 0);
    return outputs.n ? outputs.v[0] : NULL;
}

static const wk_alias view_of_0[] = {{WK_ALIAS_VIEW, 0}};
static const wk_alias writes_0[] = {{WK_ALIAS_IN_PLACE, 0}};
static const wk_alias out_0[] = {{WK_ALIAS_OUT, 0}};

/* (k * x^2, exp(x), x > 0 as a float with no gradient), where k is the call's data. */
static wk_status three_forward(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    wk_tensor *x = inputs.v[0];
    outputs[0] = wk_mul_scalar(wk_mul(x, x), *(double *)wk_context_data(context));
    outputs[1] = wk_exp(x);
    outputs[2] = wk_to_dtype(wk_gt(x, wk_scalar(0)), WK_F64);
    wk_context_mark_non_differentiable(context, 2);
    return wk_context_save(context, WK_TENSORS(x, NULL, outputs[1]));
}

static wk_status three_backward(wk_context *context, wk_tensors grads, wk_tensor **input_grads) {
    wk_tensor *slope = wk_mul_scalar(wk_context_saved(context, 0), 2 * *(double *)wk_context_data(context));
    input_grads[0] = wk_addcmul(wk_mul_(grads.v[0], slope), grads.v[1], wk_context_saved(context, 2), 1);
    return wk_error();
}

static wk_tensors three(wk_tensor *x, bool differentiable_backward) {
    wk_function function = function_of("three", three_forward, three_backward, NULL);
    function.output_count = 3;
    function.differentiable_backward = differentiable_backward;
    double k = 5;
    return wk_function_apply(&function, WK_TENSORS(x), &k, sizeof k);
}

static wk_tensor *three_joined(wk_tensors inputs, void *user) {
    (void)user;
    return wk_cat(three(inputs.v[0], true), 0);
}

TEST(several_outputs_saved_tensors_and_data_give_right_gradients_of_both_orders) {
    wk_gradcheck_options options = WK_GRADCHECK_DEFAULTS;
    options.second_order = true;
    wk_gradcheck(three_joined, WK_TENSORS(LEAF(0.5, -1)), NULL, &options);
    wk_tensor *x = LEAF(3);
    wk_tensors outputs = three(x, false);
    ck_assert(outputs.n == 3 && !wk_requires_grad(outputs.v[2]));
    wk_tensor *upstream = F64(1);
    backward_with(outputs.v[0], upstream);
    assert_values(wk_cat(WK_TENSORS(wk_grad(x), upstream), 0), 30, 1);
}

TEST(what_a_function_saved_is_watched_and_named) {
    wk_tensors outputs = three(LEAF(3), false);
    wk_zero_(outputs.v[1]);
    wk_backward(outputs.v[0]);
    assert_error(WK_ERROR_VERSION, "an output of three", "zero_");
}

static wk_status sine_forward(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    outputs[0] = wk_sin(inputs.v[0]);
    return wk_context_save(context, WK_TENSORS(wk_cos(inputs.v[0])));
}

static wk_status times_saved(wk_context *context, wk_tensors grads, wk_tensor **input_grads) {
    input_grads[0] = wk_mul(grads.v[0], wk_context_saved(context, 0));
    return wk_error();
}

TEST(second_derivatives_that_would_be_wrong_are_refused_by_name) {
    wk_tensor *x = LEAF(3);
    derivative(three(x, false).v[0], x);
    assert_error(WK_ERROR_AUTOGRAD, "three does not support gradients of gradients");
    wk_function sine = function_of("sine", sine_forward, times_saved, NULL);
    sine.differentiable_backward = true;
    derivative(apply(sine, WK_TENSORS(x)), x);
    assert_error(WK_ERROR_AUTOGRAD, "sine", "neither an input nor an output");
}

/* Writes through the pointer, so only the driver can bump the version. */
static wk_status scale_forward(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    double *x = wk_data_ptr(outputs[0]);
    const double *factor = wk_data_ptr(inputs.v[1]);
    for (int64_t i = 0; x && factor && i < wk_numel(outputs[0]); i++) {
        x[i] *= factor[i];
    }
    return wk_context_save(context, WK_TENSORS(inputs.v[1]));
}

TEST(a_dirty_input_follows_the_in_place_rules) {
    wk_function scale = function_of("scale", scale_forward, times_saved, writes_0);
    wk_tensor *x = LEAF(1, 2, 3);
    wk_tensor *y = times_one(x);
    wk_tensor *tail = wk_slice(y, 0, 1, 3, 1);
    ck_assert_ptr_eq(apply(scale, WK_TENSORS(tail, F64(10, 100))), tail);
    ck_assert_uint_eq(wk_version(y), 1);
    wk_backward(wk_sum(y));
    assert_values(wk_grad(x), 1, 10, 100);

    apply(scale, WK_TENSORS(x, F64(2, 2, 2)));
    assert_error(WK_ERROR_IN_PLACE, "scale()", "a leaf that requires grad");

    wk_tensor *z = F64(2, 3, 4);
    apply(scale, WK_TENSORS(wk_slice(z, 0, 1, 3, 1), wk_slice(z, 0, 0, 2, 1)));
    assert_values(z, 2, 6, 12);
}

static wk_status identity(wk_context *context, wk_tensors in, wk_tensor **out) {
    (void)context;
    out[0] = in.v[0];
    return WK_OK;
}

static wk_status negate(wk_context *context, wk_tensors in, wk_tensor **out) {
    (void)context;
    out[0] = wk_neg(in.v[0]);
    return wk_error();
}

TEST_EACH(a_returned_input_is_a_restricted_view_whatever_was_declared, 2) {
    wk_set_check_aliasing(_i == 0);
    wk_tensor *x = LEAF(1);
    wk_tensor *y = times_one(x);
    wk_tensor *reversed = apply(function_of("reverse", identity, negate, _i == 0 ? view_of_0 : NULL), WK_TENSORS(y));
    ck_assert(reversed != y && wk_is_view(reversed));
    wk_zero_(wk_unsqueeze(reversed, 0));
    assert_error(WK_ERROR_IN_PLACE, "returned by a custom function");
    wk_backward(wk_add(wk_mul_scalar(reversed, 10), y));
    assert_values(wk_grad(x), -9);
    wk_zero_(y);
    wk_exp(reversed);
    assert_error(WK_ERROR_IN_PLACE, "returned by a custom function", "zero_");
}

static wk_status product_forward(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    outputs[0] = wk_matmul(inputs.v[0], inputs.v[1]);
    return wk_context_save(context, WK_TENSORS(wk_transpose(inputs.v[1], 0, 1)));
}

static wk_status product_backward(wk_context *context, wk_tensors grads, wk_tensor **input_grads) {
    ck_assert(wk_context_needs_grad(context, 0) && !wk_context_needs_grad(context, 1));
    input_grads[0] = wk_matmul(grads.v[0], wk_context_saved(context, 0));
    return wk_error();
}

TEST(a_returned_folded_product_can_be_written_in_place) {
    wk_tensor *x = wk_requires_grad_(wk_ones(WK_INTS(2, 1, 2), WK_F64, WK_CPU), true);
    wk_tensor *w = TENSOR(WK_F64, WK_INTS(2, 1), 3, 4);
    wk_tensor *y = apply(function_of("product", product_forward, product_backward, NULL), WK_TENSORS(x, w));
    wk_backward(wk_sum(wk_mul_scalar_(y, 2)));
    assert_values(wk_grad(x), 6, 8, 6, 8);
}

static wk_status copy_forward(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    (void)context;
    return wk_copy_(outputs[0], inputs.v[1]) ? WK_OK : wk_error();
}

TEST(a_function_with_no_backward_runs_and_never_cuts_a_gradient_silently) {
    wk_function fallback = function_of("opaque", copy_forward, NULL, out_0);
    wk_tensor *x = LEAF(7);
    wk_tensor *base = F64(0, 0);
    assert_values(apply(fallback, WK_TENSORS(wk_slice(base, 0, 0, 1, 1), x)), 7);
    wk_backward(wk_sum(base));
    assert_error(WK_ERROR_AUTOGRAD, "opaque", "has no backward");
    wk_backward(apply(fallback, WK_TENSORS(times_one(x), F64(1))));
    assert_error(WK_ERROR_AUTOGRAD, "opaque", "has no backward");
    wk_backward(apply(function_of("fresh", negate, NULL, NULL), WK_TENSORS(x)));
    assert_error(WK_ERROR_AUTOGRAD, "fresh", "has no backward");
    ck_assert_ptr_null(wk_grad(x));
}

TEST(its_out_argument_is_refused_only_where_the_write_rule_would_and_as_an_out_argument) {
    wk_tensor *x = LEAF(7);
    wk_tensor *refused[] = {x, wk_unsqueeze(x, 0), wk_split(times_one(x), 1, 0).v[0]};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        apply(function_of("opaque", copy_forward, NULL, out_0), WK_TENSORS(refused[i], F64(1)));
        assert_error(WK_ERROR_AUTOGRAD, "opaque(): functions with out=... arguments don't support automatic "
                                        "differentiation, but one of the arguments requires grad.");
        assert_values(refused[i], 7);
    }
}

static wk_status return_kept(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    (void)inputs;
    outputs[0] = *(wk_tensor **)wk_context_data(context);
    return WK_OK;
}

static wk_status two_parts(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    wk_tensor *buffer = wk_clone(inputs.v[0]);
    outputs[0] = wk_data(wk_slice(buffer, 0, 0, 2, 1));
    outputs[1] = wk_data(wk_slice(buffer, 0, *(int *)wk_context_data(context), 4, 1));
    return wk_error();
}

static wk_status write_undeclared(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    wk_zero_(inputs.v[0]);
    return negate(context, inputs, outputs);
}

TEST(alias_checks_hold_a_function_to_its_declaration) {
    wk_tensor *x = F64(1, 2, 3, 4);
    apply(function_of("f", identity, NULL, NULL), WK_TENSORS(x));
    assert_error(WK_ERROR_ALIASING, "f(): output 0 is declared to be fresh", "an input's storage");
    apply(function_of("f", negate, NULL, view_of_0), WK_TENSORS(x));
    assert_error(WK_ERROR_ALIASING, "not a view");
    apply(function_of("f", negate, NULL, writes_0), WK_TENSORS(x));
    assert_error(WK_ERROR_ALIASING, "another tensor was returned");
    wk_function kept = function_of("f", return_kept, NULL, NULL);
    wk_function_apply(&kept, WK_NO_TENSORS, &x, sizeof x);
    assert_error(WK_ERROR_ALIASING, "existed before the call");

    wk_function parts = function_of("f", two_parts, NULL, NULL);
    parts.output_count = 2;
    wk_function_apply(&parts, WK_TENSORS(x), &(int){2}, sizeof(int));
    assert_error(WK_ERROR_ALIASING, "another output's storage");
    parts.aliases = (wk_alias[]){{WK_ALIAS_SHARED, 0}, {WK_ALIAS_SHARED, 0}};
    ck_assert_uint_eq(wk_function_apply(&parts, WK_TENSORS(x), &(int){2}, sizeof(int)).n, 2);
    wk_function_apply(&parts, WK_TENSORS(x), &(int){1}, sizeof(int));
    assert_error(WK_ERROR_ALIASING, "shares elements");

    wk_set_check_aliasing(false);
    apply(function_of("f", write_undeclared, negate, NULL), WK_TENSORS(times_one(LEAF(1))));
    assert_error(WK_ERROR_ALIASING, "wrote input 0");
}

static wk_status write_and_fail(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    (void)context;
    wk_mul_(outputs[0], inputs.v[0]);
    return WK_ERROR_USER;
}

TEST(a_forward_that_fails_after_writing_leaves_no_stale_history) {
    wk_tensor *y = times_one(LEAF(3));
    apply(function_of("broken", write_and_fail, identity, writes_0), WK_TENSORS(y));
    assert_error(WK_ERROR_USER, "broken()");
    wk_backward(y);
    assert_error(WK_ERROR_AUTOGRAD, "broken", "no backward");
}

static wk_status misshapen(wk_context *context, wk_tensors grads, wk_tensor **input_grads) {
    (void)context;
    input_grads[0] = wk_select(grads.v[0], 0, 0);
    return WK_OK;
}

TEST(mistakes_in_a_function_are_errors) {
    wk_backward(wk_sum(apply(function_of("f", negate, misshapen, NULL), WK_TENSORS(LEAF(1, 2)))));
    assert_error(WK_ERROR_AUTOGRAD, "f_backward()", "shape []", "shape [2]");
    wk_backward(apply(function_of("f", negate, times_saved, NULL), WK_TENSORS(LEAF(1))));
    assert_error(WK_ERROR_INDEX, "saved 0 tensors");
    apply(function_of("f", identity, NULL, NULL), WK_TENSORS(NULL));
    assert_error(WK_ERROR_ARGUMENT, "forward's outputs");
    apply(function_of("f", identity, NULL, writes_0), WK_NO_TENSORS);
    assert_error(WK_ERROR_ARGUMENT, "an input that is not there");
    apply(function_of(NULL, identity, NULL, NULL), WK_NO_TENSORS);
    assert_error(WK_ERROR_ARGUMENT, "needs a name");
}

static void use_functions(void *user) {
    (void)user;
    wk_tensor *y = three_joined(WK_TENSORS(LEAF(1, 2)), NULL);
    apply(function_of("scale", scale_forward, times_saved, writes_0), WK_TENSORS(wk_slice(y, 0, 0, 2, 1), F64(2, 3)));
    wk_backward(wk_sum(y));
}

TEST(functions_survive_each_allocation_failing) {
    ck_assert_int_gt(test_fail_each_allocation(use_functions, NULL), 100);
}

static wk_status double_into_scratch(wk_context *context, wk_tensors grads, wk_tensor **input_grads) {
    input_grads[0] = wk_add_out(*(wk_tensor **)wk_context_data(context), grads.v[0], grads.v[0]);
    return wk_error();
}

TEST(a_backward_may_return_a_buffer_that_it_reuses) {
    wk_function function = function_of("f", negate, double_into_scratch, NULL);
    wk_tensor *x = LEAF(1);
    wk_tensor *scratch = F64(0);
    wk_tensor *first = wk_function_apply(&function, WK_TENSORS(x), &scratch, sizeof scratch).v[0];
    wk_tensor *second = wk_function_apply(&function, WK_TENSORS(x), &scratch, sizeof scratch).v[0];
    wk_backward(wk_add(first, wk_mul_scalar(second, 10)));
    assert_values(wk_grad(x), 22);
}

static wk_status zero_both(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    (void)context;
    return wk_foreach_zero_(WK_TENSORS(outputs[0], inputs.v[1]));
}

TEST(an_undeclared_write_is_an_error_for_any_input) {
    wk_set_check_aliasing(false);
    wk_function function = function_of("f", zero_both, identity, writes_0);
    apply(function, WK_TENSORS(F64(1), F64(1)));
    assert_error(WK_ERROR_ALIASING, "wrote input 1");
    wk_tensor *y = times_one(LEAF(1, 2));
    apply(function, WK_TENSORS(wk_select(y, 0, 0), wk_select(y, 0, 1)));
    assert_error(WK_ERROR_ALIASING, "wrote input 1");
}

static wk_status poke_and_fail(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    (void)context;
    (void)inputs;
    *(double *)wk_data_ptr(outputs[0]) = 100;
    return WK_ERROR_USER;
}

TEST(a_forward_that_fails_counts_as_having_written) {
    wk_tensor *c = F64(2);
    wk_tensor *loss = wk_mul(LEAF(1), c);
    apply(function_of("broken", poke_and_fail, NULL, writes_0), WK_TENSORS(c));
    wk_error_clear();
    wk_backward(loss);
    assert_error(WK_ERROR_VERSION, "broken");
}

static wk_status sign_in_place(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    (void)inputs;
    wk_sign_(outputs[0]);
    return wk_context_mark_non_differentiable(context, 0);
}

TEST(no_gradient_passes_a_written_input_that_is_marked_as_having_none) {
    wk_tensor *x = LEAF(1, 2);
    wk_backward(
        wk_sum(wk_mul(apply(function_of("f", sign_in_place, identity, writes_0), WK_TENSORS(times_one(x))), x)));
    assert_values(wk_grad(x), 1, 1);
}
