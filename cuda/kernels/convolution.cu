/* Convolution as matrix products on cuBLAS, with the groups as a batch.
 *
 * The patches are a matrix with a row for each pixel of y, which holds, group by group and tap by tap, the channels of
 * x that it meets. Then y = patches * weights', the weights' gradient is y' * patches, and x's is y * weights with each
 * element added back to where its patch came from. Only a chunk of the rows exists at a time. */
#include "cuda/kernels/convolution.cuh"

namespace {

/* For each multiprocessor: enough rows for a product to keep it busy, and 66 MiB in all on an H100. A single row that
 * is larger gets its size. */
constexpr int64_t WORKSPACE_BYTES = 512 << 10;
/* cuBLAS uses tensor cores best on rows that start at multiples of 16 bytes, in any dtype. */
constexpr int64_t ROW_ALIGNMENT = 8;

struct Patches {
    Window window;
    Divider groups, group_channels;
    int64_t depth, pitch;        /* the values of a group in a row, and with padding */
    int64_t first = 0, rows = 0; /* the chunk */

    explicit Patches(const wki_convolution_args &args)
        : window(args), groups(divider_of(args.window.groups)), group_channels(divider_of(args.weight.sizes[1])),
          depth(window.tap_count() * group_channels.size), pitch(divide_up(depth, ROW_ALIGNMENT) * ROW_ALIGNMENT) {
    }
    HOST_DEVICE int64_t offset(int64_t row, int64_t group, int64_t tap, int64_t channel) const {
        return (row * groups.size + group) * pitch + tap * group_channels.size + channel;
    }
    Matrices in(const void *workspace, wk_dtype dtype) const {
        return {workspace, dtype, groups.size * pitch, 1, pitch};
    }
    /* A chunk is whole images, unless one alone is too large. */
    int64_t chunk_rows(const Call &call, wk_dtype dtype) const {
        int64_t most =
            larger<int64_t>(1, WORKSPACE_BYTES * call.multiprocessors / element_size(dtype) / groups.size / pitch);
        int64_t unit = most < image_rows() ? 1 : image_rows();
        int64_t units = window.y.pixels / unit;
        return divide_up(units, divide_up(units, most / unit)) * unit;
    }
    int64_t image_rows() const {
        return window.y.height.size * window.y.width.size;
    }
    /* Moves on to the next chunk, if there is one. */
    bool advance(int64_t most_rows) {
        first += rows;
        rows = smaller(most_rows, window.y.pixels - first);
        return rows > 0;
    }
};

/* `packs` is the channels of a group over N. */
template <typename T, int N>
__global__ void __launch_bounds__(BLOCK)
    gather_patches(const __grid_constant__ Patches p, Divider packs, T *workspace) {
    const Window &window = p.window;
#pragma unroll 1
    for (int64_t item = grid_thread(); item < p.rows * p.groups.size * (p.depth / N); item += grid_threads()) {
        int64_t row = item;
        const int64_t channel = packs.peel(row) * N;
        const int64_t s = window.taps[1].peel(row);
        const int64_t r = window.taps[0].peel(row);
        const int64_t group = p.groups.peel(row);
        const Pixel input = window.input_of(window.y.pixel(p.first + row), r, s);
        Pack<T, N> pack = {};
        if (window.x.holds(input)) {
            pack = load_pack<N>(window.x.at<T>(input, group * p.group_channels.size + channel));
        }
        store_pack<N>(workspace + p.offset(row, group, r * window.taps[1].size + s, channel), pack);
    }
}

/* Pixels of x, by number. */
struct Span {
    int64_t begin, end;
};

/* Each element of x in the span sums what the chunk holds for it, so no two threads write one. It adds that to the
 * bias or, if `accumulates`, to itself. `packs` is x's channels over N. */
template <typename T, int N>
__global__ void __launch_bounds__(BLOCK)
    add_patches(const __grid_constant__ Patches p, Divider packs, const compute_t<T> *workspace, Span span, Vector bias,
                bool accumulates) {
    using V = compute_t<T>;
    const Window &window = p.window;
    for (int64_t item = span.begin * packs.size + grid_thread(); item < span.end * packs.size; item += grid_threads()) {
        int64_t number = item;
        const int64_t channel = packs.peel(number) * N;
        const Pixel input = window.x.pixel(number);
        int64_t group = channel;
        const int64_t channel_in_group = p.group_channels.peel(group);
        T *out = window.x.at<T>(input, channel);
        V sums[N];
#pragma unroll
        for (int i = 0; i < N; i++) {
            sums[i] = accumulates ? convert<V>(out[i]) : bias.get<V>(channel + i);
        }
        window.for_each_output(input, [&](int64_t tap, Pixel output) {
            if (int64_t row = window.y.number(output) - p.first; row >= 0 && row < p.rows) {
                Pack<V, N> pack = load_pack<N>(workspace + p.offset(row, group, tap, channel_in_group));
#pragma unroll
                for (int i = 0; i < N; i++) {
                    sums[i] += pack.v[i];
                }
            }
        });
        store_values<N>(out, sums);
    }
}

/* Operands */

Layout<1> pixels_of(const wki_array &array) {
    return layout_of(array, ~(1U << 1), ROW_MAJOR, array);
}

/* Whether x or y is a matrix [pixels, channels] with contiguous rows. */
bool is_matrix(const wki_array &array) {
    Layout<1> pixels = pixels_of(array);
    return (array.strides[1] == 1 || array.sizes[1] == 1) && pixels.rank == 1 &&
           (pixels.count == 1 || pixels.strides[0][0] >= array.sizes[1]);
}

/* Each group's columns of such a matrix, from a row on. */
Matrices rows_of(const wki_array &array, int64_t groups, int64_t first) {
    int64_t pitch = larger(pixels_of(array).strides[0][0], array.sizes[1]);
    return {static_cast<char *>(array.data) + first * pitch * element_size(array.dtype), array.dtype, pitch, 1,
            array.sizes[1] / groups};
}

/* The array itself, or if `is_needed` unset memory of its shape, dense with the channels last. */
struct StandIn : Scratch {
    bool is_used;

