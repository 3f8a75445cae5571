/* What a data-parallel step asks of the GPU, as the simulator counts it. */
#include "tests/cuda/sim/sim.h"
#include "tests/dist/shards.h"

DEVICE_RANKS_TEST(a_data_parallel_step_never_waits_for_the_gpu_and_accumulation_sends_nothing, 2, 2) {
    wk_module *model = small_convnet_new(1, WK_F32, device);
    wk_tensor *on_one_rank = wk_requires_grad_(wk_ones(WK_NO_DIMS, WK_F32, device), true);
    wk_tensor *unused = wk_requires_grad_(wk_ones(WK_NO_DIMS, WK_F32, device), true);
    wk_data_parallel_options options = WK_DATA_PARALLEL_DEFAULTS;
    options.parameters = WK_TENSORS(on_one_rank, unused);
    wk_data_parallel *parallel = wk_data_parallel_new(model, comm, &options);
    wk_optimizer *optimizer = wk_adamw_new(wk_parameters(model), NULL);
    wk_batch batch = small_images(2, WK_F32, device);

    sim_counters start = sim_get_counters();
    wk_data_parallel_accumulate(parallel, loss_on(model, batch), 1);
    ck_assert_uint_eq(sim_counters_since(start).collectives, 0);

    wk_convert_sync_batchnorm(model, comm);
    for (int step = 0; step < 3; step++) {
        wk_device_synchronize(device);
        start = sim_get_counters();
        wk_scope scope = wk_scope_begin();
        wk_optimizer_zero_grad(optimizer);
        wk_tensor *loss = loss_on(model, shard_of_batch(batch, comm, 0));
        wk_data_parallel_backward(parallel, rank == 0 ? wk_mul(loss, on_one_rank) : loss, 0.5);
        wk_optimizer_clip_and_step(optimizer, 1, NULL);
        wk_scope_end(scope, NULL);
        /* Two for each SyncBatchNorm, and one each for the bucket, the faults and the buffers. The first step also
         * rehearses the bucket. */
        ck_assert_uint_eq(sim_counters_since(start).collectives, step == 0 ? 8 : 7);
    }
    sim_counters last = sim_counters_since(start);
    ck_assert(wk_grad(on_one_rank) && !wk_grad(unused));
    ck_assert_uint_eq(last.synchronizations, 0);
    ck_assert_uint_eq(last.downloads, 0);
    ck_assert_uint_eq(last.allocations, 0);
    wk_data_parallel_free(parallel);
    wk_optimizer_free(optimizer);
    wk_module_free(model);
}

DEVICE_RANKS_TEST(data_parallelism_and_sync_batch_norm_work_on_nccl_alone, 3, 3) {
    wk_nccl_id id = {{0}};
    if (rank == 0) {
        wk_nccl_get_unique_id(&id);
    }
    wk_tensor *bytes = wk_from_array(id.bytes, WK_INTS(sizeof id.bytes), WK_U8, WK_CPU);
    wk_to_array(wk_broadcast_(comm, bytes, 0), id.bytes, sizeof id.bytes, WK_U8);
    wk_comm *without_mpi = wk_comm_from_nccl_id(&id, rank, size, device, NULL);
    train_small_convnet(without_mpi, device, 2);
    wk_comm_free(without_mpi);
}
