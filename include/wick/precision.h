/* Mixed precision: matrix products in bfloat16, and what is sensitive to rounding in float32.
 *
 *     wk_dtype before = wk_set_autocast(WK_BF16);
 *     wk_tensor *loss = wk_cross_entropy(wk_forward(model, batch.inputs), batch.targets, NULL);
 *     wk_set_autocast(before);
 *     wk_backward(loss);
 *
 * Parameters, their gradients and the optimizer's state stay float32. bfloat16 has float32's range, so the loss needs
 * no scaling. The rules are the same on every device. */
#ifndef WICK_PRECISION_H
#define WICK_PRECISION_H

#include <wick/error.h>

/* For this thread: WK_BF16 turns autocast on, and WK_F32 off. Returns what it was.
 *
 * While it is on, matrix products, linear, convolutions and attention convert their float32 inputs to bfloat16, and
 * losses, norms other than batch norm, softmax, softplus, sums, logsumexp, exp, expm1, log, log1p, pow, square, rsqrt
 * and reciprocal convert their bfloat16 inputs to float32. The conversions are recorded like any op. float64, and the
 * in-place and out forms, are left alone.
 *
 * Backward follows the types that forward used, whatever the setting is by then. A custom function's backward and an
 * activation checkpoint's second run get the setting of their first run. */
WK_API wk_dtype wk_set_autocast(wk_dtype dtype);
WK_API wk_dtype wk_get_autocast(void);

#endif
