/* The pooling kernels, in the shapes that the op table's samples miss. */
#include "tests/cuda/support/helpers.h"

typedef struct {
    wk_ints shape, kernel, stride, padding, dilation; /* no stride stands for an adaptive pool */
} pool_case;

/* The values with the indices after them. */
static wk_tensor *max_pool(wk_tensors in, void *user) {
    const pool_case *c = user;
    wk_max_pool_options o = {sizeof o, true, false, c->stride, c->padding, c->dilation};
    wk_tensor *indices = NULL;
    wk_tensor *y = c->stride.n ? wk_max_pool2d_with_indices(in.v[0], c->kernel, &o, &indices)
                               : wk_adaptive_max_pool2d_with_indices(in.v[0], c->kernel, &indices);
    return wk_stack(WK_TENSORS(wk_to_dtype(y, WK_F64), wk_to_dtype(indices, WK_F64)), 0);
}

static wk_tensor *avg_pool(wk_tensors in, void *user) {
    const pool_case *c = user;
    wk_avg_pool_options o = {sizeof o, true, false, c->stride, c->padding, 0};
    return c->stride.n ? wk_avg_pool2d(in.v[0], c->kernel, &o) : wk_adaptive_avg_pool2d(in.v[0], c->kernel);
}

/* A thread a window and a warp a window, with packs of channels and without. */
TEST_EACH(pooling_is_the_cpus_for_small_and_large_windows, 2 * (WK_BF16 + 1)) {
    pool_case cases[] = {{WK_INTS(2, 8, 9, 7), WK_INTS(3), WK_INTS(2), WK_INTS(1), WK_INTS(1, 2)},
                         {WK_INTS(1, 16, 13, 15), WK_INTS(7, 6), WK_INTS(3, 4), WK_INTS(3, 1), WK_INTS(2, 1)},
                         {.shape = WK_INTS(1, 3, 11, 47), .kernel = WK_INTS(2, 3)},
                         {.shape = WK_INTS(2, 8, 7, 7), .kernel = WK_INTS(1)},
                         {.shape = WK_INTS(1, 2, 1, 9001), .kernel = WK_INTS(1, 2)}};
    static const double tolerances[] = {[WK_F32] = 1e-6, [WK_F64] = 1e-14, [WK_BF16] = 0x1p-7};
    wk_dtype dtype = _i / 2;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const int64_t *s = cases[i].shape.v;
        wk_tensor *x = wk_randn(_i % 2 ? WK_INTS(s[0], s[2], s[3], s[1]) : cases[i].shape, dtype, WK_CPU, NULL);
        x = _i % 2 ? wk_permute(x, WK_INTS(0, 3, 1, 2)) : x;
        assert_like_cpu(avg_pool, WK_TENSORS(wk_requires_grad_(wk_detach(x), true)), &cases[i], tolerances[dtype]);

        /* Ties, a few NaN, and windows of nothing but -inf. */
        wk_tensor *edges = wk_clone(x);
        wk_clamp_(edges, wk_scalar(-1), wk_scalar(1));
        wk_masked_fill_(edges, wk_gt(x, wk_scalar(2.3)), NAN);
        wk_fill_(wk_select(edges, 1, 1), -INFINITY);
        assert_like_cpu(max_pool, WK_TENSORS(wk_requires_grad_(edges, true)), &cases[i], 0);
    }
}

TEST(pooling_strides_over_more_packs_than_the_grid_has_threads) {
    sim_get_settings()->multiprocessors = 1;
    pool_case c = {WK_INTS(1, 1, 95, 95), WK_INTS(2), WK_INTS(1), WK_INTS(0), WK_INTS(1)};
    wk_tensor *x = wk_requires_grad_(wk_randn(c.shape, WK_F32, WK_CPU, NULL), true);
    assert_like_cpu(avg_pool, WK_TENSORS(x), &c, 1e-6);
    c.kernel = c.stride = WK_INTS(1, 32);
    assert_like_cpu(max_pool, WK_TENSORS(x), &c, 0);
}
