/* Attention's weights, composed of other ops, for when they are needed whole. */
#ifndef WICK_CORE_OPS_ATTENTION_H
#define WICK_CORE_OPS_ATTENTION_H

#include <wick/error.h>

/* softmax(query key' * scale + mask), with zeros for a query that sees no key. The mask may be NULL. */
wk_tensor *wki_attention_weights(wk_tensor *query, wk_tensor *key, wk_tensor *mask, double scale, bool is_causal);

#endif
