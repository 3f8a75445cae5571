/* The CPU's kernels for normalization. */
#include "core/backend/normalization.h"

const wki_normalization_kernels wki_cpu_normalization = {0};
