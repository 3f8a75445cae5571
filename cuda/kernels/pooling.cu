/* Pooling. Forward gives each window a thread, or a warp if it is large. Backward gives each value of the input a
 * thread, which gathers from the windows that cover it, so overlapping windows need no atomics. With channels last a
 * thread takes a pack of channels. */
#include "core/backend/pooling.h"
#include "cuda/call.cuh"

namespace {

/* The packs of a dense [outer, rows, columns, inner] array, in order. */
struct Packs {
    int64_t count;
    Divider inner, columns, rows;

    Packs(const wki_pool &pool, int64_t row_count, int64_t column_count, int width)
        : count(pool.outer * row_count * column_count * (pool.inner / width)), inner(divider_of(pool.inner / width)),
          columns(divider_of(column_count)), rows(divider_of(row_count)) {
    }
};

struct Place {
    int64_t outer, row, column, channel;
};

template <int N> DEVICE Place place_of(const Packs &packs, int64_t pack) {
    int64_t channel = packs.inner.peel(pack) * N;
    int64_t column = packs.columns.peel(pack);
    int64_t row = packs.rows.peel(pack);
    return {pack, row, column, channel};
}

/* What a window comes to so far. A maximum has its position, counted from the window's first. */
template <typename V> struct Pooled {
    V value;
    int32_t position;
};

/* The last NaN, or else the first of the largest. */
struct Winner {
    template <typename V> DEVICE Pooled<V> operator()(Pooled<V> a, Pooled<V> b) const {
        bool b_wins = isnan(b.value) ? !isnan(a.value) || b.position > a.position
                                     : b.value > a.value || (b.value == a.value && b.position < a.position);
        return b_wins ? b : a;
    }
};

/* Calls body(position, values[N]) for every TEAM-th value of a window, with positions counted from its first. */
template <typename T, int N, int TEAM, typename Body>
DEVICE void visit_window(const wki_pool &pool, const T *first, wki_pool_window rows, wki_pool_window columns,
                         Body body) {
    for (int64_t row = 0, column = threadIdx.x % TEAM;; column += TEAM) {
        if (column >= columns.count) {
            row += TEAM == 1 ? 1 : column / columns.count;
            column = TEAM == 1 ? 0 : column % columns.count;
        }
        if (row >= rows.count) {
            return;
        }
        int64_t position = row * pool.rows.dilation * pool.columns.in + column * pool.columns.dilation;
        compute_t<T> values[N];
        load_values<N>(values, first + position * pool.inner);
        body(position, values);
    }
}

/* Indices are wider than values, so a pack's take several moves. */
template <int N> constexpr int INDEX_PACK = smaller(N, PACK_WIDTH<int64_t>);

template <typename T, int N, int TEAM>
__global__ void __launch_bounds__(BLOCK)
    pool_windows(T *out, int64_t *indices, const T *in, const __grid_constant__ wki_pool pool,
                 const __grid_constant__ Packs packs) {
    using V = compute_t<T>;
    constexpr int SHORT_SUM = 128; /* a long sum is a sum of short ones, which drifts far less */
    for (int64_t pack = grid_thread() / TEAM; pack < packs.count; pack += grid_threads() / TEAM) {
        Place at = place_of<N>(packs, pack);
        wki_pool_window rows = wki_pool_window_at(&pool.rows, at.row);
        wki_pool_window columns = wki_pool_window_at(&pool.columns, at.column);
        int64_t corner = rows.first * pool.columns.in + columns.first;
        const T *first = in + (at.outer * pool.rows.in * pool.columns.in + corner) * pool.inner + at.channel;
        V results[N] = {};
        int64_t positions[N] = {};
        if (pool.is_max) {
            Pooled<V> best[N];
#pragma unroll
            for (int i = 0; i < N; i++) {
                best[i] = {-INFINITY, 0};
            }
            visit_window<T, N, TEAM>(pool, first, rows, columns, [&](int64_t position, const V *values) {
#pragma unroll
                for (int i = 0; i < N; i++) {
                    if (values[i] > best[i].value || isnan(values[i])) {
                        best[i] = {values[i], static_cast<int32_t>(position)};
                    }
                }
            });
#pragma unroll
            for (int i = 0; i < N; i++) {
                best[i] = warp_reduce<TEAM>(best[i], Winner());
                results[i] = best[i].value;
                positions[i] = corner + best[i].position;
            }
        } else {
            V sums[N] = {};
            int summed = 0;
            visit_window<T, N, TEAM>(pool, first, rows, columns, [&](int64_t, const V *values) {
                bool is_full = TEAM > 1 && ++summed % SHORT_SUM == 0;
#pragma unroll
                for (int i = 0; i < N; i++) {
                    results[i] += is_full ? sums[i] : 0;
                    sums[i] = (is_full ? 0 : sums[i]) + values[i];
                }
            });
            V divisor = static_cast<V>(wki_pool_divisor(&pool, rows, columns));
#pragma unroll
            for (int i = 0; i < N; i++) {
                results[i] = warp_reduce<TEAM>(results[i] + sums[i], Sum()) / divisor;
            }
        }
        if (threadIdx.x % TEAM == 0) {
            store_values<N>(out + pack * N, results);
#pragma unroll
            for (int i = 0; i < N; i += INDEX_PACK<N>) {
                if (indices) {
                    store_values<INDEX_PACK<N>>(indices + pack * N + i, positions + i);
                }
            }
        }
    }
}

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK, 3)
    gather_gradients(T *in, const int64_t *indices, const T *out, const __grid_constant__ wki_pool pool,
                     const __grid_constant__ Packs packs) {
    using V = compute_t<T>;
    for (int64_t pack = grid_thread(); pack < packs.count; pack += grid_threads()) {
        Place at = place_of<N>(packs, pack);
        int64_t position = at.row * pool.columns.in + at.column;
        int64_t first_column = wki_pool_first_over(&pool.columns, at.column);
        int64_t end_column = wki_pool_end_over(&pool.columns, at.column);
        int64_t end_row = wki_pool_end_over(&pool.rows, at.row);
        V sums[N] = {};
        for (int64_t row = wki_pool_first_over(&pool.rows, at.row); row < end_row; row++) {
#pragma unroll 1
            for (int64_t column = first_column; column < end_column; column++) {
                int64_t window =
                    ((at.outer * pool.rows.out + row) * pool.columns.out + column) * pool.inner + at.channel;
                V grads[N];
                load_values<N>(grads, out + window);
                if (pool.is_max) {
                    int64_t chosen[N];
#pragma unroll
                    for (int i = 0; i < N; i += INDEX_PACK<N>) {
                        load_values<INDEX_PACK<N>>(chosen + i, indices + window + i);
                    }
#pragma unroll
                    for (int i = 0; i < N; i++) {
                        sums[i] += chosen[i] == position ? grads[i] : 0;
                    }
                    continue;
                }
                V share = 1 / static_cast<V>(wki_pool_divisor(&pool, wki_pool_window_at(&pool.rows, row),
                                                              wki_pool_window_at(&pool.columns, column)));
#pragma unroll
                for (int i = 0; i < N; i++) {
                    sums[i] = fma(grads[i], share, sums[i]);
                }
            }
        }
        store_values<N>(in + pack * N, sums);
    }
}

