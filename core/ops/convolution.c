/* Convolution and its transpose.
 *
 * Of a convolution's x, weight and y, a kernel makes any one from the other two (core/backend/convolution.h). So there
 * is one op in three forms, and the gradient of either operand is the form that makes that operand. A transposed
 * convolution is the form that makes x. */
#include "core/ops/convolution.h"

#include <inttypes.h>

#include "core/backend/convolution.h"
#include "core/ops/op.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_conv_options, groups);

typedef enum { X, WEIGHT, Y, ROLES } role;

/* An op's inputs. */
enum { FIRST, SECOND, BIAS };
static const role operands_for[ROLES][2] = {[X] = {Y, WEIGHT}, [WEIGHT] = {X, Y}, [Y] = {X, WEIGHT}};

typedef struct {
    role result;
    int dims;                       /* spatial ones; the kernels see a 1d op as a 2d op of height 1 */
    const wk_conv_options *options; /* the caller's, until the plan has turned them into the window */
    wki_convolution_window window;
    wk_ints shape; /* of the result */
} convolution;

wk_status wk_conv_options_init(wk_conv_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_conv_options)WK_CONV_DEFAULTS, "wk_conv_options");
}

/* Settings */

wk_status wki_spread_conv_setting(wk_ints *list, int dims, int64_t least, const char *name) {
    if (list->n != 1 && list->n != dims) {
        return wki_fail(WK_ERROR_ARGUMENT, "%s must hold %s, not %d", name,
                        dims == 1 ? "one number" : "one number or two", list->n);
    }
    for (int i = 0; i < list->n; i++) {
        if (list->v[i] < least || list->v[i] > INT32_MAX) {
            return wki_fail(WK_ERROR_ARGUMENT, "%s must be from %" PRId64 " to 2^31 - 1, not %s", name, least,
                            wki_ints_text(*list).text);
        }
    }
    *list = (wk_ints){dims, {list->v[0], list->v[list->n - 1]}};
    return WK_OK;
}

wk_status wki_resolve_conv_options(wk_conv_options *o, int dims, bool transposed) {
    if (wki_spread_conv_setting(&o->stride, dims, 1, "stride") ||
        wki_spread_conv_setting(&o->padding, dims, 0, "padding") ||
        wki_spread_conv_setting(&o->dilation, dims, 1, "dilation") ||
        wki_spread_conv_setting(&o->output_padding, dims, 0, "output_padding")) {
        return wk_error();
    }
    if (o->groups < 1) {
        return wki_fail(WK_ERROR_ARGUMENT, "groups must be positive, not %" PRId64, o->groups);
    }
    if (o->same_padding && transposed) {
        return wki_fail(WK_ERROR_ARGUMENT, "a transposed convolution has no same_padding");
    }
    for (int i = 0; i < dims; i++) {
        if (o->same_padding && (o->stride.v[i] != 1 || o->padding.v[i] != 0)) {
            return wki_fail(WK_ERROR_ARGUMENT, "same_padding goes with stride 1 and padding 0, not %s and %s",
                            wki_ints_text(o->stride).text, wki_ints_text(o->padding).text);
        }
        if (o->output_padding.v[i] > 0 && !transposed) {
            return wki_fail(WK_ERROR_ARGUMENT, "only a transposed convolution has output_padding");
        }
        if (o->output_padding.v[i] >= o->stride.v[i] && o->output_padding.v[i] >= o->dilation.v[i]) {
            return wki_fail(WK_ERROR_ARGUMENT, "output_padding %s must be less than the stride %s or the dilation %s",
                            wki_ints_text(o->output_padding).text, wki_ints_text(o->stride).text,
                            wki_ints_text(o->dilation).text);
        }
    }
    return WK_OK;
}

/* Shapes */

static int channel_dim(const convolution *c, const wk_ints *shape) {
    return shape->n - c->dims - 1;
}

static wk_status check_operands(const convolution *c, wk_tensor *const *in) {
    const char *spatial = c->dims == 1 ? "L" : "H, W";
    if (wki_rank(in[FIRST]) != c->dims + 1 && wki_rank(in[FIRST]) != c->dims + 2) {
        return wki_fail(WK_ERROR_SHAPE, "the input must be [N, C, %s] or [C, %s], not %s", spatial, spatial,
                        wki_shape_text(in[FIRST]).text);
    }
    const wk_ints *weight = wki_shape(in[SECOND]);
    if (weight->n != c->dims + 2 || weight->v[2] == 0 || weight->v[weight->n - 1] == 0) {
        return wki_fail(WK_ERROR_SHAPE, "the weight must be [%s / groups, %s], with at least one tap, not %s",
                        c->result == Y ? "out, in" : "in, out", spatial, wki_ints_text(*weight).text);
    }
    if (!wki_require_floating(in[FIRST], "the input") &&
        !wki_require_dtype(in[SECOND], in[FIRST]->dtype, "the weight, like the input,")) {
        wki_require_dtype(in[BIAS], in[FIRST]->dtype, "the bias, like the input,");
    }
    return wk_error();
}

