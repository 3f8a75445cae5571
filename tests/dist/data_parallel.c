/* Data parallelism: whose values the ranks start from, which gradients they end with, and how it fails. */
#include <stdlib.h>

#include "tests/dist/shards.h"

static wk_tensor *on(wk_device device, wk_tensor *t) {
    return wk_to_device(t, device);
}

static wk_tensor *weight_on(wk_device device, double value) {
    return wk_requires_grad_(on(device, F64(value)), true);
}

static wk_tensor *times(wk_tensor *w, double x) {
    return wk_sum(wk_mul_scalar(w, x));
}

#define assert_grad(t, ...) assert_values(on_host(wk_grad(t)), __VA_ARGS__)

/* 1 + 2 + ... + size, which is the sum when each rank gives its number from 1. */
static double triangle(int size) {
    return size * (size + 1) / 2.0;
}

/* The start */

static wk_module *holder_new(wk_device device, int seed) {
    wk_module *model = wk_module_new("Holder", NULL, NULL, 0);
    wk_tensor *matrix = wk_add_scalar(TENSOR(WK_F32, WK_INTS(2, 3), 0, 1, 2, 3, 4, 5), 10 * seed);
    wk_register_parameter(model, "transposed", wk_transpose_(wk_clone(on(device, matrix)), 0, 1));
    wk_register_parameter(model, "frozen", on(device, wk_to_dtype(F32(seed + 1), WK_BF16)));
    wk_requires_grad_(wk_get_parameter(model, "frozen"), false);
    wk_register_parameter(model, "empty", wk_zeros(WK_INTS(0, 3), WK_F32, device));
    wk_tensor *large = wk_mul(I64(1 << 30), I64(1 << 30));
    wk_register_buffer(model, "count", on(device, wk_add(large, I64(seed + 1))));
    wk_register_buffer(model, "flags", on(device, wk_to_dtype(I64(seed == 0, seed > 0, 1), WK_BOOL)));
    return model;
}

DEVICE_RANKS_TEST(every_rank_starts_from_the_first_ranks_state_unless_told_not_to, 3, 3) {
    wk_module *model = holder_new(device, rank);
    wk_data_parallel_options options = WK_DATA_PARALLEL_DEFAULTS;
    options.init_sync = false;
    wk_data_parallel_free(wk_data_parallel_new(model, comm, &options));
    assert_values(on_host(wk_get_parameter(model, "frozen")), rank + 1);

    wk_data_parallel *parallel = wk_data_parallel_new(model, comm, NULL);
    wk_module *first = holder_new(device, 0);
    assert_all_close(wk_parameters(model), wk_parameters(first), 0);
    assert_values(on_host(wk_sub(wk_get_buffer(model, "count"), wk_get_buffer(first, "count"))), 0);
    assert_values(on_host(wk_get_buffer(model, "flags")), 1, 0, 1);

    wk_fill_(wk_get_buffer(model, "count"), 7 + rank);
    wk_data_parallel_broadcast_buffers(parallel);
    assert_values(on_host(wk_get_buffer(model, "count")), 7);

    wk_tensor *matrix = wk_get_parameter(model, "transposed");
    wk_tensor *factors = on(device, TENSOR(WK_F32, WK_INTS(3, 2), 1, 2, 3, 4, 5, 6));
    wk_data_parallel_backward(parallel, wk_sum(wk_mul(matrix, factors)), rank + 1);
    assert_grad(matrix, 6, 12, 18, 24, 30, 36);
    ck_assert_int_eq(wk_stride(wk_grad(matrix), 0), wk_stride(matrix, 0));
    wk_data_parallel_free(parallel);
    wk_module_free(model);
    wk_module_free(first);
}

