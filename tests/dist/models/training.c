/* The examples' models, trained on very uneven shards, beside one process that has the whole batch. */
#include "tests/dist/shards.h"
#include "tests/models/trial.h"

static void train_beside_one_process(const char *name, wk_comm *comm, int steps) {
    trial sharded = trial_begin(name, TRIAL_SMALL, WK_F64, WK_CPU, 0);
    trial alone = trial_begin(name, TRIAL_SMALL, WK_F64, WK_CPU, 0);
    wk_convert_sync_batchnorm(sharded.model, comm);
    wk_data_parallel_options options = WK_DATA_PARALLEL_DEFAULTS;
    options.bucket_bytes = 16 << 10;
    wk_data_parallel *parallel = wk_data_parallel_new(sharded.model, comm, &options);
    for (int step = 0; step < steps; step++) {
        wk_scope scope = wk_scope_begin();
        step_beside_one_process(parallel, comm, (wk_module *[]){sharded.model, alone.model},
                                (wk_optimizer *[]){sharded.optimizer, alone.optimizer}, trial_next_batch(&alone), step);
        wk_scope_end(scope, NULL);
    }
    assert_equal_on_all_ranks(comm, wk_parameters(sharded.model));
    assert_equal_on_all_ranks(comm, wk_buffers(sharded.model));
    wk_data_parallel_free(parallel);
    trial_end(&sharded);
    trial_end(&alone);
}

RANKS_TEST(the_resnet_with_sync_batch_norm_follows_one_process, 2, 4) {
    train_beside_one_process("resnet", comm, 3);
}

RANKS_TEST(the_gpt_follows_one_process, 3, 3) {
    train_beside_one_process("gpt", comm, 3);
}
