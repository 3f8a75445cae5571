/* The convolution layers. */
#include "core/ops/convolution.h"

#include <inttypes.h>
#include <stdio.h>
#include <wick/layers/convolution.h>

#include "core/runtime/error.h"
#include "nn/module.h"
#include "nn/tensors.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_conv_module_options, generator);

enum { WEIGHT, BIAS };

typedef struct {
    const char *constructor, *type_name;
    int dims;
    bool transposed;
    wk_tensor *(*op)(wk_tensor *x, wk_tensor *weight, wk_tensor *bias, const wk_conv_options *options);
} layer_kind;

typedef struct {
    const layer_kind *kind;
    wk_conv_options options;
    wk_pad_mode padding_mode;
    wk_ints pad; /* for wk_pad, where the padding is not zeros and the op does none */
} convolution;

wk_status wk_conv_module_options_init(wk_conv_module_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_conv_module_options)WK_CONV_MODULE_DEFAULTS, "wk_conv_module_options");
}

static wk_tensor *convolution_forward(wk_module *self, wk_tensor *x) {
    const convolution *layer = wk_module_data(self);
    wk_tensor *padded = layer->padding_mode == WK_PAD_CONSTANT ? x : wk_pad(x, layer->pad, layer->padding_mode, 0);
    return layer->kind->op(padded, wki_module_tensor(self, WKI_PARAMETER, WEIGHT),
                           wki_module_tensor(self, WKI_PARAMETER, BIAS), &layer->options);
}

static wk_status check_settings(convolution *layer, int64_t in_channels, int64_t out_channels, wk_ints *kernel_size) {
    const layer_kind *kind = layer->kind;
    if (wki_resolve_conv_options(&layer->options, kind->dims, kind->transposed) ||
        wki_spread_conv_setting(kernel_size, kind->dims, 1, "kernel_size")) {
        return wk_error();
    }
    int64_t groups = layer->options.groups;
    if (in_channels < 0 || out_channels < 0 || in_channels % groups != 0 || out_channels % groups != 0) {
        return wki_fail(WK_ERROR_SHAPE,
                        "the channels, %" PRId64 " in and %" PRId64 " out, must not be negative, and must divide by "
                        "groups, which is %" PRId64,
                        in_channels, out_channels, groups);
    }
    if ((unsigned)layer->padding_mode > WK_PAD_CIRCULAR) {
        return wki_fail(WK_ERROR_ARGUMENT, "%d is not a padding mode", (int)layer->padding_mode);
    }
    if (kind->transposed && layer->padding_mode != WK_PAD_CONSTANT) {
        return wki_fail(WK_ERROR_ARGUMENT, "a transposed convolution has no padding_mode but WK_PAD_CONSTANT");
    }
    return wk_error();
}

/* ", name=(2, 2)", or nothing if the list has its usual value throughout. */
static wki_text setting_text(const char *name, const wk_ints *list, int64_t usual) {
    wki_text text = {""};
    if (list->v[0] != usual || list->v[list->n - 1] != usual) {
        snprintf(text.text, sizeof text.text, ", %s=%.64s", name, wki_repr_tuple(list->v, list->n).text);
    }
    return text;
}

static void describe(wk_module *self, int64_t in_channels, int64_t out_channels, const wk_ints *kernel_size,
                     bool bias) {
    static const char *const modes[] = {"", ", padding_mode=reflect", ", padding_mode=replicate",
                                        ", padding_mode=circular"};
    const convolution *layer = wk_module_data(self);
    const wk_conv_options *o = &layer->options;
    char groups[32] = "";
    if (o->groups != 1) {
        snprintf(groups, sizeof groups, ", groups=%" PRId64, o->groups);
    }
    wk_module_set_extra_repr(
        self, "%" PRId64 ", %" PRId64 "%s%s%s%s%s%s%s%s", in_channels, out_channels,
        setting_text("kernel_size", kernel_size, 0).text, setting_text("stride", &o->stride, 0).text,
        o->same_padding ? ", padding=same" : setting_text("padding", &o->padding, 0).text,
        setting_text("dilation", &o->dilation, 1).text, setting_text("output_padding", &o->output_padding, 0).text,
        groups, bias ? "" : ", bias=False", modes[layer->padding_mode]);
}

