/* Trees of modules: names, ownership, modes, state, and modules that a user writes. */
#include <string.h>

#include "tests/support/test.h"

static wk_tensor *residual_forward(wk_module *self, wk_tensor *x) {
    return wk_add(x, wk_mul(wk_get_parameter(self, "gain"), wk_forward(wk_get_submodule(self, "body"), x)));
}

static wk_module *residual_new(wk_module *body) {
    wk_module *self = wk_module_new("Residual", residual_forward, NULL, 0);
    wk_add_module(self, "body", body);
    wk_register_parameter(self, "gain", wk_full(WK_NO_DIMS, 2, WK_F32, WK_CPU));
    return wk_module_finish(self);
}

static wk_module *network_new(void) {
    return wk_sequential_new(WK_MODULES(
        wk_linear_new(3, 4, NULL),
        residual_new(wk_sequential_new(WK_MODULES(wk_batch_norm_new(4, NULL), wk_relu_new(NULL)))), wk_tanh_new(NULL)));
}

static wk_tensor *some_input(void) {
    return wk_randn(WK_INTS(5, 3), WK_F32, WK_CPU, NULL);
}

TEST(a_users_module_computes_and_differentiates) {
    wk_module *model = residual_new(wk_relu_new(NULL));
    wk_tensor *y = wk_forward(model, F32(-1, 3));
    assert_values(y, -1, 9);
    wk_backward(wk_sum(y));
    assert_values(wk_grad(wk_get_parameter(model, "gain")), 3);
    ck_assert_str_eq(wk_module_type_name(model), "Residual");
    wk_module_zero_grad(model);
    ck_assert_ptr_null(wk_grad(wk_get_parameter(model, "gain")));
    wk_module_free(model);
}

TEST(state_has_pytorchs_names_in_pytorchs_order) {
    const char *expected[] = {"m/0.weight",
                              "m/0.bias",
                              "m/1.gain",
                              "m/1.body.0.weight",
                              "m/1.body.0.bias",
                              "m/1.body.0.running_mean",
                              "m/1.body.0.running_var",
                              "m/1.body.0.num_batches_tracked"};
    wk_module *model = network_new();
    wk_state *state = wk_state_new();
    wk_module_state(model, state, "m/");
    ck_assert_uint_eq(wk_state_len(state), COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        ck_assert_str_eq(wk_state_name(state, i), expected[i]);
    }
    wk_strings names;
    wk_tensors parameters = wk_named_parameters(model, &names);
    ck_assert_uint_eq(parameters.n, 5);
    for (size_t i = 0; i < parameters.n; i++) {
        ck_assert_str_eq(names.v[i], expected[i] + strlen("m/"));
        ck_assert_ptr_eq(parameters.v[i], wk_get_parameter(model, names.v[i]));
    }
    ck_assert_uint_eq(wk_named_buffers(model, &names).n, 3);
    ck_assert_ptr_eq(wk_buffers(model).v[1], wk_get_buffer(model, names.v[1]));
    ck_assert_str_eq(wk_module_type_name(wk_children(model).v[2]), "Tanh");
    ck_assert_ptr_eq(wk_get_submodule(model, ""), model);
    wk_state_free(state);
    wk_module_free(model);
}

TEST(a_missing_path_says_where_it_ends) {
    wk_module *model = network_new();
    ck_assert_ptr_null(wk_get_parameter(model, "1.bodies.0.weight"));
    assert_error(WK_ERROR_NOT_FOUND, "'1.bodies.0.weight'", "Residual has no child 'bodies'. It has 'body'.");
    ck_assert_ptr_null(wk_get_buffer(model, "0.weight"));
    assert_error(WK_ERROR_NOT_FOUND, "no buffer 'weight'. It has none.");
    ck_assert_ptr_null(wk_get_parameter(model, "0.weigh"));
    assert_error(WK_ERROR_NOT_FOUND, "no parameter 'weigh'. It has 'weight', 'bias'.");
    for (int i = 0; i < 100; i++) {
        char name[16];
        snprintf(name, sizeof name, "part%d", i);
        wk_register_buffer(model, name, F32(0));
    }
    ck_assert_ptr_null(wk_get_buffer(model, "part"));
    assert_error(WK_ERROR_NOT_FOUND, "It has 'part0', 'part1', ", "...");
    wk_module_free(model);
}

