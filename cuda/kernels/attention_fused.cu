/* Attention in bfloat16 on tensor cores, with no mask but the causal one and no dropout. A warp owns a strip of queries
 * and goes along the keys, which its block shares a tile at a time, rescaling its sums whenever a maximum rises.
 *
 * Backward computes the scores twice: by queries for their gradient, and by keys for the other two. That costs seven
 * products in the place of five, but each result has one owner, and so no atomics and a fixed order. */
#include "cuda/kernels/attention_fused.cuh"

#include "cuda/tensor_cores.cuh"

namespace {

constexpr int WARPS = 4, THREADS = WARPS * WARP, OWNED = WARPS * STRIP;
constexpr int NARROW = 64, WIDE = 128; /* heads are padded with zeros to one of these widths */

/* The rows of a tile. Four tiles must fit in 48 KiB. */
template <int WIDTH> constexpr int TILE = 4096 / WIDTH;
/* The scores that a row has at a time in backward, and the blocks on a multiprocessor: the most with no spills. */
constexpr int STEP = 32;
template <int WIDTH> constexpr int BLOCKS_BY_QUERIES = WIDTH == NARROW ? 3 : 2;
constexpr int BLOCKS_BY_KEYS = 2;

/* [B, H, rows, columns], with no data if it is absent. */
template <typename T> struct Heads {
    Matrix<T> first;
    int64_t batch_stride, head_stride;

    Heads(const wki_array &array) : first(), batch_stride(0), head_stride(0) {
        if (wki_array_present(&array)) {
            first = {static_cast<T *>(array.data), array.strides[WKI_ATTENTION_ROW],
                     static_cast<int>(array.sizes[WKI_ATTENTION_ROW]),
                     static_cast<int>(array.sizes[WKI_ATTENTION_COLUMN])};
            batch_stride = array.strides[WKI_ATTENTION_BATCH];
            head_stride = array.strides[WKI_ATTENTION_HEAD];
        }
    }
    HOST_DEVICE bool exists() const {
        return first.data != nullptr;
    }
    DEVICE Matrix<T> at(int batch, int head) const {
        return {first.data + batch * batch_stride + head * head_stride, first.row_stride, first.rows, first.columns};
    }
};

/* What backward knows of a query. The mean of its weights' gradients, by those weights, is the product of its result
 * and that result's gradient. */
struct alignas(16) QueryTerms {
    float shift, factor, mean;
};

DEVICE float weight_of(float score, float shift) {
    constexpr float LOG2_E = 1.44269504F;
    return exp2f((score - shift) * LOG2_E);
}

struct Problem {
    Heads<bfloat16> query, key, value, out, grad;
    Heads<float> grad_query, grad_key, grad_value;
    float *statistics;
    QueryTerms *terms; /* [B, H, L] */
    int heads, group, queries, keys;
    float scale;
    bool is_causal;

    DEVICE int64_t place_of(int batch, int head, int row) const {
        return (static_cast<int64_t>(batch) * heads + head) * queries + row;
    }
    DEVICE int keys_before(int query_end) const {
        return is_causal ? smaller(keys, query_end) : keys;
    }
    /* Whether there is a query i, and it sees key j. */
    DEVICE bool sees(int i, int j) const {
        return i < queries && j < keys_before(i + 1);
    }

    /* The scores of the strip from `own_first` on with the other side's COUNT rows from `first` on. */
    template <int COUNT, bool OWNS_KEYS, int WIDTH>
    DEVICE Strip<COUNT> scores(const Factors<WIDTH> &own, int own_first, const Tile<TILE<WIDTH>, WIDTH> &tile,
                               int first) const {
        Strip<COUNT> strip;
        strip.add_dots(own, tile, first);
        strip.for_each([&](float &score, int, int) { score *= scale; });
        bool sees_all = OWNS_KEYS ? sees(first, own_first + STRIP - 1) && first + COUNT <= queries
                                  : sees(own_first, first + COUNT - 1);
        if (!sees_all) {
            strip.for_each([&](float &score, int half, int column) {
                int row = own_first + strip_row(half);
                score = (OWNS_KEYS ? sees(first + column, row) : sees(row, first + column)) ? score : -INFINITY;
            });
        }
        return strip;
    }
};

/* The rows that a block and a warp own. Under a causal mask the last queries and the first keys have the most work, so
 * they start first. */
struct Share {
    int batch, head, block_first, first;

