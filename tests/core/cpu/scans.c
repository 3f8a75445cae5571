/* The kernels that work along one dimension. */
#include "tests/core/cpu/arrays.h"

/* The line through one position, and that position's place on it. */
typedef struct {
    int64_t first, step, length, place;
} line;

static line line_through(const wki_array *array, int dim, int64_t position) {
    int64_t step = step_along(array, dim);
    int64_t place = position / step % array->sizes[dim];
    return (line){position - place * step, step, array->sizes[dim], place};
}

static double on_line(const wki_array *array, line l, int64_t place) {
    return get(array, l.first + place * l.step);
}

typedef void line_check(const wki_backend *cpu, const wki_array *in, int dim, bool flag);

static void check_every_case(const wki_backend *cpu, line_check *check, wk_dtype last_dtype) {
    const wk_ints shapes[] = {WK_INTS(1), WK_INTS(3, 0), WK_INTS(4, 10), WK_INTS(2, 19, 3), WK_INTS(530)};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        for (wk_dtype dtype = WK_F32; dtype <= (s + 1 < COUNT_OF(shapes) ? last_dtype : WK_F32); dtype++) {
            for (int variant = 0; variant < 4 * shapes[s].n; variant++) {
                wki_array in = random_array(shapes[s], dtype, variant % 4 < 2 ? ROW_MAJOR : any_layout(), -4, 4);
                check(cpu, &in, variant / 4, variant % 2);
            }
        }
    }
}

static void check_cumsum(const wki_backend *cpu, const wki_array *in, int dim, bool reverse) {
    wk_dtype dtype = wk_dtype_is_floating_point(in->dtype) ? in->dtype : WK_I64;
    wki_array expected = new_array(shape_of(in), dtype, ROW_MAJOR);
    for (int64_t i = 0; i < length_of(in); i++) {
        line l = line_through(in, dim, i);
        double sum = 0;
        for (int64_t j = reverse ? l.length - 1 : 0; j != l.place; j += reverse ? -1 : 1) {
            sum += on_line(in, l, j);
        }
        set(&expected, i, sum + get(in, i));
    }
    wki_array out = new_array(shape_of(in), dtype, any_layout());
    assert_runs(cpu->cumsum(&out, in, dim, reverse));
    assert_array(&out, &expected, 0);
}

KERNEL_TEST(cumsum_accumulates_in_float64_from_either_end) {
    check_every_case(cpu, check_cumsum, WK_BOOL);
}

/* An element's place in the result is the number of those that come before it. */
static void check_topk(const wki_backend *cpu, const wki_array *in, int dim, bool largest) {
    for (int64_t i = 3; i < length_of(in) && wk_dtype_is_floating_point(in->dtype); i += 7) {
        set(in, i, NAN);
    }
    wk_ints shape = shape_of(in);
    int64_t k = shape.v[dim] = (int64_t)any_number(0, (double)shape.v[dim] + 1);
    wki_array expected = zeros(shape);
    for (int64_t i = 0; i < length_of(in); i++) {
        line l = line_through(in, dim, i);
        double own = fmin(get(in, i), 1e9);
        int64_t before = 0;
        for (int64_t j = 0; j < l.length; j++) {
            double other = fmin(on_line(in, l, j), 1e9);
            before += other == own ? j < l.place : (other > own) == largest;
        }
        if (before < k) {
            set(&expected, (i / l.step / l.length * k + before) * l.step + i % l.step, (double)l.place);
        }
    }
    wki_array out = new_array(shape, WK_I64, any_layout());
    assert_runs(cpu->topk(&out, in, dim, largest));
    assert_array(&out, &expected, 0);
}

KERNEL_TEST(topk_ranks_nan_highest_and_keeps_ties_in_order) {
    check_every_case(cpu, check_topk, WK_BOOL);
}