    StandIn(Call &call, const wki_array &given, wk_dtype dtype, bool is_needed)
        : Scratch(call, given, dtype, is_needed ? numel(&given) : 0, given.sizes[1] * given.sizes[2] * given.sizes[3],
                  1, given.sizes[1] * given.sizes[3], given.sizes[1]),
          is_used(is_needed) {
        array = is_used ? array : given;
    }
};

/* The weights in the order of the patches. */
struct Weights : Scratch {
    Matrices matrices; /* [a group's output channels, depth] */

    Weights(Call &call, const wki_array &weight, wk_dtype dtype, const Patches &p)
        : Scratch(call, weight, dtype, weight.sizes[0] * p.pitch, p.pitch, 1, weight.sizes[3] * weight.sizes[1],
                  weight.sizes[1]),
          matrices{array.data, dtype, p.pitch, 1, weight.sizes[0] / p.groups.size * p.pitch} {
    }
};

/* Fills x, y or the weight with the bias, or without one with zeros. */
void fill_with_bias(Call &call, const wki_array &out, const wki_array &bias) {
    double zero = 0;
    const bool has_bias = wki_array_present(&bias);
    const int64_t sizes[] = {out.sizes[1], 1, 1};
    const int64_t strides[] = {has_bias ? bias.strides[0] : 0, 0, 0};
    call.copy(out, has_bias ? wki_array{bias.data, sizes, strides, 3, bias.dtype, false}
                            : wki_array{&zero, sizes, strides, 0, WK_F64, true});
}

/* Then x is its own patches. */
bool is_pointwise(const wki_convolution_args &args) {
    bool is = is_matrix(args.x);
    for (int d = 0; d < 2; d++) {
        is = is && args.weight.sizes[2 + d] == 1 && args.window.stride[d] == 1 && args.window.padding[d] == 0 &&
             args.x.sizes[2 + d] == args.y.sizes[2 + d];
    }
    return is;
}

/* The chunks of x's patches. */
struct Gatherer {
    const wki_array &x;
    Patches &patches;
    bool is_direct;
    int64_t chunk_rows;
    void *workspace;

