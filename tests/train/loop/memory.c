/* Training and memory: any allocation may fail, and a steady step asks the system for none. */
#include "tests/train/loop/trainer.h"

static void take_step(trainer *run, wk_batch batch) {
    wk_scope step = wk_scope_begin();
    wk_tensor *loss = wk_cross_entropy(wk_forward(run->model, batch.inputs), batch.targets, NULL);
    wk_optimizer_zero_grad(run->optimizer);
    wk_backward(loss);
    wk_clip_grad_value_(wk_parameters(run->model), 0.5);
    wk_clip_grad_norm_(wk_parameters(run->model), 0.01, NULL);
    wk_optimizer_step(run->optimizer);
    wk_ema_update(run->options.ema);
    wk_scope_end(step, NULL);
}

static void build_and_step(void *user) {
    (void)user;
    trainer run = trainer_make(1, WK_F32);
    take_step(&run, wk_dataset_batch(some_points(1), 0, BATCH_SIZE));
    trainer_free(&run);
}

TEST(building_a_model_and_taking_a_step_survive_each_allocation_failing) {
    ck_assert_int_gt(test_fail_each_allocation(build_and_step, NULL), 200);
}

static void build_and_fit(void *progress) {
    trainer run = trainer_make(1, WK_F32);
    run.options.stop_after = 1;
    run.options.progress = progress;
    run.options.accumulate = 2;
    run.options.evaluate_every = run.options.evaluate_batches = 1;
    run.options.metrics_fn = wk_step_log_accuracy;
    run.options.tensorboard_path = "run";
    run.options.metrics_path = WICK_WITH_JANSSON ? "run.jsonl" : NULL;
    trainer_fit(&run);
    trainer_free(&run);
}

TEST(fit_survives_each_allocation_failing) {
    FILE *progress = fopen("progress.txt", "w");
    ck_assert_int_gt(test_fail_each_allocation(build_and_fit, progress), 200);
    fclose(progress);
}

#if WICK_WITH_HDF5
static void resume_and_save(void *user) {
    trainer *run = user;
    trainer_fit(run);
    /* The gradients are the one thing that a run leaves behind in the model. */
    wk_module_zero_grad(run->model);
}

TEST(resuming_and_saving_survive_each_allocation_failing) {
    trainer run = {.model = wk_linear_new(4, 3, NULL), .options = WK_FIT_DEFAULTS};
    run.optimizer = wk_sgd_new(wk_parameters(run.model), NULL);
    run.loader = loader_of(some_points(1), SAMPLES, false);
    run.options.schedule = wk_constant_schedule_new(1);
    run.options.checkpoint_path = "run.h5";
    run.options.curves_path = "run.svg";
    run.options.resume = true;
    resume_and_save(&run);
    run.options.epochs = 2;
    ck_assert_int_gt(test_fail_each_allocation(resume_and_save, &run), 50);
    trainer_free(&run);
}
#endif

static size_t system_allocations(void) {
    return wk_memory_stat(WK_CPU, WK_MEMORY_SYSTEM_ALLOCATIONS);
}

TEST(a_steady_step_asks_the_system_for_no_memory) {
    wk_memory_set_caching(true);
    trainer run = trainer_make(1, WK_F32);
    wk_batch batch = wk_dataset_batch(some_points(1), 0, BATCH_SIZE);
    take_step(&run, batch);
    take_step(&run, batch);
    size_t before = system_allocations();
    size_t live = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    for (int step = 0; step < 20; step++) {
        take_step(&run, batch);
    }
    ck_assert(before > 0 && system_allocations() == before);
    ck_assert_uint_eq(wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES), live);
    trainer_free(&run);
}

static bool count_after_warming_up(const wk_fit_report *report, void *count) {
    if (report->epoch == 2) {
        *(size_t *)count = system_allocations();
    }
    return true;
}

TEST(nor_do_the_later_epochs_of_fit) {
    wk_memory_set_caching(true);
    size_t before = 0;
    trainer run = trainer_make(1, WK_F32);
    run.options.epochs = 30;
    run.options.on_epoch = count_after_warming_up;
    run.options.user = &before;
    trainer_fit(&run);
    ck_assert(before > 0 && system_allocations() == before);
    trainer_free(&run);
}
