/* Convolution on the GPU, along the paths that the op table's sizes miss. */
#include <wick/convolution.h>

#include "tests/cuda/support/helpers.h"

typedef struct {
    int64_t batch, in_channels, out_channels, groups, size[2], taps[2], stride, padding, dilation;
    bool transposed;
} problem;

static wk_tensor *convolve(wk_tensors in, void *user) {
    const problem *p = user;
    wk_conv_options o = WK_CONV_DEFAULTS;
    o.stride = WK_INTS(p->stride);
    o.padding = WK_INTS(p->size[0] > 1 ? p->padding : 0, p->padding);
    o.dilation = WK_INTS(p->dilation);
    o.groups = p->groups;
    return (p->transposed ? wk_conv_transpose2d : wk_conv2d)(in.v[0], in.v[1], in.v[2], &o);
}

static wk_tensor *leaf(wk_tensor *t) {
    return wk_requires_grad_(wk_detach(t), true);
}

/* x lies channels last, and starts `skipped` channels into its buffer. */
static void make_operands(const problem *p, wk_dtype dtype, int64_t skipped, wk_tensor **operands) {
    wk_tensor *x = wk_randn(WK_INTS(p->batch, p->size[0], p->size[1], skipped + p->in_channels), dtype, WK_CPU, NULL);
    wk_ints weight = p->transposed ? WK_INTS(p->in_channels, p->out_channels / p->groups, p->taps[0], p->taps[1])
                                   : WK_INTS(p->out_channels, p->in_channels / p->groups, p->taps[0], p->taps[1]);
    operands[0] = leaf(wk_permute(wk_slice(x, 3, skipped, INT64_MAX, 1), WK_INTS(0, 3, 1, 2)));
    operands[1] = leaf(wk_randn(weight, dtype, WK_CPU, NULL));
    operands[2] = leaf(wk_randn(WK_INTS(p->out_channels), dtype, WK_CPU, NULL));
}

static const double tolerances[] = {[WK_F32] = 1e-5, [WK_F64] = 1e-13, [WK_BF16] = 0x1p-7};

static const problem problems[] = {
    {2, 8, 5, 1, {5, 6}, {3, 2}, 2, 1, 1, false},    /* packs of channels */
    {2, 16, 6, 2, {4, 5}, {2, 2}, 1, 2, 2, false},   /* and groups */
    {2, 6, 16, 2, {3, 3}, {3, 3}, 2, 1, 1, true},    /* the bias in x */
    {2, 16, 6, 2, {3, 4}, {1, 1}, 1, 0, 1, false},   /* x as its own patches */
    {2, 6, 4, 2, {3, 4}, {1, 1}, 1, 0, 1, true},     /* and as the product */
    {2, 24, 24, 24, {5, 6}, {3, 3}, 2, 1, 1, false}, /* depthwise, in packs */
    {2, 8, 8, 8, {3, 3}, {2, 3}, 2, 1, 2, true},
    {1, 35, 70, 35, {13, 11}, {2, 1}, 1, 1, 1, false}, /* with a multiplier, and bands of pixels */
    {2, 0, 4, 2, {3, 3}, {2, 2}, 1, 0, 1, false},      /* only the bias */
};

TEST_EACH(convolution_is_the_cpus_on_each_path, COUNT_OF(problems)) {
    sim_get_settings()->multiprocessors = 1;
    for (int variant = 0; variant < 4; variant++) {
        wk_dtype dtype = (wk_dtype)(variant % 3);
        wk_tensor *operands[3];
        make_operands(&problems[_i], dtype, variant / 3, operands);
        assert_like_cpu(convolve, ((wk_tensors){operands, 3}), (void *)&problems[_i], tolerances[dtype]);
    }
}

/* With one multiprocessor the workspace is 512 KiB, which is 16,384 rows of up to 8 float32 values. */
static const problem chunked_problems[] = {
    {3, 1, 1, 1, {80, 80}, {2, 1}, 1, 0, 1, false},      /* chunks of whole images */
    {2, 1, 1, 1, {131, 130}, {2, 1}, 1, 1, 2, false},    /* of rows, one of which spans two images */
    {1, 1, 1, 1, {1, 17000}, {1, 2}, 2, 300, 700, true}, /* of part of a row */
};

TEST_EACH(convolution_works_a_chunk_at_a_time, COUNT_OF(chunked_problems)) {
    sim_get_settings()->multiprocessors = 1;
    wk_dtype dtype = _i == 2 ? WK_BF16 : WK_F32;
    wk_tensor *operands[3];
    make_operands(&chunked_problems[_i], dtype, 0, operands);
    sim_counters start = sim_get_counters();
    assert_like_cpu(convolve, ((wk_tensors){operands, 3}), (void *)&chunked_problems[_i], tolerances[dtype]);
    ck_assert_uint_gt(sim_counters_since(start).products, 6); /* two calls of three passes */
}
