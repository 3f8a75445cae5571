/* The CPU's kernels for convolution. */
#include "core/backend/convolution.h"

const wki_convolution_kernels wki_cpu_convolution = {0};
