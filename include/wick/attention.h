/* Attention. */
#ifndef WICK_ATTENTION_H
#define WICK_ATTENTION_H

#include <math.h>
#include <wick/random.h>

typedef struct wk_attention_options {
    size_t size;
    /* NULL, or it broadcasts to [..., L, S]. A bool mask is true where a query may see a key. A floating-point one is
     * added to the scores, and has a gradient. */
    wk_tensor *attn_mask;
    double dropout_p;        /* drops the weights that wk_dropout would drop from a row-major [..., L, S] */
    bool is_causal;          /* query i sees no key after key i, whatever the mask allows */
    bool enable_gqa;         /* dimension -3 holds heads, and each of key and value serves a run of the query's */
    double scale;            /* of the products; NAN, the default, is 1 / sqrt(E) */
    wk_generator *generator; /* for dropout; NULL is the thread's own */
} wk_attention_options;
#define WK_ATTENTION_DEFAULTS \
    { sizeof(wk_attention_options), NULL, 0, false, false, NAN, NULL }
WK_API wk_status wk_attention_options_init(wk_attention_options *options, size_t size);

/* softmax(query key' * scale + mask) value, for query [..., L, E], key [..., S, E] and value [..., S, V] of one
 * floating-point dtype, whose leading dimensions broadcast. A query that sees no key gives zeros, and adds nothing to
 * any gradient.
 *
 * The result is [..., L, V], with the query's order of dimensions in memory: heads that were transposed out of
 * [B, L, H, E] go back with no copy. The [..., L, S] weights are never held whole, except for gradients of gradients.
 */
WK_API wk_tensor *wk_scaled_dot_product_attention(wk_tensor *query, wk_tensor *key, wk_tensor *value,
                                                  const wk_attention_options *options);

#endif
