/* The CPU's kernels for pooling. */
#include "core/backend/pooling.h"

const wki_pooling_kernels wki_cpu_pooling = {0};
