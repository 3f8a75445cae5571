/* Embedding, gathers and scatters at sizes that need the sort, and with indices out of range. */
#include <wick/device.h>
#include <wick/embedding.h>

#include "tests/cuda/support/helpers.h"

/* Low ones are far more common, as tokens are. */
static wk_tensor *skewed_indices(wk_ints shape, int64_t bound) {
    return wk_to_dtype(wk_mul_scalar(wk_pow_scalar(wk_rand(shape, WK_F64, WK_CPU, NULL), 6), (double)bound), WK_I64);
}

static wk_tensor *leaf(wk_ints shape, wk_dtype dtype) {
    return wk_requires_grad_(wk_randn(shape, dtype, WK_CPU, NULL), true);
}

static wk_tensor *embed(wk_tensors in, void *user) {
    (void)user;
    return wk_embedding(in.v[0], in.v[1], 1);
}

/* One, two and three passes of the sort; whole packs and single columns; more tiles than a warp has lanes. */
static const struct {
    int64_t count, rows, width;
    wk_dtype dtype;
    double tolerance;
} lookups[] = {{1100, 7, 8, WK_F32, 1e-6},
               {700, 256, 16, WK_BF16, 0x1p-8},
               {600, 300, 3, WK_F64, 1e-14},
               {17000, 66000, 1, WK_F64, 1e-13}};

TEST_EACH(embedding_is_like_the_cpu_however_often_a_row_is_used, COUNT_OF(lookups)) {
    sim_get_settings()->multiprocessors = 1;
    wk_tensor *weight = leaf(WK_INTS(lookups[_i].rows, lookups[_i].width), lookups[_i].dtype);
    assert_like_cpu(embed, WK_TENSORS(skewed_indices(WK_INTS(lookups[_i].count), lookups[_i].rows), weight), NULL,
                    lookups[_i].tolerance);
}

static wk_tensor *scatter(wk_tensors in, void *dim) {
    return wk_scatter_add(in.v[0], *(const int *)dim, in.v[1], in.v[2]);
}

TEST_EACH(a_long_scatter_adds_in_the_cpus_order_in_every_dtype, WK_BOOL + 1) {
    int dim = _i % 2;
    wk_ints long_shape = dim ? WK_INTS(3, 200) : WK_INTS(200, 3);
    wk_ints short_shape = dim ? WK_INTS(4, 9) : WK_INTS(9, 4);
    wk_tensor *source = wk_to_dtype(wk_mul_scalar(wk_randn(long_shape, WK_F64, WK_CPU, NULL), 50), (wk_dtype)_i);
    wk_tensor *t = wk_to_dtype(wk_randn(short_shape, WK_F64, WK_CPU, NULL), (wk_dtype)_i);
    assert_like_cpu(scatter, WK_TENSORS(t, skewed_indices(long_shape, 9), source), &dim, 0);
}

static wk_tensor *select_rows(wk_tensors in, void *dim) {
    return wk_index_select(in.v[0], *(const int *)dim, in.v[1]);
}

TEST_EACH(index_select_and_its_gradient_have_the_cpus_bits, 3) {
    int dim = _i;
    assert_like_cpu(select_rows, WK_TENSORS(leaf(WK_INTS(5, 6, 8), WK_F32), skewed_indices(WK_INTS(70), 5)), &dim, 0);
}

static wk_tensor *windows(wk_tensors in, void *user) {
    (void)user;
    return wk_as_strided(in.v[0], WK_INTS(90, 40), WK_INTS(3, 2), 1);
}

TEST(the_gradient_of_overlapping_windows_has_the_cpus_bits) {
    assert_like_cpu(windows, WK_TENSORS(leaf(WK_INTS(400), WK_F32)), NULL, 0);
}

/* The simulator stops at any access outside a tensor. */
TEST_EACH(a_bad_index_is_reported_at_the_next_read_and_touches_no_memory, 6) {
    wk_tensor *indices = wk_zeros(WK_INTS(_i % 2 ? 600 : 6), WK_I64, WK_CPU);
    wk_copy_(wk_slice(indices, 0, 3, 6, 1), I64(-1e12, 5, 0x1p62));
    indices = wk_to_device(indices, GPU);
    wk_tensor *table = wk_requires_grad_(wk_ones(WK_INTS(5, 4), WK_F32, GPU), true);
    sim_counters start = sim_get_counters();
    wk_tensor *rows = _i / 2 == 0   ? wk_embedding(indices, table, WK_NO_PADDING_IDX)
                      : _i / 2 == 1 ? wk_index_select(table, 0, indices)
                                    : wk_gather(table, 0, wk_unsqueeze(indices, 1));
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.upstream = WK_TENSORS(wk_ones_like(rows));
    wk_autograd_backward(WK_TENSORS(rows), WK_NO_TENSORS, &options);
    assert_ok();
    ck_assert_uint_eq(sim_counters_since(start).synchronizations, 0);
    wk_device_synchronize(GPU);
    assert_error(WK_ERROR_INDEX, "index -1000000000000 at position 3", "size 5");
    assert_values(wk_select(wk_slice(rows, 0, 2, 6, 1), 1, 0), 1, 0, 0, 0);
    assert_values(wk_select(wk_grad(table), 1, 0), (double)wk_numel(indices) - 3, 0, 0, 0, 0);
}
