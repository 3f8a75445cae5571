/* Ops that join, pad, reorder, pick and scatter elements. An index tensor is int64, and a value out of range is an
 * error that gives the value and its position. */
#ifndef WICK_INDEXING_H
#define WICK_INDEXING_H

#include <wick/error.h>

/* Joins along an existing dimension (cat) or a new one (stack). Dtypes promote. */
WK_API wk_tensor *wk_cat(wk_tensors tensors, int dim);
WK_API wk_tensor *wk_cat_out(wk_tensor *out, wk_tensors tensors, int dim);
WK_API wk_tensor *wk_stack(wk_tensors tensors, int dim);
WK_API wk_tensor *wk_stack_out(wk_tensor *out, wk_tensors tensors, int dim);

typedef enum { WK_PAD_CONSTANT, WK_PAD_REFLECT, WK_PAD_REPLICATE, WK_PAD_CIRCULAR } wk_pad_mode;

/* `pad` holds pairs (before, after), starting with the last dimension; a negative amount crops. `value` is for
 * WK_PAD_CONSTANT. */
WK_API wk_tensor *wk_pad(wk_tensor *t, wk_ints pad, wk_pad_mode mode, double value);

/* A copy with those dimensions reversed. */
WK_API wk_tensor *wk_flip(wk_tensor *t, wk_ints dims);
/* Moves the elements on by a shift for each of `dims`, and those that leave come in at the other end. With WK_NO_DIMS,
 * one shift moves them all in row-major order. */
WK_API wk_tensor *wk_roll(wk_tensor *t, wk_ints shifts, wk_ints dims);
/* So many copies of t along each dimension. Counts beyond t's rank add leading dimensions. */
WK_API wk_tensor *wk_repeat(wk_tensor *t, wk_ints counts);

/* For dim 0: result[i][j] = t[index[i][j]][j]. */
WK_API wk_tensor *wk_gather(wk_tensor *t, int dim, wk_tensor *index);
WK_API wk_tensor *wk_gather_out(wk_tensor *out, wk_tensor *t, int dim, wk_tensor *index);

/* For dim 0: result[index[i][j]][j] += source[i][j], in order of i, on top of t. */
WK_API wk_tensor *wk_scatter_add(wk_tensor *t, int dim, wk_tensor *index, wk_tensor *source);
WK_API wk_tensor *wk_scatter_add_(wk_tensor *self, int dim, wk_tensor *index, wk_tensor *source);
WK_API wk_tensor *wk_scatter_add_out(wk_tensor *out, wk_tensor *t, int dim, wk_tensor *index, wk_tensor *source);

/* The slices along `dim` that a vector of indices names. */
WK_API wk_tensor *wk_index_select(wk_tensor *t, int dim, wk_tensor *index);
WK_API wk_tensor *wk_index_select_out(wk_tensor *out, wk_tensor *t, int dim, wk_tensor *index);

/* int64 [..., num_classes]: 1 where `index` [...] says, and 0 elsewhere. */
WK_API wk_tensor *wk_one_hot(wk_tensor *index, int64_t num_classes);

/* Zeroes what lies above (tril) or below (triu) a diagonal of the last two dimensions; 0 is the main one. */
WK_API wk_tensor *wk_tril(wk_tensor *t, int64_t diagonal);
WK_API wk_tensor *wk_tril_(wk_tensor *self, int64_t diagonal);
WK_API wk_tensor *wk_tril_out(wk_tensor *out, wk_tensor *t, int64_t diagonal);
WK_API wk_tensor *wk_triu(wk_tensor *t, int64_t diagonal);
WK_API wk_tensor *wk_triu_(wk_tensor *self, int64_t diagonal);
WK_API wk_tensor *wk_triu_out(wk_tensor *out, wk_tensor *t, int64_t diagonal);

#endif
