/* The CPU's kernels for dropout. */
#include "core/backend/dropout.h"

const wki_dropout_kernels wki_cpu_dropout = {0};
