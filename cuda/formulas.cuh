/* The CPU's element formulas in all three compute types at once: formulas<float>::tanh(a, b, c, p). */
#ifndef WICK_CUDA_FORMULAS_CUH
#define WICK_CUDA_FORMULAS_CUH

#include <stdbool.h>

#include "core/backend/double_math.h"
#include "cuda/elements.cuh"

namespace in_float {
#define WKI_COMPUTE WKI_COMPUTE_F32
#include "core/backend/formulas.h"
#include "cuda/forget_formulas.h"
} // namespace in_float

namespace in_double {
#define WKI_COMPUTE WKI_COMPUTE_F64
#include "core/backend/formulas.h"
#include "cuda/forget_formulas.h"
} // namespace in_double

namespace in_int64 {
#define WKI_COMPUTE WKI_COMPUTE_I64
#include "core/backend/formulas.h"
#include "cuda/forget_formulas.h"
} // namespace in_int64

/* A formula that int64_t lacks cannot be named for it. */
template <typename Value> struct formulas;

#define FORMULA_IN(space, function) \
    static DEVICE space::wki_value function(space::wki_value a, space::wki_value b = 0, space::wki_value c = 0, \
                                            space::wki_value p = 0) { \
        return space::wki_formula_##function(a, b, c, p); \
    }
#define FLOAT_FORMULA(NAME, function, inputs) FORMULA_IN(in_float, function)
#define DOUBLE_FORMULA(NAME, function, inputs) FORMULA_IN(in_double, function)
#define INT64_FORMULA(NAME, function, inputs) FORMULA_IN(in_int64, function)

/* clang-format off */
template <> struct formulas<float> { WKI_NUMERIC_FORMULAS(FLOAT_FORMULA) WKI_REAL_FORMULAS(FLOAT_FORMULA) };
template <> struct formulas<double> { WKI_NUMERIC_FORMULAS(DOUBLE_FORMULA) WKI_REAL_FORMULAS(DOUBLE_FORMULA) };
template <> struct formulas<int64_t> { WKI_NUMERIC_FORMULAS(INT64_FORMULA) };
/* clang-format on */

#endif
