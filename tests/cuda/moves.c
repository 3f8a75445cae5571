/* Tensors, gradients and modules from one device to another. */
#include <cuda_runtime_api.h>

#include "tests/cuda/support/helpers.h"

#define assert_on(t, device) ck_assert_str_eq(wk_device_name(wk_device_of(t)), wk_device_name(device))

static wk_device device_numbered(int number) {
    return number == 0 ? WK_CPU : WK_CUDA(number - 1);
}

TEST_EACH(a_move_keeps_the_values_of_any_view, 9) {
    wk_device from = device_numbered(_i / 3), to = device_numbered(_i % 3);
    for (wk_dtype dtype = WK_F32; dtype <= WK_BOOL; dtype++) {
        wk_tensor *base = wk_to_dtype(wk_view(wk_arange(0, 24, 1, WK_F32, WK_CPU), WK_INTS(4, 6)), dtype);
        wk_tensor *const views[] = {wk_transpose(base, 0, 1), wk_slice(base, 1, 1, 6, 2), wk_slice(base, 0, 2, 4, 1),
                                    wk_expand(wk_select(base, 0, 3), WK_INTS(2, 6)), wk_slice(base, 0, 4, 4, 1)};
        for (size_t v = 0; v < COUNT_OF(views); v++) {
            wk_tensor *source = test_twin(views[v], from);
            wk_tensor *const copies[] = {wk_to_device(source, to), wk_prefetch(source, to),
                                         wk_copy_(wk_empty(wk_shape(source), WK_F64, to), source)};
            for (size_t c = 0; c < COUNT_OF(copies); c++) {
                assert_on(copies[c], to);
                assert_equal(wk_to_dtype(copies[c], dtype), views[v]);
            }
            ck_assert((copies[0] == source) == wk_device_equal(from, to));
            ck_assert(v != 0 || wk_stride(copies[0], 0) == 1);
        }
    }
    assert_values(wk_to_device(wk_scalar(2.5), to), 2.5);
}

/* The destination's memory is still being read by queued work, and the source is overwritten by later work. */
TEST_EACH(a_copy_between_gpus_keeps_its_place_on_both, 2) {
    wk_device from = WK_CUDA(_i), to = WK_CUDA(1 - _i);
    wk_scope scope = wk_scope_begin();
    wk_tensor *earlier = wk_scope_end(scope, wk_neg(wk_full(WK_INTS(2), 7, WK_F32, to)));
    wk_tensor *source = wk_full(WK_INTS(2), 3, WK_F32, from);
    wk_tensor *later = wk_neg(wk_to_device(source, to));
    wk_zero_(source);
    ck_assert_uint_eq(sim_get_counters().synchronizations, 0);
    assert_values(later, -3, -3);
    assert_values(earlier, -7, -7);
}

TEST(gradients_of_both_orders_flow_back_through_moves) {
    wk_tensor *x = LEAF(3);
    wk_tensor *there = wk_to_device(wk_pow(wk_prefetch(x, GPU), wk_scalar(2)), WK_CUDA(1));
    wk_tensor *y = wk_mul(there, wk_copy_(wk_empty_like(there), x));
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = true;
    wk_tensor *slope = NULL;
    wk_autograd_grad(&slope, WK_TENSORS(y), WK_TENSORS(x), &options);
    assert_on(slope, WK_CPU);
    assert_values(slope, 27);
    wk_backward(slope);
    assert_values(wk_grad(x), 18);
}

TEST(the_programs_own_current_device_is_left_as_it_was) {
    for (int own = 0, current; own < 2; own++) {
        ck_assert_int_eq(cudaSetDevice(own), cudaSuccess);
        assert_values(wk_ones(WK_INTS(1), WK_F32, WK_CUDA(1 - own)), 1);
        ck_assert(cudaGetDevice(&current) == cudaSuccess && current == own);
    }
}

static wk_tensor *to_the_cpu(wk_tensor *grad, void *user) {
    (void)user;
    return wk_to_device(grad, WK_CPU);
}

TEST(tensors_on_two_devices_are_an_error) {
    wk_tensor *x = test_twin(LEAF(1), GPU);
    wk_add(x, F64(1));
    assert_error(WK_ERROR_DEVICE, "add()", "two devices", "cuda:0", "cpu");
    wk_cat(WK_TENSORS(x, wk_to_device(x, WK_CUDA(1))), 0);
    assert_error(WK_ERROR_DEVICE, "cuda:0", "cuda:1");
    wk_foreach_zero_(WK_TENSORS(wk_detach(x), F64(1)));
    assert_error(WK_ERROR_DEVICE, "two devices");
    wk_set_grad(x, F64(1));
    assert_error(WK_ERROR_DEVICE, "set_grad()", "cpu", "cuda:0");
    wk_tensor *y = wk_neg(x);
    wk_set_data(y, F64(1));
    assert_error(WK_ERROR_DEVICE, "set_data()", "history");
    wk_register_hook(y, to_the_cpu, NULL);
    wk_backward(y);
    assert_error(WK_ERROR_DEVICE, "a hook moved a gradient from cuda:0 to cpu");
}

TEST(numbers_and_cpu_tensors_of_rank_0_go_with_a_gpu) {
    wk_tensor *x = wk_to_device(F32(3), GPU);
    wk_tensor *factor = wk_requires_grad_(wk_neg(wk_scalar(2)), true);
    wk_tensor *y = wk_mul(factor, wk_select(x, 0, 0));
    assert_on(y, GPU);
    assert_values(y, -6);
    wk_backward(y);
    assert_on(wk_grad(factor), WK_CPU);
    assert_values(wk_grad(factor), 3);
    wk_add_(wk_detach(factor), wk_select(x, 0, 0));
    assert_error(WK_ERROR_DEVICE, "two devices");

    wk_tensor *integers = wk_to_device(TENSOR(WK_I64, WK_INTS(1, 1), 3), GPU);
    assert_values(wk_addmm(wk_scalar_int(1), integers, integers, 1, 1), 10);
}

