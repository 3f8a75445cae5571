/* The values that collectives give. */
#include <stdlib.h>

#include "tests/dist/ranks.h"

static const wk_dtype dtypes[] = {WK_F32, WK_F64, WK_BF16, WK_I64, WK_U8, WK_BOOL};

/* Numbers from -1 to 3, or from 0 for unsigned types, so that every sum and product is exact. */
static wk_tensor *values_of(int rank, int64_t count, wk_dtype dtype, wk_device device) {
    int64_t *values = calloc((size_t)count + 1, sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        values[i] = (i * (rank + 1) + i / 7 + rank) % 4 - (dtype == WK_U8 || dtype == WK_BOOL ? 0 : i % 2);
    }
    wk_tensor *t = wk_to_dtype(wk_from_array(values, WK_INTS(count), WK_I64, WK_CPU), dtype);
    free(values);
    return wk_to_device(t, device);
}

static wk_tensor *reduction_of(int size, int64_t count, wk_dtype dtype, wk_reduce_op op) {
    wk_tensor *(*const steps[])(wk_tensor *, wk_tensor *) = {wk_add, wk_add, wk_minimum, wk_maximum, wk_mul};
    wk_tensor *result = wk_to_dtype(values_of(0, count, dtype, WK_CPU), WK_F64);
    for (int rank = 1; rank < size; rank++) {
        result = steps[op](result, wk_to_dtype(values_of(rank, count, dtype, WK_CPU), WK_F64));
    }
    return wk_to_dtype(op == WK_REDUCE_MEAN ? wk_div_scalar(result, size) : result, dtype);
}

static void assert_same_on_all_ranks(wk_comm *comm, wk_tensor *t) {
    assert_equal(wk_broadcast_(comm, wk_clone(t), 0), t);
}

DEVICE_RANKS_TEST(every_reduction_is_right_for_every_dtype, 1, 4) {
    const int64_t part = 67, count = part * size;
    for (size_t d = 0; d < COUNT_OF(dtypes); d++) {
        for (wk_reduce_op op = WK_REDUCE_SUM; op <= WK_REDUCE_PRODUCT; op++) {
            wk_tensor *t = values_of(rank, count, dtypes[d], device);
            if (op == WK_REDUCE_MEAN && !wk_dtype_is_floating_point(dtypes[d])) {
                ck_assert_ptr_null(wk_allreduce_(comm, t, op));
                assert_error(WK_ERROR_DTYPE, "allreduce_()", "floating point");
                continue;
            }
            wk_tensor *expected = reduction_of(size, count, dtypes[d], op);
            /* NCCL scales before it adds. */
            double tolerance = op != WK_REDUCE_MEAN || device.type == WK_DEVICE_CPU ? 0
                               : dtypes[d] == WK_BF16                               ? 1e-2
                                                                                    : 1e-6;
            assert_close(wk_reduce_scatter(comm, t, op), wk_slice(expected, 0, rank * part, (rank + 1) * part, 1),
                         tolerance);
            ck_assert_ptr_eq(wk_allreduce_(comm, t, op), t);
            assert_close(t, expected, tolerance);
        }
    }
}

static void check_collectives(wk_comm *comm, int64_t count, wk_dtype dtype, wk_device device) {
    int rank = wk_comm_rank(comm), size = wk_comm_size(comm), root = (int)(count % size);
    wk_scope scope = wk_scope_begin();
    wk_tensor *each[4], *own = values_of(rank, count, dtype, device), *sum = reduction_of(size, count, dtype, 0);
    for (int r = 0; r < size; r++) {
        each[r] = values_of(r, count, dtype, WK_CPU);
    }
    assert_equal(wk_allreduce_(comm, wk_clone(own), WK_REDUCE_SUM), sum);
    assert_equal(wk_broadcast_(comm, wk_clone(own), root), each[root]);
    assert_equal(wk_allgather(comm, own), wk_cat((wk_tensors){each, (size_t)size}, 0));
    int64_t part = count / size;
    assert_equal(wk_reduce_scatter(comm, wk_slice(own, 0, 0, part * size, 1), WK_REDUCE_SUM),
                 wk_slice(sum, 0, rank * part, (rank + 1) * part, 1));
    wk_scope_end(scope, NULL);
}

DEVICE_RANKS_TEST(collectives_take_any_count_and_dtype, 1, 4) {
    const int64_t counts[] = {0, 1, 2, 3, 5, 130};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        check_collectives(comm, counts[i], dtypes[i], device);
    }
    ck_assert_int_eq(wk_barrier(comm), WK_OK);
}

RANKS_TEST(long_collectives_go_in_several_rounds, 2, 3) {
    check_collectives(comm, 131075, WK_F64, WK_CPU);
}

DEVICE_RANKS_TEST(allgather_joins_along_dimension_0, 2, 2) {
    assert_values(wk_allgather(comm, wk_full(WK_NO_DIMS, rank + 5, WK_F32, device)), 5, 6);
    wk_tensor *joined = wk_allgather(comm, wk_full(WK_INTS(1, 3), rank, WK_F32, device));
    assert_shape(joined, 2, 3);
    assert_shape(wk_reduce_scatter(comm, joined, WK_REDUCE_SUM), 1, 3);
}

