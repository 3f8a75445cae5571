/* The element-wise kernel: every formula, every conversion, and any strides. */
#include <string.h>

#include "tests/core/cpu/arrays.h"

static double real_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double gelu_tanh(double x) {
    return tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x));
}

static double either_nan(double a, double b, double otherwise) {
    return isnan(a) || isnan(b) ? NAN : otherwise;
}

static double reference(wki_formula formula, double a, double b, double c, double p) {
    const double results[WKI_FORMULA_COUNT] = {
        [WKI_FORMULA_COPY] = a,
        [WKI_FORMULA_ADD] = a + b,
        [WKI_FORMULA_SUB] = a - b,
        [WKI_FORMULA_MUL] = a * b,
        [WKI_FORMULA_POW] = pow(a, b),
        [WKI_FORMULA_SQUARE] = a * a,
        [WKI_FORMULA_ADDCMUL] = a + p * b * c,
        [WKI_FORMULA_NEG] = -a,
        [WKI_FORMULA_ABS] = fabs(a),
        [WKI_FORMULA_SIGN] = (a > 0) - (a < 0),
        [WKI_FORMULA_FLOOR] = floor(a),
        [WKI_FORMULA_CEIL] = ceil(a),
        [WKI_FORMULA_ROUND] = nearbyint(a),
        [WKI_FORMULA_MINIMUM] = either_nan(a, b, fmin(a, b)),
        [WKI_FORMULA_MAXIMUM] = either_nan(a, b, fmax(a, b)),
        [WKI_FORMULA_CLAMP] = either_nan(a, b, either_nan(c, c, fmin(fmax(a, b), c))),
        [WKI_FORMULA_RELU] = either_nan(a, a, fmax(a, 0)),
        [WKI_FORMULA_EQ] = a == b,
        [WKI_FORMULA_NE] = a != b,
        [WKI_FORMULA_LT] = a<b, [WKI_FORMULA_LE] = a <= b, [WKI_FORMULA_GT] = a> b,
        [WKI_FORMULA_GE] = a >= b,
        [WKI_FORMULA_LOGICAL_AND] = (bool)a && (bool)b,
        [WKI_FORMULA_LOGICAL_OR] = (bool)a || (bool)b,
        [WKI_FORMULA_LOGICAL_NOT] = !(bool)a,
        [WKI_FORMULA_ISNAN] = isnan(a) != 0,
        [WKI_FORMULA_ISFINITE] = isfinite(a) != 0,
        [WKI_FORMULA_WHERE] = (bool)a ? b : c,
        [WKI_FORMULA_DIV] = a / b,
        [WKI_FORMULA_ADDCDIV] = a + p * b / c,
        [WKI_FORMULA_LERP] = fabs(c) < 0.5 ? a + c * (b - a) : b - (1 - c) * (b - a),
        [WKI_FORMULA_RECIPROCAL] = 1 / a,
        [WKI_FORMULA_SQRT] = sqrt(a),
        [WKI_FORMULA_RSQRT] = 1 / sqrt(a),
        [WKI_FORMULA_EXP] = exp(a),
        [WKI_FORMULA_EXPM1] = expm1(a),
        [WKI_FORMULA_LOG] = log(a),
        [WKI_FORMULA_LOG1P] = log1p(a),
        [WKI_FORMULA_SIN] = sin(a),
        [WKI_FORMULA_COS] = cos(a),
        [WKI_FORMULA_ATAN2] = atan2(a, b),
        [WKI_FORMULA_ERF] = erf(a),
        [WKI_FORMULA_TANH] = tanh(a),
        [WKI_FORMULA_SIGMOID] = real_sigmoid(a),
        [WKI_FORMULA_SILU] = a * real_sigmoid(a),
        [WKI_FORMULA_LEAKY_RELU] = a > 0 ? a : p * a,
        [WKI_FORMULA_RELU_BACKWARD] = b <= 0 ? 0 : a,
        [WKI_FORMULA_LEAKY_RELU_BACKWARD] = b > 0 ? a : p * a,
        [WKI_FORMULA_TANH_BACKWARD] = a * (1 - b * b),
        [WKI_FORMULA_SIGMOID_BACKWARD] = a * b * (1 - b),
        [WKI_FORMULA_SILU_BACKWARD] = a * real_sigmoid(b) * (1 + b * real_sigmoid(-b)),
        [WKI_FORMULA_SQUARED_ERROR] = pow(a - b, 2),
        [WKI_FORMULA_HUBER] = fabs(a - b) < p ? pow(a - b, 2) / 2 : p * fabs(a - b) - p * p / 2,
        [WKI_FORMULA_SMOOTH_L1] = fabs(a - b) < p ? pow(a - b, 2) / 2 / p : fabs(a - b) - p / 2,
        [WKI_FORMULA_GELU] = a * (1 + erf(a / M_SQRT2)) / 2,
        [WKI_FORMULA_GELU_BACKWARD] = a * ((1 + erf(b / M_SQRT2)) / 2 + b * exp(-b * b / 2) / sqrt(2 * M_PI)),
        [WKI_FORMULA_GELU_TANH] = a * (1 + gelu_tanh(a)) / 2,
        [WKI_FORMULA_GELU_TANH_BACKWARD] = a * ((1 + gelu_tanh(b)) / 2 + b / 2 * (1 - pow(gelu_tanh(b), 2)) *
                                                                             sqrt(M_2_PI) * (1 + 3 * 0.044715 * b * b)),
        [WKI_FORMULA_SOFTPLUS] = p * a > b ? a : log1p(exp(p * a)) / p,
        [WKI_FORMULA_SOFTPLUS_BACKWARD] = p * b > c ? a : a * real_sigmoid(p * b),
        [WKI_FORMULA_BCE_WITH_LOGITS] = -c * b * log(real_sigmoid(a)) - (1 - b) * log(real_sigmoid(-a)),
    };
    return results[formula];
}

