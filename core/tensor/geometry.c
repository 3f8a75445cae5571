/* Arithmetic on shapes and strides. */
#include "core/tensor/geometry.h"

#include <inttypes.h>
#include <string.h>

#include "core/runtime/error.h"

/* Leaves room for the widest element, and for adding an offset to a span. */
static const int64_t max_elements = INT64_MAX / 32;

wk_status wki_check_length(const wk_ints *ints) {
    if (ints->n < 0 || ints->n > WK_MAX_RANK) {
        return wki_fail(WK_ERROR_SHAPE, "%d dimensions were asked for, and a tensor has from 0 to %d", ints->n,
                        WK_MAX_RANK);
    }
    return WK_OK;
}

wk_status wki_check_shape(const wk_ints *shape) {
    if (wki_check_length(shape)) {
        return wk_error();
    }
    int64_t product = 1;
    for (int d = 0; d < shape->n; d++) {
        if (shape->v[d] < 0) {
            return wki_fail(WK_ERROR_SHAPE, "the shape %s has a negative size", wki_ints_text(*shape).text);
        }
        if (shape->v[d] && (__builtin_mul_overflow(product, shape->v[d], &product) || product > max_elements)) {
            return wki_fail(WK_ERROR_SHAPE, "the shape %s has too many elements to count", wki_ints_text(*shape).text);
        }
    }
    return WK_OK;
}

wk_status wki_make_geometry(wki_geometry *g, const wk_ints *shape, const wk_ints *strides, int64_t offset) {
    if (wki_check_shape(shape)) {
        return wk_error();
    }
    if (strides->n != shape->n) {
        return wki_fail(WK_ERROR_SHAPE, "the shape %s needs %d strides, not %d", wki_ints_text(*shape).text, shape->n,
                        strides->n);
    }
    *g = (wki_geometry){.shape = *shape, .offset = offset};
    int64_t last = offset;
    bool valid = offset >= 0 && offset <= max_elements;
    for (int d = 0; d < shape->n && valid; d++) {
        int64_t reach = 0;
        g->strides[d] = strides->v[d];
        valid = strides->v[d] >= 0 && strides->v[d] <= max_elements &&
                !__builtin_mul_overflow(strides->v[d], shape->v[d] ? shape->v[d] - 1 : 0, &reach) &&
                !__builtin_add_overflow(last, reach, &last) && last <= max_elements;
    }
    if (!valid) {
        return wki_fail(WK_ERROR_SHAPE, "strides %s and offset %" PRId64 " must not be negative, or overflow",
                        wki_ints_text(*strides).text, offset);
    }
    return WK_OK;
}

wk_status wki_wrap_dim(int64_t dim, int rank, int *wrapped) {
    int count = rank ? rank : 1;
    *wrapped = 0;
    if (dim < -count || dim >= count) {
        return wki_fail(WK_ERROR_INDEX, "dimension %" PRId64 " is out of range: it must be from %d to %d", dim, -count,
                        count - 1);
    }
    *wrapped = (int)(dim < 0 ? dim + count : dim);
    return WK_OK;
}

unsigned wki_mask_of_dims(const wk_ints *dims, int rank) {
    unsigned mask = 0;
    wki_check_length(dims);
    for (int i = 0; i < dims->n && !wk_error(); i++) {
        int dim = 0;
        if (wki_wrap_dim(dims->v[i], rank, &dim) == WK_OK && (mask & (1U << dim))) {
            wki_fail(WK_ERROR_INDEX, "dimension %d is listed twice in %s", dim, wki_ints_text(*dims).text);
        }
        mask |= 1U << dim;
    }
    return mask;
}

wk_status wki_broadcast(wk_ints *shape, const wk_ints *other) {
    wk_ints result = {shape->n > other->n ? shape->n : other->n, {0}};
    for (int back = 1; back <= result.n; back++) {
        int64_t a = back <= shape->n ? shape->v[shape->n - back] : 1;
        int64_t b = back <= other->n ? other->v[other->n - back] : 1;
        if (a != b && a != 1 && b != 1) {
            return wki_fail(WK_ERROR_SHAPE, "the shapes %s and %s do not broadcast: %" PRId64 " meets %" PRId64,
                            wki_ints_text(*shape).text, wki_ints_text(*other).text, a, b);
        }
        result.v[result.n - back] = a == 1 ? b : a;
    }
    *shape = result;
    return WK_OK;
}

bool wki_broadcasts_to(const wk_ints *shape, const wk_ints *target) {
    bool fits = shape->n <= target->n;
    for (int d = 0; fits && d < shape->n; d++) {
        fits = shape->v[d] == 1 || shape->v[d] == target->v[d + target->n - shape->n];
    }
    return fits;
}

/* `order` lists the dimensions from the innermost out. */
static void dense_in_order(wki_geometry *g, const wk_ints *shape, const int *order) {
    g->shape = *shape;
    g->offset = 0;
    memset(g->strides, 0, sizeof g->strides);
    int64_t stride = 1;
    for (int i = 0; i < shape->n; i++) {
        int d = order ? order[i] : shape->n - 1 - i;
        g->strides[d] = stride;
        stride *= shape->v[d] ? shape->v[d] : 1;
    }
}