    DEVICE Share(int heads, int rows, bool starts_with_last) {
        unsigned blocks = (rows + OWNED - 1) / OWNED;
        unsigned block = blockIdx.x % blocks, matrix = blockIdx.x / blocks;
        batch = matrix / heads;
        head = matrix % heads;
        block_first = (starts_with_last ? blocks - 1 - block : block) * OWNED;
        first = block_first + threadIdx.x / WARP * STRIP;
    }
};

template <typename Combine> DEVICE float along_row(float value, Combine combine) {
    return warp_reduce<LANES_IN_A_ROW>(value, combine);
}

/* Goes along two matrices, from row `begin` to `end`. Calls body(first, left tile, right tile) for each COUNT rows from
 * `own_begin` to `own_end`, which are the warp's, while the next tiles arrive. fetch_more(first) may copy what else
 * goes with a tile. */
template <int WIDTH, int COUNT, typename Fetch, typename Body>
DEVICE void stream(const Matrix<bfloat16> &left, const Matrix<bfloat16> &right, int begin, int end, int own_begin,
                   int own_end, Fetch fetch_more, Body body) {
    constexpr int ROWS = TILE<WIDTH>;
    __shared__ Tile<ROWS, WIDTH> lefts[2], rights[2];
#pragma unroll 1
    for (int tile = begin - ROWS; tile < end; tile += ROWS) {
        finish_copies();
        __syncthreads();
        int next = tile + ROWS, turn = next / ROWS & 1;
        if (next < end) {
            lefts[turn].template start_filling<THREADS>(left, next);
            rights[turn].template start_filling<THREADS>(right, next);
            fetch_more(next);
        }
#pragma unroll 1
        for (int first = larger(tile, own_begin); first < smaller(next, own_end); first += COUNT) {
            body(first, lefts[1 - turn], rights[1 - turn]);
        }
    }
}

/* The same for the keys and values that a warp's queries see. */
template <int WIDTH, int COUNT, typename Body> DEVICE void for_keys(const Problem &p, const Share &own, Body body) {
    int head = own.head / p.group;
    stream<WIDTH, COUNT>(
        p.key.at(own.batch, head), p.value.at(own.batch, head), 0, p.keys_before(own.block_first + OWNED), 0,
        own.first < p.queries ? p.keys_before(own.first + STRIP) : 0, [](int) {}, body);
}

/* query, key, value -> out, statistics */
template <int WIDTH>
__global__ void __launch_bounds__(THREADS, BLOCKS_BY_QUERIES<WIDTH>) attend(const __grid_constant__ Problem p) {
    constexpr int COUNT = TILE<WIDTH>;
    Share own(p.heads, p.queries, true);
    Factors<WIDTH> query(p.query.at(own.batch, own.head), own.first);
    Strip<WIDTH> out;
    float largest[] = {-INFINITY, -INFINITY}, shifts[2] = {}, sums[2] = {};
    for_keys<WIDTH, COUNT>(p, own, [&](int first, const auto &keys, const auto &values) {
        Strip<COUNT> weights = p.scores<COUNT, false>(query, own.first, keys, first);
        float tops[] = {largest[0], largest[1]}, decays[2];
        weights.for_each([&](float score, int half, int) { tops[half] = fmaxf(tops[half], score); });
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float top = along_row(tops[half], [](float a, float b) { return fmaxf(a, b); });
            shifts[half] = top == -INFINITY ? 0 : top;
            decays[half] = weight_of(largest[half], shifts[half]);
            largest[half] = top;
            sums[half] *= decays[half];
        }
        weights.for_each([&](float &value, int half, int) {
            value = weight_of(value, shifts[half]);
            sums[half] += value;
        });
        out.for_each([&](float &value, int half, int) { value *= decays[half]; });
        out.add_rows(weights.rounded(), values, first);
    });
    float factors[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        float sum = along_row(sums[half], Sum());
        factors[half] = sum == 0 ? 0 : 1 / sum;
        int row = own.first + strip_row(half);
        if (row < p.queries && strip_column(0) == 0) {
            float *statistics = p.statistics + p.place_of(own.batch, own.head, row) * WKI_ATTENTION_STATISTICS;
            statistics[WKI_ATTENTION_SHIFT] = shifts[half];
            statistics[WKI_ATTENTION_FACTOR] = factors[half];
        }
    }
    out.store(p.out.at(own.batch, own.head), own.first, factors);
}