/* Runs a formula on every triple of the values. */
static void check_formula(const wki_backend *cpu, wki_formula formula, wk_dtype dtype, test_values values) {
    const double p = 3;
    int64_t n = (int64_t)values.n;
    wki_map_job job = {.out = new_array(WK_INTS(n * n * n), dtype, ROW_MAJOR), .compute = dtype};
    wki_array expected = zeros(WK_INTS(n * n * n));
    for (int i = 0; i < WKI_MAP_MAX_INPUTS; i++) {
        job.in[i] = new_array(WK_INTS(n * n * n), dtype, ROW_MAJOR);
    }
    for (int64_t i = 0; i < n * n * n; i++) {
        const double operands[] = {values.v[i % n], values.v[i / n % n], values.v[i / n / n]};
        for (int j = 0; j < WKI_MAP_MAX_INPUTS; j++) {
            set(&job.in[j], i, operands[j]);
        }
        double result = reference(formula, operands[0], operands[1], operands[2], p);
        set(&expected, i, dtype != WK_I64 ? result : (isinf(result) ? 0 : trunc(result)));
    }
    assert_runs(cpu->map(formula, p, &job, 1));
    check_array("formula", (int)formula, &job.out, &expected, tolerance_of(dtype));
}

KERNEL_TEST(every_formula_matches_its_definition) {
    for (wki_formula formula = 0; formula < WKI_FORMULA_COUNT; formula++) {
        for (wk_dtype dtype = WK_F32; dtype <= WK_F64; dtype++) {
            check_formula(cpu, formula, dtype, VALUES(0, 1, -1, 0.25, -2.5, 3, INFINITY, -INFINITY, NAN));
        }
        if (formula < WKI_FORMULA_DIV) {
            check_formula(cpu, formula, WK_I64, VALUES(0, 1, -1, 2, -3, 4, 7));
        }
    }
}

