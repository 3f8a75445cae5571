/* Matrix products at every layout: their values, and what they cost. */
#include "tests/cuda/support/helpers.h"

typedef enum { ROWS, COLUMNS, PADDED_ROWS, PADDED_COLUMNS, NEITHER, LAYOUTS } layout;

/* Small whole numbers, whose sums are exact in any order. */
static wk_tensor *whole_numbers(wk_ints shape, wk_dtype dtype) {
    return wk_to_dtype(wk_randint(dtype == WK_U8 ? 0 : -3, 4, shape, WK_I64, WK_CPU, NULL), dtype);
}

static wk_tensor *matrices(int64_t batches, int64_t rows, int64_t columns, wk_dtype dtype, layout how) {
    if (how == COLUMNS || how == PADDED_COLUMNS) {
        return wk_transpose(matrices(batches, columns, rows, dtype, how - 1), 1, 2);
    }
    int64_t step = how == NEITHER ? 2 : 1, skipped = how == ROWS ? 0 : 1;
    wk_tensor *all = whole_numbers(WK_INTS(batches, rows, skipped + columns * step), dtype);
    return wk_slice(all, 2, skipped, skipped + columns * step, step);
}

static wk_tensor *multiply_into(wk_tensors in, void *user) {
    (void)user;
    return wk_matmul_out(in.v[0], in.v[1], in.v[2]);
}

TEST_EACH(products_are_right_at_every_layout, 5) {
    wk_dtype dtype = (wk_dtype)_i;
    const int64_t shapes[][4] = {{2, 3, 4, 5}, {1, 1, 3, 2}, {2, 3, 1, 1}, {1, 2, 3, 0}};
    for (size_t s = 0; s < (dtype == WK_F32 ? COUNT_OF(shapes) : 1); s++) {
        int64_t batches = shapes[s][0], m = shapes[s][1], n = shapes[s][2], k = shapes[s][3];
        for (int i = 0; i < LAYOUTS * LAYOUTS * LAYOUTS; i += dtype == WK_F32 && s == 0 ? 1 : 7) {
            assert_like_cpu(multiply_into,
                            WK_TENSORS(matrices(batches, m, n, dtype, i % LAYOUTS),
                                       matrices(batches, m, k, dtype, i / LAYOUTS % LAYOUTS),
                                       matrices(batches, k, n, dtype, i / LAYOUTS / LAYOUTS)),
                            NULL, 0);
        }
    }
}

TEST_EACH(batches_broadcast_and_need_not_merge, 5) {
    wk_dtype dtype = (wk_dtype)_i;
    wk_tensor *out = wk_permute(whole_numbers(WK_INTS(3, 2, 18, 2, 17), dtype), WK_INTS(1, 0, 3, 2, 4));
    wk_tensor *a = wk_transpose(whole_numbers(WK_INTS(2, 1, 18, 2, 19), dtype), 2, 3);
    wk_tensor *b = wk_expand(whole_numbers(WK_INTS(3, 1, 1, 17), dtype), WK_INTS(3, 2, 19, 17));
    assert_like_cpu(multiply_into, WK_TENSORS(out, a, b), NULL, 0);
}

static wk_tensor *add_product(wk_tensors in, void *user) {
    double beta = *(double *)user;
    return in.v[3] ? wk_addmm_out(in.v[3], in.v[0], in.v[1], in.v[2], beta, 2)
                   : wk_addmm_(in.v[0], in.v[1], in.v[2], beta, 2);
}

TEST_EACH(an_addend_broadcasts_or_is_the_result_itself, 5) {
    wk_dtype dtype = (wk_dtype)_i;
    for (int i = 0; i < 4 * LAYOUTS; i++) {
        double beta = i % 2 ? 3 : 0;
        int64_t k = i / 2 % 2 ? 5 : 0;
        wk_tensor *a = whole_numbers(WK_INTS(3, k), dtype), *b = whole_numbers(WK_INTS(k, 4), dtype);
        wk_tensor *out = wk_select(matrices(1, 3, 4, dtype, i / 4), 0, 0);
        wk_tensor *bias = whole_numbers(i % 3 ? WK_INTS(4) : WK_INTS(3, 1), dtype);
        if (beta == 0 && wk_dtype_is_floating_point(dtype)) {
            wk_fill_(out, NAN);
            wk_fill_(bias, NAN);
        }
        assert_like_cpu(add_product, WK_TENSORS(bias, a, b, out), &beta, 0);
        assert_like_cpu(add_product, WK_TENSORS(out, a, b, NULL), &beta, 0);
    }
}

