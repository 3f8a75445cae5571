/* The back-end table's kernels for losses. */
#ifndef WICK_CORE_BACKEND_LOSS_H
#define WICK_CORE_BACKEND_LOSS_H

#include <wick/losses.h>

#include "core/backend/backend.h"

/* logits and grad_logits are [N, C, M] of one floating-point dtype, and target is [N, M] of int64 or uint8. `loss`, in
 * the logits' dtype or their compute type, is [N, M] for WK_REDUCTION_NONE and one element otherwise; backward reads
 * its gradient there.
 *
 * With smoothing e, class weights w, and P classes whose logits are not -inf, a row's loss is
 *
 *     -sum over c of share[c] * log_softmax[c],   share[c] = w[c] * ((c is one of the P ? e / P : 0) + (c == target ? 1
 * - e : 0)),
 *
 * and its gradient is softmax * sum(share) - share. A class with no share adds nothing. */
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
