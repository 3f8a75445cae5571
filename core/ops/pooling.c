/* Max, average and adaptive pooling, all as windows over rows and columns. */
#include "core/ops/pooling.h"

#include <inttypes.h>

#include "core/autograd/node.h"
#include "core/backend/pooling.h"
#include "core/ops/staging.h"
#include "core/runtime/site.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_max_pool_options, dilation);
WKI_ASSERT_NO_TAIL_PADDING(wk_avg_pool_options, divisor_override);

enum { VALUES, INDICES };

/* Settings */

wk_status wk_max_pool_options_init(wk_max_pool_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_max_pool_options)WK_MAX_POOL_DEFAULTS, "wk_max_pool_options");
}

wk_status wk_avg_pool_options_init(wk_avg_pool_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_avg_pool_options)WK_AVG_POOL_DEFAULTS, "wk_avg_pool_options");
}

static int64_t entry(const wk_ints *list, int dim) {
    return list->v[list->n == 1 ? 0 : dim];
}

static wk_status check_list(const wk_ints *list, int dims, const char *name, int64_t least, int64_t most) {
    if (list->n != 1 && list->n != dims) {
        return wki_fail(WK_ERROR_ARGUMENT, "%s must hold %s, not %d", name,
                        dims == 1 ? "one number" : "one or two numbers", list->n);
    }
    for (int d = 0; d < list->n; d++) {
        if (list->v[d] < least || list->v[d] > most) {
            return wki_fail(WK_ERROR_ARGUMENT, "%s must be from %" PRId64 " to %" PRId64 ", not %s", name, least, most,
                            wki_ints_text(*list).text);
        }
    }
    return WK_OK;
}

/* The bound on each number keeps their products from overflowing. */
static wki_pool_settings checked(wki_pool_settings s) {
    s.stride = s.stride.n == 0 ? s.size : s.stride;
    if (check_list(&s.size, s.dims, "kernel_size", 1, INT32_MAX) ||
        check_list(&s.stride, s.dims, "stride", 1, INT32_MAX) ||
        check_list(&s.padding, s.dims, "padding", 0, INT32_MAX) ||
        check_list(&s.dilation, s.dims, "dilation", 1, INT32_MAX)) {
        return s;
    }
    for (int d = 0; d < s.dims; d++) {
        if (entry(&s.padding, d) > entry(&s.size, d) / 2) {
            wki_fail(WK_ERROR_ARGUMENT, "padding %s is more than half of kernel_size %s", wki_ints_text(s.padding).text,
                     wki_ints_text(s.size).text);
        }
    }
    return s;
}

wki_pool_settings wki_max_pool_settings(int dims, wk_ints kernel_size, const wk_max_pool_options *options) {
    wk_max_pool_options o = WK_MAX_POOL_DEFAULTS;
    wki_options_read(&o, options, "wk_max_pool_options");
    return checked((wki_pool_settings){.dims = dims,
                                       .is_max = true,
                                       .return_indices = o.return_indices,
                                       .ceil_mode = o.ceil_mode,
                                       .size = kernel_size,
                                       .stride = o.stride,
                                       .padding = o.padding,
                                       .dilation = o.dilation});
}

wki_pool_settings wki_avg_pool_settings(int dims, wk_ints kernel_size, const wk_avg_pool_options *options) {
    wk_avg_pool_options o = WK_AVG_POOL_DEFAULTS;
    wki_options_read(&o, options, "wk_avg_pool_options");
    return checked((wki_pool_settings){.dims = dims,
                                       .ceil_mode = o.ceil_mode,
                                       .count_include_pad = o.count_include_pad,
                                       .size = kernel_size,
                                       .stride = o.stride,
                                       .padding = o.padding,
                                       .dilation = WK_INTS(1),
                                       .divisor_override = o.divisor_override});
}