void wki_make_row_major(wki_geometry *g, const wk_ints *shape) {
    dense_in_order(g, shape, NULL);
}

wki_geometry wki_row_major(const wk_ints *shape) {
    wki_geometry g;
    wki_make_row_major(&g, shape);
    return g;
}

/* 0 where the model is broadcast, or too short, to have an opinion. */
static int64_t model_stride(const wki_geometry *model, int rank, int dim) {
    int d = dim - (rank - model->shape.n);
    return d >= 0 && model->shape.v[d] > 1 ? model->strides[d] : 0;
}

/* Positive if dimension a lies further out than b, negative if further in, 0 if no model says. */
static int compare_dims(const wki_geometry *const *models, size_t count, int rank, int a, int b) {
    for (size_t m = 0; m < count; m++) {
        int64_t stride_a = model_stride(models[m], rank, a);
        int64_t stride_b = model_stride(models[m], rank, b);
        if (stride_a && stride_b && stride_a != stride_b) {
            return stride_a > stride_b ? 1 : -1;
        }
    }
    return 0;
}

void wki_make_dense_like(wki_geometry *g, const wk_ints *shape, const wki_geometry *const *models, size_t count) {
    int order[WK_MAX_RANK];
    for (int i = 0; i < shape->n; i++) {
        order[i] = shape->n - 1 - i;
        /* An insertion sort that steps over the dimensions on which there is no opinion, leaving them in place. */
        for (int moving = i, j = i - 1; j >= 0; j--) {
            int verdict = compare_dims(models, count, shape->n, order[j], order[moving]);
            if (verdict < 0) {
                break;
            }
            if (verdict > 0) {
                int dim = order[j];
                order[j] = order[moving];
                order[moving] = dim;
                moving = j;
            }
        }
    }
    dense_in_order(g, shape, order);
}

bool wki_try_view(const wki_geometry *g, const wk_ints *shape, wki_geometry *view) {
    int64_t offset = g->offset;
    if (wki_is_row_major(g)) {
        wki_make_row_major(view, shape);
        view->offset = offset;
        return true;
    }
    /* From the innermost out, each new dimension takes its share of a run: `left` evenly spaced elements. A run grows
     * by the next old dimension only where that one continues its spacing. */
    wki_geometry result = {.shape = *shape, .offset = offset};
    int old = g->shape.n - 1;
    int64_t left = 1;
    int64_t stride = 1;
    for (int d = shape->n - 1; d >= 0; d--) {
        for (; left % shape->v[d] != 0; old--) {
            if (g->shape.v[old] == 1) {
                continue;
            }
            if (left == 1) {
                stride = g->strides[old];
            } else if (g->strides[old] != stride * left) {
                return false;
            }
            left *= g->shape.v[old];
        }
        result.strides[d] = stride;
        stride *= shape->v[d];
        left /= shape->v[d];
    }
    *view = result;
    return true;
}

void wki_insert_dim(wki_geometry *g, int dim, int64_t size, int64_t stride) {
    for (int d = g->shape.n++; d > dim; d--) {
        g->shape.v[d] = g->shape.v[d - 1];
        g->strides[d] = g->strides[d - 1];
    }
    g->shape.v[dim] = size;
    g->strides[dim] = stride;
}

void wki_remove_dim(wki_geometry *g, int dim) {
    g->shape.n--;
    for (int d = dim; d < g->shape.n; d++) {
        g->shape.v[d] = g->shape.v[d + 1];
        g->strides[d] = g->strides[d + 1];
    }
    g->shape.v[g->shape.n] = 0;
}

void wki_swap_dims(wki_geometry *g, int dim0, int dim1) {
    int64_t size = g->shape.v[dim0];
    int64_t stride = g->strides[dim0];
    g->shape.v[dim0] = g->shape.v[dim1];
    g->strides[dim0] = g->strides[dim1];
    g->shape.v[dim1] = size;
    g->strides[dim1] = stride;
}

int64_t wki_span(const wki_geometry *g) {
    int64_t span = 1;
    for (int d = 0; d < g->shape.n; d++) {
        if (g->shape.v[d] == 0) {
            return 0;
        }
        span += (g->shape.v[d] - 1) * g->strides[d];
    }
    return span;
}

bool wki_is_row_major(const wki_geometry *g) {
    int64_t expected = 1;
    bool matches = true;
    for (int d = g->shape.n - 1; d >= 0; d--) {
        matches = matches && (g->shape.v[d] == 1 || g->strides[d] == expected);
        expected *= g->shape.v[d];
    }
    return matches || expected == 0;
}

bool wki_is_nested(const wki_geometry *g) {
    if (wki_is_row_major(g)) {
        return true;
    }
    for (int d = 0; d < g->shape.n; d++) {
        int64_t inner_reach = 0;
        for (int e = 0; e < g->shape.n; e++) {
            if (e != d && g->strides[e] <= g->strides[d]) {
                inner_reach += (g->shape.v[e] - 1) * g->strides[e];
            }
        }
        if (g->shape.v[d] > 1 && g->strides[d] <= inner_reach) {
            return false;
        }
    }
    return true;
}

bool wki_is_dense(const wki_geometry *g) {
    return wki_span(g) == wki_numel(&g->shape) && wki_is_nested(g);
}
