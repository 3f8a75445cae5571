/* Cutting a batch into very uneven shards, and comparing the ranks' models with each other and with one process's. */
#ifndef WICK_TESTS_DIST_SHARDS_H
#define WICK_TESTS_DIST_SHARDS_H

#include "tests/dist/ranks.h"

/* One rank has nearly all rows, the next has one, and the rest have none; with two ranks, the second has none on every
 * other turn. The large shard moves on by a rank with each turn. */
static inline wk_tensor *shard_of(wk_tensor *batch, const wk_comm *comm, int turn) {
    int size = wk_comm_size(comm);
    int place = (wk_comm_rank(comm) + turn) % size;
    int64_t rows = wk_size(batch, 0);
    int64_t cut = size == 2 && turn / 2 % 2 ? rows : rows - 1;
    return wk_slice(batch, 0, place == 0 ? 0 : place == 1 ? cut : rows, place == 0 ? cut : rows, 1);
}

static inline double share_of(const wk_tensor *shard, const wk_tensor *batch) {
    return (double)wk_size(shard, 0) / (double)wk_size(batch, 0);
}

/* The test's assertions read the host's memory. */
static inline wk_tensor *on_host(wk_tensor *t) {
    return t ? wk_to_device(wk_detach(t), WK_CPU) : NULL;
}

static inline void assert_equal_on_all_ranks(wk_comm *comm, wk_tensors tensors) {
    for (size_t i = 0; i < tensors.n; i++) {
        wk_tensor *own = wk_detach(tensors.v[i]);
        assert_equal(on_host(own), on_host(wk_broadcast_(comm, wk_clone(own), 0)));
    }
}

static inline void assert_all_close(wk_tensors tensors, wk_tensors expected, double tolerance) {
    ck_assert_uint_eq(tensors.n, expected.n);
    for (size_t i = 0; i < tensors.n; i++) {
        assert_close(on_host(tensors.v[i]), on_host(expected.v[i]), tolerance);
    }
}

static inline void assert_close_gradients(const wk_module *model, const wk_module *expected, double tolerance) {
    wk_tensors ours = wk_parameters(model);
    wk_tensors theirs = wk_parameters(expected);
    ck_assert_uint_gt(ours.n, 0);
    for (size_t i = 0; i < ours.n; i++) {
        assert_close(on_host(wk_grad(ours.v[i])), on_host(wk_grad(theirs.v[i])), tolerance);
    }
}

/* Buckets of one parameter each, so that small models send many while backward goes on. */
static inline wk_data_parallel *parallel_in_small_buckets(wk_module *model, wk_tensors parameters, wk_comm *comm) {
    wk_data_parallel_options options = WK_DATA_PARALLEL_DEFAULTS;
    options.bucket_bytes = 1;
    options.parameters = parameters;
    return wk_data_parallel_new(model, comm, &options);
}

/* [N, 2, H, W] to 3 classes, through two BatchNorms. The same seed gives the same weights. */
static inline wk_module *small_convnet_new(uint64_t seed, wk_dtype dtype, wk_device device) {
    wk_manual_seed(seed);
    wk_module *model = wk_sequential_new(
        WK_MODULES(wk_conv2d_new(2, 4, WK_INTS(2, 2), NULL), wk_batch_norm_new(4, NULL), wk_tanh_new(NULL),
                   wk_adaptive_avg_pool2d_new(WK_INTS(1, 2)), wk_flatten_new(1, -1), wk_linear_new(8, 5, NULL),
                   wk_batch_norm_new(5, NULL), wk_tanh_new(NULL), wk_linear_new(5, 3, NULL)));
    wk_module_to_dtype(model, dtype);
    wk_module_to(model, device);
    return model;
}

static inline wk_batch small_images(uint64_t seed, wk_dtype dtype, wk_device device) {
    wk_manual_seed(seed);
    wk_tensor *inputs = wk_add_scalar(wk_randn(WK_INTS(7, 2, 3, 4), dtype, WK_CPU, NULL), 1);
    wk_tensor *targets = wk_randint(0, 3, WK_INTS(7), WK_I64, WK_CPU, NULL);
    return (wk_batch){wk_to_device(inputs, device), wk_to_device(targets, device)};
}

static inline wk_tensor *loss_on(wk_module *model, wk_batch batch) {
    wk_tensor *logits = wk_forward(model, batch.inputs);
    return wk_cross_entropy(wk_flatten(logits, 0, -2), wk_flatten(batch.targets, 0, -1), NULL);
}

static inline wk_batch shard_of_batch(wk_batch batch, const wk_comm *comm, int turn) {
    return (wk_batch){shard_of(batch.inputs, comm, turn), shard_of(batch.targets, comm, turn)};
}

/* One step of `model` on its shard and of `alone` on the whole batch, which must agree in all that can be seen. */
static inline void step_beside_one_process(wk_data_parallel *parallel, wk_comm *comm, wk_module *const models[2],
                                           wk_optimizer *const optimizers[2], wk_batch batch, int turn) {
    const double tolerance = 1e-9; /* float64's rounding, which Adam's division magnifies */
    wk_batch shard = shard_of_batch(batch, comm, turn);
    double share = share_of(shard.inputs, batch.inputs);
    wk_tensor *loss = loss_on(models[0], shard);
    wk_optimizer_zero_grad(optimizers[0]);
    wk_data_parallel_backward(parallel, loss, share);
    wk_tensor *whole_loss = loss_on(models[1], batch);
    wk_optimizer_zero_grad(optimizers[1]);
    wk_backward(whole_loss);
    assert_close(on_host(wk_data_parallel_loss(parallel, loss, share)), on_host(whole_loss), tolerance);
    assert_close_gradients(models[0], models[1], tolerance);
    assert_close(on_host(wk_optimizer_clip_and_step(optimizers[0], 1, NULL)),
                 on_host(wk_optimizer_clip_and_step(optimizers[1], 1, NULL)), tolerance);
    assert_all_close(wk_buffers(models[0]), wk_buffers(models[1]), tolerance);
}

/* With SyncBatchNorm, from weights that differ on each rank, beside one process. */
static inline void train_small_convnet(wk_comm *comm, wk_device device, int steps) {
    wk_module *models[] = {small_convnet_new(1 + (uint64_t)wk_comm_rank(comm), WK_F64, device),
                           small_convnet_new(1, WK_F64, device)};
    wk_sgd_options options = WK_SGD_DEFAULTS;
    options.lr = 0.2;
    options.momentum = 0.9;
    wk_optimizer *optimizers[] = {wk_sgd_new(wk_parameters(models[0]), &options),
                                  wk_sgd_new(wk_parameters(models[1]), &options)};
    wk_convert_sync_batchnorm(models[0], comm);
    wk_data_parallel *parallel = parallel_in_small_buckets(models[0], WK_NO_TENSORS, comm);
    for (int step = 0; step < steps; step++) {
        step_beside_one_process(parallel, comm, models, optimizers, small_images((uint64_t)step, WK_F64, device), step);
    }
    assert_all_close(wk_parameters(models[0]), wk_parameters(models[1]), 1e-11);
    assert_equal_on_all_ranks(comm, wk_parameters(models[0]));
    assert_equal_on_all_ranks(comm, wk_buffers(models[0]));
    wk_data_parallel_free(parallel);
    for (int i = 0; i < 2; i++) {
        wk_optimizer_free(optimizers[i]);
        wk_module_free(models[i]);
    }
}

#endif
