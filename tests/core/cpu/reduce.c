/* Reductions over any dimensions, against one loop over the input. */
#include "tests/core/cpu/arrays.h"

static void reference(wki_reduce_kind kind, const wki_array *values, const wki_array *positions, const wki_array *in,
                      unsigned dims) {
    double sign = kind == WKI_REDUCE_MAX || kind == WKI_REDUCE_ARGMAX ? 1 : -1;
    for (int64_t i = 0; i < length_of(in); i++) {
        int64_t result = 0;
        int64_t position = 0;
        for (int d = 0; d < in->rank; d++) {
            int64_t *place = dims >> d & 1 ? &position : &result;
            *place = *place * in->sizes[d] + i / step_along(in, d) % in->sizes[d];
        }
        double x = get(in, i);
        double best = get(values, result);
        if (kind == WKI_REDUCE_SUM) {
            set(values, result, best + x);
        } else if (position == 0 || sign * x > sign * best || (isnan(x) && !isnan(best))) {
            set(values, result, x);
            set(positions, result, (double)position);
        }
    }
}

static void check_reduction(const wki_backend *cpu, wki_reduce_kind kind, const wki_array *in, unsigned dims) {
    wk_scope scope = wk_scope_begin();
    wk_ints shape = shape_of(in);
    for (int d = 0; d < in->rank; d++) {
        shape.v[d] = dims >> d & 1 ? 1 : shape.v[d];
    }
    wki_array values = zeros(shape);
    wki_array positions = zeros(shape);
    reference(kind, &values, &positions, in, dims);
    wk_dtype sum_dtype = wk_dtype_is_floating_point(in->dtype) ? WK_F64 : WK_I64;
    wk_dtype dtype = kind == WKI_REDUCE_SUM ? sum_dtype : (kind >= WKI_REDUCE_ARGMIN ? WK_I64 : in->dtype);
    wki_array out = new_array(shape, dtype, any_layout());
    assert_runs(cpu->reduce(kind, &out, in, dims, 1));
    assert_array(&out, kind >= WKI_REDUCE_ARGMIN ? &positions : &values, kind == WKI_REDUCE_SUM ? 1e-13 : 0);
    wk_scope_end(scope, NULL);
}

static void check_all_reductions(const wki_backend *cpu, const wki_array *in) {
    for (unsigned dims = 0; dims < 1U << in->rank; dims++) {
        for (wki_reduce_kind kind = WKI_REDUCE_SUM; kind <= WKI_REDUCE_ARGMAX; kind++) {
            check_reduction(cpu, kind, in, dims);
        }
    }
}

/* The narrow dtypes have many ties. */
KERNEL_TEST(reductions_work_on_any_dims_strides_and_dtypes) {
    const wk_ints shapes[] = {WK_NO_DIMS, WK_INTS(35), WK_INTS(9, 18), WK_INTS(3, 1, 5), WK_INTS(2, 3, 4, 3)};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        for (int variant = 0; variant < LAYOUTS + WK_BOOL; variant++) {
            wk_dtype dtype = variant < LAYOUTS ? WK_F32 : (wk_dtype)(variant - LAYOUTS + 1);
            wki_array in = random_array(shapes[s], dtype, variant < LAYOUTS ? (layout)variant : any_layout(), -5, 5);
            check_all_reductions(cpu, &in);
        }
    }
}

KERNEL_TEST(long_reductions_find_the_first_extreme_and_the_first_nan_across_chunks) {
    const wk_ints shapes[] = {WK_INTS(2, 17000), WK_INTS(130, 520), WK_INTS(6000, 3)};
    for (size_t s = 0; s < 2 * COUNT_OF(shapes); s++) {
        wki_array in = random_array(shapes[s / 2], WK_F32, s % 2 ? SPREAD : ROW_MAJOR, 0, 1);
        int64_t last = length_of(&in) - 1;
        for (int64_t i = 0; i < 12; i++) {
            set(&in, (int64_t)any_number(0, (double)last), i % 2 ? 2 : -2);
            set(&in, last - 3 * i, s % 2 && i < 3 ? NAN : 2);
        }
        for (unsigned dims = 1; dims <= 3; dims++) {
            check_reduction(cpu, WKI_REDUCE_SUM, &in, dims);
            check_reduction(cpu, dims == 3 ? WKI_REDUCE_MIN : WKI_REDUCE_ARGMIN, &in, dims);
            check_reduction(cpu, WKI_REDUCE_ARGMAX, &in, dims);
        }
    }
}

KERNEL_TEST(an_empty_sum_is_zero_and_an_empty_mean_is_nan) {
    wki_array in = new_array(WK_INTS(2, 0), WK_F32, ROW_MAJOR);
    check_reduction(cpu, WKI_REDUCE_SUM, &in, 1);
    check_reduction(cpu, WKI_REDUCE_SUM, &in, 2);
    wki_array out = new_array(WK_INTS(2, 1), WK_F32, ROW_MAJOR);
    assert_runs(cpu->reduce(WKI_REDUCE_SUM, &out, &in, 2, 0));
    assert_array_values(&out, 0, NAN, NAN);
}

KERNEL_TEST(a_long_float32_mean_is_exact_and_an_integer_sum_keeps_its_digits) {
    wki_array tenth = vector_of(VALUES(0.1), WK_F32);
    tenth.sizes = (int64_t[]){1 << 25};
    tenth.strides = (int64_t[]){0};
    wki_array mean = new_array(WK_INTS(1), WK_F32, ROW_MAJOR);
    assert_runs(cpu->reduce(WKI_REDUCE_SUM, &mean, &tenth, 1, 1 << 25));
    assert_array_values(&mean, 0, 0.1F);

    wki_array integers = vector_of(VALUES(0x1p62, 1), WK_I64);
    wki_array sum = new_array(WK_INTS(1), WK_I64, ROW_MAJOR);
    assert_runs(cpu->reduce(WKI_REDUCE_SUM, &sum, &integers, 1, 1));
    ck_assert_int_eq(*(int64_t *)sum.data, (1LL << 62) + 1);
}