RANKS_TEST(ranks_with_unlike_models_or_bad_arguments_all_get_an_error, 2, 2) {
    wk_module *model = wk_linear_new(3, 2 + rank, NULL);
    ck_assert(!wk_data_parallel_new(model, comm, NULL));
    assert_error(WK_ERROR_MISMATCH, "8 trained values", "12 trained values");
    wk_module_free(model);

    model = wk_linear_new(3, 2, NULL);
    ck_assert(!wk_data_parallel_new(rank == 0 ? NULL : model, comm, NULL));
    assert_error(rank == 0 ? WK_ERROR_ARGUMENT : WK_ERROR_RANK, "the model is NULL");

    wk_data_parallel *parallel = wk_data_parallel_new(model, comm, NULL);
    wk_tensor *x = F32(1, 2, 3);
    wk_requires_grad_(wk_get_parameter(model, "bias"), rank == 0);
    wk_data_parallel_backward(parallel, wk_sum(wk_forward(model, x)), 1);
    assert_error(WK_ERROR_MISMATCH, "8 trained values", "6 trained values");

    wk_requires_grad_(wk_get_parameter(model, "bias"), true);
    wk_module_zero_grad(model);
    wk_data_parallel_backward(parallel, wk_sum(wk_forward(model, x)), rank == 1 ? NAN : 1);
    assert_error(rank == 1 ? WK_ERROR_ARGUMENT : WK_ERROR_RANK, "the share must be finite");

    wk_module_zero_grad(model);
    wk_set_parameter(model, "bias", wk_requires_grad_(F32(0, 0), true));
    wk_data_parallel_backward(parallel, wk_sum(wk_forward(model, x)), 1);
    assert_error(WK_ERROR_ARGUMENT, "other parameters or buffers");
    wk_data_parallel_free(parallel);
    wk_module_free(model);
}

/* Gradients */

DEVICE_RANKS_TEST(parameters_used_by_both_ranks_by_one_and_by_neither_get_5_2_and_none, 2, 2) {
    wk_tensor *both = weight_on(device, 1);
    wk_tensor *first = weight_on(device, 1);
    wk_tensor *neither = weight_on(device, 1);
    wk_data_parallel *parallel = parallel_in_small_buckets(NULL, WK_TENSORS(both, first, neither), comm);
    double x = rank == 0 ? 4 : 6;
    wk_data_parallel_backward(parallel, times(rank == 0 ? wk_add(both, first) : both, x), 0.5);
    assert_grad(both, 5);
    assert_grad(first, 2);
    ck_assert(!wk_grad(neither));

    /* What the last step left in the buckets must not come back. */
    wk_set_grad(both, NULL);
    wk_set_grad(first, NULL);
    wk_data_parallel_backward(parallel, times(rank == 0 ? neither : both, x), 0.5);
    assert_grad(both, 3);
    ck_assert(!wk_grad(first));
    assert_grad(neither, 2);
    wk_data_parallel_free(parallel);
}

DEVICE_RANKS_TEST(uneven_shards_give_the_mean_over_samples, 2, 2) {
    wk_tensor *w = weight_on(device, 2);
    wk_data_parallel *parallel = parallel_in_small_buckets(NULL, WK_TENSORS(w), comm);
    wk_tensor *x = on(device, rank == 0 ? F64(8) : F64(1, 2, 3));
    wk_tensor *loss = wk_mean(wk_mul(w, x));
    double share = wk_data_parallel_share(parallel, (double)wk_numel(x));
    wk_data_parallel_backward(parallel, loss, share);
    assert_grad(w, 3.5);
    assert_values(on_host(wk_data_parallel_loss(parallel, loss, share)), 7);
    ck_assert(wk_data_parallel_share(parallel, 0) == 0);
    wk_data_parallel_free(parallel);
}

DEVICE_RANKS_TEST(an_empty_shards_nan_spoils_nothing_and_a_real_nan_is_not_hidden, 2, 2) {
    wk_tensor *w = weight_on(device, 2);
    wk_tensor *gain = weight_on(device, 3);
    wk_data_parallel *parallel = parallel_in_small_buckets(NULL, WK_TENSORS(w, gain), comm);
    wk_tensor *x = wk_slice(on(device, F64(1, 3)), 0, 0, rank == 0 ? 0 : 2, 1);
    wk_tensor *loss = wk_mul(gain, wk_mean(wk_mul(w, x)));
    wk_data_parallel_backward(parallel, loss, rank);
    assert_grad(w, 6);
    assert_grad(gain, 4);
    assert_values(on_host(wk_data_parallel_loss(parallel, loss, rank)), 12);

    wk_data_parallel_backward(parallel, rank == 0 ? wk_zeros(WK_NO_DIMS, WK_F64, device) : times(w, 1), rank);
    assert_grad(w, 7);

    wk_data_parallel_accumulate(parallel, times(w, rank == 0 ? NAN : 1), 1);
    wk_data_parallel_backward(parallel, times(w, 1), rank);
    assert_grad(w, NAN);
    wk_data_parallel_free(parallel);
}