wki_pool_settings wki_adaptive_pool_settings(int dims, wk_ints output_size, bool is_max) {
    check_list(&output_size, dims, "output_size", -1, INT64_MAX);
    return (wki_pool_settings){.dims = dims, .is_max = is_max, .is_adaptive = true, .size = output_size};
}

/* Windows */

static wk_status place_adaptive_windows(wki_pool_axis *axis, int64_t out) {
    axis->out = out < 0 ? axis->in : out;
    if (axis->out == 0 || axis->in % axis->out == 0) {
        axis->kernel = axis->stride = axis->out ? axis->in / axis->out : 1;
        return WK_OK;
    }
    axis->is_adaptive = true;
    axis->kernel = axis->in / axis->out + 2; /* no window is longer */
    if (axis->out > INT64_MAX / axis->in) {
        return wki_fail(WK_ERROR_SHAPE, "sizes %" PRId64 " and %" PRId64 " are too large", axis->in, axis->out);
    }
    return WK_OK;
}

static wk_status place_windows(wki_pool_axis *axis, const wki_pool_settings *s, int dim, const wk_tensor *x) {
    axis->in = wki_shape(x)->v[wki_rank(x) - s->dims + dim];
    if (axis->in == 0) {
        return wki_fail(WK_ERROR_SHAPE, "an input of shape %s has nothing to pool", wki_shape_text(x).text);
    }
    if (s->is_adaptive) {
        return place_adaptive_windows(axis, entry(&s->size, dim));
    }
    axis->kernel = entry(&s->size, dim);
    axis->stride = entry(&s->stride, dim);
    axis->padding = entry(&s->padding, dim);
    axis->dilation = entry(&s->dilation, dim);
    int64_t span = (axis->kernel - 1) * axis->dilation + 1;
    int64_t travel = axis->in + 2 * axis->padding - span + (s->ceil_mode ? axis->stride - 1 : 0);
    if (travel < 0) {
        return wki_fail(WK_ERROR_SHAPE,
                        "a window that spans %" PRId64 " does not fit an input of shape %s padded by %s", span,
                        wki_shape_text(x).text, wki_ints_text(s->padding).text);
    }
    axis->out = travel / axis->stride + 1;
    axis->out -= (axis->out - 1) * axis->stride >= axis->in + axis->padding;
    /* Only a window that starts in the padding can step over the whole input. */
    for (int64_t i = 0; axis->dilation > axis->in && i < axis->out && i * axis->stride < axis->padding; i++) {
        if (wki_pool_window_at(axis, i).count < 1) {
            return wki_fail(WK_ERROR_SHAPE, "with dilation %s, a window steps over all of an input of shape %s",
                            wki_ints_text(s->dilation).text, wki_shape_text(x).text);
        }
    }
    return WK_OK;
}

/* The most that the positions of one window differ by. */
static int64_t reach_of(const wki_pool_axis *axis) {
    int64_t reach = (axis->kernel - 1) * axis->dilation;
    return reach < axis->in ? reach : axis->in - 1;
}

/* Running */

typedef struct {
    wki_pool_settings settings;
    /* The plan fills in the rest. */
    wki_pool pool;
    wki_geometry in, out;
} pool_attributes;

