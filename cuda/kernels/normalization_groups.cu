/* Group and instance norm. Either direction takes three launches: sum each channel over bands of points, add up each
 * group's sums, and map x. A thread sums a few values in the compute type; all sums of sums are float64. */
#include "cuda/kernels/normalization.cuh"

namespace {

constexpr int PACKS_IN_WALK = 16; /* enough to hide the float64 work at a walk's end, too few to drift */

/* Blocks are two-dimensional. With channels last, x goes across the channels and y down the points; otherwise x goes
 * along a plane's points and y across planes. */
struct Tiling {
    int64_t samples, channels, points, groups;
    bool by_column;
    Divider group_channels, planes_in_sample, bands, strips;

    DEVICE int64_t group_of(int64_t sample, int64_t channel) const {
        return sample * groups + group_channels.quotient(channel);
    }
    DEVICE int64_t offset_of(int64_t sample, int64_t channel, int64_t point) const {
        return by_column ? (sample * points + point) * channels + channel
                         : (sample * channels + channel) * points + point;
    }
};

Tiling tiling_of(const wki_norm_args &a, bool by_column, int width, Grid *grid) {
    constexpr int FEWEST_PACKS = 4; /* for each thread of a small plane */
    unsigned across = lanes_for(by_column ? a.channels / width : a.points / width / FEWEST_PACKS);
    unsigned down = BLOCK / across;
    int64_t bands = divide_up(a.points, PACKS_IN_WALK * (by_column ? down : across * width));
    int64_t strips = divide_up(a.channels, across * width);
    *grid = {by_column ? a.samples * bands * strips : divide_up(a.samples * a.channels * bands, down),
             dim3(across, down)};
    return {a.samples,
            a.channels,
            a.points,
            a.groups,
            by_column,
            divider_of(a.channels / a.groups),
            divider_of(a.channels),
            divider_of(bands),
            divider_of(strips)};
}

/* The packs that one thread visits, all of the same channels and band. It may have none. */
struct Walk {
    int64_t sample, band, channel, point;
    int64_t first, step;
    int count;
};

template <int N, bool BY_COLUMN> DEVICE Walk walk_of(const Tiling &t) {
    Walk w;
    w.sample = BY_COLUMN ? blockIdx.x : team_number();
    w.channel = BY_COLUMN ? (t.strips.peel(w.sample) * blockDim.x + threadIdx.x) * N : 0;
    w.band = t.bands.peel(w.sample);
    w.channel = BY_COLUMN ? w.channel : t.planes_in_sample.peel(w.sample);
    int points_in_step = BY_COLUMN ? blockDim.y : blockDim.x * N;
    w.point = w.band * PACKS_IN_WALK * points_in_step + (BY_COLUMN ? threadIdx.y : threadIdx.x * N);
    w.first = t.offset_of(w.sample, w.channel, w.point);
    w.step = BY_COLUMN ? points_in_step * t.channels : points_in_step;
    int left = static_cast<int>(smaller<int64_t>(t.points - w.point, PACKS_IN_WALK * points_in_step));
    w.count = w.sample < t.samples && w.channel < t.channels && left > 0 ? (left - 1) / points_in_step + 1 : 0;
    return w;
}

template <typename T> struct Pass {
    Tiling tiling;
    const T *x, *grad;
    T *out;
    Vector weight, bias;
    double *mean, *invstd;
    double eps;
    bool has_mean;                          /* from forward, or from an earlier round */
    const Standardiser<compute_t<T>> *rows; /* for layer norm, whose statistics go by point */
    Sums<double> *partials;                 /* [samples, bands, channels] */
    Sums<compute_t<T>> *means;              /* [samples, groups], as Standardiser::gradient takes them */

    /* What a group's deviations are taken from: its mean, or until that is known its first value. */
    DEVICE double reference(int64_t sample, int64_t channel) const {
        if (has_mean) {
            return mean[tiling.group_of(sample, channel)];
        }
        int64_t first = tiling.group_channels.quotient(channel) * tiling.group_channels.size;
        return convert<double>(x[tiling.offset_of(sample, first, 0)]);
    }
};

/* The walk's sums of deviations from the reference, and of their squares. Any one value may be an outlier, so each
 * element of the pack keeps a running mean (Welford, 1962), and its sums move to the reference in float64. */
template <typename T, int N, int CHANNELS>
DEVICE void sum_forward(const Pass<T> &p, const Walk &w, Sums<double> *results) {
    using V = compute_t<T>;
    V values[N], means[N] = {}, squares[N] = {};
    Deviations<V> from[N];
    load_values<N>(values, p.x + w.first);
#pragma unroll
    for (int i = 0; i < N; i++) {
        from[i] = Deviations<V>::from(values[i]);
    }
#pragma unroll 4
    for (int k = 1; k < w.count; k++) {
        load_values<N>(values, p.x + w.first + k * w.step);
        V share = 1 / static_cast<V>(k + 1);
#pragma unroll
        for (int i = 0; i < N; i++) {
            V deviation = from[i].of(values[i]), step = deviation - means[i];
            means[i] = fma(step, share, means[i]);
            squares[i] = fma(step, deviation - means[i], squares[i]);
        }
    }
#pragma unroll
    for (int i = 0; i < N; i++) {
        double unscale = from[i].unscale();
        double shift =
            from[i].scaled_center * unscale - p.reference(w.sample, w.channel + i % CHANNELS) + means[i] * unscale;
        Sums<double> sums = {w.count * shift, squares[i] * unscale * unscale + w.count * shift * shift};
        results[i % CHANNELS] = results[i % CHANNELS] + sums;
    }
}

template <typename T> DEVICE Standardiser<compute_t<T>> standardiser_of(const Pass<T> &p, int64_t group) {
    return Standardiser<compute_t<T>>::from(p.mean[group], p.invstd[group]);
}

/* The walk's sums of grad and of grad * xhat. */
template <typename T, int N, int CHANNELS>
DEVICE void sum_backward(const Pass<T> &p, const Walk &w, Sums<double> *results) {
    using V = compute_t<T>;
    Standardiser<V> xhat[CHANNELS];
    Sums<V> sums[CHANNELS] = {};
#pragma unroll
    for (int c = 0; c < CHANNELS; c++) {
        xhat[c] = p.rows ? Standardiser<V>() : standardiser_of(p, p.tiling.group_of(w.sample, w.channel + c));
    }
#pragma unroll 2
    for (int k = 0; k < w.count; k++) {
        V values[N], grads[N];
        load_values<N>(values, p.x + w.first + k * w.step);
        load_values<N>(grads, p.grad + w.first + k * w.step);
        Standardiser<V> of_row = p.rows ? p.rows[w.point + k * blockDim.y] : Standardiser<V>();
#pragma unroll
        for (int i = 0; i < N; i++) {
            sums[i % CHANNELS].add(grads[i], p.rows ? of_row.of(values[i]) : xhat[i % CHANNELS].of(values[i]));
        }
    }
#pragma unroll
    for (int c = 0; c < CHANNELS; c++) {
        results[c] = {sums[c].sum, sums[c].product};
    }
}

template <typename T, int N, bool BY_COLUMN>
__global__ void __launch_bounds__(BLOCK) sum_bands(const __grid_constant__ Pass<T> p) {
    constexpr int CHANNELS = BY_COLUMN ? N : 1;
    const Tiling &t = p.tiling;
    Walk w = walk_of<N, BY_COLUMN>(t);
    Sums<double> sums[CHANNELS] = {};
    if (w.count > 0 && p.grad) {
        sum_backward<T, N, CHANNELS>(p, w, sums);
    } else if (w.count > 0) {
        sum_forward<T, N, CHANNELS>(p, w, sums);
    }
    int64_t band_start = (w.sample * t.bands.size + w.band) * t.channels;
    if constexpr (BY_COLUMN) {
        __shared__ Sums<double> of_thread[BLOCK * N];
#pragma unroll
        for (int c = 0; c < N; c++) {
            of_thread[block_thread() * N + c] = sums[c];
        }
        __syncthreads();
        int width = blockDim.x * N, column = block_thread();
        int64_t channel = w.channel - threadIdx.x * N + column;
        if (column < width && channel < t.channels) {
            Sums<double> total = {};
            for (int i = column; i < BLOCK * N; i += width) {
                total = total + of_thread[i];
            }
            p.partials[band_start + channel] = total;
        }
    } else {
        for (unsigned mask = 1; mask < blockDim.x; mask *= 2) {
            sums[0] = sums[0] + shuffle_xor(sums[0], mask);
        }
        if (threadIdx.x == 0 && w.sample < t.samples) {
            p.partials[band_start + w.channel] = sums[0];
        }
    }
}

/* A team for each group. Forward finds its statistics, and backward the means that x's gradient needs. */
template <typename T> __global__ void __launch_bounds__(MAX_TEAM) settle_groups(const __grid_constant__ Pass<T> p) {
    const Tiling &t = p.tiling;
    int64_t group = team_number();
    if (group >= t.samples * t.groups) {
        return;
    }
    int64_t sample = group / t.groups, first = group % t.groups * t.group_channels.size;
    Sums<double> total = {};
    for (int64_t i = threadIdx.x; i < t.bands.size * t.group_channels.size; i += blockDim.x) {
        int64_t band = i, channel = first + t.group_channels.peel(band);
        Sums<double> partial = p.partials[(sample * t.bands.size + band) * t.channels + channel];
        double weight = p.grad ? p.weight.get(channel, 1.0) : 1;
        total = total + Sums<double>{partial.sum * weight, partial.product * weight};
    }
    total = team_sum(total);
    if (threadIdx.x != 0) {
        return;
    }
    double count = static_cast<double>(t.group_channels.size * t.points);
    Sums<double> means = {total.sum / count, total.product / count};
    if (p.grad) {
        p.means[group] = {convert<compute_t<T>>(means.sum), convert<compute_t<T>>(means.product)};
        return;
    }
    double variance = means.product - means.sum * means.sum;
    p.mean[group] = p.reference(sample, first) + means.sum;
    p.invstd[group] = 1 / sqrt((variance < 0 ? 0 : variance) + p.eps);
}

template <typename T, int N, bool BY_COLUMN>
__global__ void __launch_bounds__(BLOCK) map_bands(const __grid_constant__ Pass<T> p) {
    using V = compute_t<T>;
    constexpr int CHANNELS = BY_COLUMN ? N : 1;
    Walk w = walk_of<N, BY_COLUMN>(p.tiling);
    if (w.count == 0) {
        return;
    }
    Standardiser<V> xhat[CHANNELS];
    Sums<V> means[CHANNELS];
    V weight[CHANNELS], bias[CHANNELS];
#pragma unroll
    for (int c = 0; c < CHANNELS; c++) {
        int64_t group = p.tiling.group_of(w.sample, w.channel + c);
        xhat[c] = standardiser_of(p, group);
        means[c] = p.grad ? p.means[group] : Sums<V>();
        weight[c] = p.weight.get(w.channel + c, V(1));
        bias[c] = p.bias.get(w.channel + c, V(0));
    }
    for (int k = 0; k < w.count; k++) {
        int64_t at = w.first + k * w.step;
        V values[N], grads[N] = {};
        load_values<N>(values, p.x + at);
        if (p.grad) {
            load_values<N>(grads, p.grad + at);
        }
#pragma unroll
        for (int i = 0; i < N; i++) {
            int c = i % CHANNELS;
            values[i] = p.grad ? xhat[c].gradient(values[i], grads[i] * weight[c], means[c])
                               : fma(xhat[c].of(values[i]), weight[c], bias[c]);
        }
        store_values<N>(p.out + at, values);
    }
}

/* A team for each channel adds up its column of `partials`. */
__global__ void __launch_bounds__(MAX_TEAM)
    sum_affine_gradients(Vector grad_weight, Vector grad_bias, const Sums<double> *partials, int64_t rows,
                         int64_t channels) {
    int64_t channel = team_number();
    if (channel >= channels) {
        return;
    }
    Sums<double> total = {};
    for (int64_t row = threadIdx.x; row < rows; row += blockDim.x) {
        total = total + partials[row * channels + channel];
    }
    total = team_sum(total);
    if (threadIdx.x == 0) {
        grad_weight.set(channel, total.product);
        grad_bias.set(channel, total.sum);
    }
}

/* A thread for each channel. */
__global__ void move_running_statistics(Vector running_mean, Vector running_var, const double *mean,
                                        const double *invstd, const __grid_constant__ Tiling t, double eps,
                                        double momentum, FaultFlag flag) {
    double step = momentum / static_cast<double>(t.samples);
    double unbiased = static_cast<double>(t.points) / static_cast<double>(t.points - 1);
    for (int64_t c = grid_thread(); c < t.channels && !flag.is_raised(); c += grid_threads()) {
        double means = 0, variances = 0;
        for (int64_t i = c; i < t.samples * t.channels; i += t.channels) {
            means += mean[i];
            variances += larger(1 / (invstd[i] * invstd[i]) - eps, 0.0);
        }
        running_mean.set(c, (1 - momentum) * running_mean.get(c, 0.0) + step * means);
        running_var.set(c, (1 - momentum) * running_var.get(c, 0.0) + step * unbiased * variances);
    }
}

/* These are dense, whatever their rank. */
Vector dense_vector(const wki_array &array) {
    return {array.data, 1, array.dtype};
}

Grid grid_of_sums(int64_t teams, int64_t terms) {
    constexpr int TERMS_IN_THREAD = 8;
    return grid_of_teams(teams, divide_up(terms, TERMS_IN_THREAD));
}

/* With `rows`, it stops at the affine gradients. */
template <typename T, int N, bool BY_COLUMN> void run_passes(Call &call, const wki_norm_args &a, const void *rows) {
    using V = compute_t<T>;
    Grid tiles = {};
    Tiling t = tiling_of(a, BY_COLUMN, N, &tiles);
    bool is_backward = wki_array_present(&a.grad), is_mapped = wki_array_present(&a.out) && !rows;
    int64_t groups = a.samples * a.groups, bands = a.samples * t.bands.size;
    Pass<T> p = {.tiling = t,
                 .x = static_cast<const T *>(a.x.data),
                 .grad = static_cast<const T *>(a.grad.data),
                 .out = static_cast<T *>(a.out.data),
                 .weight = dense_vector(a.weight),
                 .bias = dense_vector(a.bias),
                 .mean = static_cast<double *>(a.mean.data),
                 .invstd = static_cast<double *>(a.invstd.data),
                 .eps = a.eps,
                 .has_mean = is_backward,
                 .rows = static_cast<const Standardiser<V> *>(rows),
                 .partials = call.allocate<Sums<double>>(bands * a.channels),
                 .means = is_backward && is_mapped ? call.allocate<Sums<V>>(groups) : nullptr};
    /* Sums about an outlying first value cost float64 some digits, which a second round, from the mean, wins back. */
    for (int round = 0; round < (sizeof(V) == sizeof(double) && !is_backward ? 2 : 1); round++) {
        call.launch(sum_bands<T, N, BY_COLUMN>, tiles, p);
        if (is_mapped) {
            call.launch(settle_groups<T>, grid_of_sums(groups, t.bands.size * t.group_channels.size), p);
        }
        p.has_mean = true;
    }
    if (is_mapped) {
        call.launch(map_bands<T, N, BY_COLUMN>, tiles, p);
    }
    if (wki_array_present(&a.grad_weight) || wki_array_present(&a.grad_bias)) {
        call.launch(sum_affine_gradients, grid_of_sums(a.channels, bands), dense_vector(a.grad_weight),
                    dense_vector(a.grad_bias), p.partials, bands, a.channels);
    }
    if (wki_array_present(&a.running_mean)) {
        call.launch(move_running_statistics, call.cover(a.channels), vector_of(a.running_mean),
                    vector_of(a.running_var), p.mean, p.invstd, t, a.eps, a.momentum, call.fault_flag());
    }
}

void run_groups(Call &call, const wki_norm_args &a, const void *rows) {
    bool by_column = a.channels_last || a.points == 1;
    dispatch_packs(a.x.dtype, has_packs(a, by_column ? a.channels : a.points), [&](auto zero, auto width) {
        using T = decltype(zero);
        (by_column ? run_passes<T, width(), true> : run_passes<T, width(), false>)(call, a, rows);
    });
}

} // namespace

wk_status wki_cuda_group_norm(const wki_norm_args *args) {
    Call call(args->x);
    run_groups(call, *args, nullptr);
    return call.status;
}

/* All rows count as the points of one sample. */
void wki_cuda_layer_norm_affine_gradients(Call &call, const wki_norm_args &args, const void *rows) {
    wki_norm_args as_points = args;
    as_points.samples = 1;
    as_points.points = args.samples;
    as_points.channels_last = true;
    run_groups(call, as_points, rows);
}
