/* What attention does to the rows of a chunk of scores, between its matrix products.
 *
 * There is a matrix for each batch and key head. It has a row for each query and each head of the key's group, the
 * heads varying fastest, so one product serves the whole group, and early queries are early rows. */
#ifndef WICK_CUDA_KERNELS_ATTENTION_ROWS_CUH
#define WICK_CUDA_KERNELS_ATTENTION_ROWS_CUH

#include "core/backend/attention.h"
#include "core/backend/dropout.h"
#include "cuda/kernels/softmax_terms.cuh"
#include "cuda/teams.cuh"

/* An array of rank 4, with no data if it is absent. A dimension of size 1 has stride 0. */
struct Strided {
    void *data;
    wk_dtype dtype;
    int64_t strides[4];

    DEVICE int64_t offset(int64_t batch, int64_t head, int64_t row) const {
        return batch * strides[WKI_ATTENTION_BATCH] + head * strides[WKI_ATTENTION_HEAD] +
               row * strides[WKI_ATTENTION_ROW];
    }
    template <typename Value> DEVICE Value get(int64_t row_offset, int64_t column) const {
        return load_as<Value>(data, dtype, row_offset + column * strides[WKI_ATTENTION_COLUMN]);
    }
};

/* Some queries of some matrices, against the first `keys` keys. */
struct Chunk {
    int64_t first_matrix, matrices, first_query;
    Divider queries;
    int64_t keys;
    int64_t pitch; /* of the rows, a whole number of packs */
};

template <typename T> struct AttentionRows {
    using Value = compute_t<T>;
    Divider key_heads, group;
    int64_t query_length, key_length, value_width;
    Strided mask, out, grad;
    Value *statistics;
    bool is_causal, drops;
    wki_draw draw;
    uint32_t threshold;
    Value dropout_scale;

    Chunk chunk;
    /* The products leave their results in the compute type, and read T. Where those are one type, so are the arrays. */
    Value *scores, *weight_grads;
    T *weights, *score_grads;
    bool keeps_score_grads; /* in `weight_grads` too, for the mask's gradient */

    HOST_DEVICE int64_t count() const {
        return chunk.matrices * chunk.queries.size * group.size;
    }
};

/* A team's row, which is empty beyond the last. */
template <typename T> struct AttentionRow {
    using Value = compute_t<T>;
    static constexpr int N = PACK_WIDTH<Value>;
    const AttentionRows<T> &all;
    int64_t start; /* in the chunk's arrays */
    int64_t batch, head, query;
    int64_t place;      /* in [B, H, L] */
    int64_t seen, keys; /* the weights from `seen` to `keys` are zeros */
    bool exists;

    DEVICE AttentionRow(const AttentionRows<T> &rows, int64_t index)
        : all(rows), start(index * rows.chunk.pitch), exists(index < rows.count()) {
        int64_t member = all.group.peel(index);
        query = all.chunk.first_query + all.chunk.queries.peel(index);
        batch = all.chunk.first_matrix + index;
        head = all.key_heads.peel(batch) * all.group.size + member;
        place = (batch * all.key_heads.size * all.group.size + head) * all.query_length + query;
        keys = exists ? all.chunk.keys : 0;
        seen = all.is_causal ? smaller(keys, query + 1) : keys;
    }

    DEVICE Value *statistics() const {
        return all.statistics + place * WKI_ATTENTION_STATISTICS;
    }

    /* N scores from `key` on, masked. */
    DEVICE void load_scores(Value (&scores)[N], int64_t key) const {
        load_values<N>(scores, all.scores + start + key);
#pragma unroll
        for (int n = 0; n < N; n++) {
            if (key + n >= seen) {
                scores[n] = -INFINITY;
            } else if (all.mask.data) {
                Value term = all.mask.template get<Value>(all.mask.offset(batch, head, query), key + n);
                scores[n] = all.mask.dtype != WK_BOOL ? scores[n] + term : term != 0 ? scores[n] : -INFINITY;
            }
        }
    }

    DEVICE void load_weights(Value (&weights)[N], int64_t key, Value shift, Value factor) const {
        load_scores(weights, key);
#pragma unroll
        for (int n = 0; n < N; n++) {
            weights[n] = exponential(weights[n] - shift) * factor;
        }
    }

    DEVICE void draw_dropout(Value (&factors)[N], int64_t key) const {
        wki_philox_block block = {};
#pragma unroll
        for (int n = 0; n < N; n++) {
            uint64_t position = place * all.key_length + key + n;
            if (all.drops && (n == 0 || position % 4 == 0)) {
                block = wki_philox(all.draw.seed, all.draw.offset, position / 4);
            }
            /* Selections, since an index would put the words in memory. */
            uint32_t low = position & 1 ? block.word[1] : block.word[0];
            uint32_t high = position & 1 ? block.word[3] : block.word[2];
            factors[n] = (position & 2 ? high : low) >= all.threshold ? all.dropout_scale : 0;
        }
    }
};

/* In both kernels a thread has one pack in flight at a time, so it takes many threads to fill the bus. */

