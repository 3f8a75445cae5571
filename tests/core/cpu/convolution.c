/* Convolution's three kernels, against one loop over all that meets. */
#include "core/backend/convolution.h"

#include "tests/core/cpu/arrays.h"

typedef struct {
    int64_t batch, groups, in_channels, out_channels; /* the channels of a group */
    int64_t size[2], taps[2], stride[2], padding[2], dilation[2];
} problem;

/* Small whole numbers make every sum exact, in any order. */
static wki_array whole_numbers(wk_ints shape, wk_dtype dtype, layout how) {
    wki_array array = new_array(shape, dtype, how);
    for (int64_t i = 0, length = length_of(&array); i < length; i++) {
        set(&array, i, floor(any_number(-3, 4)));
    }
    return array;
}

static wki_array filled_with(const wki_array *bias, const wki_array *model) {
    wki_array array = zeros(shape_of(model));
    for (int64_t i = 0, plane = step_along(model, 1), length = length_of(model); bias->data && i < length; i++) {
        ((double *)array.data)[i] = get(bias, i / plane % model->sizes[1]);
    }
    return array;
}

/* Adds to each of `sums` the products of the other two of `given`: x, the weight and y, row-major in float64. */
static void add_products(const problem *p, const wki_array given[3], const wki_array sums[3]) {
    const int64_t *y_sizes = given[2].sizes;
    const int64_t taps = p->taps[0] * p->taps[1];
    const double *x = given[0].data;
    const double *weight = given[1].data;
    const double *y = given[2].data;
    for (int64_t j = 0, length = length_of(&given[2]); j < length; j++) {
        int64_t plane = j / (y_sizes[2] * y_sizes[3]);
        int64_t k = plane % y_sizes[1];
        int64_t first_plane = (plane / y_sizes[1] * p->groups + k / p->out_channels) * p->in_channels;
        for (int64_t t = 0; t < taps; t++) {
            int64_t row = j / y_sizes[3] % y_sizes[2] * p->stride[0] + t / p->taps[1] * p->dilation[0] - p->padding[0];
            int64_t column = j % y_sizes[3] * p->stride[1] + t % p->taps[1] * p->dilation[1] - p->padding[1];
            bool meets = row >= 0 && row < p->size[0] && column >= 0 && column < p->size[1];
            for (int64_t c = 0; meets && c < p->in_channels; c++) {
                int64_t i = ((first_plane + c) * p->size[0] + row) * p->size[1] + column;
                int64_t w = (k * p->in_channels + c) * taps + t;
                ((double *)sums[0].data)[i] += weight[w] * y[j];
                ((double *)sums[1].data)[w] += x[i] * y[j];
                ((double *)sums[2].data)[j] += x[i] * weight[w];
            }
        }
    }
}

static void shapes_of(const problem *p, wk_ints shapes[3]) {
    shapes[0] = WK_INTS(p->batch, p->groups * p->in_channels, p->size[0], p->size[1]);
    shapes[1] = WK_INTS(p->groups * p->out_channels, p->in_channels, p->taps[0], p->taps[1]);
    shapes[2] = WK_INTS(p->batch, p->groups * p->out_channels, 0, 0);
    for (int d = 0; d < 2; d++) {
        int64_t last = p->size[d] + 2 * p->padding[d] - (p->taps[d] - 1) * p->dilation[d] - 1;
        shapes[2].v[2 + d] = last < 0 ? 1 : last / p->stride[d] + 1;
    }
}

/* Runs the kernel that makes arrays[made]. */
static void run(const wki_backend *cpu, const problem *p, const wki_array arrays[3], wki_array bias, int made) {
    wki_convolution_args args = {
        arrays[0],
        arrays[1],
        arrays[2],
        bias,
        {{p->stride[0], p->stride[1]}, {p->padding[0], p->padding[1]}, {p->dilation[0], p->dilation[1]}, p->groups}};
    const wki_convolution_kernels *kernels = cpu->convolution;
    assert_runs((made == 0 ? kernels->backward_input : made == 1 ? kernels->backward_weight : kernels->forward)(&args));
}

