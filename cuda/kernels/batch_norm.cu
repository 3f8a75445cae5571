/* Batch norm: a pass that sums for each channel, and a pass that maps.
 *
 * A thread moves N values at a time. They are N channels where those are neighbours in memory, and N positions of one
 * channel where a plane is contiguous. Any other layout goes a value at a time. The passes compute in float32 for the
 * narrow dtypes, and float64 serves only to join the threads' sums and to work out each channel's terms. */
#include "core/backend/batch_norm.h"

#include "cuda/kernels/channel_grid.cuh"

namespace {

enum { X, GRAD, OUT, ARRAYS };
constexpr int CHANNEL_DIM = 1;

struct Pass {
    void *data[ARRAYS]; /* the gradient and the result may be NULL */
    Layout<ARRAYS> positions;
    int64_t channel_strides[ARRAYS];
    int64_t channels;
    int pack_channels, pack_positions; /* one of them is 1 */
    ChannelGrid grid;

    bool is_packed() const {
        return pack_channels * pack_positions > 1;
    }
    DEVICE int64_t channel() const {
        return grid.column() * pack_channels;
    }
    /* Calls body(x's values, the gradient's or zeros, the offset in the result) for each of the thread's packs. */
    template <typename T, int N, typename Body> DEVICE void for_each_pack(Body body) const {
        const int64_t c = channel();
        const int64_t end = c < channels ? positions.count : 0;
        const int64_t step = grid.position_step() * pack_positions;
        for (int64_t p = grid.first_position() * pack_positions; p < end; p += step) {
            Offsets<ARRAYS> at = positions.at(p);
#pragma unroll
            for (int a = 0; a < ARRAYS; a++) {
                at.v[a] += c * channel_strides[a];
            }
            compute_t<T> values[N], grads[N] = {};
            load_values<N>(values, static_cast<const T *>(data[X]) + at[X]);
            if (data[GRAD]) {
                load_values<N>(grads, static_cast<const T *>(data[GRAD]) + at[GRAD]);
            }
            body(values, grads, at[OUT]);
        }
    }
};

/* Whether every array can be moved in packs of `width` channels, or of that many positions. */
bool fits_packs(const Pass &pass, int width, bool of_channels) {
    bool fits = (of_channels ? pass.channels : pass.positions.dims[0].size) % width == 0;
    for (int a = 0; a < ARRAYS; a++) {
        const int64_t *strides = pass.positions.strides[a];
        bool this_fits = is_aligned(pass.data[a]) && (of_channels ? pass.channel_strides[a] : strides[0]) == 1 &&
                         (of_channels ? strides[0] : pass.channel_strides[a]) % width == 0;
        for (int d = 1; d < pass.positions.rank; d++) {
            this_fits = this_fits && strides[d] % width == 0;
        }
        fits = fits && (this_fits || !pass.data[a]);
    }
    return fits;
}

Pass pass_over(const wki_array &x, const wki_array &grad, const wki_array &out) {
    Pass pass = {};
    pass.positions = layout_of(x, ~(1U << CHANNEL_DIM), MEMORY_ORDER, x, grad, out);
    pass.channels = x.sizes[CHANNEL_DIM];
    const wki_array *arrays[ARRAYS] = {&x, &grad, &out};
    for (int a = 0; a < ARRAYS; a++) {
        pass.data[a] = wki_array_present(arrays[a]) ? arrays[a]->data : nullptr;
        pass.channel_strides[a] = pass.data[a] && pass.channels > 1 ? arrays[a]->strides[CHANNEL_DIM] : 0;
    }
    const int width = pack_width(x.dtype);
    pass.pack_channels = fits_packs(pass, width, true) ? width : 1;
    pass.pack_positions = pass.pack_channels == 1 && fits_packs(pass, width, false) ? width : 1;
    /* Channels a few values apart share their sectors of memory too. */
    bool by_channel = pass.pack_channels > 1 || (pass.pack_positions == 1 && pass.channel_strides[X] < width);
    pass.grid =
        channel_grid(pass.channels / pass.pack_channels, pass.positions.count / pass.pack_positions, by_channel);
    return pass;
}

/* Sums */

/* With d = x - center: of grad, and of grad * d. Without a gradient, d stands in for it. */
struct Sums {
    double factors, products;

