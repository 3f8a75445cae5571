/* Contracts of launches and of device code. */
#include <float.h>
#include <math.h>

#include "tools/selftest/contracts/bench.h"

extern __shared__ __align__(16) unsigned char wki_dynamic_shared[];

namespace {

constexpr unsigned ALL_LANES = ~0U;

template <typename... Parameters, typename... Arguments>
cudaError_t launch(bench *b, void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                   Arguments... arguments) {
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = block;
    config.dynamicSmemBytes = shared_bytes;
    config.stream = b->stream;
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/* Runs a kernel on the bench's memory, and returns a copy of that. */
template <typename T> const T *results_of(bench *b, void (*kernel)(T *), dim3 grid, dim3 block, size_t shared = 0) {
    SUCCEEDS(launch(b, kernel, grid, block, shared, static_cast<T *>(b->memory)));
    bench_download(b, BENCH_BYTES);
    return static_cast<const T *>(b->pinned);
}

__global__ void nothing() {
}

struct Large {
    int values[1022];
};

__global__ void read_last(int *out, const __grid_constant__ Large large) {
    *out = large.values[1021];
}

__global__ void find_lane_zero(int *out) {
    int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    out[block * 96 + thread] = __shfl_sync(ALL_LANES, thread, 0) + 1000 * block;
}

struct Shuffled {
    int chosen, up, down, across;
    double wide;
};

__global__ void shuffle(Shuffled *out) {
    int lane = threadIdx.x;
    out[lane] = {__shfl_sync(ALL_LANES, lane, 11, 8), __shfl_up_sync(ALL_LANES, lane, 3, 16),
                 __shfl_down_sync(ALL_LANES, lane, 3, 16), __shfl_xor_sync(ALL_LANES, lane, 5),
                 __shfl_xor_sync(ALL_LANES, lane / 3.0, 16)};
}

struct Votes {
    unsigned thirds, alike, of_half;
    int any, all, count;
};

__global__ void vote(Votes *out) {
    int lane = threadIdx.x % 32;
    Votes votes = {__ballot_sync(ALL_LANES, lane % 3 == 0), __match_any_sync(ALL_LANES, lane / 4), 0,
                   __any_sync(ALL_LANES, lane == 7), __all_sync(ALL_LANES, lane != 7)};
    if (lane < 16) {
        votes.of_half = __ballot_sync(0xFFFFU, lane % 2);
    }
    votes.count = __syncthreads_count(lane < 5);
    out[threadIdx.x] = votes;
}

constexpr int SHARED_WORDS = (48 << 10) / sizeof(int);

__global__ void __launch_bounds__(1024) mirror(int *out) {
    int *words = reinterpret_cast<int *>(wki_dynamic_shared);
    for (int i = threadIdx.x; i < SHARED_WORDS; i += blockDim.x) {
        words[i] = i + blockIdx.x;
    }
    __syncthreads();
    out[blockIdx.x * blockDim.x + threadIdx.x] = words[SHARED_WORDS - 1 - threadIdx.x];
}

struct Tally {
    unsigned long long sum, largest, winner, wins;
    unsigned arrivals, parts[64], total;
};

__global__ void tally(Tally *t) {
    unsigned long long serial = blockIdx.x * blockDim.x + threadIdx.x + 1;
    atomicAdd(&t->sum, serial << 20);
    atomicMax(&t->largest, serial << 32);
    if (atomicCAS(&t->winner, 0ULL, serial) == 0) {
        atomicAdd(&t->wins, 1ULL);
    }
}

__global__ void let_the_last_block_sum(Tally *t) {
    t->parts[blockIdx.x] = blockIdx.x + 1;
    __threadfence();
    if (atomicAdd(&t->arrivals, 1U) == gridDim.x - 1) {
        __threadfence();
        for (unsigned i = 0; i < gridDim.x; i++) {
            t->total += static_cast<volatile unsigned *>(t->parts)[i];
        }
    }
}

/* The operands come from memory, so that the compiler cannot work the results out. */
__global__ void compute(float *x) {
    x[3] = x[0] * x[1];
    x[4] = x[1] / x[2];
    x[5] = sqrtf(x[2]);
    x[6] = x[2] * x[2] - 1;
    x[7] = fmaf(x[2], x[2], -1);
}

} // namespace

CONTRACT(a_launch_beyond_the_limits_is_refused_and_does_not_stick, 1) {
    EXPECT(launch(b, nothing, 0, 1, 0) != cudaSuccess);
    EXPECT(launch(b, nothing, dim3(1, 65536), 1, 0) != cudaSuccess);
    EXPECT(launch(b, nothing, 1, dim3(32, 33), 0) != cudaSuccess);
    EXPECT(launch(b, nothing, 1, dim3(1, 1, 65), 0) != cudaSuccess);
    EXPECT(launch(b, nothing, 1, 1, (48 << 10) + 1) != cudaSuccess);
    cudaGetLastError();
    SUCCEEDS(launch(b, nothing, dim3(1, 65535), 1, 0));
}

CONTRACT(four_kib_of_arguments_are_copied_at_the_launch, 1) {
    Large large = {};
    large.values[1021] = 42;
    cudaLaunchConfig_t config = {};
    config.gridDim = config.blockDim = 1;
    config.stream = b->stream;
    SUCCEEDS(cudaLaunchKernelEx(&config, read_last, static_cast<int *>(b->memory), large));
    static_cast<volatile int *>(large.values)[1021] = 0;
    bench_download(b, sizeof(int));
    EXPECT(*static_cast<int *>(b->pinned) == 42);
}

CONTRACT(warps_are_runs_of_threads_with_x_counting_fastest, 1) {
    const int *out = results_of(b, find_lane_zero, dim3(2, 3, 2), dim3(12, 4, 2));
    for (int i = 0; i < 12 * 96; i++) {
        EXPECT(out[i] == i % 96 / 32 * 32 + 1000 * (i / 96));
    }
}

CONTRACT(a_shuffle_stays_within_its_width, 1) {
    const Shuffled *out = results_of(b, shuffle, 1, 32);
    for (int lane = 0; lane < 32; lane++) {
        EXPECT(out[lane].chosen == lane / 8 * 8 + 3);
        EXPECT(out[lane].up == (lane % 16 >= 3 ? lane - 3 : lane));
        EXPECT(out[lane].down == (lane % 16 < 13 ? lane + 3 : lane));
        EXPECT(out[lane].across == (lane ^ 5));
        EXPECT(out[lane].wide == (lane ^ 16) / 3.0);
    }
}

CONTRACT(a_vote_counts_the_lanes_of_its_mask, 1) {
    const Votes *out = results_of(b, vote, 1, 64);
    for (int i = 0; i < 64; i++) {
        EXPECT(out[i].thirds == 0x49249249U && out[i].any && !out[i].all);
        EXPECT(out[i].alike == 0xFU << (i % 32 / 4 * 4));
        EXPECT(out[i].of_half == (i % 32 < 16 ? 0xAAAAU : 0));
        EXPECT(out[i].count == 10);
    }
}

CONTRACT(a_block_shares_48_kib_across_a_barrier, 1) {
    const int *out = results_of(b, mirror, 3, 1024, SHARED_WORDS * sizeof(int));
    for (int i = 0; i < 3 * 1024; i++) {
        EXPECT(out[i] == SHARED_WORDS - 1 - i % 1024 + i / 1024);
    }
}

CONTRACT(atomics_on_64_bits_lose_nothing, 1) {
    const Tally *t = results_of(b, tally, 8, 128);
    EXPECT(t->sum == 1024ULL * 1025 / 2 << 20 && t->largest == 1024ULL << 32 && t->wins == 1);
}

CONTRACT(the_last_block_sees_what_the_others_fenced, 1) {
    EXPECT(results_of(b, let_the_last_block_sum, 64, 1)->total == 64 * 65 / 2);
}

CONTRACT(float_arithmetic_rounds_as_on_the_cpu, 1) {
    float *x = static_cast<float *>(b->pinned), near_one = 1 + 0x1p-13F;
    x[0] = FLT_MIN;
    x[1] = 0.375F;
    x[2] = near_one;
    bench_upload(b, 3 * sizeof(float));
    results_of(b, compute, 1, 1);
    EXPECT(x[3] == FLT_MIN * 0.375F && x[3] > 0);
    EXPECT(x[4] == 0.375F / near_one && x[5] == sqrtf(near_one));
    EXPECT(x[6] == 0x1p-12F && x[7] == 0x1p-12F + 0x1p-26F);
}