static int64_t integer_result(const wki_backend *cpu, wki_formula formula, int64_t a, int64_t b) {
    wki_array x = new_array(WK_NO_DIMS, WK_I64, ROW_MAJOR);
    wki_array y = new_array(WK_NO_DIMS, WK_I64, ROW_MAJOR);
    *(int64_t *)x.data = a;
    *(int64_t *)y.data = b;
    assert_runs(cpu->map(formula, 0, &(wki_map_job){x, {x, y}, WK_I64}, 1));
    return *(int64_t *)x.data;
}

KERNEL_TEST(integers_wrap_around_and_keep_all_their_digits) {
    ck_assert_int_eq(integer_result(cpu, WKI_FORMULA_ADD, INT64_MAX, 1), INT64_MIN);
    ck_assert_int_eq(integer_result(cpu, WKI_FORMULA_SUB, INT64_MIN, 2), INT64_MAX - 1);
    ck_assert_int_eq(integer_result(cpu, WKI_FORMULA_MUL, INT64_MAX, 2), -2);
    ck_assert_int_eq(integer_result(cpu, WKI_FORMULA_ABS, INT64_MIN, 0), INT64_MIN);
    ck_assert_int_eq(integer_result(cpu, WKI_FORMULA_POW, 3, 39), 4052555153018976267);
    ck_assert_int_eq(integer_result(cpu, WKI_FORMULA_POW, 2, 64), 0);
    ck_assert_int_eq(integer_result(cpu, WKI_FORMULA_POW, -1, INT64_MIN + 1), -1);
}

static void check_layouts(const wki_backend *cpu, wk_ints shape, wk_ints other_shape, wk_dtype dtype) {
    for (int how = 0; how < LAYOUTS * LAYOUTS; how++) {
        wk_scope scope = wk_scope_begin();
        wki_array out = new_array(shape, dtype, how % LAYOUTS);
        wki_array a = random_array(shape, dtype, how / LAYOUTS, 0, 9);
        wki_array b = random_array(other_shape, (wk_dtype)any_number(0, WK_BOOL + 1), any_layout(), 0, 9);
        wki_array expected = new_array(shape, dtype, ROW_MAJOR);
        for (int64_t i = 0; i < length_of(&out); i++) {
            set(&expected, i, get(&a, i) - get_broadcast(&b, &out, i));
        }
        const wki_map_job jobs[] = {{out, {a, b}, WK_F64}, {a, {a, b}, dtype == WK_F32 ? WK_F32 : WK_F64}};
        assert_runs(cpu->map(WKI_FORMULA_SUB, 0, &jobs[0], 1));
        assert_array(&out, &expected, 0);
        assert_runs(cpu->map(WKI_FORMULA_SUB, 0, &jobs[1], 1));
        assert_array(&a, &expected, tolerance_of(dtype));
        wk_scope_end(scope, NULL);
    }
}

KERNEL_TEST(any_strides_dtypes_and_broadcasts_give_the_same_values) {
    for (wk_dtype dtype = WK_F32; dtype <= WK_BOOL; dtype++) {
        check_layouts(cpu, WK_NO_DIMS, WK_NO_DIMS, dtype);
        check_layouts(cpu, WK_INTS(3, 0, 2), WK_INTS(1, 2), dtype);
        check_layouts(cpu, WK_INTS(4, 3, 5), WK_INTS(3, 1), dtype);
        check_layouts(cpu, WK_INTS(1031), WK_NO_DIMS, dtype);
    }
    check_layouts(cpu, WK_INTS(2, 1, 3, 2, 1, 2, 3, 2), WK_INTS(3, 1, 1, 2, 1, 2), WK_F32);
    check_layouts(cpu, WK_INTS(3, 700), WK_INTS(700), WK_F32);
    check_layouts(cpu, WK_INTS(37, 131), WK_INTS(37, 131), WK_F32);
    check_layouts(cpu, WK_INTS(2, 35, 133), WK_INTS(35, 133), WK_F64);
}

