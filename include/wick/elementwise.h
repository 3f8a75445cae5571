/* Element-wise ops. Operands broadcast and dtypes promote as in PyTorch, and any operand can be a wk_scalar.
 *
 * Here and in every other header, a trailing _ writes the result over the first operand, and _out writes it into
 * `out`, which must have the result's shape and dtype already and may have any strides. Both return the destination.
 * A destination may overlap an operand, but not itself. An _out call cannot be recorded, so it refuses arguments
 * that require grad. */
#ifndef WICK_ELEMENTWISE_H
#define WICK_ELEMENTWISE_H

#include <wick/error.h>

/* Arithmetic. wk_div is true division: integers give float32. */
WK_API wk_tensor *wk_add(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_add_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_add_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_sub(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_sub_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_sub_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_mul(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_mul_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_mul_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_div(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_div_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_div_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_pow(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_pow_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_pow_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);

/* The same with a number on the right. A whole number counts as an integer, so it leaves an integer dtype as it is. */
WK_API wk_tensor *wk_add_scalar(wk_tensor *t, double value);
WK_API wk_tensor *wk_add_scalar_(wk_tensor *self, double value);
WK_API wk_tensor *wk_sub_scalar(wk_tensor *t, double value);
WK_API wk_tensor *wk_sub_scalar_(wk_tensor *self, double value);
WK_API wk_tensor *wk_mul_scalar(wk_tensor *t, double value);
WK_API wk_tensor *wk_mul_scalar_(wk_tensor *self, double value);
WK_API wk_tensor *wk_div_scalar(wk_tensor *t, double value);
WK_API wk_tensor *wk_div_scalar_(wk_tensor *self, double value);
WK_API wk_tensor *wk_pow_scalar(wk_tensor *t, double value);
WK_API wk_tensor *wk_pow_scalar_(wk_tensor *self, double value);
/* wk_pow_scalar(t, 2). */
WK_API wk_tensor *wk_square(wk_tensor *t);

/* t + value * a * b, t + value * a / b, and start + weight * (end - start). */
WK_API wk_tensor *wk_addcmul(wk_tensor *t, wk_tensor *a, wk_tensor *b, double value);
WK_API wk_tensor *wk_addcmul_(wk_tensor *self, wk_tensor *a, wk_tensor *b, double value);
WK_API wk_tensor *wk_addcmul_out(wk_tensor *out, wk_tensor *t, wk_tensor *a, wk_tensor *b, double value);
WK_API wk_tensor *wk_addcdiv(wk_tensor *t, wk_tensor *a, wk_tensor *b, double value);
WK_API wk_tensor *wk_addcdiv_(wk_tensor *self, wk_tensor *a, wk_tensor *b, double value);
WK_API wk_tensor *wk_addcdiv_out(wk_tensor *out, wk_tensor *t, wk_tensor *a, wk_tensor *b, double value);
WK_API wk_tensor *wk_lerp(wk_tensor *start, wk_tensor *end, wk_tensor *weight);
WK_API wk_tensor *wk_lerp_(wk_tensor *self, wk_tensor *end, wk_tensor *weight);
WK_API wk_tensor *wk_lerp_out(wk_tensor *out, wk_tensor *start, wk_tensor *end, wk_tensor *weight);

/* These keep the dtype. */
WK_API wk_tensor *wk_neg(wk_tensor *t);
WK_API wk_tensor *wk_neg_(wk_tensor *self);
WK_API wk_tensor *wk_neg_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_abs(wk_tensor *t);
WK_API wk_tensor *wk_abs_(wk_tensor *self);
WK_API wk_tensor *wk_abs_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_sign(wk_tensor *t);
WK_API wk_tensor *wk_sign_(wk_tensor *self);
WK_API wk_tensor *wk_sign_out(wk_tensor *out, wk_tensor *t);

/* So do these, whose gradient is zero. wk_round takes a half to the even number. */
WK_API wk_tensor *wk_floor(wk_tensor *t);
WK_API wk_tensor *wk_floor_(wk_tensor *self);
WK_API wk_tensor *wk_floor_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_ceil(wk_tensor *t);
WK_API wk_tensor *wk_ceil_(wk_tensor *self);
WK_API wk_tensor *wk_ceil_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_round(wk_tensor *t);
WK_API wk_tensor *wk_round_(wk_tensor *self);
WK_API wk_tensor *wk_round_out(wk_tensor *out, wk_tensor *t);

/* These give float32 for integers. */
WK_API wk_tensor *wk_reciprocal(wk_tensor *t);
WK_API wk_tensor *wk_reciprocal_(wk_tensor *self);
WK_API wk_tensor *wk_reciprocal_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_sqrt(wk_tensor *t);
WK_API wk_tensor *wk_sqrt_(wk_tensor *self);
WK_API wk_tensor *wk_sqrt_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_rsqrt(wk_tensor *t);
WK_API wk_tensor *wk_rsqrt_(wk_tensor *self);
WK_API wk_tensor *wk_rsqrt_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_exp(wk_tensor *t);
WK_API wk_tensor *wk_exp_(wk_tensor *self);
WK_API wk_tensor *wk_exp_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_expm1(wk_tensor *t);
WK_API wk_tensor *wk_expm1_(wk_tensor *self);
WK_API wk_tensor *wk_expm1_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_log(wk_tensor *t);
WK_API wk_tensor *wk_log_(wk_tensor *self);
WK_API wk_tensor *wk_log_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_log1p(wk_tensor *t);
WK_API wk_tensor *wk_log1p_(wk_tensor *self);
WK_API wk_tensor *wk_log1p_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_sin(wk_tensor *t);
WK_API wk_tensor *wk_sin_(wk_tensor *self);
WK_API wk_tensor *wk_sin_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_cos(wk_tensor *t);
WK_API wk_tensor *wk_cos_(wk_tensor *self);
WK_API wk_tensor *wk_cos_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_atan2(wk_tensor *y, wk_tensor *x);
WK_API wk_tensor *wk_atan2_(wk_tensor *self, wk_tensor *x);
WK_API wk_tensor *wk_atan2_out(wk_tensor *out, wk_tensor *y, wk_tensor *x);
WK_API wk_tensor *wk_erf(wk_tensor *t);
WK_API wk_tensor *wk_erf_(wk_tensor *self);
WK_API wk_tensor *wk_erf_out(wk_tensor *out, wk_tensor *t);

/* A NaN wins. A tie shares the gradient equally. */
WK_API wk_tensor *wk_minimum(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_minimum_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_maximum(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_maximum_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);

/* Either bound may be NULL. Where t equals a bound, it gets no gradient if the bounds are numbers, and half otherwise.
 */
WK_API wk_tensor *wk_clamp(wk_tensor *t, wk_tensor *min, wk_tensor *max);
WK_API wk_tensor *wk_clamp_(wk_tensor *self, wk_tensor *min, wk_tensor *max);
WK_API wk_tensor *wk_clamp_out(wk_tensor *out, wk_tensor *t, wk_tensor *min, wk_tensor *max);

/* Comparisons and tests give bool; in place they store 0 or 1 in self's dtype. */
WK_API wk_tensor *wk_eq(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_eq_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_eq_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_ne(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_ne_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_ne_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_lt(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_lt_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_lt_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_le(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_le_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_le_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_gt(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_gt_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_gt_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_ge(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_ge_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_ge_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_logical_and(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_logical_and_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_logical_and_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_logical_or(wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_logical_or_(wk_tensor *self, wk_tensor *other);
WK_API wk_tensor *wk_logical_or_out(wk_tensor *out, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_logical_not(wk_tensor *t);
WK_API wk_tensor *wk_logical_not_(wk_tensor *self);
WK_API wk_tensor *wk_logical_not_out(wk_tensor *out, wk_tensor *t);
WK_API wk_tensor *wk_isnan(wk_tensor *t);
WK_API wk_tensor *wk_isinf(wk_tensor *t);
WK_API wk_tensor *wk_isfinite(wk_tensor *t);

/* `condition` and `mask` are bool. */
WK_API wk_tensor *wk_where(wk_tensor *condition, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_where_out(wk_tensor *out, wk_tensor *condition, wk_tensor *a, wk_tensor *b);
WK_API wk_tensor *wk_masked_fill(wk_tensor *t, wk_tensor *mask, double value);
WK_API wk_tensor *wk_masked_fill_(wk_tensor *self, wk_tensor *mask, double value);

#endif
