/* The examples' models. C evaluates a list's elements in no fixed order, and each Linear draws its initial weights as
 * it is made, so those are made one statement at a time: a seed then gives the same model under any compiler. */
#include "models.h"

wk_module *mlp_new(int64_t inputs, int64_t classes) {
    wk_module *first = wk_linear_new(inputs, 512, NULL);
    wk_module *second = wk_linear_new(512, 256, NULL);
    wk_module *last = wk_linear_new(256, classes, NULL);
    return wk_sequential_new(WK_MODULES(first, wk_batch_norm_new(512, NULL), wk_relu_new(NULL), second,
                                        wk_batch_norm_new(256, NULL), wk_relu_new(NULL), last));
}

wk_module *tiny_new(int64_t inputs, int64_t classes) {
    wk_module *first = wk_linear_new(inputs, 64, NULL);
    wk_module *last = wk_linear_new(64, classes, NULL);
    return wk_sequential_new(WK_MODULES(first, wk_batch_norm_new(64, NULL), wk_relu_new(NULL), last));
}
