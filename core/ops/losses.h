/* What the losses share. */
#ifndef WICK_CORE_OPS_LOSSES_H
#define WICK_CORE_OPS_LOSSES_H

#include <wick/losses.h>

#include "core/ops/op.h"

/* The inputs of every loss, in order. */
enum { WKI_LOSS_INPUT, WKI_LOSS_TARGET, WKI_LOSS_WEIGHT };

/* wki_options_read, with errors in the op's name. */
void wki_read_loss_options(const wki_op *op, void *options, const void *given, const char *type_name);

wk_status wki_check_reduction(wk_reduction reduction);
wk_tensor *wki_reduce_loss(wk_tensor *losses, wk_reduction reduction);

/* The rest are for the losses over classes. */

static inline int wki_class_dim(const wk_tensor *input) {
    return wki_rank(input) == 1 ? 0 : 1;
}

/* Checks the inputs' shapes and dtypes, and that the target holds classes or, if `is_soft`, probabilities. */
wk_status wki_check_class_inputs(const wki_call *call, bool is_soft);

/* Cross-entropy against probabilities, composed of other ops. Its attributes start with a wk_cross_entropy_options. */
extern const wki_op wki_soft_cross_entropy_op;

/* The gradient of cross-entropy against classes, in ops that can be recorded. */
wk_tensor *wki_composed_cross_entropy_gradient(const wki_backward *b, const wk_cross_entropy_options *options);

#endif
