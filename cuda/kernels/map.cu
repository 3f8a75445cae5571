/* The element-wise kernel. There is one for each compute type: the formula and the dtypes are switches that all threads
 * take alike, which costs little beside the memory's time, and keeps the plug-in small and quick to build. */
#include "cuda/call.cuh"
#include "cuda/formulas.cuh"

namespace {

constexpr int INPUTS = WKI_MAP_MAX_INPUTS;

#define INPUT_COUNT(NAME, function, inputs) inputs,
constexpr int input_counts[WKI_FORMULA_COUNT] = {WKI_NUMERIC_FORMULAS(INPUT_COUNT) WKI_REAL_FORMULAS(INPUT_COUNT)};

/* A thread takes this many packs of the compute type. Two keep enough float32 loads in flight to fill the bus. */
template <typename Value> constexpr int PACKS = sizeof(Value) == 4 ? 2 : 1;
template <typename Value> constexpr int PER_THREAD = PACKS<Value> * 16 / sizeof(Value);

template <typename Value> struct Input {
    const void *data; /* NULL for a number, or an input that the formula does not take */
    wk_dtype dtype;
    Value number;
};

template <typename Value> struct MapJob {
    void *out;
    wk_dtype out_dtype;
    /* Up to this position, each pack of positions is an aligned pack in memory, or one element, in every array. The
     * first blocks take those, and the rest take an element a thread. */
    int64_t packed;
    Input<Value> in[INPUTS];
    Layout<1 + INPUTS> layout; /* of out, then the inputs */

    HOST_DEVICE int64_t packed_blocks() const {
        return divide_up(packed, BLOCK * PER_THREAD<Value>);
    }
    int64_t blocks() const {
        return packed_blocks() + divide_up(layout.count - packed, BLOCK);
    }
};

/* Leaves the results in x[0]. */
template <int N, typename Value> DEVICE void apply(wki_formula formula, Value (&x)[INPUTS][N], Value p) {
#define CASE(NAME, function, inputs) \
    case WKI_FORMULA_##NAME: \
        _Pragma("unroll") for (int i = 0; i < N; i++) { \
            x[0][i] = formulas<Value>::function(x[0][i], x[1][i], x[2][i], p); \
        } \
        return;
    switch (formula) {
        WKI_NUMERIC_FORMULAS(CASE)
    default:
        if constexpr (is_floating<Value>) {
            switch (formula) {
                WKI_REAL_FORMULAS(CASE)
            default:
                return;
            }
        }
    }
}

/* Where a thread's packs lie. In the last block it may have fewer than the others. */
template <typename Value> struct Packs {
    static constexpr int WIDTH = PACK_WIDTH<Value>;
    Offsets<1 + INPUTS> offsets[PACKS<Value>];
    bool exists[PACKS<Value>];

    /* All loads start before the first conversion has to wait for one. */
    template <typename T> DEVICE void load(Value *values, const void *data, int array) const {
        Pack<T, WIDTH> packs[PACKS<Value>] = {};
#pragma unroll
        for (int k = 0; k < PACKS<Value>; k++) {
            if (exists[k]) {
                packs[k] = load_pack<WIDTH>(static_cast<const T *>(data) + offsets[k][array]);
            }
        }
#pragma unroll
        for (int i = 0; i < PER_THREAD<Value>; i++) {
            values[i] = convert<Value>(packs[i / WIDTH].v[i % WIDTH]);
        }
    }

    DEVICE void repeat(Value *values, const Input<Value> &in, int array) const {
#pragma unroll
        for (int k = 0; k < PACKS<Value>; k++) {
            Value value = in.data && exists[k] ? load_as<Value>(in.data, in.dtype, offsets[k][array]) : in.number;
#pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                values[k * WIDTH + i] = value;
            }
        }
    }

    template <typename T> DEVICE void store(void *data, const Value *values) const {
#pragma unroll
        for (int k = 0; k < PACKS<Value>; k++) {
            if (exists[k]) {
                store_values<WIDTH>(static_cast<T *>(data) + offsets[k][0], values + k * WIDTH);
            }
        }
    }
};

