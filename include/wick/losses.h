/* Loss functions. */
#ifndef WICK_LOSSES_H
#define WICK_LOSSES_H

#include <wick/error.h>

typedef enum { WK_REDUCTION_MEAN, WK_REDUCTION_SUM, WK_REDUCTION_NONE } wk_reduction;

typedef struct wk_cross_entropy_options {
    size_t size;
    wk_reduction reduction;
    wk_tensor *weight; /* [C], or NULL */
    int64_t ignore_index;
    double label_smoothing;
} wk_cross_entropy_options;
#define WK_CROSS_ENTROPY_DEFAULTS \
    { sizeof(wk_cross_entropy_options), WK_REDUCTION_MEAN, NULL, -100, 0 }
WK_API wk_status wk_cross_entropy_options_init(wk_cross_entropy_options *options, size_t size);

/* Logits are [C], [N, C] or [N, C, ...], and `target` holds int64 or uint8 classes in the same shape without C. The
 * mean divides by the weights of the targets that count, so it is NaN, with a zero gradient, if all are ignored. An
 * ignored row may hold anything, and a class can be masked out with -inf. */
WK_API wk_tensor *wk_cross_entropy(wk_tensor *logits, wk_tensor *target, const wk_cross_entropy_options *options);

#endif