TEST(the_items_of_a_failed_list_are_null_so_a_step_needs_only_one_check) {
    enum { LAST = 63 };
    wk_module *lstm = wk_lstm_new(4, 2, NULL);
    wk_tensor *x = some_input();
    wk_strings names;
    const wk_tensors lists[] = {wk_forward_many(lstm, WK_TENSORS(x)),
                                wk_forward_many(lstm, WK_TENSORS(x)),
                                wk_split(x, 1, 0),
                                wk_split_with_sizes(x, (int64_t[]){2, 3}, 2, 0),
                                wk_chunk(x, 2, 0),
                                wk_unbind(x, 0),
                                wk_function_apply(NULL, WK_TENSORS(x), NULL, 0),
                                wk_scope_end_many((wk_scope){0}, WK_TENSORS(x)),
                                wk_parameters(lstm),
                                wk_buffers(lstm),
                                wk_named_parameters(lstm, &names),
                                wk_named_buffers(lstm, &names),
                                wk_optimizer_parameters(NULL),
                                wk_ema_averages(NULL)};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        ck_assert_msg(lists[i].n == 0 && !wk_add(lists[i].v[0], lists[i].v[LAST]), "list %zu", i);
        ck_assert(!lists[i].v[0] && !lists[i].v[LAST]);
    }
    ck_assert_ptr_null(wk_children(lstm).v[LAST]);
    assert_error(WK_ERROR_SHAPE, "lstm");
    wk_module_free(lstm);
}

TEST(an_error_names_the_modules_path_and_the_next_one_does_not) {
    wk_module *model = wk_module_new("Model", NULL, NULL, 0);
    wk_add_module(
        model, "encoder",
        wk_sequential_new(WK_MODULES(wk_linear_new(3, 4, NULL), wk_relu_new(NULL), wk_linear_new(7, 2, NULL))));
    ck_assert_ptr_null(wk_forward(wk_get_submodule(model, "encoder"), some_input()));
    assert_error(WK_ERROR_SHAPE, "linear", "'encoder.2'");
    ck_assert_ptr_null(wk_forward(model, some_input()));
    ck_assert_ptr_null(strstr(wk_error_message(), "encoder"));
    assert_error(WK_ERROR_ARGUMENT, "Model has no forward");
    wk_module_free(model);
}

TEST(an_overwritten_activation_names_both_modules) {
    wk_activation_options in_place = WK_ACTIVATION_DEFAULTS;
    in_place.inplace = true;
    wk_module *model =
        wk_sequential_new(WK_MODULES(wk_linear_new(3, 4, NULL), wk_sigmoid_new(NULL), wk_relu_new(&in_place)));
    wk_backward(wk_sum(wk_forward(model, some_input())));
    assert_error(WK_ERROR_VERSION, "sigmoid in '1'", "relu_ in '2'");
    wk_module_free(model);
}

TEST(a_forward_leaves_only_its_result_in_the_callers_scope) {
    wk_module *model = network_new();
    wk_tensor *x = wk_randn(WK_INTS(1000, 3), WK_F32, WK_CPU, NULL);
    wk_set_grad_enabled(false);
    size_t before = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    wk_tensor *y = wk_forward(wk_get_submodule(model, "0"), x);
    size_t one_result = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES) - before;
    assert_shape(wk_forward(wk_get_submodule(model, "1"), y), 1000, 4);
    ck_assert_uint_eq(wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES) - before, 2 * one_result);
    wk_module_free(model);
}

TEST(a_failed_constructor_frees_its_siblings) {
    wk_module *shared = wk_relu_new(NULL);
    ck_assert_ptr_null(wk_sequential_new(WK_MODULES(shared, network_new(), wk_linear_new(-1, 4, NULL), shared)));
    assert_error(WK_ERROR_SHAPE, "linear_new", "-1");
    ck_assert_ptr_null(wk_sequential_new(WK_MODULES(wk_relu_new(NULL), NULL)));
    assert_error(WK_ERROR_ARGUMENT, "'1' is NULL");
}

