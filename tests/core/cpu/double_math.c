/* The error bounds of the float64 polynomials, against the C library in long double. */
#include <fenv.h>
#include <float.h>
#include <string.h>

#include "tests/core/cpu/arrays.h"

_Static_assert(LDBL_MANT_DIG >= DBL_MANT_DIG + 8, "the reference needs digits to spare");

typedef struct {
    const char *name;
    wki_formula formula;
    long double (*exact)(long double);
    double bound; /* in units in the last place */
} function;

static long double sigmoid(long double x) {
    return 1 / (1 + expl(-x));
}

static const function functions[] = {
    {"exp", WKI_FORMULA_EXP, expl, 2},       {"log", WKI_FORMULA_LOG, logl, 2},
    {"log1p", WKI_FORMULA_LOG1P, log1pl, 2}, {"sin", WKI_FORMULA_SIN, sinl, 2},
    {"cos", WKI_FORMULA_COS, cosl, 2},       {"tanh", WKI_FORMULA_TANH, tanhl, 2},
    {"erf", WKI_FORMULA_ERF, erfl, 2},       {"sigmoid", WKI_FORMULA_SIGMOID, sigmoid, 3},
};

static double error_in_last_places(double value, long double exact) {
    double nearest = (double)exact;
    if (!isfinite(nearest) || exact == 0) {
        bool same = isnan(exact) ? isnan(value) : value == nearest && !signbit(value) == !signbit(nearest);
        return same ? 0 : INFINITY;
    }
    return (double)(fabsl(value - exact) / fmaxl(ldexpl(1, ilogbl(exact) - (DBL_MANT_DIG - 1)), DBL_TRUE_MIN));
}

static const double *mapped(const wki_backend *cpu, wki_formula formula, const wki_array *in) {
    wki_array out = new_array(shape_of(in), WK_F64, ROW_MAJOR);
    assert_runs(cpu->map(formula, 0, &(wki_map_job){out, {*in}, WK_F64}, 1));
    return out.data;
}

static void check_bounds(const wki_backend *cpu, const wki_array *in) {
    const double *x = in->data;
    for (const function *f = functions; f < functions + COUNT_OF(functions); f++) {
        const double *y = mapped(cpu, f->formula, in);
        for (int64_t i = 0; i < in->sizes[0]; i++) {
            double error = error_in_last_places(y[i], f->exact(x[i]));
            if (!(error <= f->bound)) {
                ck_abort_msg("%s(%a) is %a, %g places off", f->name, x[i], y[i], error);
            }
        }
    }
}

KERNEL_TEST(double_functions_keep_their_bounds_over_the_whole_range) {
    enum { COUNT = 20011 };
    const int exponents[][2] = {{-1074, 1024}, {-30, 30}, {-3, 3}, {3, 10}};
    wki_array in = new_array(WK_INTS(COUNT), WK_F64, ROW_MAJOR);
    for (size_t range = 0; range < COUNT_OF(exponents); range++) {
        for (int64_t i = 0; i < COUNT; i++) {
            set(&in, i, exp2(any_number(exponents[range][0], exponents[range][1])) * (i % 2 ? 1 : -1));
        }
        check_bounds(cpu, &in);
    }
}

/* The multiples of pi / 2 are ones that come unusually close to a double. */
KERNEL_TEST(double_functions_are_right_around_every_edge) {
    const double edges[] = {0,
                            DBL_MIN,
                            0.625,
                            M_SQRT1_2,
                            M_PI_4,
                            1,
                            M_SQRT2,
                            M_PI_2,
                            M_PI,
                            5.92,
                            19.06,
                            22.18,
                            708.3964185322641,
                            709.782712893384,
                            745.1332191019412,
                            746,
                            1 << 20,
                            29 * M_PI_2,
                            204551 * M_PI_2,
                            DBL_MAX,
                            INFINITY,
                            NAN};
    enum { NEIGHBOURS = 32 };
    wki_array in = new_array(WK_INTS(COUNT_OF(edges) * 4 * NEIGHBOURS), WK_F64, ROW_MAJOR);
    double *x = in.data;
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        double above = edges[i];
        double below = edges[i];
        for (int n = 0; n < NEIGHBOURS; n++, x += 4) {
            memcpy(x, (double[]){above, below, -above, -below}, 4 * sizeof(double));
            above = nextafter(above, INFINITY);
            below = nextafter(below, 0);
        }
    }
    check_bounds(cpu, &in);
}

/* As in float32: 6 epsilons, and 2 more for each unit of the exponent, whose own rounding the exponential magnifies. */
KERNEL_TEST(double_gelu_keeps_its_digits_far_into_the_left_tail) {
    wki_array in = random_array(WK_INTS(20011), WK_F64, ROW_MAJOR, -40, 10);
    const double *x = in.data;
    const double *y = mapped(cpu, WKI_FORMULA_GELU, &in);
    for (int64_t i = 0; i < in.sizes[0]; i++) {
        long double exact = x[i] * erfcl(-x[i] / sqrtl(2)) / 2;
        if (!(fabsl(y[i] - exact) <= (6 + (x[i] < 0 ? x[i] * x[i] : 0)) * DBL_EPSILON * fabsl(exact) + DBL_MIN)) {
            ck_abort_msg("%a gives %a, not %La", x[i], y[i], exact);
        }
    }
}

KERNEL_TEST(double_functions_lose_few_digits_in_another_rounding_mode) {
    wki_array in = random_array(WK_INTS(1001), WK_F64, ROW_MAJOR, 0, 30);
    const double *x = in.data;
    for (const function *f = functions; f < functions + COUNT_OF(functions); f++) {
        fesetround(FE_UPWARD);
        const double *y = mapped(cpu, f->formula, &in);
        fesetround(FE_TONEAREST);
        for (int64_t i = 0; i < in.sizes[0]; i++) {
            ck_assert_msg(error_in_last_places(y[i], f->exact(x[i])) <= 2 * f->bound, "%s(%a)", f->name, x[i]);
        }
    }
}
