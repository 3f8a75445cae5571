/* Sums and extremes over any dimensions. The elements of one result form a line. Where a line's elements are neighbours
 * in memory, a warp or a block goes along it. Where the lines are, neighbouring threads each go down their own.
 *
 * A few long lines are cut into parts, which a second launch combines. All of this depends on the sizes and strides
 * alone, and so does the order of the sums. */
#include "cuda/call.cuh"

namespace {

constexpr int64_t ENOUGH_BLOCKS = 1024; /* for the largest devices */
constexpr int64_t MIN_PER_THREAD = 32;  /* elements of a line, to be worth another part or more threads */
constexpr int64_t SHORT_LINE = 16;      /* most of a warp would be idle along one that is shorter */

struct Reduction {
    const void *in;
    void *out;
    wk_dtype in_dtype, out_dtype;
    wki_reduce_kind kind;
    double divisor;
    Layout<2> results; /* of in and out */
    Layout<1> line;
    int64_t part_length, parts;
    bool is_packed; /* each group of GROUP neighbours that a thread takes is aligned, and of a floating-point dtype */
};

/* The elements that a thread loads at once: 16 bytes, or 8 of bfloat16. */
template <typename Value> constexpr int GROUP = PACK_WIDTH<Value>;

template <typename Value> DEVICE void load_group(Value *values, const Reduction &r, int64_t offset) {
    if (sizeof(Value) == 4 && r.in_dtype == WK_BF16) {
        load_values<GROUP<Value>>(values, static_cast<const bfloat16 *>(r.in) + offset);
    } else {
        load_values<GROUP<Value>>(values, static_cast<const Value *>(r.in) + offset);
    }
}

/* A running result is one of these two. */
template <typename V> struct Total {
    using Value = V;
    std::conditional_t<is_floating<V>, double, uint64_t> sum;

    static DEVICE Total none() {
        return {0};
    }
    static DEVICE Total of(Value x, int64_t) {
        return {static_cast<decltype(sum)>(x)};
    }
    DEVICE Total with(Total other, wki_reduce_kind) const {
        return {sum + other.sum};
    }
    DEVICE void store(const Reduction &r, int64_t offset) const {
        if constexpr (is_floating<V>) {
            store_as(r.out, r.out_dtype, offset, sum / r.divisor);
        } else {
            store_as(r.out, r.out_dtype, offset, static_cast<int64_t>(sum));
        }
    }
};

template <typename V> struct Extreme {
    using Value = V;
    int64_t position; /* negative while there is no value */
    Value value;

    static DEVICE Extreme none() {
        return {-1, 0};
    }
    static DEVICE Extreme of(Value x, int64_t at) {
        return {at, x};
    }
    /* A NaN beats any number. */
    DEVICE bool beats(Extreme other, wki_reduce_kind kind) const {
        bool wants_largest = kind == WKI_REDUCE_MAX || kind == WKI_REDUCE_ARGMAX;
        return other.value == other.value && !(wants_largest ? value <= other.value : value >= other.value);
    }
    DEVICE Extreme with(Extreme other, wki_reduce_kind kind) const {
        bool gives_way = other.beats(*this, kind) || (!beats(other, kind) && other.position < position);
        return position < 0 || (other.position >= 0 && gives_way) ? other : *this;
    }
    DEVICE void store(const Reduction &r, int64_t offset) const {
        if (r.kind == WKI_REDUCE_ARGMIN || r.kind == WKI_REDUCE_ARGMAX) {
            store_as(r.out, r.out_dtype, offset, position);
        } else {
            store_as(r.out, r.out_dtype, offset, value);
        }
    }
};

struct Combine {
    wki_reduce_kind kind;

