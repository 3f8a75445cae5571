/* The loop, its loaders and its checkpoints on a simulated GPU. */
#include <string.h>

#include "tests/cuda/support/helpers.h"
#include "tests/train/loop/trainer.h"

static void log_outputs(wk_step *step, void *user) {
    wk_step_log_accuracy(step, user);
    wk_step_log(step, "largest", wk_max(step->outputs));
    wk_step_log(step, "step_on_host", wk_scalar_int(step->step));
}

/* Steps of two batches each, with metrics from the device and from the host. */
static trainer trainer_on(wk_device device, wk_dtype dtype) {
    trainer run = trainer_make(1, dtype);
    wk_module_to(run.model, device);
    run.options.accumulate = 2;
    run.options.metrics_fn = log_outputs;
    return run;
}

TEST_EACH(a_run_on_the_gpu_follows_the_cpus, 2) {
    trainer on_cpu = trainer_on(WK_CPU, WK_F64);
    const wk_fit_report *expected = trainer_fit(&on_cpu);
    trainer on_gpu = trainer_on(GPU, WK_F64);
    wk_loader_options options = WK_LOADER_DEFAULTS;
    options.batch_size = BATCH_SIZE;
    options.shuffle = true;
    options.device = _i ? GPU : WK_CPU;
    wk_loader_free(on_gpu.loader);
    on_gpu.loader = wk_loader_new(wk_dataset_cast(some_points(1), WK_F64), &options);
    const wk_fit_report *report = trainer_fit(&on_gpu);
    assert_ok();
    /* Adam scales up the rounding in the gradient of the bias before BatchNorm, which is otherwise zero. */
    assert_close(trainer_weights(&on_gpu), trainer_weights(&on_cpu), 1e-8);
    ck_assert_double_eq_tol(report->grad_norm, expected->grad_norm, 1e-8);
    const wk_metrics lists[][2] = {{report->metrics, expected->metrics},
                                   {report->evaluation->metrics, expected->evaluation->metrics}};
    for (size_t k = 0; k < COUNT_OF(lists); k++) {
        ck_assert(lists[k][0].n == 4 && lists[k][1].n == 4);
        for (size_t i = 0; i < lists[k][0].n; i++) {
            ck_assert_double_eq_tol(lists[k][0].v[i].value, wk_metrics_find(lists[k][1], lists[k][0].v[i].name), 1e-8);
        }
    }
    trainer_free(&on_cpu);
    trainer_free(&on_gpu);
}

enum { READ_EVERY = 50, DOWNLOADS_A_READ = 2 /* the flag for bad indices, and then the values */ };

static bool count_calls(const wk_fit_report *report, void *counters) {
    ((sim_counters *)counters)[report->step] = sim_get_counters();
    return true;
}

TEST_EACH(a_steady_step_neither_waits_for_the_gpu_nor_asks_it_for_memory, 2) {
    wk_memory_set_caching(true);
    sim_get_settings()->check_races = false; /* the other tests check these kernels, in fewer steps */
    sim_counters at[2 * READ_EVERY + 1];
    trainer run = trainer_on(GPU, WK_F32);
    wk_loader_free(run.loader);
    run.loader = loader_of(
        wk_dataset_subset(some_points(1), wk_randint(0, SAMPLES, WK_INTS(1000), WK_I64, WK_CPU, NULL)), 4, true);
    run.options.stop_after = 2 * (int64_t)READ_EVERY;
    run.options.accumulate = _i + 1;
    run.options.precision = _i ? WK_BF16 : WK_F32;
    run.options.metrics_path = "run.jsonl";
    run.options.progress = fopen("progress.txt", "w");
    run.options.on_step = count_calls;
    run.options.user = at;
    trainer_fit(&run);
    fclose(run.options.progress);
    assert_ok();
    const sim_counters *first = &at[READ_EVERY];
    const sim_counters *read = &at[2 * (size_t)READ_EVERY];
    ck_assert_uint_eq(read[-1].synchronizations, first->synchronizations);
    ck_assert_uint_eq(read->downloads, first->downloads + DOWNLOADS_A_READ);
    ck_assert_uint_eq(read->allocations, first->allocations);
    ck_assert_uint_eq(read->pinned_allocations, first->pinned_allocations);
    ck_assert_int_eq(count_of(read_text("run.jsonl"), "grad_norm"), 2 * (int64_t)READ_EVERY);
    trainer_free(&run);
}

TEST(an_evaluation_reads_once_whatever_its_batches) {
    trainer run = trainer_on(GPU, WK_F32);
    wk_evaluate(run.model, run.loader, NULL);
    sim_counters start = sim_get_counters();
    ck_assert_int_eq(wk_evaluate(run.model, run.loader, NULL)->samples, SAMPLES);
    ck_assert_uint_eq(sim_counters_since(start).downloads, DOWNLOADS_A_READ);
    trainer_free(&run);
}

static wk_tensor *spoil_step_4(wk_step *step, void *is_index) {
    bool spoils = step->training && step->step == 3;
    step->outputs = wk_forward(step->model, step->batch.inputs);
    wk_tensor *targets = wk_add(step->batch.targets, wk_scalar_int(spoils && is_index ? 70 : 0));
    return wk_mul_scalar(wk_cross_entropy(step->outputs, targets, NULL), spoils && !is_index ? NAN : 1);
}

