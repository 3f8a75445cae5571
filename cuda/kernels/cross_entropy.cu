/* Cross-entropy and its gradient. A team of threads takes each row: one thread, a warp or a block, by the row's
 * length. Forward reads a row once, rescaling its sum whenever its maximum rises. It saves each row's maximum and the
 * log of its sum, and then the divisor. */
#include "cuda/kernels/softmax_terms.cuh"
#include "cuda/teams.cuh"

#include "core/backend/loss.h"

namespace {

enum { LOGITS, GRAD, TARGET, LOSS, ARRAYS };

struct Problem {
    void *data[ARRAYS];
    wk_dtype target_dtype, loss_dtype;
    Layout<ARRAYS> rows;
    int64_t classes, class_stride; /* of the logits */
    int64_t grad_class_stride;
    Vector weight;
    double *saved;
    wk_reduction reduction;
    int64_t ignore_index;

    DEVICE double &divisor() const {
        return saved[2 * rows.count];
    }
};

/* One row, as a member of its team sees it. */
template <typename T, typename Team> struct Row {
    using Value = compute_t<T>;
    const Problem &problem;
    Offsets<ARRAYS> at;
    const T *logits;
    int64_t target;

    DEVICE Row(const Problem &p, int64_t row)
        : problem(p), at(p.rows.at(row)), logits(static_cast<const T *>(p.data[LOGITS]) + at[LOGITS]),
          target(load_as<int64_t>(p.data[TARGET], p.target_dtype, at[TARGET])) {
    }

    DEVICE bool counts() const {
        return target != problem.ignore_index && target >= 0 && target < problem.classes;
    }
    DEVICE Value weight(int64_t c) const {
        return problem.weight.get<Value>(c, 1);
    }

    /* Calls visit(c, Width<N>()) for this member's runs of N classes. A row of odd length starts anywhere, so single
     * classes lead up to the first whole pack. */
    template <typename Visit> DEVICE void for_each_run(bool may_pack, Visit visit) const {
        constexpr int N = PACK_WIDTH<T>;
        int member = Team::member();
        int64_t packed_begin = 0;
        int64_t packed_end = 0;
        if (Team::SIZE > 1 && may_pack && problem.class_stride == 1) {
            packed_begin = smaller<int64_t>(-reinterpret_cast<uintptr_t>(logits) % 16 / sizeof(T), problem.classes);
            packed_end = packed_begin + (problem.classes - packed_begin) / N * N;
#pragma unroll 2
            for (int64_t c = packed_begin + member * N; c < packed_end; c += Team::SIZE * N) {
                visit(c, Width<N>());
            }
        }
#pragma unroll 1
        for (int64_t i = member; i < problem.classes - (packed_end - packed_begin); i += Team::SIZE) {
            visit(i < packed_begin ? i : i + (packed_end - packed_begin), Width<1>());
        }
    }
    template <int N> DEVICE void load(Value (&x)[N], int64_t c) const {
        load_values<N>(x, logits + c * problem.class_stride);
    }
};

template <typename Value> DEVICE bool is_masked(Value logit) {
    return logit == -static_cast<Value>(INFINITY);
}

/* The softmax of x is exp(x - max - log_sum). */
template <typename Value> struct Terms { Value max, log_sum; };

template <typename T, typename Team> DEVICE Terms<compute_t<T>> terms_of(const Row<T, Team> &row) {
    auto terms = SoftmaxTerms<compute_t<T>>::none();
    row.for_each_run(true, [&](int64_t c, auto width) {
        compute_t<T> x[decltype(width)::value];
        row.load(x, c);
        terms.add(x);
    });
    terms = Team::reduce(terms, MergeTerms());
    return {terms.largest, logarithm_of(terms.sum)};
}

/* Sums over the classes that are not masked: of 1, of the weights, and of the weights times max - x. */
template <typename Value> struct Spread {
    Value count, weights, shortfall;

    DEVICE Spread operator+(Spread other) const {
        return {count + other.count, weights + other.weights, shortfall + other.shortfall};
    }
};

template <typename T, typename Team> DEVICE Spread<compute_t<T>> spread_of(const Row<T, Team> &row, compute_t<T> max) {
    using Value = compute_t<T>;
    Spread<Value> spread = {};
    row.for_each_run(true, [&](int64_t c, auto width) {
        constexpr int N = decltype(width)::value;
        Value x[N];
        row.load(x, c);
#pragma unroll
        for (int i = 0; i < N; i++) {
            Value weight = row.weight(c + i);
            spread = is_masked(x[i]) ? spread : spread + Spread<Value>{1, weight, weight * (max - x[i])};
        }
    });
    return Team::reduce(spread, Sum());
}

template <typename T, typename Team>
DEVICE compute_t<T> loss_of(const Row<T, Team> &row, Terms<compute_t<T>> terms, compute_t<T> smoothing) {
    using Value = compute_t<T>;
    Value x[1];
    row.load(x, row.target);
    Value share = (1 - smoothing) * row.weight(row.target);
    Value minus_log_softmax = terms.max - x[0] + terms.log_sum;
    Value loss = share == 0 && minus_log_softmax > 0 ? 0 : share * minus_log_softmax;
    if (smoothing != 0) {
        Spread<Value> spread = spread_of(row, terms.max);
        loss += (spread.shortfall + spread.weights * terms.log_sum) * smoothing / spread.count;
    }
    return loss;
}

/* Over rows, in float64. */
struct Totals {
    double loss, weight;

