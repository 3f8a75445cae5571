/* The Dropout layers. */
#include <wick/dropout.h>
#include <wick/layers/dropout.h>

#include "nn/module.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_dropout_options, generator);

typedef wk_tensor *(*dropout_op)(wk_tensor *t, double p, bool training, wk_generator *generator);

typedef struct {
    dropout_op op;
    double p;
    wk_generator *generator;
} dropout;

wk_status wk_dropout_options_init(wk_dropout_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_dropout_options)WK_DROPOUT_DEFAULTS, "wk_dropout_options");
}

static wk_tensor *dropout_forward(wk_module *self, wk_tensor *x) {
    const dropout *layer = wk_module_data(self);
    return layer->op(x, layer->p, self->training, layer->generator);
}

static wk_module *dropout_new(const char *call, const char *type_name, dropout_op fresh, dropout_op in_place, double p,
                              const wk_dropout_options *options) {
    bool entered = wki_enter(call, NULL);
    wk_dropout_options o = WK_DROPOUT_DEFAULTS;
    wki_options_read(&o, options, "wk_dropout_options");
    if (!(p >= 0 && p <= 1)) {
        wki_fail(WK_ERROR_ARGUMENT, "p must be from 0 to 1, not %g", p);
    }
    dropout layer = {o.inplace ? in_place : fresh, p, o.generator};
    wk_module *self = wk_module_new(type_name, dropout_forward, &layer, sizeof layer);
    wk_module_set_extra_repr(self, "p=%s, inplace=%s", wki_repr_float(p).text, wki_repr_bool(o.inplace));
    wki_leave(entered);
    return wk_module_finish(self);
}

wk_module *wk_dropout_new(double p, const wk_dropout_options *options) {
    return dropout_new("dropout_new", "Dropout", wk_dropout, wk_dropout_, p, options);
}

wk_module *wk_dropout1d_new(double p, const wk_dropout_options *options) {
    return dropout_new("dropout1d_new", "Dropout1d", wk_dropout1d, wk_dropout1d_, p, options);
}

wk_module *wk_dropout2d_new(double p, const wk_dropout_options *options) {
    return dropout_new("dropout2d_new", "Dropout2d", wk_dropout2d, wk_dropout2d_, p, options);
}

wk_module *wk_dropout3d_new(double p, const wk_dropout_options *options) {
    return dropout_new("dropout3d_new", "Dropout3d", wk_dropout3d, wk_dropout3d_, p, options);
}
