/* The matrix product, against three plain loops. */
#include "tests/core/cpu/arrays.h"

typedef enum { NO_ADDEND, ROW_BIAS, COLUMN_BIAS, FULL_ADDEND, IN_PLACE, ADDEND_KINDS } addend_kind;

/* An operand broadcast to out's leading sizes, as float64. */
static const double *spelled_out(const wki_array *operand, const wki_array *out) {
    wk_ints shape = shape_of(out);
    shape.v[shape.n - 2] = operand->sizes[shape.n - 2];
    shape.v[shape.n - 1] = operand->sizes[shape.n - 1];
    wki_array full = new_array(shape, WK_F64, ROW_MAJOR);
    for (int64_t i = 0; i < length_of(&full); i++) {
        ((double *)full.data)[i] = get_broadcast(operand, &full, i);
    }
    return full.data;
}

static wki_array reference(const wki_matmul_args *args) {
    const wki_array *out = &args->out;
    int64_t m = out->sizes[out->rank - 2];
    int64_t n = out->sizes[out->rank - 1];
    int64_t k = args->a.sizes[out->rank - 1];
    const double *a = spelled_out(&args->a, out);
    const double *b = spelled_out(&args->b, out);
    wki_array expected = new_array(shape_of(out), out->dtype, ROW_MAJOR);
    for (int64_t i = 0; i < length_of(out); i++) {
        double sum = 0;
        for (int64_t j = 0; j < k; j++) {
            sum += a[i / n * k + j] * b[(i / n / m * k + j) * n + i % n];
        }
        double addend = wki_array_present(&args->addend) ? get_broadcast(&args->addend, out, i) : 0;
        set(&expected, i, args->alpha * sum + args->beta * addend);
    }
    return expected;
}

/* Small whole numbers, whose sums are exact in any order. */
static wki_array whole_numbers(wk_ints shape, wk_dtype dtype, layout how) {
    wki_array array = new_array(shape, dtype, how);
    for (int64_t i = 0; i < length_of(&array); i++) {
        set(&array, i, floor(any_number(-7, 8)));
    }
    return array;
}

typedef struct {
    wk_ints a, b;
    wk_dtype dtype;
    layout a_layout, b_layout, out_layout;
    addend_kind addend;
} product;

static void check_product(const wki_backend *cpu, product p) {
    wk_scope scope = wk_scope_begin();
    wk_ints shape = p.a;
    int last = shape.n - 1;
    for (int d = 0; d < last - 1; d++) {
        shape.v[d] = p.a.v[d] == 1 ? p.b.v[d] : p.a.v[d];
    }
    shape.v[last] = p.b.v[last];
    wki_matmul_args args = {
        .out = (p.addend == IN_PLACE ? whole_numbers : new_array)(shape, p.dtype, p.out_layout),
        .a = whole_numbers(p.a, p.dtype, p.a_layout),
        .b = whole_numbers(p.b, p.dtype, p.b_layout),
        .alpha = p.addend == ROW_BIAS ? 1 : -2,
        .beta = p.addend == ROW_BIAS ? 1 : 3,
    };
    const wk_ints addend_shapes[ADDEND_KINDS] = {
        [ROW_BIAS] = WK_INTS(shape.v[last]), [COLUMN_BIAS] = WK_INTS(shape.v[last - 1], 1), [FULL_ADDEND] = shape};
    if (p.addend != NO_ADDEND) {
        args.addend = p.addend == IN_PLACE ? args.out : whole_numbers(addend_shapes[p.addend], p.dtype, any_layout());
    }
    wki_array expected = reference(&args);
    assert_runs(cpu->matmul(&args));
    assert_array(&args.out, &expected, 0);
    wk_scope_end(scope, NULL);
}

static void check_any_way(const wki_backend *cpu, wk_ints a, wk_ints b, wk_dtype dtype) {
    product p = {a, b, dtype, any_layout(), any_layout(), any_layout(), (addend_kind)any_number(0, ADDEND_KINDS)};
    check_product(cpu, p);
}