/* Finds the terms of one of the lane's two queries, and leaves them for the pass by keys. */
template <int WIDTH> DEVICE QueryTerms find_terms(const Problem &p, const Share &own, int half) {
    Matrix<bfloat16> out = p.out.at(own.batch, own.head), grad = p.grad.at(own.batch, own.head);
    int row = own.first + strip_row(half);
    float mean = 0;
#pragma unroll
    for (int i = 0; i < WIDTH / CELL; i += LANES_IN_A_ROW) {
        int column = (i + threadIdx.x % LANES_IN_A_ROW) * CELL;
        Pack<bfloat16> a = out.load<CELL>(row, column), b = grad.load<CELL>(row, column);
#pragma unroll
        for (int n = 0; n < CELL; n++) {
            mean = fmaf(convert<float>(a.v[n]), convert<float>(b.v[n]), mean);
        }
    }
    mean = along_row(mean, Sum());
    if (row >= p.queries) {
        return {};
    }
    int64_t place = p.place_of(own.batch, own.head, row);
    const float *statistics = p.statistics + place * WKI_ATTENTION_STATISTICS;
    QueryTerms terms = {statistics[WKI_ATTENTION_SHIFT], statistics[WKI_ATTENTION_FACTOR], mean};
    if (strip_column(0) == 0) {
        p.terms[place] = terms;
    }
    return terms;
}

/* A score becomes its weight, and the weight's gradient the score's. */
DEVICE void pass_back(float &score, float &grad, QueryTerms terms) {
    score = weight_of(score, terms.shift) * terms.factor;
    grad = score * (grad - terms.mean);
}

/* -> terms, grad_query */
template <int WIDTH>
__global__ void __launch_bounds__(THREADS, BLOCKS_BY_QUERIES<WIDTH>)
    pass_back_by_queries(const __grid_constant__ Problem p) {
    Share own(p.heads, p.queries, true);
    const QueryTerms terms[] = {find_terms<WIDTH>(p, own, 0), find_terms<WIDTH>(p, own, 1)};
    if (!p.grad_query.exists()) {
        return;
    }
    Factors<WIDTH> query(p.query.at(own.batch, own.head), own.first), grad(p.grad.at(own.batch, own.head), own.first);
    Strip<WIDTH> grad_query;
    for_keys<WIDTH, STEP>(p, own, [&](int first, const auto &keys, const auto &values) {
        Strip<STEP> weights = p.scores<STEP, false>(query, own.first, keys, first), grads;
        grads.add_dots(grad, values, first);
        weights.for_each([&](float &score, int half, int, float &of_it) { pass_back(score, of_it, terms[half]); },
                         grads);
        grad_query.add_rows(grads.rounded(), keys, first);
    });
    grad_query.store(p.grad_query.at(own.batch, own.head), own.first, {p.scale, p.scale});
}

/* terms -> grad_key, grad_value, summed over the heads of the key's group */
template <int WIDTH, bool OF_KEY, bool OF_VALUE>
__global__ void __launch_bounds__(THREADS, BLOCKS_BY_KEYS) pass_back_by_keys(const __grid_constant__ Problem p) {
    constexpr int HELD = 2 * TILE<WIDTH>;
    __shared__ QueryTerms terms[HELD];
    Share own(p.heads / p.group, p.keys, false);
    Factors<WIDTH> key(p.key.at(own.batch, own.head), own.first), value(p.value.at(own.batch, own.head), own.first);
    Strip<WIDTH> grad_key, grad_value;
    auto pass = [&](int first, const auto &queries, const auto &upstream) {
        Strip<STEP> weights = p.scores<STEP, true>(key, own.first, queries, first), grads;
        if constexpr (OF_KEY) {
            grads.add_dots(value, upstream, first);
        }
        const QueryTerms *at = terms + (first & (HELD - 1));
        weights.for_each([&](float &score, int, int i, float &of_it) { pass_back(score, of_it, at[i]); }, grads);
        if constexpr (OF_VALUE) {
            grad_value.add_rows(weights.rounded(), upstream, first);
        }
        if constexpr (OF_KEY) {
            grad_key.add_rows(grads.rounded(), queries, first);
        }
    };
    for (int head = own.head * p.group; head < (own.head + 1) * p.group; head++) {
        auto fetch_terms = [&](int first) {
            if (int row = first + threadIdx.x; threadIdx.x < TILE<WIDTH>) {
                bool has = row < p.queries;
                start_copy(terms + (row & (HELD - 1)), p.terms + p.place_of(own.batch, head, has ? row : 0), has);
            }
        };
        stream<WIDTH, STEP>(p.query.at(own.batch, head), p.grad.at(own.batch, head), p.is_causal ? own.block_first : 0,
                            p.queries, p.is_causal ? own.first / STEP * STEP : 0, own.first < p.keys ? p.queries : 0,
                            fetch_terms, pass);
    }
    if (OF_KEY && p.grad_key.exists()) {
        grad_key.store(p.grad_key.at(own.batch, own.head), own.first, {p.scale, p.scale});
    }
    if (OF_VALUE && p.grad_value.exists()) {
        grad_value.store(p.grad_value.at(own.batch, own.head), own.first, {1, 1});
    }
}