TEST_EACH(a_bad_index_or_norm_stops_the_run_at_the_next_read_with_the_checkpoint_whole, 2) {
    trainer run = trainer_on(GPU, WK_F32);
    wk_loader_free(run.loader);
    run.loader = loader_of(some_points(1), 2, true);
    run.options.step_fn = spoil_step_4;
    run.options.user = _i ? &run : NULL;
    run.options.checkpoint_path = "run.h5";
    run.options.checkpoint_every = 3;
    ck_assert_ptr_null(trainer_fit(&run));
    assert_error(_i ? WK_ERROR_INDEX : WK_ERROR_NOT_FINITE, _i ? "cross_entropy" : "at step 4 ");
    ck_assert(wk_loader_position(run.loader) == 12 && stored_step("run.h5") == 3);

    run.options.step_fn = NULL;
    run.options.resume = true;
    run.options.stop_after = 4;
    const wk_fit_report *report = trainer_fit(&run);
    ck_assert(report && report->resumed_step == 3 && isfinite(report->loss));
    trainer_free(&run);
}

/* Goes on from `path`, if that exists. */
static wk_tensor *train_until(int64_t step, wk_device device, const char *path, const char *metrics_path) {
    trainer run = trainer_on(device, WK_F64);
    run.options.checkpoint_path = path;
    run.options.metrics_path = metrics_path;
    run.options.resume = true;
    run.options.stop_after = step;
    trainer_fit(&run);
    wk_tensor *weights = trainer_weights(&run);
    trainer_free(&run);
    assert_ok();
    return weights;
}

TEST_EACH(a_resume_is_exact_on_the_gpu_and_close_across_devices, 2) {
    const char *const paths[][3] = {{"whole.h5", "parts.h5", "mixed.h5"},
                                    {"whole.safetensors", "parts.safetensors", "mixed.safetensors"}};
    wk_tensor *expected = train_until(0, GPU, paths[_i][0], "whole.jsonl");
    train_until(3, GPU, paths[_i][1], "parts.jsonl");
    train_until(0, GPU, paths[_i][1], "parts.jsonl");
    assert_same_file(paths[_i][0], paths[_i][1]);
    assert_same_file("whole.jsonl", "parts.jsonl");

    train_until(1, GPU, paths[_i][2], NULL);
    train_until(3, WK_CPU, paths[_i][2], NULL);
    assert_close(train_until(0, WK_CUDA(1), paths[_i][2], NULL), expected, 1e-8);
}

TEST(a_loader_gives_the_same_batches_on_its_device_without_waiting) {
    wk_loader_options options = WK_LOADER_DEFAULTS;
    options.batch_size = 10;
    options.prefetch = 2;
    options.device = WK_CUDA(7);
    ck_assert_ptr_null(wk_loader_new(some_points(1), &options));
    assert_error(WK_ERROR_DEVICE, "cuda:7");
    options.device = GPU;
    wk_loader *loader = wk_loader_new(some_points(1), &options);
    wk_batch batches[3];
    wk_loader_next(loader, &batches[0]);
    sim_counters start = sim_get_counters();
    ck_assert(wk_loader_next(loader, &batches[1]) && wk_loader_next(loader, &batches[2]));
    ck_assert_uint_eq(sim_counters_since(start).synchronizations, 0);
    for (int64_t i = 0; i < 3; i++) {
        wk_batch expected = wk_dataset_batch(some_points(1), 10 * i, 10 * i + 10);
        ck_assert(wk_device_equal(wk_device_of(batches[i].inputs), GPU));
        assert_equal(batches[i].inputs, expected.inputs);
        assert_equal(batches[i].targets, expected.targets);
    }
    wk_loader_free(loader);
}

static wk_state *state_of(wk_tensor *t) {
    wk_state *state = wk_state_new();
    wk_state_add_tensor(state, NULL, "weight", t);
    return state;
}

/* Columns that are far apart in memory, so that every piece is strided. */
static wk_tensor *column_major(wk_ints shape, wk_device device) {
    return wk_transpose(wk_empty(WK_INTS(shape.v[1], shape.v[0]), WK_F64, device), 0, 1);
}

TEST_EACH(state_crosses_devices_in_pieces_at_any_strides, 3) {
    enum { MIB = 1 << 20 };
    sim_get_settings()->check_races = false;
    const char *path = (const char *[]){"state.h5", "state.safetensors", NULL}[_i];
    wk_ints shape = WK_INTS(1021, 601); /* 4.7 MiB */
    wk_tensor *tensors[] = {wk_arange(0, (double)(shape.v[0] * shape.v[1]), 1, WK_F32, WK_CPU),
                            column_major(shape, GPU), column_major(shape, WK_CPU)};
    tensors[0] = wk_reshape(tensors[0], shape);
    const wk_device devices[] = {WK_CPU, GPU};
    size_t before[COUNT_OF(devices)];
    for (size_t d = 0; d < COUNT_OF(devices); d++) {
        wk_memory_reset_peak(devices[d]);
        before[d] = wk_memory_stat(devices[d], WK_MEMORY_LIVE_BYTES);
    }
    for (size_t i = 1; i < COUNT_OF(tensors); i++) {
        wk_state *from = state_of(tensors[i - 1]);
        wk_state *to = state_of(tensors[i]);
        if (path) {
            wk_checkpoint_save(from, path, NULL);
            wk_checkpoint_load(to, path, NULL);
        } else {
            wk_state_copy_(to, from, NULL);
        }
        wk_state_free(from);
        wk_state_free(to);
    }
    for (size_t d = 0; d < COUNT_OF(devices); d++) {
        ck_assert_uint_lt(wk_memory_stat(devices[d], WK_MEMORY_PEAK_BYTES) - before[d], 3 * (size_t)MIB);
    }
    ck_assert(wk_item(wk_sum(wk_ne(tensors[2], tensors[0]))) == 0);
}
