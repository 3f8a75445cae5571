/* Gradients for any view, from its geometry alone. */
#ifndef WICK_CORE_OPS_STRIDED_H
#define WICK_CORE_OPS_STRIDED_H

#include "core/ops/op.h"

/* Two geometries over one storage. Every element of `view` is one of `base`'s. */
typedef struct {
    wki_geometry base, view;
} wki_placement;

/* The nodes of Note [Views] in autograd/history.c. Their attributes are a wki_placement. The first has the base as its
 * input; the splice has the old base and the view's new values. */
extern const wki_op wki_view_of_base_op, wki_splice_op;

/* Adds t's elements into zeroed storage at `from`, and reads the result out at `to`. It can be recorded. */
wk_tensor *wki_transfer(wk_tensor *t, const wki_geometry *from, const wki_geometry *to);

#endif
