/* Pooling against its definition, over shapes that reach each way of laying windows into vectors. */
#include <wick/pooling.h>

#include "tests/core/cpu/arrays.h"

typedef struct {
    wk_ints shape, kernel, stride, padding, dilation; /* an adaptive pool's `kernel` is its output size */
    bool is_max, is_adaptive, ceil_mode, count_include_pad, channels_last;
} pool_case;

static int64_t any_of(int64_t least, int64_t most) {
    return least + (int64_t)any_number(0, (double)(most - least + 1));
}

static pool_case any_case(void) {
    static const int64_t channels[] = {1, 3, 8, 19, 130}, widths[] = {6, 6, 24, 40, 300};
    pool_case c = {.shape = WK_INTS(any_of(1, 2), channels[any_of(0, 4)], 1, 1),
                   .is_max = any_of(0, 1),
                   .is_adaptive = any_of(0, 3) == 0,
                   .ceil_mode = any_of(0, 1),
                   .count_include_pad = any_of(0, 1),
                   .channels_last = any_of(0, 1)};
    c.kernel = c.stride = c.padding = c.dilation = WK_INTS(1, 1);
    c.shape.v[3] = any_of(1, widths[any_of(0, c.shape.v[1] > 3 ? 3 : 4)]);
    c.shape.v[2] = any_of(0, 3) == 0 ? 1 : any_of(1, 3000 / (c.shape.v[1] * c.shape.v[3]) % 40 + 3);
    for (int d = 0; d < 2; d++) {
        int64_t size = c.shape.v[2 + d];
        c.dilation.v[d] = c.is_max && size > 1 && any_of(0, 3) == 0 ? 2 : 1;
        int64_t longest = any_of(0, 5) == 0 ? 12 : 3, fitting = (size - 1) / c.dilation.v[d] + 1;
        c.kernel.v[d] = any_of(1, c.is_adaptive ? size + 2 : longest < fitting ? longest : fitting);
        c.stride.v[d] = any_of(1, 3);
        c.padding.v[d] = any_of(0, c.kernel.v[d] / 2);
    }
    return c;
}

static wk_tensor *pool(const pool_case *c, wk_tensor *x, wk_tensor **indices) {
    if (c->is_adaptive) {
        return c->is_max ? wk_adaptive_max_pool2d_with_indices(x, c->kernel, indices)
                         : wk_adaptive_avg_pool2d(x, c->kernel);
    }
    wk_max_pool_options max = {sizeof max, c->ceil_mode, false, c->stride, c->padding, c->dilation};
    wk_avg_pool_options average = {sizeof average, c->ceil_mode, c->count_include_pad, c->stride, c->padding, 0};
    return c->is_max ? wk_max_pool2d_with_indices(x, c->kernel, &max, indices) : wk_avg_pool2d(x, c->kernel, &average);
}

/* A window's positions along one dimension, with those in the padding but none past it. */
typedef struct {
    int64_t begin, end, step;
} span;

static span span_of(const pool_case *c, int d, int64_t i) {
    int64_t size = c->shape.v[2 + d], n = c->kernel.v[d];
    if (c->is_adaptive) {
        return (span){i * size / n, ((i + 1) * size + n - 1) / n, 1};
    }
    int64_t begin = i * c->stride.v[d] - c->padding.v[d], end = begin + n * c->dilation.v[d];
    return (span){begin, end < size + c->padding.v[d] ? end : size + c->padding.v[d], c->dilation.v[d]};
}

/* Returns one window's result, and adds its share of the gradient to `grad_in`. Both arrays are of one plane. */
static double pool_by_definition(const pool_case *c, span rows, span columns, const double *in, double grad,
                                 double *grad_in, double *index) {
    int64_t height = c->shape.v[2], width = c->shape.v[3], inside[2000], count = 0, padded = 0;
    for (int64_t h = rows.begin; h < rows.end; h += rows.step) {
        for (int64_t w = columns.begin; w < columns.end; w += columns.step, padded++) {
            if (h >= 0 && h < height && w >= 0 && w < width) {
                ck_assert(count < (int64_t)COUNT_OF(inside));
                inside[count++] = h * width + w;
            }
        }
    }
    double divisor = (double)(c->count_include_pad ? padded : count), sum = 0;
    int64_t best = count > 0 ? inside[0] : 0;
    for (int64_t i = 0; i < count; i++) {
        best = in[inside[i]] > in[best] || isnan(in[inside[i]]) ? inside[i] : best;
        sum += in[inside[i]];
        grad_in[inside[i]] += c->is_max ? 0 : grad / divisor;
    }
    grad_in[best] += c->is_max ? grad : 0;
    *index = (double)best;
    return c->is_max ? in[best] : sum / divisor;
}

static wk_tensor *with_channels_last(wk_tensor *t) {
    return wk_permute(wk_contiguous(wk_permute(t, WK_INTS(0, 2, 3, 1))), WK_INTS(0, 3, 1, 2));
}

static wk_tensor *wide_zeros(wk_ints shape) {
    return wk_zeros(shape, WK_F64, WK_CPU);
}

