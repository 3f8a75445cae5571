/* Gather, scatter and accumulate. */
#include "tests/core/cpu/arrays.h"

/* The position in `table` that goes with position i of `index`. */
static int64_t indexed_position(const wki_array *table, const wki_array *index, int dim, int64_t i) {
    int64_t position = 0;
    for (int d = 0; d < table->rank; d++) {
        int64_t place = d == dim ? (int64_t)get(index, i) : i / step_along(index, d) % index->sizes[d];
        position += place * step_along(table, d);
    }
    return position;
}

static void check_indexing(const wki_backend *cpu, wk_dtype dtype, int dim, bool whole_slices, layout how,
                           wk_ints table_shape) {
    wk_ints shape = whole_slices ? table_shape : WK_INTS(table_shape.v[0] - 1, table_shape.v[1], table_shape.v[2] - 1);
    shape.v[dim] = table_shape.v[dim] + 2;
    wki_array index = random_array(shape, WK_I64, any_layout(), 0, (double)table_shape.v[dim]);
    int64_t strides[3] = {0};
    strides[dim] = index.strides[dim];
    index.strides = whole_slices ? strides : index.strides;

    wki_array table = random_array(table_shape, dtype, how, 0, 100);
    wki_array picked = new_array(shape, dtype, how);
    wki_array expected = zeros(shape);
    wki_array expected_table = new_array(table_shape, dtype, ROW_MAJOR);
    for (int64_t i = 0; i < length_of(&table); i++) {
        set(&expected_table, i, get(&table, i));
    }
    for (int64_t i = 0; i < length_of(&index); i++) {
        int64_t position = indexed_position(&table, &index, dim, i);
        set(&expected, i, get(&table, position));
        set(&expected_table, position, get(&expected_table, position) + get(&table, position));
    }
    assert_runs(cpu->gather(&picked, &table, &index, dim));
    assert_array(&picked, &expected, 0);
    assert_runs(cpu->scatter_add(&table, &picked, &index, dim));
    assert_array(&table, &expected_table, 0);
}

KERNEL_TEST(gather_and_scatter_add_follow_the_index_in_any_layout) {
    for (wk_dtype dtype = WK_F32; dtype <= WK_BOOL; dtype++) {
        for (int variant = 0; variant < 6 * LAYOUTS; variant++) {
            check_indexing(cpu, dtype, variant % 3, variant / 3 % 2, (layout)(variant / 6), WK_INTS(4, 5, 21));
        }
    }
}

TEST_EACH(scatter_add_on_several_threads_adds_in_the_same_order, 6) {
    wk_set_num_threads(3);
    check_indexing(use_isa(isa_count() - 1), WK_F32, _i % 3, _i / 3, _i == 1 ? CHANNELS_LAST : PADDED,
                   WK_INTS(9, 13, 523));
}

KERNEL_TEST(scatter_add_adds_in_order) {
    wki_array out = vector_of(VALUES(0), WK_F32);
    wki_array source = vector_of(VALUES(1, 1e9, -1e9, 2), WK_F32);
    wki_array index = vector_of(VALUES(0, 0, 0, 0), WK_I64);
    assert_runs(cpu->scatter_add(&out, &source, &index, 0));
    assert_array_values(&out, 0, 2);
}

KERNEL_TEST(accumulate_adds_through_a_destination_that_overlaps_itself) {
    for (wk_dtype dtype = WK_F32; dtype <= WK_BF16; dtype++) {
        wki_array memory = vector_of(VALUES(10, 20, 30, 40), dtype);
        wki_array in = vector_of(VALUES(1, 2, 3, 4, 5, 6), dtype);
        wki_array windows = memory;
        windows.rank = in.rank = 2;
        windows.sizes = in.sizes = (int64_t[]){3, 2};
        in.strides = (int64_t[]){2, 1};
        windows.strides = (int64_t[]){1, 1};
        assert_runs(cpu->accumulate(&windows, &in));
        assert_array_values(&memory, 0, 11, 25, 39, 46);
        windows.strides = (int64_t[]){1, 0};
        assert_runs(cpu->accumulate(&windows, &in));
        assert_array_values(&memory, 0, 14, 32, 50, 46);
    }
}

KERNEL_TEST(an_index_out_of_range_is_reported_with_its_row_major_position) {
    wki_array index = random_array(WK_INTS(30, 40), WK_I64, COLUMN_MAJOR, 0, 9);
    assert_runs(cpu->check_index(&index, 9));
    set(&index, 1100, 9);
    ck_assert_int_eq(cpu->check_index(&index, 9), WK_ERROR_INDEX);
    assert_error(WK_ERROR_INDEX, "index 9", "position 1100", "size 9");
    set(&index, 41, -1);
    ck_assert_int_eq(cpu->check_index(&index, 9), WK_ERROR_INDEX);
    assert_error(WK_ERROR_INDEX, "index -1", "position 41");
    index.strides = (int64_t[]){1, 0};
    assert_runs(cpu->check_index(&index, 9));
    set(&index, 80, 9);
    ck_assert_int_eq(cpu->check_index(&index, 9), WK_ERROR_INDEX);
    assert_error(WK_ERROR_INDEX, "index 9", "position 80");
}