DEVICE_RANKS_TEST(accumulated_gradients_stay_on_their_rank_until_the_sum, 3, 3) {
    wk_tensor *w = weight_on(device, 0);
    wk_tensor *early = weight_on(device, 0);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(w, early), NULL);
    wk_data_parallel *parallel = parallel_in_small_buckets(NULL, WK_TENSORS(w, early), comm);
    /* The ranks take different numbers of parts, which no collective would allow. */
    for (int part = 0; part <= rank; part++) {
        wk_data_parallel_accumulate(parallel, times(w, 4), 0.25);
    }
    if (rank == 1) {
        wk_backward(times(early, 9));
    }
    assert_grad(w, rank + 1);
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_AUTOGRAD, "wk_data_parallel_backward");

    if (rank == 2) {
        wk_data_parallel_reduce(parallel);
    } else {
        wk_data_parallel_backward(parallel, times(w, 10), 1);
    }
    assert_grad(w, 26);
    assert_grad(early, 9);
    ck_assert(wk_optimizer_step(optimizer) == WK_OK);
    wk_data_parallel_free(parallel);
    wk_optimizer_free(optimizer);
}

DEVICE_RANKS_TEST(a_sum_that_is_not_cleared_counts_once_in_the_next, 3, 3) {
    wk_tensor *w = weight_on(device, 0);
    wk_tensor *once = weight_on(device, 0);
    wk_data_parallel *parallel = parallel_in_small_buckets(NULL, WK_TENSORS(w, once), comm);
    double sum = triangle(size);
    wk_data_parallel_backward(parallel, times(wk_add(w, once), rank + 1), 1);
    wk_tensor *handle = wk_grad(w);
    wk_data_parallel_backward(parallel, times(w, rank + 1), 1);
    wk_backward(times(w, rank + 1));
    wk_data_parallel_reduce(parallel);
    wk_data_parallel_reduce(parallel);
    assert_grad(w, 3 * sum);
    assert_grad(once, sum);

    wk_zero_(handle);
    wk_set_grad(once, wk_mul_scalar(wk_grad(once), 10));
    wk_data_parallel_backward(parallel, times(wk_add(w, once), rank + 1), 1);
    assert_values(on_host(handle), sum);
    assert_grad(once, 11 * sum);

    /* With the data parallelism gone, each rank adds to its own copy. */
    wk_data_parallel_free(parallel);
    wk_backward(times(w, 1));
    assert_grad(w, sum + 1);
}

RANKS_TEST(a_gradient_that_is_kept_or_altered_does_not_meet_the_next_one, 2, 2) {
    wk_tensor *w = wk_requires_grad_(TENSOR(WK_F64, WK_INTS(2, 2), 0, 0, 0, 0), true);
    wk_tensor *x = TENSOR(WK_F64, WK_INTS(2, 2), 1, 2, 3, 4);
    wk_data_parallel *parallel = parallel_in_small_buckets(NULL, WK_TENSORS(w), comm);
    wk_tensor *kept[3] = {NULL};
    for (int step = 0; step < 4; step++) {
        wk_scope scope = wk_scope_begin();
        wk_set_grad(w, NULL);
        wk_data_parallel_backward(parallel, wk_sum(wk_mul(w, x)), 0.5 * (step + 1));
        assert_equal(wk_grad(w), wk_mul_scalar(x, step + 1));
        if (step == 2) {
            wk_transpose_(wk_grad(w), 0, 1);
        }
        kept[step < 2 ? step : 2] = wk_scope_end(scope, step == 0   ? wk_grad(w)
                                                        : step == 1 ? wk_select(wk_grad(w), 0, 1)
                                                                    : NULL);
    }
    assert_values(kept[0], 1, 2, 3, 4);
    assert_values(kept[1], 6, 8);
    wk_data_parallel_free(parallel);
}