    Gatherer(Call &call, const wki_convolution_args &args, Patches &p)
        : x(args.x), patches(p), is_direct(is_pointwise(args)),
          chunk_rows(is_direct ? p.window.y.pixels : p.chunk_rows(call, x.dtype)),
          workspace(call.allocate<char>(is_direct ? 0 : p.offset(chunk_rows, 0, 0, 0) * element_size(x.dtype))) {
    }
    Matrices gather(Call &call) const {
        if (is_direct) {
            return rows_of(x, patches.groups.size, 0);
        }
        const int64_t channels = patches.group_channels.size;
        const int64_t width = pack_width(x.dtype);
        dispatch_packs(x.dtype, channels % width == 0 && has_channel_packs(x, width), [&](auto zero, auto n) {
            using T = decltype(zero);
            constexpr int N = decltype(n)::value;
            call.launch(gather_patches<T, N>, call.cover(patches.rows * patches.groups.size * (patches.depth / N)),
                        patches, divider_of(channels / N), static_cast<T *>(workspace));
        });
        return patches.in(workspace, x.dtype);
    }
};

/* The three products */

void multiply_forward(Call &call, const wki_convolution_args &args) {
    Patches p(args);
    const int64_t groups = p.groups.size;
    const Gatherer gatherer(call, args, p);
    const Weights weights(call, args.weight, args.weight.dtype, p);
    const StandIn y(call, args.y, args.y.dtype, !is_matrix(args.y));
    const bool has_bias = wki_array_present(&args.bias);
    call.copy(weights.array, args.weight);
    if (has_bias) {
        fill_with_bias(call, y.array, args.bias);
    }
    while (!call.status && p.advance(gatherer.chunk_rows)) {
        call.gemm(groups, p.rows, args.y.sizes[1] / groups, p.depth, rows_of(y.array, groups, p.first),
                  gatherer.gather(call), transposed(weights.matrices), 1, has_bias);
    }
    if (y.is_used) {
        call.copy(args.y, y.array);
    }
}

void multiply_backward_weight(Call &call, const wki_convolution_args &args) {
    Patches p(args);
    const int64_t groups = p.groups.size;
    const Gatherer gatherer(call, args, p);
    const Weights sums(call, args.weight, sum_dtype_of(args.weight.dtype), p);
    const StandIn y(call, args.y, args.y.dtype, !is_matrix(args.y));
    if (y.is_used) {
        call.copy(y.array, args.y);
    }
    while (!call.status && p.advance(gatherer.chunk_rows)) {
        call.gemm(groups, args.y.sizes[1] / groups, p.depth, p.rows, sums.matrices,
                  transposed(rows_of(y.array, groups, p.first)), gatherer.gather(call), 1, p.first > 0);
    }
    call.copy(args.weight, sums.array);
}

/* The pixels of x that a chunk can reach: from where its first tap falls to where its last one does. Only a chunk
 * within one row of y can leave out columns. */
Span reach_of(const Patches &p) {
    const Window &w = p.window;
    const int64_t ends[2] = {p.first, p.first + p.rows - 1};
    const bool is_one_row = ends[0] / w.y.width.size == ends[1] / w.y.width.size;
    int64_t numbers[2];
    for (int far = 0; far < 2; far++) {
        Pixel output = {ends[far] / p.image_rows(), ends[far] % p.image_rows() / w.y.width.size,
                        ends[far] % w.y.width.size};
        Pixel input = w.input_of(output, far * (w.taps[0].size - 1), far * (w.taps[1].size - 1));
        int64_t row = larger<int64_t>(0, smaller(input.row, w.x.height.size - 1));
        int64_t column =
            is_one_row ? larger<int64_t>(0, smaller(input.column, w.x.width.size - 1)) : far * (w.x.width.size - 1);
        numbers[far] = (input.image * w.x.height.size + row) * w.x.width.size + column;
    }
    return {numbers[0], numbers[1] + 1};
}

void launch_add_patches(Call &call, const Patches &p, const wki_array &x, const void *workspace, const wki_array &bias,
                        bool accumulates) {
    const int64_t image_pixels = x.sizes[2] * x.sizes[3];
    const Span span =
        accumulates ? reach_of(p)
                    : Span{p.first / p.image_rows() * image_pixels, (p.first + p.rows) / p.image_rows() * image_pixels};
    const int64_t width = pack_width(sum_dtype_of(x.dtype));
    dispatch_packs(x.dtype, p.group_channels.size % width == 0 && has_channel_packs(x, width), [&](auto zero, auto n) {
        using V = compute_t<decltype(zero)>;
        constexpr int N = smaller(decltype(n)::value, PACK_WIDTH<V>);
        call.launch(add_patches<decltype(zero), N>, call.cover((span.end - span.begin) * (x.sizes[1] / N)), p,
                    divider_of(x.sizes[1] / N), static_cast<const V *>(workspace), span, vector_of(bias), accumulates);
    });
}

void multiply_backward_input(Call &call, const wki_convolution_args &args) {
    Patches p(args);
    const int64_t groups = p.groups.size;
    const wk_dtype sum_dtype = sum_dtype_of(args.x.dtype);
    const bool is_direct = is_pointwise(args);
    const int64_t chunk_rows = is_direct ? p.window.y.pixels : p.chunk_rows(call, sum_dtype);
    /* Where chunks cut an image, several add to one element, which must not be rounded between them. */
    const bool accumulates = chunk_rows % p.image_rows() != 0;
    const StandIn x(call, args.x, sum_dtype, accumulates && args.x.dtype != sum_dtype);
    const StandIn y(call, args.y, args.y.dtype, !is_matrix(args.y));
    const Weights weights(call, args.weight, args.weight.dtype, p);
    void *workspace = call.allocate<char>(is_direct ? 0 : p.offset(chunk_rows, 0, 0, 0) * element_size(sum_dtype));
    p.window.x = Images(x.array);

    call.copy(weights.array, args.weight);
    if (y.is_used) {
        call.copy(y.array, args.y);
    }
    const bool adds_product_to_bias = is_direct && wki_array_present(&args.bias);
    if (accumulates || adds_product_to_bias) {
        fill_with_bias(call, x.array, args.bias);
    }
    while (!call.status && p.advance(chunk_rows)) {
        call.gemm(groups, p.rows, p.depth, args.y.sizes[1] / groups,
                  is_direct ? rows_of(x.array, groups, 0) : p.in(workspace, sum_dtype),
                  rows_of(y.array, groups, p.first), weights.matrices, 1, adds_product_to_bias);
        if (!is_direct) {
            launch_add_patches(call, p, x.array, workspace, args.bias, accumulates);
        }
    }
    if (x.is_used) {
        call.copy(args.x, x.array);
    }
}

using Method = void(Call &call, const wki_convolution_args &args);

wk_status convolve(const wki_convolution_args &args, const wki_array &result, Method *multiply, Method *depthwise) {
    if (numel(&result) == 0) {
        return WK_OK;
    }
    Call call(result);
    if (numel(&args.x) == 0 || numel(&args.weight) == 0 || numel(&args.y) == 0) {
        fill_with_bias(call, result, args.bias);
    } else {
        (args.window.groups > 1 && args.weight.sizes[1] == 1 ? depthwise : multiply)(call, args);
    }
    return call.status;
}

wk_status forward(const wki_convolution_args *args) {
    return convolve(*args, args->y, multiply_forward, depthwise_forward);
}

wk_status backward_input(const wki_convolution_args *args) {
    return convolve(*args, args->x, multiply_backward_input, depthwise_backward_input);
}

wk_status backward_weight(const wki_convolution_args *args) {
    return convolve(*args, args->weight, multiply_backward_weight, depthwise_backward_weight);
}

} // namespace

const wki_convolution_kernels wki_cuda_convolution = {forward, backward_input, backward_weight};