static void check_problem(const wki_backend *cpu, const problem *p, wk_dtype dtype, bool usual_layouts) {
    wk_scope scope = wk_scope_begin();
    wk_ints shapes[3];
    shapes_of(p, shapes);
    layout layouts[3];
    wki_array arrays[3], plain[3], biases[3] = {{0}}, sums[3];
    for (int i = 0; i < 3; i++) {
        layouts[i] = !usual_layouts ? any_layout() : i == 1 ? ROW_MAJOR : CHANNELS_LAST;
        arrays[i] = whole_numbers(shapes[i], dtype, layouts[i]);
        plain[i] = copy_of(&arrays[i]);
        if (i != 1 && any_number(0, 1) < 0.5) {
            biases[i] = whole_numbers(WK_INTS(shapes[i].v[1]), dtype, any_layout());
        }
        sums[i] = filled_with(&biases[i], &arrays[i]);
    }
    add_products(p, plain, sums);
    for (int made = 0; made < 3; made++) {
        wki_array operands[3] = {arrays[0], arrays[1], arrays[2]};
        operands[made] = new_array(shapes[made], dtype, layouts[made]);
        run(cpu, p, operands, biases[made], made);
        assert_array(&operands[made], &sums[made], dtype == WK_BF16 ? 0x1p-8 : 0);
    }
    wk_scope_end(scope, NULL);
}

static int64_t any_of(test_values values) {
    return (int64_t)values.v[(size_t)any_number(0, (double)values.n)];
}

KERNEL_TEST(convolution_works_for_any_window_layout_and_dtype) {
    for (int trial = 0; trial < 150; trial++) {
        problem p = {.batch = any_of(VALUES(1, 2)), .groups = any_of(VALUES(1, 1, 1, 2, 5, 8, 19))};
        test_values channels = p.groups > 2 ? VALUES(1, 1, 2, 3) : VALUES(1, 3, 4, 8, 16, 21);
        p.in_channels = any_of(channels);
        p.out_channels = any_of(channels);
        for (int d = 0; d < 2; d++) {
            p.size[d] = any_of(VALUES(1, 2, 4, 7));
            p.taps[d] = any_of(VALUES(1, 2, 3, 4));
            p.stride[d] = any_of(VALUES(1, 1, 2, 3, 6));
            p.padding[d] = any_of(VALUES(0, 1, 3));
            p.dilation[d] = any_of(VALUES(1, 1, 2, 4));
        }
        check_problem(cpu, &p, (wk_dtype)(trial % 3), trial % 2);
    }
}

static const problem large_problems[] = {
    {5, 1, 3, 16, {20, 21}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},     /* blocks of images, and chunks of them */
    {1, 2, 1, 9, {67, 71}, {3, 2}, {1, 2}, {1, 0}, {1, 1}},      /* blocks of rows */
    {1, 1, 2, 2, {1, 4500}, {1, 3}, {1, 1}, {0, 700}, {1, 700}}, /* blocks of columns, with each tap staged */
    {2, 18, 1, 1, {25, 26}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},     /* depthwise */
    {1, 1, 64, 80, {4, 5}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},      /* slices of the depth, and a padded pitch */
    {2, 1, 1024, 3, {6, 7}, {1, 1}, {1, 1}, {0, 0}, {1, 1}},     /* blocks cut for the cache */
    {3, 1, 32, 2, {19, 20}, {3, 2}, {1, 1}, {1, 0}, {1, 1}},     /* vectors across the inputs */
    {2, 2, 48, 1, {5, 6}, {3, 3}, {2, 1}, {1, 1}, {1, 2}},       /* the same in groups, one vector wide */
    {3, 35, 1, 1, {13, 33}, {3, 5}, {2, 2}, {1, 2}, {1, 1}},     /* depthwise with strides */
    {2, 16, 1, 1, {9, 24}, {2, 3}, {1, 1}, {4, 5}, {3, 2}},      /* and with windows of padding alone */
};

/* Winograd's method takes all three passes of these, on every instruction set. */
static const problem winograd_problems[] = {
    {5, 1, 16, 16, {15, 17}, {3, 3}, {1, 1}, {1, 1}, {1, 1}}, /* blocks and chunks, and tiles over the edge */
    {2, 1, 21, 37, {14, 15}, {3, 3}, {1, 1}, {0, 2}, {1, 1}}, /* parts of vectors and squares, and other padding */
    {1, 2, 32, 48, {10, 12}, {3, 3}, {1, 1}, {1, 1}, {1, 1}}, /* groups, and only one block */
};

