/* Views, aliases and copies. A view shares its source's elements and version counter; a write through it rewrites the
 * history of its base. docs/views-and-autograd.md has the rules. */
#ifndef WICK_VIEWS_H
#define WICK_VIEWS_H

#include <wick/error.h>

/* One size may be -1. wk_view refuses where the strides do not allow a view; wk_reshape and wk_flatten then copy. */
WK_API wk_tensor *wk_view(wk_tensor *t, wk_ints shape);
WK_API wk_tensor *wk_reshape(wk_tensor *t, wk_ints shape);
/* Returns t itself if the two dimensions are the same one. */
WK_API wk_tensor *wk_flatten(wk_tensor *t, int start_dim, int end_dim);
/* Splits `dim` into several, of which one size may be -1. It is always a view. */
WK_API wk_tensor *wk_unflatten(wk_tensor *t, int dim, wk_ints sizes);

/* wk_squeeze drops `dim` if its size is 1. The in-place forms change the shape of the tensor and of any gradient that
 * it holds, and bump its version. */
WK_API wk_tensor *wk_squeeze(wk_tensor *t, int dim);
WK_API wk_tensor *wk_squeeze_(wk_tensor *self, int dim);
WK_API wk_tensor *wk_unsqueeze(wk_tensor *t, int dim);
WK_API wk_tensor *wk_unsqueeze_(wk_tensor *self, int dim);
WK_API wk_tensor *wk_transpose(wk_tensor *t, int dim0, int dim1);
WK_API wk_tensor *wk_transpose_(wk_tensor *self, int dim0, int dim1);
WK_API wk_tensor *wk_permute(wk_tensor *t, wk_ints dims);

/* Python's t[start:stop:step] along `dim`: negative bounds count from the end, bounds are clamped (INT64_MAX is "to the
 * end"), and step is positive. */
WK_API wk_tensor *wk_slice(wk_tensor *t, int dim, int64_t start, int64_t stop, int64_t step);
/* `length` elements from `start`, which may count from the end. Unlike a slice, it refuses what does not fit. */
WK_API wk_tensor *wk_narrow(wk_tensor *t, int dim, int64_t start, int64_t length);
WK_API wk_tensor *wk_select(wk_tensor *t, int dim, int64_t index);
/* Repeats dimensions of size 1, and adds leading ones, with no copy; -1 keeps a size. */
WK_API wk_tensor *wk_expand(wk_tensor *t, wk_ints shape);
/* The windows of `size` elements along `dim`, `step` apart, as a new last dimension. */
WK_API wk_tensor *wk_unfold(wk_tensor *t, int dim, int64_t size, int64_t step);
WK_API wk_tensor *wk_diagonal(wk_tensor *t, int64_t offset, int dim0, int dim1);
/* Any geometry whose elements all belong to t's base. `offset` counts from the start of the storage. */
WK_API wk_tensor *wk_as_strided(wk_tensor *t, wk_ints shape, wk_ints strides, int64_t offset);

/* Several views at once; an empty list on failure. While recording they are restricted: none can be written, or used
 * after its base was written. */
WK_API wk_tensors wk_split(wk_tensor *t, int64_t size, int dim);
WK_API wk_tensors wk_split_with_sizes(wk_tensor *t, const int64_t *sizes, size_t count, int dim);
WK_API wk_tensors wk_chunk(wk_tensor *t, int64_t chunks, int dim);
WK_API wk_tensors wk_unbind(wk_tensor *t, int dim);

/* The same elements and version counter, with no history. */
WK_API wk_tensor *wk_detach(wk_tensor *t);
/* The same elements with a version counter of their own, so backward cannot see a write through the result. */
WK_API wk_tensor *wk_data(wk_tensor *t);
/* Points `self` at source's elements. It keeps its version counter, and what was saved earlier keeps the old data.
 * Only a leaf can change its shape or dtype, and then loses its gradient. Returns self. */
WK_API wk_tensor *wk_set_data(wk_tensor *self, wk_tensor *source);

/* A copy, with t's order of dimensions in memory. */
WK_API wk_tensor *wk_clone(wk_tensor *t);
/* t itself if it is row-major, else a row-major copy. */
WK_API wk_tensor *wk_contiguous(wk_tensor *t);
/* t itself if it has that dtype, else a converted copy. Floats become integers by truncation. */
WK_API wk_tensor *wk_to_dtype(wk_tensor *t, wk_dtype dtype);
/* Broadcasts and converts `source` into self. */
WK_API wk_tensor *wk_copy_(wk_tensor *self, wk_tensor *source);
/* A value that self's dtype cannot hold is an error. */
WK_API wk_tensor *wk_fill_(wk_tensor *self, double value);
WK_API wk_tensor *wk_zero_(wk_tensor *self);

#endif
