/* The back-end table's kernels for losses. */
#ifndef WICK_CORE_BACKEND_LOSS_H
#define WICK_CORE_BACKEND_LOSS_H

#include <wick/losses.h>

#include "core/backend/backend.h"

/* logits and grad_logits are [N, C, M] of one floating-point dtype, and target is [N, M] of int64 or uint8. `loss`, in
 * the logits' dtype, is [N, M] for WK_REDUCTION_NONE and one element otherwise; backward reads its gradient there. */
typedef struct {
    wki_array logits, target, loss, grad_logits;
    wki_array weight; /* optional [C], of any floating-point dtype */
    wki_array saved;  /* 2 * N * M + 1 contiguous float64, which forward fills as it likes for backward */
    wk_reduction reduction;
    int64_t ignore_index;
    double label_smoothing;
} wki_cross_entropy_args;

typedef struct wki_loss_kernels {
    /* A target out of range is WK_ERROR_INDEX, with the value and its position. */
    wk_status (*cross_entropy)(const wki_cross_entropy_args *args);
    wk_status (*cross_entropy_backward)(const wki_cross_entropy_args *args);
} wki_loss_kernels;

#endif