TEST(a_module_in_two_places_is_shared_and_listed_once) {
    wk_module *layer = wk_linear_new(1, 1, NULL);
    wk_module *model = wk_sequential_new(WK_MODULES(layer, layer));
    wk_set_parameter(layer, "weight", wk_requires_grad_(TENSOR(WK_F32, WK_INTS(1, 1), 3), true));
    wk_set_parameter(layer, "bias", F32(0));
    ck_assert_uint_eq(wk_parameters(model).n, 2);
    wk_backward(wk_forward(model, F32(2)));
    assert_values(wk_grad(wk_get_parameter(model, "0.weight")), 12);
    wk_module_free(model);
}

TEST(a_child_is_not_the_callers_to_free_unless_retained) {
    wk_module *child = wk_relu_new(NULL);
    wk_module *model = wk_sequential_new(WK_MODULES(child));
    wk_module_free(child);
    assert_error(WK_ERROR_OWNERSHIP, "ReLU belongs to its parent");
    wk_module_retain(child);
    wk_module_free(model);
    assert_values(wk_forward(child, F32(-1, 2)), 0, 2);
    wk_module_free(child);
}

TEST(a_module_cannot_hold_itself) {
    wk_module *model = network_new();
    wk_add_module(wk_get_submodule(model, "1.body"), "loop", model);
    assert_error(WK_ERROR_ARGUMENT, "inside itself");
    assert_shape(wk_forward(model, some_input()), 5, 4);
    wk_module_free(model);
}

TEST(registering_refuses_bad_names_and_tensors) {
    wk_module *model = residual_new(wk_identity_new());
    const char *bad_names[] = {"", "a.b", "a/b", NULL};
    for (size_t i = 0; i < COUNT_OF(bad_names); i++) {
        wk_register_buffer(model, bad_names[i], F32(1));
        assert_error(WK_ERROR_ARGUMENT, "cannot be a name");
    }
    wk_tensor *plain = F32(1);
    wk_register_parameter(model, "body", plain);
    assert_error(WK_ERROR_ARGUMENT, "'body' already");
    ck_assert(!wk_requires_grad(plain));
    wk_register_parameter(model, "p", I64(1));
    assert_error(WK_ERROR_DTYPE, "int64");
    wk_register_parameter(model, "p", wk_exp(LEAF(1)));
    assert_error(WK_ERROR_AUTOGRAD, "history");
    wk_register_buffer(model, "b", LEAF(1));
    assert_error(WK_ERROR_AUTOGRAD, "requires grad");
    wk_set_parameter(model, "gain", F32(1, 2));
    assert_error(WK_ERROR_SHAPE, "[2]");
    ck_assert_uint_eq(wk_parameters(model).n + wk_buffers(model).n, 1);
    wk_module_free(model);
}

TEST(tied_weights_are_one_parameter_under_two_names) {
    wk_module *model = wk_sequential_new(WK_MODULES(wk_linear_new(2, 2, NULL), wk_linear_new(2, 2, NULL)));
    wk_set_parameter(model, "1.weight", wk_get_parameter(model, "0.weight"));
    ck_assert_uint_eq(wk_parameters(model).n, 3);
    wk_state *state = wk_state_new();
    wk_module_state(model, state, NULL);
    ck_assert_ptr_eq(wk_state_get_tensor(state, "0.weight"), wk_state_get_tensor(state, "1.weight"));
    wk_state_free(state);
    wk_module_free(model);
}

TEST(freezing_stops_gradients_and_drops_old_ones) {
    wk_module *model = network_new();
    wk_tensor *frozen = wk_get_parameter(model, "0.weight");
    wk_backward(wk_sum(wk_forward(model, some_input())));
    wk_module_requires_grad_(wk_get_submodule(model, "0"), false);
    wk_backward(wk_sum(wk_forward(model, some_input())));
    ck_assert_ptr_null(wk_grad(frozen));
    ck_assert_ptr_nonnull(wk_grad(wk_get_parameter(model, "1.gain")));
    wk_module_requires_grad_(model, true);
    ck_assert(wk_requires_grad(frozen));
    wk_module_free(model);
}

