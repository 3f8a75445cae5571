/* Labelling new data. */
#include "predict.h"

#include <inttypes.h>
#include <math.h>

#include "inputs.h"

enum { BATCH_SIZE = 256 }; /* without gradients, little memory and full speed */

static void print_line(const char *label) {
    if (wk_csv_write_label(stdout, label) == WK_OK) {
        putchar('\n');
    }
}

/* Stores the classes of samples `start` to `stop`. */
static void classify(wk_module *model, wk_device device, wk_dataset *data, int64_t start, int64_t stop,
                     int64_t *classes) {
    wk_scope scope = wk_scope_begin();
    wk_tensor *best = NULL;
    wk_tensor *logits = wk_forward(model, wk_to_device(wk_dataset_batch(data, start, stop).inputs, device));
    double scores[BATCH_SIZE];
    wk_to_array(wk_max_dim(logits, 1, false, &best), scores, (size_t)(stop - start), WK_F64);
    wk_to_array(best, classes + start, (size_t)(stop - start), WK_I64);
    for (int64_t i = start; i < stop && !wk_error(); i++) {
        if (!isfinite(scores[i - start])) {
            wk_error_set(WK_ERROR_NOT_FINITE,
                         "sample %" PRId64 " gets no finite score: it holds a NaN, or values far beyond the training "
                         "data's",
                         i + 1);
        }
    }
    wk_scope_end(scope, NULL);
}

/* Nothing is printed until all is known, so that an error cannot leave a list that merely looks short. */
wk_status predict(const classify_flags *flags, const recipe *trained, wk_module *model) {
    wk_dataset *raw = trained->columns.n ? read_new_table(flags, trained) : read_new_images(flags, trained);
    wk_dataset *data = recipe_prepare(trained, raw);
    int64_t length = wk_dataset_len(data);
    int64_t *classes = scope_memory((size_t)length, sizeof *classes);
    wk_module_eval(model);
    wk_set_grad_enabled(false);
    wk_set_autocast(flags->training.precision);
    for (int64_t start = 0; classes && start < length && !wk_error(); start += BATCH_SIZE) {
        classify(model, flags->training.device, data, start, length - start < BATCH_SIZE ? length : start + BATCH_SIZE,
                 classes);
    }
    print_line(trained->label);
    for (int64_t i = 0; classes && i < length && !wk_error(); i++) {
        print_line(trained->classes.v[classes[i]]);
    }
    return wk_error();
}

wk_status predict_from_checkpoint(const classify_flags *flags) {
    recipe trained = {0};
    recipe_load(&trained, flags->training.checkpoint);
    wk_module *model = recipe_model(&trained, &flags->training);
    if (load_weights(model, flags->training.checkpoint) == WK_OK) {
        predict(flags, &trained, model);
    }
    wk_module_free(model);
    return wk_error();
}