static wk_status plan_pool(wki_call *call) {
    pool_attributes *a = call->attributes;
    const wki_pool_settings *s = &a->settings;
    const wk_tensor *x = call->inputs.v[0];
    int channel_dim = wki_rank(x) - s->dims - 1;
    if (channel_dim != 0 && channel_dim != 1) {
        return wki_fail(WK_ERROR_SHAPE, "the input must be %s, or that without N, not %s",
                        s->dims == 1 ? "[N, C, L]" : "[N, C, H, W]", wki_shape_text(x).text);
    }
    if (x->dtype == WK_BOOL) {
        return wki_fail(WK_ERROR_DTYPE, "the input must hold numbers, not bool");
    }
    wki_pool *p = &a->pool;
    const wki_pool_axis single = {.in = 1, .out = 1, .kernel = 1, .stride = 1, .dilation = 1};
    *p = (wki_pool){1, 1, single, single, s->is_max, s->count_include_pad, s->divisor_override};
    wk_ints shape = *wki_shape(x);
    for (int d = 0; d < s->dims; d++) {
        wki_pool_axis *axis = d == s->dims - 1 ? &p->columns : &p->rows;
        if (place_windows(axis, s, d, x)) {
            return wk_error();
        }
        shape.v[channel_dim + 1 + d] = axis->out;
    }
    if (s->is_max && reach_of(&p->rows) * p->columns.in + reach_of(&p->columns) > INT32_MAX) {
        return wki_fail(WK_ERROR_SHAPE, "a window spans 2^31 or more positions of an input of shape %s",
                        wki_shape_text(x).text);
    }
    if (wki_check_shape(&shape)) {
        return wk_error();
    }
    bool channels_last = wki_has_channels_last(x, channel_dim);
    *(channels_last ? &p->inner : &p->outer) = shape.v[channel_dim];
    p->outer *= channel_dim ? shape.v[0] : 1;
    a->in = wki_channel_layout(wki_shape(x), channel_dim, channels_last);
    a->out = wki_channel_layout(&shape, channel_dim, channels_last);
    if (!wki_result(call, &a->out, x->dtype) && s->is_max && (s->return_indices || call->recording)) {
        wki_result(call, &a->out, WK_I64);
    }
    return wk_error();
}

static bool is_whole(const wki_pool_axis *axis) {
    return axis->out == 1 && wki_pool_window_at(axis, 0).count == axis->in;
}

/* An average of whole planes is a reduction, which can share one window among threads. That pays for large ones. */
enum { LARGE_PLANE = 1024 };

static wk_status average_planes(const wki_backend *backend, wki_pool_args *args) {
    const wki_pool *p = &args->pool;
    int64_t points = p->rows.in * p->columns.in;
    const int64_t in_sizes[] = {p->outer, points, p->inner}, in_strides[] = {points * p->inner, p->inner, 1};
    const int64_t out_sizes[] = {p->outer, 1, p->inner}, out_strides[] = {p->inner, p->inner, 1};
    wki_array in = args->in, out = args->out;
    in.rank = out.rank = 3;
    in.sizes = in_sizes;
    in.strides = in_strides;
    out.sizes = out_sizes;
    out.strides = out_strides;
    int64_t divisor = wki_pool_divisor(p, wki_pool_window_at(&p->rows, 0), wki_pool_window_at(&p->columns, 0));
    return backend->reduce(WKI_REDUCE_SUM, &out, &in, 1U << 1, (double)divisor);
}

static wk_status run_pool(const wki_call *call) {
    const pool_attributes *a = call->attributes;
    wk_tensor *x = call->inputs.v[0];
    if (wki_numel(&a->out.shape) == 0) {
        return WK_OK;
    }
    wk_dtype dtype = wki_is_floating(x) ? x->dtype : WK_F64;
    wk_tensor *y = wki_stage_output(call->outputs[VALUES], &a->out, dtype);
    wki_pool_args args = {a->pool, wki_array_of(wki_stage_input(x, &a->in, dtype)), wki_array_of(y),
                          wki_array_of(call->output_count > INDICES ? call->outputs[INDICES] : NULL)};
    if (wk_error()) {
        return wk_error();
    }
    if (!a->pool.is_max && is_whole(&a->pool.rows) && is_whole(&a->pool.columns) &&
        a->pool.rows.in * a->pool.columns.in >= LARGE_PLANE) {
        average_planes(call->backend, &args);
    } else {
        call->backend->pooling->forward(&args);
    }
    return wki_unstage(call->outputs[VALUES], y);
}

/* Gradients. An average pool is linear, so it and its transpose are each other's. */

