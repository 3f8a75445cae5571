/* Looking at tensors' values, on any device. Nothing here is recorded. */
#ifndef WICK_INSPECT_H
#define WICK_INSPECT_H

#include <stdio.h>
#include <wick/error.h>

/* Writes a line that describes t, and then its values, to six digits. Of more than 1,000 values, only the first and
 * last three along each dimension are shown.
 *
 *     float32 [2, 3] on cpu, requires grad
 *     [[   1 -2.5    3]
 *      [   4    5  nan]]
 */
WK_API wk_status wk_print(wk_tensor *t, FILE *file);

/* Whether the two have one shape and equal values; false on failure. NaN equals nothing. */
WK_API bool wk_equal(wk_tensor *a, wk_tensor *b);

/* Whether everywhere, after broadcasting, a equals b, or both are finite and |a - b| <= atol + rtol * |b|; false on
 * failure. PyTorch's defaults are 1e-5 and 1e-8. */
WK_API bool wk_allclose(wk_tensor *a, wk_tensor *b, double rtol, double atol);

#endif
