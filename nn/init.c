/* Initialisers. They are made of ops, so they work on any device. */
#include <math.h>
#include <wick/autograd.h>
#include <wick/elementwise.h>
#include <wick/init.h>
#include <wick/matmul.h>
#include <wick/precision.h>
#include <wick/reductions.h>
#include <wick/scope.h>
#include <wick/tensor.h>
#include <wick/views.h>

#include "core/runtime/error.h"
#include "core/tensor/dtype.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_kaiming_options, generator);

wk_status wk_kaiming_options_init(wk_kaiming_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_kaiming_options)WK_KAIMING_DEFAULTS, "wk_kaiming_options");
}

/* What surrounds each call: its name for errors, a scope, and neither recording nor autocast. */
typedef struct {
    bool entered, grad_enabled;
    wk_dtype autocast;
    wk_scope scope;
} frame;

static frame begin(const char *name, const void *caller, const wk_tensor *self) {
    frame f = {wki_enter(name, caller), wk_set_grad_enabled(false), wk_set_autocast(WK_F32), wk_scope_begin()};
    if (!self) {
        wki_fail(WK_ERROR_ARGUMENT, "the tensor is NULL");
    }
    return f;
}

static wk_tensor *end(frame f, wk_tensor *self) {
    wk_scope_end(f.scope, NULL);
    wk_set_autocast(f.autocast);
    wk_set_grad_enabled(f.grad_enabled);
    wki_leave(f.entered);
    return wk_error() ? NULL : self;
}

static wk_status require_floating(const wk_tensor *self) {
    if (!wk_error() && !wk_dtype_is_floating_point(wk_dtype_of(self))) {
        wki_fail(WK_ERROR_DTYPE, "the tensor must be floating point, not %s", wk_dtype_name(wk_dtype_of(self)));
    }
    return wk_error();
}

static wk_status require_weight(const wk_tensor *self, double gain) {
    if (!require_floating(self) && wk_dim(self) < 2) {
        wki_fail(WK_ERROR_SHAPE, "the tensor must be [out, in, ...], not %s", wki_ints_text(wk_shape(self)).text);
    }
    if (!isfinite(gain) || gain < 0) {
        wki_fail(WK_ERROR_ARGUMENT, "the gain must be finite and not negative, not %g", gain);
    }
    return wk_error();
}

static wk_tensor *constant(const char *name, const void *caller, wk_tensor *self, double value) {
    frame f = begin(name, caller, self);
    return end(f, wk_fill_(self, value));
}

wk_tensor *wk_init_constant_(wk_tensor *self, double value) {
    return constant("init_constant_", WKI_CALLER, self, value);
}

wk_tensor *wk_init_zeros_(wk_tensor *self) {
    return constant("init_zeros_", WKI_CALLER, self, 0);
}

wk_tensor *wk_init_ones_(wk_tensor *self) {
    return constant("init_ones_", WKI_CALLER, self, 1);
}

wk_tensor *wk_init_eye_(wk_tensor *self) {
    frame f = begin("init_eye_", WKI_CALLER, self);
    wk_ints shape = wk_shape(self);
    if (shape.n != 2) {
        wki_fail(WK_ERROR_SHAPE, "the tensor must be a matrix, not %s", wki_ints_text(shape).text);
    }
    return end(f, wk_copy_(self, wk_eye(shape.v[0], shape.v[1], wk_dtype_of(self), wk_device_of(self))));
}

wk_tensor *wk_init_uniform_(wk_tensor *self, double low, double high, wk_generator *generator) {
    frame f = begin("init_uniform_", WKI_CALLER, self);
    return end(f, wk_uniform_(self, low, high, generator));
}

wk_tensor *wk_init_normal_(wk_tensor *self, double mean, double std, wk_generator *generator) {
    frame f = begin("init_normal_", WKI_CALLER, self);
    return end(f, wk_normal_(self, mean, std, generator));
}

/* Scaled by the fans */

