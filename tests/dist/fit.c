/* wk_fit and wk_evaluate on many ranks, against one process. */
#include <unistd.h>

#include "tests/dist/ranks.h"

/* An epoch has batches of 7, 7 and 3, of which the last leaves all ranks but the first empty. */
enum { SAMPLES = 17, BATCH_SIZE = 7, STEPS = 6 };

typedef struct {
    wk_module *model;
    wk_optimizer *optimizer;
    wk_loader *loader;
    wk_fit_options options;
} learner;

/* Every fifth target is ignored, so a shard's weight is not its number of rows. */
static wk_dataset *points(uint64_t seed) {
    wk_generator *generator = wk_generator_new(seed);
    wk_tensor *inputs = wk_randn(WK_INTS(SAMPLES, 3), WK_F64, WK_CPU, generator);
    wk_generator_free(generator);
    wk_tensor *targets = wk_argmax_dim(inputs, 1, false);
    wk_fill_(wk_slice(targets, 0, 0, SAMPLES, 5), -100);
    return wk_tensor_dataset(inputs, targets);
}

static wk_loader *batches_of(wk_dataset *data, int64_t batch_size, bool shuffle) {
    wk_loader_options options = WK_LOADER_DEFAULTS;
    options.batch_size = batch_size;
    options.shuffle = shuffle;
    options.prefetch = shuffle;
    return wk_loader_new(data, &options);
}

/* Each rank starts from other weights, and rank 0 from those of one process. `comm` may be NULL. */
static learner learner_new(wk_comm *comm, wk_device device, double dropout) {
    wk_manual_seed((uint64_t)wk_comm_rank(comm));
    learner self = {.options = WK_FIT_DEFAULTS};
    self.model = wk_sequential_new(WK_MODULES(wk_linear_new(3, 4, NULL), wk_batch_norm_new(4, NULL),
                                              wk_dropout_new(dropout, NULL), wk_linear_new(4, 3, NULL)));
    wk_module_to_dtype(self.model, WK_F64);
    wk_module_to(self.model, device);
    if (comm) {
        wk_convert_sync_batchnorm(self.model, comm);
    }
    wk_sgd_options sgd = WK_SGD_DEFAULTS;
    sgd.lr = 0.2;
    sgd.momentum = 0.5;
    self.optimizer = wk_sgd_new(wk_parameters(self.model), &sgd);
    self.loader = batches_of(points(1), BATCH_SIZE, true);
    self.options.steps = STEPS;
    self.options.max_grad_norm = 0.8;
    self.options.validation = batches_of(points(2), 6, false);
    self.options.metrics_fn = wk_step_log_accuracy;
    self.options.comm = comm;
    return self;
}

static const wk_fit_report *learn(learner *self) {
    return wk_fit(self->model, self->optimizer, self->loader, &self->options);
}

/* Frees the learner, and returns its parameters and buffers as one vector on the CPU. */
static wk_tensor *finish(learner *self) {
    assert_ok();
    const wk_tensors lists[] = {wk_parameters(self->model), wk_buffers(self->model)};
    wk_tensor *all = wk_zeros(WK_INTS(0), WK_F64, WK_CPU);
    for (size_t k = 0; k < COUNT_OF(lists); k++) {
        for (size_t i = 0; i < lists[k].n; i++) {
            all = wk_cat(WK_TENSORS(all, wk_flatten(wk_to_device(wk_detach(lists[k].v[i]), WK_CPU), 0, -1)), 0);
        }
    }
    wk_loader_free(self->options.validation);
    wk_loader_free(self->loader);
    wk_optimizer_free(self->optimizer);
    wk_module_free(self->model);
    return all;
}

static void assert_same_on_all_ranks(wk_comm *comm, wk_tensor *t) {
    assert_equal(t, wk_broadcast_(comm, wk_clone(t), 0));
}

static void assert_close_metrics(wk_metrics metrics, wk_metrics expected) {
    ck_assert(metrics.n == 2 && expected.n == 2);
    for (size_t i = 0; i < metrics.n; i++) {
        ck_assert_double_eq_tol(metrics.v[i].value, wk_metrics_find(expected, metrics.v[i].name), 1e-12);
    }
}

