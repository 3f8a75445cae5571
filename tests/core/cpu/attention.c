/* Fused attention against its definition in plain ops, and what it promises of memory, layout and threads. */
#include <wick/attention.h>
#include <wick/dropout.h>

#include "tests/core/cpu/arrays.h"

enum { QUERY, KEY, VALUE, MASK, INPUTS };

typedef struct {
    int64_t batch, heads, key_heads, queries, keys, width, value_width;
    double dropout_p;
    wk_ints mask;
    bool is_causal, is_boolean;
} attention_case;

/* Sizes on both sides of a vector, a tile, and a block of keys and of queries. */
static const attention_case cases[] = {
    {2, 3, 3, 33, 65, 7, 18, 0, {0, {0}}, false, false},
    {1, 1, 1, 300, 300, 16, 8, 0, {0, {0}}, true, false},
    {1, 2, 1, 70, 200, 8, 8, 0.25, {0, {0}}, true, false},
    {1, 4, 2, 130, 67, 5, 3, 0, {3, {4, 130, 67}}, true, false},
    {2, 2, 2, 1, 131, 32, 32, 0.5, {4, {2, 1, 1, 131}}, false, true},
    {2, 2, 2, 97, 70, 4, 4, 0.25, {4, {2, 1, 1, 70}}, false, false},
    {3, 1, 1, 40, 90, 3, 70, 0, {2, {40, 90}}, true, true},
    {2, 2, 1, 9, 66, 330, 2, 0, {2, {9, 66}}, false, false},
};

typedef struct {
    wk_tensor *in[INPUTS], *upstream;
} operands;

typedef struct {
    wk_tensor *out, *grads[INPUTS];
} outcome;

/* In float64, with values that bfloat16 holds. */
static wk_tensor *random_values(wk_ints shape) {
    return wk_to_dtype(wk_randn(shape, WK_BF16, WK_CPU, NULL), WK_F64);
}

static operands operands_for(const attention_case *c) {
    operands o = {{random_values(WK_INTS(c->batch, c->heads, c->queries, c->width)),
                   random_values(WK_INTS(c->batch, c->key_heads, c->keys, c->width)),
                   random_values(WK_INTS(c->batch, c->key_heads, c->keys, c->value_width)),
                   c->mask.n ? random_values(c->mask) : NULL},
                  random_values(WK_INTS(c->batch, c->heads, c->queries, c->value_width))};
    if (c->is_boolean) {
        o.in[MASK] = wk_gt(o.in[MASK], wk_scalar(0));
        wk_fill_(wk_select(o.in[MASK], -1, 0), 1);
    }
    return o;
}

typedef wk_tensor *attention_fn(wk_tensor *query, wk_tensor *key, wk_tensor *value, const wk_attention_options *o);

static wk_tensor *for_each_head(wk_tensor *t, int64_t heads) {
    wk_ints s = wk_shape(t);
    t = wk_expand(wk_unsqueeze(t, 2), WK_INTS(s.v[0], s.v[1], heads / s.v[1], s.v[2], s.v[3]));
    return wk_flatten(t, 1, 2);
}

static wk_tensor *by_definition(wk_tensor *query, wk_tensor *key, wk_tensor *value, const wk_attention_options *o) {
    int64_t heads = wk_size(query, 1);
    wk_tensor *scores = wk_matmul(query, wk_transpose(for_each_head(key, heads), 2, 3));
    scores = wk_div_scalar(scores, sqrt((double)wk_size(query, 3)));
    if (o->attn_mask) {
        scores = wk_add(scores, wk_dtype_of(o->attn_mask) == WK_BOOL ? wk_log(o->attn_mask) : o->attn_mask);
    }
    if (o->is_causal) {
        scores = wk_add(scores, wk_triu(wk_full_like(scores, -INFINITY), 1));
    }
    wk_tensor *weights = wk_dropout(wk_softmax(scores, 3), o->dropout_p, true, o->generator);
    return wk_matmul(weights, for_each_head(value, heads));
}

static outcome run(attention_fn *attend, const attention_case *c, const operands *given, wk_dtype dtype,
                   bool create_graph) {
    wk_tensor *in[INPUTS] = {NULL};
    size_t count = given->in[MASK] && !c->is_boolean ? INPUTS : MASK;
    for (size_t i = 0; i < count; i++) {
        in[i] = wk_requires_grad_(wk_detach(wk_to_dtype(given->in[i], dtype)), true);
    }
    wk_attention_options options = WK_ATTENTION_DEFAULTS;
    options.attn_mask = c->is_boolean ? given->in[MASK] : in[MASK];
    options.is_causal = c->is_causal;
    options.dropout_p = c->dropout_p;
    options.enable_gqa = true;
    options.generator = wk_generator_new(5);
    outcome result = {attend(in[QUERY], in[KEY], in[VALUE], &options), {NULL}};
    wk_generator_free(options.generator);
    wk_backward_options backward = WK_BACKWARD_DEFAULTS;
    backward.create_graph = create_graph;
    wk_autograd_grad(result.grads, WK_TENSORS(wk_sum(wk_mul(result.out, given->upstream))), (wk_tensors){in, count},
                     &backward);
    assert_ok();
    return result;
}

