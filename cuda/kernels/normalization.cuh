/* What the kernels of layer norm and of group norm share. */
#ifndef WICK_CUDA_KERNELS_NORMALIZATION_CUH
#define WICK_CUDA_KERNELS_NORMALIZATION_CUH

#include "core/backend/normalization.h"
#include "cuda/call.cuh"

/* Of some factors, and of their products with x's deviations. */
template <typename V> struct Sums {
    V sum, product;

    DEVICE Sums operator+(Sums other) const {
        return {sum + other.sum, product + other.product};
    }
    DEVICE void add(V factor, V deviation) {
        sum += factor;
        product = fma(factor, deviation, product);
    }
};

/* Deviations from a guess at the mean. Beside a huge guess they are scaled down, exactly, so that their squares stay
 * within float32's range. */
template <typename V> struct Deviations {
    V scale, scaled_center;

    DEVICE static Deviations from(V center) {
        V scale = fabs(center) > V(0x1p40) ? V(0x1p-64) : V(1);
        return {scale, center * scale};
    }
    DEVICE V of(V x) const {
        return fma(x, scale, -scaled_center);
    }
    DEVICE V unscale() const {
        return scale == 1 ? V(1) : V(0x1p64);
    }
};

/* xhat = (x - center) * scale + shift. The center is the mean rounded to V, which x - center cancels exactly, and the
 * shift holds what that rounding left over. */
template <typename V> struct Standardiser {
    V center, scale, shift;

    DEVICE static Standardiser from(double mean, double invstd) {
        V center = static_cast<V>(mean);
        return {center, static_cast<V>(invstd), static_cast<V>((center - mean) * invstd)};
    }
    DEVICE V of(V x) const {
        return fma(x - center, scale, shift);
    }
    /* With g = grad * weight, and the means of g and of g * xhat over the group. */
    DEVICE V gradient(V x, V g, Sums<V> means) const {
        return fma(of(x), -means.product, g - means.sum) * scale;
    }
};

/* A team is the threads along x. It is one warp of a block of several, or else a whole block. */
DEVICE int64_t team_number() {
    return static_cast<int64_t>(blockIdx.x) * blockDim.y + threadIdx.y;
}

template <typename T> DEVICE T team_sum(T value) {
    return blockDim.x == WARP ? warp_reduce(value, Sum()) : block_reduce(value, Sum());
}

constexpr int MAX_TEAM = 512; /* leaves each thread 128 registers */

inline Grid grid_of_teams(int64_t teams, int64_t wanted_threads) {
    unsigned threads = smaller<int64_t>(divide_up(wanted_threads, WARP) * WARP, MAX_TEAM);
    unsigned teams_in_block = threads == WARP ? BLOCK / WARP : 1;
    return {divide_up(teams, teams_in_block), dim3(threads, teams_in_block)};
}

/* Whether runs of `length` elements in all the arrays are made of aligned packs. */
inline bool has_packs(const wki_norm_args &a, int64_t length) {
    bool has = length % pack_width(a.x.dtype) == 0;
    for (const wki_array *array : {&a.x, &a.grad, &a.out, &a.weight, &a.bias}) {
        has = has && is_aligned(array->data);
    }
    return has;
}

wk_status wki_cuda_group_norm(const wki_norm_args *args);

/* A layer norm's weight and bias gradients, which are group norm's sums over each channel. `rows` holds a
 * Standardiser of the compute type for each row. */
void wki_cuda_layer_norm_affine_gradients(Call &call, const wki_norm_args &args, const void *rows);

#endif
