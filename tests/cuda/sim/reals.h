/* Elements of the three floating-point types that the libraries' doubles compute with. */
#ifndef WICK_TESTS_CUDA_SIM_REALS_H
#define WICK_TESTS_CUDA_SIM_REALS_H

#include <library_types.h>

#include "core/backend/scalars.h"

static inline double sim_load(const void *data, cudaDataType type, int64_t index) {
    if (type == CUDA_R_16BF) {
        return wki_bfloat16_to_float(((const uint16_t *)data)[index]);
    }
    return type == CUDA_R_64F ? ((const double *)data)[index] : ((const float *)data)[index];
}

static inline void sim_store(void *data, cudaDataType type, int64_t index, double value) {
    if (type == CUDA_R_64F) {
        ((double *)data)[index] = value;
    } else if (type == CUDA_R_32F) {
        ((float *)data)[index] = (float)value;
    } else {
        ((uint16_t *)data)[index] = wki_float_to_bfloat16((float)value);
    }
}

static inline double sim_round(double value, cudaDataType type) {
    if (type == CUDA_R_16BF) {
        return wki_bfloat16_to_float(wki_float_to_bfloat16((float)value));
    }
    return type == CUDA_R_64F ? value : (float)value;
}

#endif
