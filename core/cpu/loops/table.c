/* The table of loops for one instruction set and compute type, which the build names. */
#include "core/cpu/loops/elementwise.h"
#include "core/cpu/loops/gemv.h"
#include "core/cpu/loops/reductions.h"
#if WKI_COMPUTE_IS_REAL
#include "core/cpu/loops/softmax.h"
#endif

#define MAP_ENTRY(NAME, function, inputs) .map[WKI_FORMULA_##NAME] = map_##function,

/* clang-format off */
const wki_loops WKI_TABLE_NAME(wki_loops, WKI_VARIANT) = {
    .dtype = _Generic((wki_value)0, float: WK_F32, double: WK_F64, int64_t: WK_I64),
    .size = sizeof(wki_value),
    .lanes = LANES,
    .load = load,
    .store = store,
    WKI_NUMERIC_FORMULAS(MAP_ENTRY)
    .reduce_run = reduce_run,
    .reduce_columns = reduce_columns,
    .gemm = gemm,
    .gemm_scratch = gemm_scratch,
    .dots = dots,
    .gemv = gemv,
#if WKI_COMPUTE_IS_REAL
    WKI_REAL_FORMULAS(MAP_ENTRY)
    .power_sum = power_sum,
    .softmax_terms = softmax_terms,
    .scaled_weights = scaled_weights,
    .softmax = softmax,
    .softmax_backward = softmax_backward,
#endif
};
/* clang-format on */
