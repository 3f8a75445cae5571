/* Ops over lists of tensors of any sizes, strides and dtypes, each as one parallel pass.
 *
 * Entry i is computed as the op of the same name would compute it, gradients included. A list of operands is as long
 * as the first list, or holds one tensor, such as a wk_scalar, for all. `results` has room for one tensor an entry.
 * If one entry is refused, none is written. */
#ifndef WICK_FOREACH_H
#define WICK_FOREACH_H

#include <wick/error.h>

/* Each tensor's p-norm, for any p, summed in float64 and safe from overflow. An empty tensor's is 0, or infinity for a
 * negative p. The results are separate elements of one buffer; they are not views, and have a version counter each. */
WK_API wk_status wk_foreach_norm(wk_tensor **norms, wk_tensors tensors, double p);

/* The p-norm of all their elements together, with no history; 0 if there are none. It is float64 if any tensor is, and
 * float32 otherwise. */
WK_API wk_tensor *wk_get_total_norm(wk_tensors tensors, double p);

WK_API wk_status wk_foreach_add(wk_tensor **results, wk_tensors a, wk_tensors b);
WK_API wk_status wk_foreach_add_(wk_tensors self, wk_tensors other);
WK_API wk_status wk_foreach_sub(wk_tensor **results, wk_tensors a, wk_tensors b);
WK_API wk_status wk_foreach_sub_(wk_tensors self, wk_tensors other);
WK_API wk_status wk_foreach_mul(wk_tensor **results, wk_tensors a, wk_tensors b);
WK_API wk_status wk_foreach_mul_(wk_tensors self, wk_tensors other);
WK_API wk_status wk_foreach_div(wk_tensor **results, wk_tensors a, wk_tensors b);
WK_API wk_status wk_foreach_div_(wk_tensors self, wk_tensors other);
WK_API wk_status wk_foreach_lerp(wk_tensor **results, wk_tensors start, wk_tensors end, wk_tensors weight);
WK_API wk_status wk_foreach_lerp_(wk_tensors self, wk_tensors end, wk_tensors weight);
WK_API wk_status wk_foreach_addcmul(wk_tensor **results, wk_tensors t, wk_tensors a, wk_tensors b, double value);
WK_API wk_status wk_foreach_addcmul_(wk_tensors self, wk_tensors a, wk_tensors b, double value);
WK_API wk_status wk_foreach_addcdiv(wk_tensor **results, wk_tensors t, wk_tensors a, wk_tensors b, double value);
WK_API wk_status wk_foreach_addcdiv_(wk_tensors self, wk_tensors a, wk_tensors b, double value);
WK_API wk_status wk_foreach_sqrt(wk_tensor **results, wk_tensors t);
WK_API wk_status wk_foreach_sqrt_(wk_tensors self);
WK_API wk_status wk_foreach_clamp_(wk_tensors self, wk_tensors min, wk_tensors max);
WK_API wk_status wk_foreach_copy_(wk_tensors self, wk_tensors source);
WK_API wk_status wk_foreach_zero_(wk_tensors self);

#endif
