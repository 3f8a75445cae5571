/* Multi-layer perceptrons. */
#include <stdio.h>

#include "models.h"

/* Appends a layer under its number, as a Sequential would have named it. */
static void append(wk_module *model, int *count, wk_module *layer) {
    char name[16];
    snprintf(name, sizeof name, "%d", (*count)++);
    wk_add_module(model, name, layer);
}

wk_module *perceptron_new(wk_ints widths, int64_t classes, double dropout) {
    wk_module *model = wk_sequential_new(WK_NO_MODULES);
    int count = 0;
    for (int i = 1; i < widths.n; i++) {
        append(model, &count, wk_linear_new(widths.v[i - 1], widths.v[i], NULL));
        append(model, &count, wk_batch_norm_new(widths.v[i], NULL));
        append(model, &count, wk_relu_new(NULL));
    }
    if (dropout > 0) {
        wk_add_module(model, "dropout", wk_dropout_new(dropout, NULL));
    }
    append(model, &count, wk_linear_new(widths.v[widths.n - 1], classes, NULL));
    return wk_module_finish(model);
}

wk_module *mlp_new(int64_t inputs, int64_t classes, double dropout) {
    return perceptron_new(WK_INTS(inputs, 512, 256), classes, dropout);
}

wk_module *tiny_new(int64_t inputs, int64_t classes, double dropout) {
    return perceptron_new(WK_INTS(inputs, 64), classes, dropout);
}
