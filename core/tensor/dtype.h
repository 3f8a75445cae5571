/* What dtypes can hold, and PyTorch's rules for mixing them. */
#ifndef WICK_CORE_TENSOR_DTYPE_H
#define WICK_CORE_TENSOR_DTYPE_H

#include <wick/error.h>

typedef enum { WKI_KIND_BOOL, WKI_KIND_INTEGER, WKI_KIND_FLOAT } wki_dtype_kind;

typedef struct {
    const char *name;
    size_t size;
    wki_dtype_kind kind;
    int order; /* each dtype promotes to those of a higher order */
} wki_dtype_facts;

/* For a dtype that is known to be valid, as a tensor's is. */
extern const wki_dtype_facts wki_dtypes[WK_BOOL + 1];

wk_status wki_check_dtype(wk_dtype dtype);

/* Fails if storing `value` as `dtype` would overflow. */
wk_status wki_check_fits(double value, wk_dtype dtype);

/* The smallest dtype that holds both. */
wk_dtype wki_promote(wk_dtype a, wk_dtype b);

/* The dtype of an op on these tensors, of which any may be NULL. Within one kind (bool, integer, floating point), a
 * tensor with dimensions outranks one without, which outranks a number. */
wk_dtype wki_result_dtype(wk_tensor *const *tensors, size_t count);

/* Whether a result may be stored as `to` with no change of kind downward. */
bool wki_can_cast(wk_dtype from, wk_dtype to);

/* float32, float64 or int64: what element-wise kernels compute in. */
wk_dtype wki_compute_dtype(wk_dtype dtype);

#endif