KERNEL_TEST(one_pass_runs_jobs_of_mixed_sizes_and_dtypes) {
    enum { JOBS = 40 };
    wki_map_job jobs[JOBS];
    wki_array expected[JOBS];
    wk_set_num_threads(3);
    for (int j = 0; j < JOBS; j++) {
        wk_dtype dtype = j % 2 ? WK_F32 : WK_F64;
        wki_array x = random_array(WK_INTS(j % 7, j == 20 ? 9001 : (j == 33 || j == 34 ? 13109 : 17 * j)), dtype,
                                   any_layout(), -1, 1);
        jobs[j] = (wki_map_job){x, {x, x}, dtype};
        expected[j] = copy_of(&x);
        for (int64_t i = 0; i < length_of(&x); i++) {
            set(&expected[j], i, 2 * get(&x, i));
        }
    }
    assert_runs(cpu->map(WKI_FORMULA_ADD, 0, jobs, JOBS));
    for (int j = 0; j < JOBS; j++) {
        assert_array(&jobs[j].out, &expected[j], 0);
    }
}

KERNEL_TEST(a_copy_within_one_dtype_keeps_every_bit) {
    enum { ROWS = 256, COLUMNS = 256 };
    for (wk_dtype dtype = WK_F32; dtype <= WK_U8; dtype++) {
        size_t size = wk_dtype_size(dtype);
        wki_array in = new_array(WK_INTS(ROWS, COLUMNS), dtype, COLUMN_MAJOR);
        wki_array out = new_array(WK_INTS(ROWS, COLUMNS), dtype, ROW_MAJOR);
        /* The upper 16 bits take every value, so there are signalling NaNs and denormals among them. */
        for (int64_t i = 0; i < length_of(&in); i++) {
            uint64_t bits = ((uint64_t)i << 48 | 0x123456789ABULL) >> (64 - 8 * size);
            memcpy(address_of(&in, i), &bits, size);
        }
        assert_runs(cpu->map(WKI_FORMULA_COPY, 0, &(wki_map_job){out, {in}, dtype == WK_F64 ? WK_F32 : WK_F64}, 1));
        int64_t changed = 0;
        for (int64_t i = 0; i < length_of(&in); i++) {
            changed += memcmp(address_of(&in, i), address_of(&out, i), size) != 0;
        }
        ck_assert_int_eq(changed, 0);
    }
}

static wki_array converted(const wki_backend *cpu, wk_dtype from, wk_dtype to, test_values values) {
    wki_array in = vector_of(values, from);
    wki_array out = new_array(shape_of(&in), to, SPREAD);
    assert_runs(cpu->map(WKI_FORMULA_COPY, 0, &(wki_map_job){out, {in}, from}, 1));
    return out;
}

KERNEL_TEST(conversions_truncate_saturate_and_round_to_even) {
    for (wk_dtype from = WK_F32; from <= WK_F64; from++) {
        wki_array out = converted(cpu, from, WK_I64, VALUES(2.9, -2.9, NAN, 1e30, -INFINITY));
        assert_array_values(&out, 0, 2, -2, 0, 0x1p63, -0x1p63);
        ck_assert_int_eq(*(int64_t *)address_of(&out, 3), INT64_MAX);
        out = converted(cpu, from, WK_U8, VALUES(255.9, 257, -1, NAN, INFINITY));
        assert_array_values(&out, 0, 255, 1, 255, 0, 255);
        out = converted(cpu, from, WK_BOOL, VALUES(0, -0.0, 0.1, 256, NAN));
        assert_array_values(&out, 0, 0, 0, 1, 1, 1);
        out = converted(cpu, from, WK_BF16, VALUES(257, 259, 257.001, 3.4e38, -INFINITY, NAN));
        assert_array_values(&out, 0, 256, 260, 258, INFINITY, -INFINITY, NAN);
    }
    /* Each of these is a tie once it is a float32. */
    wki_array out = converted(cpu, WK_F64, WK_BF16, VALUES(257 + 1e-9, 259 - 1e-9, -257 - 1e-9));
    assert_array_values(&out, 0, 258, 258, -258);
    out = converted(cpu, WK_I64, WK_BF16, VALUES(257 * 0x1p30 + 1));
    assert_array_values(&out, 0, 258 * 0x1p30);
}
