/* The back-end table's kernels for pooling, and where its windows lie, for host and device code alike. */
#ifndef WICK_CORE_BACKEND_POOLING_H
#define WICK_CORE_BACKEND_POOLING_H

#include "core/backend/backend.h"
#include "core/backend/scalars.h"

/* One spatial dimension, along which `in` values become `out`. Every window holds at least one of them. */
typedef struct {
    int64_t in, out;
    int64_t kernel, stride, padding, dilation; /* only max pooling dilates */
    bool is_adaptive;                          /* then `in` and `out` alone place the windows */
} wki_pool_axis;

typedef struct {
    int64_t first, count; /* of the values that it holds, which lie a dilation apart */
    int64_t padded_count; /* with the padding that it covers; for an axis that is not dilated */
} wki_pool_window;

WKI_INLINE wki_pool_window wki_pool_window_at(const wki_pool_axis *axis, int64_t index) {
    wki_pool_window window;
    if (axis->is_adaptive) {
        window.first = index * axis->in / axis->out;
        window.count = window.padded_count = ((index + 1) * axis->in - 1) / axis->out + 1 - window.first;
        return window;
    }
    int64_t start = index * axis->stride - axis->padding;
    int64_t room = axis->in - start;
    int64_t before = start < 0 ? -start : 0;
    int64_t through = room < axis->kernel ? room : axis->kernel;
    if (axis->dilation > 1) {
        before = (before + axis->dilation - 1) / axis->dilation;
        through = room > (axis->kernel - 1) * axis->dilation ? axis->kernel : (room - 1) / axis->dilation + 1;
    }
    window.first = start + before * axis->dilation;
    window.count = through - before;
    window.padded_count = room + axis->padding < axis->kernel ? room + axis->padding : axis->kernel;
    return window;
}

/* The windows from wki_pool_first_over to before wki_pool_end_over are those that span a position. */
WKI_INLINE int64_t wki_pool_first_over(const wki_pool_axis *axis, int64_t position) {
    if (axis->is_adaptive) {
        return position * axis->out / axis->in;
    }
    int64_t beyond_first = position + axis->padding - (axis->kernel - 1) * axis->dilation - 1;
    return beyond_first < 0 ? 0 : beyond_first / axis->stride + 1;
}

WKI_INLINE int64_t wki_pool_end_over(const wki_pool_axis *axis, int64_t position) {
    int64_t last =
        axis->is_adaptive ? ((position + 1) * axis->out - 1) / axis->in : (position + axis->padding) / axis->stride;
    return last < axis->out ? last + 1 : axis->out;
}

/* The input is dense [outer, rows.in, columns.in, inner], and the result [outer, rows.out, columns.out, inner]. With
 * channels last `inner` counts them, and otherwise it is 1. No size is 0. */
typedef struct {
    int64_t outer, inner;
    wki_pool_axis rows, columns;
    bool is_max, count_include_pad;
    int64_t divisor_override; /* or 0 */
} wki_pool;

WKI_INLINE int64_t wki_pool_divisor(const wki_pool *pool, wki_pool_window rows, wki_pool_window columns) {
    if (pool->divisor_override != 0) {
        return pool->divisor_override;
    }
    return pool->count_include_pad ? rows.padded_count * columns.padded_count : rows.count * columns.count;
}

/* `in` and `out` have one floating-point dtype. `indices`, for max pooling, is int64 and lies as `out` does. No window
 * of a max pool spans 2^31 positions. */
typedef struct {
    wki_pool pool;
    wki_array in, out, indices;
} wki_pool_args;

typedef wk_status wki_pool_kernel(const wki_pool_args *args);

typedef struct wki_pooling_kernels {
    /* in -> out, and `indices` if present, by the rules in wick/pooling.h. */
    wki_pool_kernel *forward;
    /* The result's gradient in `out`, and `indices` -> the input's gradient in `in`. */
    wki_pool_kernel *backward;
} wki_pooling_kernels;

#endif
