/* What wk_fit on many ranks asks of a GPU. */
#include "tests/cuda/sim/sim.h"
#include "tests/dist/ranks.h"

enum { READ_EVERY = 4, STEPS = 2 * READ_EVERY };

static bool count_calls(const wk_fit_report *report, void *counters) {
    ((sim_counters *)counters)[report->step] = sim_get_counters();
    return true;
}

DEVICE_RANKS_TEST(fit_on_ranks_does_not_wait_for_the_gpu_between_reads, 2, 2) {
    wk_module *model = wk_sequential_new(WK_MODULES(wk_linear_new(3, 2, NULL), wk_sync_batch_norm_new(2, comm, NULL)));
    wk_module_to(model, device);
    wk_optimizer *optimizer = wk_adamw_new(wk_parameters(model), NULL);
    wk_optimizer_shard(optimizer, comm);
    wk_loader_options batches = WK_LOADER_DEFAULTS;
    batches.batch_size = 5;
    wk_tensor *inputs = wk_randn(WK_INTS(batches.batch_size * STEPS, 3), WK_F32, WK_CPU, NULL);
    wk_tensor *targets = wk_zeros(WK_INTS(wk_size(inputs, 0)), WK_I64, WK_CPU);
    wk_loader *loader = wk_loader_new(wk_tensor_dataset(inputs, targets), &batches);
    sim_counters at[STEPS + 1];
    wk_fit_options options = WK_FIT_DEFAULTS;
    options.comm = comm;
    options.max_grad_norm = 1;
    options.metrics_fn = wk_step_log_accuracy;
    options.read_every = READ_EVERY;
    options.on_step = count_calls;
    options.user = at;
    wk_fit(model, optimizer, loader, &options);
    assert_ok();
    ck_assert_uint_gt(at[STEPS - 1].collectives, at[READ_EVERY].collectives);
    ck_assert_uint_eq(at[STEPS - 1].synchronizations, at[READ_EVERY].synchronizations);
    ck_assert_uint_eq(at[STEPS].allocations, at[READ_EVERY].allocations);
    wk_loader_free(loader);
    wk_optimizer_free(optimizer);
    wk_module_free(model);
}
