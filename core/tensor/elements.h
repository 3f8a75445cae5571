/* Moving elements with no checks, no version bump and no history: for kernels' glue and for tensors that nobody else
 * has seen yet. Each does nothing, and fails, with an error pending. */
#ifndef WICK_CORE_TENSOR_ELEMENTS_H
#define WICK_CORE_TENSOR_ELEMENTS_H

#include "core/tensor/tensor.h"

/* The job that broadcasts and converts `from` into `to` as exactly as their dtypes allow. */
wki_map_job wki_copy_job(wki_array to, wki_array from);

wk_status wki_copy_array(const wki_backend *backend, wki_array to, wki_array from);
wk_status wki_fill_array(const wki_backend *backend, wki_array to, double value);

/* These return the destination, or NULL. */
wk_tensor *wki_copy_elements(wk_tensor *to, const wk_tensor *from);
wk_tensor *wki_fill_elements(wk_tensor *to, double value);

/* A dense copy that the scope owns. A number stays a number. */
wk_tensor *wki_snapshot(const wk_tensor *t);
/* The same in the host's memory, of a tensor that is dense already. */
wk_tensor *wki_download(const wk_tensor *t);

#endif
