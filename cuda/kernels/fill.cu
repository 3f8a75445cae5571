/* Kernels whose every element is a function of its row-major position: ranges and random draws. They compute in float64
 * as the CPU does, so a seed gives the same bits on every device. */
#include "cuda/call.cuh"

#include "core/backend/distributions.h"

namespace {

struct Target {
    void *data;
    wk_dtype dtype;
    Layout<1> layout;

    template <typename Value> DEVICE void set(int64_t position, Value value) const {
        store_as(data, dtype, layout.at(position)[0], value);
    }
};

Target target_of(const wki_array &out) {
    return {out.data, out.dtype, layout_of(out, ALL_DIMS, ROW_MAJOR, out)};
}

__global__ void __launch_bounds__(BLOCK) fill_range(const __grid_constant__ Target out, double start, double step) {
    for (int64_t i = grid_thread(); i < out.layout.count; i += grid_threads()) {
        out.set(i, start + static_cast<double>(i) * step);
    }
}

__global__ void __launch_bounds__(BLOCK)
    fill_integers(const __grid_constant__ Target out, const __grid_constant__ wki_random_args args) {
    for (int64_t i = grid_thread(); i < out.layout.count; i += grid_threads()) {
        out.set(i, wki_draw_integer(&args, i));
    }
}

__global__ void __launch_bounds__(BLOCK)
    fill_reals(const __grid_constant__ Target out, const __grid_constant__ wki_real_draw draw) {
    for (int64_t i = grid_thread(); 2 * i < out.layout.count; i += grid_threads()) {
        wki_philox_block block = wki_philox(draw.args.draw.seed, draw.args.draw.offset, i);
        double pair[2];
        wki_draw_pair(draw.args.kind, &draw, wki_philox_half(block, 0), wki_philox_half(block, 1), pair);
        out.set(2 * i, pair[0]);
        if (2 * i + 1 < out.layout.count) {
            out.set(2 * i + 1, pair[1]);
        }
    }
}

} // namespace

wk_status wki_cuda_arange(const wki_array *out, double start, double step) {
    if (numel(out) == 0) {
        return WK_OK;
    }
    Call call(*out);
    const Target target = target_of(*out);
    call.launch(fill_range, call.cover(numel(out)), target, start, step);
    return call.status;
}

wk_status wki_cuda_random(const wki_array *out, const wki_random_args *args) {
    if (numel(out) == 0) {
        return WK_OK;
    }
    Call call(*out);
    const Target target = target_of(*out);
    if (args->kind == WKI_RANDOM_INTEGER) {
        call.launch(fill_integers, call.cover(numel(out)), target, *args);
    } else {
        call.launch(fill_reals, call.cover(divide_up(numel(out), 2)), target, wki_real_draw_for(args, out->dtype));
    }
    return call.status;
}