DEVICE_RANKS_TEST(ranks_may_have_different_strides, 2, 2) {
    wk_tensor *base = wk_to_device(TENSOR(WK_F32, WK_INTS(2, 3), 1, 2, 3, 4, 5, 6), device);
    wk_tensor *corners = wk_slice(base, 1, 0, 3, 2);
    wk_allreduce_(comm, rank ? wk_transpose(corners, 0, 1) : corners, WK_REDUCE_SUM);
    assert_values(base, 2, 2, 7, 7, 5, 12);
    wk_broadcast_(comm, wk_select(base, 1, rank), 1);
    assert_values(wk_select(base, 1, rank), 2, 5);

    wk_tensor *out = wk_zeros(WK_INTS(4, 2), WK_F32, device), *column = wk_select(out, 1, 1);
    wk_tensor *twice = wk_expand(wk_full(WK_INTS(1), rank + 1, WK_F32, device), WK_INTS(2));
    ck_assert_ptr_eq(wk_allgather_out(comm, column, twice), column);
    wk_reduce_scatter_out(comm, wk_slice(wk_select(out, 1, 0), 0, 0, 2, 1), column, WK_REDUCE_SUM);
    assert_values(out, 2 + 2 * rank, 1, 2 + 2 * rank, 1, 0, 2, 0, 2);
}

DEVICE_RANKS_TEST(a_destination_may_overlap_the_input, 2, 2) {
    for (int64_t start = 0; start <= 2; start++) {
        wk_tensor *all = wk_add_scalar(wk_to_device(F32(1, 2, 3, 4), device), 10 * rank);
        wk_allgather_out(comm, all, wk_slice(all, 0, start, start + 2, 1));
        assert_values(all, start + 1, start + 2, start + 11, start + 12);
        wk_tensor *part = wk_reduce_scatter_out(comm, wk_slice(all, 0, start, start + 2, 1), all, WK_REDUCE_MAX);
        assert_values(part, start + (rank ? 11 : 1), start + (rank ? 12 : 2));
    }
}

DEVICE_RANKS_TEST(all_ranks_get_the_same_bits, 3, 4) {
    wk_manual_seed((uint64_t)rank);
    for (size_t d = 0; d < 3; d++) {
        assert_same_on_all_ranks(comm, wk_allreduce_(comm, wk_randn(WK_INTS(999), dtypes[d], device, NULL), 0));
    }
}

RANKS_TEST(a_sum_does_not_depend_on_how_elements_are_grouped, 3, 4) {
    wk_manual_seed((uint64_t)rank);
    wk_tensor *whole = wk_randn(WK_INTS(1000), WK_F32, WK_CPU, NULL), *in_parts = wk_clone(whole);
    wk_tensors each = wk_chunk(wk_allgather(comm, whole), size, 0);
    wk_tensor *in_order = each.v[0];
    for (int r = 1; r < size; r++) {
        in_order = wk_add(in_order, each.v[r]);
    }
    assert_equal(wk_allreduce_(comm, whole, WK_REDUCE_SUM), in_order);
    wk_allreduce_(comm, wk_slice(in_parts, 0, 0, 123, 1), WK_REDUCE_SUM);
    wk_allreduce_(comm, wk_slice(in_parts, 0, 123, 1000, 1), WK_REDUCE_SUM);
    assert_equal(in_parts, in_order);
}

RANKS_TEST(bfloat16_is_rounded_once, 3, 3) {
    /* 256 + 1 rounds back to 256. */
    assert_values(wk_allreduce_(comm, wk_full(WK_INTS(1), rank ? 1 : 256, WK_BF16, WK_CPU), WK_REDUCE_SUM), 258);
}

RANKS_TEST(a_nan_on_any_rank_wins_a_min_or_a_max, 3, 3) {
    for (size_t d = 0; d < 3; d++) {
        for (wk_reduce_op op = WK_REDUCE_MIN; op <= WK_REDUCE_MAX; op++) {
            wk_tensor *t = wk_ones(WK_INTS(4), dtypes[d], WK_CPU);
            wk_fill_(wk_select(t, 0, rank), NAN);
            assert_values(wk_allreduce_(comm, t, op), NAN, NAN, NAN, 1);
        }
    }
}

DEVICE_RANKS_TEST(integers_are_exact_and_wrap, 2, 2) {
    int64_t values[] = {INT64_MAX, ((int64_t)1 << 60) + rank};
    wk_to_array(wk_allreduce_(comm, wk_from_array(values, WK_INTS(2), WK_I64, device), 0), values, 2, WK_I64);
    ck_assert(values[0] == -2 && values[1] == ((int64_t)1 << 61) + 1);
    assert_values(wk_allreduce_(comm, wk_full(WK_INTS(1), 200, WK_U8, device), WK_REDUCE_SUM), 144);
}

DEVICE_RANKS_TEST(subgroups_are_ordered_by_key_and_work_apart, 4, 4) {
    wk_comm *pair = wk_comm_split(comm, rank % 2, -rank), *trio = wk_comm_split(comm, rank ? 7 : -1, 0);
    ck_assert(wk_comm_size(pair) == 2 && wk_comm_rank(pair) == 1 - rank / 2 && wk_comm_local_rank(pair) == rank);
    ck_assert((trio == NULL) == (rank == 0));
    wk_tensor *own = wk_full(WK_INTS(1), rank, WK_F32, device);
    assert_values(wk_allgather(pair, own), rank % 2 + 2, rank % 2);
    wk_comm_free(pair);
    if (trio) {
        wk_comm *nested = wk_comm_split(trio, rank / 2, 0);
        assert_values(wk_allgather(trio, own), 1, 2, 3);
        wk_comm_free(trio);
        assert_values(wk_allreduce_(nested, wk_clone(own), WK_REDUCE_SUM), rank == 1 ? 1 : 5);
        wk_comm_free(nested);
    }
    wk_comm *again = wk_comm_split(comm, 0, 0);
    assert_values(wk_allreduce_(again, own, WK_REDUCE_SUM), 6);
    wk_comm_free(again);
}
