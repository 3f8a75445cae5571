/* What the reductions share: which dimensions go, and the shapes with and without them. */
#ifndef WICK_CORE_OPS_REDUCE_H
#define WICK_CORE_OPS_REDUCE_H

#include "core/ops/op.h"

typedef struct {
    wk_ints dims; /* none means all */
    bool keepdim;
    double parameter; /* a norm's p, a variance's correction */

    /* wki_resolve_reduction fills the rest. */
    unsigned mask;
    int64_t count;      /* the elements behind each result */
    wk_ints kept_shape; /* the result's, with size 1 where a dimension went */
    wk_ints shape;
} wki_reduction;

#define WKI_OVER(...) WKI_WITH(wki_reduction, __VA_ARGS__)
#define WKI_OVER_ALL WKI_OVER(.keepdim = false)

/* Checks the dimensions of a call whose attributes are a wki_reduction. Returns them, or NULL. */
const wki_reduction *wki_resolve_reduction(wki_call *call);

/* Runs the kernel into output 0. */
wk_status wki_run_reduction(const wki_call *call, wki_reduce_kind kind, double divisor);

/* A result or its gradient, shaped to broadcast against the input. */
wk_tensor *wki_with_dims_kept(const wki_reduction *r, wk_tensor *t);

/* Shares each result's gradient equally among the elements of `values` that equal its `extreme`. All three broadcast.
 */
wk_tensor *wki_share_among_ties(wk_tensor *grad, wk_tensor *values, wk_tensor *extreme, wk_ints dims);

#endif