    DEVICE Sums operator+(Sums other) const {
        return {factors + other.factors, products + other.products};
    }
};

/* Where it is only a guess at the mean, an infinity must not turn that into NaN. */
DEVICE double center_of(Vector centers, int64_t channel, bool is_guess) {
    double center = centers.get<double>(channel);
    return is_guess && !isfinite(center) ? 0 : center;
}

/* partials is [channels, bands]. A thread measures from the first value that it meets, which no mean, however large,
 * lies far from, and moves its sums to the channel's center at the end. */
template <typename T, int N>
__global__ void __launch_bounds__(BLOCK, 3)
    sum_channels(const __grid_constant__ Pass pass, Vector centers, Sums *partials) {
    using V = compute_t<T>;
    const bool has_grad = pass.data[GRAD] != nullptr;
    V origins[N] = {}, factors[N] = {}, products[N] = {};
    int64_t count = 0;
    pass.for_each_pack<T, N>([&](const V *values, const V *grads, int64_t) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            origins[i] = count == 0 && isfinite(values[i]) ? values[i] : origins[i];
            V deviation = values[i] - origins[i];
            V factor = has_grad ? grads[i] : deviation;
            factors[i] += factor;
            products[i] = fma(factor, deviation, products[i]);
        }
        count++;
    });

    Sums sums = {0, 0};
#pragma unroll
    for (int i = 0; i < N; i++) {
        int64_t channel = pass.channel() + (pass.pack_channels > 1 ? i : 0);
        if (count > 0) {
            double shift = origins[i] - center_of(centers, channel, !has_grad);
            double moved = has_grad ? factors[i] : factors[i] + count * shift;
            sums = sums + Sums{moved, products[i] + shift * (has_grad ? moved : moved + factors[i])};
        }
        if (pass.pack_channels > 1 || i == N - 1) {
            sums = pass.grid.sum_of_column(sums);
            if (static_cast<int>(threadIdx.x) < pass.grid.lanes && channel < pass.channels) {
                partials[channel * pass.grid.bands + pass.grid.band()] = sums;
            }
            sums = {0, 0};
        }
    }
}

struct Partials {
    Sums *sums;
    int64_t channels;
    int bands;

    /* The kernels that finish the sums have a warp for each channel. */
    Grid grid() const {
        return {divide_up(channels, BLOCK / WARP)};
    }
    /* Returns true in the one lane that is to use the channel's total. */
    DEVICE bool add_up(int64_t &channel, Sums &total) const {
        channel = grid_thread() / WARP;
        total = {0, 0};
        for (int band = lane(); band < bands && channel < channels; band += WARP) {
            total = total + sums[channel * bands + band];
        }
        total = warp_reduce(total, Sum());
        return lane() == 0 && channel < channels;
    }
};

Partials allocate_partials(Call &call, const Pass &pass) {
    return {call.allocate<Sums>(pass.channels * pass.grid.bands), pass.channels, pass.grid.bands};
}

void launch_sums(Call &call, const Pass &pass, wk_dtype dtype, Vector centers, Partials partials) {
    dispatch_packs(dtype, pass.is_packed(), [&](auto zero, auto n) {
        call.launch(sum_channels<decltype(zero), decltype(n)::value>, {pass.grid.blocks()}, pass, centers,
                    partials.sums);
    });
}

struct Running {
    Vector mean, variance;
    int64_t *batches;
    bool is_cumulative;
    double momentum;
    FaultFlag fault;

    /* Toward the moments of `count` values, once their batch has been counted. */
    DEVICE void move(int64_t c, wki_moments moments, double count) const {
        if (!mean.data || !(count > 0) || fault.is_raised()) {
            return;
        }
        double step = !is_cumulative ? momentum : batches ? 1.0 / *batches : 1;
        mean.set(c, (1 - step) * mean.get<double>(c) + step * moments.mean);
        if (count > 1) {
            variance.set(c, (1 - step) * variance.get<double>(c) + step * (count / (count - 1)) * moments.variance);
        }
    }
};

Running running_of(Call &call, const wki_batch_norm_args *args) {
    if (!wki_array_present(&args->running_mean)) {
        return {};
    }
    return {vector_of(args->running_mean),
            vector_of(args->running_var),
            static_cast<int64_t *>(vector_of(args->batches).data),
            args->cumulative,
            args->momentum,
            call.fault_flag()};
}

__global__ void count_batch(int64_t *batches, FaultFlag fault) {
    *batches += fault.is_raised() ? 0 : 1;
}