static wk_status clone_forward(wk_context *context, wk_tensors inputs, wk_tensor **outputs) {
    (void)context;
    outputs[0] = wk_clone(inputs.v[0]);
    return wk_error();
}

static wk_status backward_on_the_cpu(wk_context *context, wk_tensors grads, wk_tensor **results) {
    results[0] = to_the_cpu(grads.v[0], context);
    return wk_error();
}

TEST(a_custom_backward_must_keep_to_its_inputs_device) {
    wk_function function = WK_FUNCTION_DEFAULTS;
    function.name = "stray";
    function.forward = clone_forward;
    function.backward = backward_on_the_cpu;
    wk_backward(wk_function_apply(&function, WK_TENSORS(test_twin(LEAF(1), GPU)), NULL, 0).v[0]);
    assert_error(WK_ERROR_DEVICE, "stray", "is on cpu, but the input is on cuda:0");
}

/* A weight under two names, its transpose as another tensor, a frozen gain and a count. */
static wk_module *tied_module(void) {
    wk_module *m = wk_module_new("Tied", NULL, NULL, 0);
    wk_tensor *weight = TENSOR(WK_F32, WK_INTS(2, 2), 1, 2, 3, 4);
    wk_tensor *gain = F32(5);
    wk_register_parameter(m, "transposed", wk_detach(wk_transpose(weight, 0, 1)));
    wk_register_parameter(m, "weight", weight);
    wk_register_parameter(m, "again", weight);
    wk_register_parameter(m, "gain", gain);
    wk_register_buffer(m, "count", I64(9));
    wk_requires_grad_(gain, false);
    wk_set_grad(weight, TENSOR(WK_F32, WK_INTS(2, 2), 10, 20, 30, 40));
    return m;
}

static void assert_whole(wk_module *m, wk_device device, wk_dtype dtype) {
    wk_tensor *weight = wk_get_parameter(m, "weight");
    wk_tensor *const floating[] = {weight, wk_grad(weight), wk_get_parameter(m, "gain"),
                                   wk_get_parameter(m, "transposed")};
    for (size_t i = 0; i < COUNT_OF(floating); i++) {
        assert_on(floating[i], device);
        ck_assert_int_eq(wk_dtype_of(floating[i]), dtype);
    }
    assert_values(floating[0], 1, 2, 3, 4);
    assert_values(floating[1], 10, 20, 30, 40);
    assert_values(floating[3], 1, 3, 2, 4);
    ck_assert(wk_get_parameter(m, "again") == weight && wk_shares_storage(weight, floating[3]));
    ck_assert(wk_is_leaf(weight) && wk_requires_grad(weight) && !wk_requires_grad(floating[2]));
    assert_on(wk_get_buffer(m, "count"), device);
    ck_assert_int_eq(wk_dtype_of(wk_get_buffer(m, "count")), WK_I64);
}

TEST(a_module_moves_with_its_handles_ties_and_gradients) {
    wk_module *m = tied_module();
    wk_tensor *weight = wk_get_parameter(m, "weight");
    wk_tensor *stale = wk_sum(weight);
    wk_module_to(m, GPU);
    assert_whole(m, GPU, WK_F32);
    wk_module_to_dtype(m, WK_BF16);
    assert_whole(m, GPU, WK_BF16);
    wk_module_to(m, WK_CUDA(1));
    wk_module_to_dtype(m, WK_F64);
    assert_whole(m, WK_CUDA(1), WK_F64);

    wk_backward(stale);
    assert_error(WK_ERROR_AUTOGRAD, "another device", "Run the forward again");
    wk_backward(wk_sum(wk_to_device(wk_mul(weight, weight), WK_CPU)));
    wk_module_to(m, WK_CPU);
    assert_values(wk_grad(weight), 12, 24, 36, 48);
    wk_module_to_dtype(m, WK_I64);
    assert_error(WK_ERROR_DTYPE, "module_to_dtype()", "int64");
    wk_module_to(m, WK_CUDA(5));
    assert_error(WK_ERROR_DEVICE, "module_to()", "cuda:5");
    wk_module_free(m);
}

TEST(a_module_that_does_not_fit_stays_where_it_was) {
    wk_module *m = tied_module();
    int refusals = 0;
    for (size_t limit = 32; wk_memory_set_limit(GPU, limit), wk_module_to(m, GPU); limit += 64, refusals++) {
        assert_error(WK_ERROR_MEMORY, "module_to()");
        assert_whole(m, WK_CPU, WK_F32);
        ck_assert_uint_eq(wk_memory_stat(GPU, WK_MEMORY_LIVE_BYTES), 0);
    }
    ck_assert_int_eq(refusals, 4);
    wk_memory_set_limit(GPU, 0);
    assert_whole(m, GPU, WK_F32);
    wk_module_free(m);
}

static void move_everything(void *user) {
    (void)user;
    wk_module *m = wk_linear_new(2, 2, NULL);
    wk_module_to(m, GPU);
    wk_forward(m, wk_prefetch(wk_ones(WK_INTS(1, 2), WK_F32, WK_CPU), GPU));
    wk_module_free(m);
}

TEST(a_move_that_runs_out_of_host_memory_leaks_none_on_the_gpu) {
    ck_assert_int_gt(test_fail_each_allocation(move_everything, NULL), 10);
    ck_assert_uint_eq(wk_memory_stat(GPU, WK_MEMORY_LIVE_BYTES), 0);
}
