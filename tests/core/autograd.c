/* The engine: what backward accepts and refuses, hooks, retained gradients, and the debugging aids. */
#include <stdlib.h>
#include <string.h>

#include "core/runtime/error.h"
#include "core/tensor/access.h"
#include "tests/core/helpers.h"

TEST(gradients_add_up_until_cleared) {
    wk_tensor *x = LEAF(3);
    ck_assert_ptr_null(wk_grad(x));
    wk_backward(wk_mul(x, x));
    wk_backward(x);
    assert_values(wk_grad(x), 7);
    wk_set_grad(x, NULL);
    ck_assert_ptr_null(wk_grad(x));
    wk_set_grad(x, F64(1, 2));
    assert_error(WK_ERROR_SHAPE, "set_grad()");
}

TEST(backward_says_what_is_wrong_with_its_arguments) {
    wk_backward(F64(1));
    assert_error(WK_ERROR_AUTOGRAD, "does not require grad");
    wk_backward(LEAF(1, 2));
    assert_error(WK_ERROR_SHAPE, "[2]", "upstream");
    backward_with(LEAF(1, 2), F64(1));
    assert_error(WK_ERROR_SHAPE, "[2]", "[1]");
    wk_requires_grad_(I64(1), true);
    assert_error(WK_ERROR_DTYPE, "int64");
    wk_requires_grad_(times_one(LEAF(1)), false);
    assert_error(WK_ERROR_AUTOGRAD, "only a leaf");
}

TEST(a_graph_is_freed_as_backward_passes_unless_retained) {
    wk_tensor *x = wk_requires_grad_(wk_zeros(WK_INTS(100000), WK_F32, WK_CPU), true);
    wk_scope forward = wk_scope_begin();
    wk_tensor *loss = wk_scope_end(forward, wk_sum(wk_exp(x)));
    wk_backward_options keep = WK_BACKWARD_DEFAULTS;
    keep.retain_graph = true;
    wk_autograd_backward(WK_TENSORS(loss), WK_NO_TENSORS, &keep);
    size_t before = live_bytes();
    wk_backward(loss);
    ck_assert_uint_ge(before - live_bytes(), 400000);
    wk_backward(loss);
    assert_error(WK_ERROR_AUTOGRAD, "exp", "freed", "retain_graph");
    assert_values(wk_max(wk_grad(x)), 2);
}

TEST(the_whole_graph_is_checked_before_any_gradient_moves) {
    wk_tensor *early = LEAF(1);
    wk_tensor *late = LEAF(1);
    const char *outside = wki_set_module_path("encoder.2");
    wk_tensor *y = wk_sigmoid(early);
    wki_set_module_path("head");
    wk_add_scalar_(y, 1);
    wki_set_module_path(outside);
    wk_backward(wk_mul(y, late));
    assert_error(WK_ERROR_VERSION, "the output of sigmoid in 'encoder.2'", "overwritten by add_ in 'head'");
    ck_assert(!wk_grad(late) && !wki_grad_is_incomplete(late));
}

TEST(no_two_gradients_share_elements_with_each_other_or_the_upstream) {
    wk_tensor *a = LEAF(1, 2);
    wk_tensor *b = LEAF(3, 4);
    wk_tensor *upstream = F64(5, 6);
    backward_with(wk_view(wk_add(a, b), WK_INTS(2)), upstream);
    wk_zero_(wk_grad(a));
    wk_mul_scalar_(upstream, -1);
    assert_values(wk_grad(b), 5, 6);

    wk_tensor *grads[3];
    wk_autograd_grad(grads, WK_TENSORS(wk_sum(wk_exp(wk_add(a, b)))), WK_TENSORS(a, b, a), NULL);
    ck_assert(!wk_shares_storage(grads[0], grads[1]) && !wk_shares_storage(grads[0], grads[2]));
    assert_equal(grads[0], grads[2]);
}