/* Packs come in the compute type, and in the narrow dtypes that mixed precision and masks bring. */
template <typename Value> bool has_packs(wk_dtype dtype) {
    return dtype == dtype_of<Value> || dtype == WK_BF16 || dtype == WK_BOOL;
}

template <typename Value>
DEVICE void map_packs(const MapJob<Value> &job, wki_formula formula, Value parameter, int64_t block) {
    Packs<Value> packs;
#pragma unroll
    for (int k = 0; k < PACKS<Value>; k++) {
        int64_t position = ((block * PACKS<Value> + k) * BLOCK + threadIdx.x) * PACK_WIDTH<Value>;
        packs.exists[k] = position < job.packed;
        packs.offsets[k] = job.layout.at(position);
    }
    if (!packs.exists[0]) {
        return;
    }
    Value x[INPUTS][PER_THREAD<Value>];
#pragma unroll
    for (int a = 0; a < INPUTS; a++) {
        const Input<Value> &in = job.in[a];
        if (job.layout.strides[1 + a][0] == 0) {
            packs.repeat(x[a], in, 1 + a);
        } else if (in.dtype == dtype_of<Value>) {
            packs.template load<Value>(x[a], in.data, 1 + a);
        } else if (in.dtype == WK_BF16) {
            packs.template load<bfloat16>(x[a], in.data, 1 + a);
        } else {
            packs.template load<boolean>(x[a], in.data, 1 + a);
        }
    }
    apply(formula, x, parameter);
    if (job.out_dtype == dtype_of<Value>) {
        packs.template store<Value>(job.out, x[0]);
    } else if (job.out_dtype == WK_BF16) {
        packs.template store<bfloat16>(job.out, x[0]);
    } else {
        packs.template store<boolean>(job.out, x[0]);
    }
}

template <typename Value>
DEVICE void map_element(const MapJob<Value> &job, wki_formula formula, Value parameter, int64_t position) {
    Offsets<1 + INPUTS> offsets = job.layout.at(position);
    Value x[INPUTS][1];
#pragma unroll
    for (int a = 0; a < INPUTS; a++) {
        const Input<Value> &in = job.in[a];
        x[a][0] = in.data ? load_as<Value>(in.data, in.dtype, offsets[1 + a]) : in.number;
    }
    apply(formula, x, parameter);
    store_as(job.out, job.out_dtype, offsets[0], x[0][0]);
}

/* A single job travels with the launch, which spares it an upload. Four blocks to a multiprocessor leave a thread 64
 * registers; with no such target, the compiler spills to fit more. */
template <typename Value>
__global__ void __launch_bounds__(BLOCK, 4)
    map_kernel(wki_formula formula, Value parameter, const __grid_constant__ MapJob<Value> only,
               Jobs<MapJob<Value>> several) {
    const MapJob<Value> *job = &only;
    int64_t block = blockIdx.x;
    if (several.count > 0) {
        const auto &entry = several.find(block);
        job = &entry.job;
        block -= entry.first_block;
    }
    int64_t position = job->packed + (block - job->packed_blocks()) * BLOCK + threadIdx.x;
    if (block < job->packed_blocks()) {
        map_packs(*job, formula, parameter, block);
    } else if (position < job->layout.count) {
        map_element(*job, formula, parameter, position);
    }
}

template <typename Value>
bool is_packed(const Layout<1 + INPUTS> &layout, int array, const void *data, wk_dtype dtype) {
    constexpr int WIDTH = PACK_WIDTH<Value>;
    if (array > 0 && layout.strides[array][0] == 0) {
        return true;
    }
    bool fits =
        layout.strides[array][0] == 1 && has_packs<Value>(dtype) && is_aligned(data, WIDTH * element_size(dtype));
    for (int d = 1; d < layout.rank; d++) {
        fits = fits && layout.strides[array][d] % WIDTH == 0 && layout.dims[0].size % WIDTH == 0;
    }
    return fits;
}