DEVICE_RANKS_TEST(tied_frozen_thawed_and_converted_parameters_get_their_sums, 2, 2) {
    wk_module *model = wk_module_new("Holder", NULL, NULL, 0);
    wk_tensor *tied = weight_on(device, 1);
    wk_tensor *narrow = on(device, wk_to_dtype(F32(1), WK_BF16));
    wk_tensor *frozen = weight_on(device, 1);
    wk_tensor *outside = wk_requires_grad_(on(device, F32(1)), true);
    wk_register_parameter(model, "a", tied);
    wk_register_parameter(model, "narrow", narrow);
    wk_register_parameter(model, "frozen", frozen);
    wk_register_parameter(model, "b", tied);
    wk_requires_grad_(frozen, false);
    wk_data_parallel_options options = WK_DATA_PARALLEL_DEFAULTS;
    options.parameters = WK_TENSORS(outside, tied);
    wk_data_parallel *parallel = wk_data_parallel_new(model, comm, &options);
    for (int step = 0; step < 3; step++) {
        wk_module_zero_grad(model);
        wk_set_grad(outside, NULL);
        wk_requires_grad_(frozen, step == 1);
        if (step == 2) {
            wk_module_to_dtype(model, WK_F32);
        }
        wk_tensor *total = wk_add(wk_add(wk_add(tied, narrow), wk_add(frozen, outside)), tied);
        wk_data_parallel_backward(parallel, times(total, rank + 1), 1);
        assert_grad(tied, 6);
        assert_grad(narrow, 3);
        assert_grad(outside, 3);
        ck_assert(step == 1 ? wk_item(wk_grad(frozen)) == 3 : !wk_grad(frozen));
    }
    wk_data_parallel_free(parallel);
    wk_module_free(model);
}

/* Buckets */

static wk_tensor *read_gradient_of(wk_tensor *grad, void *other) {
    (void)grad;
    wk_grad(other);
    return NULL;
}

RANKS_TEST(late_layers_are_sent_while_backward_is_still_in_early_ones, 2, 2) {
    wk_tensor *early = LEAF(1);
    wk_tensor *late = LEAF(1);
    wk_tensor *unused = LEAF(1);
    wk_data_parallel *parallel = parallel_in_small_buckets(NULL, WK_TENSORS(early, late, unused), comm);
    wk_register_hook(early, read_gradient_of, late);
    wk_data_parallel_backward(parallel, wk_mul(wk_exp(early), late), 1);
    assert_error(WK_ERROR_AUTOGRAD, "is being summed over the ranks");
    wk_data_parallel_free(parallel);
}

DEVICE_RANKS_TEST(gradients_stay_in_one_buffer_and_steady_steps_ask_for_no_memory, 2, 2) {
    wk_module *model = small_convnet_new(1, WK_F32, device);
    wk_convert_sync_batchnorm(model, comm);
    wk_optimizer *optimizer = wk_adamw_new(wk_parameters(model), NULL);
    wk_data_parallel *parallel = wk_data_parallel_new(model, comm, NULL);
    wk_batch shard = shard_of_batch(small_images(2, WK_F32, device), comm, 0);
    wk_tensor *bias = wk_get_parameter(model, "8.bias");
    wk_tensor *weight = wk_get_parameter(model, "8.weight");
    bool was_caching = wk_memory_set_caching(true);
    const char *place = NULL;
    size_t asked = 0;
    for (int step = 0; step < 5; step++) {
        wk_scope scope = wk_scope_begin();
        wk_optimizer_zero_grad(optimizer);
        wk_data_parallel_accumulate(parallel, loss_on(model, shard), 0.25);
        wk_data_parallel_backward(parallel, loss_on(model, shard), 0.25);
        wk_optimizer_step(optimizer);
        place = place ? place : wk_data_ptr(wk_grad(bias));
        ck_assert(wk_data_ptr(wk_grad(bias)) == place && wk_data_ptr(wk_grad(weight)) == place + 64);
        wk_scope_end(scope, NULL);
        wk_device_synchronize(device);
        size_t now =
            wk_memory_stat(WK_CPU, WK_MEMORY_SYSTEM_ALLOCATIONS) + wk_memory_stat(device, WK_MEMORY_SYSTEM_ALLOCATIONS);
        ck_assert(step < 3 || now == asked);
        asked = now;
    }
    wk_memory_set_caching(was_caching);
    wk_data_parallel_free(parallel);
    wk_optimizer_free(optimizer);
    wk_module_free(model);
}

/* Buffers */

