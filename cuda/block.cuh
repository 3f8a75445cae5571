/* A thread's place, and what the threads of a warp or a block do together. Every reduction has a fixed order. */
#ifndef WICK_CUDA_BLOCK_CUH
#define WICK_CUDA_BLOCK_CUH

#include "cuda/elements.cuh"

constexpr int WARP = 32;
constexpr int BLOCK = 256; /* the usual number of threads: small enough to fill a multiprocessor in any case */
constexpr unsigned ALL_LANES = ~0U;

/* The second argument of __launch_bounds__ is how many blocks a multiprocessor must hold, which sets a thread's
 * registers: 64 for four blocks, and 80 for three. Without it the compiler may spill to fit more. float64 needs 128. */
template <typename T, int BLOCKS> constexpr int RESIDENT = sizeof(T) == 8 ? 2 : BLOCKS;

/* The least power of two that holds `count`, up to a warp. */
inline int lanes_for(int64_t count) {
    int lanes = 1;
    while (lanes < count && lanes < WARP) {
        lanes *= 2;
    }
    return lanes;
}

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

/* Returns the sum over a run of WIDTH lanes, and turns `value` into the sum up to and including this one. */
template <int WIDTH = WARP, typename T> DEVICE T warp_scan(T &value) {
    T total = value;
#pragma unroll
    for (int mask = 1; mask < WIDTH; mask *= 2) {
        T other = shuffle_xor(total, mask);
        value += lane() & mask ? other : 0;
        total += other;
    }
    return total;
}

#endif