DEVICE_RANKS_TEST(fit_on_ranks_follows_one_process_with_uneven_and_empty_shards, 2, 4) {
    learner alone = learner_new(NULL, WK_CPU, 0);
    learner shared = learner_new(comm, device, 0);
    alone.options.accumulate = shared.options.accumulate = size == 3 ? 2 : 1;
    const wk_fit_report *expected = learn(&alone);
    const wk_fit_report *report = learn(&shared);
    assert_ok();
    ck_assert_double_eq_tol(report->loss, expected->loss, 1e-12);
    ck_assert_double_eq_tol(report->grad_norm, expected->grad_norm, 1e-12);
    assert_close_metrics(report->metrics, expected->metrics);
    assert_close_metrics(report->evaluation->metrics, expected->evaluation->metrics);
    ck_assert_int_eq(report->evaluation->samples, SAMPLES);
    assert_same_on_all_ranks(comm, F64(report->loss, report->epoch_loss, report->evaluation->loss));

    wk_loader_seek(shared.loader, 0, 0);
    wk_batch batch;
    ck_assert(wk_loader_next(shared.loader, &batch) && wk_size(batch.inputs, 0) == BATCH_SIZE);
    wk_tensor *weights = finish(&shared);
    assert_close(weights, finish(&alone), 1e-12);
    assert_same_on_all_ranks(comm, weights);
}

static wk_tensor *mean_output(wk_step *step, void *rank) {
    wk_step_log(step, *(int *)rank ? "only_on_1" : "only_on_0", wk_scalar(*(int *)rank + 5));
    return wk_mean(wk_forward(step->model, step->batch.inputs));
}

DEVICE_RANKS_TEST(fit_takes_the_mean_over_the_samples_of_ranks_with_their_own_data, 2, 2) {
    wk_module *model = wk_linear_new(1, 1, NULL);
    wk_module_to(model, device);
    wk_tensor *weight = wk_get_parameter(model, "weight");
    wk_optimizer *optimizer = wk_sgd_new(wk_parameters(model), NULL);
    wk_dataset *data = wk_tensor_dataset(wk_unsqueeze(rank ? F32(1, 2, 3, 10, 20, 30) : F32(8), 1), NULL);
    wk_fit_options options = WK_FIT_DEFAULTS;
    options.comm = comm;
    options.own_data = true;
    options.step_fn = mean_output;
    options.user = &rank;
    options.validation = batches_of(data, 2, false);
    wk_loader *loader = batches_of(data, 3, false);
    ck_assert_int_eq(wk_fit_total_steps(loader, &options), 2);

    options.stop_after = 1;
    const wk_fit_report *report = wk_fit(model, optimizer, loader, &options);
    assert_values(wk_grad(weight), 3.5);
    ck_assert(wk_metrics_find(report->metrics, "only_on_0") == 5 && wk_metrics_find(report->metrics, "only_on_1") == 6);
    ck_assert_int_eq(report->evaluation->samples, 7);
    double bias = wk_item(wk_get_parameter(model, "bias"));
    ck_assert_double_eq_tol(report->evaluation->loss, wk_item(weight) * 74 / 7 + bias, 1e-5);

    /* Rank 0 has run out in the second step. */
    options.stop_after = 0;
    ck_assert_int_eq(wk_fit(model, optimizer, loader, &options)->step, 2);
    assert_values(wk_grad(weight), 20);
    ck_assert_int_eq(wk_loader_len(loader), rank + 1);
    wk_loader_free(options.validation);
    wk_loader_free(loader);
    wk_optimizer_free(optimizer);
    wk_module_free(model);
}

static bool stop_on_last_rank(const wk_fit_report *report, void *comm) {
    return report->step != 2 || wk_comm_rank(comm) != wk_comm_size(comm) - 1;
}

static bool interrupt_on_last_rank(const wk_fit_report *report, void *comm) {
    if (!stop_on_last_rank(report, comm)) {
        wk_request_stop();
    }
    return true;
}

DEVICE_RANKS_TEST(fit_stops_on_all_ranks_at_the_step_at_which_one_asks, 3, 3) {
    learner run = learner_new(comm, device, 0);
    wk_optimizer_shard(run.optimizer, comm);
    run.options.user = comm;
    for (int interrupts = 0; interrupts < 2; interrupts++) {
        run.options.on_step = interrupts ? interrupt_on_last_rank : stop_on_last_rank;
        const wk_fit_report *report = learn(&run);
        wk_clear_stop_request();
        assert_ok();
        ck_assert(report->step == 2 && report->phase == (interrupts ? WK_FIT_INTERRUPTED : WK_FIT_STOPPED));
    }
    finish(&run);
}