static void check_case(const pool_case *c, wk_dtype dtype) {
    /* Few values, so that there are ties, and for a maximum some NaN and -inf. */
    wk_tensor *in = wide_zeros(c->shape);
    double *values = wk_data_ptr(in);
    for (int64_t i = 0; i < wk_numel(in); i++) {
        int64_t draw = any_of(0, 39);
        values[i] = c->is_max && draw == 0 ? NAN : c->is_max && draw < 8 ? -INFINITY : (double)(draw % 16) / 4 - 2;
    }
    wk_tensor *x = wk_clone(wk_to_dtype(in, dtype));
    x = wk_requires_grad_(wk_detach(c->channels_last ? with_channels_last(x) : x), true);
    wk_tensor *indices = NULL, *y = pool(c, x, &indices);
    assert_ok();
    wk_ints shape = wk_shape(y);
    wk_tensor *grad = wk_to_dtype(wk_to_dtype(wk_rand(shape, WK_F32, WK_CPU, NULL), WK_BF16), WK_F64);
    wk_backward(wk_sum(wk_mul(y, wk_to_dtype(grad, dtype))));

    wk_tensor *out = wide_zeros(shape), *positions = wide_zeros(shape), *grad_in = wide_zeros(c->shape);
    double *outs = wk_data_ptr(out), *places = wk_data_ptr(positions), *grad_ins = wk_data_ptr(grad_in);
    const double *grads = wk_data_ptr(grad);
    for (int64_t i = 0, count = wk_numel(out); i < count; i++) {
        int64_t plane = i / (shape.v[2] * shape.v[3]) * c->shape.v[2] * c->shape.v[3];
        outs[i] = pool_by_definition(c, span_of(c, 0, i / shape.v[3] % shape.v[2]), span_of(c, 1, i % shape.v[3]),
                                     values + plane, grads[i], grad_ins + plane, &places[i]);
    }
    assert_close(y, out, c->is_max ? 0 : tolerance_of(dtype));
    assert_close(wk_grad(x), grad_in, tolerance_of(dtype));
    if (c->is_max) {
        assert_equal(indices, positions);
        assert_equal(pool(c, wk_detach(x), NULL), y);
    }
}

KERNEL_TEST(pooling_follows_its_definition_for_any_windows) {
    (void)cpu;
    for (int i = 0; i < 300; i++) {
        wk_scope scope = wk_scope_begin();
        pool_case c = any_case();
        check_case(&c, i % 3);
        wk_scope_end(scope, NULL);
    }
}

/* Backward cuts the rows into bands, which overlapping windows straddle. */
TEST_EACH(pooling_passes_gradients_across_bands_of_rows, 8) {
    pool_case c = {WK_INTS(1, 9, 50, 120), _i & 4 ? WK_INTS(21, 50) : WK_INTS(5, 3),
                   WK_INTS(2, 2),          WK_INTS(2, 1),
                   WK_INTS(1, 1),          .is_max = _i & 1,
                   .is_adaptive = _i & 4,  .channels_last = _i & 2};
    check_case(&c, WK_F32);
}

TEST(pooling_keeps_channels_last) {
    wk_tensor *x = with_channels_last(wk_randn(WK_INTS(2, 3, 4, 6), WK_F32, WK_CPU, NULL));
    wk_ints strides = wk_strides(wk_max_pool2d(x, WK_INTS(2), NULL));
    ck_assert(strides.v[0] == 18 && strides.v[1] == 1 && strides.v[2] == 9 && strides.v[3] == 3);
    strides = wk_strides(wk_avg_pool2d(wk_select(x, 0, 1), WK_INTS(2), NULL));
    ck_assert(strides.v[0] == 1 && strides.v[1] == 9 && strides.v[2] == 3);
    ck_assert_int_eq(wk_strides(wk_max_pool2d(wk_contiguous(x), WK_INTS(2), NULL)).v[3], 1);
}

TEST(the_average_of_a_long_window_does_not_drift) {
    wk_tensor *x = wk_full(WK_INTS(1, 1 << 20), 0.1, WK_F32, WK_CPU);
    assert_values(wk_adaptive_avg_pool1d(x, WK_INTS(2)), 0.1, 0.1);
    assert_values(wk_adaptive_avg_pool1d(x, WK_INTS(1)), 0.1);
}

TEST(pooling_refuses_sizes_that_would_overflow) {
    wk_tensor *x = wk_expand(F32(1), WK_INTS(1, 1 << 16, 1 << 16));
    ck_assert_ptr_null(wk_adaptive_max_pool2d(x, WK_INTS(1)));
    assert_error(WK_ERROR_SHAPE, "adaptive_max_pool2d", "2^31");
    ck_assert_ptr_null(wk_adaptive_avg_pool2d(x, WK_INTS(INT64_MAX, 1)));
    assert_error(WK_ERROR_SHAPE, "too large");
    ck_assert_ptr_null(wk_avg_pool2d(x, WK_INTS(INT64_MAX), NULL));
    assert_error(WK_ERROR_ARGUMENT, "avg_pool2d", "kernel_size");
}
