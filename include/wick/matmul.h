/* Matrix products. Operands have one dtype, which is not bool. A result is never a view. */
#ifndef WICK_MATMUL_H
#define WICK_MATMUL_H

#include <wick/error.h>

/* [..., M, K] times [..., K, N], with the leading dimensions broadcast. A vector is a row on the left and a column on
 * the right, and that dimension is dropped from the result. */
WK_API wk_tensor *wk_matmul(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_matmul_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);

/* beta * t + alpha * (a times b), for two matrices and a `t` that broadcasts. With beta 0, t's values are not read. */
WK_API wk_tensor *wk_addmm(wk_tensor *t, wk_tensor *a, wk_tensor *b, double beta, double alpha);
WK_API wk_tensor *wk_addmm_(wk_tensor *self, wk_tensor *a, wk_tensor *b, double beta, double alpha);
WK_API wk_tensor *wk_addmm_out(wk_tensor *out, wk_tensor *t, wk_tensor *a, wk_tensor *b, double beta, double alpha);

/* x [..., in] times the transpose of weight [out, in], plus bias [out], which may be NULL. */
WK_API wk_tensor *wk_linear(wk_tensor *x, wk_tensor *weight, wk_tensor *bias);
WK_API wk_tensor *wk_linear_out(wk_tensor *out, wk_tensor *x, wk_tensor *weight, wk_tensor *bias);

#endif
