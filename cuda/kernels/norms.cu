/* The p-norms of any number of arrays in two launches: a block for each chunk of each array, and then a block for each
 * norm. The order of the sums depends on the sizes and strides alone. */
#include "cuda/kernels/tensor_lists.cuh"

#include "core/backend/power_sums.h"
#include "core/backend/step_terms.h"

namespace {

/* Of a block: enough elements to make up for finding its job, and few enough that a small model has several. */
constexpr int CHUNK = 16384;
/* Packs that a thread asks for before it waits for the first. */
constexpr int PACKS_IN_FLIGHT = 4;

struct NormJob {
    const void *data;
    int64_t count;
    wk_dtype dtype;
    int layout;
};

/* One block's elements. */
struct Chunk {
    const NormJob &job;
    const Layout<1> *layout; /* NULL if it is flat */
    int64_t first;
    int count;

    DEVICE int64_t offset(int i) const {
        return layout ? layout->at(first + i)[0] : first + i;
    }
};

struct Merge {
    double p;

    DEVICE wki_power_sum operator()(wki_power_sum a, wki_power_sum b) const {
        return wki_merge_sums(a, b, p);
    }
};

DEVICE double add_term(double sum, double x, int p) {
    return p == 2 ? fma(x, x, sum) : sum + (p == 1 ? fabs(x) : x != 0);
}

/* A thread takes the same elements in the same order whether or not they can be loaded as packs. */
template <typename T> DEVICE double unscaled_sum(const Chunk &chunk, int p) {
    constexpr int WIDTH = PACK_WIDTH<T>;
    constexpr int ROUND = BLOCK * WIDTH;
    const T *data = static_cast<const T *>(chunk.job.data);
    double sum = 0;
    int i = threadIdx.x * WIDTH;
    if (!chunk.layout && is_aligned(data)) {
        for (; i + (PACKS_IN_FLIGHT - 1) * ROUND + WIDTH <= chunk.count; i += PACKS_IN_FLIGHT * ROUND) {
            Pack<T> packs[PACKS_IN_FLIGHT];
#pragma unroll
            for (int k = 0; k < PACKS_IN_FLIGHT; k++) {
                packs[k] = load_pack<WIDTH>(data + chunk.first + i + k * ROUND);
            }
#pragma unroll
            for (int e = 0; e < PACKS_IN_FLIGHT * WIDTH; e++) {
                sum = add_term(sum, convert<double>(packs[e / WIDTH].v[e % WIDTH]), p);
            }
        }
    }
    for (; i < chunk.count; i += ROUND) {
        for (int e = i; e < smaller(i + WIDTH, chunk.count); e++) {
            sum = add_term(sum, convert<double>(data[chunk.offset(e)]), p);
        }
    }
    return sum;
}

DEVICE wki_power_sum scaled_sum(const Chunk &chunk, double p) {
    wki_power_sum total = wki_empty_sum(p);
    for (int i = threadIdx.x; i < chunk.count; i += BLOCK) {
        total = wki_merge_sums(total, {fabs(load_as<double>(chunk.job.data, chunk.job.dtype, chunk.offset(i))), 1}, p);
    }
    return total;
}

/* The usual case, a 2-norm with no float64 in it, has an instance that is spared the registers of all the others. */
template <bool IS_USUAL>
__global__ void __launch_bounds__(BLOCK)
    sum_chunks(wki_power_sum *sums, Jobs<NormJob> jobs, const Layout<1> *layouts, double any_p) {
    double p = IS_USUAL ? 2 : any_p;
    const auto &entry = jobs.find(blockIdx.x);
    const NormJob &job = entry.job;
    int64_t first = (blockIdx.x - entry.first_block) * CHUNK;
    Chunk chunk = {job, job.layout == FLAT ? nullptr : &layouts[job.layout], first,
                   static_cast<int>(smaller<int64_t>(CHUNK, job.count - first))};
    double sum = 0;
    if (wki_sums_unscaled(p)) {
        int whole_p = static_cast<int>(p);
        sum = job.dtype == WK_F32                ? unscaled_sum<float>(chunk, whole_p)
              : IS_USUAL || job.dtype == WK_BF16 ? unscaled_sum<bfloat16>(chunk, whole_p)
                                                 : unscaled_sum<double>(chunk, whole_p);
        sum = block_reduce(sum, Sum());
    }
    wki_power_sum total = wki_unscaled_sum(sum, p);
    if (!IS_USUAL && !(wki_sums_unscaled(p) && wki_is_safe_sum(sum, p, job.dtype))) {
        total = block_reduce(scaled_sum(chunk, p), Merge{p});
    }
    if (threadIdx.x == 0) {
        sums[blockIdx.x] = total;
    }
}

/* All the block's threads must call it. */
DEVICE double norm_of_chunks(const wki_power_sum *sums, int64_t count, double p) {
    wki_power_sum total = wki_empty_sum(p);
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
        total = wki_merge_sums(total, sums[i], p);
    }
    return wki_norm_of(block_reduce(total, Merge{p}), p);
}