static void take_padding_from_op(convolution *layer, const wk_ints *kernel_size) {
    wk_conv_options *o = &layer->options;
    for (int i = kernel_size->n - 1; i >= 0; i--) {
        int64_t both_sides = o->same_padding ? (kernel_size->v[i] - 1) * o->dilation.v[i] : 2 * o->padding.v[i];
        layer->pad.v[layer->pad.n++] = both_sides / 2;
        layer->pad.v[layer->pad.n++] = both_sides - both_sides / 2;
    }
    o->padding = WK_INTS(0);
    o->same_padding = false;
}

static wk_module *convolution_new(const layer_kind *kind, const void *caller, int64_t in_channels, int64_t out_channels,
                                  wk_ints kernel_size, const wk_conv_module_options *options) {
    bool entered = wki_enter(kind->constructor, caller);
    wk_conv_module_options o = WK_CONV_MODULE_DEFAULTS;
    wki_options_read(&o, options, "wk_conv_module_options");
    wki_module_check_dtype(o.dtype);
    convolution layer = {
        kind,
        {sizeof layer.options, o.stride, o.padding, o.dilation, o.output_padding, o.same_padding, o.groups},
        o.padding_mode,
        WK_NO_DIMS};
    wk_module *self = NULL;
    if (check_settings(&layer, in_channels, out_channels, &kernel_size) == WK_OK &&
        (self = wk_module_new(kind->type_name, convolution_forward, &layer, sizeof layer)) != NULL) {
        describe(self, in_channels, out_channels, &kernel_size, o.bias);
        if (o.padding_mode != WK_PAD_CONSTANT) {
            take_padding_from_op(wk_module_data(self), &kernel_size);
        }
        wk_ints shape = {2 + kind->dims,
                         {kind->transposed ? in_channels : out_channels,
                          (kind->transposed ? out_channels : in_channels) / o.groups, kernel_size.v[0],
                          kernel_size.v[1]}};
        wki_register_linear_tensors(
            self, shape, out_channels,
            &(wk_linear_options){sizeof(wk_linear_options), o.bias, o.dtype, o.device, o.generator});
    }
    wki_leave(entered);
    return wk_module_finish(self);
}

wk_module *wk_conv1d_new(int64_t in_channels, int64_t out_channels, wk_ints kernel_size,
                         const wk_conv_module_options *options) {
    static const layer_kind kind = {"conv1d_new", "Conv1d", 1, false, wk_conv1d};
    return convolution_new(&kind, WKI_CALLER, in_channels, out_channels, kernel_size, options);
}

wk_module *wk_conv2d_new(int64_t in_channels, int64_t out_channels, wk_ints kernel_size,
                         const wk_conv_module_options *options) {
    static const layer_kind kind = {"conv2d_new", "Conv2d", 2, false, wk_conv2d};
    return convolution_new(&kind, WKI_CALLER, in_channels, out_channels, kernel_size, options);
}

wk_module *wk_conv_transpose1d_new(int64_t in_channels, int64_t out_channels, wk_ints kernel_size,
                                   const wk_conv_module_options *options) {
    static const layer_kind kind = {"conv_transpose1d_new", "ConvTranspose1d", 1, true, wk_conv_transpose1d};
    return convolution_new(&kind, WKI_CALLER, in_channels, out_channels, kernel_size, options);
}

wk_module *wk_conv_transpose2d_new(int64_t in_channels, int64_t out_channels, wk_ints kernel_size,
                                   const wk_conv_module_options *options) {
    static const layer_kind kind = {"conv_transpose2d_new", "ConvTranspose2d", 2, true, wk_conv_transpose2d};
    return convolution_new(&kind, WKI_CALLER, in_channels, out_channels, kernel_size, options);
}
