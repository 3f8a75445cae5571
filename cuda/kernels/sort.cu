/* A radix sort, from the lowest digit up. A pass counts each tile's digits, sums the counts into the place where each
 * tile's items of each digit start, and moves the items there. A block is one warp, and has one tile or one digit. */
#include "cuda/kernels/sort.cuh"

namespace {

constexpr int DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS;
constexpr int TILE = 16 * WARP; /* enough items that a tile's counts take less memory than they do */

struct Pass {
    const Keyed *from;
    Keyed *to;
    int64_t count;
    int shift;
    int64_t *counts; /* [DIGITS, tiles]; after `sum_counts`, of all the earlier tiles */
    int64_t *totals; /* [DIGITS] */

    DEVICE int digit_of(Keyed item) const {
        return static_cast<int>(item.key >> shift) & (DIGITS - 1);
    }
};

/* Returns `before` plus the lower lanes' values, and adds all the lanes' values to `before`. */
DEVICE int64_t sum_of_earlier(int64_t value, int64_t &before) {
    int64_t earlier = before - value;
    before += warp_scan(value);
    return earlier + value;
}

__global__ void __launch_bounds__(WARP) count_digits(Pass pass) {
    __shared__ unsigned counts[DIGITS];
    for (int digit = lane(); digit < DIGITS; digit += WARP) {
        counts[digit] = 0;
    }
    __syncwarp();
    int64_t first = static_cast<int64_t>(blockIdx.x) * TILE;
    for (int64_t i = first + lane(); i < smaller(first + TILE, pass.count); i += WARP) {
        atomicAdd(&counts[pass.digit_of(pass.from[i])], 1U);
    }
    __syncwarp();
    for (int digit = lane(); digit < DIGITS; digit += WARP) {
        pass.counts[static_cast<int64_t>(digit) * gridDim.x + blockIdx.x] = counts[digit];
    }
}

__global__ void __launch_bounds__(WARP) sum_counts(Pass pass, int64_t tiles) {
    int64_t *counts = pass.counts + blockIdx.x * tiles;
    int64_t total = 0;
    for (int64_t tile = lane(); tile - lane() < tiles; tile += WARP) {
        int64_t earlier = sum_of_earlier(tile < tiles ? counts[tile] : 0, total);
        if (tile < tiles) {
            counts[tile] = earlier;
        }
    }
    if (lane() == 0) {
        pass.totals[blockIdx.x] = total;
    }
}

__global__ void __launch_bounds__(WARP) move_items(Pass pass) {
    __shared__ int64_t next[DIGITS]; /* where the tile's next item of each digit goes */
    int64_t total = 0;
    for (int digit = lane(); digit < DIGITS; digit += WARP) {
        next[digit] = sum_of_earlier(pass.totals[digit], total) +
                      pass.counts[static_cast<int64_t>(digit) * gridDim.x + blockIdx.x];
    }
    __syncwarp();
    int64_t first = static_cast<int64_t>(blockIdx.x) * TILE;
    int64_t end = smaller(first + TILE, pass.count);
    for (int64_t i = first + lane(); i - lane() < end; i += WARP) {
        Keyed item = i < end ? pass.from[i] : Keyed{};
        int digit = i < end ? pass.digit_of(item) : -1;
        unsigned peers = __match_any_sync(ALL_LANES, digit);
        int rank = __popc(peers & ((1U << lane()) - 1));
        if (i < end) {
            pass.to[next[digit] + rank] = item;
        }
        __syncwarp();
        if (i < end && rank == 0) {
            next[digit] += __popc(peers);
        }
        __syncwarp();
    }
}

} // namespace

const Keyed *sort_by_key(Call &call, Keyed *items, int64_t count, int64_t largest) {
    int64_t tiles = divide_up(count, TILE);
    Keyed *spare = call.allocate<Keyed>(count);
    int64_t *counts = call.allocate<int64_t>(DIGITS * tiles);
    int64_t *totals = call.allocate<int64_t>(DIGITS);
    for (int shift = 0; count > 1 && shift < 64 && largest >> shift > 0; shift += DIGIT_BITS) {
        Pass pass = {items, spare, count, shift, counts, totals};
        call.launch(count_digits, {tiles, WARP}, pass);
        call.launch(sum_counts, {DIGITS, WARP}, pass, tiles);
        call.launch(move_items, {tiles, WARP}, pass);
        spare = items;
        items = pass.to;
    }
    return items;
}