    DEVICE Totals operator+(Totals other) const {
        return {loss + other.loss, weight + other.weight};
    }
};

DEVICE void write_result(const Problem &problem, Totals totals) {
    double divisor = problem.reduction == WK_REDUCTION_MEAN ? totals.weight : 1;
    problem.divisor() = divisor;
    if (problem.reduction != WK_REDUCTION_NONE) {
        store_as(problem.data[LOSS], problem.loss_dtype, 0, totals.loss / divisor);
    }
}

/* A single block writes the result itself, which spares a small batch the second launch. */
template <typename T, typename Team>
__global__ void __launch_bounds__(BLOCK, RESIDENT<T, 3>)
    forward_rows(const __grid_constant__ Problem problem, compute_t<T> smoothing, Totals *of_block, Fault fault) {
    using Value = compute_t<T>;
    Totals totals = {};
    for (int64_t r = Team::first_line() + Team::line(); r < problem.rows.count; r += Team::lines_at_once()) {
        Row<T, Team> row(problem, r);
        Terms<Value> terms = {};
        Value loss = 0;
        if (row.counts()) {
            terms = terms_of(row);
            loss = loss_of(row, terms, smoothing);
        }
        if (Team::member() != 0) {
            continue;
        }
        if (row.counts()) {
            totals = totals + Totals{loss, row.weight(row.target)};
        } else if (row.target != problem.ignore_index) {
            fault.raise(row.target, r, problem.classes);
        }
        problem.saved[2 * r] = terms.max;
        problem.saved[2 * r + 1] = terms.log_sum;
        if (problem.reduction == WK_REDUCTION_NONE) {
            store_as(problem.data[LOSS], problem.loss_dtype, row.at[LOSS], loss);
        }
    }
    totals = block_reduce(totals, Sum());
    if (threadIdx.x == 0 && gridDim.x == 1) {
        write_result(problem, totals);
    } else if (threadIdx.x == 0) {
        of_block[blockIdx.x] = totals;
    }
}

__global__ void __launch_bounds__(BLOCK)
    sum_blocks(const __grid_constant__ Problem problem, const Totals *of_block, int64_t blocks) {
    Totals totals = {};
    for (int64_t i = threadIdx.x; i < blocks; i += BLOCK) {
        totals = totals + of_block[i];
    }
    totals = block_reduce(totals, Sum());
    if (threadIdx.x == 0) {
        write_result(problem, totals);
    }
}

template <typename T, typename Team>
__global__ void __launch_bounds__(BLOCK, RESIDENT<T, 3>)
    backward_rows(const __grid_constant__ Problem problem, compute_t<T> smoothing) {
    using Value = compute_t<T>;
    for (int64_t r = Team::first_line() + Team::line(); r < problem.rows.count; r += Team::lines_at_once()) {
        Row<T, Team> row(problem, r);
        T *grad = static_cast<T *>(problem.data[GRAD]) + row.at[GRAD];
        if (!row.counts()) {
#pragma unroll 1
            for (int64_t c = Team::member(); c < problem.classes; c += Team::SIZE) {
                grad[c * problem.grad_class_stride] = T{};
            }
            continue;
        }
        Value max = static_cast<Value>(problem.saved[2 * r]);
        Value upstream = load_as<Value>(problem.data[LOSS], problem.loss_dtype, row.at[LOSS]) /
                         static_cast<Value>(problem.divisor());
        Value target_share = upstream * (1 - smoothing) * row.weight(row.target);
        Value all_shares = target_share;
        Value smooth_share = 0;
        if (smoothing != 0) {
            Spread<Value> spread = spread_of(row, max);
            smooth_share = upstream * smoothing / spread.count;
            all_shares += smooth_share * spread.weights;
        }
        Value scale = all_shares * exponential(-static_cast<Value>(problem.saved[2 * r + 1]));
        bool is_aligned_alike = (reinterpret_cast<uintptr_t>(grad) - reinterpret_cast<uintptr_t>(row.logits)) % 16 == 0;
        row.for_each_run(problem.grad_class_stride == 1 && is_aligned_alike, [&](int64_t c, auto width) {
            constexpr int N = decltype(width)::value;
            Value x[N];
            Value result[N];
            row.load(x, c);
            int target_at = row.target >= c && row.target < c + N ? static_cast<int>(row.target - c) : -1;
#pragma unroll
            for (int i = 0; i < N; i++) {
                result[i] = exponential(x[i] - max) * scale - (i == target_at ? target_share : 0);
            }
            if (smoothing != 0) {
#pragma unroll
                for (int i = 0; i < N; i++) {
                    result[i] -= is_masked(x[i]) ? 0 : smooth_share * row.weight(c + i);
                }
            }
            store_values<N>(grad + c * problem.grad_class_stride, result);
        });
    }
}

/* [N, C, M] as the [N, M] of its first class. */
struct FirstClass {
    int64_t sizes[2] = {}, strides[2] = {};
    wki_array array = {};