__global__ void __launch_bounds__(BLOCK) finish_stats(Partials partials, int64_t count, Vector centers, double eps,
                                                      double *means, double *invstds, Running running) {
    int64_t c;
    Sums total;
    if (!partials.add_up(c, total)) {
        return;
    }
    double share = count > 0 ? 1.0 / count : 0;
    double correction = total.factors * share;
    double spread = total.products * share - correction * correction;
    double variance = spread < 0 ? 0 : spread;
    double mean = center_of(centers, c, true) + correction;
    means[c] = mean;
    invstds[c] = 1 / sqrt(variance + eps);
    running.move(c, {mean, variance}, static_cast<double>(count));
}

/* The center is a channel's first value, which costs a narrower dtype none of its digits. float64 takes a second pass,
 * from the mean itself. */
wk_status stats(const wki_batch_norm_args *args) {
    Call call(args->x);
    const Pass pass = pass_over(args->x, {}, {});
    const int64_t count = numel(&args->x) > 0 ? pass.positions.count : 0;
    const Partials partials = allocate_partials(call, pass);
    Vector centers = {count > 0 ? args->x.data : nullptr, pass.channel_strides[X], args->x.dtype};
    for (int rounds_left = args->x.dtype == WK_F64 ? 1 : 0; rounds_left >= 0; rounds_left--) {
        launch_sums(call, pass, args->x.dtype, centers, partials);
        Running running = {};
        if (rounds_left == 0 && count > 0) {
            running = running_of(call, args);
            call.launch(count_batch, {running.batches ? 1 : 0, 1}, running.batches, running.fault);
        }
        call.launch(finish_stats, partials.grid(), partials, count, centers, args->eps,
                    static_cast<double *>(args->mean.data), static_cast<double *>(args->invstd.data), running);
        centers = vector_of(args->mean);
    }
    return call.status;
}

__global__ void count_merged_batch(wki_shard_stats shards, int64_t *batches, FaultFlag fault) {
    *batches += wki_total_count(&shards) > 0 && !fault.is_raised() ? 1 : 0;
}

__global__ void merge_shards(wki_shard_stats shards, double eps, double *means, double *invstds, Running running) {
    const double total = wki_total_count(&shards);
    for (int64_t c = grid_thread(); c < shards.channels; c += grid_threads()) {
        wki_moments whole = wki_merge_shards(&shards, c, total, eps);
        means[c] = whole.mean;
        invstds[c] = 1 / sqrt(whole.variance + eps);
        running.move(c, whole, total);
    }
}

wk_status merge_stats(const wki_batch_norm_args *args, const wki_shard_stats *shards) {
    Call call(args->mean);
    const Running running = running_of(call, args);
    call.launch(count_merged_batch, {running.batches ? 1 : 0, 1}, *shards, running.batches, running.fault);
    call.launch(merge_shards, call.cover(shards->channels), *shards, args->eps, static_cast<double *>(args->mean.data),
                static_cast<double *>(args->invstd.data), running);
    return call.status;
}

__global__ void __launch_bounds__(BLOCK)
    finish_gradient_sums(Partials partials, Vector invstds, double *sum_dy, double *sum_dy_xmu, double *grad_weight) {
    int64_t c;
    Sums total;
    if (partials.add_up(c, total)) {
        sum_dy[c] = total.factors;
        sum_dy_xmu[c] = total.products;
        grad_weight[c] = total.products * invstds.get<double>(c);
    }
}

wk_status backward_reduce(const wki_batch_norm_args *args) {
    Call call(args->x);
    const Pass pass = pass_over(args->x, args->grad, {});
    const Partials partials = allocate_partials(call, pass);
    launch_sums(call, pass, args->x.dtype, vector_of(args->mean), partials);
    call.launch(finish_gradient_sums, partials.grid(), partials, vector_of(args->invstd),
                static_cast<double *>(args->sum_dy.data), static_cast<double *>(args->sum_dy_xmu.data),
                static_cast<double *>(args->grad_weight.data));
    return call.status;
}

/* Maps */

/* Without a gradient, out = leaky_relu((x - center) * scale + shift).
 * With one,           out = (grad + (x - center) * slope + shift) * scale. */
template <typename V> struct Terms { V center, scale, shift, slope; };

struct Normalisation {
    Vector mean, invstd, weight, bias, sum_dy, sum_dy_xmu, count;
    double own_count, negative_slope;

