/* The LayerNorm, RMSNorm, GroupNorm and InstanceNorm layers. */
#include <inttypes.h>
#include <math.h>
#include <wick/layers/normalization.h>
#include <wick/tensor.h>
#include <wick/views.h>

#include "core/tensor/geometry.h"
#include "nn/module.h"
#include "nn/tensors.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_layer_norm_options, eps);
WKI_ASSERT_NO_TAIL_PADDING(wk_rms_norm_options, eps);
WKI_ASSERT_NO_TAIL_PADDING(wk_group_norm_options, eps);
WKI_ASSERT_NO_TAIL_PADDING(wk_instance_norm_options, momentum);

enum { WEIGHT, BIAS };
enum { RUNNING_MEAN, RUNNING_VAR };

/* The settings of all four. */
typedef struct {
    wk_ints shape; /* of the parameters */
    bool has_weight, has_bias, is_tracking;
    wk_dtype dtype;
    wk_device device;
    double eps, momentum;
    int64_t groups;
    int spatial_dims;
} norm_layer;

wk_status wk_layer_norm_options_init(wk_layer_norm_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_layer_norm_options)WK_LAYER_NORM_DEFAULTS, "wk_layer_norm_options");
}

wk_status wk_rms_norm_options_init(wk_rms_norm_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_rms_norm_options)WK_RMS_NORM_DEFAULTS, "wk_rms_norm_options");
}

wk_status wk_group_norm_options_init(wk_group_norm_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_group_norm_options)WK_GROUP_NORM_DEFAULTS, "wk_group_norm_options");
}

wk_status wk_instance_norm_options_init(wk_instance_norm_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_instance_norm_options)WK_INSTANCE_NORM_DEFAULTS,
                            "wk_instance_norm_options");
}

static wk_tensor *parameter(const wk_module *self, size_t index) {
    return wki_module_tensor(self, WKI_PARAMETER, index);
}

static wk_tensor *layer_norm_forward(wk_module *self, wk_tensor *x) {
    const norm_layer *layer = wk_module_data(self);
    return wk_layer_norm(x, layer->shape, parameter(self, WEIGHT), parameter(self, BIAS), layer->eps);
}

static wk_tensor *rms_norm_forward(wk_module *self, wk_tensor *x) {
    const norm_layer *layer = wk_module_data(self);
    return wk_rms_norm(x, layer->shape, parameter(self, WEIGHT), layer->eps);
}

static wk_tensor *group_norm_forward(wk_module *self, wk_tensor *x) {
    const norm_layer *layer = wk_module_data(self);
    return wk_group_norm(x, layer->groups, parameter(self, WEIGHT), parameter(self, BIAS), layer->eps);
}

static wk_tensor *instance_norm_forward(wk_module *self, wk_tensor *x) {
    const norm_layer *layer = wk_module_data(self);
    int batch_dims = wk_dim(x) - layer->spatial_dims - 1;
    if (batch_dims != 0 && batch_dims != 1) {
        wk_error_set(
            WK_ERROR_SHAPE, "instance_norm(): the input of %s must have rank %d, or %d without N, not shape %s",
            self->type_name, layer->spatial_dims + 2, layer->spatial_dims + 1, wki_ints_text(wk_shape(x)).text);
        return NULL;
    }
    wk_tensor *y =
        wk_instance_norm(batch_dims ? x : wk_unsqueeze(x, 0), wki_module_tensor(self, WKI_BUFFER, RUNNING_MEAN),
                         wki_module_tensor(self, WKI_BUFFER, RUNNING_VAR), parameter(self, WEIGHT),
                         parameter(self, BIAS), self->training || !layer->is_tracking, layer->momentum, layer->eps);
    return batch_dims ? y : wk_squeeze(y, 0);
}

static void check_settings(const norm_layer *layer, bool takes_machine_eps) {
    if (wki_module_check_dtype(layer->dtype) || wki_check_shape(&layer->shape)) {
        return;
    }
    if (layer->shape.n == 0) {
        wki_fail(WK_ERROR_SHAPE, "normalized_shape is empty");
    } else if (!(isfinite(layer->eps) && layer->eps >= 0) && !(takes_machine_eps && layer->eps == WK_MACHINE_EPS)) {
        wki_fail(WK_ERROR_ARGUMENT, "eps must be finite and not negative, not %g", layer->eps);
    } else if (!(layer->momentum >= 0 && layer->momentum <= 1)) {
        wki_fail(WK_ERROR_ARGUMENT, "momentum must lie in [0, 1], not %g", layer->momentum);
    }
}

/* The module with its tensors, still to be described and finished; NULL if the settings are refused. */
static wk_module *norm_new(const char *type_name, wk_forward_fn forward, const norm_layer *layer) {
    check_settings(layer, forward == rms_norm_forward);
    if (wk_error()) {
        return NULL;
    }
    wk_module *self = wk_module_new(type_name, forward, layer, sizeof *layer);
    wki_register_norm_tensors(self, &(wki_norm_tensors){layer->shape, layer->has_weight, layer->has_bias,
                                                        layer->is_tracking, layer->dtype, layer->device});
    return self;
}

