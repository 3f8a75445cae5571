/* Overlap tests. */
#include "core/tensor/overlap.h"

#include "core/runtime/allocator.h"

/* Elements laid on a line of cells: each takes `width` cells, and the first starts at cell `start`. */
typedef struct {
    const wki_geometry *geometry;
    int64_t start, width;
} layout;

typedef enum { MARK, COUNT } action;

/* Visits every cell of every element, and returns how many were marked already. */
static int64_t visit(uint8_t *bitmap, layout cells, action what) {
    const wki_geometry *g = cells.geometry;
    int64_t index[WK_MAX_RANK] = {0};
    int64_t position = 0;
    int64_t marked = 0;
    for (int64_t left = wki_numel(&g->shape); left > 0; left--) {
        int64_t first = cells.start + position * cells.width;
        for (int64_t cell = first; cell < first + cells.width; cell++) {
            marked += (bitmap[cell / 8] >> (cell % 8)) & 1;
            bitmap[cell / 8] |= (uint8_t)((what == MARK) << (cell % 8));
        }
        for (int d = g->shape.n - 1; d >= 0; d--) {
            position += g->strides[d];
            if (++index[d] < g->shape.v[d]) {
                break;
            }
            position -= g->strides[d] * g->shape.v[d];
            index[d] = 0;
        }
    }
    return marked;
}

/* Drops the dimensions that only repeat elements, which can be very long. */
static wki_geometry without_repeats(const wki_geometry *g) {
    wki_geometry result = *g;
    for (int d = 0; d < g->shape.n; d++) {
        if (g->strides[d] == 0 && g->shape.v[d] > 1) {
            result.shape.v[d] = 1;
        }
    }
    return result;
}

/* How many of b's cells are also a's, or -1 with an error raised. */
static int64_t count_common(layout a, layout b, int64_t cell_count) {
    uint8_t *bitmap = wki_alloc_zeroed((size_t)cell_count / 8 + 1, 1);
    if (!bitmap) {
        return -1;
    }
    int64_t common = visit(bitmap, a, MARK);
    if (b.geometry) {
        common = visit(bitmap, b, COUNT);
    }
    wki_free(bitmap);
    return common;
}

wki_extent wki_extent_of(const wk_tensor *t) {
    size_t size = wk_dtype_size(t->dtype);
    uintptr_t begin = (uintptr_t)t->storage->data + (size_t)t->geometry.offset * size;
    return (wki_extent){begin, begin + (size_t)wki_span(&t->geometry) * size};
}

bool wki_may_overlap(const wk_tensor *a, const wk_tensor *b) {
    if (a->storage != b->storage && !a->storage->is_external && !b->storage->is_external) {
        return false;
    }
    wki_extent x = wki_extent_of(a);
    wki_extent y = wki_extent_of(b);
    return x.begin < x.end && y.begin < y.end && x.begin < y.end && y.begin < x.end;
}

bool wki_overlap(const wk_tensor *a, const wk_tensor *b) {
    if (!wki_may_overlap(a, b)) {
        return false;
    }
    wki_geometry x = without_repeats(&a->geometry);
    wki_geometry y = without_repeats(&b->geometry);
    if (wki_is_dense(&x) && wki_is_dense(&y)) {
        return true;
    }
    /* Data is aligned to its element size, and sizes are powers of two, so the smaller size divides everything. */
    size_t size_a = wk_dtype_size(a->dtype);
    size_t size_b = wk_dtype_size(b->dtype);
    size_t cell = size_a < size_b ? size_a : size_b;
    wki_extent extent_a = wki_extent_of(a);
    wki_extent extent_b = wki_extent_of(b);
    uintptr_t begin = extent_a.begin < extent_b.begin ? extent_a.begin : extent_b.begin;
    uintptr_t end = extent_a.end > extent_b.end ? extent_a.end : extent_b.end;
    layout cells_a = {&x, (int64_t)((extent_a.begin - begin) / cell), (int64_t)(size_a / cell)};
    layout cells_b = {&y, (int64_t)((extent_b.begin - begin) / cell), (int64_t)(size_b / cell)};
    return count_common(cells_a, cells_b, (int64_t)((end - begin) / cell)) > 0;
}

bool wki_overlaps_itself(const wki_geometry *g) {
    if (wki_is_nested(g)) {
        return false;
    }
    int64_t span = wki_span(g);
    return wki_numel(&g->shape) > span || count_common((layout){g, 0, 1}, (layout){0}, span) > 0;
}

bool wki_lies_within(const wki_geometry *inner, const wki_geometry *outer) {
    int64_t start = inner->offset - outer->offset;
    if (wki_span(inner) == 0) {
        return true;
    }
    if (start < 0 || start + wki_span(inner) > wki_span(outer)) {
        return false;
    }
    wki_geometry x = without_repeats(outer);
    wki_geometry y = without_repeats(inner);
    return wki_is_dense(&x) ||
           count_common((layout){&x, 0, 1}, (layout){&y, start, 1}, wki_span(outer)) == wki_numel(&y.shape);
}

bool wki_same_elements(const wk_tensor *a, const wk_tensor *b) {
    return a == b || (a->dtype == b->dtype && wki_extent_of(a).begin == wki_extent_of(b).begin &&
                      wki_same_layout(&a->geometry, &b->geometry));
}

wk_status wki_check_writable(const wk_tensor *t) {
    if (t->storage->is_read_only) {
        return wki_fail(WK_ERROR_IN_PLACE,
                        "the destination, of shape %s, came through DLPack as read-only. Clone it first.",
                        wki_shape_text(t).text);
    }
    if (wki_overlaps_itself(&t->geometry)) {
        return wki_fail(WK_ERROR_IN_PLACE,
                        "the destination, of shape %s and strides %s, overlaps itself, as the results of expand and "
                        "unfold do. Clone it first.",
                        wki_shape_text(t).text, wki_ints_text(wk_strides(t)).text);
    }
    return wk_error();
}