    template <typename Running> DEVICE Running operator()(Running a, Running b) const {
        return a.with(b, kind);
    }
};

template <typename Running>
DEVICE void deliver(const Reduction &r, Running *partials, int64_t result, int64_t part, Running running) {
    if (r.parts > 1) {
        partials[result * r.parts + part] = running;
    } else {
        running.store(r, r.results.at(result)[1]);
    }
}

/* The threads along x, a warp or the whole block, share part blockIdx.y of a line. Each takes the same elements in the
 * same order whether or not they can be loaded as packs. */
template <typename Running>
__global__ void __launch_bounds__(BLOCK, 4) along_lines(const __grid_constant__ Reduction r, Running *partials) {
    using Value = typename Running::Value;
    constexpr int N = GROUP<Value>;
    int64_t result = static_cast<int64_t>(blockIdx.x) * blockDim.y + threadIdx.y;
    if (result >= r.results.count) {
        return; /* only whole warps leave, and only where they do not share a line */
    }
    int64_t start = r.results.at(result)[0];
    int64_t end = smaller((blockIdx.y + 1) * r.part_length, r.line.count);
    int64_t i = blockIdx.y * r.part_length + threadIdx.x * N;
    Running running = Running::none();
    if (r.is_packed) {
        bool is_run = r.line.rank == 1;
#pragma unroll 4
        for (; i + N <= end; i += blockDim.x * N) {
            Value values[N];
            load_group(values, r, start + (is_run ? i : r.line.at(i)[0]));
#pragma unroll
            for (int k = 0; k < N; k++) {
                running = running.with(Running::of(values[k], i + k), r.kind);
            }
        }
    }
#pragma unroll 1
    for (; i < end; i += blockDim.x * N) {
        for (int64_t e = i; e < smaller(i + N, end); e++) {
            running = running.with(Running::of(load_as<Value>(r.in, r.in_dtype, start + r.line.at(e)[0]), e), r.kind);
        }
    }
    running = blockDim.y == 1 ? block_reduce(running, Combine{r.kind}) : warp_reduce(running, Combine{r.kind});
    if (threadIdx.x == 0) {
        deliver(r, partials, result, blockIdx.y, running);
    }
}

/* Each thread along x has N neighbouring lines, and the threads along y take turns down part blockIdx.y of them. */
template <typename Running, int N>
__global__ void __launch_bounds__(BLOCK, 4) across_lines(const __grid_constant__ Reduction r, Running *partials) {
    using Value = typename Running::Value;
    __shared__ Running shared[N][BLOCK];
    int64_t first = grid_thread() * N;
    bool has_lines = first < r.results.count;
    int64_t start = has_lines ? r.results.at(first)[0] : 0;
    int64_t end = has_lines ? smaller((blockIdx.y + 1) * r.part_length, r.line.count) : 0;
    bool is_run = r.line.rank == 1;
    Running running[N];
#pragma unroll
    for (int k = 0; k < N; k++) {
        running[k] = Running::none();
    }
#pragma unroll(N > 1 ? 4 : 2)
    for (int64_t i = blockIdx.y * r.part_length + threadIdx.y; i < end; i += blockDim.y) {
        int64_t offset = start + (is_run ? i * r.line.strides[0][0] : r.line.at(i)[0]);
        Value values[N];
        if constexpr (N == 1) {
            values[0] = load_as<Value>(r.in, r.in_dtype, offset);
        } else {
            load_group(values, r, offset);
        }
#pragma unroll
        for (int k = 0; k < N; k++) {
            running[k] = running[k].with(Running::of(values[k], i), r.kind);
        }
    }
#pragma unroll
    for (int k = 0; k < N; k++) {
        shared[k][block_thread()] = running[k];
    }
    __syncthreads();
    for (int k = threadIdx.y; k < N && has_lines; k += blockDim.y) {
        Running total = Running::none();
        for (unsigned turn = 0; turn < blockDim.y; turn++) {
            total = total.with(shared[k][turn * blockDim.x + threadIdx.x], r.kind);
        }
        deliver(r, partials, first + k, blockIdx.y, total);
    }
}

/* A warp for each result. */
template <typename Running>
__global__ void __launch_bounds__(BLOCK) combine_parts(const __grid_constant__ Reduction r, const Running *partials) {
    int64_t result = grid_thread() / WARP;
    if (result >= r.results.count) {
        return;
    }
    Running running = Running::none();
    for (int64_t part = lane(); part < r.parts; part += WARP) {
        running = running.with(partials[result * r.parts + part], r.kind);
    }
    running = warp_reduce(running, Combine{r.kind});
    if (lane() == 0) {
        running.store(r, r.results.at(result)[1]);
    }
}

/* Whether the input's offsets along the layout, apart from `skipped` dimensions, keep groups of that size aligned. */
template <int N> bool keeps_groups(const Layout<N> &layout, int skipped, int group) {
    bool keeps = true;
    for (int d = skipped; d < layout.rank; d++) {
        keeps = keeps && layout.strides[0][d] % group == 0;
    }
    return keeps;
}

/* Whether the groups that lie along `inner` can be loaded as packs, wherever along `outer` they are. */
template <typename Value, int I, int O>
bool can_pack(const Reduction &r, const Layout<I> &inner, const Layout<O> &outer) {
    constexpr int N = GROUP<Value>;
    return is_floating<Value> && is_aligned(r.in, N * element_size(r.in_dtype)) && inner.strides[0][0] == 1 &&
           (inner.rank == 1 || inner.dims[0].size % N == 0) && keeps_groups(inner, 1, N) && keeps_groups(outer, 0, N);
}

/* Cuts the lines into as many parts as it takes to have enough blocks, if that leaves each thread enough to do. */
void cut_lines(Reduction &r, int64_t blocks, int64_t threads_per_line, int64_t multiple) {
    int64_t parts = smaller(ENOUGH_BLOCKS / blocks, r.line.count / (threads_per_line * MIN_PER_THREAD));
    r.part_length =
        divide_up(divide_up(larger<int64_t>(r.line.count, 1), larger<int64_t>(parts, 1)), multiple) * multiple;
    r.parts = larger<int64_t>(divide_up(r.line.count, r.part_length), 1);
}

bool goes_across(const Reduction &r) {
    /* A stride of 0 counts as the longest. */
    bool lines_are_neighbours =
        static_cast<uint64_t>(r.results.strides[0][0]) - 1 < static_cast<uint64_t>(r.line.strides[0][0]) - 1;
    return r.line.count < SHORT_LINE || (lines_are_neighbours && r.results.count >= SHORT_LINE);
}

template <typename Running> void reduce(Call &call, Reduction r) {
    using Value = typename Running::Value;
    constexpr int N = GROUP<Value>;
    void (*kernel)(Reduction, Running *) = along_lines<Running>;
    Grid grid = {};
    if (goes_across(r)) {
        int turns = r.line.count < SHORT_LINE ? 1 : BLOCK / WARP;
        int width = BLOCK / turns;
        r.is_packed = r.results.count % N == 0 && can_pack<Value>(r, r.results, r.line);
        kernel = r.is_packed ? across_lines < Running, is_floating<Value> ? N : 1 > : across_lines<Running, 1>;
        grid = {divide_up(r.results.count, width * (r.is_packed ? N : 1)), dim3(width, turns)};
        cut_lines(r, divide_up(r.results.count, width * N), turns, turns);
    } else {
        int width = r.line.count < WARP * MIN_PER_THREAD * 2 ? WARP : BLOCK;
        r.is_packed = can_pack<Value>(r, r.line, r.results);
        grid = {divide_up(r.results.count, BLOCK / width), dim3(width, BLOCK / width)};
        cut_lines(r, grid.blocks, width, width * N);
    }
    grid.blocks_y = r.parts;
    Running *partials = r.parts > 1 ? call.allocate<Running>(r.results.count * r.parts) : nullptr;
    call.launch(kernel, grid, r, partials);
    if (r.parts > 1) {
        call.launch(combine_parts<Running>, {divide_up(r.results.count, BLOCK / WARP)}, r, partials);
    }
}

} // namespace

wk_status wki_cuda_reduce(wki_reduce_kind kind, const wki_array *out, const wki_array *in, unsigned dims,
                          double divisor) {
    if (numel(out) == 0) {
        return WK_OK;
    }
    Call call(*out);
    Order order = kind == WKI_REDUCE_ARGMIN || kind == WKI_REDUCE_ARGMAX ? ROW_MAJOR : MEMORY_ORDER;
    Reduction r = {in->data,
                   out->data,
                   in->dtype,
                   out->dtype,
                   kind,
                   divisor,
                   layout_of(*in, ~dims, MEMORY_ORDER, *in, *out),
                   layout_of(*in, dims, order, *in)};
    dispatch_compute(in->dtype, [&](auto zero) {
        using Value = decltype(zero);
        (kind == WKI_REDUCE_SUM ? reduce<Total<Value>> : reduce<Extreme<Value>>)(call, r);
    });
    return call.status;
}
