/* Teams of threads that take a line each. A kernel is written once, for any team:
 *
 *     for (int64_t first = Team::first_line(); first < lines; first += Team::lines_at_once()) {
 *         int64_t line = first + Team::line();
 *         for (int64_t i = Team::member(); line < lines && i < length; i += Team::SIZE) { ... }
 *         total = Team::reduce(total, Sum());
 *     }
 *
 * Where teams share a warp or a barrier, as ColumnTeam's do, every thread of the block must reach each `reduce`, even
 * if its team is beyond the last line. */
#ifndef WICK_CUDA_TEAMS_CUH
#define WICK_CUDA_TEAMS_CUH

#include "cuda/call.cuh"

template <int MEMBERS> struct TeamOf {
    static constexpr int SIZE = MEMBERS, LINES = BLOCK / MEMBERS;

    static DEVICE int64_t first_line() {
        return static_cast<int64_t>(blockIdx.x) * LINES;
    }
    static DEVICE int64_t lines_at_once() {
        return static_cast<int64_t>(gridDim.x) * LINES;
    }
    static Grid grid(int64_t lines) {
        return {smaller(divide_up(lines, LINES), MAX_BLOCKS)};
    }
};

/* A thread, a warp or a whole block, for a line whose elements are neighbours. */
template <int MEMBERS> struct RowTeam : TeamOf<MEMBERS> {
    static DEVICE int line() {
        return threadIdx.x / MEMBERS;
    }
    static DEVICE int member() {
        return threadIdx.x % MEMBERS;
    }
    template <typename T, typename Combine> static DEVICE T reduce(T value, Combine combine) {
        if constexpr (MEMBERS <= WARP) {
            return warp_reduce<MEMBERS>(value, combine);
        } else {
            return block_reduce(value, combine);
        }
    }
};

/* One lane of each warp, for lines that are neighbours. */
struct ColumnTeam : TeamOf<BLOCK / WARP> {
    static DEVICE int line() {
        return threadIdx.x % WARP;
    }
    static DEVICE int member() {
        return threadIdx.x / WARP;
    }
    template <typename T, typename Combine> static DEVICE T reduce(T value, Combine combine) {
        __shared__ T parts[SIZE][WARP];
        parts[member()][line()] = value;
        __syncthreads();
        value = parts[0][line()];
        for (int part = 1; part < SIZE; part++) {
            value = combine(value, parts[part][line()]);
        }
        __syncthreads();
        return value;
    }
};

/* Calls body(Team()). A warp needs no barrier, but a long line's second reading finds it in the cache only if a
 * multiprocessor has few lines at a time. */
template <typename Body> void dispatch_row_team(int64_t length, Body body) {
    constexpr int64_t MAX_FOR_A_WARP = 1024;
    if (length <= MAX_FOR_A_WARP) {
        body(RowTeam<WARP>());
    } else {
        body(RowTeam<BLOCK>());
    }
}

#endif
