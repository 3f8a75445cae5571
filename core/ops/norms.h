/* The one pass behind every norm of whole tensors. */
#ifndef WICK_CORE_OPS_NORMS_H
#define WICK_CORE_OPS_NORMS_H

#include <wick/error.h>

/* Each floating-point tensor's p-norm, as one float64 vector with no history. The scope owns it. */
wk_tensor *wki_norms(wk_tensors tensors, double p);

#endif
