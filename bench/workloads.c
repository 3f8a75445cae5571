/* A step is: clear the gradients, forward, mean cross-entropy, backward, and AdamW with the 2-norm clipped to 1. */
#include "workloads.h"

#include <stdlib.h>

#include "measure.h"
#include "models.h"

static wk_ints small_shape(size_t index) {
    return WK_INTS(64 + 64 * (int64_t)(index % 8));
}

/* GPT-2 124M: two embeddings, twelve blocks of twelve tensors, and a last norm. */
static wk_ints gpt2_shape(size_t index) {
    const int64_t width = 768;
    const wk_ints embeddings[] = {WK_INTS(50257, width), WK_INTS(1024, width)};
    const wk_ints block[] = {
        WK_INTS(width),
        WK_INTS(width),
        WK_INTS(3 * width, width),
        WK_INTS(3 * width),
        WK_INTS(width, width),
        WK_INTS(width),
        WK_INTS(width),
        WK_INTS(width),
        WK_INTS(4 * width, width),
        WK_INTS(4 * width),
        WK_INTS(width, 4 * width),
        WK_INTS(width),
    };
    return index < 2 ? embeddings[index] : block[(index - 2) % 12];
}

static const gpt_config ODD_GPT = {.vocabulary = 1003, .context = 101, .layers = 3, .width = 210, .heads = 5};

const workload workloads[] = {
    {"tiny", .classifier = tiny_new, .batch = {2, {32, 64}}, .classes = 10},
    {"mlp", .classifier = mlp_new, .batch = {2, {128, 784}}, .classes = 10},
    {"resnet", .classifier = resnet_new, .batch = {4, {64, 1, 28, 28}}, .classes = 10},
    {"gpt", .gpt = &SMALL_GPT, .batch = {2, {16, 128}}},
    {"update-small", .tensor_count = 1000, .tensor_shape = small_shape},
    {"update-large", .tensor_count = 148, .tensor_shape = gpt2_shape},
    {"resnet18", .classifier = resnet18_new, .batch = {4, {8, 3, 224, 224}}, .classes = 1000},
    {"mobilenet", .classifier = mobilenet_new, .batch = {4, {8, 3, 224, 224}}, .classes = 1000},
    {"gpt2", .gpt = &GPT2_124M, .batch = {2, {4, 256}}},
    {"mlp-odd", .classifier = odd_mlp_new, .batch = {2, {97, 619}}, .classes = 13},
    {"cnn-odd", .classifier = odd_cnn_new, .batch = {4, {13, 3, 45, 51}}, .classes = 13},
    {"gpt-odd", .gpt = &ODD_GPT, .batch = {2, {7, 101}}},
    {"mlp-single", .classifier = frozen_mlp_new, .batch = {2, {1, 784}}, .classes = 10},
    {"resnet18-single", .classifier = resnet18_new, .batch = {4, {1, 3, 224, 224}}, .classes = 1000},
    {"gpt-single", .gpt = &SMALL_GPT, .batch = {2, {1, 128}}},
    {0},
};

typedef struct {
    workload_settings settings;
    wk_module *model;
    wk_tensor *inputs, *targets;
    int64_t classes;
    wk_tensors parameters;
    wk_optimizer *optimizer;
    wk_data_parallel *parallel; /* with several ranks */
} run;

static bool any_rank(bool goes_on, void *user) {
    wk_scope scope = wk_scope_begin();
    wk_tensor *vote = wk_full(WK_NO_DIMS, goes_on, WK_I64, WK_CPU);
    goes_on = wk_item(wk_allreduce_(((const run *)user)->settings.comm, vote, WK_REDUCE_MAX)) > 0;
    wk_scope_end(scope, NULL);
    return goes_on;
}

/* On a GPU a step is not over until its kernels are. */
static bool finish_step(const run *r, wk_scope step) {
    wk_optimizer_clip_and_step(r->optimizer, 1.0, NULL);
    wk_scope_end(step, NULL);
    return wk_device_synchronize(r->settings.device) == WK_OK;
}

/* New labels each step keep the model from learning the batch by heart, after which its gradients would vanish. */
static void draw_targets(void *user) {
    const run *r = user;
    wk_random_(r->targets, 0, r->classes, NULL);
    wk_device_synchronize(r->settings.device);
}

static bool training_step(void *user) {
    const run *r = user;
    wk_scope step = wk_scope_begin();
    wk_optimizer_zero_grad(r->optimizer);
    wk_scope forward = wk_scope_begin(); /* so that the logits go as soon as backward is done with them */
    wk_dtype autocast = wk_set_autocast(r->settings.precision);
    wk_tensor *loss = wk_cross_entropy(wk_flatten(wk_forward(r->model, r->inputs), 0, -2), r->targets, NULL);
    wk_set_autocast(autocast);
    loss = wk_scope_end(forward, loss);
    if (r->parallel) {
        wk_data_parallel_backward(r->parallel, loss, 1.0 / wk_comm_size(r->settings.comm));
    } else {
        wk_backward(loss);
    }
    return finish_step(r, step);
}