static wk_status resolve_channels(convolution *c, wk_tensor *const *in) {
    const wk_ints *weight = wki_shape(in[SECOND]);
    int64_t groups = c->window.groups;
    int64_t channels[ROLES] = {[Y] = weight->v[0]};
    if (weight->v[0] % groups != 0 || __builtin_mul_overflow(weight->v[1], groups, &channels[X])) {
        return wki_fail(WK_ERROR_SHAPE, "a weight of shape %s cannot be split into %" PRId64 " groups",
                        wki_ints_text(*weight).text, groups);
    }
    int64_t *size = &c->shape.v[channel_dim(c, &c->shape)];
    int64_t expected = channels[operands_for[c->result][FIRST]];
    if (*size != expected) {
        return wki_fail(WK_ERROR_SHAPE,
                        "the input, of shape %s, has %" PRId64 " channels, but a weight of shape %s with groups = "
                        "%" PRId64 " takes %" PRId64 "%s",
                        wki_shape_text(in[FIRST]).text, *size, wki_ints_text(*weight).text, groups, expected,
                        c->shape.n < weight->n ? ". An input of this rank is one sample, and a batch is [N, C, ...]."
                                               : "");
    }
    *size = channels[c->result];
    if (in[BIAS] && !wki_same_shape(wki_shape(in[BIAS]), &WK_INTS(*size))) {
        return wki_fail(WK_ERROR_SHAPE, "the bias has shape %s, but the result has %" PRId64 " channels",
                        wki_shape_text(in[BIAS]).text, *size);
    }
    return WK_OK;
}

/* Spatial dimension i, of the window and of the result's shape. */
static wk_status resolve_dim(convolution *c, const wk_conv_options *o, wk_tensor *const *in, int i) {
    const double limit = 0x1p60;
    int64_t *size = &c->shape.v[c->shape.n - c->dims + i];
    int64_t taps = wki_shape(in[SECOND])->v[2 + i];
    int64_t stride = o->stride.v[i];
    if ((double)taps * (double)o->dilation.v[i] > limit || (c->result == X && (double)*size * (double)stride > limit)) {
        return wki_fail(WK_ERROR_SHAPE, "the stride %s or the dilation %s makes the sizes overflow",
                        wki_ints_text(o->stride).text, wki_ints_text(o->dilation).text);
    }
    int64_t reach = (taps - 1) * o->dilation.v[i];
    int64_t padding = o->same_padding ? reach : 2 * o->padding.v[i]; /* of both sides; the far one gets an odd one */
    int axis = 2 - c->dims + i;
    c->window.stride[axis] = stride;
    c->window.padding[axis] = padding / 2;
    c->window.dilation[axis] = o->dilation.v[i];

    int64_t last =
        c->result == Y ? *size + padding - reach - 1 : (*size - 1) * stride - padding + reach + o->output_padding.v[i];
    if (last < 0) {
        return wki_fail(WK_ERROR_SHAPE,
                        "an input of shape %s is too small for a weight of shape %s with padding %s and dilation %s",
                        wki_shape_text(in[FIRST]).text, wki_shape_text(in[SECOND]).text, wki_ints_text(o->padding).text,
                        wki_ints_text(o->dilation).text);
    }
    *size = (c->result == Y ? last / stride : last) + 1;
    return WK_OK;
}

static wk_status plan_result(wki_call *call) {
    const convolution *c = call->attributes;
    wk_dtype dtype = call->inputs.v[FIRST]->dtype;
    if (c->result == WEIGHT || wki_check_shape(&c->shape)) {
        return wki_result_row_major(call, c->shape, dtype);
    }
    wki_geometry geometry = wki_row_major(&c->shape);
    int channels = channel_dim(c, &c->shape);
    for (int d = channels + 1; d < c->shape.n; d++) {
        geometry.strides[d] *= c->shape.v[channels] ? c->shape.v[channels] : 1;
    }
    geometry.strides[channels] = 1;
    return wki_result(call, &geometry, dtype);
}

static wk_status plan_public(wki_call *call) {
    convolution *c = call->attributes;
    wk_tensor *const *in = call->inputs.v;
    wk_conv_options o = WK_CONV_DEFAULTS;
    if (wki_options_read(&o, c->options, "wk_conv_options") || wki_resolve_conv_options(&o, c->dims, c->result == X) ||
        check_operands(c, in)) {
        return wk_error();
    }
    c->options = NULL;
    c->window = (wki_convolution_window){{1, 1}, {0, 0}, {1, 1}, o.groups};
    c->shape = *wki_shape(in[FIRST]);
    resolve_channels(c, in);
    for (int i = 0; i < c->dims && !wk_error(); i++) {
        resolve_dim(c, &o, in, i);
    }
    return wk_error() ? wk_error() : plan_result(call);
}

/* Running */

