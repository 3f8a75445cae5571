/* Reductions and norms, at the sizes and strides that choose among their kernels' paths. */
#include "tests/cuda/support/helpers.h"

/* Few distinct values, so that extremes tie and sums are exact in any order. */
static wk_tensor *small_integers(wk_ints shape, wk_dtype dtype) {
    return wk_to_dtype(wk_random_(wk_empty(shape, WK_I64, WK_CPU), 0, 100, NULL), dtype);
}

static wk_tensor *reductions_over(wk_tensors in, void *dims) {
    wk_ints over = *(const wk_ints *)dims;
    wk_tensor *t = in.v[0];
    wk_tensor *positions = over.n == 1 ? wk_argmax_dim(t, (int)over.v[0], false) : wk_argmin(t);
    wk_tensor *results[] = {wk_sum_dims(t, over, false), wk_amin(t, over, false), positions};
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        results[i] = wk_reshape(wk_to_dtype(results[i], WK_F64), WK_INTS(-1));
    }
    return wk_cat((wk_tensors){results, COUNT_OF(results)}, 0);
}

static const struct {
    wk_ints shape, dims;
    wk_dtype dtype;
    int64_t cut; /* from the start of the last dimension, which spoils the alignment */
} cases[] = {
    {{2, {2, 17004}}, {1, {1}}, WK_F32, 0}, /* long lines in parts */
    {{1, {17003}}, {1, {0}}, WK_BF16, 0},   /* and a last group that is not whole */
    {{2, {2, 17004}}, {1, {1}}, WK_F64, 1},      {{2, {11, 200}}, {1, {1}}, WK_F64, 0}, /* a warp a line */
    {{3, {30, 3, 100}}, {2, {0, 2}}, WK_F32, 0},                                        /* lines of several runs */
    {{2, {600, 36}}, {1, {0}}, WK_F32, 0}, /* neighbouring lines in parts */
    {{2, {600, 36}}, {1, {0}}, WK_I64, 3},       {{3, {3, 20, 48}}, {1, {1}}, WK_BF16, 0},
    {{3, {5, 24, 8}}, {2, {0, 1}}, WK_U8, 0}, /* too few lines to fill a warp */
    {{2, {3, 1100}}, {1, {0}}, WK_F64, 0},    /* short lines */
    {{2, {300, 5}}, {1, {1}}, WK_F32, 0},
};

TEST_EACH(each_path_of_a_reduction_is_like_the_cpu, COUNT_OF(cases)) {
    wk_tensor *t = wk_slice(small_integers(cases[_i].shape, cases[_i].dtype), -1, cases[_i].cut, INT64_MAX, 1);
    assert_like_cpu(reductions_over, WK_TENSORS(t), (void *)&cases[_i].dims, 0);
}

TEST(the_first_nan_wins_across_parts) {
    wk_tensor *t = wk_zeros(WK_INTS(20000), WK_F32, GPU);
    wk_fill_(wk_slice(t, 0, 9001, 20000, 5000), NAN);
    wk_fill_(wk_select(t, 0, 3), INFINITY);
    assert_values(wk_argmax(t), 9001);
    assert_values(wk_min(t), NAN);
}

TEST(sums_and_norms_do_not_depend_on_alignment) {
    wk_tensor *values = wk_to_device(wk_randn(WK_INTS(40, 512), WK_F64, WK_CPU, NULL), GPU);
    wk_tensor *shifted =
        wk_view(wk_slice(wk_empty(WK_INTS(40 * 512 + 1), WK_F64, GPU), 0, 1, INT64_MAX, 1), WK_INTS(40, 512));
    wk_copy_(shifted, values);
    assert_equal(wk_sum(shifted), wk_sum(values));
    assert_equal(wk_sum_dims(shifted, WK_INTS(0), false), wk_sum_dims(values, WK_INTS(0), false));
    assert_equal(wk_norm(shifted, 2), wk_norm(values, 2));
}

static wk_tensor *all_norms(wk_tensors in, void *p) {
    wk_tensor *norms[5];
    wk_foreach_norm(norms, in, *(double *)p);
    norms[in.n] = wk_get_total_norm(in, *(double *)p);
    for (size_t i = 0; i <= in.n; i++) {
        norms[i] = wk_to_dtype(norms[i], WK_F64);
    }
    /* On this scale every norm counts, and the empty tensor's too. */
    return wk_tanh(wk_div_scalar(wk_log(wk_stack((wk_tensors){norms, in.n + 1}, 0)), 16));
}

TEST_EACH(norms_of_several_chunks_are_like_the_cpu, 6) {
    double p = (const double[]){2, 2, 1, 0, INFINITY, -1.5}[_i];
    wk_tensor *strided = wk_slice(wk_randn(WK_INTS(130, 260), _i ? WK_F64 : WK_F32, WK_CPU, NULL), 1, 0, 260, 2);
    wk_tensors in = WK_TENSORS(wk_randn(WK_INTS(21001), WK_F32, WK_CPU, NULL), wk_zeros(WK_INTS(0), WK_F32, WK_CPU),
                               strided, wk_randn(WK_INTS(9000), WK_BF16, WK_CPU, NULL));
    assert_like_cpu(all_norms, in, &p, 1e-8);
}

TEST_EACH(a_norm_neither_overflows_nor_underflows, 2) {
    wk_device device = _i ? GPU : WK_CPU;
    for (int exponent = -600; exponent <= 600; exponent += 1200) {
        double scale = ldexp(1, exponent);
        wk_tensors in =
            WK_TENSORS(wk_zeros(WK_INTS(2), WK_F32, device), wk_to_device(F64(3 * scale, 4 * scale), device));
        assert_values(wk_div_scalar(wk_get_total_norm(in, 2), scale), 5);
    }
}
