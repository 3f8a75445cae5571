/* Trains a small network on Fashion-MNIST, with a hand-written loop. */
#include <stdio.h>
#include <wick/wick.h>

#define DATA "/usr/share/datasets/fashion-mnist/"

static wk_loader *load(const char *images, const char *labels, bool shuffle) {
    wk_dataset *pixels = wk_dataset_reshape(wk_idx_dataset(images, labels), WK_INTS(784));
    wk_loader_options options = WK_LOADER_DEFAULTS;
    options.batch_size = 128;
    options.shuffle = shuffle;
    return wk_loader_new(wk_dataset_normalize(pixels, wk_scalar(0.286 * 255), wk_scalar(0.353 * 255)), &options);
}

int main(void) {
    wk_scope run = wk_scope_begin();
    wk_loader *train = load(DATA "train-images-idx3-ubyte.gz", DATA "train-labels-idx1-ubyte.gz", true);
    wk_loader *test = load(DATA "t10k-images-idx3-ubyte.gz", DATA "t10k-labels-idx1-ubyte.gz", false);
    wk_module *model = wk_sequential_new(WK_MODULES(wk_linear_new(784, 128, NULL), wk_batch_norm_new(128, NULL),
                                                    wk_relu_new(NULL), wk_linear_new(128, 10, NULL)));
    wk_optimizer *optimizer = wk_adamw_new(wk_parameters(model), NULL);

    while (!wk_error() && wk_loader_epoch(train) < 2) { /* the first error sticks: one check a step is enough */
        wk_scope step = wk_scope_begin();               /* owns every tensor that the step makes */
        wk_batch batch;
        if (wk_loader_next(train, &batch)) { /* false at the end of each epoch */
            wk_tensor *loss = wk_cross_entropy(wk_forward(model, batch.inputs), batch.targets, NULL);
            wk_optimizer_zero_grad(optimizer);
            wk_backward(loss);
            wk_clip_grad_norm_(wk_parameters(model), 1.0, NULL);
            wk_optimizer_step(optimizer);
        }
        wk_scope_end(step, NULL);
    }

    const wk_evaluation *result = wk_evaluate(model, test, NULL);
    if (result) {
        printf("test_accuracy=%.4f\n", result->accuracy);
    } else {
        fprintf(stderr, "%s\n", wk_error_message());
    }
    wk_optimizer_free(optimizer);
    wk_module_free(model);
    wk_loader_free(test);
    wk_loader_free(train);
    wk_scope_end(run, NULL);
    return wk_error() ? 1 : 0;
}
