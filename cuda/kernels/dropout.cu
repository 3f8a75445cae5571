/* Dropout in one pass, which draws the mask as it goes. */
#include "cuda/call.cuh"

#include "core/backend/dropout.h"

namespace {

constexpr int WORDS = 4; /* in one of Philox's blocks */

template <typename Value> struct Mask {
    wki_draw draw;
    uint32_t threshold;
    Value scale;

    DEVICE wki_philox_block block(int64_t index) const {
        return wki_philox(draw.seed, draw.offset, index);
    }
    DEVICE Value factor(uint32_t word) const {
        return word >= threshold ? scale : 0;
    }
};

/* A run of elements is whole packs, and whole blocks of words. */
template <typename T> constexpr int RUN = larger(PACK_WIDTH<T>, WORDS);

template <typename T>
__global__ void __launch_bounds__(BLOCK) drop_runs(T *out, const T *in, int64_t runs, Mask<compute_t<T>> mask) {
    constexpr int WIDTH = PACK_WIDTH<T>;
    for (int64_t run = grid_thread(); run < runs; run += grid_threads()) {
        int64_t first = run * RUN<T>;
        compute_t<T> values[RUN<T>];
#pragma unroll
        for (int i = 0; i < RUN<T>; i += WIDTH) {
            load_values<WIDTH>(values + i, in + first + i);
        }
#pragma unroll
        for (int i = 0; i < RUN<T>; i += WORDS) {
            wki_philox_block block = mask.block((first + i) / WORDS);
#pragma unroll
            for (int w = 0; w < WORDS; w++) {
                values[i + w] *= mask.factor(block.word[w]);
            }
        }
#pragma unroll
        for (int i = 0; i < RUN<T>; i += WIDTH) {
            store_values<WIDTH>(out + first + i, values + i);
        }
    }
}

/* At any strides. Threads follow the order in memory, and each draws a whole block for its one word: that costs less
 * than scattered loads would. The layout's third offset is the row-major position. */
template <typename T>
__global__ void __launch_bounds__(BLOCK) drop_elements(T *out, const T *in, const __grid_constant__ Layout<3> layout,
                                                       int64_t first, Mask<compute_t<T>> mask) {
    for (int64_t i = first + grid_thread(); i < layout.count; i += grid_threads()) {
        Offsets<3> at = layout.at(i);
        wki_philox_block block = mask.block(at[2] / WORDS);
        uint32_t word = block.word[0];
#pragma unroll
        for (int w = 1; w < WORDS; w++) {
            word = at[2] % WORDS == w ? block.word[w] : word;
        }
        out[at[0]] = convert<T>(convert<compute_t<T>>(in[at[1]]) * mask.factor(word));
    }
}

wk_status dropout(const wki_array *out, const wki_array *in, wki_draw draw, double p) {
    if (numel(out) == 0) {
        return WK_OK;
    }
    Call call(*out);
    int64_t steps[WK_MAX_RANK];
    for (int d = out->rank - 1; d >= 0; d--) {
        steps[d] = d + 1 < out->rank ? steps[d + 1] * out->sizes[d + 1] : 1;
    }
    wki_array positions = *out;
    positions.strides = steps;
    Layout<3> layout = layout_of(*out, ALL_DIMS, MEMORY_ORDER, *out, *in, positions);
    bool is_packed = layout.is_contiguous(0) && layout.is_contiguous(1) && layout.is_contiguous(2) &&
                     is_aligned(out->data) && is_aligned(in->data);
    dispatch_floating(in->dtype, [&](auto zero) {
        using T = decltype(zero);
        Mask<compute_t<T>> mask = {draw, wki_dropout_threshold(p), static_cast<compute_t<T>>(wki_dropout_scale(p))};
        T *to = static_cast<T *>(out->data);
        const T *from = static_cast<const T *>(in->data);
        int64_t runs = is_packed ? layout.count / RUN<T> : 0;
        call.launch(drop_runs<T>, call.cover(runs), to, from, runs, mask);
        call.launch(drop_elements<T>, call.cover(layout.count - runs * RUN<T>), to, from, layout, runs * RUN<T>, mask);
    });
    return call.status;
}

} // namespace

const wki_dropout_kernels wki_cuda_dropout = {.dropout = dropout};
