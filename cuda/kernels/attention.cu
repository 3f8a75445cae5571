/* Attention as batched matrix products around one kernel for the softmax, a bounded chunk of the scores at a time.
 * Backward computes each chunk again. attention_rows.cuh has the kernels, and the matrices' layout. */
#include "cuda/kernels/attention_rows.cuh"

namespace {

/* Enough work for each launch to fill the device several times over, in about the size of its second-level cache. */
constexpr int64_t SCORES_PER_MULTIPROCESSOR = 64 << 10;
/* Under a causal mask a chunk leaves out the keys after its last query, so it has few queries and more matrices. */
constexpr int64_t CAUSAL_QUERIES = 256;
/* Rows on multiples of 16 bytes, in bfloat16 too, which cuBLAS's fastest kernels need. */
constexpr int64_t PITCH_MULTIPLE = 8;

Strided strided_of(const wki_array &array) {
    Strided strided = {wki_array_present(&array) ? array.data : nullptr, array.dtype, {}};
    for (int d = 0; d < 4 && strided.data; d++) {
        strided.strides[d] = array.sizes[d] == 1 ? 0 : array.strides[d];
    }
    return strided;
}

/* An array as row-major matrices, one for each batch and key head. If it does not lie that way it has a stand-in in
 * scratch memory: a copy costs far less than the scores do, and lets one call of cuBLAS take all the matrices. */
struct Operand {
    enum { BATCH, KEY_HEAD, ROW, MEMBER, COLUMN, RANK };
    Call &call;
    const wki_array &array;
    int64_t sizes[RANK] = {}, strides[RANK] = {}, packed_strides[RANK] = {};
    int64_t count = 1;
    char *data = nullptr;

    Operand(Call &owner, const wki_array &given, int64_t key_heads) : call(owner), array(given) {
        if (!exists()) {
            return;
        }
        const int sources[RANK] = {WKI_ATTENTION_BATCH, WKI_ATTENTION_HEAD, WKI_ATTENTION_ROW, WKI_ATTENTION_HEAD,
                                   WKI_ATTENTION_COLUMN};
        int64_t group = array.sizes[WKI_ATTENTION_HEAD] / key_heads;
        bool is_packed = true;
        for (int d = RANK - 1; d >= 0; d--) {
            sizes[d] = d == KEY_HEAD ? key_heads : d == MEMBER ? group : array.sizes[sources[d]];
            strides[d] = array.strides[sources[d]] * (d == KEY_HEAD ? group : 1);
            packed_strides[d] = count;
            is_packed = is_packed && (sizes[d] == 1 || strides[d] == count);
            count *= sizes[d];
        }
        data = is_packed || count == 0 ? static_cast<char *>(array.data) : call.allocate<char>(bytes());
    }

    bool exists() const {
        return wki_array_present(&array);
    }
    int64_t bytes() const {
        return count * static_cast<int64_t>(element_size(array.dtype));
    }
    int64_t width() const {
        return sizes[COLUMN];
    }

    void copy(bool outward) const {
        wki_array given = {array.data, sizes, strides, RANK, array.dtype, false};
        wki_array packed = {data, sizes, packed_strides, RANK, array.dtype, false};
        if (exists() && data != array.data) {
            call.copy(outward ? given : packed, outward ? packed : given);
        }
    }
    void fetch() const {
        copy(false);
    }
    void deliver() const {
        copy(true);
    }

