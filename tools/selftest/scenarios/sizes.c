/* Ops in bfloat16 against the CPU, at the sizes that take a GPU's fast paths, and on more than 2^31 elements. */
#include <stdio.h>

#include "tools/selftest/scenarios.h"

enum { MAX_INPUTS = 3 };

/* Twice what rounding each element of a result once can cost. */
static const double TOLERANCE = 0x1p-7;

typedef struct {
    wk_tensor *(*apply)(wk_tensor *const *in);
    wk_ints shapes[MAX_INPUTS]; /* of the inputs that there are */
} call;

typedef struct {
    wk_tensor *tensors[1 + MAX_INPUTS]; /* the result, and the gradients */
} outcome;

static outcome evaluate(const call *c, wk_tensor *const *inputs, wk_device device) {
    wk_tensor *leaves[MAX_INPUTS] = {0};
    for (int i = 0; i < MAX_INPUTS && inputs[i]; i++) {
        leaves[i] = wk_requires_grad_(wk_detach(wk_to_device(inputs[i], device)), true);
    }
    wk_tensor *result = c->apply(leaves);
    outcome found = {{result}};
    if (result && wk_requires_grad(result)) {
        wk_backward_options options = WK_BACKWARD_DEFAULTS;
        options.upstream = WK_TENSORS(wk_detach(result));
        wk_autograd_backward(WK_TENSORS(result), WK_NO_TENSORS, &options);
    }
    for (int i = 0; i < MAX_INPUTS && leaves[i]; i++) {
        found.tensors[1 + i] = wk_grad(leaves[i]);
    }
    return found;
}

static bool agree(outcome found, outcome expected) {
    double worst = 0;
    for (int i = 0; i <= MAX_INPUTS; i++) {
        if (expected.tensors[i]) {
            double distance = scenario_distance(expected.tensors[i], found.tensors[i]);
            worst = scenario_worse(worst, distance / scenario_norm(expected.tensors[i]));
        }
    }
    printf("    the result and the gradients are within %.1e of the CPU's\n", worst);
    return worst <= TOLERANCE;
}

static bool is_like_the_cpu(wk_device device, const void *details) {
    const call *c = details;
    wk_tensor *inputs[MAX_INPUTS] = {0};
    for (int i = 0; i < MAX_INPUTS && c->shapes[i].n > 0; i++) {
        inputs[i] = wk_randn(c->shapes[i], WK_BF16, WK_CPU, NULL);
    }
    return agree(evaluate(c, inputs, device), evaluate(c, inputs, WK_CPU));
}

/* The huge input's last rows lie on both sides of element 2^31. Its ops take each row by itself, so the CPU needs only
 * those. */
enum { CHANNELS = 8, HEIGHT = 17, WIDTH = 241, COLUMNS = CHANNELS * HEIGHT * WIDTH, ROWS = 65536, LAST_ROWS = 32 };

static wk_tensor *last_rows(wk_tensor *t) {
    return t ? wk_slice(t, 0, ROWS - LAST_ROWS, ROWS, 1) : NULL;
}

static bool last_rows_are_like_the_cpu(wk_device device, const void *details) {
    const call *c = details;
    wk_tensor *inputs[MAX_INPUTS] = {wk_randn(WK_INTS(ROWS, COLUMNS), WK_BF16, device, NULL)};
    inputs[1] = c->shapes[1].n > 0 ? wk_randn(c->shapes[1], WK_BF16, WK_CPU, NULL) : NULL;
    outcome found = evaluate(c, inputs, device);
    inputs[0] = last_rows(inputs[0]);
    outcome expected = evaluate(c, inputs, WK_CPU);
    return agree((outcome){{last_rows(found.tensors[0]), last_rows(found.tensors[1])}},
                 (outcome){{expected.tensors[0], expected.tensors[1]}});
}

static bool whole_tensor_is_reduced(wk_device device, const void *details) {
    (void)details;
    const double count = (double)ROWS * COLUMNS;
    wk_tensor *x = wk_ones(WK_INTS(ROWS, COLUMNS), WK_U8, device);
    wk_fill_(wk_select(wk_flatten(x, 0, 1), 0, -3), 5);
    return wk_item(wk_sum(x)) == count + 4 && wk_item(wk_argmax(x)) == count - 3 &&
           wk_item(wk_argmax(wk_sum_dims(x, WK_INTS(0), false))) == COLUMNS - 3;
}