template <typename Value> MapJob<Value> prepare(const wki_map_job &given, int inputs) {
    MapJob<Value> job = {given.out.data, given.out.dtype, 0, {}, {}};
    wki_array arrays[INPUTS] = {};
    for (int a = 0; a < inputs; a++) {
        const wki_array &in = given.in[a];
        if (in.is_number) {
            job.in[a].number = load_as<Value>(in.data, in.dtype, 0);
        } else {
            job.in[a] = {in.data, in.dtype, 0};
            arrays[a] = in;
        }
    }
    job.layout = layout_of(given.out, ALL_DIMS, MEMORY_ORDER, given.out, arrays[0], arrays[1], arrays[2]);
    bool fits = is_packed<Value>(job.layout, 0, job.out, job.out_dtype);
    for (int a = 0; a < inputs; a++) {
        fits = fits && is_packed<Value>(job.layout, 1 + a, job.in[a].data, job.in[a].dtype);
    }
    job.packed = fits ? job.layout.count / PACK_WIDTH<Value> * PACK_WIDTH<Value> : 0;
    return job;
}

wk_dtype compute_dtype_of(wk_dtype dtype) {
    wk_dtype compute = WK_I64;
    dispatch_compute(dtype, [&](auto zero) { compute = dtype_of<decltype(zero)>; });
    return compute;
}

/* The jobs of one compute type, ready to launch. */
template <typename Value> struct Batch {
    MapJob<Value> only = {};
    Jobs<MapJob<Value>> several = {};
    int64_t blocks = 0;

    static bool takes(wki_formula formula, const wki_map_job &job) {
        /* A dtype's own compute type holds each of its values exactly, so a copy through it keeps the bits. */
        bool keeps_bits = formula == WKI_FORMULA_COPY && job.in[0].dtype == job.out.dtype;
        return compute_dtype_of(keeps_bits ? job.out.dtype : job.compute) == dtype_of<Value> && numel(&job.out) > 0;
    }

    Batch(Call &call, wki_formula formula, const wki_map_job *jobs, size_t count) {
        size_t taken = 0;
        const wki_map_job *last = nullptr;
        for (size_t j = 0; j < count; j++) {
            if (takes(formula, jobs[j])) {
                taken++;
                last = &jobs[j];
            }
        }
        if (taken == 1) {
            only = prepare<Value>(*last, input_counts[formula]);
            blocks = only.blocks();
        } else if (taken > 1) {
            JobList<MapJob<Value>> list(call, taken);
            for (size_t j = 0; j < count; j++) {
                if (takes(formula, jobs[j])) {
                    MapJob<Value> job = prepare<Value>(jobs[j], input_counts[formula]);
                    list.add(job, job.blocks());
                }
            }
            several = list.upload();
            blocks = list.blocks;
        }
    }

    void launch(Call &call, wki_formula formula, double parameter) const {
        call.launch(map_kernel<Value>, {blocks}, formula, convert<Value>(parameter), only, several);
    }
};

} // namespace

wk_status wki_cuda_map(wki_formula formula, double parameter, const wki_map_job *jobs, size_t count) {
    for (; count > 0 && numel(&jobs->out) == 0; count--) {
        jobs++;
    }
    if (count == 0) {
        return WK_OK;
    }
    Call call(jobs->out);
    Batch<float> floats(call, formula, jobs, count);
    Batch<double> doubles(call, formula, jobs, count);
    Batch<int64_t> integers(call, formula, jobs, count);
    floats.launch(call, formula, parameter);
    doubles.launch(call, formula, parameter);
    integers.launch(call, formula, parameter);
    return call.status;
}

wk_status wki_cuda_copy(wki_cuda_call *call, const wki_array *out, const wki_array *in) {
    wki_map_job job = {*out, {*in}, compute_dtype_of(in->dtype)};
    return call->status ? call->status : call->status = wki_cuda_map(WKI_FORMULA_COPY, 0, &job, 1);
}
