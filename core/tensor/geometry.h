/* Shapes and strides, with no data behind them. */
#ifndef WICK_CORE_TENSOR_GEOMETRY_H
#define WICK_CORE_TENSOR_GEOMETRY_H

#include <wick/error.h>

/* Element (i, j, ...) lies at offset + i * strides[0] + j * strides[1] + ..., counted in elements. */
typedef struct {
    wk_ints shape;
    int64_t strides[WK_MAX_RANK];
    int64_t offset;
} wki_geometry;

/* Fails unless the list's length is from 0 to WK_MAX_RANK. */
wk_status wki_check_length(const wk_ints *ints);
/* Fails on a negative size, or sizes whose product would overflow a count of bytes. */
wk_status wki_check_shape(const wk_ints *shape);
/* Builds a geometry from a caller's numbers, and fails on negative ones or on overflow. */
wk_status wki_make_geometry(wki_geometry *g, const wk_ints *shape, const wk_ints *strides, int64_t offset);

/* Turns a dimension that may count from the end into one that does not. Rank 0 takes 0 and -1. */
wk_status wki_wrap_dim(int64_t dim, int rank, int *wrapped);
/* A bit for each dimension of a caller's list. It fails on one that is out of range, or listed twice. */
unsigned wki_mask_of_dims(const wk_ints *dims, int rank);

static inline int64_t wki_numel(const wk_ints *shape) {
    int64_t count = 1;
    for (int d = 0; d < shape->n; d++) {
        count *= shape->v[d];
    }
    return count;
}

static inline bool wki_same_shape(const wk_ints *a, const wk_ints *b) {
    bool same = a->n == b->n;
    for (int d = 0; same && d < a->n; d++) {
        same = a->v[d] == b->v[d];
    }
    return same;
}

/* Widens *shape to what it and `other` broadcast to. */
wk_status wki_broadcast(wk_ints *shape, const wk_ints *other);
bool wki_broadcasts_to(const wk_ints *shape, const wk_ints *target);

/* These two fill a geometry where it is. Returning one copies it, and reading many small writes back at once stalls the
 * processor for longer than the rest takes. */
void wki_make_row_major(wki_geometry *g, const wk_ints *shape);
/* A dense geometry whose dimensions lie in the order that they have in `models`, which broadcast to `shape`. The first
 * model with an opinion on two dimensions decides. */
void wki_make_dense_like(wki_geometry *g, const wk_ints *shape, const wki_geometry *const *models, size_t count);

/* For wherever that does not matter. */
wki_geometry wki_row_major(const wk_ints *shape);
/* The same elements in row-major order under another shape, if strides can do that. */
bool wki_try_view(const wki_geometry *g, const wk_ints *shape, wki_geometry *view);
/* Adds a dimension before `dim`; the rank must leave room. */
void wki_insert_dim(wki_geometry *g, int dim, int64_t size, int64_t stride);
void wki_remove_dim(wki_geometry *g, int dim);
void wki_swap_dims(wki_geometry *g, int dim0, int dim1);

/* From the first element to just past the last; 0 if there are none. */
int64_t wki_span(const wki_geometry *g);
bool wki_is_row_major(const wki_geometry *g);
/* Whether the elements fill their span exactly once, in any order of dimensions. */
bool wki_is_dense(const wki_geometry *g);
/* Whether each dimension steps over all that those with smaller strides cover, which rules out overlap. */
bool wki_is_nested(const wki_geometry *g);

/* The same shape, and the same strides wherever they matter. */
static inline bool wki_same_layout(const wki_geometry *a, const wki_geometry *b) {
    bool same = wki_same_shape(&a->shape, &b->shape);
    for (int d = 0; same && d < a->shape.n; d++) {
        same = a->shape.v[d] == 1 || a->strides[d] == b->strides[d];
    }
    return same;
}

#endif