TEST(modes_reach_the_whole_tree) {
    wk_module *model = network_new();
    wk_module *leaf = wk_get_submodule(model, "1.body.0");
    ck_assert(wk_module_is_training(leaf));
    wk_module_eval(model);
    ck_assert(!wk_module_is_training(leaf));
    wk_module_train(wk_get_submodule(model, "1"), true);
    ck_assert(wk_module_is_training(leaf) && !wk_module_is_training(model));
    wk_module_free(model);
}

TEST(a_twin_gets_parameters_and_buffers_and_shares_nothing) {
    wk_module *model = network_new();
    wk_module *twin = network_new();
    wk_tensor *x = some_input();
    wk_forward(model, x);
    wk_module_copy_state(twin, model);
    wk_module_eval(model);
    wk_module_eval(twin);
    assert_equal(wk_forward(twin, x), wk_forward(model, x));
    assert_values(wk_get_buffer(twin, "1.body.0.num_batches_tracked"), 1);
    ck_assert(!wk_shares_storage(wk_get_parameter(twin, "0.weight"), wk_get_parameter(model, "0.weight")));
    wk_module_free(model);
    wk_module_free(twin);
}

TEST(a_twin_that_does_not_fit_is_left_alone) {
    wk_module *model = network_new();
    wk_module *other = wk_sequential_new(WK_MODULES(wk_linear_new(3, 4, NULL)));
    wk_tensor *before = wk_clone(wk_get_parameter(other, "0.weight"));
    wk_module_copy_state(other, model);
    assert_error(WK_ERROR_MISMATCH, "1.gain");
    assert_equal(wk_get_parameter(other, "0.weight"), before);
    wk_module_free(model);
    wk_module_free(other);
}

static wk_status sum_and_product(wk_module *self, wk_tensors inputs, wk_tensor **outputs) {
    outputs[0] = wk_add(inputs.v[0], inputs.v[1]);
    outputs[1] = wk_mul_scalar(wk_mul(inputs.v[0], inputs.v[1]), *(double *)wk_module_data(self));
    return wk_error();
}

TEST(a_module_can_have_several_inputs_and_outputs) {
    double scale = 10;
    wk_module *model = wk_module_new_many("Pair", sum_and_product, 2, &scale, sizeof scale);
    wk_tensors outputs = wk_forward_many(model, WK_TENSORS(F32(2), F32(3)));
    ck_assert_uint_eq(outputs.n, 2);
    assert_values(outputs.v[0], 5);
    assert_values(outputs.v[1], 60);
    ck_assert_ptr_null(wk_forward(model, F32(1)));
    assert_error(WK_ERROR_ARGUMENT, "2 outputs", "wk_forward_many");
    wk_module_free(model);

    model = wk_relu_new(NULL);
    assert_values(wk_forward_many(model, WK_TENSORS(F32(-2))).v[0], 0);
    ck_assert_uint_eq(wk_forward_many(model, WK_TENSORS(F32(2), F32(3))).n, 0);
    assert_error(WK_ERROR_ARGUMENT, "one input, not 2");
    wk_module_free(model);
}

static wk_tensor *return_nothing(wk_module *self, wk_tensor *x) {
    (void)self;
    (void)x;
    return NULL;
}

TEST(a_forward_cannot_fail_silently) {
    wk_module *model = wk_sequential_new(WK_MODULES(wk_module_new("Mute", return_nothing, NULL, 0)));
    ck_assert_ptr_null(wk_forward(model, F32(1)));
    assert_error(WK_ERROR_USER, "Mute", "'0'");
    ck_assert_ptr_null(wk_forward(model, NULL));
    assert_error(WK_ERROR_ARGUMENT, "NULL");
    ck_assert_ptr_null(wk_forward(NULL, F32(1)));
    assert_error(WK_ERROR_ARGUMENT, "module is NULL");
    wk_module_free(model);
}

static void build_list_and_copy(void *user) {
    (void)user;
    wk_module *model = network_new();
    wk_module *twin = network_new();
    wk_strings names;
    wk_named_parameters(model, &names);
    wk_children(model);
    wk_forward_many(model, WK_TENSORS(some_input()));
    wk_module_copy_state(twin, model);
    wk_module_free(twin);
    wk_module_free(model);
}

TEST(modules_survive_each_allocation_failing) {
    ck_assert_int_gt(test_fail_each_allocation(build_list_and_copy, NULL), 50);
}