static wk_status plan_transpose(wki_call *call) {
    return wki_result(call, &((const pool_attributes *)call->attributes)->in, call->inputs.v[VALUES]->dtype);
}

static wk_status run_transpose(const wki_call *call) {
    const pool_attributes *a = call->attributes;
    wk_tensor *grad = call->inputs.v[VALUES];
    wk_tensor *result = call->outputs[0];
    if (wki_numel(&a->out.shape) == 0) {
        return wki_fill_elements(result, 0) ? WK_OK : wk_error();
    }
    wki_pool_args args = {a->pool, wki_array_of(result), wki_array_of(wki_stage_input(grad, &a->out, grad->dtype)),
                          wki_array_of(wki_stage_input(call->inputs.v[INDICES], &a->out, WK_I64))};
    return wk_error() ? wk_error() : call->backend->pooling->backward(&args);
}

/* A max pool's transpose has for its gradient the elements that the pool picked. */
static wk_tensor *transpose_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const pool_attributes *a = b->attributes;
    if (!a->pool.is_max) {
        return wki_pool_with(&a->settings, b->grad, NULL, WKI_CALLER);
    }
    int dims = a->settings.dims;
    wk_tensor *picked = wk_gather(wk_flatten(b->grad, -dims, -1), -1, wk_flatten(b->in[INDICES], -dims, -1));
    return wk_reshape(picked, a->out.shape);
}

static const wki_op transpose_op = {"pool_backward",      .optional = WKI_IN(INDICES),    .plan = plan_transpose,
                                    .run = run_transpose, .gradient = transpose_gradient, .saves = {WKI_IN(INDICES)}};

static wk_tensor *pool_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    pool_attributes a = *(const pool_attributes *)b->attributes;
    return wki_run(WKI_CALL_OF(transpose_op, .attributes = &a, .attributes_size = sizeof a,
                               .inputs = WK_TENSORS(b->grad, b->out[INDICES])));
}

#define AVERAGE .plan = plan_pool, .run = run_pool, .gradient = pool_gradient
#define MAXIMUM AVERAGE, .saves = {WKI_OUT(INDICES)}

static const wki_op *op_for(int dims, bool is_adaptive, bool is_max, bool has_indices) {
    static const wki_op ops[][3][2] = {
        {{{"avg_pool1d", AVERAGE}, {"avg_pool2d", AVERAGE}},
         {{"max_pool1d", MAXIMUM}, {"max_pool2d", MAXIMUM}},
         {{"max_pool1d_with_indices", MAXIMUM}, {"max_pool2d_with_indices", MAXIMUM}}},
        {{{"adaptive_avg_pool1d", AVERAGE}, {"adaptive_avg_pool2d", AVERAGE}},
         {{"adaptive_max_pool1d", MAXIMUM}, {"adaptive_max_pool2d", MAXIMUM}},
         {{"adaptive_max_pool1d_with_indices", MAXIMUM}, {"adaptive_max_pool2d_with_indices", MAXIMUM}}}};
    return &ops[is_adaptive][is_max + has_indices][dims - 1];
}

wk_tensor *wki_pool_with(const wki_pool_settings *settings, wk_tensor *x, wk_tensor **indices, const void *caller) {
    pool_attributes a = {.settings = *settings};
    a.settings.return_indices = indices != NULL;
    wki_call call = {.op = op_for(settings->dims, settings->is_adaptive, settings->is_max, indices != NULL),
                     .caller = caller,
                     .inputs = WK_TENSORS(x),
                     .attributes = &a,
                     .attributes_size = sizeof a};
    if (!indices) {
        return wki_run(&call);
    }
    wk_tensors results = wki_run_many(&call);
    *indices = results.n ? results.v[INDICES] : NULL;
    return results.n ? results.v[VALUES] : NULL;
}