/* A weight is in three products, forward and for two gradients, but the first layer's input needs no gradient. Each
 * classifier is a Sequential, whose children use each of their weights once for each position of their output. */
static int64_t classifier_flops(const run *r) {
    wk_scope scope = wk_scope_begin();
    wk_module_eval(r->model);
    wk_modules layers = wk_children(r->model);
    wk_tensor *x = wk_slice(r->inputs, 0, 0, 1, 1);
    int64_t flops = 0;
    for (size_t i = 0; i < layers.n; i++) {
        x = wk_detach(wk_forward(layers.v[i], x));
        wk_tensors weights = wk_parameters(layers.v[i]);
        for (size_t j = 0; j < weights.n; j++) {
            int64_t uses = wk_dim(weights.v[j]) > 1 ? wk_numel(x) / wk_size(x, 1) : 0;
            flops += 2 * uses * wk_numel(weights.v[j]) * (i == 0 ? 2 : 3);
        }
    }
    wk_scope_end(scope, NULL);
    return flops * wk_size(r->inputs, 0);
}

/* For each token and layer: 12 width^2 weights, and two products with half of the window. */
static int64_t gpt_flops(const gpt_config *gpt, wk_ints batch) {
    int64_t layer = 12 * gpt->width * gpt->width + batch.v[1] * gpt->width;
    return 6 * batch.v[0] * batch.v[1] * (gpt->layers * layer + gpt->vocabulary * gpt->width);
}

static workload_result run_training(const workload *chosen, run *r) {
    const gpt_config *gpt = chosen->gpt;
    wk_device device = r->settings.device;
    wk_ints batch = chosen->batch;
    batch.v[0] = r->settings.batch_size ? r->settings.batch_size : batch.v[0];
    batch.v[1] = gpt && r->settings.tokens ? r->settings.tokens : batch.v[1];
    r->classes = gpt ? gpt->vocabulary : chosen->classes;
    r->model = gpt ? gpt_new(*gpt) : chosen->classifier(batch.v[1], r->classes, 0);
    wk_module_to(r->model, device);
    r->inputs = gpt ? wk_randint(0, r->classes, batch, WK_I64, device, NULL) : wk_randn(batch, WK_F32, device, NULL);
    r->targets = wk_empty(WK_INTS(batch.v[0] * (gpt ? batch.v[1] : 1)), WK_I64, device);
    r->parameters = wk_parameters(r->model);
    r->optimizer = wk_adamw_new(r->parameters, NULL);
    r->parallel = wk_comm_size(r->settings.comm) > 1 ? wk_data_parallel_new(r->model, r->settings.comm, NULL) : NULL;
    bench_task task = {draw_targets, training_step, r, r->parallel ? any_rank : NULL};
    double ms = bench_median_ms(task, r->settings.seconds);
    return (workload_result){.ms_per_step = ms,
                             .samples = batch.v[0] * wk_comm_size(r->settings.comm),
                             .flops = wk_error() ? 0
                                      : gpt      ? gpt_flops(gpt, batch)
                                                 : classifier_flops(r)};
}

/* The gradients keep their norm, which is above 1, so every step clips. */
static bool update_step(void *user) {
    return finish_step(user, wk_scope_begin());
}

static workload_result run_update(const workload *chosen, run *r, wk_tensor **tensors) {
    workload_result result = {0};
    for (size_t i = 0; i < chosen->tensor_count; i++) {
        tensors[i] = wk_requires_grad_(wk_full(chosen->tensor_shape(i), 0.5, WK_F32, r->settings.device), true);
        wk_set_grad(tensors[i], wk_detach(tensors[i]));
        wk_uniform_(wk_grad(tensors[i]), 0, 1, NULL);
        /* The norm reads the gradient. AdamW reads it again, and reads and writes the parameter and two averages. */
        result.bytes += 8 * (int64_t)sizeof(float) * wk_numel(tensors[i]);
    }
    r->parameters = (wk_tensors){tensors, chosen->tensor_count};
    r->optimizer = wk_adamw_new(r->parameters, NULL);
    result.ms_per_step = bench_median_ms((bench_task){.step = update_step, .user = r}, r->settings.seconds);
    return result;
}

workload_result workload_run(const workload *chosen, workload_settings settings) {
    wk_tensor **tensors = calloc(chosen->tensor_count + 1, sizeof *tensors);
    if (!tensors) {
        wk_error_set(WK_ERROR_MEMORY, "out of memory");
        return (workload_result){0};
    }
    wk_scope scope = wk_scope_begin();
    run r = {.settings = settings};
    workload_result result = chosen->tensor_count ? run_update(chosen, &r, tensors) : run_training(chosen, &r);
    for (size_t i = 0; i < r.parameters.n; i++) {
        result.parameters += wk_numel(r.parameters.v[i]);
    }
    wk_data_parallel_free(r.parallel);
    wk_optimizer_free(r.optimizer);
    wk_module_free(r.model);
    wk_scope_end(scope, NULL);
    free(tensors);
    return result;
}
