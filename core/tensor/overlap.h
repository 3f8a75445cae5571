/* Which elements are the same memory. access.h has the exact tests on whole tensors.
 *
 * The exact tests decide most cases from the strides, and mark the elements in a bitmap for the rest. If memory for
 * that runs out they raise the error and return false. */
#ifndef WICK_CORE_TENSOR_OVERLAP_H
#define WICK_CORE_TENSOR_OVERLAP_H

#include "core/tensor/tensor.h"

/* The addresses from a tensor's first byte to just past its last; empty if it has no elements. */
typedef struct {
    uintptr_t begin, end;
} wki_extent;
wki_extent wki_extent_of(const wk_tensor *t);

/* Whether the extents meet: quick, and never false for tensors that do overlap, even in a buffer wrapped twice. */
bool wki_may_overlap(const wk_tensor *a, const wk_tensor *b);

bool wki_overlaps_itself(const wki_geometry *g);

/* Whether every element of `inner` is one of `outer`'s, in one storage. */
bool wki_lies_within(const wki_geometry *inner, const wki_geometry *outer);

#endif
