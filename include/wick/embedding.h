/* Looking up the rows of a table. */
#ifndef WICK_EMBEDDING_H
#define WICK_EMBEDDING_H

#include <wick/error.h>

/* For a padding_idx: no row is padding. */
#define WK_NO_PADDING_IDX INT64_MIN

/* The rows of `weight` [V, D] that int64 or uint8 `indices` [...] name, as [..., D]. An index outside [0, V) is an
 * error that gives its value and position. Row `padding_idx`, which counts from the end if negative, gets no gradient.
 * A row's gradient is summed in a fixed order, in float32 for bfloat16. */
WK_API wk_tensor *wk_embedding(wk_tensor *indices, wk_tensor *weight, int64_t padding_idx);

#endif