wk_module *wk_layer_norm_new(wk_ints normalized_shape, const wk_layer_norm_options *options) {
    bool entered = wki_enter("layer_norm_new", WKI_CALLER);
    wk_layer_norm_options o = WK_LAYER_NORM_DEFAULTS;
    wki_options_read(&o, options, "wk_layer_norm_options");
    norm_layer layer = {normalized_shape, o.elementwise_affine, o.elementwise_affine && o.bias,
                        .dtype = o.dtype, .device = o.device,   .eps = o.eps};
    wk_module *self = norm_new("LayerNorm", layer_norm_forward, &layer);
    if (self) {
        wk_module_set_extra_repr(self, "%s, eps=%s, elementwise_affine=%s, bias=%s",
                                 wki_repr_tuple(layer.shape.v, layer.shape.n).text, wki_repr_float(o.eps).text,
                                 wki_repr_bool(layer.has_weight), wki_repr_bool(layer.has_bias));
    }
    wki_leave(entered);
    return wk_module_finish(self);
}

wk_module *wk_rms_norm_new(wk_ints normalized_shape, const wk_rms_norm_options *options) {
    bool entered = wki_enter("rms_norm_new", WKI_CALLER);
    wk_rms_norm_options o = WK_RMS_NORM_DEFAULTS;
    wki_options_read(&o, options, "wk_rms_norm_options");
    norm_layer layer = {normalized_shape, o.elementwise_affine, .dtype = o.dtype, .device = o.device, .eps = o.eps};
    wk_module *self = norm_new("RMSNorm", rms_norm_forward, &layer);
    if (self) {
        wki_text eps = o.eps == WK_MACHINE_EPS ? (wki_text){"None"} : wki_repr_float(o.eps);
        wk_module_set_extra_repr(self, "%s, eps=%s, elementwise_affine=%s",
                                 wki_repr_tuple(layer.shape.v, layer.shape.n).text, eps.text,
                                 wki_repr_bool(layer.has_weight));
    }
    wki_leave(entered);
    return wk_module_finish(self);
}

wk_module *wk_group_norm_new(int64_t num_groups, int64_t num_channels, const wk_group_norm_options *options) {
    bool entered = wki_enter("group_norm_new", WKI_CALLER);
    wk_group_norm_options o = WK_GROUP_NORM_DEFAULTS;
    wki_options_read(&o, options, "wk_group_norm_options");
    if (num_groups < 1 || num_channels % num_groups != 0) {
        wki_fail(WK_ERROR_SHAPE, "%" PRId64 " channels do not fall into %" PRId64 " equal groups", num_channels,
                 num_groups);
    }
    norm_layer layer = {WK_INTS(num_channels), o.affine,     o.affine && o.bias,  .dtype = o.dtype,
                        .device = o.device,    .eps = o.eps, .groups = num_groups};
    wk_module *self = norm_new("GroupNorm", group_norm_forward, &layer);
    if (self) {
        wk_module_set_extra_repr(self, "%" PRId64 ", %" PRId64 ", eps=%s, affine=%s, bias=%s", num_groups, num_channels,
                                 wki_repr_float(o.eps).text, wki_repr_bool(layer.has_weight),
                                 wki_repr_bool(layer.has_bias));
    }
    wki_leave(entered);
    return wk_module_finish(self);
}

static wk_module *instance_norm_new(int spatial_dims, int64_t num_features, const wk_instance_norm_options *options,
                                    const void *caller) {
    static const char *const calls[] = {"instance_norm1d_new", "instance_norm2d_new", "instance_norm3d_new"};
    static const char *const types[] = {"InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"};
    bool entered = wki_enter(calls[spatial_dims - 1], caller);
    wk_instance_norm_options o = WK_INSTANCE_NORM_DEFAULTS;
    wki_options_read(&o, options, "wk_instance_norm_options");
    norm_layer layer = {WK_INTS(num_features),
                        o.affine,
                        o.affine && o.bias,
                        o.track_running_stats,
                        o.dtype,
                        o.device,
                        o.eps,
                        o.momentum,
                        .spatial_dims = spatial_dims};
    wk_module *self = norm_new(types[spatial_dims - 1], instance_norm_forward, &layer);
    if (self) {
        wk_module_set_extra_repr(self, "%" PRId64 ", eps=%s, momentum=%s, affine=%s, bias=%s, track_running_stats=%s",
                                 num_features, wki_repr_float(o.eps).text, wki_repr_float(o.momentum).text,
                                 wki_repr_bool(layer.has_weight), wki_repr_bool(layer.has_bias),
                                 wki_repr_bool(layer.is_tracking));
    }
    wki_leave(entered);
    return wk_module_finish(self);
}

wk_module *wk_instance_norm1d_new(int64_t num_features, const wk_instance_norm_options *options) {
    return instance_norm_new(1, num_features, options, WKI_CALLER);
}

wk_module *wk_instance_norm2d_new(int64_t num_features, const wk_instance_norm_options *options) {
    return instance_norm_new(2, num_features, options, WKI_CALLER);
}

wk_module *wk_instance_norm3d_new(int64_t num_features, const wk_instance_norm_options *options) {
    return instance_norm_new(3, num_features, options, WKI_CALLER);
}