    Matrices from(int64_t matrix, int64_t row) const {
        int64_t offset = matrix * packed_strides[KEY_HEAD] + row * packed_strides[ROW];
        return {data + offset * element_size(array.dtype), array.dtype, width(), 1, packed_strides[KEY_HEAD]};
    }
    Matrices for_queries(const Chunk &chunk) const {
        return from(chunk.first_matrix, chunk.first_query);
    }
    Matrices for_keys(const Chunk &chunk) const {
        return from(chunk.first_matrix, 0);
    }
};

/* What both passes do. */
template <typename T> struct Pass {
    using Value = compute_t<T>;
    Call &call;
    const wki_attention_args &args;
    int64_t key_heads = args.key.sizes[WKI_ATTENTION_HEAD];
    int64_t matrices = args.key.sizes[WKI_ATTENTION_BATCH] * key_heads;
    Operand query{call, args.query, key_heads}, key{call, args.key, key_heads}, value{call, args.value, key_heads};
    AttentionRows<T> rows = {};
    int64_t chunk_queries, chunk_matrices, workspace;

    Pass(Call &owner, const wki_attention_args &arguments) : call(owner), args(arguments) {
        rows.key_heads = divider_of(key_heads);
        rows.group = divider_of(query.sizes[Operand::MEMBER]);
        rows.query_length = query.sizes[Operand::ROW];
        rows.key_length = key.sizes[Operand::ROW];
        rows.value_width = value.width();
        rows.mask = strided_of(args.mask);
        rows.out = strided_of(args.out);
        rows.grad = strided_of(args.grad);
        rows.statistics = static_cast<Value *>(args.statistics.data);
        rows.is_causal = args.is_causal;
        rows.drops = args.dropout_p > 0;
        rows.draw = args.draw;
        rows.threshold = wki_dropout_threshold(args.dropout_p);
        rows.dropout_scale = static_cast<Value>(wki_dropout_scale(args.dropout_p));

        int64_t budget = call.multiprocessors * SCORES_PER_MULTIPROCESSOR;
        int64_t per_query = rows.group.size * pitch_for(keys_before(rows.query_length));
        chunk_queries = smaller(rows.query_length, larger<int64_t>(1, budget / per_query));
        chunk_queries = args.is_causal ? smaller(chunk_queries, CAUSAL_QUERIES) : chunk_queries;
        chunk_matrices = smaller(matrices, larger<int64_t>(1, budget / (chunk_queries * per_query)));
        workspace = chunk_matrices * chunk_queries * per_query;
        rows.scores = call.allocate<Value>(workspace);
        rows.weights = narrow_twin(rows.scores);
    }

    T *narrow_twin(Value *wide) {
        return std::is_same_v<T, Value> ? reinterpret_cast<T *>(wide) : call.allocate<T>(workspace);
    }
    int64_t keys_before(int64_t query_end) const {
        return args.is_causal ? smaller(rows.key_length, query_end) : rows.key_length;
    }
    static int64_t pitch_for(int64_t keys) {
        return divide_up(keys, PITCH_MULTIPLE) * PITCH_MULTIPLE;
    }
    int64_t height() const {
        return rows.chunk.queries.size * rows.group.size;
    }
    template <typename Element> Matrices tiles(Element *data) const {
        return {data, dtype_of<Element>, rows.chunk.pitch, 1, height() * rows.chunk.pitch};
    }

    /* tiles = alpha * (a row for each query) (a row for each key)' */
    void multiply_rows(Value *out, const Operand &of_queries, const Operand &of_keys, double alpha) {
        const Chunk &c = rows.chunk;
        call.gemm(c.matrices, height(), c.keys, of_keys.width(), tiles(out), of_queries.for_queries(c),
                  transposed(of_keys.for_keys(c)), alpha);
    }
    void sum_over_keys(const Operand &out, T *weights, const Operand &of_keys, double alpha) {
        const Chunk &c = rows.chunk;
        if (out.exists()) {
            call.gemm(c.matrices, height(), out.width(), c.keys, out.for_queries(c), tiles(weights),
                      of_keys.for_keys(c), alpha);
        }
    }
    void add_over_queries(const Operand &out, T *weights, const Operand &of_queries, double alpha) {
        const Chunk &c = rows.chunk;
        if (out.exists()) {
            call.gemm(c.matrices, c.keys, out.width(), height(), out.for_keys(c), transposed(tiles(weights)),
                      of_queries.for_queries(c), alpha, 1);
        }
    }

    /* Calls body(Team()) with each chunk in `rows`, and its scores made. */
    template <typename Body> void for_each_chunk(Body body) {
        query.fetch();
        key.fetch();
        value.fetch();
        for (int64_t matrix = 0; matrix < matrices; matrix += chunk_matrices) {
            for (int64_t first = 0; first < rows.query_length && !call.status; first += chunk_queries) {
                int64_t queries = smaller(chunk_queries, rows.query_length - first);
                int64_t keys = keys_before(first + queries);
                rows.chunk = {matrix, smaller(chunk_matrices, matrices - matrix),
                              first,  divider_of(queries),
                              keys,   pitch_for(keys)};
                multiply_rows(rows.scores, query, key, args.scale);
                dispatch_row_team(keys, body);
            }
        }
    }

    MaskGradient mask_gradient() const {
        const Chunk &c = rows.chunk;
        int64_t first_batch = c.first_matrix / key_heads;
        const int64_t counts[4] = {divide_up(c.first_matrix + c.matrices, key_heads) - first_batch,
                                   key_heads * rows.group.size, c.queries.size, c.keys};
        MaskGradient mask = {strided_of(args.grad_mask), {first_batch, 0, c.first_query, 0}, {}, {}, 1};
        for (int d = 0; d < 4; d++) {
            mask.shares[d] = args.grad_mask.sizes[d] == 1 ? counts[d] : 1;
            mask.elements[d] = divider_of(counts[d] / mask.shares[d]);
            mask.count *= mask.elements[d].size;
        }
        return mask;
    }
};

template <typename T> void run_forward(Call &call, const wki_attention_args &args) {
    Pass<T> p(call, args);
    Operand out(call, args.out, p.key_heads);
    p.for_each_chunk([&](auto team) {
        call.launch(weigh_rows<T, decltype(team)>, team.grid(p.rows.count()), p.rows);
        p.sum_over_keys(out, p.rows.weights, p.value, 1);
    });
    out.deliver();
}

template <typename T> void run_backward(Call &call, const wki_attention_args &args) {
    Pass<T> p(call, args);
    bool wants_mask = wki_array_present(&args.grad_mask);
    p.rows.weight_grads = call.allocate<compute_t<T>>(p.workspace);
    p.rows.score_grads = p.narrow_twin(p.rows.weight_grads);
    p.rows.keeps_score_grads = wants_mask && !std::is_same_v<T, compute_t<T>>;
    Operand grad(call, args.grad, p.key_heads);
    Operand grad_query(call, args.grad_query, p.key_heads);
    Operand grad_key(call, args.grad_key, p.key_heads);
    Operand grad_value(call, args.grad_value, p.key_heads);
    grad.fetch();
    call.clear(grad_key.data, grad_key.exists() ? grad_key.bytes() : 0);
    call.clear(grad_value.data, grad_value.exists() ? grad_value.bytes() : 0);
    p.for_each_chunk([&](auto team) {
        p.multiply_rows(p.rows.weight_grads, grad, p.value, 1);
        call.launch(differentiate_rows<T, decltype(team)>, team.grid(p.rows.count()), p.rows);
        p.sum_over_keys(grad_query, p.rows.score_grads, p.key, args.scale);
        p.add_over_queries(grad_key, p.rows.score_grads, p.query, args.scale);
        p.add_over_queries(grad_value, p.rows.weights, grad, 1);
        if (wants_mask) {
            MaskGradient mask = p.mask_gradient();
            call.launch(add_mask_gradient<T>, call.cover(mask.count), p.rows, mask);
        }
    });
    grad_query.deliver();
    grad_key.deliver();
    grad_value.deliver();
}

template <bool IS_BACKWARD> wk_status run(const wki_attention_args *args) {
    Call call(args->out);
    dispatch_floating(args->out.dtype, [&](auto zero) {
        (IS_BACKWARD ? run_backward<decltype(zero)> : run_forward<decltype(zero)>)(call, *args);
    });
    return call.status;
}

} // namespace

const wki_attention_kernels wki_cuda_attention = {.forward = run<false>, .backward = run<true>};
