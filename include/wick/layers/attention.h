/* Multi-head attention. */
#ifndef WICK_LAYERS_ATTENTION_H
#define WICK_LAYERS_ATTENTION_H

#include <wick/module.h>
#include <wick/random.h>

typedef struct wk_multihead_attention_options {
    size_t size;
    double dropout;     /* of the weights, in training, drawn from the thread's generator */
    bool bias;          /* learn "in_proj_bias" and "out_proj.bias" */
    bool add_bias_kv;   /* learn one more key and value, "bias_k" and "bias_v", that every query sees */
    bool add_zero_attn; /* add a key and a value of zeros that every query sees */
    bool batch_first;   /* the query, key, value and result are [N, length, width] */
    int64_t kdim, vdim; /* the widths of the key and the value; 0 is embed_dim */
    wk_dtype dtype;
    wk_device device;
    wk_generator *generator; /* for the initial values; NULL is the thread's own */
} wk_multihead_attention_options;
#define WK_MULTIHEAD_ATTENTION_DEFAULTS \
    { sizeof(wk_multihead_attention_options), 0, true, false, false, false, 0, 0, WK_F32, {WK_DEVICE_CPU, 0}, NULL }
WK_API wk_status wk_multihead_attention_options_init(wk_multihead_attention_options *options, size_t size);

/* It has "in_proj_weight" [3 * embed_dim, embed_dim], or with another kdim or vdim "q_proj_weight", "k_proj_weight" and
 * "v_proj_weight", and a Linear, "out_proj". wk_forward is self-attention with no mask, and wk_forward_many takes one
 * input, or a query, a key and a value. */
WK_API wk_module *wk_multihead_attention_new(int64_t embed_dim, int64_t num_heads,
                                             const wk_multihead_attention_options *options);

/* A bool mask is true where a key is HIDDEN, the opposite of wk_scaled_dot_product_attention's, as in PyTorch. A
 * floating-point one is added to the scores. */
typedef struct wk_multihead_attention_forward_options {
    size_t size;
    bool is_causal;              /* query i sees no key after key i; it needs no attn_mask */
    bool average_attn_weights;   /* over the heads */
    wk_tensor *key_padding_mask; /* [N, S], or NULL */
    wk_tensor *attn_mask;        /* [L, S] or [N * num_heads, L, S], or NULL */
} wk_multihead_attention_forward_options;
#define WK_MULTIHEAD_ATTENTION_FORWARD_DEFAULTS \
    { sizeof(wk_multihead_attention_forward_options), false, true, NULL, NULL }
WK_API wk_status wk_multihead_attention_forward_options_init(wk_multihead_attention_forward_options *options,
                                                             size_t size);

/* Takes query [L, N, embed_dim], key [S, N, kdim] and value [S, N, vdim], and gives [L, N, embed_dim]. N may be missing
 * from all the shapes. A query that sees no key gets weights of zero.
 *
 * Unless `weights` is NULL, it receives the weights after dropout, [N, L, S] or [N, num_heads, L, S]. That rules out
 * the fused kernel, so it takes longer, and memory in proportion to L * S. */
WK_API wk_tensor *wk_multihead_attention_forward(wk_module *module, wk_tensor *query, wk_tensor *key, wk_tensor *value,
                                                 const wk_multihead_attention_forward_options *options,
                                                 wk_tensor **weights);

#endif
