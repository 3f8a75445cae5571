/* Embedding's gradient, with no atomics. The positions are sorted by their index, so each row of the table has a run of
 * them to sum. A common token's run is long, so chunks that lie within one run are summed first, all at once. */
#include "cuda/kernels/sort.cuh"

#include "core/backend/embedding.h"

namespace {

constexpr int CHUNK = 32; /* sorted positions; a row then adds at most 62 singly, and its chunks */

/* The padding, and an index out of range, get the key after the last row's. */
__global__ void __launch_bounds__(BLOCK)
    list_positions(Keyed *items, const int64_t *indices, int64_t count, int64_t table_rows, int64_t padding) {
    for (int64_t n = grid_thread(); n < count; n += grid_threads()) {
        int64_t index = indices[n];
        items[n] = {index >= 0 && index < table_rows && index != padding ? index : table_rows, n};
    }
}

/* starts[v] is the number of keys below v. */
__global__ void __launch_bounds__(BLOCK)
    find_starts(int64_t *starts, int64_t table_rows, const Keyed *sorted, int64_t count) {
    for (int64_t v = grid_thread(); v <= table_rows; v += grid_threads()) {
        starts[v] = bisect(count, [&](int64_t i) { return sorted[i].key >= v; });
    }
}

/* A thread sums N neighbouring columns. */
template <typename T, int N> struct Sums {
    using Value = compute_t<T>;
    const T *rows;
    int64_t row_stride, column_stride;
    const Keyed *sorted;
    Divider packs;              /* in a row */
    Pack<Value, N> *chunk_sums; /* [chunks, packs] */

    DEVICE void add_positions(Pack<Value, N> &sum, int64_t begin, int64_t end, int64_t pack) const {
#pragma unroll 4
        for (int64_t i = begin; i < end; i++) {
            Pack<Value, N> term;
            load_values<N>(term.v, rows + sorted[i].value * row_stride + pack * N * column_stride);
            add(sum, term);
        }
    }
    static DEVICE void add(Pack<Value, N> &sum, const Pack<Value, N> &term) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            sum.v[i] += term.v[i];
        }
    }
};

template <typename T, int N> __global__ void __launch_bounds__(BLOCK) sum_chunks(Sums<T, N> sums, int64_t chunks) {
    for (int64_t thread = grid_thread(); thread < chunks * sums.packs.size; thread += grid_threads()) {
        int64_t chunk = thread;
        int64_t pack = sums.packs.peel(chunk);
        if (sums.sorted[chunk * CHUNK].key == sums.sorted[chunk * CHUNK + CHUNK - 1].key) {
            Pack<compute_t<T>, N> sum = {};
            sums.add_positions(sum, chunk * CHUNK, (chunk + 1) * CHUNK, pack);
            sums.chunk_sums[thread] = sum;
        }
    }
}

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK, 4)
    sum_rows(T *table, int64_t table_rows, Sums<T, N> sums, const int64_t *starts) {
    for (int64_t thread = grid_thread(); thread < table_rows * sums.packs.size; thread += grid_threads()) {
        int64_t v = thread;
        int64_t pack = sums.packs.peel(v);
        int64_t end = starts[v + 1];
        int64_t head_end = smaller(divide_up(starts[v], CHUNK) * CHUNK, end);
        int64_t tail = larger(end / CHUNK * CHUNK, head_end);
        Pack<compute_t<T>, N> sum = {};
        sums.add_positions(sum, starts[v], head_end, pack);
#pragma unroll 4
        for (int64_t chunk = head_end / CHUNK; chunk < tail / CHUNK; chunk++) {
            sums.add(sum, sums.chunk_sums[chunk * sums.packs.size + pack]);
        }
        sums.add_positions(sum, tail, end, pack);
        store_values<N>(table + thread * N, sum.v);
    }
}

template <typename T, int N>
void sum_runs(Call &call, const wki_embedding_args &args, const Keyed *sorted, const int64_t *starts) {
    int64_t table_rows = args.table.sizes[0];
    int64_t packs = args.table.sizes[1] / N;
    int64_t chunks = args.rows.sizes[0] / CHUNK;
    Sums<T, N> sums = {static_cast<const T *>(args.rows.data),
                       args.rows.strides[0],
                       args.rows.strides[1],
                       sorted,
                       divider_of(packs),
                       call.allocate<Pack<compute_t<T>, N>>(chunks * packs)};
    call.launch(sum_chunks<T, N>, call.cover(chunks * packs), sums, chunks);
    call.launch(sum_rows<T, N>, call.cover(table_rows * packs), static_cast<T *>(args.table.data), table_rows, sums,
                starts);
}

wk_status embedding_backward(const wki_embedding_args *args) {
    if (numel(&args->table) == 0) {
        return WK_OK;
    }
    Call call(args->table);
    const wki_array &rows = args->rows;
    int64_t table_rows = args->table.sizes[0];
    int64_t count = rows.sizes[0];
    Keyed *items = call.allocate<Keyed>(count);
    int64_t *starts = call.allocate<int64_t>(table_rows + 1);
    call.launch(list_positions, call.cover(count), items, static_cast<const int64_t *>(args->indices.data), count,
                table_rows, args->padding);
    const Keyed *sorted = sort_by_key(call, items, count, table_rows);
    call.launch(find_starts, call.cover(table_rows + 1), starts, table_rows, sorted, count);
    int n = pack_width(rows.dtype);
    bool is_packed = rows.strides[1] == 1 && rows.strides[0] % n == 0 && rows.sizes[1] % n == 0 &&
                     is_aligned(rows.data) && is_aligned(args->table.data);
    dispatch_packs(rows.dtype, is_packed,
                   [&](auto zero, auto width) { sum_runs<decltype(zero), width()>(call, *args, sorted, starts); });
    return call.status;
}

} // namespace

const wki_embedding_kernels wki_cuda_embedding = {.embedding_backward = embedding_backward};
