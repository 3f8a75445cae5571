/* Attention whose scores never leave the registers. */
#ifndef WICK_CUDA_KERNELS_ATTENTION_FUSED_CUH
#define WICK_CUDA_KERNELS_ATTENTION_FUSED_CUH

#include "core/backend/attention.h"
#include "cuda/call.cuh"

/* Runs backward if there is a gradient, and otherwise forward. Returns false, with nothing done, for what it has no
 * kernels for. It decides alike in both passes, so backward finds the scores that the statistics came from. */
bool wki_cuda_try_fused_attention(Call &call, const wki_attention_args &args);

#endif