    explicit FirstClass(const wki_array &whole) {
        if (wki_array_present(&whole)) {
            for (int d = 0; d < 2; d++) {
                sizes[d] = whole.sizes[2 * d];
                strides[d] = whole.strides[2 * d];
            }
            array = {whole.data, sizes, strides, 2, whole.dtype, false};
        }
    }
    FirstClass(const FirstClass &) = delete;
};

Problem problem_of(const wki_cross_entropy_args &args) {
    return {{args.logits.data, args.grad_logits.data, args.target.data, args.loss.data},
            args.target.dtype,
            args.loss.dtype,
            layout_of(args.target, ALL_DIMS, ROW_MAJOR, FirstClass(args.logits).array,
                      FirstClass(args.grad_logits).array, args.target, args.loss),
            args.logits.sizes[1],
            args.logits.strides[1],
            wki_array_present(&args.grad_logits) ? args.grad_logits.strides[1] : 0,
            vector_of(args.weight),
            static_cast<double *>(args.saved.data),
            args.reduction,
            args.ignore_index};
}

/* Calls body(T(), Team()). One thread takes a row if its classes fit a cache line, or if they lie apart, as in
 * images, and there are rows enough to fill the device: neighbouring threads then read neighbouring rows. */
template <typename Body> void dispatch_rows(const Call &call, const Problem &problem, wk_dtype dtype, Body body) {
    constexpr int64_t FEW_CLASSES = 16;
    constexpr int64_t MANY_CLASSES = 2048; /* at which each thread of a block has a pack of any dtype */
    bool lie_apart = problem.class_stride != 1 && problem.rows.count >= int64_t(BLOCK) * call.multiprocessors;
    dispatch_floating(dtype, [&](auto zero) {
        if (problem.classes <= FEW_CLASSES || lie_apart) {
            body(zero, RowTeam<1>());
        } else if (problem.classes < MANY_CLASSES) {
            body(zero, RowTeam<WARP>());
        } else {
            body(zero, RowTeam<BLOCK>());
        }
    });
}

wk_status cross_entropy(const wki_cross_entropy_args *args) {
    Call call(args->saved);
    Problem problem = problem_of(*args);
    Fault fault = call.fault(WK_ERROR_INDEX,
                             "target %" PRId64 " at position %" PRId64 " is out of range for %" PRId64 " classes");
    dispatch_rows(call, problem, args->logits.dtype, [&](auto zero, auto team) {
        using T = decltype(zero);
        using Team = decltype(team);
        Grid grid = call.cover(larger<int64_t>(problem.rows.count * Team::SIZE, 1));
        Totals *of_block = call.allocate<Totals>(grid.blocks);
        call.launch(forward_rows<T, Team>, grid, problem, static_cast<compute_t<T>>(args->label_smoothing), of_block,
                    fault);
        if (grid.blocks > 1) {
            call.launch(sum_blocks, {1}, problem, of_block, grid.blocks);
        }
    });
    return call.status;
}

wk_status cross_entropy_backward(const wki_cross_entropy_args *args) {
    Call call(args->saved);
    Problem problem = problem_of(*args);
    dispatch_rows(call, problem, args->logits.dtype, [&](auto zero, auto team) {
        using T = decltype(zero);
        using Team = decltype(team);
        call.launch(backward_rows<T, Team>, call.cover(problem.rows.count * Team::SIZE), problem,
                    static_cast<compute_t<T>>(args->label_smoothing));
    });
    return call.status;
}

} // namespace

const wki_loss_kernels wki_cuda_loss = {.cross_entropy = cross_entropy,
                                        .cross_entropy_backward = cross_entropy_backward};
