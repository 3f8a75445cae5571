/* Training the examples' models from exact weights and batches. */
#include "tests/models/trial.h"

#include <math.h>
#include <string.h>

enum { CLASSES = 10, LEVELS = 1024 };

/* Multiples of 1 / LEVELS in [-1, 1), times a power of two. */
static wk_tensor *noise(const trial *t, wk_ints shape, int exponent) {
    wk_tensor *levels = wk_randint(-LEVELS, LEVELS, shape, t->dtype, WK_CPU, t->generator);
    return wk_to_device(wk_mul_scalar(levels, ldexp(1, exponent) / LEVELS), t->device);
}

/* Biases and gains move off 0 and 1, where a mistake in their use would not show. */
static void fill_parameters(const trial *t) {
    enum { VECTOR_EXPONENT = -3 };
    wk_strings names;
    wk_tensors parameters = wk_named_parameters(t->model, &names);
    for (size_t i = 0; i < parameters.n; i++) {
        wk_tensor *p = wk_detach(parameters.v[i]);
        int exponent = wk_dim(p) == 1 ? VECTOR_EXPONENT : -ilogb((double)wk_numel(p) / (double)wk_size(p, 0)) / 2;
        bool is_gain = wk_dim(p) == 1 && strstr(names.v[i], "weight");
        wk_copy_(p, wk_add(noise(t, wk_shape(p), exponent), wk_scalar(is_gain)));
    }
}

trial trial_begin(const char *name, trial_size size, wk_dtype dtype, wk_device device, double dropout) {
    trial t = {.generator = wk_generator_new(1), .classes = CLASSES, .dtype = dtype, .device = device};
    bool is_full = size == TRIAL_FULL;
    if (strcmp(name, "mlp") == 0) {
        t.batch_shape = WK_INTS(is_full ? 128 : 12, size == TRIAL_SMALL ? 20 : 784);
        t.model = (size == TRIAL_SMALL ? tiny_new : mlp_new)(t.batch_shape.v[1], CLASSES, dropout);
    } else if (strcmp(name, "resnet") == 0) {
        t.batch_shape = is_full ? WK_INTS(64, 1, 28, 28) : WK_INTS(4, 1, 9, 7);
        t.model = resnet_new(1, CLASSES, dropout);
    } else if (strcmp(name, "gpt") == 0) {
        gpt_config small = {.vocabulary = 37, .context = 16, .layers = 2, .width = 24, .heads = 3};
        gpt_config config = size == TRIAL_SMALL ? small : SMALL_GPT;
        config.dropout = dropout;
        t.batch_shape = is_full ? WK_INTS(16, 128) : WK_INTS(2, 13);
        t.classes = config.vocabulary;
        t.takes_tokens = true;
        t.model = gpt_skeleton_new(config);
    } else {
        wk_error_set(WK_ERROR_ARGUMENT, "there is no model '%s'", name);
    }
    wk_scope scope = wk_scope_begin();
    wk_module_to_dtype(t.model, dtype);
    wk_module_to(t.model, device);
    fill_parameters(&t);
    t.optimizer = wk_adamw_new(wk_parameters(t.model), NULL);
    wk_scope_end(scope, NULL);
    return t;
}

void trial_end(trial *t) {
    wk_optimizer_free(t->optimizer);
    wk_module_free(t->model);
    wk_generator_free(t->generator);
}

static wk_tensor *classes(const trial *t, wk_ints shape) {
    return wk_to_device(wk_randint(0, t->classes, shape, WK_I64, WK_CPU, t->generator), t->device);
}

wk_batch trial_next_batch(const trial *t) {
    wk_tensor *inputs = t->takes_tokens ? classes(t, t->batch_shape) : noise(t, t->batch_shape, 1);
    return (wk_batch){inputs, classes(t, t->takes_tokens ? t->batch_shape : WK_INTS(t->batch_shape.v[0]))};
}

wk_tensor *trial_differentiate(wk_module *model, wk_batch batch, wk_tensor **logits) {
    wk_module_zero_grad(model);
    *logits = wk_forward(model, batch.inputs);
    wk_tensor *loss = wk_cross_entropy(wk_flatten(*logits, 0, -2), wk_flatten(batch.targets, 0, -1), NULL);
    wk_backward(loss);
    return wk_detach(loss);
}

wk_tensor *trial_step(const trial *t, wk_batch batch) {
    wk_scope scope = wk_scope_begin();
    wk_tensor *logits = NULL;
    wk_tensor *loss = trial_differentiate(t->model, batch, &logits);
    wk_optimizer_clip_and_step(t->optimizer, 1, NULL);
    return wk_scope_end(scope, loss);
}