double wk_init_calculate_gain(wk_nonlinearity nonlinearity, double negative_slope) {
    const double gains[] = {[WK_NONLINEARITY_LINEAR] = 1,
                            [WK_NONLINEARITY_SIGMOID] = 1,
                            [WK_NONLINEARITY_TANH] = 5.0 / 3,
                            [WK_NONLINEARITY_RELU] = M_SQRT2,
                            [WK_NONLINEARITY_LEAKY_RELU] = sqrt(2 / (1 + negative_slope * negative_slope)),
                            [WK_NONLINEARITY_SELU] = 0.75};
    bool entered = wki_enter("init_calculate_gain", WKI_CALLER);
    if ((unsigned)nonlinearity > WK_NONLINEARITY_SELU) {
        wki_fail(WK_ERROR_ARGUMENT, "%d is not a nonlinearity", (int)nonlinearity);
    } else if (nonlinearity == WK_NONLINEARITY_LEAKY_RELU && !isfinite(negative_slope)) {
        wki_fail(WK_ERROR_ARGUMENT, "the negative slope must be finite, not %g", negative_slope);
    }
    wki_leave(entered);
    return (unsigned)nonlinearity > WK_NONLINEARITY_SELU || wk_error() ? NAN : gains[nonlinearity];
}

/* Mean 0 and deviation gain / sqrt(fan), where the fan is that share of fan_in and the rest of fan_out. */
static wk_tensor *fill_by_fan(wk_tensor *self, bool is_uniform, double gain, double in_share, wk_generator *generator) {
    if (require_weight(self, gain) || wk_numel(self) == 0) {
        return self;
    }
    double fan_in = (double)wk_numel(self) / (double)wk_size(self, 0);
    double fan_out = (double)wk_numel(self) / (double)wk_size(self, 1);
    double std = gain / sqrt(in_share * fan_in + (1 - in_share) * fan_out);
    return is_uniform ? wk_uniform_(self, -sqrt(3) * std, sqrt(3) * std, generator)
                      : wk_normal_(self, 0, std, generator);
}

wk_tensor *wk_init_xavier_uniform_(wk_tensor *self, double gain, wk_generator *generator) {
    frame f = begin("init_xavier_uniform_", WKI_CALLER, self);
    return end(f, fill_by_fan(self, true, gain, 0.5, generator));
}

wk_tensor *wk_init_xavier_normal_(wk_tensor *self, double gain, wk_generator *generator) {
    frame f = begin("init_xavier_normal_", WKI_CALLER, self);
    return end(f, fill_by_fan(self, false, gain, 0.5, generator));
}

static wk_tensor *kaiming(wk_tensor *self, bool is_uniform, const wk_kaiming_options *options) {
    wk_kaiming_options o = WK_KAIMING_DEFAULTS;
    wki_options_read(&o, options, "wk_kaiming_options");
    if ((unsigned)o.mode > WK_FAN_OUT) {
        wki_fail(WK_ERROR_ARGUMENT, "the mode must be WK_FAN_IN or WK_FAN_OUT, not %d", (int)o.mode);
    }
    double gain = wk_init_calculate_gain(o.nonlinearity, o.a);
    return fill_by_fan(self, is_uniform, gain, o.mode == WK_FAN_IN ? 1 : 0, o.generator);
}

wk_tensor *wk_init_kaiming_uniform_(wk_tensor *self, const wk_kaiming_options *options) {
    frame f = begin("init_kaiming_uniform_", WKI_CALLER, self);
    return end(f, kaiming(self, true, options));
}

wk_tensor *wk_init_kaiming_normal_(wk_tensor *self, const wk_kaiming_options *options) {
    frame f = begin("init_kaiming_normal_", WKI_CALLER, self);
    return end(f, kaiming(self, false, options));
}

/* The last step of those that work on a copy. If anything was refused, the generator goes back to `offset`. */
static wk_tensor *commit(wk_tensor *self, wk_tensor *values, wk_generator *generator, uint64_t offset) {
    if (!wk_copy_(self, values)) {
        wk_generator_set(generator, wk_generator_get_seed(generator), offset);
    }
    return self;
}

/* Orthogonal */

/* Gram and Schmidt's process on at least one row, by halves, so that nearly all its work is matrix products. */
static void orthonormalise(wk_tensor *rows) {
    wk_scope scope = wk_scope_begin();
    int64_t count = wk_size(rows, 0);
    if (count == 1) {
        wk_div_(rows, wk_norm(rows, 2));
    } else if (!wk_error()) {
        wk_tensor *done = wk_slice(rows, 0, 0, count / 2, 1);
        wk_tensor *rest = wk_slice(rows, 0, count / 2, count, 1);
        orthonormalise(done);
        wk_addmm_(rest, wk_linear(rest, done, NULL), done, 1, -1);
        orthonormalise(rest);
    }
    wk_scope_end(scope, NULL);
}

