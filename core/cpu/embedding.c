/* The CPU's kernels for embedding. */
#include "core/backend/embedding.h"

const wki_embedding_kernels wki_cpu_embedding = {0};