TEST(transposed_and_padded_operands_are_not_copied) {
    for (int i = 0; i < NEITHER * NEITHER * NEITHER; i++) {
        wk_tensor *out = test_twin(matrices(2, 3, 4, WK_F32, i % NEITHER), GPU);
        wk_tensor *a = test_twin(matrices(2, 3, 5, WK_F32, i / NEITHER % NEITHER), GPU);
        wk_tensor *b = test_twin(matrices(1, 5, 4, WK_F32, i / NEITHER / NEITHER), GPU);
        sim_counters start = sim_get_counters();
        wk_matmul_out(out, a, b);
        sim_counters used = sim_counters_since(start);
        ck_assert(used.products == 1 && used.launches == 0 && used.synchronizations == 0);
    }
}

static uint64_t launches_of_product(wk_tensors in) {
    wk_tensor *out = test_twin(in.v[0], GPU), *a = test_twin(in.v[1], GPU), *b = test_twin(in.v[2], GPU);
    sim_counters start = sim_get_counters();
    wk_matmul_out(out, a, b);
    return sim_counters_since(start).launches;
}

/* Each operand takes each layout. TF32 holds these small whole numbers exactly. */
TEST_EACH(a_large_product_on_tensor_cores_gets_aligned_rows, LAYOUTS) {
    wk_dtype dtype = _i == PADDED_ROWS ? WK_F32 : WK_BF16;
    int64_t batches = _i == ROWS ? 2 : 1;
    wk_tensors in = WK_TENSORS(matrices(batches, 257, 261, dtype, _i),
                               matrices(batches, 257, _i == COLUMNS ? 517 : 258, dtype, (_i + 1) % LAYOUTS),
                               matrices(1, _i == COLUMNS ? 517 : 258, 261, dtype, (_i + 2) % LAYOUTS));
    if (dtype == WK_F32) {
        ck_assert_uint_eq(launches_of_product(in), 1); /* for the one that is neither way contiguous */
        wk_set_tf32(true);
    }
    assert_like_cpu(multiply_into, in, NULL, 0);
    ck_assert_uint_eq(launches_of_product(in), 3);
}

TEST(a_large_product_with_aligned_rows_is_not_copied) {
    wk_tensor *wider = wk_empty(WK_INTS(257, 264), WK_BF16, GPU), *square = wk_slice(wider, 1, 0, 257, 1);
    wk_tensor *out = wk_slice(wk_empty_like(wider), 1, 0, 257, 1);
    sim_counters start = sim_get_counters();
    wk_matmul_out(out, square, wk_transpose(square, 0, 1));
    ck_assert_uint_eq(sim_counters_since(start).launches, 0);
}

TEST(bfloat16_sums_in_float32) {
    wk_tensor *ones = wk_ones(WK_INTS(1, 1024), WK_BF16, GPU);
    assert_values(wk_matmul(ones, wk_transpose(ones, 0, 1)), 1024); /* bfloat16 stops counting at 256 */
}

TEST(tf32_is_used_only_when_asked_for) {
    const double fine = 1 + 0x1p-15;
    for (int on = 0; on < 2; on++) {
        ck_assert(!wk_set_tf32(on));
        for (wk_dtype dtype = WK_F32; dtype <= WK_F64; dtype++) {
            wk_tensor *product = wk_matmul(wk_full(WK_INTS(1), fine, dtype, GPU), wk_ones(WK_INTS(1), dtype, GPU));
            ck_assert_double_eq(wk_item(product), on && dtype == WK_F32 ? 1 : fine);
        }
    }
}

TEST(a_product_with_no_room_for_a_copy_writes_nothing) {
    wk_tensor *out = wk_full(WK_INTS(2, 2), 7, WK_F32, GPU);
    wk_tensor *bias = wk_ones(WK_INTS(2), WK_F32, GPU);
    wk_tensor *a = test_twin(wk_select(matrices(1, 2, 2, WK_F32, NEITHER), 0, 0), GPU);
    wk_memory_set_limit(GPU, wk_memory_stat(GPU, WK_MEMORY_LIVE_BYTES));
    wk_addmm_out(out, bias, a, a, 1, 1);
    assert_error(WK_ERROR_MEMORY, "limit");
    assert_values(out, 7, 7, 7, 7);
}
