/* A stable sort, with which many values are added into one place in a fixed order and with no atomics. */
#ifndef WICK_CUDA_KERNELS_SORT_CUH
#define WICK_CUDA_KERNELS_SORT_CUH

#include "cuda/call.cuh"

struct alignas(16) Keyed {
    int64_t key, value;
};

/* Sorts items on the device by their keys, which lie from 0 to `largest`. Equal keys keep their order. Returns where
 * the result is: in `items`, which it overwrites in any case, or in the call's scratch memory. */
const Keyed *sort_by_key(Call &call, Keyed *items, int64_t count, int64_t largest);

#endif
