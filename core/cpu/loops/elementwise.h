/* Conversions to and from the compute type, and one loop for each formula. */
#ifndef WICK_CORE_CPU_LOOPS_ELEMENTWISE_H
#define WICK_CORE_CPU_LOOPS_ELEMENTWISE_H

#include "core/cpu/loops/lanewise.h"
#if WKI_COMPUTE_IS_REAL
#include "core/cpu/loops/sines.h"
#endif

WKI_INLINE wki_value get_element(const void *elements, wk_dtype dtype, int64_t at) {
    switch (dtype) {
    case WK_F32:
        return WKI_COMPUTE_IS_REAL ? (wki_value)((const float *)elements)[at]
                                   : wki_value_of(((const float *)elements)[at]);
    case WK_F64:
        return wki_value_of(((const double *)elements)[at]);
    case WK_BF16: {
        float value = wki_bfloat16_to_float(((const uint16_t *)elements)[at]);
        return WKI_COMPUTE_IS_REAL ? (wki_value)value : wki_value_of(value);
    }
    case WK_I64:
        return (wki_value)((const int64_t *)elements)[at];
    case WK_U8:
        return (wki_value)((const uint8_t *)elements)[at];
    default:
        return ((const uint8_t *)elements)[at] != 0 ? 1 : 0;
    }
}

WKI_INLINE void set_element(void *elements, wk_dtype dtype, int64_t at, wki_value value) {
    int64_t integer = WKI_COMPUTE_IS_REAL ? wki_double_to_int64((double)value) : (int64_t)value;
    switch (dtype) {
    case WK_F32:
        ((float *)elements)[at] = (float)value;
        break;
    case WK_F64:
        ((double *)elements)[at] = (double)value;
        break;
    case WK_BF16:
        ((uint16_t *)elements)[at] = WKI_COMPUTE == WKI_COMPUTE_F32 ? wki_float_to_bfloat16((float)value)
                                                                    : wki_double_to_bfloat16((double)value);
        break;
    case WK_I64:
        ((int64_t *)elements)[at] = integer;
        break;
    case WK_U8:
        ((uint8_t *)elements)[at] = (uint8_t)integer;
        break;
    default:
        ((uint8_t *)elements)[at] = value != 0;
    }
}

/* Each call of these two has a constant dtype, so it becomes a loop of its own. */
WKI_INLINE void load_as(wk_dtype dtype, wki_value *restrict values, const void *elements, int64_t stride,
                        int64_t count) {
    if (stride == 0) {
        wki_value value = get_element(elements, dtype, 0);
        for (int64_t i = 0; i < count; i++) {
            values[i] = value;
        }
    } else if (stride == 1) {
        for (int64_t i = 0; i < count; i++) {
            values[i] = get_element(elements, dtype, i);
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            values[i] = get_element(elements, dtype, i * stride);
        }
    }
}

WKI_INLINE void store_as(wk_dtype dtype, void *restrict elements, int64_t stride, const wki_value *values,
                         int64_t count) {
    if (stride == 1) {
        for (int64_t i = 0; i < count; i++) {
            set_element(elements, dtype, i, values[i]);
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            set_element(elements, dtype, i * stride, values[i]);
        }
    }
}

#define LOAD_CASE(DTYPE) \
    case DTYPE: \
        load_as(DTYPE, values, elements, stride, count); \
        break;
static void load(void *values, const void *elements, wk_dtype dtype, int64_t stride, int64_t count) {
    switch (dtype) { WKI_EACH_DTYPE(LOAD_CASE) }
}

#define STORE_CASE(DTYPE) \
    case DTYPE: \
        store_as(DTYPE, elements, stride, values, count); \
        break;
static void store(void *elements, wk_dtype dtype, int64_t stride, const void *values, int64_t count) {
    switch (dtype) { WKI_EACH_DTYPE(STORE_CASE) }
}

typedef wki_value formula_function(wki_value a, wki_value b, wki_value c, wki_value p);

/* Sends fewer values than a vector through `loop`, padded with copies of the first, which raise no new exception. */
__attribute__((noinline)) static void map_rest(wki_map_loop *loop, int inputs, wki_value *out, const void *const *in,
                                               double parameter, int64_t first, int64_t count) {
    vector padded[WKI_MAP_MAX_INPUTS];
    vector results;
    for (int i = 0; i < inputs; i++) {
        const wki_value *values = (const wki_value *)in[i] + first;
        padded[i] = vector_load_padded(values, count - first, values[0]);
    }
    loop(&results, (const void *const[]){&padded[0], &padded[1], &padded[2]}, parameter, LANES);
    vector_store_first(out + first, results, count - first);
}

/* `count` is a multiple of LANES. */
WKI_INLINE void map_vectors(wki_formula name __attribute__((unused)), formula_function *formula, int inputs,
                            wki_value *out, const void *const *in, double parameter, int64_t count) {
#if WKI_COMPUTE_IS_REAL
    if (name == WKI_FORMULA_SIN || name == WKI_FORMULA_COS) {
        map_sines(out, in[0], count, name == WKI_FORMULA_COS);
        return;
    }
#endif
    const wki_value *a = in[0];
    const wki_value *b = in[inputs > 1 ? 1 : 0];
    const wki_value *c = in[inputs > 2 ? 2 : 0];
    wki_value p = wki_value_of(parameter);
    INDEPENDENT for (int64_t i = 0; i < count; i++) {
        out[i] = formula(a[i], b[i], c[i], p);
    }
}

#define DEFINE_MAP_LOOP(NAME, function, inputs) \
    static void map_##function(void *out, const void *const *in, double parameter, int64_t count) { \
        int64_t whole = count & -LANES; \
        map_vectors(WKI_FORMULA_##NAME, wki_formula_##function, inputs, out, in, parameter, whole); \
        if (whole < count) { \
            map_rest(map_##function, inputs, out, in, parameter, whole, count); \
        } \
    }
WKI_NUMERIC_FORMULAS(DEFINE_MAP_LOOP)
#if WKI_COMPUTE_IS_REAL
WKI_REAL_FORMULAS(DEFINE_MAP_LOOP)
#endif

#endif