static wk_tensor *max_pool(int dims, wk_tensor *x, wk_ints kernel_size, const wk_max_pool_options *options,
                           wk_tensor **indices, const void *caller) {
    bool entered = wki_enter_checks(op_for(dims, false, true, indices != NULL)->name, caller);
    wki_pool_settings settings = wki_max_pool_settings(dims, kernel_size, options);
    wki_leave(entered);
    return wki_pool_with(&settings, x, indices, caller);
}

static wk_tensor *avg_pool(int dims, wk_tensor *x, wk_ints kernel_size, const wk_avg_pool_options *options,
                           const void *caller) {
    bool entered = wki_enter_checks(op_for(dims, false, false, false)->name, caller);
    wki_pool_settings settings = wki_avg_pool_settings(dims, kernel_size, options);
    wki_leave(entered);
    return wki_pool_with(&settings, x, NULL, caller);
}

static wk_tensor *adaptive_pool(int dims, bool is_max, wk_tensor *x, wk_ints output_size, wk_tensor **indices,
                                const void *caller) {
    bool entered = wki_enter_checks(op_for(dims, true, is_max, indices != NULL)->name, caller);
    wki_pool_settings settings = wki_adaptive_pool_settings(dims, output_size, is_max);
    wki_leave(entered);
    return wki_pool_with(&settings, x, indices, caller);
}

wk_tensor *wk_max_pool1d(wk_tensor *x, wk_ints kernel_size, const wk_max_pool_options *options) {
    return max_pool(1, x, kernel_size, options, NULL, WKI_CALLER);
}
wk_tensor *wk_max_pool2d(wk_tensor *x, wk_ints kernel_size, const wk_max_pool_options *options) {
    return max_pool(2, x, kernel_size, options, NULL, WKI_CALLER);
}
wk_tensor *wk_max_pool1d_with_indices(wk_tensor *x, wk_ints kernel_size, const wk_max_pool_options *options,
                                      wk_tensor **indices) {
    return max_pool(1, x, kernel_size, options, indices, WKI_CALLER);
}
wk_tensor *wk_max_pool2d_with_indices(wk_tensor *x, wk_ints kernel_size, const wk_max_pool_options *options,
                                      wk_tensor **indices) {
    return max_pool(2, x, kernel_size, options, indices, WKI_CALLER);
}

wk_tensor *wk_avg_pool1d(wk_tensor *x, wk_ints kernel_size, const wk_avg_pool_options *options) {
    return avg_pool(1, x, kernel_size, options, WKI_CALLER);
}
wk_tensor *wk_avg_pool2d(wk_tensor *x, wk_ints kernel_size, const wk_avg_pool_options *options) {
    return avg_pool(2, x, kernel_size, options, WKI_CALLER);
}

wk_tensor *wk_adaptive_avg_pool1d(wk_tensor *x, wk_ints output_size) {
    return adaptive_pool(1, false, x, output_size, NULL, WKI_CALLER);
}
wk_tensor *wk_adaptive_avg_pool2d(wk_tensor *x, wk_ints output_size) {
    return adaptive_pool(2, false, x, output_size, NULL, WKI_CALLER);
}
wk_tensor *wk_adaptive_max_pool1d(wk_tensor *x, wk_ints output_size) {
    return adaptive_pool(1, true, x, output_size, NULL, WKI_CALLER);
}
wk_tensor *wk_adaptive_max_pool2d(wk_tensor *x, wk_ints output_size) {
    return adaptive_pool(2, true, x, output_size, NULL, WKI_CALLER);
}
wk_tensor *wk_adaptive_max_pool1d_with_indices(wk_tensor *x, wk_ints output_size, wk_tensor **indices) {
    return adaptive_pool(1, true, x, output_size, indices, WKI_CALLER);
}
wk_tensor *wk_adaptive_max_pool2d_with_indices(wk_tensor *x, wk_ints output_size, wk_tensor **indices) {
    return adaptive_pool(2, true, x, output_size, indices, WKI_CALLER);
}