DEVICE_RANKS_TEST(plain_batch_norms_buffers_follow_the_first_rank_with_rows, 3, 3) {
    for (int broadcasts = 0; broadcasts < 2; broadcasts++) {
        wk_batch_norm_options layer_options = WK_BATCH_NORM_DEFAULTS;
        layer_options.device = device;
        wk_module *model = wk_batch_norm_new(1, &layer_options);
        wk_data_parallel_options options = WK_DATA_PARALLEL_DEFAULTS;
        options.broadcast_buffers = broadcasts;
        wk_data_parallel *parallel = wk_data_parallel_new(model, comm, &options);
        wk_tensor *x = wk_slice(wk_mul_scalar(TENSOR(WK_F32, WK_INTS(2, 1), 1, 5), rank), 0, 0, rank > 0 ? 2 : 0, 1);
        wk_data_parallel_backward(parallel, wk_mean(wk_forward(model, on(device, x))), rank > 0 ? 0.5 : 0);
        assert_values(on_host(wk_get_buffer(model, "running_mean")), broadcasts ? 0.3 : 0.3 * rank);
        assert_values(on_host(wk_get_buffer(model, "num_batches_tracked")), broadcasts || rank > 0);
        wk_data_parallel_free(parallel);
        wk_module_free(model);
    }
}

/* Failures */

static wk_tensor *fail_once(wk_tensor *grad, void *user) {
    (void)grad;
    bool *fails = user;
    if (*fails) {
        wk_error_set(WK_ERROR_USER, "the hook gave up");
    }
    *fails = false;
    return NULL;
}

/* The hook fails before both SyncBatchNorms' backward, between them, and after them. */
DEVICE_RANKS_TEST(a_failed_backward_is_an_error_on_all_ranks_and_training_can_go_on, 3, 3) {
    wk_module *models[] = {small_convnet_new(1, WK_F64, device), small_convnet_new(1, WK_F64, device)};
    wk_optimizer *optimizers[] = {wk_sgd_new(wk_parameters(models[0]), NULL),
                                  wk_sgd_new(wk_parameters(models[1]), NULL)};
    wk_convert_sync_batchnorm(models[0], comm);
    wk_data_parallel *parallel = parallel_in_small_buckets(models[0], WK_NO_TENSORS, comm);
    wk_batch batch = small_images(2, WK_F64, device);
    wk_batch shard = shard_of_batch(batch, comm, 0);
    static const char *const places[] = {"8.weight", "5.weight", "0.weight"};
    for (int culprit = 0; culprit < 3; culprit++) {
        bool fails = rank == culprit;
        wk_tensor *hooked = wk_get_parameter(models[0], places[culprit]);
        uint64_t hook = wk_register_hook(hooked, fail_once, &fails);
        wk_optimizer_zero_grad(optimizers[0]);
        wk_data_parallel_backward(parallel, loss_on(models[0], shard), 1);
        assert_error(rank == culprit ? WK_ERROR_USER : WK_ERROR_RANK, "the hook gave up");
        wk_remove_hook(hooked, hook);
        wk_optimizer_step(optimizers[0]);
        assert_error(WK_ERROR_AUTOGRAD, "incomplete");
    }
    wk_data_parallel_reduce(parallel);
    assert_error(WK_ERROR_AUTOGRAD, "an earlier backward pass failed");

    /* A forward that fails while the others wait in SyncBatchNorm's. */
    wk_optimizer_zero_grad(optimizers[0]);
    wk_batch wrong = {wk_select(shard.inputs, 1, 0), shard.targets};
    wk_data_parallel_backward(parallel, loss_on(models[0], rank == 0 ? wrong : shard), 1);
    assert_error(rank == 0 ? WK_ERROR_SHAPE : WK_ERROR_RANK, "conv2d");

    assert_all_close(wk_parameters(models[0]), wk_parameters(models[1]), 0);
    wk_module_copy_state(models[0], models[1]);
    step_beside_one_process(parallel, comm, models, optimizers, batch, 1);
    wk_data_parallel_free(parallel);
    for (int i = 0; i < 2; i++) {
        wk_optimizer_free(optimizers[i]);
        wk_module_free(models[i]);
    }
}

