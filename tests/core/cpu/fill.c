/* Ranges and random draws. */
#include "core/backend/distributions.h"
#include "tests/core/cpu/arrays.h"

/* The known answers that Random123 publishes for Philox4x32-10: zeros, ones, and the digits of pi. */
TEST(philox_gives_the_published_answers) {
    static const struct {
        uint64_t seed, offset, index;
        uint32_t words[4];
    } answers[] = {
        {0, 0, 0, {0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}},
        {UINT64_MAX, UINT64_MAX, UINT64_MAX, {0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD}},
        {0x299F31D0A4093822, 0x0370734413198A2E, 0x85A308D3243F6A88, {0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}},
    };
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        wki_philox_block block = wki_philox(answers[i].seed, answers[i].offset, answers[i].index);
        ck_assert_mem_eq(block.word, answers[i].words, sizeof block.word);
    }
}

KERNEL_TEST(arange_fills_any_dtype_and_stride) {
    for (wk_dtype dtype = WK_F32; dtype <= WK_BOOL; dtype++) {
        wki_array out = new_array(WK_INTS(1100), dtype, any_layout());
        wki_array expected = new_array(WK_INTS(1100), dtype, ROW_MAJOR);
        for (int i = 0; i < 1100; i++) {
            set(&expected, i, -3 + 0.75 * i);
        }
        assert_runs(cpu->arange(&out, -3, 0.75));
        assert_array(&out, &expected, 0);
    }
}

static wki_array drawn(const wki_backend *cpu, wk_ints shape, wk_dtype dtype, layout how, wki_random_args args) {
    wki_array out = new_array(shape, dtype, how);
    assert_runs(cpu->random(&out, &args));
    return out;
}

/* A change here would change every seeded run. */
KERNEL_TEST(a_uniform_draw_is_the_top_bits_of_philox) {
    wki_array out = drawn(cpu, WK_INTS(2), WK_F64, ROW_MAJOR, (wki_random_args){WKI_RANDOM_UNIFORM, .b = 1});
    assert_array_values(&out, 1e-15, 0xE169C58D6627Ep-52, 0x9B00DBD8BC57Ap-52);
}

/* The vector loops have a Philox, a logarithm and a sine of their own. */
KERNEL_TEST(normal_and_exponential_draws_are_the_c_librarys_to_rounding) {
    enum { COUNT = 20001 };
    const wki_draw draw = {0x299F31D0A4093822, 0x0370734413198A2E};
    wki_array normal =
        drawn(cpu, WK_INTS(COUNT), WK_F64, ROW_MAJOR, (wki_random_args){WKI_RANDOM_NORMAL, draw, .b = 1});
    wki_array waits =
        drawn(cpu, WK_INTS(COUNT), WK_F64, ROW_MAJOR, (wki_random_args){WKI_RANDOM_EXPONENTIAL, draw, .a = 1});
    wki_array expected_normal = zeros(WK_INTS(COUNT));
    wki_array expected_waits = zeros(WK_INTS(COUNT));
    for (int i = 0; i < COUNT; i++) {
        wki_philox_block block = wki_philox(draw.seed, draw.offset, (uint64_t)i / 2);
        double u[2];
        for (size_t half = 0; half < 2; half++) {
            u[half] = ldexp((double)(wki_philox_half(block, half) >> 12) + 0.5, -52);
        }
        set(&expected_normal, i, sqrt(-2 * log(u[0])) * (i % 2 ? sin : cos)(2 * M_PI * u[1]));
        set(&expected_waits, i, -log(u[i % 2]));
    }
    assert_array(&normal, &expected_normal, 4e-15);
    assert_array(&waits, &expected_waits, 1e-15);
    ck_assert_double_eq_tol(wki_unit_log(wki_unit_interval(0)) / log(0x1p-53), 1, 1e-15);
    ck_assert_double_eq_tol(wki_unit_log(wki_unit_interval(UINT64_MAX)) / -0x1p-53, 1, 1e-15);
}

KERNEL_TEST(an_element_depends_on_its_position_and_the_draw_alone) {
    for (wki_random_kind kind = WKI_RANDOM_UNIFORM; kind <= WKI_RANDOM_INTEGER; kind++) {
        wki_random_args args = {kind, {7, 3}, 0.5, 2, -5, 1000};
        wki_array flat = drawn(cpu, WK_INTS(1155), WK_F32, ROW_MAJOR, args);
        for (layout how = 0; how < LAYOUTS; how++) {
            wki_array out = drawn(cpu, WK_INTS(3, 35, 11), WK_F32, how, args);
            assert_array(&out, &flat, 0);
        }
        const wki_draw others[] = {{8, 3}, {7, 4}, {7 + (1ULL << 32), 3}, {7, 3 + (1ULL << 32)}};
        for (size_t d = 0; d < COUNT_OF(others); d++) {
            args.draw = others[d];
            wki_array other = drawn(cpu, WK_INTS(1155), WK_F32, ROW_MAJOR, args);
            int same = 0;
            for (int i = 0; i < 1155; i++) {
                same += get(&other, i) == get(&flat, i);
            }
            ck_assert_int_lt(same, kind == WKI_RANDOM_BERNOULLI ? 680 : 10);
        }
    }
}

