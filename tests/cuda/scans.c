/* The kernels that work along one dimension, at the sizes that choose each of their ways. */
#include "tests/cuda/support/helpers.h"

typedef struct {
    wk_ints shape;
    int dim;
    wk_dtype dtype;
    int64_t k;
} line_case;

static const line_case cases[] = {
    {{2, {9, 64}}, 1, WK_BF16, 64},    /* a warp for each line, in packs */
    {{2, {3, 1028}}, 1, WK_F32, 5},    /* a block for each, in packs */
    {{2, {2, 1101}}, 1, WK_F64, 1101}, /* and singly */
    {{3, {2, 19, 21}}, 1, WK_F32, 7},  /* lines side by side */
    {{2, {530, 33}}, 0, WK_F32, 40},   /* and long enough for segments */
    {{2, {70, 5}}, 1, WK_F64, 2},      /* short ones */
    {{2, {600, 2}}, 0, WK_BF16, 1},    /* too few to go side by side */
};

static const double tolerances[] = {[WK_F32] = 1e-6, [WK_F64] = 1e-13, [WK_BF16] = 1e-2};

static wk_tensor *random_leaf(const line_case *c) {
    return wk_requires_grad_(wk_randn(c->shape, c->dtype, WK_CPU, NULL), true);
}

static wk_tensor *softmax(wk_tensors in, void *c) {
    return wk_softmax(in.v[0], ((const line_case *)c)->dim);
}

static wk_tensor *log_softmax(wk_tensors in, void *c) {
    return wk_log_softmax(in.v[0], ((const line_case *)c)->dim);
}

static wk_tensor *cumsum(wk_tensors in, void *c) {
    return wk_cumsum(in.v[0], ((const line_case *)c)->dim);
}

TEST_EACH(softmax_and_cumsum_are_like_the_cpu, COUNT_OF(cases)) {
    const test_function functions[] = {softmax, log_softmax, cumsum};
    for (size_t f = 0; f < COUNT_OF(functions); f++) {
        assert_like_cpu(functions[f], WK_TENSORS(random_leaf(&cases[_i])), (void *)&cases[_i],
                        tolerances[cases[_i].dtype]);
    }
}

TEST(softmax_takes_masked_logits_and_spreads_a_nan) {
    wk_tensor *x = TENSOR(WK_F32, WK_INTS(4, 3), -INFINITY, 1e30, 1e30, -INFINITY, -INFINITY, -INFINITY, 1, NAN, 2, 0,
                          INFINITY, 0);
    assert_values(wk_softmax(wk_to_device(x, GPU), 1), 0, 0.5, 0.5, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN);
}

TEST(cumsum_keeps_every_bit_of_an_integer) {
    wk_tensor *x = wk_randint(INT64_MIN, INT64_MAX, WK_INTS(1500), WK_I64, WK_CPU, NULL);
    assert_values(wk_min(wk_eq(wk_to_device(wk_cumsum(wk_to_device(x, GPU), 0), WK_CPU), wk_cumsum(x, 0))), 1);
}

/* Few values, so that many tie, with both zeros and NaN among them. */
TEST_EACH(topk_picks_the_positions_that_the_cpu_does, COUNT_OF(cases)) {
    const line_case *c = &cases[_i];
    wk_tensor *x = wk_randint(-9, 9, c->shape, _i == 1 ? WK_I64 : c->dtype, WK_CPU, NULL);
    if (_i != 1) {
        x = wk_masked_fill(wk_masked_fill(x, wk_eq(x, wk_scalar(1)), -0.0), wk_eq(x, wk_scalar(2)), NAN);
    }
    for (int largest = 0; largest < 2; largest++) {
        wk_tensor *expected;
        wk_tensor *got;
        wk_topk(x, c->k, c->dim, largest, &expected);
        wk_topk(wk_to_device(x, GPU), c->k, c->dim, largest, &got);
        assert_equal(got, expected);
    }
}

static wk_tensor *sample(wk_tensors in, void *user __attribute__((unused))) {
    return wk_multinomial(in.v[0], 300, true, NULL);
}

TEST(sorted_search_draws_the_classes_that_the_cpu_does) {
    assert_like_cpu(sample, WK_TENSORS(wk_randint(0, 3, WK_INTS(2, 77), WK_F32, WK_CPU, NULL)), NULL, 0);
}
