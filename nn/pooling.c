/* The pooling layers. */
#include <inttypes.h>
#include <stdio.h>
#include <wick/layers/pooling.h>

#include "core/ops/pooling.h"
#include "nn/module.h"

static wk_tensor *pool_forward(wk_module *self, wk_tensor *x) {
    return wki_pool_with(wk_module_data(self), x, NULL, WKI_CALLER);
}

static wk_status pool_forward_with_indices(wk_module *self, wk_tensors inputs, wk_tensor **outputs) {
    if (inputs.n != 1) {
        return wk_error_set(WK_ERROR_ARGUMENT, "forward(): %s takes one input, not %zu", self->type_name, inputs.n);
    }
    outputs[0] = wki_pool_with(wk_module_data(self), inputs.v[0], &outputs[1], WKI_CALLER);
    return wk_error();
}

/* A setting as Python prints it: 3, (3, 2) or (None, 2). */
static wki_text repr_of(const wk_ints *list) {
    char words[2][24] = {"None", "None"};
    for (int d = 0; d < list->n; d++) {
        if (list->v[d] >= 0) {
            snprintf(words[d], sizeof words[d], "%" PRId64, list->v[d]);
        }
    }
    wki_text repr;
    if (list->n == 1) {
        snprintf(repr.text, sizeof repr.text, "%s", words[0]);
    } else {
        snprintf(repr.text, sizeof repr.text, "(%s, %s)", words[0], words[1]);
    }
    return repr;
}

static void describe(wk_module *self, const wki_pool_settings *s) {
    if (s->is_adaptive) {
        wk_module_set_extra_repr(self, "output_size=%s", repr_of(&s->size).text);
    } else if (s->is_max) {
        wk_module_set_extra_repr(self, "kernel_size=%s, stride=%s, padding=%s, dilation=%s, ceil_mode=%s",
                                 repr_of(&s->size).text, repr_of(&s->stride).text, repr_of(&s->padding).text,
                                 repr_of(&s->dilation).text, wki_repr_bool(s->ceil_mode));
    } else {
        wk_module_set_extra_repr(self,
                                 s->dims == 1 ? "kernel_size=(%s,), stride=(%s,), padding=(%s,)"
                                              : "kernel_size=%s, stride=%s, padding=%s",
                                 repr_of(&s->size).text, repr_of(&s->stride).text, repr_of(&s->padding).text);
    }
}

/* Ends the call that wki_enter began. */
static wk_module *pool_new(bool entered, const char *type_name, wki_pool_settings s) {
    wk_module *self = s.return_indices ? wk_module_new_many(type_name, pool_forward_with_indices, 2, &s, sizeof s)
                                       : wk_module_new(type_name, pool_forward, &s, sizeof s);
    if (!wk_error()) {
        describe(self, &s);
    }
    wki_leave(entered);
    return wk_module_finish(self);
}

wk_module *wk_max_pool1d_new(wk_ints kernel_size, const wk_max_pool_options *options) {
    bool entered = wki_enter("max_pool1d_new", WKI_CALLER);
    return pool_new(entered, "MaxPool1d", wki_max_pool_settings(1, kernel_size, options));
}

wk_module *wk_max_pool2d_new(wk_ints kernel_size, const wk_max_pool_options *options) {
    bool entered = wki_enter("max_pool2d_new", WKI_CALLER);
    return pool_new(entered, "MaxPool2d", wki_max_pool_settings(2, kernel_size, options));
}

wk_module *wk_avg_pool1d_new(wk_ints kernel_size, const wk_avg_pool_options *options) {
    bool entered = wki_enter("avg_pool1d_new", WKI_CALLER);
    return pool_new(entered, "AvgPool1d", wki_avg_pool_settings(1, kernel_size, options));
}

wk_module *wk_avg_pool2d_new(wk_ints kernel_size, const wk_avg_pool_options *options) {
    bool entered = wki_enter("avg_pool2d_new", WKI_CALLER);
    return pool_new(entered, "AvgPool2d", wki_avg_pool_settings(2, kernel_size, options));
}

wk_module *wk_adaptive_avg_pool1d_new(wk_ints output_size) {
    bool entered = wki_enter("adaptive_avg_pool1d_new", WKI_CALLER);
    return pool_new(entered, "AdaptiveAvgPool1d", wki_adaptive_pool_settings(1, output_size, false));
}

wk_module *wk_adaptive_avg_pool2d_new(wk_ints output_size) {
    bool entered = wki_enter("adaptive_avg_pool2d_new", WKI_CALLER);
    return pool_new(entered, "AdaptiveAvgPool2d", wki_adaptive_pool_settings(2, output_size, false));
}

static wki_pool_settings adaptive_max(int dims, wk_ints output_size, bool return_indices) {
    wki_pool_settings settings = wki_adaptive_pool_settings(dims, output_size, true);
    settings.return_indices = return_indices;
    return settings;
}

wk_module *wk_adaptive_max_pool1d_new(wk_ints output_size, bool return_indices) {
    bool entered = wki_enter("adaptive_max_pool1d_new", WKI_CALLER);
    return pool_new(entered, "AdaptiveMaxPool1d", adaptive_max(1, output_size, return_indices));
}

wk_module *wk_adaptive_max_pool2d_new(wk_ints output_size, bool return_indices) {
    bool entered = wki_enter("adaptive_max_pool2d_new", WKI_CALLER);
    return pool_new(entered, "AdaptiveMaxPool2d", adaptive_max(2, output_size, return_indices));
}
