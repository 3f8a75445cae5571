/* Threads that share one input, or one model in eval mode, get the bits that one thread gets. Built with
 * -fsanitize=thread, this suite also shows that they do not race. */
#include <pthread.h>

#include "tests/support/test.h"

/* Large enough for the kernels to use their own threads. */
enum { WORKERS = 3, ROWS = 256, FEATURES = 192, HIDDEN = 160, CLASSES = 10, STEPS = 4 };

typedef struct worker {
    wk_tensor *inputs, *targets; /* shared */
    wk_dataset *dataset;         /* shared, and over those two */
    wk_module *model;            /* shared, and only read */
    wk_tensor *(*work)(const struct worker *self);
    int seed, kernel_threads;
    wk_tensor *result; /* retained; NULL on failure */
} worker;

static wk_module *model_new(int seed) {
    wk_manual_seed((uint64_t)seed);
    return wk_sequential_new(WK_MODULES(wk_linear_new(FEATURES, HIDDEN, NULL), wk_batch_norm_new(HIDDEN, NULL),
                                        wk_relu_new(NULL), wk_linear_new(HIDDEN, CLASSES, NULL)));
}

static wk_tensor *predict_and_free(wk_module *model, wk_optimizer *optimizer, wk_tensor *inputs) {
    wk_module_eval(model);
    wk_tensor *result = wk_detach(wk_forward(model, inputs));
    wk_optimizer_free(optimizer);
    wk_module_free(model);
    return result;
}

static wk_tensor *train_by_hand(const worker *self) {
    wk_module *model = model_new(self->seed);
    wk_optimizer *optimizer = wk_adamw_new(wk_parameters(model), NULL);
    for (int i = 0; i < STEPS; i++) {
        wk_scope step = wk_scope_begin();
        wk_tensor *loss = wk_cross_entropy(wk_forward(model, self->inputs), self->targets, NULL);
        wk_optimizer_zero_grad(optimizer);
        wk_backward(loss);
        wk_clip_grad_norm_(wk_parameters(model), 0.1, NULL);
        wk_optimizer_step(optimizer);
        wk_scope_end(step, NULL);
    }
    return predict_and_free(model, optimizer, self->inputs);
}

static wk_tensor *train_a_twin_with_fit(const worker *self) {
    wk_module *model = model_new(self->seed);
    wk_module_copy_state(model, self->model);
    wk_optimizer *optimizer = wk_sgd_new(wk_parameters(model), NULL);
    wk_loader_options options = WK_LOADER_DEFAULTS;
    options.batch_size = ROWS / STEPS;
    options.shuffle = true;
    options.seed = (uint64_t)self->seed;
    wk_loader *loader = wk_loader_new(self->dataset, &options);
    wk_fit(model, optimizer, loader, NULL);
    wk_loader_free(loader);
    return predict_and_free(model, optimizer, self->inputs);
}

static wk_tensor *predict_with_the_shared_model(const worker *self) {
    bool grad_enabled = wk_set_grad_enabled(false);
    wk_tensor *result = wk_forward(self->model, wk_slice(self->inputs, 0, self->seed, ROWS, 1));
    wk_set_grad_enabled(grad_enabled);
    return result;
}

static void *run_worker(void *argument) {
    worker *self = argument;
    wk_set_num_threads(self->kernel_threads);
    wk_scope scope = wk_scope_begin();
    self->result = wk_retain(self->work(self));
    wk_scope_end(scope, NULL);
    return NULL;
}

static void compare_with_one_thread(wk_tensor *(*work)(const worker *self)) {
    worker common = {.inputs = wk_randn(WK_INTS(ROWS, FEATURES), WK_F32, WK_CPU, NULL),
                     .targets = wk_randint(0, CLASSES, WK_INTS(ROWS), WK_I64, WK_CPU, NULL),
                     .model = model_new(100),
                     .work = work};
    common.dataset = wk_tensor_dataset(common.inputs, common.targets);
    wk_module_eval(common.model);
    worker workers[WORKERS];
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = common;
        workers[i].seed = i;
        workers[i].kernel_threads = i + 1;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_worker, &workers[i]), 0);
    }
    for (int i = 0; i < WORKERS; i++) {
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    }
    for (int i = 0; i < WORKERS; i++) {
        worker alone = common;
        alone.seed = i;
        alone.kernel_threads = 1;
        run_worker(&alone);
        assert_equal(workers[i].result, alone.result);
        wk_release(workers[i].result);
        wk_release(alone.result);
    }
    wk_module_free(common.model);
}

TEST(threads_share_one_input_and_train_separate_models) {
    compare_with_one_thread(train_by_hand);
}

TEST(threads_share_one_dataset_and_fit_twins_of_one_model) {
    compare_with_one_thread(train_a_twin_with_fit);
}

TEST(threads_run_one_model_in_eval_mode) {
    compare_with_one_thread(predict_with_the_shared_model);
}