KERNEL_TEST(every_small_size_works_in_any_layout_with_any_addend) {
    const int64_t depths[] = {0, 1, 2, 7, 37};
    for (int64_t m = 0; m <= 14; m++) {
        for (int64_t n = 0; n <= 35; n++) {
            for (size_t i = 0; i < COUNT_OF(depths); i++) {
                check_any_way(cpu, WK_INTS(m, depths[i]), WK_INTS(depths[i], n), WK_F32);
                check_any_way(cpu, WK_INTS(m, depths[i]), WK_INTS(depths[i], n), (wk_dtype)any_number(1, WK_BOOL));
            }
        }
    }
}

/* The widest tile has four vectors of 16 values. */
KERNEL_TEST(every_size_of_tile_works) {
    for (int64_t m = 2; m <= 7; m++) {
        for (int64_t n = 36; n <= 80; n++) {
            check_any_way(cpu, WK_INTS(m, 19), WK_INTS(19, n), WK_F32);
            check_product(cpu,
                          (product){WK_INTS(m, 5), WK_INTS(5, n), WK_F32, .addend = (addend_kind)(n % ADDEND_KINDS)});
        }
    }
}

/* A linear layer with few samples or few outputs. */
KERNEL_TEST(thin_products_work_at_every_size) {
    for (int64_t few = 1; few <= 9; few++) {
        for (int64_t many = 9; many <= 12; many++) {
            int64_t k = 32 * few + (few * 4 + many) % 16;
            for (int how = 0; how < 6; how++) {
                wk_dtype dtype = how < 2 ? WK_F32 : (how < 4 ? WK_F64 : WK_I64);
                check_product(cpu, (product){WK_INTS(how % 2 ? few : many, k), WK_INTS(k, how % 2 ? many : few), dtype,
                                             ROW_MAJOR, COLUMN_MAJOR, ROW_MAJOR,
                                             (addend_kind)((few + many + how) % ADDEND_KINDS)});
            }
        }
    }
}

/* The zeros that pad a vector turn an infinity into NaN in lanes that belong to no element. */
KERNEL_TEST(an_infinity_reaches_only_its_own_row_and_column) {
    const int64_t sizes[][3] = {{1, 67, 21}, {3, 99, 21}, {21, 99, 3}, {103, 67, 69}};
    for (size_t i = 0; i < 4 * COUNT_OF(sizes); i++) {
        const int64_t *size = sizes[i / 4];
        wki_matmul_args args = {.out = new_array(WK_INTS(size[0], size[2]), WK_F32, ROW_MAJOR),
                                .a = random_array(WK_INTS(size[0], size[1]), WK_F32, i % 2, 2, 2),
                                .b = random_array(WK_INTS(size[1], size[2]), WK_F32, i / 2 % 2, 3, 3),
                                .alpha = 1};
        set(&args.a, length_of(&args.a) - size[1], INFINITY);
        set(&args.b, size[2] - 1, -INFINITY);
        wki_array expected = reference(&args);
        assert_runs(cpu->matmul(&args));
        assert_array(&args.out, &expected, 0);
    }
}

/* Each size passes a limit of the blocking: several slices or stretches of k, groups of a's rows, blocks of b, or a
 * vector's blocks. */
KERNEL_TEST(large_sizes_work_in_every_transposition) {
    const int64_t sizes[][3] = {{20, 700, 77},  {401, 50, 37}, {197, 9, 1043}, {35, 507, 300}, {5, 60, 160},
                                {13, 2051, 18}, {1, 650, 531}, {531, 650, 1},  {1, 6001, 5}};
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        for (int how = 0; how < 8; how++) {
            wk_dtype dtype = how < 4 ? WK_F32 : (how < 7 ? WK_F64 : WK_I64);
            check_product(cpu, (product){WK_INTS(sizes[s][0], sizes[s][1]), WK_INTS(sizes[s][1], sizes[s][2]), dtype,
                                         how % 2, how / 2 % 2, how == 5, (addend_kind)((s + how) % ADDEND_KINDS)});
        }
        check_any_way(cpu, WK_INTS(sizes[s][0], sizes[s][1]), WK_INTS(sizes[s][1], sizes[s][2]), WK_BF16);
    }
}