/* On a GPU only a kernel finds it, after backward has returned. */
DEVICE_RANKS_TEST(a_bad_target_on_one_rank_stops_the_step_on_all, 2, 2) {
    wk_tensor *logits = wk_requires_grad_(on(device, TENSOR(WK_F64, WK_INTS(1, 2), 1, 2)), true);
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(logits), NULL);
    wk_data_parallel *parallel = parallel_in_small_buckets(NULL, WK_TENSORS(logits), comm);
    wk_data_parallel_backward(parallel, wk_cross_entropy(logits, on(device, I64(rank == 1 ? 5 : 0)), NULL), 0.5);
    wk_optimizer_step(optimizer);
    wk_device_synchronize(device);
    ck_assert(rank == 1 ? wk_error() == WK_ERROR_INDEX : wk_error() != WK_OK);
    wk_error_clear();
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_AUTOGRAD, "incomplete");
    assert_values(on_host(logits), 1, 2);
    wk_data_parallel_free(parallel);
    wk_optimizer_free(optimizer);
}

/* The allocation that brings *countdown to 0 fails. */
static void *allocate_until(size_t bytes, size_t alignment, void *countdown) {
    void *block = NULL;
    return --*(int *)countdown == 0 || posix_memalign(&block, alignment, bytes) != 0 ? NULL : block;
}

static void release_block(void *block, void *countdown) {
    (void)countdown;
    free(block);
}

/* Some of the failures break the communicator, so each has its own. */
RANKS_TEST(a_rank_that_runs_out_of_memory_anywhere_leaves_the_other_an_error_or_the_right_gradient, 2, 2) {
    ranks_allow_leaks();
    bool was_caching = wk_memory_set_caching(false);
    static int countdown;
    int failures = 0;
    for (bool has_failed = true; has_failed; failures += has_failed) {
        wk_scope scope = wk_scope_begin();
        wk_comm *fragile = ranks_new_comm(NULL);
        wk_module *layer = wk_sync_batch_norm_new(1, fragile, NULL);
        wk_tensor *x = wk_requires_grad_(TENSOR(WK_F32, WK_INTS(1, 1), rank), true);
        countdown = rank == 1 ? failures + 1 : 0;
        wk_set_allocator(allocate_until, release_block, &countdown);
        wk_data_parallel *parallel = parallel_in_small_buckets(layer, WK_NO_TENSORS, fragile);
        wk_data_parallel_backward(parallel, wk_sum(wk_forward(layer, x)), rank + 1);
        wk_set_allocator(NULL, NULL, NULL);
        bool ran_out = rank == 1 && countdown <= 0;
        if (ran_out || wk_error()) {
            ck_assert_msg(wk_error() == (ran_out ? WK_ERROR_MEMORY : WK_ERROR_RANK), "allocation %d: \"%s\"",
                          failures + 1, wk_error_message());
            wk_error_clear();
        } else {
            assert_grad(wk_get_parameter(layer, "bias"), 3);
        }
        has_failed = wk_item(wk_allreduce_(comm, I64(ran_out), WK_REDUCE_MAX)) == 1;
        wk_data_parallel_free(parallel);
        wk_module_free(layer);
        wk_comm_free(fragile);
        wk_scope_end(scope, NULL);
    }
    ck_assert_int_gt(failures, 50);
    wk_memory_set_caching(was_caching);
}

/* All but one rank of the first group would take its sum for a copy, and add zero to the second's. */
RANKS_TEST(a_parameter_is_shared_over_one_communicator_at_a_time, 4, 4) {
    wk_comm *row = wk_comm_split(comm, rank / 2, 0);
    wk_comm *column = wk_comm_split(comm, rank % 2, 0);
    wk_tensor *w = weight_on(WK_CPU, 0);
    wk_data_parallel *first = parallel_in_small_buckets(NULL, WK_TENSORS(w), row);
    wk_data_parallel *second = parallel_in_small_buckets(NULL, WK_TENSORS(w), row);
    ck_assert_ptr_null(parallel_in_small_buckets(NULL, WK_TENSORS(w), column));
    assert_error(WK_ERROR_ARGUMENT, "another communicator");
    wk_data_parallel_free(second);
    wk_data_parallel_backward(first, times(w, 1), 1);
    wk_data_parallel_free(first);
    wk_data_parallel *next = parallel_in_small_buckets(NULL, WK_TENSORS(w), column);
    wk_data_parallel_reduce(next);
    assert_grad(w, 4);
    wk_data_parallel_free(next);
    wk_comm_free(row);
    wk_comm_free(column);
}