static void draw_a_number(wk_step *step, void *numbers) {
    if (step->training && step->step < 2) {
        ((double *)numbers)[step->step] = wk_item(wk_rand(WK_NO_DIMS, WK_F64, WK_CPU, NULL));
    }
}

RANKS_TEST(fit_gives_each_rank_and_step_its_own_random_numbers, 3, 3) {
    double numbers[2] = {0, 0};
    learner run = learner_new(comm, WK_CPU, 0);
    wk_manual_seed(7);
    run.options.metrics_fn = draw_a_number;
    run.options.user = numbers;
    learn(&run);
    finish(&run);
    wk_tensor *all = wk_allgather(comm, F64(numbers[0], numbers[1]));
    assert_values(wk_sum(wk_eq(wk_unsqueeze(all, 0), wk_unsqueeze(all, 1))), 2 * size);
}

typedef struct {
    wk_optimizer *optimizer;
    wk_tensor *temperature;
} late_group;

static wk_tensor *tempered_loss(wk_tensor *outputs, wk_tensor *targets, void *group) {
    return wk_cross_entropy(wk_mul(outputs, ((late_group *)group)->temperature), targets, NULL);
}

static wk_tensor *counted_targets(wk_batch batch, void *user) {
    (void)user;
    return wk_sum(wk_ge(batch.targets, wk_scalar_int(0)));
}

static bool add_temperature(const wk_fit_report *report, void *user) {
    const late_group *group = user;
    return report->step != 2 ||
           !wk_sgd_add_param_group(group->optimizer, WK_TENSORS(wk_requires_grad_(group->temperature, true)), NULL);
}

RANKS_TEST(fit_sums_the_gradients_of_a_group_that_a_callback_adds, 2, 2) {
    wk_tensor *temperatures[2];
    for (int i = 0; i < 2; i++) {
        learner run = learner_new(i ? comm : NULL, WK_CPU, 0);
        late_group group = {run.optimizer, temperatures[i] = F64(1)};
        run.options.loss_fn = tempered_loss;
        run.options.weight_fn = counted_targets;
        run.options.on_step = add_temperature;
        run.options.user = &group;
        learn(&run);
        finish(&run);
    }
    ck_assert(wk_item(temperatures[0]) != 1);
    assert_close(temperatures[1], temperatures[0], 1e-12);
}

static bool fail_on_rank_1(const wk_fit_report *report, void *comm) {
    if (report->step == 2 && wk_comm_rank(comm) == 1) {
        wk_error_set(WK_ERROR_USER, "the sensor fell off");
    }
    return true;
}

RANKS_TEST(fit_ends_on_all_ranks_when_one_fails, 3, 3) {
    ranks_allow_leaks();
    learner run = learner_new(comm, WK_CPU, 0);
    run.options.on_step = fail_on_rank_1;
    run.options.user = comm;
    ck_assert_ptr_null(learn(&run));
    assert_error(rank == 1 ? WK_ERROR_USER : WK_ERROR_RANK, "the sensor fell off");
    finish(&run);
}

/* The first rank to see a mismatch aborts, and another may hear that first. */
static void assert_mismatch(const char *words) {
    assert_error(wk_error() == WK_ERROR_RANK ? WK_ERROR_RANK : WK_ERROR_MISMATCH, words);
}

static bool halve_the_rate(const wk_fit_report *report, void *optimizer) {
    return report->step != 2 || !wk_optimizer_set(optimizer, 0, "lr", 0.1);
}

static void deviate(learner *run, size_t how) {
    wk_loader_free(run->loader);
    run->loader = batches_of(points(how == 1 ? 9 : 1), BATCH_SIZE + (how == 0), true);
    if (how == 2) {
        run->options.max_grad_norm = 2;
    } else if (how == 3) {
        wk_optimizer_set(run->optimizer, 0, "weight_decay", 0.5);
    } else if (how == 4) {
        run->options.on_step = halve_the_rate;
        run->options.user = run->optimizer;
    } else if (how == 5) {
        wk_backward(wk_sum(wk_get_parameter(run->model, "0.weight")));
        wk_optimizer_step(run->optimizer);
    }
}