__global__ void __launch_bounds__(WARP)
    finish_each(double *norms, const wki_power_sum *sums, Jobs<NormJob> jobs, double p) {
    const auto &entry = jobs.entries[blockIdx.x];
    double norm = norm_of_chunks(sums + entry.first_block, divide_up(entry.job.count, CHUNK), p);
    if (threadIdx.x == 0) {
        norms[blockIdx.x] = norm;
    }
}

__global__ void __launch_bounds__(BLOCK)
    finish_total(Vector norm, const wki_power_sum *sums, int64_t count, wki_measure_args args, FaultFlag fault) {
    double total = norm_of_chunks(sums, count, args.p);
    if (threadIdx.x != 0) {
        return;
    }
    norm.set(0, count > 0 ? total : 0.0);
    double factor = wki_clip_factor(norm.get<double>(0), args.max_norm);
    if (args.clip_factor) {
        *args.clip_factor = factor;
    }
    if (args.skipped && isnan(factor) && !fault.is_raised()) {
        ++*args.skipped;
    }
}

/* The first launch. */
struct ChunkSums {
    Jobs<NormJob> jobs;
    wki_power_sum *sums;
    int64_t count;

    ChunkSums(Call &call, const wki_array *in, size_t in_count, double p) {
        JobList<NormJob> list(call, in_count);
        LayoutList<1> layouts(call);
        bool is_usual = p == 2;
        for (size_t i = 0; i < in_count; i++) {
            list.add({in[i].data, numel(&in[i]), in[i].dtype, layouts.add(in[i])}, divide_up(numel(&in[i]), CHUNK));
            is_usual = is_usual && in[i].dtype != WK_F64;
        }
        jobs = list.upload();
        count = list.blocks;
        sums = call.allocate<wki_power_sum>(count);
        call.launch(is_usual ? sum_chunks<true> : sum_chunks<false>, {count}, sums, jobs, layouts.upload(), p);
    }
};

} // namespace

wk_status wki_cuda_norms(const wki_array *out, const wki_array *in, size_t count, double p) {
    if (count == 0) {
        return WK_OK;
    }
    Call call(*out);
    ChunkSums chunks(call, in, count, p);
    call.launch(finish_each, {chunks.jobs.count, WARP}, static_cast<double *>(out->data), chunks.sums, chunks.jobs, p);
    return call.status;
}

wk_status wki_cuda_measure(const wki_array *norm, const wki_array *in, size_t count, const wki_measure_args *args) {
    Call call(*norm);
    ChunkSums chunks(call, in, count, args->p);
    call.launch(finish_total, {1}, vector_of(*norm), chunks.sums, chunks.count, *args, call.fault_flag());
    return call.status;
}
