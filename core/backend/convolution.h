/* The back-end table's kernels for convolution. */
#ifndef WICK_CORE_BACKEND_CONVOLUTION_H
#define WICK_CORE_BACKEND_CONVOLUTION_H

#include "core/backend/backend.h"

typedef struct wki_convolution_kernels {
    char none;
} wki_convolution_kernels;

#endif
