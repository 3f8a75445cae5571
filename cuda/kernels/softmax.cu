/* Softmax and its gradient. A team reads its line twice, the second time from the cache. */
#include "cuda/kernels/softmax_terms.cuh"
#include "cuda/teams.cuh"

namespace {

enum { OUT, IN, RESULT, OPERANDS };

template <typename T> struct Lines {
    T *data[OPERANDS];
    int64_t steps[OPERANDS]; /* along a line */
    int64_t length;
    Layout<OPERANDS> starts;
    bool logarithm;
};

/* A team's line, which is empty beyond the last. It moves N elements at a time. */
template <typename T, int N> struct Line {
    using Value = compute_t<T>;
    const Lines<T> &all;
    Offsets<OPERANDS> start;
    int64_t length;

    DEVICE Line(const Lines<T> &lines, int64_t index)
        : all(lines), start(lines.starts.at(index)), length(index < lines.starts.count ? lines.length : 0) {
    }

    DEVICE T *at(int operand, int64_t i) const {
        return all.data[operand] + start[operand] + (N > 1 ? i : i * all.steps[operand]);
    }
    DEVICE void load(Value (&values)[N], int operand, int64_t i) const {
        load_values<N>(values, at(operand, i));
    }
};

template <typename T, int N, typename Team> __global__ void forward(const __grid_constant__ Lines<T> lines) {
    using Value = compute_t<T>;
    for (int64_t first = Team::first_line(); first < lines.starts.count; first += Team::lines_at_once()) {
        Line<T, N> line(lines, first + Team::line());
        Value x[N];
        auto terms = SoftmaxTerms<Value>::none();
        for (int64_t i = Team::member() * N; i < line.length; i += Team::SIZE * N) {
            line.load(x, IN, i);
            terms.add(x);
        }
        terms = Team::reduce(terms, MergeTerms());
        Value last = lines.logarithm ? logarithm_of(terms.sum) : 1 / terms.sum;
        for (int64_t i = Team::member() * N; i < line.length; i += Team::SIZE * N) {
            line.load(x, IN, i);
#pragma unroll
            for (int n = 0; n < N; n++) {
                x[n] = lines.logarithm ? (x[n] - terms.largest) - last : exponential(x[n] - terms.largest) * last;
            }
            store_values<N>(line.at(OUT, i), x);
        }
    }
}

template <typename T, int N, typename Team> __global__ void backward(const __grid_constant__ Lines<T> lines) {
    using Value = compute_t<T>;
    for (int64_t first = Team::first_line(); first < lines.starts.count; first += Team::lines_at_once()) {
        Line<T, N> line(lines, first + Team::line());
        Value grad[N];
        Value result[N] = {};
        Value sum = 0;
        for (int64_t i = Team::member() * N; i < line.length; i += Team::SIZE * N) {
            line.load(grad, IN, i);
            if (!lines.logarithm) {
                line.load(result, RESULT, i);
            }
#pragma unroll
            for (int n = 0; n < N; n++) {
                sum += lines.logarithm ? grad[n] : grad[n] * result[n];
            }
        }
        sum = Team::reduce(sum, Sum());
        for (int64_t i = Team::member() * N; i < line.length; i += Team::SIZE * N) {
            line.load(grad, IN, i);
            line.load(result, RESULT, i);
#pragma unroll
            for (int n = 0; n < N; n++) {
                grad[n] = lines.logarithm ? grad[n] - exponential(result[n]) * sum : (grad[n] - sum) * result[n];
            }
            store_values<N>(line.at(OUT, i), grad);
        }
    }
}

template <typename T> bool is_in_packs(const Lines<T> &lines) {
    bool fits = lines.length % PACK_WIDTH<T> == 0;
    for (int a = 0; a < OPERANDS; a++) {
        fits = fits && lines.steps[a] == 1 && is_aligned(lines.data[a]);
        for (int d = 0; d < lines.starts.rank && lines.starts.count > 1; d++) {
            fits = fits && lines.starts.strides[a][d] % PACK_WIDTH<T> == 0;
        }
    }
    return fits;
}

template <typename T, int N, typename Team> void launch(Call &call, const Lines<T> &lines, bool is_backward) {
    call.launch(is_backward ? backward<T, N, Team> : forward<T, N, Team>, Team::grid(lines.starts.count), lines);
}

wk_status run(const wki_array &out, const wki_array &in, const wki_array *given_result, int dim, bool logarithm) {
    if (numel(&out) == 0) {
        return WK_OK;
    }
    Call call(out);
    const wki_array &result = given_result ? *given_result : in;
    dispatch_floating(in.dtype, [&](auto zero) {
        using T = decltype(zero);
        Lines<T> lines = {{static_cast<T *>(out.data), static_cast<T *>(in.data), static_cast<T *>(result.data)},
                          {out.strides[dim], in.strides[dim], result.strides[dim]},
                          in.sizes[dim],
                          layout_of(out, ~(1U << dim), MEMORY_ORDER, out, in, result),
                          logarithm};
        bool are_neighbours = lines.length < WARP || (lines.steps[IN] > 1 && lines.steps[OUT] > 1);
        if (are_neighbours && lines.starts.count >= WARP) {
            launch<T, 1, ColumnTeam>(call, lines, given_result);
            return;
        }
        dispatch_row_team(lines.length, [&](auto team) {
            (is_in_packs(lines) ? launch<T, PACK_WIDTH<T>, decltype(team)>
                                : launch<T, 1, decltype(team)>)(call, lines, given_result);
        });
    });
    return call.status;
}

} // namespace

wk_status wki_cuda_softmax(const wki_array *out, const wki_array *in, int dim, bool logarithm) {
    return run(*out, *in, nullptr, dim, logarithm);
}

wk_status wki_cuda_softmax_backward(const wki_array *out, const wki_array *grad, const wki_array *result, int dim,
                                    bool logarithm) {
    return run(*out, *grad, result, dim, logarithm);
}
