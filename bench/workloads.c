/* A step is: clear the gradients, forward, mean cross-entropy, backward, clip the 2-norm to 1, AdamW. */
#include "workloads.h"

#include <stdlib.h>

#include "measure.h"
#include "models.h"

enum { CLASSES = 10 };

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

const workload workloads[] = {
    {"tiny", .make_model = tiny_new, .batch_size = 32, .inputs = 64},
    {"mlp", .make_model = mlp_new, .batch_size = 128, .inputs = 784},
    {"update-small", .tensor_count = 1000, .tensor_shape = small_shape},
    {"update-large", .tensor_count = 148, .tensor_shape = gpt2_shape},
    {0},
};

typedef struct {
    wk_module *model;
    wk_tensor *inputs, *targets;
    wk_tensors parameters, grads;
    wk_optimizer *optimizer;
} run;

/* New labels each step keep the model from learning the batch by heart, after which its gradients would vanish. */
static void draw_targets(void *user) {
    wk_random_(((run *)user)->targets, 0, CLASSES, NULL);
}

static bool training_step(void *user) {
    const run *r = user;
    wk_scope step = wk_scope_begin();
    wk_optimizer_zero_grad(r->optimizer);
    wk_backward(wk_cross_entropy(wk_forward(r->model, r->inputs), r->targets, NULL));
    wk_clip_grad_norm_(wk_parameters(r->model), 1.0, NULL);
    wk_optimizer_step(r->optimizer);
    wk_scope_end(step, NULL);
    return !wk_error();
}

static workload_result run_training(const workload *chosen, run *r, wk_device device, double seconds) {
    r->model = chosen->make_model(chosen->inputs, CLASSES);
    r->inputs = wk_randn(WK_INTS(chosen->batch_size, chosen->inputs), WK_F32, device, NULL);
    r->targets = wk_empty(WK_INTS(chosen->batch_size), WK_I64, device);
    r->parameters = wk_parameters(r->model);
    r->optimizer = wk_adamw_new(r->parameters, NULL);
    workload_result result = {.ms_per_step = bench_median_ms((bench_task){draw_targets, training_step, r}, seconds)};
    /* A weight is in three products, forward and for two gradients, but the first layer's input needs no gradient. */
    for (size_t i = 0; i < r->parameters.n; i++) {
        if (wk_dim(r->parameters.v[i]) == 2) {
            result.flops += 2 * chosen->batch_size * wk_numel(r->parameters.v[i]) * (i == 0 ? 2 : 3);
        }
    }
    return result;
}

/* Takes the norm, which the last step clipped to 1, back above it, so that every step has to scale. */
static void double_grads(void *user) {
    wk_scope scope = wk_scope_begin();
    wk_foreach_mul_(((run *)user)->grads, WK_TENSORS(wk_scalar(2)));
    wk_scope_end(scope, NULL);
}

static bool update_step(void *user) {
    const run *r = user;
    wk_scope step = wk_scope_begin();
    wk_clip_grad_norm_(r->parameters, 1.0, NULL);
    wk_optimizer_step(r->optimizer);
    wk_scope_end(step, NULL);
    return !wk_error();
}

/* `tensors` has room for the parameters and their gradients. */
static workload_result run_update(const workload *chosen, run *r, wk_tensor **tensors, wk_device device,
                                  double seconds) {
    size_t count = chosen->tensor_count;
    workload_result result = {0};
    for (size_t i = 0; i < count; i++) {
        wk_ints shape = chosen->tensor_shape(i);
        tensors[i] = wk_requires_grad_(wk_full(shape, 0.5, WK_F32, device), true);
        wk_set_grad(tensors[i], wk_detach(tensors[i]));
        tensors[count + i] = wk_uniform_(wk_grad(tensors[i]), 0, 1, NULL);
        /* The norm reads the gradient. AdamW reads it again, and reads and writes the parameter and two averages. */
        result.bytes += 8 * (int64_t)sizeof(float) * wk_numel(tensors[i]);
    }
    r->parameters = (wk_tensors){tensors, count};
    r->grads = (wk_tensors){tensors + count, count};
    r->optimizer = wk_adamw_new(r->parameters, NULL);
    result.ms_per_step = bench_median_ms((bench_task){double_grads, update_step, r}, seconds);
    return result;
}

workload_result workload_run(const workload *chosen, wk_device device, double seconds) {
    wk_tensor **tensors = calloc(2 * chosen->tensor_count + 1, sizeof *tensors);
    if (!tensors) {
        wk_error_set(WK_ERROR_MEMORY, "out of memory");
        return (workload_result){0};
    }
    wk_scope scope = wk_scope_begin();
    run r = {0};
    workload_result result = chosen->make_model ? run_training(chosen, &r, device, seconds)
                                                : run_update(chosen, &r, tensors, device, seconds);
    for (size_t i = 0; i < r.parameters.n; i++) {
        result.parameters += wk_numel(r.parameters.v[i]);
    }
    wk_optimizer_free(r.optimizer);
    wk_module_free(r.model);
    wk_scope_end(scope, NULL);
    free(tensors);
    return result;
}