RANKS_TEST(fit_names_what_the_ranks_disagree_on, 2, 2) {
    ranks_allow_leaks();
    const char *const words[] = {"rank 0 has batch_size 7, but rank 1 has batch_size 8",
                                 "set own_data",
                                 "rank 1 has max_grad_norm 2",
                                 "rank 1 has optimizer/param_groups/0/weight_decay 0.5",
                                 "lr 0.2, but rank 1 with 0.1",
                                 "rank 1 has optimizer/state/0/step 1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        wk_comm *fresh = ranks_new_comm(NULL);
        learner run = learner_new(fresh, WK_CPU, 0);
        if (rank == 1) {
            deviate(&run, i);
        }
        ck_assert_ptr_null(learn(&run));
        assert_mismatch(words[i]);
        finish(&run);
        wk_comm_free(fresh);
    }
}

#if WICK_WITH_HDF5

typedef struct {
    const char *path;
    int64_t stop_after;
    double dropout;
    bool shards_optimizer, own_data;
} leg;

/* Goes on from the checkpoint, if there is one. */
static wk_tensor *run_leg(wk_comm *comm, wk_device device, leg plan) {
    learner run = learner_new(comm, device, plan.dropout);
    if (plan.shards_optimizer) {
        wk_optimizer_shard(run.optimizer, comm);
    }
    if (plan.own_data) {
        wk_loader_free(run.loader);
        run.loader = batches_of(points(10 + (uint64_t)wk_comm_rank(comm)), 9 - 4 * (int64_t)wk_comm_rank(comm), true);
    }
    char folder[32];
    snprintf(folder, sizeof folder, "board-of-%d", wk_comm_rank(comm));
    run.options.tensorboard_path = folder;
    run.options.own_data = plan.own_data;
    run.options.checkpoint_path = plan.path;
    run.options.resume = true;
    run.options.stop_after = plan.stop_after;
    const wk_fit_report *report = learn(&run);
    assert_ok();
    ck_assert(report->step == (plan.stop_after ? plan.stop_after : STEPS) && access(plan.path, F_OK) == 0);
    ck_assert_int_eq(access(folder, F_OK) == 0, wk_comm_rank(comm) == 0);
    return finish(&run);
}

DEVICE_RANKS_TEST(fit_resumes_exactly_on_as_many_ranks_dropout_included, 2, 3) {
    leg plan = {"whole.h5", 0, 0.3, false, size == 2};
    wk_tensor *expected = run_leg(comm, device, plan);
    plan.path = "parts.h5";
    plan.shards_optimizer = true;
    for (plan.stop_after = 2; plan.stop_after <= 3; plan.stop_after++) {
        run_leg(comm, device, plan);
    }
    plan.stop_after = 0;
    assert_equal(run_leg(comm, device, plan), expected);
}

DEVICE_RANKS_TEST(fit_resumes_on_another_number_of_ranks, 3, 3) {
    wk_tensor *expected = run_leg(comm, device, (leg){.path = "whole.h5"});
    wk_comm *pair = wk_comm_split(comm, rank < 2 ? 0 : -1, 0);
    if (rank == 0) {
        run_leg(NULL, device, (leg){.path = "parts.h5", .stop_after = 1});
    }
    ranks_meet();
    if (pair) {
        run_leg(pair, device, (leg){.path = "parts.h5", .stop_after = 4, .shards_optimizer = true});
    }
    ranks_meet();
    assert_close(run_leg(comm, device, (leg){.path = "parts.h5", .shards_optimizer = true}), expected, 1e-12);
    wk_comm_free(pair);
}

RANKS_TEST(fit_refuses_to_resume_where_a_rank_sees_no_checkpoint_or_another, 2, 2) {
    ranks_allow_leaks();
    run_leg(comm, WK_CPU, (leg){.path = "run.h5", .stop_after = 2});
    run_leg(comm, WK_CPU, (leg){.path = "other.h5", .stop_after = 2, .dropout = 0.5});
    for (int exists = 0; exists < 2; exists++) {
        wk_comm *fresh = ranks_new_comm(NULL);
        learner run = learner_new(fresh, WK_CPU, 0);
        run.options.checkpoint_path = rank == 0 ? "run.h5" : exists ? "other.h5" : "absent.h5";
        run.options.resume = true;
        ck_assert_ptr_null(learn(&run));
        assert_mismatch(exists ? "the same checkpoint file" : "rank 0 has step 2, but rank 1 has step 0");
        finish(&run);
        wk_comm_free(fresh);
    }
}

#endif
