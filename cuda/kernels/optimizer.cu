/* An optimizer's step in two launches for each dtype, however many tensors there are. The first raises each tensor's
 * step count and works out its terms, and the second goes over the elements. Whether they run at all is read from the
 * device's memory, so the host never waits. */
#include "cuda/kernels/tensor_lists.cuh"

#include "core/backend/double_math.h"
#include "core/backend/step_terms.h"

namespace {

namespace in_float {
#define WKI_COMPUTE WKI_COMPUTE_F32
#include "core/backend/update_formulas.h"
#include "cuda/forget_formulas.h"
#undef WICK_CORE_BACKEND_UPDATE_FORMULAS_H
} // namespace in_float

namespace in_double {
#define WKI_COMPUTE WKI_COMPUTE_F64
#include "core/backend/update_formulas.h"
} // namespace in_double

template <typename T> using Terms = std::conditional_t<sizeof(T) == 8, in_double::wki_terms, in_float::wki_terms>;
template <typename T> using Element = std::conditional_t<sizeof(T) == 8, in_double::wki_element, in_float::wki_element>;

/* No built-in update has more. */
constexpr int STATES = 3, ARRAYS = WKI_STATE + STATES;

/* Of a block. Each thread has a pack of every array in flight, which fills the bus, and so more elements would only
 * leave multiprocessors idle at the end. */
constexpr int CHUNK = 4096;

struct StepJob {
    void *data[ARRAYS];
    int64_t count;
    int64_t *step;
    int layout;
    bool is_packed; /* flat, and aligned in every array */
};

/* How an update uses a job's arrays. */
struct Access {
    int arrays, written_arrays;
    bool reads_parameter;

