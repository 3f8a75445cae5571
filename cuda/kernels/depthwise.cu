/* Depthwise convolution, directly: as matrix products it would be a batch of matrices one column wide.
 *
 * Channel k of y reads channel k / multiplier of x. A thread takes N channels, and more than one only where the
 * multiplier is 1. */
#include "cuda/kernels/convolution.cuh"

namespace {

struct Depthwise {
    Window window;
    int64_t channels; /* of y */
    Divider multiplier;
    bool is_packed;

    explicit Depthwise(const wki_convolution_args &args)
        : window(args), channels(args.y.sizes[1]), multiplier(divider_of(channels / args.window.groups)) {
        const int64_t width = pack_width(args.x.dtype);
        is_packed = multiplier.size == 1 && has_channel_packs(args.x, width) && has_channel_packs(args.y, width);
    }
};

template <int N, typename V, typename T> DEVICE void add_products(V *sums, const T *a, const T *b) {
    V left[N], right[N];
    load_values<N>(left, a);
    load_values<N>(right, b);
#pragma unroll
    for (int i = 0; i < N; i++) {
        sums[i] = fma(left[i], right[i], sums[i]);
    }
}

/* Fills y from x, or x from y. The weights are [taps, channels], and `packs` is the result's channels over N. */
template <typename T, int N, bool FORWARD>
__global__ void __launch_bounds__(BLOCK, 3)
    slide(const __grid_constant__ Depthwise d, Divider packs, const T *weights, Vector bias) {
    using V = compute_t<T>;
    const Window &window = d.window;
    const Images &result = FORWARD ? window.y : window.x;
    for (int64_t item = grid_thread(); item < result.pixels * packs.size; item += grid_threads()) {
        int64_t number = item;
        const int64_t channel = packs.peel(number) * N;
        const Pixel pixel = result.pixel(number);
        V sums[N];
#pragma unroll
        for (int i = 0; i < N; i++) {
            sums[i] = bias.get<V>(channel + i);
        }
        if constexpr (FORWARD) {
            const int64_t source = d.multiplier.quotient(channel);
            const T *weight = weights + channel;
#pragma unroll 1
            for (int64_t r = 0; r < window.taps[0].size; r++) {
#pragma unroll 1
                for (int64_t s = 0; s < window.taps[1].size; s++, weight += d.channels) {
                    if (Pixel input = window.input_of(pixel, r, s); window.x.holds(input)) {
                        add_products<N>(sums, window.x.at<T>(input, source), weight);
                    }
                }
            }
        } else {
            window.for_each_output(pixel, [&](int64_t tap, Pixel output) {
#pragma unroll 1
                for (int64_t k = channel * d.multiplier.size; k < (channel + 1) * d.multiplier.size; k++) {
                    add_products<N>(sums, window.y.at<T>(output, k), weights + tap * d.channels + k);
                }
            });
        }
        store_values<N>(result.at<T>(pixel, channel), sums);
    }
}

Scratch by_tap(Call &call, const wki_array &weight, wk_dtype dtype) {
    return {call, weight, dtype, numel(&weight), 1, 0, weight.sizes[3] * weight.sizes[0], weight.sizes[0]};
}

template <bool FORWARD> void launch_slide(Call &call, const wki_convolution_args &args) {
    const Depthwise d(args);
    const wki_array &result = FORWARD ? args.y : args.x;
    const Scratch weights = by_tap(call, args.weight, args.weight.dtype);
    call.copy(weights.array, args.weight);
    dispatch_packs(result.dtype, d.is_packed, [&](auto zero, auto n) {
        using T = decltype(zero);
        constexpr int N = decltype(n)::value;
        call.launch(slide<T, N, FORWARD>, call.cover(numel(&result) / N), d, divider_of(result.sizes[1] / N),
                    static_cast<const T *>(weights.array.data), vector_of(args.bias));
    });
}

/* partials is [bands, taps, channels]. Blocks along y share out the taps. */
template <typename T, int N>
__global__ void __launch_bounds__(BLOCK, 3)
    sum_taps(const __grid_constant__ Depthwise d, ChannelGrid grid, compute_t<T> *partials) {
    using V = compute_t<T>;
    const Window &window = d.window;
    const int64_t channel = grid.column() * N;
    const int64_t source = d.multiplier.quotient(channel);
    const int64_t end = channel < d.channels ? window.y.pixels : 0;
    for (int64_t tap = blockIdx.y; tap < window.tap_count(); tap += gridDim.y) {
        int64_t r = tap;
        const int64_t s = window.taps[1].peel(r);
        V sums[N] = {};
        for (int64_t number = grid.first_position(); number < end; number += grid.position_step()) {
            const Pixel output = window.y.pixel(number);
            if (Pixel input = window.input_of(output, r, s); window.x.holds(input)) {
                add_products<N>(sums, window.x.at<T>(input, source), window.y.at<T>(output, channel));
            }
        }
#pragma unroll
        for (int i = 0; i < N; i++) {
            V sum = grid.sum_of_column(sums[i]);
            if (static_cast<int>(threadIdx.x) < grid.lanes && channel < d.channels) {
                partials[(grid.band() * window.tap_count() + tap) * d.channels + channel + i] = sum;
            }
        }
    }
}

/* sums[i] = the sum of column i of partials [bands, count]. The grid has one band. */
template <typename V>
__global__ void __launch_bounds__(BLOCK)
    add_bands(ChannelGrid grid, const V *partials, int bands, int64_t count, V *sums) {
    const int64_t i = grid.column();
    V sum = 0;
    for (int64_t band = grid.first_position(); band < bands && i < count; band += grid.position_step()) {
        sum += partials[band * count + i];
    }
    sum = grid.sum_of_column(sum);
    if (static_cast<int>(threadIdx.x) < grid.lanes && i < count) {
        sums[i] = sum;
    }
}

} // namespace

void depthwise_forward(Call &call, const wki_convolution_args &args) {
    launch_slide<true>(call, args);
}

void depthwise_backward_input(Call &call, const wki_convolution_args &args) {
    launch_slide<false>(call, args);
}

void depthwise_backward_weight(Call &call, const wki_convolution_args &args) {
    const Depthwise d(args);
    const int64_t count = numel(&args.weight);
    const Scratch sums = by_tap(call, args.weight, sum_dtype_of(args.weight.dtype));
    dispatch_packs(args.x.dtype, d.is_packed, [&](auto zero, auto n) {
        using T = decltype(zero);
        using V = compute_t<T>;
        constexpr int N = decltype(n)::value;
        const ChannelGrid grid = channel_grid(d.channels / N, d.window.y.pixels, args.y.strides[1] == 1);
        V *partials = call.allocate<V>(grid.bands * count);
        call.launch(sum_taps<T, N>, {grid.blocks(), BLOCK, 0, smaller(d.window.tap_count(), MAX_BLOCKS_YZ)}, d, grid,
                    partials);
        const ChannelGrid columns = channel_grid(count, 1, true);
        call.launch(add_bands<V>, {columns.blocks()}, columns, partials, grid.bands, count,
                    static_cast<V *>(sums.array.data));
    });
    call.copy(args.weight, sums.array);
}