static wk_status run_convolution(const wki_call *call) {
    const convolution *c = call->attributes;
    const wk_tensor *tensors[ROLES];
    tensors[c->result] = call->outputs[0];
    tensors[operands_for[c->result][FIRST]] = call->inputs.v[FIRST];
    tensors[operands_for[c->result][SECOND]] = call->inputs.v[SECOND];
    wki_geometry geometries[ROLES];
    wki_array arrays[ROLES];
    for (role r = X; r < ROLES; r++) {
        geometries[r] = tensors[r]->geometry;
        if (geometries[r].shape.n == c->dims + 1) {
            wki_insert_dim(&geometries[r], 0, 1, 0);
        }
        if (c->dims == 1) {
            wki_insert_dim(&geometries[r], 2, 1, 0);
        }
        arrays[r] = wki_array_as(tensors[r], &geometries[r]);
    }
    wki_convolution_args args = {arrays[X], arrays[WEIGHT], arrays[Y], wki_array_of(call->inputs.v[BIAS]), c->window};
    const wki_convolution_kernels *kernels = call->backend->convolution;
    return (c->result == Y   ? kernels->forward
            : c->result == X ? kernels->backward_input
                             : kernels->backward_weight)(&args);
}

static wk_tensor *convolution_gradient(const wki_backward *b, size_t input);

#define CONVOLUTION(name, plan_function) \
    name, .optional = WKI_IN(BIAS), .lowers = WKI_IN(FIRST) | WKI_IN(SECOND) | WKI_IN(BIAS), .plan = (plan_function), \
          .run = run_convolution, .gradient = convolution_gradient, .saves = {WKI_IN(SECOND), WKI_IN(FIRST)}

static const wki_op backward_op = {CONVOLUTION("convolution_backward", plan_result)};

static wk_tensor *convolution_gradient(const wki_backward *b, size_t input) {
    convolution c = *(const convolution *)b->attributes;
    if (input == BIAS) {
        wk_ints others = WK_NO_DIMS;
        for (int d = 0; d < c.shape.n; d++) {
            others.v[others.n] = d;
            others.n += d != channel_dim(&c, &c.shape);
        }
        return wk_sum_dims(b->grad, others, false);
    }
    wk_tensor *known[ROLES] = {NULL};
    known[c.result] = b->grad;
    known[operands_for[c.result][1 - input]] = b->in[1 - input];
    c.result = operands_for[c.result][input];
    c.shape = *wki_input_shape(b, input);
    const role *operands = operands_for[c.result];
    return wki_run(WKI_CALL_OF(backward_op, .attributes = &c, .attributes_size = sizeof c,
                               .inputs = WK_TENSORS(known[operands[FIRST]], known[operands[SECOND]], NULL)));
}

static const wki_op conv1d_op = {CONVOLUTION("conv1d", plan_public)};
static const wki_op conv2d_op = {CONVOLUTION("conv2d", plan_public)};
static const wki_op conv_transpose1d_op = {CONVOLUTION("conv_transpose1d", plan_public)};
static const wki_op conv_transpose2d_op = {CONVOLUTION("conv_transpose2d", plan_public)};

#define MAKING(made, spatial_dims) WKI_WITH(convolution, .result = (made), .dims = (spatial_dims), .options = options)

wk_tensor *wk_conv1d(wk_tensor *x, wk_tensor *weight, wk_tensor *bias, const wk_conv_options *options) {
    return WKI_CALL(conv1d_op, MAKING(Y, 1), x, weight, bias);
}
wk_tensor *wk_conv1d_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias,
                         const wk_conv_options *options) {
    return WKI_CALL_OUT(conv1d_op, out, MAKING(Y, 1), x, weight, bias);
}
wk_tensor *wk_conv2d(wk_tensor *x, wk_tensor *weight, wk_tensor *bias, const wk_conv_options *options) {
    return WKI_CALL(conv2d_op, MAKING(Y, 2), x, weight, bias);
}
wk_tensor *wk_conv2d_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias,
                         const wk_conv_options *options) {
    return WKI_CALL_OUT(conv2d_op, out, MAKING(Y, 2), x, weight, bias);
}

wk_tensor *wk_conv_transpose1d(wk_tensor *x, wk_tensor *weight, wk_tensor *bias, const wk_conv_options *options) {
    return WKI_CALL(conv_transpose1d_op, MAKING(X, 1), x, weight, bias);
}
wk_tensor *wk_conv_transpose1d_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias,
                                   const wk_conv_options *options) {
    return WKI_CALL_OUT(conv_transpose1d_op, out, MAKING(X, 1), x, weight, bias);
}
wk_tensor *wk_conv_transpose2d(wk_tensor *x, wk_tensor *weight, wk_tensor *bias, const wk_conv_options *options) {
    return WKI_CALL(conv_transpose2d_op, MAKING(X, 2), x, weight, bias);
}
wk_tensor *wk_conv_transpose2d_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias,
                                   const wk_conv_options *options) {
    return WKI_CALL_OUT(conv_transpose2d_op, out, MAKING(X, 2), x, weight, bias);
}