static void assert_outcome(const outcome *got, const outcome *expected, double tolerance) {
    assert_close(got->out, expected->out, tolerance);
    for (int i = 0; i < INPUTS && expected->grads[i]; i++) {
        assert_close(got->grads[i], expected->grads[i], tolerance);
    }
}

TEST_EACH(attention_matches_its_definition_in_every_dtype, COUNT_OF(cases) * isa_count()) {
    const attention_case *c = &cases[_i % COUNT_OF(cases)];
    use_isa(_i / (int)COUNT_OF(cases));
    const double tolerances[] = {[WK_F32] = 2e-5, [WK_F64] = 1e-12, [WK_BF16] = 4e-2};
    operands given = operands_for(c);
    outcome expected = run(by_definition, c, &given, WK_F64, false);
    for (wk_dtype dtype = WK_F32; dtype <= WK_BF16; dtype++) {
        outcome got = run(wk_scaled_dot_product_attention, c, &given, dtype, false);
        assert_outcome(&got, &expected, tolerances[dtype]);
    }
    outcome recorded = run(wk_scaled_dot_product_attention, c, &given, WK_F64, true);
    assert_outcome(&recorded, &expected, tolerances[WK_F64]);
}

TEST_EACH(attention_gives_the_same_bits_on_any_number_of_threads, COUNT_OF(cases)) {
    operands given = operands_for(&cases[_i]);
    wk_set_num_threads(1);
    outcome alone = run(wk_scaled_dot_product_attention, &cases[_i], &given, WK_F32, false);
    for (int threads = 2; threads <= 5; threads += 3) {
        wk_set_num_threads(threads);
        outcome shared = run(wk_scaled_dot_product_attention, &cases[_i], &given, WK_F32, false);
        assert_outcome(&shared, &alone, 0);
    }
}

TEST_EACH(attention_with_a_fully_masked_row_gives_zeros_and_finite_gradients, 4) {
    attention_case c = {1, 1, 1, 3, 70, 4, 2, 0, {2, {3, 70}}, false, _i % 2};
    operands given = operands_for(&c);
    wk_fill_(wk_slice(given.in[MASK], 0, 1, 3, 1), c.is_boolean ? 0 : -INFINITY);
    /* The next row sees nothing until the second block of keys. */
    wk_fill_(wk_select(wk_select(given.in[MASK], 0, 2), 0, 69), 1);
    outcome got = run(wk_scaled_dot_product_attention, &c, &given, WK_F32, _i / 2);
    assert_values(wk_select(got.out, 2, 1), 0, 0);
    assert_values(wk_select(got.grads[QUERY], 2, 1), 0, 0, 0, 0);
    assert_equal(wk_select(got.out, 2, 2), wk_select(given.in[VALUE], 2, 69));
    for (int i = 0; i < INPUTS && got.grads[i]; i++) {
        assert_values(wk_min(wk_isfinite(got.grads[i])), 1);
    }
}

TEST(attention_keeps_the_gradient_of_a_row_that_a_huge_mask_makes_uniform) {
    wk_tensor *value = wk_requires_grad_(TENSOR(WK_F32, WK_INTS(4, 1), 1, 2, 3, 6), true);
    wk_attention_options options = WK_ATTENTION_DEFAULTS;
    options.attn_mask = wk_scalar(-1e30);
    wk_tensor *out =
        wk_scaled_dot_product_attention(TENSOR(WK_F32, WK_INTS(1, 1), 1), wk_detach(value), value, &options);
    wk_backward(wk_sum(out));
    assert_values(out, 3);
    assert_values(wk_grad(value), 0.25, 0.25, 0.25, 0.25);
}

TEST(attention_spreads_a_nan_to_the_queries_that_see_it) {
    wk_tensor *ones = wk_ones(WK_INTS(3, 1), WK_F32, WK_CPU);
    wk_attention_options options = WK_ATTENTION_DEFAULTS;
    options.is_causal = true;
    assert_values(wk_scaled_dot_product_attention(ones, TENSOR(WK_F32, WK_INTS(3, 1), 1, NAN, 1), ones, &options), 1,
                  NAN, NAN);
}

TEST_EACH(attention_makes_no_denormal_gradient_from_negligible_weights, isa_count()) {
    use_isa(_i);
    wk_tensor *key = wk_requires_grad_(TENSOR(WK_F32, WK_INTS(4, 1), 0, -50, -80, -95), true);
    wk_tensor *value = wk_requires_grad_(TENSOR(WK_F32, WK_INTS(4, 1), 0, 1e-6, 1e-6, 1e-6), true);
    wk_backward(wk_sum(wk_scaled_dot_product_attention(TENSOR(WK_F32, WK_INTS(1, 1), 1), key, value, NULL)));
    assert_close(wk_div_scalar(wk_select(wk_grad(value), 0, 1), exp(-50)), TENSOR(WK_F32, WK_INTS(1), 1), 1e-6);
    assert_values(wk_slice(wk_grad(key), 0, 2, 4, 1), 0, 0);
    assert_values(wk_slice(wk_grad(value), 0, 2, 4, 1), 0, 0);
}