static wk_tensor *attend(wk_tensor *const *in, bool is_causal) {
    wk_attention_options options = WK_ATTENTION_DEFAULTS;
    options.is_causal = is_causal;
    options.enable_gqa = true;
    return wk_scaled_dot_product_attention(in[0], in[1], in[2], &options);
}

static wk_tensor *images(wk_tensor *x) {
    return wk_view(x, WK_INTS(wk_size(x, 0), CHANNELS, HEIGHT, WIDTH));
}

static wk_tensor *cross_entropy(wk_tensor *const *in) {
    wk_cross_entropy_options options = WK_CROSS_ENTROPY_DEFAULTS;
    options.reduction = WK_REDUCTION_NONE;
    return wk_cross_entropy(in[0], wk_argmax_dim(in[0], 1, false), &options);
}

#define APPLY(name, expression) \
    static wk_tensor *name(wk_tensor *const *in) { \
        return expression; \
    }
APPLY(full_attention, attend(in, false))
APPLY(causal_attention, attend(in, true))
APPLY(linear, wk_linear(in[0], in[1], in[2]))
APPLY(gelu, wk_gelu(wk_add(in[0], in[1]), WK_GELU_TANH))
APPLY(softmax, wk_log_softmax(in[0], 1))
APPLY(layer_norm, wk_layer_norm(in[0], WK_INTS(COLUMNS), in[1], NULL, 1e-5))
APPLY(sum, wk_sum_dims(in[0], WK_INTS(1), false))
APPLY(transpose, wk_contiguous(wk_transpose(images(in[0]), 1, 3)))
APPLY(convolution, wk_conv2d(images(in[0]), in[1], NULL, NULL))
APPLY(pooling, wk_max_pool2d(images(in[0]), WK_INTS(2), NULL))

#define LARGE(name, apply, ...) \
    { \
        name, is_like_the_cpu, &(const call) { \
            apply, { \
                __VA_ARGS__ \
            } \
        } \
    }
#define VAST(name, apply, ...) \
    { \
        name " of over 2^31 elements", last_rows_are_like_the_cpu, &(const call) { \
            apply, { \
                {0}, __VA_ARGS__ \
            } \
        } \
    }

const scenario size_scenarios[] = {
    LARGE("attention in a few tiles", causal_attention, {3, {2, 200, 40}}, {3, {1, 200, 40}}, {3, {1, 200, 64}}),
    LARGE("wide attention in a few tiles", full_attention, {3, {2, 70, 128}}, {3, {2, 150, 128}}, {3, {2, 150, 72}}),
    LARGE("GPT-2's attention", causal_attention, {3, {24, 1024, 64}}, {3, {24, 1024, 64}}, {3, {24, 1024, 64}}),
    LARGE("long attention in groups", causal_attention, {3, {8, 3001, 128}}, {3, {2, 3001, 128}}, {3, {2, 3001, 128}}),
    LARGE("attention in chunks", causal_attention, {3, {24, 1500, 20}}, {3, {24, 1500, 20}}, {3, {24, 1500, 20}}),
    LARGE("GPT-2's last product", linear, {2, {1024, 768}}, {2, {50257, 768}}),
    LARGE("a product of odd sizes in a few tiles", linear, {2, {1001, 1003}}, {2, {1005, 1003}}, {1, {1005}}),
    {"sum and argmax of over 2^31 elements", whole_tensor_is_reduced, NULL},
    VAST("add and gelu", gelu, {1, {COLUMNS}}),
    VAST("sums along rows", sum, {0}),
    VAST("a transposing copy", transpose, {0}),
    VAST("log_softmax", softmax, {0}),
    VAST("cross_entropy", cross_entropy, {0}),
    VAST("layer_norm", layer_norm, {1, {COLUMNS}}),
    VAST("linear", linear, {2, {16, COLUMNS}}),
    VAST("conv2d", convolution, {4, {CHANNELS, CHANNELS, 1, 3}}),
    VAST("max_pool2d", pooling, {0}),
    {0},
};