KERNEL_TEST(convolution_works_across_blocks_chunks_and_slices) {
    for (size_t i = 0; i < COUNT_OF(large_problems); i++) {
        check_problem(cpu, &large_problems[i], WK_F32, true);
    }
    check_problem(cpu, &large_problems[0], WK_BF16, true);
    check_problem(cpu, &large_problems[0], WK_F64, false);
}

KERNEL_TEST(convolution_with_few_channels_a_group_works_in_every_dtype) {
    const problem few_outputs = {2, 1, 16, 1, {5, 6}, {3, 3}, {1, 1}, {1, 1}, {1, 1}};
    const problem depthwise = {2, 11, 1, 1, {5, 18}, {3, 3}, {1, 1}, {1, 1}, {1, 1}};
    for (int trial = 0; trial < 6; trial++) {
        check_problem(cpu, &few_outputs, (wk_dtype)(trial % 3), trial % 2);
        check_problem(cpu, &depthwise, (wk_dtype)(trial % 3), trial % 2);
    }
}

KERNEL_TEST(convolution_by_winograd_is_exact_on_whole_numbers) {
    for (size_t i = 0; i < COUNT_OF(winograd_problems); i++) {
        check_problem(cpu, &winograd_problems[i], WK_F32, true);
    }
    /* One phase of this input's gradient has 3 x 3 taps, and gaps between its outputs. */
    check_problem(cpu, &(problem){2, 1, 16, 16, {23, 24}, {5, 5}, {2, 2}, {2, 2}, {1, 1}}, WK_F32, true);
}

static void make_operands(const problem *p, wki_array arrays[3]) {
    wk_ints shapes[3];
    shapes_of(p, shapes);
    for (int a = 0; a < 3; a++) {
        arrays[a] = random_array(shapes[a], WK_F32, a == 1 ? ROW_MAJOR : CHANNELS_LAST, -1, 1);
    }
}

static wki_array result_of(const wki_backend *cpu, const problem *p, const wki_array arrays[3], int made) {
    wki_array operands[3] = {arrays[0], arrays[1], arrays[2]};
    operands[made] = new_array(shape_of(&arrays[made]), WK_F32, made == 1 ? ROW_MAJOR : CHANNELS_LAST);
    run(cpu, p, operands, (wki_array){0}, made);
    return operands[made];
}

/* Only the direct method takes the channels first. */
static wki_array direct_result_of(const wki_backend *cpu, const problem *p, const wki_array arrays[3], int made) {
    wki_array operands[3];
    for (int a = 0; a < 3; a++) {
        operands[a] = new_array(shape_of(&arrays[a]), WK_F32, ROW_MAJOR);
        for (int64_t i = 0, length = length_of(&arrays[a]); i < length; i++) {
            set(&operands[a], i, get(&arrays[a], i));
        }
    }
    run(cpu, p, operands, (wki_array){0}, made);
    return operands[made];
}

static double distance_between(const wki_array *a, const wki_array *b) {
    double sum = 0;
    for (int64_t i = 0, length = length_of(a); i < length; i++) {
        sum += pow(get(a, i) - get(b, i), 2);
    }
    return sqrt(sum);
}

KERNEL_TEST(convolution_by_winograd_rounds_otherwise_but_about_as_little) {
    for (size_t i = 0; i < COUNT_OF(winograd_problems); i++) {
        const problem *p = &winograd_problems[i];
        wki_array arrays[3], plain[3], exact[3];
        make_operands(p, arrays);
        for (int a = 0; a < 3; a++) {
            plain[a] = copy_of(&arrays[a]);
            exact[a] = zeros(shape_of(&arrays[a]));
        }
        add_products(p, plain, exact);
        for (int made = 0; made < 3; made++) {
            wki_array fast = result_of(cpu, p, arrays, made);
            wki_array direct = direct_result_of(cpu, p, arrays, made);
            ck_assert_double_gt(distance_between(&fast, &direct), 0);
            ck_assert_double_lt(distance_between(&fast, &exact[made]), 1.5 * distance_between(&direct, &exact[made]));
        }
    }
}

