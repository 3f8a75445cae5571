/* The BatchNorm layer. */
#include "nn/batch_norm.h"

#include <inttypes.h>
#include <math.h>
#include <wick/batch_norm.h>
#include <wick/tensor.h>

#include "core/runtime/error.h"
#include "nn/module.h"
#include "nn/tensors.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_batch_norm_options, momentum);

enum { WEIGHT, BIAS };
enum { RUNNING_MEAN, RUNNING_VAR, NUM_BATCHES_TRACKED };
enum { MIN_RANK = 2, MAX_RANK = 5 }; /* BatchNorm1d's [N, C] to BatchNorm3d's [N, C, D, H, W] */

typedef struct {
    int64_t num_features;
    wk_batch_norm_options options;
    wki_batch_norm_trainer trainer; /* or NULL */
    void *user;
} batch_norm;

wk_status wk_batch_norm_options_init(wk_batch_norm_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_batch_norm_options)WK_BATCH_NORM_DEFAULTS, "wk_batch_norm_options");
}

static wk_tensor *batch_norm_forward(wk_module *self, wk_tensor *x) {
    const batch_norm *layer = wk_module_data(self);
    const wk_batch_norm_options *o = &layer->options;
    wk_ints shape = wk_shape(x);
    if (shape.n < MIN_RANK || shape.n > MAX_RANK || shape.v[1] != layer->num_features) {
        wk_error_set(WK_ERROR_SHAPE, "batch_norm(): the input must be [N, %" PRId64 ", ...], of rank %d to %d, not %s",
                     layer->num_features, MIN_RANK, MAX_RANK, wki_ints_text(shape).text);
    }
    wki_batch_norm_state s = {.weight = wki_module_tensor(self, WKI_PARAMETER, WEIGHT),
                              .bias = wki_module_tensor(self, WKI_PARAMETER, BIAS),
                              .running_mean = wki_module_tensor(self, WKI_BUFFER, RUNNING_MEAN),
                              .running_var = wki_module_tensor(self, WKI_BUFFER, RUNNING_VAR),
                              .batches = wki_module_tensor(self, WKI_BUFFER, NUM_BATCHES_TRACKED),
                              .momentum = o->momentum,
                              .eps = o->eps,
                              .cumulative = o->cumulative};
    if (!self->training && o->track_running_stats) {
        return wk_batch_norm(x, s.running_mean, s.running_var, s.weight, s.bias, false, s.momentum, s.eps);
    }
    return self->training && layer->trainer ? layer->trainer(x, &s, layer->user) : wki_batch_norm_counted(x, &s);
}

void wki_replace_batch_norm_training(wk_module *module, const char *type_name, wki_batch_norm_trainer trainer,
                                     void *user) {
    if (module->forward == batch_norm_forward) {
        batch_norm *layer = wk_module_data(module);
        layer->trainer = trainer;
        layer->user = user;
        module->type_name = type_name;
    }
    for (size_t i = 0; i < module->members[WKI_CHILD].n; i++) {
        wki_replace_batch_norm_training(module->members[WKI_CHILD].v[i].child, type_name, trainer, user);
    }
}

static void check_settings(const batch_norm *layer) {
    const wk_batch_norm_options *o = &layer->options;
    wki_module_check_dtype(o->dtype);
    if (layer->num_features < 0) {
        wki_fail(WK_ERROR_SHAPE, "the number of features, %" PRId64 ", is negative", layer->num_features);
    } else if (!isfinite(o->eps) || o->eps < 0) {
        wki_fail(WK_ERROR_ARGUMENT, "eps must be finite and not negative, not %g", o->eps);
    } else if (!(o->momentum >= 0 && o->momentum <= 1)) {
        wki_fail(WK_ERROR_ARGUMENT, "momentum must lie in [0, 1], not %g", o->momentum);
    }
}

wk_module *wk_batch_norm_new(int64_t num_features, const wk_batch_norm_options *options) {
    bool entered = wki_enter("batch_norm_new", WKI_CALLER);
    batch_norm layer = {num_features, WK_BATCH_NORM_DEFAULTS, NULL, NULL};
    wk_batch_norm_options *o = &layer.options;
    wki_options_read(o, options, "wk_batch_norm_options");
    check_settings(&layer);
    wk_module *self = wk_module_new("BatchNorm", batch_norm_forward, &layer, sizeof layer);
    wk_module_set_extra_repr(self, "%" PRId64 ", eps=%s, momentum=%s, affine=%s, bias=%s, track_running_stats=%s",
                             num_features, wki_repr_float(o->eps).text,
                             o->cumulative ? "None" : wki_repr_float(o->momentum).text, wki_repr_bool(o->affine),
                             wki_repr_bool(o->affine && o->bias), wki_repr_bool(o->track_running_stats));
    wki_register_norm_tensors(self, &(wki_norm_tensors){WK_INTS(num_features), o->affine, o->affine && o->bias,
                                                        o->track_running_stats, o->dtype, o->device});
    wki_leave(entered);
    return wk_module_finish(self);
}