/* scores -> weights after dropout, statistics */
template <typename T, typename Team>
__global__ void __launch_bounds__(BLOCK, RESIDENT<T, 4>) weigh_rows(const __grid_constant__ AttentionRows<T> rows) {
    using Value = compute_t<T>;
    constexpr int N = AttentionRow<T>::N;
    for (int64_t first = Team::first_line(); first < rows.count(); first += Team::lines_at_once()) {
        AttentionRow<T> row(rows, first + Team::line());
        auto terms = SoftmaxTerms<Value>::none();
#pragma unroll 1
        for (int64_t key = Team::member() * N; key < row.seen; key += Team::SIZE * N) {
            Value scores[N];
            row.load_scores(scores, key);
            terms.add(scores);
        }
        terms = Team::reduce(terms, MergeTerms());
        Value factor = terms.sum == 0 ? 0 : 1 / terms.sum;
        if (row.exists && Team::member() == 0) {
            row.statistics()[WKI_ATTENTION_SHIFT] = terms.shift();
            row.statistics()[WKI_ATTENTION_FACTOR] = factor;
        }
#pragma unroll 1
        for (int64_t key = Team::member() * N; key < row.keys; key += Team::SIZE * N) {
            Value weights[N] = {};
            if (key < row.seen) {
                Value kept[N];
                row.load_weights(weights, key, terms.shift(), factor);
                row.draw_dropout(kept, key);
#pragma unroll
                for (int n = 0; n < N; n++) {
                    weights[n] *= kept[n];
                }
            }
            store_values<N>(rows.weights + row.start + key, weights);
        }
    }
}

/* scores, weight_grads, statistics, out, grad -> weights after dropout, score_grads */
template <typename T, typename Team>
__global__ void __launch_bounds__(BLOCK, RESIDENT<T, 4>)
    differentiate_rows(const __grid_constant__ AttentionRows<T> rows) {
    using Value = compute_t<T>;
    constexpr int N = AttentionRow<T>::N;
    for (int64_t first = Team::first_line(); first < rows.count(); first += Team::lines_at_once()) {
        AttentionRow<T> row(rows, first + Team::line());
        /* The mean of the weights' gradients, by those weights, is the product of the result and its gradient. */
        Value mean = 0;
#pragma unroll 1
        for (int64_t i = Team::member(); row.exists && i < rows.value_width; i += Team::SIZE) {
            mean += rows.out.template get<Value>(rows.out.offset(row.batch, row.head, row.query), i) *
                    rows.grad.template get<Value>(rows.grad.offset(row.batch, row.head, row.query), i);
        }
        mean = Team::reduce(mean, Sum());
#pragma unroll 1
        for (int64_t key = Team::member() * N; key < row.keys; key += Team::SIZE * N) {
            Value weights[N] = {};
            Value grads[N] = {};
            if (key < row.seen) {
                Value kept[N];
                row.load_weights(weights, key, row.statistics()[WKI_ATTENTION_SHIFT],
                                 row.statistics()[WKI_ATTENTION_FACTOR]);
                row.draw_dropout(kept, key);
                load_values<N>(grads, rows.weight_grads + row.start + key);
#pragma unroll
                for (int n = 0; n < N; n++) {
                    grads[n] = weights[n] * (grads[n] * kept[n] - mean);
                    weights[n] *= kept[n];
                }
            }
            store_values<N>(rows.weights + row.start + key, weights);
            store_values<N>(rows.score_grads + row.start + key, grads);
            if (rows.keeps_score_grads) {
                store_values<N>(rows.weight_grads + row.start + key, grads);
            }
        }
    }
}

/* The elements of the mask's gradient that a chunk adds to. In each dimension, one element takes either one index of
 * the chunk's scores or all of them. */
struct MaskGradient {
    Strided grad;
    int64_t firsts[4], shares[4]; /* the chunk's first index, and how many an element takes */
    Divider elements[4];
    int64_t count;
};

/* A thread has an element to itself, so the order of its sum is fixed. */
template <typename T>
__global__ void add_mask_gradient(const __grid_constant__ AttentionRows<T> rows,
                                  const __grid_constant__ MaskGradient mask) {
    const Chunk &chunk = rows.chunk;
    for (int64_t i = grid_thread(); i < mask.count; i += grid_threads()) {
        int64_t own[4];
        int64_t rest = i;
#pragma unroll
        for (int d = WKI_ATTENTION_COLUMN; d >= 0; d--) {
            own[d] = mask.firsts[d] + mask.elements[d].peel(rest);
        }
        const auto [batch, head, query, key] = own;
        compute_t<T> sum = 0;
        for (int64_t b = batch; b < batch + mask.shares[WKI_ATTENTION_BATCH]; b++) {
            for (int64_t h = head; h < head + mask.shares[WKI_ATTENTION_HEAD]; h++) {
                int64_t key_head = h;
                int64_t member = rows.group.peel(key_head);
                int64_t matrix = b * rows.key_heads.size + key_head - chunk.first_matrix;
                bool is_in_chunk = matrix >= 0 && matrix < chunk.matrices;
                for (int64_t q = query; is_in_chunk && q < query + mask.shares[WKI_ATTENTION_ROW]; q++) {
                    int64_t row = (matrix * chunk.queries.size + q - chunk.first_query) * rows.group.size + member;
                    for (int64_t k = key; k < key + mask.shares[WKI_ATTENTION_COLUMN]; k++) {
                        sum += rows.weight_grads[row * chunk.pitch + k];
                    }
                }
            }
        }
        int64_t at = mask.grad.offset(batch, head, query) + key * mask.grad.strides[WKI_ATTENTION_COLUMN];
        static_cast<compute_t<T> *>(mask.grad.data)[at] += sum;
    }
}

#endif
