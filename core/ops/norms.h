/* The one pass behind every norm of whole tensors. */
#ifndef WICK_CORE_OPS_NORMS_H
#define WICK_CORE_OPS_NORMS_H

#include "core/backend/optimizer.h"

/* Each floating-point tensor's p-norm, as one float64 vector with no history. The scope owns it. */
wk_tensor *wki_norms(wk_tensors tensors, double p);

/* The arrays of floating-point tensors on one device, which the scope owns. NULL on failure. */
wki_array *wki_arrays_to_measure(wk_tensors tensors);

/* The back end's `measure`, into a tensor of rank 0 that the scope owns: float64 if any array is, and else float32. */
wk_tensor *wki_total_norm(wk_device device, const wki_array *arrays, size_t count, const wki_measure_args *args);

#endif
