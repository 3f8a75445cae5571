/* Copies matrices whose rows start anywhere, to or from ones whose rows are aligned. */
#include "cuda/call.cuh"

namespace {

constexpr int BYTES_IN_FLIGHT = 32; /* for each thread, to fill the bus */

/* A warp takes a run of a row at a time, in single elements, which it reads and writes side by side. */
template <typename T> __global__ void copy_rows(T *out, const T *in, Layout<2> rows, int64_t length, Divider runs) {
    constexpr int N = BYTES_IN_FLIGHT / sizeof(T);
    int64_t row = grid_thread() / WARP;
    int64_t first = runs.peel(row) * WARP * N + threadIdx.x % WARP;
    if (row >= rows.count) {
        return;
    }
    Offsets<2> at = rows.at(row);
    out += at[0] + first;
    in += at[1] + first;
    int count = static_cast<int>(smaller<int64_t>(length - first, WARP * N));
    T values[N];
#pragma unroll
    for (int i = 0; i < N; i++) {
        values[i] = i * WARP < count ? in[i * WARP] : T();
    }
#pragma unroll
    for (int i = 0; i < N; i++) {
        if (i * WARP < count) {
            out[i * WARP] = values[i];
        }
    }
}

template <typename T> void launch_copy(wki_cuda_call *call, const wki_array &out, const wki_array &in, int dim) {
    Layout<2> rows = layout_of(out, ~(1U << dim), MEMORY_ORDER, out, in);
    int64_t runs = divide_up(out.sizes[dim] * sizeof(T), WARP * BYTES_IN_FLIGHT);
    launch_in(call, copy_rows<T>, {divide_up(rows.count * runs, BLOCK / WARP)}, static_cast<T *>(out.data),
              static_cast<const T *>(in.data), rows, out.sizes[dim], divider_of(runs));
}

} // namespace

wk_status wki_cuda_copy_rows(wki_cuda_call *call, const wki_array *out, const wki_array *in, int dim) {
    (out->dtype == WK_BF16 ? launch_copy<uint16_t> : launch_copy<uint32_t>)(call, *out, *in, dim);
    return call->status;
}
