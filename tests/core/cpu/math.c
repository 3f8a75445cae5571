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
    {"exp", WKI_FORMULA_EXP, exp, 2},
    {"log", WKI_FORMULA_LOG, log, 2},
    {"tanh", WKI_FORMULA_TANH, tanh, 2},
    {"erf", WKI_FORMULA_ERF, erf, 2},
    {"sigmoid", WKI_FORMULA_SIGMOID, sigmoid, 3},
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
