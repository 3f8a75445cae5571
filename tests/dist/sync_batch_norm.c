/* SyncBatchNorm on shards against BatchNorm on the whole batch, alone and in data-parallel training. */
#include "tests/dist/shards.h"

static wk_module *layer_new(int64_t channels, wk_comm *comm, wk_batch_norm_options options, wk_device device) {
    options.device = device;
    return comm ? wk_sync_batch_norm_new(channels, comm, &options) : wk_batch_norm_new(channels, &options);
}

static wk_batch_norm_options in_float64(void) {
    wk_batch_norm_options options = WK_BATCH_NORM_DEFAULTS;
    options.dtype = WK_F64;
    return options;
}

static wk_tensor *column(wk_tensor *values, int64_t rows, wk_device device) {
    return wk_to_device(wk_unsqueeze(wk_slice(values, 0, 0, rows, 1), 1), device);
}

static wk_tensor *leaf_like(wk_tensor *t) {
    return wk_requires_grad_(wk_clone(wk_detach(t)), true);
}

static wk_tensor *summed(wk_comm *comm, wk_tensor *t) {
    return on_host(wk_allreduce_(comm, wk_clone(wk_detach(t)), WK_REDUCE_SUM));
}

DEVICE_RANKS_TEST(sync_batch_norm_of_nothing_and_of_2_4_9_is_that_of_2_4_9, 2, 2) {
    wk_module *layer = layer_new(1, comm, in_float64(), device);
    int64_t rows = rank == 0 ? 0 : 3;
    wk_tensor *x = leaf_like(column(F64(2, 4, 9), rows, device));
    wk_tensor *y = wk_forward(layer, x);
    wk_backward(wk_sum(wk_mul(y, column(F64(1, 0, 0), rows, device))));
    if (rank == 1) {
        assert_values(on_host(y), -1.019049, -0.339683, 1.358732);
        assert_values(on_host(wk_grad(x)), 0.108873, -0.152422, 0.043549);
    }
    assert_shape(wk_grad(x), rows, 1);
    assert_values(on_host(wk_grad(wk_get_parameter(layer, "bias"))), rank);
    assert_values(on_host(wk_get_buffer(layer, "running_mean")), 0.5);
    assert_values(on_host(wk_get_buffer(layer, "running_var")), 2.2);
    wk_module_free(layer);
}

DEVICE_RANKS_TEST(sync_batch_norm_counts_neither_an_empty_batch_nor_a_refused_one, 2, 2) {
    wk_batch_norm_options options = in_float64();
    options.cumulative = true;
    wk_module *layer = layer_new(1, comm, options, device);
    wk_forward(layer, column(F64(2 * rank), 1, device));
    wk_forward(layer, column(F64(1), 0, device));
    ck_assert(!wk_forward(layer, column(F64(1), rank, device)));
    assert_error(WK_ERROR_SHAPE, "more than one value a channel");
    ck_assert(!wk_forward(layer, wk_zeros(WK_INTS(2, 1 + rank), WK_F64, device)));
    assert_error(rank == 1 ? WK_ERROR_SHAPE : WK_ERROR_RANK, "the input must be [N, 1, ...]");
    wk_forward(layer, column(F64(3 + 4 * rank), 1, device));
    assert_values(on_host(wk_get_buffer(layer, "running_mean")), 3);
    assert_values(on_host(wk_get_buffer(layer, "running_var")), 5);
    assert_values(on_host(wk_get_buffer(layer, "num_batches_tracked")), 2);

    /* Eval mode is no collective. */
    wk_module_eval(layer);
    if (rank == 0) {
        assert_values(on_host(wk_forward(layer, column(F64(8), 1, device))), 5 / sqrt(5 + 1e-5));
    }
    wk_module_free(layer);
}

RANKS_TEST(ranks_in_different_sync_batch_norms_are_told_which, 2, 2) {
    wk_module *model =
        wk_sequential_new(WK_MODULES(wk_sync_batch_norm_new(1, comm, NULL), wk_sync_batch_norm_new(1, comm, NULL)));
    ck_assert(!wk_forward(wk_get_submodule(model, rank == 0 ? "0" : "1"), column(F32(1, 2), 2, WK_CPU)));
    assert_error(WK_ERROR_MISMATCH, "SyncBatchNorm(1) on a CPU in '0'", "SyncBatchNorm(1) on a CPU in '1'");
    wk_module_free(model);
}

