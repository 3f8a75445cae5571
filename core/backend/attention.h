/* The back-end table's kernels for attention. */
#ifndef WICK_CORE_BACKEND_ATTENTION_H
#define WICK_CORE_BACKEND_ATTENTION_H

#include "core/backend/backend.h"

/* Every array has rank 4, and the dimensions are these. */
enum { WKI_ATTENTION_BATCH, WKI_ATTENTION_HEAD, WKI_ATTENTION_ROW, WKI_ATTENTION_COLUMN };

/* A row of `statistics`. Weight j is exp(score j - shift) * factor, and both are 0 for a query that sees no key. One
 * number would not do: added to the score of a row that is masked with -1e9 throughout, the sum's logarithm is lost. */
enum { WKI_ATTENTION_SHIFT, WKI_ATTENTION_FACTOR, WKI_ATTENTION_STATISTICS };

/* G divides H, and query head h goes with key head h / (H / G). Only E may be 0. The first five arrays have one
 * floating-point dtype, and the compute dtype is that one, or float32 for bfloat16. */
typedef struct {
    wki_array query, key, value; /* [B, H, L, E], [B, G, S, E], [B, G, S, V] */
    wki_array out, grad;         /* [B, H, L, V]; `out` is dense, with contiguous rows */
    wki_array mask;              /* optional, [B, H, L, S]: bool, true where a key is seen, or floats to add */
    wki_array statistics;        /* [B, H, L, 2], row-major, of the compute dtype */

    /* Each is optional, of the compute dtype and dense, with contiguous rows. grad_mask comes full of zeros, and has
     * size 1 along the dimensions to sum over. */
    wki_array grad_query, grad_key, grad_value, grad_mask;

    double scale;
    bool is_causal;
    double dropout_p; /* below 1; a weight's row-major position in [B, H, L, S] is its place in the draw */
    wki_draw draw;
} wki_attention_args;

typedef struct wki_attention_kernels {
    /* query, key, value, mask -> out, statistics */
    wk_status (*forward)(const wki_attention_args *args);
    /* all of those, and grad -> the gradients */
    wk_status (*backward)(const wki_attention_args *args);
} wki_attention_kernels;

#endif
