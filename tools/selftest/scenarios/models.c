/* Whole models train on a GPU as they do on the CPU, and to the same bits a second time. */
#include <math.h>
#include <stdio.h>

#include "models/models.h"
#include "tools/selftest/scenarios.h"

enum { CLASSES = 10, MAX_STEPS = 10, MAX_PARAMETERS = 256 };

typedef struct {
    classifier_fn classifier;
    const gpt_config *gpt;
    wk_ints batch;
    int steps;
    wk_dtype precision;
} recipe;

typedef struct {
    wk_tensor *v[MAX_PARAMETERS];
    size_t n;
} snapshot;

typedef struct {
    double losses[MAX_STEPS];
    snapshot first_gradients, last_parameters;
} history;

static snapshot copies_of(wk_tensors parameters, bool takes_gradients) {
    snapshot copies = {.n = parameters.n <= MAX_PARAMETERS ? parameters.n : 0};
    for (size_t i = 0; i < copies.n; i++) {
        copies.v[i] = wk_clone(wk_detach(takes_gradients ? wk_grad(parameters.v[i]) : parameters.v[i]));
    }
    return copies;
}

/* On one batch, so that the loss must fall. */
static history train(const recipe *r, wk_device device) {
    wk_manual_seed(1);
    int64_t classes = r->gpt ? r->gpt->vocabulary : CLASSES;
    wk_module *model = r->gpt ? gpt_new(*r->gpt) : r->classifier(r->batch.v[1], classes, 0);
    wk_tensor *inputs =
        r->gpt ? wk_randint(0, classes, r->batch, WK_I64, WK_CPU, NULL) : wk_randn(r->batch, WK_F32, WK_CPU, NULL);
    wk_tensor *targets =
        wk_randint(0, classes, WK_INTS(r->gpt ? wk_numel(inputs) : r->batch.v[0]), WK_I64, WK_CPU, NULL);
    wk_module_to(model, device);
    wk_tensors parameters = wk_parameters(model);
    wk_adam_options options = WK_ADAMW_DEFAULTS;
    options.lr = 1e-4;
    wk_optimizer *optimizer = wk_adamw_new(parameters, &options);
    history h = {0};
    for (int step = 0; step < r->steps; step++) {
        wk_scope scope = wk_scope_begin();
        wk_optimizer_zero_grad(optimizer);
        wk_dtype autocast = wk_set_autocast(r->precision);
        wk_tensor *logits = wk_forward(model, wk_prefetch(inputs, device));
        wk_tensor *loss = wk_cross_entropy(wk_flatten(logits, 0, -2), wk_to_device(targets, device), NULL);
        wk_set_autocast(autocast);
        wk_backward(loss);
        h.losses[step] = wk_item(loss);
        wk_scope_end(scope, NULL);
        h.first_gradients = step == 0 ? copies_of(parameters, true) : h.first_gradients;
        wk_optimizer_clip_and_step(optimizer, 1, NULL);
    }
    h.last_parameters = copies_of(parameters, false);
    wk_optimizer_free(optimizer);
    wk_module_free(model);
    return h;
}

/* The largest distance of a tensor from its twin, over its norm. A bias before a batch norm has a gradient that is all
 * rounding, so a hundredth of the whole list's norm is added to that. */
static double worst_of(snapshot found, snapshot expected) {
    double whole = 0, worst = found.n == expected.n && found.n > 0 ? 0 : NAN;
    for (size_t i = 0; i < expected.n; i++) {
        whole = hypot(whole, scenario_norm(expected.v[i]));
    }
    for (size_t i = 0; i < found.n && i < expected.n; i++) {
        double size = scenario_norm(expected.v[i]) + whole / 100;
        worst = scenario_worse(worst, scenario_distance(found.v[i], expected.v[i]) / size);
    }
    return worst;
}

static bool trains_as_on_the_cpu(wk_device device, const void *details) {
    const recipe *r = details;
    history cpu = train(r, WK_CPU), gpu = train(r, device), again = train(r, device);
    double gradients = worst_of(gpu.first_gradients, cpu.first_gradients), losses = 0;
    bool repeats = worst_of(again.last_parameters, gpu.last_parameters) == 0;
    for (int step = 0; step < r->steps; step++) {
        losses = scenario_worse(losses, fabs(gpu.losses[step] - cpu.losses[step]) / cpu.losses[0]);
        repeats = repeats && again.losses[step] == gpu.losses[step];
    }
    printf("    the loss goes from %.4f to %.4f, within %.1e of the CPU's; gradients are within %.1e; a rerun %s\n",
           gpu.losses[0], gpu.losses[r->steps - 1], losses, gradients, repeats ? "has the same bits" : "DIFFERS");
    /* A ReLU whose input rounds to the other side of 0 passes its whole gradient or none, so a classifier's gradients
     * differ by about the root of the precision. */
    double precision = r->precision == WK_BF16 ? 0x1p-7 : 0x1p-18;
    return repeats && gpu.losses[r->steps - 1] < gpu.losses[0] && losses <= sqrt(precision) / 8 &&
           gradients <= 4 * (r->gpt ? precision : sqrt(precision));
}

/* clang-format off */
#define IN_BOTH_PRECISIONS(name, ...) \
    {name " in float32", trains_as_on_the_cpu, &(const recipe){__VA_ARGS__, .precision = WK_F32}}, \
    {name " in bfloat16", trains_as_on_the_cpu, &(const recipe){__VA_ARGS__, .precision = WK_BF16}}
/* clang-format on */

const scenario model_scenarios[] = {
    IN_BOTH_PRECISIONS("mlp", .classifier = mlp_new, .batch = {2, {128, 784}}, .steps = MAX_STEPS),
    IN_BOTH_PRECISIONS("resnet", .classifier = resnet_new, .batch = {4, {64, 1, 28, 28}}, .steps = MAX_STEPS),
    IN_BOTH_PRECISIONS("gpt", .gpt = &SMALL_GPT, .batch = {2, {16, 128}}, .steps = MAX_STEPS),
    IN_BOTH_PRECISIONS("ResNet-18", .classifier = resnet18_new, .batch = {4, {8, 3, 224, 224}}, .steps = 2),
    IN_BOTH_PRECISIONS("GPT-2 124M", .gpt = &GPT2_124M, .batch = {2, {1, 1024}}, .steps = 2),
    {0},
};