static wk_tensor *run_module(wk_tensors inputs, void *module) {
    return wk_tanh(wk_forward(module, wk_sin(inputs.v[0])));
}

typedef struct {
    wk_dtype dtype;
    bool channels_last, bare, checkpointed;
    double tolerance;
} variant;

static void compare_layers(wk_comm *comm, wk_device device, variant v, int turn) {
    wk_batch_norm_options options = WK_BATCH_NORM_DEFAULTS;
    options.dtype = v.dtype == WK_BF16 ? WK_F32 : v.dtype;
    options.affine = options.track_running_stats = !v.bare;
    wk_module *synced = layer_new(3, comm, options, device);
    wk_module *alone = layer_new(3, NULL, options, device);
    wk_manual_seed(1);
    for (size_t i = 0; i < wk_parameters(alone).n; i++) {
        wk_copy_(wk_detach(wk_parameters(alone).v[i]), wk_randn(WK_INTS(3), WK_F32, WK_CPU, NULL));
    }
    wk_module_copy_state(synced, alone);
    wk_tensor *values = wk_to_device(wk_randn(WK_INTS(2, 5, 3, 3, 3), v.dtype, WK_CPU, NULL), device);
    values = v.channels_last ? wk_permute(values, WK_INTS(0, 1, 4, 2, 3)) : values;
    wk_tensor *upstream = wk_select(values, 0, 1);
    wk_tensor *whole = leaf_like(wk_select(values, 0, 0));
    wk_tensor *x = leaf_like(shard_of(whole, comm, turn));

    wk_tensor *expected = run_module(WK_TENSORS(whole), alone);
    wk_tensor *y = v.checkpointed ? wk_activation_checkpoint(run_module, WK_TENSORS(x), synced)
                                  : run_module(WK_TENSORS(x), synced);
    wk_backward(wk_sum(wk_mul(expected, upstream)));
    wk_backward(wk_sum(wk_mul(y, shard_of(upstream, comm, turn))));
    ck_assert(wk_dtype_of(y) == v.dtype && (wk_numel(y) == 0 || wk_stride(y, 1) == wk_stride(expected, 1)));
    assert_close(on_host(y), on_host(shard_of(expected, comm, turn)), v.tolerance);
    assert_close(on_host(wk_grad(x)), on_host(shard_of(wk_grad(whole), comm, turn)), v.tolerance);
    for (size_t i = 0; i < wk_parameters(alone).n; i++) {
        assert_close(summed(comm, wk_grad(wk_parameters(synced).v[i])), on_host(wk_grad(wk_parameters(alone).v[i])),
                     v.tolerance);
    }
    assert_all_close(wk_buffers(synced), wk_buffers(alone), v.dtype == WK_F64 ? v.tolerance : 1e-6);
    assert_equal_on_all_ranks(comm, wk_buffers(synced));
    wk_module_free(synced);
    wk_module_free(alone);
}

DEVICE_RANKS_TEST(sync_batch_norm_matches_batch_norm_in_each_layout_dtype_and_under_checkpointing, 3, 3) {
    static const variant variants[] = {{WK_F64, .tolerance = 1e-13},
                                       {WK_F64, .channels_last = true, .checkpointed = true, .tolerance = 1e-13},
                                       {WK_F64, .bare = true, .tolerance = 1e-13},
                                       {WK_F32, .channels_last = true, .tolerance = 1e-5},
                                       {WK_BF16, .checkpointed = true, .tolerance = 1.0 / 128}};
    for (int i = 0; i < (int)COUNT_OF(variants); i++) {
        compare_layers(comm, device, variants[i], i);
    }
}

/* A penalty on the input's gradient. */
static void differentiate_twice(wk_module *layer, wk_tensor *x, wk_tensor *upstream) {
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = true;
    wk_tensor *slope = NULL;
    wk_autograd_grad(&slope, WK_TENSORS(wk_sum(wk_mul(run_module(WK_TENSORS(x), layer), upstream))), WK_TENSORS(x),
                     &options);
    wk_backward(wk_sum(wk_mul(slope, slope)));
}