KERNEL_TEST(batches_broadcast_and_are_shared_among_threads) {
    wk_set_num_threads(3);
    for (int round = 0; round < 20; round++) {
        wk_dtype dtype = (wk_dtype)(round % WK_BOOL);
        check_any_way(cpu, WK_INTS(2, 3, 5, 4), WK_INTS(2, 3, 4, 9), dtype);
        check_any_way(cpu, WK_INTS(2, 1, 3, 7, 4), WK_INTS(1, 4, 3, 4, 1), dtype);
        check_any_way(cpu, WK_INTS(0, 2, 3), WK_INTS(1, 3, 2), dtype);
    }
    for (int round = 0; round < 4; round++) {
        check_any_way(cpu, WK_INTS(2, 70, 80), WK_INTS(1, 80, 75), WK_F32);
        check_any_way(cpu, WK_INTS(25, 33, 32), WK_INTS(25, 32, 31), WK_F32);
    }
}

KERNEL_TEST(operands_with_a_stride_of_zero_work) {
    wki_matmul_args args = {.out = new_array(WK_INTS(9, 19), WK_F32, ROW_MAJOR), .alpha = 1};
    for (int variant = 0; variant < 9; variant++) {
        const int64_t strides[][2] = {{0, 1}, {1, 0}, {0, 0}};
        args.a = whole_numbers(WK_INTS(9, 11), WK_F32, ROW_MAJOR);
        args.b = whole_numbers(WK_INTS(11, 19), WK_F32, ROW_MAJOR);
        args.a.strides = strides[variant % 3];
        args.b.strides = strides[variant / 3];
        wki_array expected = reference(&args);
        assert_runs(cpu->matmul(&args));
        assert_array(&args.out, &expected, 0);
    }
}

KERNEL_TEST(with_beta_zero_the_addend_is_not_read) {
    for (int64_t k = 0; k < 2; k++) {
        wki_array out = new_array(WK_INTS(2, 1), WK_F32, ROW_MAJOR);
        wki_array a = random_array(WK_INTS(2, k), WK_F32, ROW_MAJOR, 2, 2);
        wki_array b = random_array(WK_INTS(k, 1), WK_F32, ROW_MAJOR, 3, 3);
        assert_runs(cpu->matmul(&(wki_matmul_args){out, a, b, out, 1, 0}));
        assert_array_values(&out, 0, 6.0 * (double)k, 6.0 * (double)k);
    }
}

/* One chain of float32 additions would be off by a percent here, and one in bfloat16 would stop at 32. */
KERNEL_TEST(a_very_long_product_stays_accurate) {
    enum { DEPTH = 1 << 20 };
    for (int variant = 0; variant < 4; variant++) {
        wk_dtype dtype = variant < 3 ? WK_F32 : WK_BF16;
        int64_t m = variant == 0 ? 2 : 1;
        wki_array a = random_array(WK_INTS(m, DEPTH), dtype, ROW_MAJOR, 0.1, 0.1);
        wki_array b = random_array(WK_INTS(DEPTH, 2), dtype, variant == 1 ? COLUMN_MAJOR : ROW_MAJOR, 1, 1);
        wki_array out = new_array(WK_INTS(m, 2), dtype, ROW_MAJOR);
        assert_runs(cpu->matmul(&(wki_matmul_args){.out = out, .a = a, .b = b, .alpha = 1}));
        ck_assert(agree(get(&out, 1), DEPTH * get(&a, 0), fmax(1e-4, tolerance_of(dtype))));
    }
}