TEST(an_activation_overwrites_its_gradient_only_if_nobody_else_holds_it) {
    wk_tensor *x = LEAF(-1, 2);
    wk_tensor *z = LEAF(0, 0);
    wk_backward(wk_sum(wk_mul(wk_add(times_one(z), wk_relu(x)), F64(3, 4))));
    assert_values(wk_grad(x), 0, 4);
    assert_values(wk_grad(z), 3, 4);

    wk_tensor *y = wk_relu(x);
    wk_tensor *grads[2];
    wk_autograd_grad(grads, WK_TENSORS(wk_sum(wk_mul(y, F64(3, 4)))), WK_TENSORS(x, y), NULL);
    assert_values(grads[0], 0, 4);
    assert_values(grads[1], 3, 4);

    enum { LENGTH = 100000 };
    y = wk_relu(wk_requires_grad_(wk_ones(WK_INTS(LENGTH), WK_F64, WK_CPU), true));
    size_t before = live_bytes();
    wk_memory_reset_peak(WK_CPU);
    backward_with(y, wk_detach(y));
    ck_assert_uint_lt(wk_memory_stat(WK_CPU, WK_MEMORY_PEAK_BYTES) - before, 2 * sizeof(double) * LENGTH);
}

TEST(a_gradient_has_its_leafs_order_in_memory) {
    wk_tensor *x = wk_requires_grad_(wk_detach(wk_transpose(wk_ones(WK_INTS(2, 3), WK_F32, WK_CPU), 0, 1)), true);
    backward_with(times_one(x), wk_ones(WK_INTS(3, 2), WK_F64, WK_CPU));
    ck_assert(wk_stride(wk_grad(x), 0) == 1 && wk_dtype_of(wk_grad(x)) == WK_F32);
}

TEST(chosen_inputs_get_gradients_and_the_rest_of_the_graph_is_left_alone) {
    wk_tensor *x = LEAF(2);
    wk_tensor *w = LEAF(5);
    wk_tensor *spoiled = wk_exp(w);
    wk_fill_(wk_detach(spoiled), 3);
    wk_tensor *middle = wk_mul(x, x);
    wk_tensor *grads[2];
    wk_autograd_grad(grads, WK_TENSORS(wk_mul(middle, spoiled)), WK_TENSORS(x, middle), NULL);
    assert_values(wk_cat((wk_tensors){grads, 2}, 0), 12, 3);
    ck_assert_ptr_null(wk_grad(x));

    wk_autograd_backward(WK_TENSORS(wk_mul(x, w), times_one(x)), WK_TENSORS(x, x), NULL);
    assert_values(wk_grad(x), 6);
    ck_assert_ptr_null(wk_grad(w));

    wk_autograd_grad(grads, WK_TENSORS(times_one(x)), WK_TENSORS(x, w), NULL);
    assert_error(WK_ERROR_AUTOGRAD, "input 1", "allow_unused");
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.allow_unused = true;
    wk_autograd_grad(grads, WK_TENSORS(times_one(x)), WK_TENSORS(x, w), &options);
    ck_assert(grads[0] && !grads[1]);
}

TEST(a_leaf_frozen_after_forward_gets_no_gradient) {
    wk_tensor *x = LEAF(2);
    wk_tensor *loss = wk_mul(x, LEAF(3));
    wk_requires_grad_(x, false);
    wk_backward(loss);
    ck_assert_ptr_null(wk_grad(x));
}

TEST(gradients_of_gradients_go_to_any_order) {
    wk_tensor *x = LEAF(2);
    wk_tensor *y = times_one(x);
    wk_mul_(wk_select(y, 0, 0), wk_sum(wk_pow_scalar(x, 3)));
    assert_values(derivative(derivative(derivative(y, x), x), x), 48);
}