/* Forward and backward, with a mask for each key that wants its gradient too. */
static size_t peak_for_length(int64_t length) {
    wk_scope scope = wk_scope_begin();
    wk_tensor *x = wk_requires_grad_(wk_randn(WK_INTS(1, 2, length, 8), WK_F32, WK_CPU, NULL), true);
    wk_attention_options options = WK_ATTENTION_DEFAULTS;
    options.attn_mask = wk_requires_grad_(wk_zeros(WK_INTS(length), WK_F32, WK_CPU), true);
    options.is_causal = true;
    options.dropout_p = 0.125;
    size_t before = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    wk_memory_reset_peak(WK_CPU);
    wk_backward(wk_sum(wk_scaled_dot_product_attention(x, x, x, &options)));
    wk_scope_end(scope, NULL);
    return wk_memory_stat(WK_CPU, WK_MEMORY_PEAK_BYTES) - before;
}

TEST(attention_takes_memory_in_proportion_to_the_length) {
    wk_set_num_threads(2);
    size_t short_peak = peak_for_length(512);
    size_t long_peak = peak_for_length(2048);
    ck_assert_uint_le(long_peak, 4 * short_peak);
    ck_assert_uint_lt(long_peak, 2048 * 2048 / 4); /* a bit for each weight */
}

TEST(attention_reads_heads_out_of_one_projection_and_they_go_back_with_no_copy) {
    wk_tensor *projected = wk_randn(WK_INTS(8, 128, 3, 4, 32), WK_F32, WK_CPU, NULL);
    wk_tensors heads = wk_unbind(wk_permute(projected, WK_INTS(2, 0, 3, 1, 4)), 0);
    wk_set_num_threads(1);
    size_t before = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    wk_memory_reset_peak(WK_CPU);
    wk_tensor *out = wk_scaled_dot_product_attention(heads.v[0], heads.v[1], heads.v[2], NULL);
    ck_assert_uint_lt(wk_memory_stat(WK_CPU, WK_MEMORY_PEAK_BYTES) - before, 2 * wk_numel(out) * sizeof(float));
    assert_shape(wk_view(wk_transpose(out, 1, 2), WK_INTS(8, 128, 128)), 8, 128, 128);
    assert_equal(out, wk_scaled_dot_product_attention(wk_contiguous(heads.v[0]), wk_contiguous(heads.v[1]),
                                                      wk_contiguous(heads.v[2]), NULL));
}

static wk_tensor *with_dropout(wk_tensors inputs, void *user) {
    wk_attention_options options = WK_ATTENTION_DEFAULTS;
    options.dropout_p = *(const double *)user;
    options.is_causal = true;
    options.attn_mask = inputs.v[1];
    wk_manual_seed(3);
    return wk_scaled_dot_product_attention(inputs.v[0], wk_sin(inputs.v[0]), wk_cos(inputs.v[0]), &options);
}

TEST_EACH(attention_with_dropout_has_second_gradients_and_can_be_checkpointed, 2) {
    double p = _i ? 1 : 0.5;
    wk_tensors inputs = WK_TENSORS(wk_requires_grad_(random_values(WK_INTS(2, 3, 2)), true),
                                   wk_requires_grad_(random_values(WK_INTS(3, 3)), true));
    wk_gradcheck_options options = WK_GRADCHECK_DEFAULTS;
    options.second_order = true;
    wk_gradcheck(with_dropout, inputs, &p, &options);
    wk_tensor *plain[2];
    wk_tensor *recomputed[2];
    wk_autograd_grad(plain, WK_TENSORS(wk_sum(with_dropout(inputs, &p))), inputs, NULL);
    wk_autograd_grad(recomputed, WK_TENSORS(wk_sum(wk_activation_checkpoint(with_dropout, inputs, &p))), inputs, NULL);
    assert_equal(recomputed[0], plain[0]);
    ck_assert((wk_item(wk_norm(plain[0], 1)) == 0) == (p == 1));
}

static void attend_with_dropout(void *user) {
    wk_attention_options options = WK_ATTENTION_DEFAULTS;
    options.dropout_p = 0.5;
    wk_manual_seed(0);
    wk_tensor *out = wk_scaled_dot_product_attention(user, user, user, &options);
    ck_assert_uint_eq(wk_generator_get_offset(NULL), out != NULL);
}

TEST(attention_takes_a_draw_only_for_dropout_that_happens) {
    wk_tensor *x = wk_ones(WK_INTS(2, 2), WK_F32, WK_CPU);
    wk_attention_options options;
    wk_attention_options_init(&options, sizeof options);
    assert_equal(wk_scaled_dot_product_attention(x, x, x, &options), x);
    options.dropout_p = 1.5;
    ck_assert_ptr_null(wk_scaled_dot_product_attention(x, x, x, &options));
    assert_error(WK_ERROR_ARGUMENT, "scaled_dot_product_attention", "dropout_p", "1.5");
    ck_assert_uint_eq(wk_generator_get_offset(NULL), 0);
    ck_assert_int_gt(test_fail_each_allocation(attend_with_dropout, x), 0);
}
