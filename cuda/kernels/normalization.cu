/* Layer and RMS norm, and the table of this family's kernels. A team of threads takes a row and holds it in registers,
 * so that its several passes read memory once. */
#include "cuda/kernels/normalization.cuh"

namespace {

constexpr int HELD_PACKS = 4; /* by each thread; the rest of a longer row is read again in each pass */

/* A thread's share of a row of x and, with two arrays, of the gradient. */
template <typename T, int N, int ARRAYS> struct Row {
    using V = compute_t<T>;
    const T *data[ARRAYS];
    int64_t length;
    Pack<T, N> held[HELD_PACKS][ARRAYS];

    DEVICE static int64_t column_of(int64_t pack) {
        return (pack * blockDim.x + threadIdx.x) * N;
    }
    DEVICE void load(Pack<T, N> *packs, int64_t column) const {
#pragma unroll
        for (int a = 0; a < ARRAYS; a++) {
            packs[a] = load_pack<N>(data[a] + column);
        }
    }
    DEVICE void hold() {
#pragma unroll
        for (int p = 0; p < HELD_PACKS; p++) {
            if (column_of(p) < length) {
                load(held[p], column_of(p));
            }
        }
    }
    template <typename Body> DEVICE static void visit(const Pack<T, N> *packs, int64_t column, Body body) {
        V values[ARRAYS][N];
#pragma unroll
        for (int i = 0; i < ARRAYS * N; i++) {
            values[i / N][i % N] = convert<V>(packs[i / N].v[i % N]);
        }
        body(column, values);
    }
    /* Calls body(column, values[ARRAYS][N]) for each pack. */
    template <typename Body> DEVICE void for_each(Body body) const {
#pragma unroll
        for (int p = 0; p < HELD_PACKS; p++) {
            if (column_of(p) < length) {
                visit(held[p], column_of(p), body);
            }
        }
#pragma unroll 1
        for (int64_t p = HELD_PACKS; column_of(p) < length; p++) {
            Pack<T, N> packs[ARRAYS];
            load(packs, column_of(p));
            visit(packs, column_of(p), body);
        }
    }
};

/* N values of a weight or a bias, which may be absent. They can be wider than the input's, and so take several packs.
 */
template <int N, typename V> DEVICE void load_affine(V *values, const V *vector, int64_t column, V if_absent) {
    constexpr int STEP = smaller(N, PACK_WIDTH<V>);
#pragma unroll
    for (int i = 0; i < N; i++) {
        values[i] = if_absent;
    }
#pragma unroll
    for (int i = 0; i < N; i += STEP) {
        if (vector) {
            load_values<STEP>(values + i, vector + column + i);
        }
    }
}

template <typename T> struct Rows {
    int64_t count, length;
    bool is_rms;
    compute_t<T> eps;
    const T *x, *grad;
    T *out;
    const compute_t<T> *weight, *bias;
    double *mean, *invstd;

    explicit Rows(const wki_norm_args &a)
        : count(a.samples), length(a.channels), is_rms(a.is_rms), eps(a.eps), x(static_cast<const T *>(a.x.data)),
          grad(static_cast<const T *>(a.grad.data)), out(static_cast<T *>(a.out.data)),
          weight(static_cast<const compute_t<T> *>(a.weight.data)),
          bias(static_cast<const compute_t<T> *>(a.bias.data)), mean(static_cast<double *>(a.mean.data)),
          invstd(static_cast<double *>(a.invstd.data)) {
    }
};

template <typename T, int N, typename V> DEVICE Sums<V> mean_deviations(const Row<T, N, 1> &row, Deviations<V> from) {
    Sums<V> sums = {};
    row.for_each([&](int64_t, const V(&values)[1][N]) {
        /* A pack is summed first, which keeps the long sum short. */
        Sums<V> of_pack = {};
#pragma unroll
        for (int i = 0; i < N; i++) {
            of_pack.add(from.of(values[0][i]), from.of(values[0][i]));
        }
        sums = sums + of_pack;
    });
    sums = team_sum(sums);
    return {sums.sum / static_cast<V>(row.length), sums.product / static_cast<V>(row.length)};
}

/* One pass goes from the row's first value to a center beside the mean. The second sums deviations from that, which
 * gives the variance without cancellation, and the digits of the mean that the center lacks. */
template <typename T, int N> __global__ void __launch_bounds__(MAX_TEAM) normalise_rows(Rows<T> rows) {
    using V = compute_t<T>;
    int64_t r = team_number();
    if (r >= rows.count) {
        return;
    }
    Row<T, N, 1> row = {{rows.x + r * rows.length}, rows.length, {}};
    row.hold();
    Deviations<V> from = Deviations<V>::from(convert<V>(row.data[0][0]));
    __syncwarp(); /* the result may overwrite that value */
    from.scaled_center = rows.is_rms ? 0 : from.scaled_center + mean_deviations(row, from).sum;
    Sums<V> means = mean_deviations(row, from);
    V correction = rows.is_rms ? 0 : means.sum;
    V variance = means.product - correction * correction;
    V invstd = variance <= 0 ? 1 / sqrt(rows.eps) : from.scale / sqrt(variance + rows.eps * from.scale * from.scale);
    correction *= from.unscale();
    Standardiser<V> xhat = {from.scaled_center * from.unscale(), invstd, -correction * invstd};
    if (threadIdx.x == 0) {
        rows.mean[r] = static_cast<double>(xhat.center) + static_cast<double>(correction);
        rows.invstd[r] = invstd;
    }
    row.for_each([&](int64_t column, const V(&values)[1][N]) {
        V weight[N], bias[N], results[N];
        load_affine<N>(weight, rows.weight, column, V(1));
        load_affine<N>(bias, rows.bias, column, V(0));
#pragma unroll
        for (int i = 0; i < N; i++) {
            results[i] = fma(xhat.of(values[0][i]), weight[i], bias[i]);
        }
        store_values<N>(rows.out + r * rows.length + column, results);
    });
}

/* Gives x's gradient if it is wanted, and each row's Standardiser if there is room for them. */
template <typename T, int N>
__global__ void __launch_bounds__(MAX_TEAM, 1) pass_back_rows(Rows<T> rows, Standardiser<compute_t<T>> *standardisers) {
    using V = compute_t<T>;
    int64_t r = team_number();
    if (r >= rows.count) {
        return;
    }
    Standardiser<V> xhat = Standardiser<V>::from(rows.mean[r], rows.invstd[r]);
    if (standardisers && threadIdx.x == 0) {
        standardisers[r] = xhat;
    }
    if (!rows.out) {
        return;
    }
    Row<T, N, 2> row = {{rows.x + r * rows.length, rows.grad + r * rows.length}, rows.length, {}};
    row.hold();
    Sums<V> sums = {};
    row.for_each([&](int64_t column, const V(&values)[2][N]) {
        V weight[N];
        load_affine<N>(weight, rows.weight, column, V(1));
#pragma unroll
        for (int i = 0; i < N; i++) {
            sums.add(values[1][i] * weight[i], xhat.of(values[0][i]));
        }
    });
    sums = team_sum(sums);
    Sums<V> means = {rows.is_rms ? 0 : sums.sum / static_cast<V>(rows.length),
                     sums.product / static_cast<V>(rows.length)};
    row.for_each([&](int64_t column, const V(&values)[2][N]) {
        V weight[N], results[N];
        load_affine<N>(weight, rows.weight, column, V(1));
#pragma unroll
        for (int i = 0; i < N; i++) {
            results[i] = xhat.gradient(values[0][i], values[1][i] * weight[i], means);
        }
        store_values<N>(rows.out + r * rows.length + column, results);
    });
}

Grid grid_of_rows(const wki_norm_args &a, int width) {
    return grid_of_teams(a.samples, divide_up(a.channels, width * HELD_PACKS));
}

wk_status layer_norm(const wki_norm_args *args) {
    Call call(args->x);
    dispatch_packs(args->x.dtype, has_packs(*args, args->channels), [&](auto zero, auto width) {
        using T = decltype(zero);
        call.launch(normalise_rows<T, width()>, grid_of_rows(*args, width), Rows<T>(*args));
    });
    return call.status;
}

wk_status layer_norm_backward(const wki_norm_args *args) {
    Call call(args->x);
    dispatch_packs(args->x.dtype, has_packs(*args, args->channels), [&](auto zero, auto width) {
        using T = decltype(zero);
        bool is_affine = wki_array_present(&args->grad_weight) || wki_array_present(&args->grad_bias);
        auto *standardisers = is_affine ? call.allocate<Standardiser<compute_t<T>>>(args->samples) : nullptr;
        call.launch(pass_back_rows<T, width()>, grid_of_rows(*args, width), Rows<T>(*args), standardisers);
        if (is_affine) {
            wki_cuda_layer_norm_affine_gradients(call, *args, standardisers);
        }
    });
    return call.status;
}

} // namespace

const wki_normalization_kernels wki_cuda_normalization = {.layer_norm = layer_norm,
                                                          .group_norm = wki_cuda_group_norm,
                                                          .layer_norm_backward = layer_norm_backward,
                                                          .group_norm_backward = wki_cuda_group_norm};