TEST(a_gradient_with_a_graph_does_not_keep_its_leaf_alive) {
    size_t before = live_bytes();
    wk_scope scope = wk_scope_begin();
    wk_tensor *x = LEAF(3);
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = true;
    wk_autograd_backward(WK_TENSORS(wk_mul(x, x)), WK_NO_TENSORS, &options);
    wk_backward(wk_grad(x));
    assert_values(wk_grad(x), 8);
    wk_autograd_backward(WK_TENSORS(wk_mul(x, x)), WK_NO_TENSORS, &options);
    wk_scope_end(scope, NULL);
    ck_assert_uint_eq(live_bytes(), before);
}

static wk_tensor *replace(wk_tensor *grad, void *replacement) {
    (void)grad;
    return replacement;
}

TEST(a_hook_that_writes_its_gradient_touches_no_other) {
    wk_tensor *a = LEAF(1);
    wk_tensor *b = LEAF(1);
    wk_tensor *upstream = F64(3);
    int calls = 0;
    uint64_t id = wk_register_hook(a, double_in_place, &calls);
    backward_with(wk_add(wk_add(a, b), a), upstream);
    assert_values(wk_cat(WK_TENSORS(wk_grad(a), wk_grad(b), upstream), 0), 12, 3, 3);
    wk_remove_hook(a, id);
    wk_backward(a);
    ck_assert_int_eq(calls, 1);
    wk_remove_hook(a, id);
    assert_error(WK_ERROR_NOT_FOUND, "no hook");
}

TEST(hooks_run_in_order_and_what_they_return_is_only_borrowed) {
    wk_tensor *x = LEAF(1);
    wk_tensor *y = times_one(x);
    wk_tensor *fixed = F64(5);
    int calls = 0;
    wk_register_hook(y, replace, fixed);
    wk_register_hook(y, double_in_place, &calls);
    wk_backward(y);
    assert_values(wk_cat(WK_TENSORS(wk_grad(x), fixed), 0), 10, 5);

    wk_register_hook(x, replace, F64(1, 2));
    wk_backward(x);
    assert_error(WK_ERROR_AUTOGRAD, "a hook", "[1]", "[2]");
    wk_register_hook(fixed, replace, NULL);
    assert_error(WK_ERROR_AUTOGRAD, "does not require grad");
}

TEST(a_failure_midway_marks_the_gradients_until_they_are_cleared) {
    wk_tensor *early = LEAF(1);
    wk_tensor *late = LEAF(1);
    wk_tensor *c = F64(2);
    wk_tensor *y = wk_mul(early, c);
    wk_register_hook(y, overwrite, c);
    wk_backward(wk_mul(y, late));
    assert_error(WK_ERROR_VERSION, "input 1 of mul", "zero_");
    ck_assert(wki_grad_is_incomplete(early) && wki_grad_is_incomplete(late));
    wk_backward(late);
    ck_assert(wki_grad_is_incomplete(late));
    wk_set_grad(late, NULL);
    ck_assert(!wki_grad_is_incomplete(late));
}

TEST(a_retained_gradient_follows_its_tensor_through_a_write) {
    wk_tensor *x = LEAF(1, 2);
    wk_tensor *y = times_one(x);
    wk_tensor *view = wk_select(y, 0, 1);
    wk_retain_grad(y);
    wk_retain_grad(view);
    wk_mul_scalar_(y, 3);
    wk_backward(wk_add(wk_sum(y), wk_mul_scalar(view, 10)));
    assert_values(wk_grad(y), 1, 11);
    assert_values(wk_grad(view), 10);
    assert_values(wk_grad(x), 3, 33);
}

static void *add_gradients(void *view) {
    ck_assert(wk_is_grad_enabled());
    for (int i = 0; i < 1000; i++) {
        wk_scope scope = wk_scope_begin();
        wk_backward(wk_sum(view));
        wk_scope_end(scope, NULL);
    }
    assert_ok();
    return NULL;
}

TEST(threads_have_their_own_grad_mode_and_may_share_a_leaf_and_a_stale_view) {
    wk_tensor *x = F64(1, 2);
    wk_tensor *view = wk_select(x, 0, 0);
    wk_requires_grad_(x, true);
    wk_set_grad_enabled(false);
    on_threads(3, add_gradients, view);
    assert_values(wk_grad(x), 3000, 0);
}

