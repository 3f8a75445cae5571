/* The Embedding layer. */
#include <inttypes.h>
#include <wick/layers/embedding.h>
#include <wick/scope.h>
#include <wick/views.h>

#include "nn/module.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_embedding_options, generator);

wk_status wk_embedding_options_init(wk_embedding_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_embedding_options)WK_EMBEDDING_DEFAULTS, "wk_embedding_options");
}

static wk_tensor *embedding_forward(wk_module *self, wk_tensor *indices) {
    return wk_embedding(indices, wki_module_tensor(self, WKI_PARAMETER, 0), *(const int64_t *)wk_module_data(self));
}

wk_module *wk_embedding_new(int64_t num_embeddings, int64_t embedding_dim, const wk_embedding_options *options) {
    bool entered = wki_enter("embedding_new", WKI_CALLER);
    wk_embedding_options o = WK_EMBEDDING_DEFAULTS;
    wki_options_read(&o, options, "wk_embedding_options");
    wki_module_check_dtype(o.dtype);
    bool is_padded = o.padding_idx != WK_NO_PADDING_IDX;
    if (num_embeddings < 0 || embedding_dim < 0) {
        wki_fail(WK_ERROR_SHAPE, "a size is negative: %" PRId64 " rows of %" PRId64, num_embeddings, embedding_dim);
    } else if (is_padded && (o.padding_idx < -num_embeddings || o.padding_idx >= num_embeddings)) {
        wki_fail(WK_ERROR_INDEX, "padding_idx %" PRId64 " is out of range for %" PRId64 " rows", o.padding_idx,
                 num_embeddings);
    } else if (is_padded && o.padding_idx < 0) {
        o.padding_idx += num_embeddings;
    }
    wk_scope scope = wk_scope_begin();
    wk_module *self = wk_module_new("Embedding", embedding_forward, &o.padding_idx, sizeof o.padding_idx);
    wk_tensor *weight = wk_randn(WK_INTS(num_embeddings, embedding_dim), o.dtype, o.device, o.generator);
    wk_module_set_extra_repr(self, "%" PRId64 ", %" PRId64, num_embeddings, embedding_dim);
    if (is_padded) {
        wk_zero_(wk_select(weight, 0, o.padding_idx));
        wk_module_set_extra_repr(self, "%s, padding_idx=%" PRId64, wk_module_extra_repr(self), o.padding_idx);
    }
    wk_register_parameter(self, "weight", weight);
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return wk_module_finish(self);
}