    DEVICE bool reads(int array) const {
        return array == WKI_PARAMETER ? reads_parameter : array < arrays;
    }
    DEVICE bool writes(int array) const {
        return array != WKI_GRAD && array < written_arrays;
    }
};

Access access_of(wki_update update) {
#define LIST_ACCESS(constant, name, states, writes_state) \
    {WKI_STATE + (states), WKI_STATE + ((writes_state) ? (states) : 0), true},
#define CHECK_STATES(constant, name, states, writes_state) static_assert((states) <= STATES);
    WKI_EACH_UPDATE(CHECK_STATES)
    constexpr Access table[] = {WKI_EACH_UPDATE(LIST_ACCESS)};
    Access access = table[update];
    access.reads_parameter = update != WKI_UPDATE_COPY && update != WKI_UPDATE_MUON_DIRECTION;
    return access;
}

/* What the first launch leaves for the second, for each job. */
template <typename T> struct Plan {
    Terms<T> terms;
    bool runs;
};

template <typename T>
__global__ void __launch_bounds__(BLOCK)
    begin_step(Plan<T> *plans, Jobs<StepJob> jobs, wki_step_args args, FaultFlag fault) {
    double factor = args.clip_factor ? *args.clip_factor : 1;
    for (int64_t j = grid_thread(); j < jobs.count; j += grid_threads()) {
        Plan<T> plan = {};
        plan.runs = wki_step_runs(&args, isnan(factor) || fault.is_raised());
        int64_t *step = jobs.entries[j].job.step;
        wki_step_terms terms =
            wki_step_terms_of(&args, args.clipping == WKI_CLIP_OR_SKIP ? factor : 1, step && plan.runs ? ++*step : 1);
        wki_round_terms(&plan.terms, &terms);
        plans[j] = plan;
    }
}

/* All threads take the same case, so one kernel serves every update. */
template <int N, typename E, typename TermsOfE>
DEVICE void apply(wki_update update, E (&elements)[N], const TermsOfE &terms) {
#define CASE(constant, name, states, writes_state) \
    case WKI_UPDATE_##constant: \
        _Pragma("unroll") for (int i = 0; i < N; i++) { \
            wki_update_##name(&elements[i], &terms); \
        } \
        return;
    switch (update) {
        WKI_EACH_UPDATE(CASE)
    default:
        return;
    }
}

/* N neighbouring elements of each array. */
template <int N, typename T>
DEVICE void update_at(const StepJob &job, const Offsets<ARRAYS> &offsets, wki_update update, Access access,
                      const Terms<T> &terms) {
    using Value = compute_t<T>;
    Pack<T, N> packs[ARRAYS] = {};
#pragma unroll
    for (int a = 0; a < ARRAYS; a++) {
        if (access.reads(a)) {
            packs[a] = load_pack<N>(static_cast<const T *>(job.data[a]) + offsets[a]);
        }
    }
    Element<T> elements[N];
#pragma unroll
    for (int i = 0; i < N; i++) {
        T clipped = convert<T>(convert<Value>(packs[WKI_GRAD].v[i]) * terms.grad_scale);
        elements[i] = {convert<Value>(packs[WKI_PARAMETER].v[i]), convert<Value>(clipped), {}};
#pragma unroll
        for (int k = 0; k < STATES; k++) {
            elements[i].state[k] = convert<Value>(packs[WKI_STATE + k].v[i]);
        }
    }
    apply(update, elements, terms);
#pragma unroll
    for (int i = 0; i < N; i++) {
        packs[WKI_PARAMETER].v[i] = convert<T>(elements[i].parameter);
#pragma unroll
        for (int k = 0; k < STATES; k++) {
            packs[WKI_STATE + k].v[i] = convert<T>(elements[i].state[k]);
        }
    }
#pragma unroll
    for (int a = 0; a < ARRAYS; a++) {
        if (access.writes(a)) {
            store_pack<N>(static_cast<T *>(job.data[a]) + offsets[a], packs[a]);
        }
    }
}

DEVICE Offsets<ARRAYS> flat_offsets(int64_t position) {
    return {{position, position, position, position, position}};
}

template <typename T>
__global__ void __launch_bounds__(BLOCK)
    update_elements(const Plan<T> *plans, Jobs<StepJob> jobs, const Layout<ARRAYS> *layouts, wki_update update,
                    Access access) {
    constexpr int WIDTH = PACK_WIDTH<T>;
    const auto &entry = jobs.find(blockIdx.x);
    const Plan<T> plan = plans[&entry - jobs.entries];
    if (!plan.runs) {
        return;
    }
    const StepJob job = entry.job;
    int64_t first = (blockIdx.x - entry.first_block) * CHUNK;
    int count = static_cast<int>(smaller<int64_t>(CHUNK, job.count - first));
    int packed = job.is_packed ? count / WIDTH * WIDTH : 0;
#pragma unroll 1
    for (int i = threadIdx.x * WIDTH; i < packed; i += BLOCK * WIDTH) {
        update_at<WIDTH, T>(job, flat_offsets(first + i), update, access, plan.terms);
    }
#pragma unroll 1
    for (int i = packed + threadIdx.x; i < count; i += BLOCK) {
        update_at<1, T>(job, job.layout == FLAT ? flat_offsets(first + i) : layouts[job.layout].at(first + i), update,
                        access, plan.terms);
    }
}

/* The jobs of one dtype, ready to launch. */
template <typename T> struct Batch {
    Jobs<StepJob> jobs = {};
    const Layout<ARRAYS> *layouts = nullptr;
    Plan<T> *plans = nullptr;
    int64_t blocks = 0;

    static StepJob prepare(const wki_step_job &given, int array_count, LayoutList<ARRAYS> &layout_list) {
        StepJob job = {{}, numel(&given.arrays[WKI_PARAMETER]), given.step, FLAT, true};
        wki_array arrays[ARRAYS] = {};
        for (int a = 0; a < array_count; a++) {
            arrays[a] = given.arrays[a];
            job.data[a] = arrays[a].data;
            job.is_packed = job.is_packed && is_aligned(arrays[a].data);
        }
        job.layout = layout_list.add(arrays[0], arrays[1], arrays[2], arrays[3], arrays[4]);
        job.is_packed = job.is_packed && job.layout == FLAT;
        return job;
    }

    Batch(Call &call, const wki_step_job *given, size_t count, Access access) {
        size_t taken = 0;
        for (size_t j = 0; j < count; j++) {
            taken += given[j].arrays[WKI_PARAMETER].dtype == dtype_of<T>;
        }
        if (taken == 0) {
            return;
        }
        JobList<StepJob> list(call, taken);
        LayoutList<ARRAYS> layout_list(call);
        for (size_t j = 0; j < count; j++) {
            if (given[j].arrays[WKI_PARAMETER].dtype == dtype_of<T>) {
                StepJob job = prepare(given[j], access.arrays, layout_list);
                list.add(job, divide_up(job.count, CHUNK));
            }
        }
        jobs = list.upload();
        layouts = layout_list.upload();
        plans = call.allocate<Plan<T>>(jobs.count);
        blocks = list.blocks;
    }

    void launch(Call &call, const wki_step_args &args, Access access) const {
        call.launch(begin_step<T>, call.cover(jobs.count), plans, jobs, args, call.fault_flag());
        call.launch(update_elements<T>, {blocks}, plans, jobs, layouts, args.update, access);
    }
};

/* Memory on the jobs' device, or NULL if they have nothing to write. */
void *written_memory(const wki_step_job *jobs, size_t count) {
    for (size_t j = 0; j < count; j++) {
        if (jobs[j].step || numel(&jobs[j].arrays[WKI_PARAMETER]) > 0) {
            return jobs[j].step ? jobs[j].step : jobs[j].arrays[WKI_PARAMETER].data;
        }
    }
    return nullptr;
}

wk_status step(const wki_step_args *args, const wki_step_job *jobs, size_t count) {
    wki_array anchor = {written_memory(jobs, count)};
    if (!anchor.data) {
        return WK_OK;
    }
    Call call(anchor);
    Access access = access_of(args->update);
    Batch<float> floats(call, jobs, count, access);
    Batch<double> doubles(call, jobs, count, access);
    Batch<bfloat16> halves(call, jobs, count, access);
    floats.launch(call, *args, access);
    doubles.launch(call, *args, access);
    halves.launch(call, *args, access);
    return call.status;
}

} // namespace

const wki_optimizer_kernels wki_cuda_optimizer = {.measure = wki_cuda_measure, .step = step};
