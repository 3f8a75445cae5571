/* Data parallelism and SyncBatchNorm in a world of one rank. */

#include "tests/support/test.h"

TEST(one_rank_scales_its_loss_and_needs_no_sum) {
    wk_comm *comm = wk_comm_new(NULL);
    wk_tensor *w = LEAF(2);
    wk_data_parallel_options options;
    wk_data_parallel_options_init(&options, sizeof options);
    options.parameters = WK_TENSORS(w);
    wk_data_parallel *parallel = wk_data_parallel_new(NULL, comm, &options);
    wk_data_parallel_accumulate(parallel, wk_mul(w, w), 0.25);
    wk_data_parallel_accumulate(parallel, wk_mul(w, F64(NAN)), 0);
    wk_data_parallel_backward(parallel, wk_mul(w, w), wk_data_parallel_share(parallel, 3));
    wk_data_parallel_reduce(parallel);
    wk_data_parallel_broadcast_buffers(parallel);
    assert_values(wk_grad(w), 5);
    assert_values(wk_data_parallel_loss(parallel, w, 0.5), 1);
    wk_data_parallel_free(parallel);
    wk_comm_free(comm);
}

TEST(data_parallelism_refuses_what_it_cannot_train) {
    wk_comm *comm = wk_comm_new(NULL);
    wk_module *model = wk_linear_new(1, 1, NULL);
    ck_assert(!wk_data_parallel_new(model, NULL, NULL));
    assert_error(WK_ERROR_ARGUMENT, "the communicator is NULL");
    wk_data_parallel_options options = WK_DATA_PARALLEL_DEFAULTS;
    options.parameters = WK_TENSORS(wk_exp(LEAF(1)));
    ck_assert(!wk_data_parallel_new(model, comm, &options));
    assert_error(WK_ERROR_ARGUMENT, "not a floating-point leaf");
    wk_data_parallel_backward(NULL, LEAF(1), 1);
    assert_error(WK_ERROR_ARGUMENT, "is NULL");

    wk_data_parallel *parallel = wk_data_parallel_new(model, comm, NULL);
    wk_module_free(model);
    wk_data_parallel_backward(parallel, LEAF(1, 2), 1);
    assert_error(WK_ERROR_SHAPE, "Reduce it to one element");
    wk_data_parallel_accumulate(parallel, LEAF(1), -1);
    assert_error(WK_ERROR_ARGUMENT, "not negative");
    wk_data_parallel_free(parallel);
    wk_comm_free(comm);
}

TEST(converting_a_model_keeps_its_names_tensors_and_modes) {
    wk_comm *comm = wk_comm_new(NULL);
    wk_module *inner = wk_sequential_new(WK_MODULES(wk_batch_norm_new(1, NULL)));
    wk_module *model = wk_sequential_new(WK_MODULES(wk_identity_new(), inner));
    wk_tensor *mean = wk_get_buffer(model, "1.0.running_mean");
    wk_module_eval(model);
    wk_convert_sync_batchnorm(model, comm);
    wk_module *layer = wk_get_submodule(model, "1.0");
    ck_assert_str_eq(wk_module_type_name(layer), "SyncBatchNorm");
    ck_assert_str_eq(wk_module_type_name(inner), "Sequential");
    ck_assert(!wk_module_is_training(layer) && wk_get_buffer(layer, "running_mean") == mean);
    wk_module_train(model, true);
    wk_forward(model, TENSOR(WK_F32, WK_INTS(2, 1), 1, 5));
    assert_values(mean, 0.3);
    ck_assert(!wk_sync_batch_norm_new(1, NULL, NULL));
    assert_error(WK_ERROR_ARGUMENT, "the communicator is NULL");
    wk_module_free(model);
    wk_comm_free(comm);
}