template <typename T, int N> void launch(Call &call, const wki_pool_args &a, bool is_backward) {
    const wki_pool &pool = a.pool;
    T *in = static_cast<T *>(a.in.data), *out = static_cast<T *>(a.out.data);
    int64_t *indices = static_cast<int64_t *>(a.indices.data);
    if (is_backward) {
        Packs packs(pool, pool.rows.in, pool.columns.in, N);
        call.launch(gather_gradients<T, N>, call.cover(packs.count), in, indices, out, pool, packs);
        return;
    }
    /* Within a plane, a warp reads one large window better than a thread each reads 32. With channels last the threads'
     * reads are side by side already, and a warp pays only where one thread would take long, or too few would be busy.
     */
    constexpr int64_t FEW_THREADS = 16384;
    Packs packs(pool, pool.rows.out, pool.columns.out, N);
    int64_t large_window = pool.inner == 1 || packs.count < FEW_THREADS ? WARP : 8 * WARP;
    bool is_large =
        smaller(pool.rows.kernel, pool.rows.in) * smaller(pool.columns.kernel, pool.columns.in) >= large_window;
    call.launch(is_large ? pool_windows<T, N, WARP> : pool_windows<T, N, 1>,
                call.cover(packs.count * (is_large ? WARP : 1)), out, indices, in, pool, packs);
}

wk_status run(const wki_pool_args &a, bool is_backward) {
    Call call(a.in);
    bool all_aligned = is_aligned(a.in.data) && is_aligned(a.out.data) && is_aligned(a.indices.data);
    dispatch_packs(a.in.dtype, all_aligned && a.pool.inner % pack_width(a.in.dtype) == 0,
                   [&](auto zero, auto width) { launch<decltype(zero), width()>(call, a, is_backward); });
    return call.status;
}

wk_status forward(const wki_pool_args *args) {
    return run(*args, false);
}

wk_status backward(const wki_pool_args *args) {
    return run(*args, true);
}

} // namespace

const wki_pooling_kernels wki_cuda_pooling = {.forward = forward, .backward = backward};
