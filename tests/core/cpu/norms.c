/* Norms: any p, any list, and the ends of the range. */
#include "tests/core/cpu/arrays.h"

static double reference(const wki_array *array, double p) {
    long double total = p == -INFINITY ? INFINITY : 0;
    for (int64_t i = 0; i < length_of(array); i++) {
        double x = fabs(get(array, i));
        if (isinf(p)) {
            total = p > 0 ? fmaxl(total, x) : fminl(total, x);
        } else {
            total += p == 0 ? x != 0 : pow(x, p);
        }
    }
    return p == 0 || isinf(p) ? (double)total : pow((double)total, 1 / p);
}

static void assert_norm(const wki_backend *cpu, wki_array array, double p, double expected) {
    wki_array out = zeros(WK_INTS(1));
    assert_runs(cpu->norms(&out, &array, 1, p));
    double norm = get(&out, 0);
    bool is_right = isnormal(expected) ? agree(norm / expected, 1, 1e-12) : agree(norm, expected, 0);
    ck_assert_msg(is_right, "the %g-norm is %.17g, not %.17g", p, norm, expected);
}

KERNEL_TEST(norms_of_a_mixed_list_match_their_definition) {
    const wk_ints shapes[] = {WK_INTS(0), WK_NO_DIMS, WK_INTS(5, 7), WK_INTS(3, 11000), WK_INTS(2, 3, 100)};
    enum { ARRAYS = 3 * COUNT_OF(shapes) };
    wki_array arrays[ARRAYS];
    for (size_t i = 0; i < ARRAYS; i++) {
        arrays[i] = random_array(shapes[i / 3], (wk_dtype)(i % 3), any_layout(), -3, 3);
    }
    set(&arrays[ARRAYS - 1], 5, 0);
    const double powers[] = {0, 1, 2, 3, 0.5, -1, -2.5, INFINITY, -INFINITY};
    for (size_t k = 0; k < COUNT_OF(powers); k++) {
        wki_array out = new_array(WK_INTS(ARRAYS), WK_F64, ROW_MAJOR);
        wki_array expected = zeros(WK_INTS(ARRAYS));
        for (int i = 0; i < ARRAYS; i++) {
            set(&expected, i, reference(&arrays[i], powers[k]));
        }
        assert_runs(cpu->norms(&out, arrays, ARRAYS, powers[k]));
        assert_array(&out, &expected, 1e-13);
    }
}

KERNEL_TEST(norms_overflow_and_underflow_only_if_the_result_does) {
    assert_norm(cpu, vector_of(VALUES(0x3p125, 0x4p125), WK_F32), 2, 0x5p125);
    assert_norm(cpu, vector_of(VALUES(0x3p-149, 0x4p-149), WK_F32), 2, 0x5p-149);
    assert_norm(cpu, vector_of(VALUES(3e307, -4e307), WK_F64), 2, 5e307);
    assert_norm(cpu, vector_of(VALUES(0x3p-1074, 0x4p-1074), WK_F64), 2, 0x5p-1074);
    assert_norm(cpu, vector_of(VALUES(1.5e308, 1.5e308), WK_F64), 2, INFINITY);
    assert_norm(cpu, vector_of(VALUES(1e30, 1e30), WK_F64), 1000, 1e30 * pow(2, 0.001));
    assert_norm(cpu, vector_of(VALUES(1e-300, 1e-300), WK_F64), -2, 1e-300 / M_SQRT2);
    assert_norm(cpu, vector_of(VALUES(0x1p-1000, 0x1p-1000), WK_F64), 1.0 / 1024, 0x1p24);
    assert_norm(cpu, vector_of(VALUES(1e-300, 1e100), WK_F64), 0.01, pow(10.001, 100));
}

KERNEL_TEST(chunks_of_very_different_scales_combine) {
    const double scales[][2] = {{1e-200, 1e-130}, {1e130, 1e136}, {1e200, 1}, {0, 1e-250}, {1e-137, 1e-138}};
    for (size_t s = 0; s < COUNT_OF(scales); s++) {
        wki_array array = new_array(WK_INTS(2, 32768), WK_F64, ROW_MAJOR);
        for (int64_t i = 0; i < length_of(&array); i++) {
            set(&array, i, scales[s][i / 32768]);
        }
        assert_norm(cpu, array, 2, sqrt(32768) * hypot(scales[s][0], scales[s][1]));
    }
}

KERNEL_TEST(a_long_norm_loses_no_accuracy) {
    wki_array tenth = vector_of(VALUES(0.1), WK_F32);
    tenth.sizes = (int64_t[]){1 << 24};
    tenth.strides = (int64_t[]){0};
    assert_norm(cpu, tenth, 2, 4096 * (double)0.1F);
    assert_norm(cpu, tenth, 1, 0x1p24 * (double)0.1F);
}

KERNEL_TEST(a_nan_wins_over_infinity_and_zero_wherever_it_is) {
    const double powers[] = {1, 2, 3, -1, INFINITY, -INFINITY};
    for (int variant = 0; variant < 4; variant++) {
        wki_array array = random_array(WK_INTS(20000), (wk_dtype)(variant % 2), ROW_MAJOR, 1, 2);
        set(&array, 5000, INFINITY);
        set(&array, 6000, 0);
        for (size_t k = 0; k < COUNT_OF(powers); k++) {
            assert_norm(cpu, array, powers[k], powers[k] > 0 ? INFINITY : 0);
        }
        set(&array, variant < 2 ? 0 : 19999, NAN);
        for (size_t k = 0; k < COUNT_OF(powers); k++) {
            assert_norm(cpu, array, powers[k], NAN);
        }
        assert_norm(cpu, array, 0, 19999);
    }
}
