/* A model's mean loss and accuracy over a loader. */
#include <math.h>
#include <wick/wick.h>

#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "nn/module.h"
#include "train/loop/run.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_evaluate_options, user);

wk_status wk_evaluate_options_init(wk_evaluate_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_evaluate_options)WK_EVALUATE_DEFAULTS, "wk_evaluate_options");
}

wk_tensor *wki_batch_loss(wk_loss_fn loss, void *user, wk_tensor *outputs, wk_tensor *targets, const char *call) {
    if (!loss && !targets) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): the dataset has no targets, so it needs a loss of its own", call);
    }
    if (wk_error()) {
        return NULL;
    }
    wk_tensor *result = loss ? loss(outputs, targets, user) : wk_cross_entropy(outputs, targets, NULL);
    if (!result) {
        wk_error_set(WK_ERROR_USER, "%s(): the loss function returned NULL and gave no reason", call);
    } else if (wk_numel(result) != 1) {
        wk_error_set(WK_ERROR_SHAPE, "%s(): the loss must have one element, not shape %s. Take its mean.", call,
                     wki_ints_text(wk_shape(result)).text);
    }
    return wk_error() ? NULL : result;
}

typedef struct {
    int64_t samples;
    double loss, loss_weight; /* the sum of each batch's mean times its weight, and of those weights */
    double correct, classified;
} totals;

/* Whether the outputs are [N, C, ...] and the targets integers of [N, ...]. */
static bool are_classes(const wk_tensor *outputs, const wk_tensor *targets) {
    if (!targets || (wk_dtype_of(targets) != WK_I64 && wk_dtype_of(targets) != WK_U8)) {
        return false;
    }
    wk_ints scores = wk_shape(outputs);
    wk_ints classes = wk_shape(targets);
    bool fit = classes.n > 0 && scores.n == classes.n + 1;
    for (int d = 0; fit && d < classes.n; d++) {
        fit = classes.v[d] == scores.v[d == 0 ? 0 : d + 1];
    }
    return fit;
}

static void add_batch(totals *sum, wk_module *model, wk_batch batch, const wk_evaluate_options *options) {
    wk_tensor *outputs = wk_forward(model, batch.inputs);
    double loss = wk_item(wki_batch_loss(options->loss, options->user, outputs, batch.targets, "evaluate"));
    if (wk_error()) {
        return;
    }
    int64_t samples = wk_size(batch.inputs, 0);
    double weight = (double)samples;
    if (are_classes(outputs, batch.targets)) {
        double counted = wk_item(wk_sum(wk_ge(batch.targets, wk_scalar_int(0))));
        if (wk_size(outputs, 1) > 1) { /* a single output is a score, not a choice among classes */
            sum->correct += wk_item(wk_sum(wk_eq(wk_argmax_dim(outputs, 1, false), batch.targets)));
            sum->classified += counted;
        }
        if (!options->loss) { /* cross-entropy's mean leaves the ignored targets out */
            weight = counted;
        }
    }
    sum->samples += samples;
    sum->loss += weight > 0 ? loss * weight : 0;
    sum->loss_weight += weight;
}

static totals add_all_batches(wk_module *model, wk_loader *loader, const wk_evaluate_options *options) {
    totals sum = {0};
    int64_t epoch = wk_loader_epoch(loader);
    int64_t position = wk_loader_position(loader);
    bool more = !wk_loader_seek(loader, 0, 0);
    while (more) {
        wk_scope scope = wk_scope_begin();
        wk_batch batch;
        more = wk_loader_next(loader, &batch);
        if (more) {
            add_batch(&sum, model, batch, options);
        }
        wk_scope_end(scope, NULL);
    }
    wk_loader_seek(loader, epoch, position);
    return sum;
}

const wk_evaluation *wk_evaluate(wk_module *model, wk_loader *loader, const wk_evaluate_options *options) {
    wk_evaluate_options o = WK_EVALUATE_DEFAULTS;
    if (!loader) {
        wk_error_set(WK_ERROR_ARGUMENT, "evaluate(): the loader is NULL");
    }
    if (wki_module_check(model, "evaluate") || wki_options_read(&o, options, "wk_evaluate_options")) {
        return NULL;
    }
    wk_scope scope = wk_scope_begin();
    const wki_module_modes *modes = wki_module_save_modes(model);
    wk_module_eval(model);
    bool grad_enabled = wk_set_grad_enabled(false);
    totals sum = add_all_batches(model, loader, &o);
    wk_set_grad_enabled(grad_enabled);
    wki_module_restore_modes(modes);
    wk_scope_end(scope, NULL);

    wk_evaluation *result = wk_error() ? NULL : wki_scope_alloc(1, sizeof *result);
    if (result) {
        *result = (wk_evaluation){.samples = sum.samples,
                                  .loss = sum.loss_weight > 0 ? sum.loss / sum.loss_weight : NAN,
                                  .accuracy = sum.classified > 0 ? sum.correct / sum.classified : NAN};
    }
    return result;
}
