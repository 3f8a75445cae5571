/* The vector loops of label smoothing. A class whose logit is -inf takes no part. */
#ifndef WICK_CORE_CPU_LOSS_LOOPS_H
#define WICK_CORE_CPU_LOSS_LOOPS_H

#include "core/cpu/isa.h"

/* `x` is a row of logits, and `weights` has a value for each. */
typedef struct {
    double (*count)(const void *x, int64_t count);
    double (*weight_sum)(const void *x, const void *weights, int64_t count);
    /* The sum of weights * (max - x). */
    double (*shortfall)(const void *x, const void *weights, int64_t count, double max);
    /* out -= scale * weights */
    void (*subtract_weights)(void *out, const void *x, const void *weights, int64_t count, double scale);
} wki_loss_loops;
WKI_DECLARE_LOOPS(loss)

#endif
