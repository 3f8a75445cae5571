/* From a position to the offsets of its elements in several strided arrays. */
#ifndef WICK_CUDA_LAYOUT_CUH
#define WICK_CUDA_LAYOUT_CUH

#include "cuda/elements.cuh"

template <typename T> HOST_DEVICE constexpr T smaller(T a, T b) {
    return b < a ? b : a;
}

template <typename T> HOST_DEVICE constexpr T larger(T a, T b) {
    return a < b ? b : a;
}

HOST_DEVICE constexpr int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

/* The first i below `count` at which `is_past` holds, or `count`. */
template <typename Predicate> DEVICE int64_t bisect(int64_t count, Predicate is_past) {
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (is_past(middle)) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

/* A GPU has no instruction that divides integers. This multiplies by a reciprocal instead, and is exact for any
 * numerator that is not negative (Granlund and Montgomery, 1994). */
struct Divider {
    int64_t size;
    uint64_t reciprocal;
    int shift;

    DEVICE int64_t quotient(int64_t n) const {
        return static_cast<int64_t>((__umul64hi(n, reciprocal) + n) >> shift);
    }
    /* Leaves the quotient in n, and returns the remainder. */
    DEVICE int64_t peel(int64_t &n) const {
        int64_t whole = n;
        n = quotient(n);
        return whole - n * size;
    }
};

inline Divider divider_of(int64_t size) {
    if (size <= 1) {
        return {size, 0, 0};
    }
    int shift = 64 - __builtin_clzll(size - 1);
    __uint128_t excess = (uint64_t(1) << shift) - size;
    return {size, static_cast<uint64_t>((excess << 64) / size) + 1, shift};
}

template <int N> struct Offsets {
    int64_t v[N];

    DEVICE int64_t operator[](int array) const {
        return v[array];
    }
};

/* A walk over `count` positions of N arrays. Dimension 0 varies fastest. */
template <int N> struct Layout {
    int64_t count;
    int rank;
    Divider dims[WK_MAX_RANK];
    int64_t strides[N][WK_MAX_RANK];

    /* Offsets count elements. */
    DEVICE Offsets<N> at(int64_t position) const {
        Offsets<N> offsets = {};
#pragma unroll 1
        for (int d = 0; d < rank; d++) {
            int64_t index = d + 1 < rank ? dims[d].peel(position) : position;
#pragma unroll
            for (int a = 0; a < N; a++) {
                offsets.v[a] += index * strides[a][d];
            }
        }
        return offsets;
    }

    /* Whether the array's offset is the position itself. */
    HOST_DEVICE bool is_contiguous(int array) const {
        return rank == 1 && (strides[array][0] == 1 || count <= 1);
    }
};

constexpr unsigned ALL_DIMS = ~0U;
enum Order { ROW_MAJOR, MEMORY_ORDER };

/* The walk over the dimensions of `shape` that are in the mask `dims`, as wki_cuda_merge_dims describes it. A kernel
 * that works along `dim` takes its lines from layout_of(in, ~(1U << dim), MEMORY_ORDER, out, in). */
template <typename... Arrays>
Layout<sizeof...(Arrays)> layout_of(const wki_array &shape, unsigned dims, Order order, const Arrays &...arrays) {
    const wki_array *const list[] = {&arrays...};
    int64_t sizes[WK_MAX_RANK];
    Layout<sizeof...(Arrays)> layout = {};
    layout.rank =
        wki_cuda_merge_dims(&shape, dims, order == MEMORY_ORDER, list, sizeof...(Arrays), sizes, layout.strides);
    layout.count = 1;
    for (int d = 0; d < layout.rank; d++) {
        layout.dims[d] = divider_of(sizes[d]);
        layout.count *= sizes[d];
    }
    return layout;
}

#endif
