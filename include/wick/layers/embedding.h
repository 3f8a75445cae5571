/* The Embedding layer. */
#ifndef WICK_LAYERS_EMBEDDING_H
#define WICK_LAYERS_EMBEDDING_H

#include <wick/embedding.h>
#include <wick/module.h>
#include <wick/random.h>

typedef struct wk_embedding_options {
    size_t size;
    int64_t padding_idx; /* a row that starts at zero and gets no gradient */
    wk_dtype dtype;
    wk_device device;
    wk_generator *generator; /* for the initial values; NULL is the thread's own */
} wk_embedding_options;
#define WK_EMBEDDING_DEFAULTS \
    { sizeof(wk_embedding_options), WK_NO_PADDING_IDX, WK_F32, {WK_DEVICE_CPU, 0}, NULL }
WK_API wk_status wk_embedding_options_init(wk_embedding_options *options, size_t size);

/* wk_embedding with "weight" [num_embeddings, embedding_dim], standard normal at first. */
WK_API wk_module *wk_embedding_new(int64_t num_embeddings, int64_t embedding_dim, const wk_embedding_options *options);

#endif