/* Whether the rows are whole aligned packs, and few and short enough for the kernels. */
bool suits(const wki_array &array) {
    constexpr int64_t MAX_SIZE = INT32_MAX / 2; /* they count in int, and a tile past the end */
    int64_t width = array.sizes[WKI_ATTENTION_COLUMN];
    bool does = array.dtype == WK_BF16 && is_aligned(array.data) && array.strides[WKI_ATTENTION_COLUMN] == 1 &&
                width > 0 && width <= WIDE && width % CELL == 0;
    for (int d = 0; d < WKI_ATTENTION_COLUMN; d++) {
        does = does && array.sizes[d] <= MAX_SIZE && (array.sizes[d] == 1 || array.strides[d] % CELL == 0);
    }
    return does;
}

Grid grid_over(const wki_array &owned) {
    const int64_t *sizes = owned.sizes;
    return {sizes[WKI_ATTENTION_BATCH] * sizes[WKI_ATTENTION_HEAD] * divide_up(sizes[WKI_ATTENTION_ROW], OWNED),
            THREADS};
}

template <int WIDTH> void launch_passes(Call &call, const wki_attention_args &args, const Problem &p) {
    if constexpr (HAS_TENSOR_CORES) {
        call.launch(p.grad.exists() ? pass_back_by_queries<WIDTH> : attend<WIDTH>, grid_over(args.query), p);
        auto by_keys = [&](auto kernel, bool is_wanted) {
            call.launch(kernel, is_wanted ? grid_over(args.key) : Grid{0}, p);
        };
        if constexpr (WIDTH == NARROW) {
            by_keys(pass_back_by_keys<WIDTH, true, true>, p.grad_key.exists() || p.grad_value.exists());
        } else { /* the registers hold one gradient at a time */
            by_keys(pass_back_by_keys<WIDTH, true, false>, p.grad_key.exists());
            by_keys(pass_back_by_keys<WIDTH, false, true>, p.grad_value.exists());
        }
    }
}

} // namespace

bool wki_cuda_try_fused_attention(Call &call, const wki_attention_args &args) {
    if (!HAS_TENSOR_CORES || wki_array_present(&args.mask) || args.dropout_p > 0 || !suits(args.query) ||
        !suits(args.key) || !suits(args.value) || !suits(args.out)) {
        return false;
    }
    const int64_t *sizes = args.out.sizes;
    wki_array grad = args.grad;
    QueryTerms *terms = nullptr;
    if (wki_array_present(&grad)) {
        terms = call.allocate<QueryTerms>(numel(&grad) / sizes[WKI_ATTENTION_COLUMN]);
        if (!suits(grad)) {
            grad = args.out; /* for its strides, which are dense */
            grad.data = call.allocate<bfloat16>(numel(&grad));
            call.copy(grad, args.grad);
        }
    }
    Problem p = {args.query,
                 args.key,
                 args.value,
                 args.out,
                 grad,
                 args.grad_query,
                 args.grad_key,
                 args.grad_value,
                 static_cast<float *>(args.statistics.data),
                 terms,
                 static_cast<int>(sizes[WKI_ATTENTION_HEAD]),
                 static_cast<int>(sizes[WKI_ATTENTION_HEAD] / args.key.sizes[WKI_ATTENTION_HEAD]),
                 static_cast<int>(sizes[WKI_ATTENTION_ROW]),
                 static_cast<int>(args.key.sizes[WKI_ATTENTION_ROW]),
                 static_cast<float>(args.scale),
                 args.is_causal};
    bool is_narrow = larger(p.key.first.columns, p.value.first.columns) <= NARROW;
    (is_narrow ? launch_passes<NARROW> : launch_passes<WIDE>)(call, args, p);
    return true;
}
