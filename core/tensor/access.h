/* What the packages above core may do with a tensor, beyond the public calls. */
#ifndef WICK_CORE_TENSOR_ACCESS_H
#define WICK_CORE_TENSOR_ACCESS_H

#include "core/backend/backend.h"

/* The library's own references, which a user's stray wk_release cannot take away. Both pass NULL through. */
wk_tensor *wki_ref(wk_tensor *t);
void wki_unref(wk_tensor *t);

/* t as a kernel's argument, which points into t; an absent array for NULL. */
wki_array wki_array_of(const wk_tensor *t);

/* Notes a write by the running call (wki_enter). It cannot fail. */
void wki_bump_version(wk_tensor *t);

/* Fails, with WK_ERROR_IN_PLACE, if t's elements are read-only, or two of them are the same memory. */
wk_status wki_check_writable(const wk_tensor *t);

/* Whether the two have an element in common. Exact; false with an error raised if memory runs out. */
bool wki_overlap(const wk_tensor *a, const wk_tensor *b);

/* Whether the two are the same elements in the same arrangement. */
bool wki_same_elements(const wk_tensor *a, const wk_tensor *b);

/* Whether whoever holds t's only reference is the only one who can reach its elements. */
bool wki_is_sole_owner(const wk_tensor *t);

/* Gives each leaf data, and a gradient if it has one, on that device and, if it is floating point, of that dtype.
 * Either may be NULL, to stay. Leaves that share storage go on sharing. On failure none has changed. */
wk_status wki_convert_leaves(wk_tensors leaves, const wk_device *device, const wk_dtype *dtype);

/* t's gradient, borrowed, or NULL. */
wk_tensor *wki_grad_of(const wk_tensor *t);

/* Whether a backward pass that was to reach t failed midway since wk_set_grad was last called on it, or this
 * thread has heard of a fault on a GPU since it began t's gradient there. */
bool wki_grad_is_incomplete(const wk_tensor *t);

#endif
