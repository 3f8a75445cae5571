/* Attention in several chunks, and the layers that are built on it and on the recurrent kernels. */
#include <wick/attention.h>
#include <wick/layers/attention.h>
#include <wick/layers/recurrent.h>

#include "tests/cuda/support/helpers.h"

typedef struct {
    int64_t batch, heads, key_heads, queries, keys;
    bool is_causal;
    double dropout_p;
    wk_ints mask;
    wk_dtype dtype, mask_dtype;
} attention_case;

/* With one multiprocessor, a chunk holds 65,536 scores. */
static const attention_case cases[] = {
    {1, 1, 1, 270, 275, true, 0.25, {0, {0}}, WK_F32, WK_F32},         /* two chunks of queries */
    {2, 6, 3, 70, 131, false, 0, {3, {6, 1, 131}}, WK_F32, WK_F32},    /* chunks of matrices */
    {2, 3, 3, 65, 210, false, 0, {4, {2, 1, 65, 1}}, WK_F64, WK_F64},  /* that end within a batch */
    {1, 2, 1, 33, 1030, false, 0.5, {2, {33, 1030}}, WK_BF16, WK_F32}, /* a block for each row */
    {2, 2, 2, 9, 5, true, 0.5, {4, {2, 1, 9, 5}}, WK_F64, WK_BOOL},
    {2, 2, 1, 7, 12, true, 0.125, {4, {2, 2, 7, 12}}, WK_BF16, WK_BF16},
};

static wk_tensor *attend(wk_tensors in, void *user) {
    const attention_case *c = user;
    wk_attention_options options = WK_ATTENTION_DEFAULTS;
    options.attn_mask = c->mask.n ? in.v[3] : NULL;
    options.is_causal = c->is_causal;
    options.dropout_p = c->dropout_p;
    options.enable_gqa = true;
    return wk_scaled_dot_product_attention(in.v[0], in.v[1], in.v[2], &options);
}

/* As a projection leaves them, with the heads of a position together. */
static wk_tensor *random_heads(const attention_case *c, int64_t heads, int64_t length, int64_t width) {
    wk_tensor *t = wk_randn(WK_INTS(c->batch, length, heads, width), c->dtype, WK_CPU, NULL);
    return wk_requires_grad_(wk_detach(wk_transpose(t, 1, 2)), true);
}

TEST_EACH(attention_in_chunks_is_like_the_cpu, COUNT_OF(cases)) {
    const double tolerances[] = {[WK_F32] = 1e-5, [WK_F64] = 1e-13, [WK_BF16] = 1e-2};
    const attention_case *c = &cases[_i];
    sim_get_settings()->multiprocessors = 1;
    wk_tensor *mask = wk_randn(c->mask, WK_F32, WK_CPU, NULL);
    mask = c->mask_dtype == WK_BOOL ? wk_gt(mask, wk_scalar(0))
                                    : wk_requires_grad_(wk_to_dtype(mask, c->mask_dtype), true);
    wk_tensor *in[] = {random_heads(c, c->heads, c->queries, 3), random_heads(c, c->key_heads, c->keys, 3),
                       random_heads(c, c->key_heads, c->keys, 2), mask};
    assert_like_cpu(attend, ((wk_tensors){in, c->mask.n ? 4 : 3}), (void *)c, tolerances[c->dtype]);
}

TEST(attention_keeps_to_its_workspace_and_takes_all_heads_in_one_product) {
    sim_get_settings()->multiprocessors = 1;
    wk_tensor *many = wk_transpose(wk_ones(WK_INTS(5, 8, 3, 4), WK_F32, GPU), 1, 2);
    wk_tensor *one = wk_ones(WK_INTS(512, 1), WK_F32, GPU);
    sim_counters start = sim_get_counters();
    wk_scaled_dot_product_attention(many, many, many, NULL);
    ck_assert_uint_eq(sim_counters_since(start).products, 2);
    ck_assert_uint_eq(sim_counters_since(start).synchronizations, 0);
    size_t before = wk_memory_stat(GPU, WK_MEMORY_LIVE_BYTES);
    wk_memory_reset_peak(GPU);
    assert_equal(wk_scaled_dot_product_attention(one, one, one, NULL), one);
    ck_assert_uint_lt(wk_memory_stat(GPU, WK_MEMORY_PEAK_BYTES) - before, sizeof(float) * 512 * 512 / 2);
}

enum { LSTM, GRU, MULTIHEAD, LAYERS };

static wk_module *layer_like(int kind, const wk_tensor *x) {
    if (kind == MULTIHEAD) {
        wk_multihead_attention_options options = WK_MULTIHEAD_ATTENTION_DEFAULTS;
        options.add_bias_kv = true;
        options.dropout = 0.25;
        options.dtype = wk_dtype_of(x);
        options.device = wk_device_of(x);
        return wk_multihead_attention_new(4, 2, &options);
    }
    wk_rnn_options options = WK_RNN_DEFAULTS;
    options.bidirectional = true;
    options.proj_size = kind == LSTM ? 2 : 0;
    options.dtype = wk_dtype_of(x);
    options.device = wk_device_of(x);
    return (kind == LSTM ? wk_lstm_new : wk_gru_new)(4, 5, &options);
}

/* The results, and the gradients of the input and the parameters, in one vector. */
static wk_tensor *train_layer(wk_tensors in, void *kind) {
    wk_tensor *x = wk_requires_grad_(wk_detach(in.v[0]), true);
    wk_module *layer = layer_like(*(const int *)kind, x);
    wk_tensors results = wk_forward_many(layer, WK_TENSORS(x));
    wk_tensors parameters = wk_parameters(layer);
    wk_tensor *all = wk_zeros(WK_INTS(0), wk_dtype_of(x), wk_device_of(x));
    for (size_t i = 0; i < results.n; i++) {
        all = wk_cat(WK_TENSORS(all, wk_flatten(results.v[i], 0, -1)), 0);
    }
    wk_backward(wk_sum(wk_sin(all)));
    for (size_t i = 0; i <= parameters.n; i++) {
        all = wk_cat(WK_TENSORS(all, wk_flatten(wk_grad(i < parameters.n ? parameters.v[i] : x), 0, -1)), 0);
    }
    wk_module_free(layer);
    return wk_detach(all);
}

TEST_EACH(sequence_layers_are_like_the_cpu, 2 * LAYERS) {
    int kind = _i % LAYERS;
    wk_tensor *x = wk_randn(WK_INTS(3, 2, 4), _i < LAYERS ? WK_F32 : WK_F64, WK_CPU, NULL);
    assert_like_cpu(train_layer, WK_TENSORS(x), &kind, _i < LAYERS ? 1e-6 : 1e-14);
}
