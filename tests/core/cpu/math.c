/* The error bounds of the float32 polynomials, against the C library in float64. */
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "tests/core/cpu/arrays.h"

typedef struct {
    const char *name;
    wki_formula formula;
    double (*exact)(double);
    double bound; /* in units in the last place */
} function;

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static const function functions[] = {
    {"exp", WKI_FORMULA_EXP, exp, 2},       {"log", WKI_FORMULA_LOG, log, 2},
    {"log1p", WKI_FORMULA_LOG1P, log1p, 2}, {"sin", WKI_FORMULA_SIN, sin, 2},
    {"cos", WKI_FORMULA_COS, cos, 2},       {"tanh", WKI_FORMULA_TANH, tanh, 2},
    {"erf", WKI_FORMULA_ERF, erf, 2},       {"sigmoid", WKI_FORMULA_SIGMOID, sigmoid, 3},
};

static double error_in_last_places(float value, double exact) {
    float nearest = (float)exact;
    if (!isfinite(nearest) || exact == 0) {
        bool same = isnan(exact) ? isnan(value) : value == nearest && !signbit(value) == !signbit(nearest);
        return same ? 0 : INFINITY;
    }
    return fabs(value - exact) / fmax(ldexp(1, ilogb(exact) - (FLT_MANT_DIG - 1)), FLT_TRUE_MIN);
}

static void check_bounds(const wki_backend *cpu, const wki_array *in, const wki_array *out) {
    const float *x = in->data;
    const float *y = out->data;
    for (const function *f = functions; f < functions + COUNT_OF(functions); f++) {
        assert_runs(cpu->map(f->formula, 0, &(wki_map_job){*out, {*in}, WK_F32}, 1));
        for (int64_t i = 0; i < in->sizes[0]; i++) {
            double error = error_in_last_places(y[i], f->exact(x[i]));
            if (!(error <= f->bound)) {
                ck_abort_msg("%s(%a) is %a, %g places off", f->name, x[i], y[i], error);
            }
        }
    }
}

/* GELU is x * mass(x), and its slope is mass(x) + x * density(x). */
typedef struct {
    double mass, density;
    double exponent; /* about -log(mass) on the left, whose own rounding the exponential magnifies */
} gate;

static gate gate_of(double x, bool is_tanh) {
    if (!is_tanh) {
        return (gate){erfc(-x / M_SQRT2) / 2, exp(-x * x / 2) / sqrt(2 * M_PI), x * x / 2};
    }
    double logit = 2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x);
    double slope = 2 * sqrt(M_2_PI) * (1 + 3 * 0.044715 * x * x);
    return (gate){sigmoid(logit), sigmoid(logit) * sigmoid(-logit) * slope, fabs(logit)};
}

/* The error is relative, far into the left tail: 6 epsilons, and 2 more for each unit of the exponent. The slope
 * crosses zero, so there it is relative to the sizes of its two terms. */
static void check_gelu(const wki_backend *cpu, const wki_array *in, const wki_array *out, bool is_tanh) {
    const float *x = in->data;
    const float *y = out->data;
    wki_array one = vector_of(VALUES(1), WK_F32);
    for (int slope = 0; slope < 2; slope++) {
        wki_formula forward = is_tanh ? WKI_FORMULA_GELU_TANH : WKI_FORMULA_GELU;
        wki_formula backward = is_tanh ? WKI_FORMULA_GELU_TANH_BACKWARD : WKI_FORMULA_GELU_BACKWARD;
        assert_runs(cpu->map(slope ? backward : forward, 0, &(wki_map_job){*out, {slope ? one : *in, *in}, WK_F32}, 1));
        for (int64_t i = 0; i < in->sizes[0]; i++) {
            gate g = gate_of(x[i], is_tanh);
            double exact = slope ? g.mass + x[i] * g.density : x[i] * g.mass;
            double size = slope ? g.mass + fabs(x[i] * g.density) : fabs(exact);
            double bound = (6 + (x[i] < 0 ? 2 * g.exponent : 0)) * FLT_EPSILON * size + FLT_MIN;
            if (isfinite(x[i]) && !(fabs(y[i] - exact) <= bound)) {
                ck_abort_msg("form %d, slope %d: %a gives %a, not %a", is_tanh, slope, x[i], y[i], exact);
            }
        }
    }
}

/* Every 2,039th float, unless WICK_TEST_FLOAT_STEP gives another step. A step of 1 takes many minutes. */
KERNEL_TEST(float_functions_keep_their_bounds_over_the_whole_range) {
    enum { BATCH = 1 << 16 };
    const char *given = getenv("WICK_TEST_FLOAT_STEP");
    uint64_t step = given ? strtoull(given, NULL, 10) : 2039;
    ck_assert(step > 0 && step <= UINT32_MAX);
    wki_array in = new_array(WK_INTS(BATCH), WK_F32, ROW_MAJOR);
    wki_array out = new_array(WK_INTS(BATCH), WK_F32, ROW_MAJOR);
    for (uint64_t bits = 0; bits <= UINT32_MAX;) {
        for (int i = 0; i < BATCH; i++, bits += step) {
            memcpy((float *)in.data + i, &(uint32_t){(uint32_t)bits}, sizeof(float));
        }
        check_bounds(cpu, &in, &out);
        check_gelu(cpu, &in, &out, false);
        check_gelu(cpu, &in, &out, true);
    }
}

KERNEL_TEST(float_functions_are_right_around_every_edge) {
    static const float edges[] = {0,          FLT_MIN, 0.625F,    0.70710678F, 1,  1.41421356F,
                                  4,          9.01F,   87.33654F, 88.72284F,   89, 103.27893F,
                                  103.97208F, 104,     FLT_MAX,   INFINITY,    NAN};
    enum { NEIGHBOURS = 64 };
    wki_array in = new_array(WK_INTS(COUNT_OF(edges) * 4 * NEIGHBOURS), WK_F32, ROW_MAJOR);
    float *x = in.data;
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        float above = edges[i];
        float below = edges[i];
        for (int n = 0; n < NEIGHBOURS; n++, x += 4) {
            memcpy(x, (float[]){above, below, -above, -below}, 4 * sizeof(float));
            above = nextafterf(above, INFINITY);
            below = nextafterf(below, 0);
        }
    }
    wki_array out = new_array(shape_of(&in), WK_F32, ROW_MAJOR);
    check_bounds(cpu, &in, &out);
}