TEST(nan_mode_names_the_first_op_to_make_one) {
    wk_tensor *nan = wk_log(F32(-1));
    ck_assert(!wk_set_detect_nan(true));
    wk_add(nan, F32(1));
    wk_std(F32(2, 2), 1);
    assert_ok();
    wk_exp(wk_sqrt_(F32(4, -1)));
    assert_error(WK_ERROR_NOT_FINITE, "sqrt_()", "made a NaN");
    wk_foreach_div_(WK_TENSORS(F32(1), F32(0)), WK_TENSORS(F32(0)));
    assert_error(WK_ERROR_NOT_FINITE, "foreach_div_()");
    wk_backward(wk_mul_scalar(wk_sqrt(LEAF(0)), 0));
    assert_error(WK_ERROR_NOT_FINITE, "sqrt_backward()", "The forward call was at");
}

static wk_tensor *cube(wk_tensors inputs, void *user) {
    (void)user;
    return wk_mul_(wk_mul(inputs.v[0], inputs.v[0]), inputs.v[0]);
}

static wk_tensor *square_with_a_cut(wk_tensors inputs, void *user) {
    (void)user;
    return wk_mul(inputs.v[0], wk_detach(inputs.v[0]));
}

/* Right in value and slope, wrong in curvature. */
static wk_tensor *square_as_its_tangent(wk_tensors inputs, void *user) {
    (void)user;
    wk_tensor *point = wk_detach(inputs.v[0]);
    return wk_mul(point, wk_sub(wk_mul_scalar(inputs.v[0], 2), point));
}

TEST(gradcheck_passes_right_gradients_and_locates_wrong_ones) {
    wk_gradcheck_options twice = WK_GRADCHECK_DEFAULTS;
    twice.second_order = true;
    wk_tensor *x = LEAF(0, 3);
    ck_assert_int_eq(wk_gradcheck(cube, WK_TENSORS(x), NULL, &twice), WK_OK);
    wk_gradcheck(square_with_a_cut, WK_TENSORS(x), NULL, NULL);
    assert_error(WK_ERROR_AUTOGRAD, "result element 1 by element 1 of input 0 is 3,", "give 6");
    ck_assert_int_eq(wk_gradcheck(square_as_its_tangent, WK_TENSORS(x), NULL, NULL), WK_OK);
    wk_gradcheck(square_as_its_tangent, WK_TENSORS(x), NULL, &twice);
    assert_error(WK_ERROR_AUTOGRAD, "second derivative");
    wk_gradcheck(cube, WK_TENSORS(wk_requires_grad_(F32(1), true)), NULL, NULL);
    assert_error(WK_ERROR_DTYPE, "float64");
    wk_gradcheck(cube, WK_TENSORS(F64(1)), NULL, NULL);
    assert_error(WK_ERROR_ARGUMENT, "nothing to check");
    ck_assert(!wk_grad(x) && wk_version(x) == 0);
}

TEST(the_graph_is_written_as_dot) {
    wk_tensor *x = LEAF(1, 2);
    wki_set_module_path("a\"b");
    wk_tensor *y = wk_mul(wk_tanh(x), x);
    wki_set_module_path(NULL);
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    ck_assert_int_eq(wk_graph_write_dot(WK_TENSORS(y), file), WK_OK);
    fclose(file);
    ck_assert_str_eq(text, "digraph wick {\n  node [shape=box];\n"
                           "  n0 [label=\"mul in a\\\"b\\nfloat64 [2]\"];\n"
                           "  n1 -> n0 [label=\"0\"];\n  n2 -> n0 [label=\"1\"];\n"
                           "  n1 [label=\"tanh in a\\\"b\\nfloat64 [2]\"];\n  n2 -> n1 [label=\"0\"];\n"
                           "  n2 [shape=ellipse, label=\"leaf\\nfloat64 [2]\"];\n}\n");
    free(text);
}