    /* The center is the mean rounded to V, which x - center cancels exactly. What that left over goes into the shift.
     */
    template <typename V> DEVICE Terms<V> terms_of(int64_t c, bool has_grad) const {
        double center = mean.get<double>(c);
        double inverse = invstd.get<double>(c);
        double scale = inverse * weight.get<double>(c, 1);
        double share = 1 / count.get<double>(0, own_count);
        double slope = has_grad ? -sum_dy_xmu.get<double>(c) * share * inverse * inverse : scale;
        double shift = has_grad ? -sum_dy.get<double>(c) * share : bias.get<double>(c);
        double left_over = center - static_cast<V>(center);
        shift -= fabs(left_over) > 0 ? left_over * slope : 0;
        return {static_cast<V>(center), static_cast<V>(scale), static_cast<V>(shift), static_cast<V>(slope)};
    }
};

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK, 3)
    map_channels(const __grid_constant__ Pass pass, const __grid_constant__ Normalisation normalisation) {
    using V = compute_t<T>;
    const bool has_grad = pass.data[GRAD] != nullptr;
    T *out = static_cast<T *>(pass.data[OUT]);

    static_assert(WARP * N <= BLOCK, "each of a block's channels needs a thread to work out its terms");
    __shared__ Terms<V> of_block[WARP * N];
    const int64_t first_channel = pass.grid.first_column() * pass.pack_channels;
    if (static_cast<int>(threadIdx.x) < pass.grid.lanes * pass.pack_channels) {
        of_block[threadIdx.x] =
            normalisation.terms_of<V>(smaller(first_channel + threadIdx.x, pass.channels - 1), has_grad);
    }
    __syncthreads();
    Terms<V> terms[N];
#pragma unroll
    for (int i = 0; i < N; i++) {
        terms[i] = of_block[pass.channel() - first_channel + (pass.pack_channels > 1 ? i : 0)];
    }

    const V negative_slope = static_cast<V>(normalisation.negative_slope);
    pass.for_each_pack<T, N>([&](V *values, const V *grads, int64_t at) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            V y = fma(values[i] - terms[i].center, terms[i].slope, grads[i] + terms[i].shift);
            values[i] = has_grad ? y * terms[i].scale : y > 0 ? y : y * negative_slope;
        }
        store_values<N>(out + at, values);
    });
}

wk_status map(const wki_batch_norm_args *args, const wki_array &grad) {
    if (numel(&args->x) == 0) {
        return WK_OK;
    }
    Call call(args->x);
    const Pass pass = pass_over(args->x, grad, args->out);
    const Normalisation normalisation = {vector_of(args->mean),   vector_of(args->invstd),
                                         vector_of(args->weight), vector_of(args->bias),
                                         vector_of(args->sum_dy), vector_of(args->sum_dy_xmu),
                                         vector_of(args->count),  static_cast<double>(pass.positions.count),
                                         args->negative_slope};
    dispatch_packs(args->x.dtype, pass.is_packed(), [&](auto zero, auto n) {
        call.launch(map_channels<decltype(zero), decltype(n)::value>, {pass.grid.blocks()}, pass, normalisation);
    });
    return call.status;
}

wk_status elemt(const wki_batch_norm_args *args) {
    return map(args, {});
}

wk_status backward_elemt(const wki_batch_norm_args *args) {
    return map(args, args->grad);
}

__global__ void find_irreversible(Vector weight, Vector bias, int64_t channels, Fault fault) {
    for (int64_t c = grid_thread(); c < channels; c += grid_threads()) {
        if (fabs(weight.get<double>(c, 1)) <= WKI_LEAST_WEIGHT_TO_BIAS * fabs(bias.get<double>(c))) {
            fault.raise(c, c, channels);
        }
    }
}

wk_status check_reversible(const wki_batch_norm_args *args) {
    Call call(args->x);
    const int64_t channels = args->x.sizes[CHANNEL_DIM];
    call.launch(find_irreversible, call.cover(channels), vector_of(args->weight), vector_of(args->bias), channels,
                call.fault(WK_ERROR_AUTOGRAD, WKI_IRREVERSIBLE_CHANNEL));
    return call.status;
}

} // namespace

const wki_batch_norm_kernels wki_cuda_batch_norm = {
    stats, elemt, backward_reduce, backward_elemt, check_reversible, merge_stats};
