/* The CPU's kernels for attention. */
#include "core/backend/attention.h"

const wki_attention_kernels wki_cpu_attention = {0};