KERNEL_TEST(convolution_gives_the_direct_result_where_a_value_is_not_finite) {
    const problem p = {2, 1, 16, 17, {11, 14}, {3, 3}, {1, 1}, {1, 1}, {1, 1}};
    wk_set_num_threads(2);
    for (int trial = 0; trial < 9; trial++) {
        wki_array arrays[3];
        make_operands(&p, arrays);
        const int spoilt = trial % 3;
        const int64_t last = length_of(&arrays[spoilt]) - 1;
        const int64_t places[] = {0, (int64_t)any_number(0, (double)last), last};
        set(&arrays[spoilt], places[trial / 3], trial / 3 == 1 ? NAN : trial % 2 ? INFINITY : -INFINITY);
        for (int made = (spoilt + 1) % 3; made != spoilt; made = (made + 1) % 3) {
            wki_array result = result_of(cpu, &p, arrays, made);
            wki_array direct = direct_result_of(cpu, &p, arrays, made);
            assert_array(&result, &direct, 0);
        }
    }
}

KERNEL_TEST(convolution_by_the_depthwise_method_multiplies_no_infinity_by_padding) {
    const problem p = {2, 19, 1, 1, {5, 12}, {3, 3}, {1, 1}, {1, 1}, {1, 1}};
    wk_ints shapes[3];
    shapes_of(&p, shapes);
    for (int spoilt = 0; spoilt < 3; spoilt++) {
        wki_array arrays[3], plain[3], sums[3];
        for (int a = 0; a < 3; a++) {
            arrays[a] = whole_numbers(shapes[a], WK_F32, a == 1 ? ROW_MAJOR : CHANNELS_LAST);
            if (a == spoilt) {
                set(&arrays[a], 0, INFINITY);
                set(&arrays[a], length_of(&arrays[a]) - 1, NAN);
            }
            plain[a] = copy_of(&arrays[a]);
            sums[a] = zeros(shapes[a]);
        }
        add_products(&p, plain, sums);
        for (int made = 0; made < 3; made++) {
            wki_array result = result_of(cpu, &p, arrays, made);
            assert_array(&result, &sums[made], 0);
        }
    }
}

KERNEL_TEST(convolution_stays_finite_where_only_winograds_sums_overflow) {
    const problem *p = &winograd_problems[0];
    wki_array arrays[3];
    make_operands(p, arrays);
    arrays[0] = random_array(shape_of(&arrays[0]), WK_F32, CHANNELS_LAST, 2e38, 3e38);
    arrays[1] = random_array(shape_of(&arrays[1]), WK_F32, ROW_MAJOR, -1e-3, 1e-3);
    wki_array result = result_of(cpu, p, arrays, 2);
    wki_array direct = direct_result_of(cpu, p, arrays, 2);
    ck_assert(isfinite(distance_between(&result, &direct)));
    assert_array(&result, &direct, 0);
}

KERNEL_TEST(convolution_takes_empty_arrays_and_huge_settings) {
    const int64_t huge = INT32_MAX;
    const problem problems[] = {{0, 1, 2, 3, {3, 3}, {2, 2}, {1, 1}, {0, 0}, {1, 1}},
                                {2, 2, 0, 3, {3, 3}, {2, 2}, {2, 2}, {0, 0}, {1, 1}},
                                {2, 2, 3, 0, {3, 3}, {2, 2}, {2, 2}, {0, 0}, {1, 1}},
                                {2, 1, 2, 3, {0, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}},
                                {2, 1, 2, 3, {3, 4}, {3, 3}, {1, 1}, {huge, huge}, {huge, huge}},
                                {2, 1, 2, 3, {3, 4}, {2, 2}, {huge, huge}, {huge, huge}, {1, 1}}};
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        check_problem(cpu, &problems[i], WK_F32, false);
    }
}

static void check_threads(const wki_backend *cpu, const problem *p) {
    wki_array arrays[3];
    make_operands(p, arrays);
    for (int made = 0; made < 3; made++) {
        wk_set_num_threads(1);
        wki_array alone = result_of(cpu, p, arrays, made);
        for (int threads = 2; threads <= 3; threads++) {
            wk_set_num_threads(threads);
            wki_array shared = result_of(cpu, p, arrays, made);
            assert_array(&shared, &alone, 0);
        }
    }
}

KERNEL_TEST(convolution_gives_the_same_bits_on_any_number_of_threads) {
    for (size_t i = 0; i < COUNT_OF(large_problems); i++) {
        check_threads(cpu, &large_problems[i]);
    }
    for (size_t i = 0; i < COUNT_OF(winograd_problems); i++) {
        check_threads(cpu, &winograd_problems[i]);
    }
}