static void use_the_whole_engine(void *calls) {
    wk_tensor *x = LEAF(1, 2, 3, 4);
    wk_tensor *y = wk_exp(x);
    wk_tensor *z = wk_clone(y);
    wk_tensor *windows = wk_unfold(z, 0, 2, 1);
    wk_retain_grad(z);
    wk_register_hook(y, double_in_place, calls);
    wk_mul_(wk_slice(z, 0, 0, 4, 2), wk_slice(z, 0, 1, 3, 1));
    wk_unsqueeze_(z, 0);
    wk_backward(wk_sum(derivative(wk_mul(windows, windows), x)));
}

TEST(the_engine_survives_each_allocation_failing) {
    int calls = 0;
    ck_assert_int_gt(test_fail_each_allocation(use_the_whole_engine, &calls), 100);
}

TEST(the_upstream_gradient_may_be_one_that_the_pass_adds_to) {
    wk_tensor *w = LEAF(0);
    wk_tensor *u = LEAF(0);
    wk_set_grad(w, F64(3));
    backward_with(wk_add(w, u), wk_grad(w));
    assert_values(wk_cat(WK_TENSORS(wk_grad(w), wk_grad(u)), 0), 6, 3);
}

TEST(a_gradient_that_was_given_another_shape_is_not_added_to) {
    wk_tensor *w = LEAF(1, 2);
    wk_backward(wk_sum(w));
    wk_set_data(wk_grad(w), wk_zeros(WK_INTS(3, 2), WK_F64, WK_CPU));
    wk_backward(wk_sum(w));
    assert_error(WK_ERROR_AUTOGRAD, "another shape");
}

TEST(a_frozen_leaf_that_gains_a_history_can_retain_its_gradient) {
    wk_tensor *w = wk_requires_grad_(LEAF(1), false);
    wk_retain_grad(wk_mul_(w, LEAF(3)));
    wk_backward(w);
    assert_values(wk_grad(w), 1);
}

static wk_tensor *end_scope(wk_tensor *grad, void *scope) {
    wk_scope_end(*(wk_scope *)scope, NULL);
    return grad;
}

static void clean_up(wk_status status, const char *message, void *leaf) {
    (void)status;
    (void)message;
    wk_set_grad(leaf, NULL);
}

TEST(callbacks_cannot_pull_the_ground_from_under_backward) {
    wk_tensor *x = LEAF(1);
    wk_scope step = wk_scope_begin();
    wk_register_hook(x, end_scope, &step);
    wk_backward(wk_sin(x));
    assert_error(WK_ERROR_OWNERSHIP, "a callback cannot end");
    wk_scope_end(step, NULL);

    wk_tensor *large = wk_requires_grad_(wk_ones(WK_INTS(100000), WK_F64, WK_CPU), true);
    wk_set_error_handler(clean_up, large);
    wk_memory_set_limit(WK_CPU, live_bytes() + 50000);
    wk_backward(wk_sum(large));
    assert_error(WK_ERROR_MEMORY, "limit");
}

TEST(atan2_has_its_gradient_where_the_squared_radius_leaves_the_range_of_float32) {
    const double radii[] = {1e-30, 1e-21, 1, 1e30};
    for (size_t i = 0; i < COUNT_OF(radii); i++) {
        wk_tensor *y = wk_requires_grad_(wk_full(WK_NO_DIMS, 0.6 * radii[i], WK_F32, WK_CPU), true);
        wk_tensor *x = wk_requires_grad_(wk_full(WK_NO_DIMS, 0.8 * radii[i], WK_F32, WK_CPU), true);
        wk_backward(wk_atan2(y, x));
        ck_assert_double_eq_tol(wk_item(wk_grad(y)) * radii[i], 0.8, 1e-6);
        ck_assert_double_eq_tol(wk_item(wk_grad(x)) * radii[i], -0.6, 1e-6);
    }
}
