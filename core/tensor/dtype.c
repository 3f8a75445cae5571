/* Names, sizes and promotion of dtypes. */
#include "core/tensor/dtype.h"

#include <float.h>
#include <math.h>

#include "core/runtime/error.h"
#include "core/tensor/tensor.h"

const wki_dtype_facts wki_dtypes[WK_BOOL + 1] = {
    [WK_BOOL] = {"bool", 1, WKI_KIND_BOOL, 0},    [WK_U8] = {"uint8", 1, WKI_KIND_INTEGER, 1},
    [WK_I64] = {"int64", 8, WKI_KIND_INTEGER, 2}, [WK_BF16] = {"bfloat16", 2, WKI_KIND_FLOAT, 3},
    [WK_F32] = {"float32", 4, WKI_KIND_FLOAT, 4}, [WK_F64] = {"float64", 8, WKI_KIND_FLOAT, 5},
};

static bool is_valid(wk_dtype dtype) {
    return (size_t)dtype < sizeof wki_dtypes / sizeof wki_dtypes[0];
}

const char *wk_dtype_name(wk_dtype dtype) {
    return is_valid(dtype) ? wki_dtypes[dtype].name : "invalid";
}

size_t wk_dtype_size(wk_dtype dtype) {
    return is_valid(dtype) ? wki_dtypes[dtype].size : 0;
}

bool wk_dtype_is_floating_point(wk_dtype dtype) {
    return is_valid(dtype) && wki_dtypes[dtype].kind == WKI_KIND_FLOAT;
}

wk_status wki_check_dtype(wk_dtype dtype) {
    return is_valid(dtype) ? WK_OK : wki_fail(WK_ERROR_DTYPE, "%d is not a dtype", (int)dtype);
}

wk_status wki_check_fits(double value, wk_dtype dtype) {
    const double bfloat16_max = 0x1.FEp127;
    bool fits = true;
    if (dtype == WK_F32 || dtype == WK_BF16) {
        fits = !isfinite(value) || fabs(value) <= (dtype == WK_F32 ? FLT_MAX : bfloat16_max);
    } else if (dtype == WK_I64) {
        fits = value >= -0x1p63 && value < 0x1p63;
    } else if (dtype == WK_U8) {
        fits = value > -1 && value < 256;
    }
    return fits ? WK_OK : wki_fail(WK_ERROR_ARGUMENT, "%s cannot hold the value %g", wk_dtype_name(dtype), value);
}

wk_dtype wki_promote(wk_dtype a, wk_dtype b) {
    return wki_dtypes[a].order > wki_dtypes[b].order ? a : b;
}

wk_dtype wki_result_dtype(wk_tensor *const *tensors, size_t count) {
    wk_dtype result = WK_BOOL;
    int best = -1;
    for (size_t i = 0; i < count; i++) {
        const wk_tensor *t = tensors[i];
        if (!t) {
            continue;
        }
        wk_dtype dtype = t->is_number && t->dtype == WK_F64 ? WK_F32 : t->dtype;
        int standing = 3 * (int)wki_dtypes[dtype].kind + (t->is_number ? 0 : t->geometry.shape.n == 0 ? 1 : 2);
        if (standing >= best) {
            result = standing > best ? dtype : wki_promote(result, dtype);
            best = standing;
        }
    }
    return result;
}

bool wki_can_cast(wk_dtype from, wk_dtype to) {
    return wki_dtypes[from].kind <= wki_dtypes[to].kind;
}

wk_dtype wki_compute_dtype(wk_dtype dtype) {
    return dtype == WK_F64 ? WK_F64 : wki_dtypes[dtype].kind == WKI_KIND_FLOAT ? WK_F32 : WK_I64;
}
