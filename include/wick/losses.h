/* Loss functions. The mean of no elements is NaN. */
#ifndef WICK_LOSSES_H
#define WICK_LOSSES_H

#include <wick/error.h>

typedef enum {
    WK_REDUCTION_MEAN,
    WK_REDUCTION_SUM,
    WK_REDUCTION_NONE,
    WK_REDUCTION_BATCH_MEAN /* for wk_kl_div only: the sum over the size of dimension 0 */
} wk_reduction;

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
 * ignored row may hold anything. A logit of -inf masks its class out: the row's loss is what it would be without that
 * class, so label smoothing is spread over the others.
 *
 * A floating-point `target` has the logits' shape, and holds each class's probability. It may require grad. No row is
 * ignored then, and the mean divides by the number of rows. */
WK_API wk_tensor *wk_cross_entropy(wk_tensor *logits, wk_tensor *target, const wk_cross_entropy_options *options);

typedef struct wk_nll_loss_options {
    size_t size;
    wk_reduction reduction;
    wk_tensor *weight; /* [C], or NULL */
    int64_t ignore_index;
} wk_nll_loss_options;
#define WK_NLL_LOSS_DEFAULTS \
    { sizeof(wk_nll_loss_options), WK_REDUCTION_MEAN, NULL, -100 }
WK_API wk_status wk_nll_loss_options_init(wk_nll_loss_options *options, size_t size);

/* wk_cross_entropy with classes as targets, for an input that wk_log_softmax has made already. */
WK_API wk_tensor *wk_nll_loss(wk_tensor *input, wk_tensor *target, const wk_nll_loss_options *options);

/* The rest go element by element. `input` and `target` must have one shape, because [N, 1] against [N] would broadcast
 * to a loss that is silently wrong. At least one is floating point, and both may require grad. */

typedef struct wk_loss_options {
    size_t size;
    wk_reduction reduction;
    double delta; /* where wk_huber_loss turns from a parabola to a line; positive */
    double beta;  /* the same for wk_smooth_l1_loss; 0 gives wk_l1_loss */
} wk_loss_options;
#define WK_LOSS_DEFAULTS \
    { sizeof(wk_loss_options), WK_REDUCTION_MEAN, 1, 1 }
WK_API wk_status wk_loss_options_init(wk_loss_options *options, size_t size);

/* With d = |input - target|: d^2; d; d^2 / 2 below delta and delta * (d - delta / 2) above; and that over delta, with
 * beta for delta. */
WK_API wk_tensor *wk_mse_loss(wk_tensor *input, wk_tensor *target, const wk_loss_options *options);
WK_API wk_tensor *wk_l1_loss(wk_tensor *input, wk_tensor *target, const wk_loss_options *options);
WK_API wk_tensor *wk_huber_loss(wk_tensor *input, wk_tensor *target, const wk_loss_options *options);
WK_API wk_tensor *wk_smooth_l1_loss(wk_tensor *input, wk_tensor *target, const wk_loss_options *options);

typedef struct wk_kl_div_options {
    size_t size;
    wk_reduction reduction;
    int log_target; /* true or false: the target too holds logarithms */
} wk_kl_div_options;
#define WK_KL_DIV_DEFAULTS \
    { sizeof(wk_kl_div_options), WK_REDUCTION_MEAN, false }
WK_API wk_status wk_kl_div_options_init(wk_kl_div_options *options, size_t size);

/* target * (log(target) - input), for an input of log-probabilities; both are floating point. Where the target is 0 so
 * is the loss, and neither gets a gradient. WK_REDUCTION_BATCH_MEAN gives the rows' mean Kullback-Leibler divergence.
 */
WK_API wk_tensor *wk_kl_div(wk_tensor *input, wk_tensor *target, const wk_kl_div_options *options);

typedef struct wk_bce_options {
    size_t size;
    wk_reduction reduction;
    /* Each is NULL, or broadcasts to the input's shape and does not require grad. */
    wk_tensor *weight, *pos_weight;
} wk_bce_options;
#define WK_BCE_DEFAULTS \
    { sizeof(wk_bce_options), WK_REDUCTION_MEAN, NULL, NULL }
WK_API wk_status wk_bce_options_init(wk_bce_options *options, size_t size);

/* -weight * (pos_weight * target * log(sigmoid(input)) + (1 - target) * log(1 - sigmoid(input))), with no overflow. The
 * mean divides by the number of elements. */
WK_API wk_tensor *wk_binary_cross_entropy_with_logits(wk_tensor *input, wk_tensor *target,
                                                      const wk_bce_options *options);

#endif
