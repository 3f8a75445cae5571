/* A thread's place, and what the threads of a warp or a block do together. Every reduction has a fixed order. */
#ifndef WICK_CUDA_BLOCK_CUH
#define WICK_CUDA_BLOCK_CUH

#include "cuda/elements.cuh"

constexpr int WARP = 32;
constexpr int BLOCK = 256; /* the usual number of threads: small enough to fill a multiprocessor in any case */
constexpr unsigned ALL_LANES = ~0U;

/* Along x, in 64 bits: for (int64_t i = grid_thread(); i < count; i += grid_threads()). */
DEVICE int64_t grid_thread() {
    return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

DEVICE int64_t grid_threads() {
    return static_cast<int64_t>(gridDim.x) * blockDim.x;
}

/* In a block of any shape. */
DEVICE int block_thread() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

DEVICE int lane() {
    return block_thread() % WARP;
}

extern __shared__ __align__(16) unsigned char wki_dynamic_shared[];

/* The shared memory that the launch asked for. */
template <typename T> DEVICE T *dynamic_shared() {
    return reinterpret_cast<T *>(wki_dynamic_shared);
}

/* The value of the lane whose number differs from this one's by `mask`, for any plain type. */
template <typename T> DEVICE T shuffle_xor(T value, int mask) {
    constexpr int WORDS = (sizeof(T) + 3) / 4;
    unsigned words[WORDS] = {};
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (int w = 0; w < WORDS; w++) {
        words[w] = __shfl_xor_sync(ALL_LANES, words[w], mask);
    }
    memcpy(&value, words, sizeof value);
    return value;
}

struct Sum {
    template <typename T> DEVICE T operator()(T a, T b) const {
        return a + b;
    }
};

/* A NaN wins. */
struct Max {
    template <typename T> DEVICE T operator()(T a, T b) const {
        return a > b || a != a ? a : b;
    }
};

/* Combines each run of WIDTH lanes, and gives all of them the same result. The lower lanes' value is always the first
 * argument, so `combine` need not commute. All 32 lanes must call it. */
template <int WIDTH = WARP, typename T, typename Combine> DEVICE T warp_reduce(T value, Combine combine) {
#pragma unroll
    for (int mask = 1; mask < WIDTH; mask *= 2) {
        T other = shuffle_xor(value, mask);
        bool is_upper = lane() & mask;
        value = combine(is_upper ? other : value, is_upper ? value : other);
    }
    return value;
}

/* The same over a block of whole warps, all of whose threads must call it. It is a barrier, and may be repeated. */
template <typename T, typename Combine> DEVICE T block_reduce(T value, Combine combine) {
    __shared__ T of_warp[WARP];
    value = warp_reduce(value, combine);
    if (lane() == 0) {
        of_warp[block_thread() / WARP] = value;
    }
    __syncthreads();
    value = of_warp[0];
    for (unsigned w = 1; w < blockDim.x * blockDim.y * blockDim.z / WARP; w++) {
        value = combine(value, of_warp[w]);
    }
    __syncthreads();
    return value;
}

#endif