DEVICE_RANKS_TEST(sync_batch_norm_has_batch_norms_gradients_of_gradients, 3, 3) {
    wk_module *synced = layer_new(2, comm, in_float64(), device);
    wk_module *alone = layer_new(2, NULL, in_float64(), device);
    wk_tensor *whole = leaf_like(small_images(1, WK_F64, device).inputs);
    wk_tensor *upstream = small_images(2, WK_F64, device).inputs;
    wk_tensor *x = leaf_like(shard_of(whole, comm, 0));
    differentiate_twice(alone, whole, upstream);
    differentiate_twice(synced, x, shard_of(upstream, comm, 0));
    assert_close(on_host(wk_grad(x)), on_host(shard_of(wk_grad(whole), comm, 0)), 1e-11);
    for (size_t i = 0; i < 2; i++) {
        assert_close(summed(comm, wk_grad(wk_parameters(synced).v[i])), on_host(wk_grad(wk_parameters(alone).v[i])),
                     1e-11);
    }
    wk_module_free(synced);
    wk_module_free(alone);
}

/* Data-parallel training */

DEVICE_RANKS_TEST(uneven_shards_with_sync_batch_norm_train_as_one_process_does, 2, 4) {
    train_small_convnet(comm, device, 4);
}

/* Rows whose loss is masked out still shape the statistics, so their rank has gradients though its share is 0. */
DEVICE_RANKS_TEST(a_shard_with_no_weight_passes_on_the_other_ranks_gradients, 2, 2) {
    wk_module *synced = small_convnet_new(1, WK_F64, device);
    wk_module *alone = small_convnet_new(1, WK_F64, device);
    wk_convert_sync_batchnorm(synced, comm);
    wk_data_parallel *parallel = wk_data_parallel_new(synced, comm, NULL);
    wk_tensor *inputs = small_images(2, WK_F64, device).inputs;
    wk_tensor *mask = column(F64(1, 1, 0, 1, 1, 1, 0), 7, device);
    wk_tensor *own_mask = shard_of(mask, comm, 0);
    wk_backward(wk_div(wk_sum(wk_mul(wk_forward(alone, inputs), mask)), wk_sum(mask)));
    wk_tensor *loss = wk_div(wk_sum(wk_mul(wk_forward(synced, shard_of(inputs, comm, 0)), own_mask)), wk_sum(own_mask));
    wk_data_parallel_backward(parallel, loss, wk_data_parallel_share(parallel, wk_item(wk_sum(own_mask))));
    assert_close_gradients(synced, alone, 1e-12);
    wk_data_parallel_free(parallel);
    wk_module_free(synced);
    wk_module_free(alone);
}

DEVICE_RANKS_TEST(under_autocast_the_ranks_stay_near_one_process_and_equal_to_each_other, 2, 2) {
    wk_module *synced = small_convnet_new(1, WK_F32, device);
    wk_module *alone = small_convnet_new(1, WK_F32, device);
    wk_convert_sync_batchnorm(synced, comm);
    wk_data_parallel *parallel = wk_data_parallel_new(synced, comm, NULL);
    wk_batch batch = small_images(2, WK_F32, device);
    wk_batch shard = shard_of_batch(batch, comm, 0);
    wk_dtype autocast = wk_set_autocast(WK_BF16);
    wk_backward(loss_on(alone, batch));
    wk_data_parallel_backward(parallel, loss_on(synced, shard), share_of(shard.inputs, batch.inputs));
    wk_set_autocast(autocast);
    assert_close_gradients(synced, alone, 1.0 / 32); /* a few roundings to bfloat16's 8 bits */
    assert_all_close(wk_buffers(synced), wk_buffers(alone), 1e-6);
    assert_equal_on_all_ranks(comm, WK_TENSORS(wk_grad(wk_get_parameter(synced, "0.weight"))));
    wk_data_parallel_free(parallel);
    wk_module_free(synced);
    wk_module_free(alone);
}