static double cumulative(const wki_random_args *args, double x) {
    switch (args->kind) {
    case WKI_RANDOM_UNIFORM:
        return (x - args->a) / (args->b - args->a);
    case WKI_RANDOM_NORMAL:
        return erfc((args->a - x) / args->b / M_SQRT2) / 2;
    case WKI_RANDOM_EXPONENTIAL:
        return 1 - exp(-args->a * x);
    case WKI_RANDOM_BERNOULLI:
        return x < 1 ? 1 - args->a : 1;
    default:
        return (floor(x) + 1 - (double)args->low) / (double)(args->high - args->low);
    }
}

KERNEL_TEST(draws_follow_their_distributions_and_neighbours_are_independent) {
    enum { COUNT = 40000 };
    const double allowed = 2.5 / sqrt(COUNT); /* five deviations of a share */
    for (wki_random_kind kind = WKI_RANDOM_UNIFORM; kind <= WKI_RANDOM_INTEGER; kind++) {
        wki_random_args args = {kind, {1, 0}, 0.3, 4, -2, 5};
        wki_array out = drawn(cpu, WK_INTS(COUNT), WK_F64, ROW_MAJOR, args);
        const double *x = out.data;
        for (int step = 1; step < 8; step++) {
            double bound = step / 2.0;
            double below = 0;
            double both_below = 0;
            for (int i = 0; i < COUNT; i++) {
                below += x[i] <= bound;
                both_below += x[i] <= bound && x[(i + 1) % COUNT] <= bound;
            }
            ck_assert_double_eq_tol(below / COUNT, cumulative(&args, bound), allowed);
            ck_assert_double_eq_tol(both_below / COUNT, pow(cumulative(&args, bound), 2), 2 * allowed);
        }
    }
}

static void assert_range(const wki_array *array, double lowest, double highest) {
    double low = INFINITY;
    double high = -INFINITY;
    for (int64_t i = 0; i < length_of(array); i++) {
        low = fmin(low, get(array, i));
        high = fmax(high, get(array, i));
    }
    ck_assert_msg(low == lowest && high == highest, "from %a to %a", low, high);
}

KERNEL_TEST(draws_stay_in_range_after_rounding) {
    const struct {
        wk_dtype dtype;
        wki_random_args args;
        double lowest, highest;
    } cases[] = {
        {WK_BF16, {WKI_RANDOM_UNIFORM, .a = 0.5, .b = 1}, 0.5, 1 - 0x1p-8},
        {WK_BF16, {WKI_RANDOM_UNIFORM, .a = -259.5, .b = -256.5}, -258, -258},
        {WK_F32, {WKI_RANDOM_UNIFORM, .a = 0x1p24 + 0.5, .b = 0x1p24 + 8}, 0x1p24 + 2, 0x1p24 + 6},
        {WK_F64, {WKI_RANDOM_UNIFORM, .a = 0x1p53, .b = 0x1p53 + 4}, 0x1p53, 0x1p53 + 2},
        {WK_F32, {WKI_RANDOM_UNIFORM, .a = 0.1, .b = 0.1}, 0.1F, 0.1F},
        {WK_F32, {WKI_RANDOM_EXPONENTIAL, .a = 1e300}, 0x1p-149, 0x1p-149},
        {WK_BF16, {WKI_RANDOM_EXPONENTIAL, .a = 1e300}, 0x1p-133, 0x1p-133},
        {WK_BOOL, {WKI_RANDOM_BERNOULLI, .a = 0}, 0, 0},
        {WK_U8, {WKI_RANDOM_BERNOULLI, .a = 1}, 1, 1},
        {WK_U8, {WKI_RANDOM_INTEGER, .low = 0, .high = 256}, 0, 255},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        wki_array out = drawn(cpu, WK_INTS(5000), cases[i].dtype, ROW_MAJOR, cases[i].args);
        assert_range(&out, cases[i].lowest, cases[i].highest);
    }
}

KERNEL_TEST(the_widest_ranges_neither_overflow_nor_lean) {
    wki_random_args integers = {WKI_RANDOM_INTEGER, .low = INT64_MIN, .high = INT64_MAX / 2 + 1};
    wki_array out = drawn(cpu, WK_INTS(9000), WK_I64, ROW_MAJOR, integers);
    wki_array reals =
        drawn(cpu, WK_INTS(9000), WK_F64, ROW_MAJOR, (wki_random_args){WKI_RANDOM_UNIFORM, .a = -1.6e308, .b = 8e307});
    /* Scaling only 64 bits to this range would put half of the draws, not a third, in one residue class. */
    double shares[3] = {0};
    for (int i = 0; i < 9000; i++) {
        int64_t value = ((int64_t *)out.data)[i];
        shares[0] += value >= 0;
        shares[1] += ((uint64_t)value - (uint64_t)INT64_MIN) % 3 == 0;
        shares[2] += get(&reals, i) >= 0;
    }
    for (int i = 0; i < 3; i++) {
        ck_assert_double_eq_tol(shares[i], 3000, 225);
    }
}