static void check_softmax_in(const wki_backend *cpu, const wki_array *in, int dim, bool logarithm,
                             const layout how[3]) {
    wki_array out = new_array(shape_of(in), in->dtype, how[0]);
    wki_array grad = random_array(shape_of(in), in->dtype, how[1], -1, 1);
    wki_array grad_in = new_array(shape_of(in), in->dtype, how[2]);
    assert_runs(cpu->softmax(&out, in, dim, logarithm));
    assert_runs(cpu->softmax_backward(&grad_in, &grad, &out, dim, logarithm));
    wki_array expected = zeros(shape_of(in));
    wki_array expected_grad = zeros(shape_of(in));
    for (int64_t i = 0; i < length_of(in); i++) {
        line l = line_through(in, dim, i);
        double sum = 0;
        double grad_sum = 0;
        for (int64_t j = 0; j < l.length; j++) {
            sum += exp(on_line(in, l, j));
            grad_sum += on_line(&grad, l, j) * (logarithm ? 1 : on_line(&out, l, j));
        }
        double g = get(&grad, i);
        set(&expected, i, logarithm ? get(in, i) - log(sum) : exp(get(in, i)) / sum);
        set(&expected_grad, i, logarithm ? g - exp(get(&out, i)) * grad_sum : (g - grad_sum) * get(&out, i));
    }
    assert_array(&out, &expected, tolerance_of(in->dtype));
    assert_array(&grad_in, &expected_grad, tolerance_of(in->dtype));
}

static void check_softmax(const wki_backend *cpu, const wki_array *in, int dim, bool logarithm) {
    layout how[3];
    for (size_t i = 0; i < COUNT_OF(how); i++) {
        how[i] = any_layout();
    }
    check_softmax_in(cpu, in, dim, logarithm, how);
}

KERNEL_TEST(softmax_and_its_gradient_match_their_definitions) {
    check_every_case(cpu, check_softmax, WK_BF16);
}

KERNEL_TEST(softmax_goes_through_many_short_or_strided_lines_side_by_side) {
    const wk_ints shapes[] = {WK_INTS(3, 5, 401), WK_INTS(210, 4, 3), WK_INTS(2, 33, 17), WK_INTS(37, 1, 1),
                              WK_INTS(1, 3, 530)};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        for (int variant = 0; variant < 6; variant++) {
            wki_array in = random_array(shapes[s], variant / 2, variant < 2 ? ROW_MAJOR : any_layout(), -4, 4);
            check_softmax(cpu, &in, 1, variant % 2);
            in = random_array(shapes[s], variant / 2, PADDED, -4, 4);
            check_softmax_in(cpu, &in, 1, variant % 2, (layout[]){ROW_MAJOR, PADDED, ROW_MAJOR});
        }
    }
}

KERNEL_TEST(softmax_takes_huge_and_masked_logits_and_spreads_a_nan) {
    const double logits[] = {1e30, -INFINITY, 1e30};
    const double results[][3] = {{0.5, 0, 0.5}, {-M_LN2, -INFINITY, -M_LN2}};
    for (int variant = 0; variant < 4; variant++) {
        int64_t lines = variant < 2 ? 2 : 20;
        wki_array in = new_array(WK_INTS(lines, 3), WK_F32, ROW_MAJOR);
        wki_array out = new_array(WK_INTS(lines, 3), WK_F32, ROW_MAJOR);
        wki_array expected = zeros(WK_INTS(lines, 3));
        for (int64_t i = 0; i < lines * 3; i++) {
            set(&in, i, i == 1 ? NAN : logits[i % 3]);
            set(&expected, i, i < 3 ? NAN : results[variant % 2][i % 3]);
        }
        assert_runs(cpu->softmax(&out, &in, 1, variant % 2));
        assert_array(&out, &expected, variant % 2 ? 1e-7 : 0);
    }
}

KERNEL_TEST(search_finds_the_first_greater_bound) {
    for (int64_t classes = 0; classes < 9; classes++) {
        wki_array sorted = new_array(WK_INTS(2, classes), WK_F64, any_layout());
        wki_array values = new_array(WK_INTS(2, 12), WK_F64, any_layout());
        wki_array expected = zeros(WK_INTS(2, 12));
        for (int64_t i = 0; i < 2 * classes; i++) {
            set(&sorted, i, floor((double)i / 2));
        }
        for (int64_t i = 0; i < 24; i++) {
            set(&values, i, (double)(i % 12 - 1));
            for (int64_t c = 0; c < classes; c++) {
                set(&expected, i, get(&expected, i) + (get(&sorted, i / 12 * classes + c) <= get(&values, i)));
            }
        }
        wki_array out = new_array(WK_INTS(2, 12), WK_I64, any_layout());
        assert_runs(cpu->search_sorted(&out, &sorted, &values));
        assert_array(&out, &expected, 0);
    }
}
