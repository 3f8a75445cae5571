/* A grid for kernels that sum, or keep terms, for each channel of many positions.
 *
 * A thread keeps to one column, which is a channel or a pack of them, and strides over the positions. A block is
 * `lanes` neighbouring columns wide, and the blocks that share those columns are its bands. All of that follows from
 * the sizes alone, and so does the order of a sum. */
#ifndef WICK_CUDA_KERNELS_CHANNEL_GRID_CUH
#define WICK_CUDA_KERNELS_CHANNEL_GRID_CUH

#include "cuda/call.cuh"

struct ChannelGrid {
    int lanes; /* a power of two, up to a warp */
    int bands;
    int64_t groups; /* of columns */

    int64_t blocks() const {
        return groups * bands;
    }
    DEVICE int band() const {
        return blockIdx.x % bands;
    }
    DEVICE int64_t first_column() const {
        return static_cast<int64_t>(blockIdx.x / bands) * lanes;
    }
    DEVICE int64_t column() const {
        return first_column() + threadIdx.x % lanes;
    }
    DEVICE int64_t first_position() const {
        return (band() * BLOCK + threadIdx.x) / lanes;
    }
    DEVICE int64_t position_step() const {
        return bands * BLOCK / lanes;
    }

    /* The block's sum for a column, in its first `lanes` threads. All threads must call it, and may again. */
    template <typename T> DEVICE T sum_of_column(T value) const {
        __shared__ T of_warp[BLOCK];
        for (int mask = lanes; mask < WARP; mask *= 2) {
            value = value + shuffle_xor(value, mask);
        }
        of_warp[threadIdx.x] = value;
        __syncthreads();
        for (int warp = 1; warp < BLOCK / WARP && static_cast<int>(threadIdx.x) < lanes; warp++) {
            value = value + of_warp[warp * WARP + threadIdx.x];
        }
        __syncthreads();
        return value;
    }
};

/* Threads are side by side in the columns where those are neighbours in memory, and otherwise in the positions. */
inline ChannelGrid channel_grid(int64_t columns, int64_t positions, bool columns_are_neighbours) {
    /* Enough blocks to fill the largest GPU, but enough positions a thread to pay for the block's sum. */
    constexpr int64_t ENOUGH_BLOCKS = 1024, LEAST_POSITIONS = 16;
    int lanes = columns_are_neighbours ? lanes_for(columns) : 1;
    int64_t groups = divide_up(columns, lanes);
    int64_t bands = smaller(divide_up(positions, BLOCK / lanes * LEAST_POSITIONS),
                            divide_up(ENOUGH_BLOCKS, larger<int64_t>(groups, 1)));
    return {lanes, static_cast<int>(larger<int64_t>(bands, 1)), groups};
}

#endif