wk_tensor *wk_init_orthogonal_(wk_tensor *self, double gain, wk_generator *generator) {
    frame f = begin("init_orthogonal_", WKI_CALLER, self);
    if (require_weight(self, fabs(gain)) || wk_numel(self) == 0) {
        return end(f, self);
    }
    uint64_t offset = wk_generator_get_offset(generator);
    int64_t rows = wk_size(self, 0);
    int64_t columns = wk_numel(self) / rows;
    wk_ints wide = rows <= columns ? WK_INTS(rows, columns) : WK_INTS(columns, rows);
    wk_tensor *basis = wk_randn(wide, WK_F64, wk_device_of(self), generator);
    /* Rounding errors grow with the square of the condition number, which the first pass brings down to 1. */
    orthonormalise(basis);
    orthonormalise(basis);
    wk_mul_scalar_(basis, gain);
    basis = rows <= columns ? basis : wk_transpose(basis, 0, 1);
    return end(f, commit(self, wk_reshape(basis, wk_shape(self)), generator, offset));
}

/* Truncated normal */

/* A standard normal between `low` and `high`, where high >= |low|. */
typedef struct {
    double low, high;
    wk_generator *generator;
} interval;

/* Fills z with proposals, and returns which are accepted. Whichever of three proposals fits the interval is accepted
 * nearly half of the time or more (Robert, 1995). One with the chance exp(-cost) is tested by an exponential draw. */
static wk_tensor *propose(wk_tensor *z, interval range) {
    double peak = fmax(range.low, 0);
    wk_tensor *cost = NULL;
    if ((range.high - peak) * (range.high + peak) <= 3) {
        wk_uniform_(z, range.low, range.high, range.generator);
        cost = wk_mul_(wk_sub_scalar(z, peak), wk_add_scalar(z, peak));
    } else if (range.low > 0) {
        double rate = (range.low + hypot(range.low, 2)) / 2;
        wk_exponential_(z, rate, range.generator);
        cost = wk_sub_scalar(z, 1 / rate); /* which is rate - low */
        wk_mul_(cost, cost);
        wk_add_scalar_(z, range.low);
    } else {
        wk_normal_(z, 0, 1, range.generator);
        return wk_logical_and_(wk_ge(z, wk_scalar(range.low)), wk_le(z, wk_scalar(range.high)));
    }
    wk_tensor *passes = wk_le(cost, wk_exponential_(wk_empty_like(z), 0.5, range.generator)); /* costs are doubled */
    return wk_logical_and_(passes, wk_le(z, wk_scalar(range.high)));
}

static wk_tensor *draw_truncated(wk_tensor *z, interval range) {
    wk_tensor *pending = wk_ones(wk_shape(z), WK_BOOL, wk_device_of(z));
    wk_tensor *proposal = wk_empty_like(z);
    for (bool any_pending = true; any_pending;) {
        wk_scope round = wk_scope_begin();
        wk_tensor *accepted = propose(proposal, range);
        wk_where_out(z, pending, proposal, z);
        wk_logical_and_(pending, wk_logical_not_(accepted));
        any_pending = wk_item(wk_max(pending)) > 0;
        wk_scope_end(round, NULL);
    }
    return z;
}

wk_tensor *wk_init_trunc_normal_(wk_tensor *self, double mean, double std, double low, double high,
                                 wk_generator *generator) {
    const double farthest = 1e18; /* deviations whose square float32 holds */
    frame f = begin("init_trunc_normal_", WKI_CALLER, self);
    double sign = high - mean >= mean - low ? 1 : -1;
    interval range = {((sign > 0 ? low : high) - mean) / (sign * std), ((sign > 0 ? high : low) - mean) / (sign * std),
                      generator};
    if (!(isfinite(mean) && isfinite(std) && std > 0)) {
        wki_fail(WK_ERROR_ARGUMENT, "mean %g and std %g must be finite, and std positive", mean, std);
    } else if (!(low <= high && range.low < farthest)) {
        wki_fail(WK_ERROR_ARGUMENT, "mean %g and std %g give no value from %g to %g", mean, std, low, high);
    }
    if (require_floating(self) || wk_numel(self) == 0) {
        return end(f, self);
    }
    uint64_t offset = wk_generator_get_offset(generator);
    wk_tensor *z = wk_empty(wk_shape(self), wki_compute_dtype(wk_dtype_of(self)), wk_device_of(self));
    wk_add_scalar_(wk_mul_scalar_(draw_truncated(z, range), sign * std), mean);
    return end(f, commit(self, wk_clamp_(z, wk_scalar(low), wk_scalar(high)), generator, offset));
}
