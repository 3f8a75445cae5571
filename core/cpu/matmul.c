/* The matrix product's kernel: brings the operands into a form that the loops take, and shares out batches and parts of
 * the result. Where a sum is split, the sizes alone decide, so the threads change no bit. */
#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"
#include "core/runtime/allocator.h"

enum { OUT, A, B, ADDEND, OPERANDS };

enum {
    /* Values read a cycle, roughly, which bounds a thin product. Any other does two vectors of multiply-adds. */
    READ_RATE = 4,
    /* A stretch of k is long enough to pay for a partial result, and there are enough for a large machine. */
    MIN_STRETCH = 512,
    MAX_STRETCHES = 64,
    /* With this many for each thread, one more makes little difference. */
    MANY_MATRICES = 8
};

typedef struct {
    const wki_loops *loops;
    wki_gemm gemm;                /* of the first batch */
    wki_stream batches[OPERANDS]; /* over the leading dimensions: where each matrix starts */
    int64_t batch_count;
    wki_thin_loop *thin_loop;
    /* k is cut into stretches of this length. The first goes into the result, and each other into a partial one. */
    int64_t stretch, stretches;
    char *partials;
    /* Each result is cut into a grid of pieces of this size. */
    int64_t piece_rows, piece_columns, row_pieces, column_pieces;
    char *scratch;
    size_t scratch_per_part;
} product;

/* The last two dimensions. The stride of a dimension that broadcasts is 0. */
static inline wki_matrix matrix_of(const wki_array *array) {
    int last = array->rank - 1;
    return (wki_matrix){array->data, last < 1 || array->sizes[last - 1] == 1 ? 0 : array->strides[last - 1],
                        last < 0 || array->sizes[last] == 1 ? 0 : array->strides[last]};
}

static bool has_contiguous_rows(wki_matrix matrix, int64_t columns) {
    return matrix.column_stride == 1 || columns == 1;
}

static bool has_addend(const wki_matmul_args *args) {
    return wki_array_present(&args->addend) && args->beta != 0;
}

/* The product as the loops will see it. A result whose columns are contiguous, or that is one column, is computed as
 * its transpose, b' a', and then this returns true. */
static bool orient(wki_gemm *g, const wki_matmul_args *args) {
    int rank = args->out.rank;
    *g = (wki_gemm){matrix_of(&args->out),
                    matrix_of(&args->a),
                    matrix_of(&args->b),
                    has_addend(args) ? matrix_of(&args->addend) : (wki_matrix){0},
                    args->out.sizes[rank - 2],
                    args->out.sizes[rank - 1],
                    args->a.sizes[rank - 1],
                    args->alpha,
                    args->beta};
    bool swaps = g->out.row_stride == 1 && g->out.column_stride != 1;
    if (swaps) {
        *g = wki_transposed_gemm(g);
    }
    return swaps;
}

/* The loop for a product that is better left unpacked, or NULL. Each dot product ends by adding up a vector, which only
 * a long one pays for. */
static wki_thin_loop *thin_loop_for(const wki_gemm *g, const wki_loops *loops) {
    const int64_t few = wki_min(g->m, g->n);
    if (g->a.column_stride != 1) {
        return NULL;
    }
    if (g->b.row_stride == 1 && (few == 1 || (few <= loops->lanes / 2 && g->k >= 2 * few * loops->lanes))) {
        return loops->dots;
    }
    return g->m == 1 && g->b.column_stride == 1 ? loops->gemv : NULL;
}

static void *matrix_part(const product *p, int operand, wki_matrix matrix, int64_t batch, int64_t row, int64_t column) {
    int64_t run;
    char *start = batch == 0 ? matrix.data : wki_stream_locate(&p->batches[operand], batch, &run);
    return start + (row * matrix.row_stride + column * matrix.column_stride) * p->loops->size;
}

static char *partial_part(const product *p, int64_t stretch, int64_t row, int64_t column) {
    return p->partials + (((stretch - 1) * p->gemm.m + row) * p->gemm.n + column) * p->loops->size;
}

static void multiply_piece(const product *p, const wki_gemm *piece, int part) {
    if (p->thin_loop) {
        p->thin_loop(piece);
    } else {
        p->loops->gemm(piece, p->scratch + (size_t)part * p->scratch_per_part);
    }
}

static void multiply_pieces(void *context, int64_t begin, int64_t end, int part) {
    const product *p = context;
    for (int64_t piece = begin; piece < end; piece++) {
        int64_t column = piece % p->column_pieces * p->piece_columns;
        int64_t row = piece / p->column_pieces % p->row_pieces * p->piece_rows;
        int64_t matrix = piece / p->column_pieces / p->row_pieces;
        /* Only a product with one batch has several stretches. */
        int64_t batch = p->stretches > 1 ? 0 : matrix;
        int64_t stretch = p->stretches > 1 ? matrix : 0;
        wki_gemm g = p->gemm;
        g.m = wki_min(p->piece_rows, g.m - row);
        g.n = wki_min(p->piece_columns, g.n - column);
        g.k = wki_min(p->stretch, g.k - stretch * p->stretch);
        g.a.data = matrix_part(p, A, g.a, batch, row, stretch * p->stretch);
        g.b.data = matrix_part(p, B, g.b, batch, stretch * p->stretch, column);
        if (stretch == 0) {
            g.out.data = matrix_part(p, OUT, g.out, batch, row, column);
            g.addend.data = g.addend.data ? matrix_part(p, ADDEND, g.addend, batch, row, column) : NULL;
        } else {
            g.out = (wki_matrix){partial_part(p, stretch, row, column), p->gemm.n, 1};
            g.addend.data = NULL;
        }
        multiply_piece(p, &g, part);
    }
}

static void add_partials(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const product *p = context;
    for (int64_t row = begin; row < end; row++) {
        void *out = matrix_part(p, OUT, p->gemm.out, 0, row, 0);
        for (int64_t stretch = 1; stretch < p->stretches; stretch++) {
            p->loops->map[WKI_FORMULA_ADD](out, (const void *[]){out, partial_part(p, stretch, row, 0)}, 0, p->gemm.n);
        }
    }
}

/* A weight's gradient is often a small result of a long k. Threads that shared out such a result would each read a
 * whole operand, while those that share out k read only their own samples. */
static void cut_inner_size(product *p) {
    const wki_gemm *g = &p->gemm;
    const int64_t shortest = wki_max(MIN_STRETCH, 2 * wki_max(g->m, g->n));
    p->stretch = g->k;
    p->stretches = 1;
    while (p->batch_count == 1 && p->stretches < MAX_STRETCHES && p->stretch >= 2 * shortest) {
        p->stretches *= 2;
        p->stretch = wki_divide_up(g->k, p->stretches);
    }
}

/* Cuts each result into about `pieces` pieces. A piece reads its rows of a and its columns of b, so the squarest grid
 * reads least. Of equals it takes whole rows, as the element-wise kernels before and after it do. */
static void cut_result(product *p, int64_t pieces) {
    const wki_gemm *g = &p->gemm;
    const int64_t lanes = p->loops->lanes;
    p->piece_rows = g->m;
    p->piece_columns = g->n;
    p->row_pieces = p->column_pieces = 1;
    int64_t least_cost = INT64_MAX;
    for (int64_t across = 1; across <= pieces && pieces > 1; across++) {
        int64_t rows = wki_min(g->m, wki_round_up(wki_divide_up(g->m, pieces / across), lanes));
        int64_t columns = wki_min(g->n, wki_round_up(wki_divide_up(g->n, across), lanes));
        int64_t cost = rows * columns + lanes * (rows + columns);
        if (cost < least_cost) {
            least_cost = cost;
            p->piece_rows = rows;
            p->piece_columns = columns;
            p->row_pieces = wki_divide_up(g->m, rows);
            p->column_pieces = wki_divide_up(g->n, columns);
        }
    }
}

static void copy_array(const wki_array *to, const wki_array *from, wk_dtype compute) {
    wki_cpu_map(WKI_FORMULA_COPY, 0, &(wki_map_job){.out = *to, .in = {*from}, .compute = compute}, 1);
}

/* For arrays of the loops' own type, with no size 0, and a result that has contiguous rows or columns. */
static wk_status multiply(const wki_matmul_args *args) {
    product p;
    wki_gemm *g = &p.gemm;
    bool swapped = orient(g, args);
    const wki_array *arrays[OPERANDS] = {&args->out, swapped ? &args->b : &args->a, swapped ? &args->a : &args->b,
                                         &args->addend};
    p.loops = wki_loops_for[args->out.dtype];
    p.thin_loop = thin_loop_for(g, p.loops);
    p.batch_count = wki_array_numel(arrays[OUT]) / (g->m * g->n);
    cut_inner_size(&p);

    double work = (double)wki_array_numel(arrays[OUT]) * (double)g->k;
    int64_t rate = wki_min(2 * p.loops->lanes, READ_RATE * wki_min(g->m, g->n));
    int parts = wki_parts_for(INT64_MAX, work / (double)rate);
    /* Whole matrices are the cheapest pieces, unless they are too few to share evenly. */
    int64_t matrices = p.batch_count * p.stretches;
    bool matrices_suffice = matrices % parts == 0 || matrices >= MANY_MATRICES * (int64_t)parts;
    int64_t even_cut = parts % matrices == 0 ? parts / matrices : parts;
    cut_result(&p, matrices_suffice ? 1 : even_cut);
    int64_t pieces = matrices * p.row_pieces * p.column_pieces;
    parts = (int)wki_min(parts, pieces);

    p.scratch_per_part = p.thin_loop ? 0 : (size_t)wki_round_up((int64_t)p.loops->gemm_scratch(g), WKI_ALIGNMENT);
    int64_t partial_values = (p.stretches - 1) * g->m * g->n;
    p.scratch = wki_alloc((size_t)parts * p.scratch_per_part + (size_t)(partial_values * p.loops->size));
    if (!p.scratch) {
        return WK_ERROR_MEMORY;
    }
    p.partials = p.scratch + (size_t)parts * p.scratch_per_part;
    if (g->addend.data && !has_contiguous_rows(g->addend, g->n)) {
        copy_array(arrays[OUT], arrays[ADDEND], p.loops->dtype);
        arrays[ADDEND] = arrays[OUT];
        g->addend = g->out;
    }
    if (p.batch_count > 1) {
        wki_order order = {0};
        wki_array leading = args->out;
        leading.rank -= 2;
        wki_order_row_major(&order, &leading, WKI_ALL_DIMS);
        for (int i = 0; i < (g->addend.data ? OPERANDS : ADDEND); i++) {
            wki_stream_open(&p.batches[i], arrays[i], arrays[OUT], &order, p.loops);
        }
    }
    if (pieces == 1) {
        multiply_piece(&p, g, 0);
    } else {
        wki_parallel(pieces, parts, multiply_pieces, &p);
    }
    if (p.stretches > 1) {
        wki_parallel(g->m, wki_parts_for(g->m, (double)partial_values), add_partials, &p);
    }
    wki_free(p.scratch);
    return WK_OK;
}

/* Turns `array` into an uninitialised contiguous one of its shape. Returns the memory, or NULL. */
static void *replace_with_temporary(wki_array *array, int64_t strides[WK_MAX_RANK], const wki_loops *loops) {
    int64_t count = 1;
    for (int d = array->rank - 1; d >= 0; d--) {
        strides[d] = count;
        count *= array->sizes[d];
    }
    array->strides = strides;
    array->dtype = loops->dtype;
    array->data = wki_alloc_array((size_t)count, (size_t)loops->size);
    return array->data;
}

static wk_status multiply_through_temporaries(const wki_matmul_args *args, const wki_loops *loops) {
    wki_matmul_args usable = *args;
    wki_array *arrays[OPERANDS] = {&usable.out, &usable.a, &usable.b, &usable.addend};
    int64_t strides[OPERANDS][WK_MAX_RANK];
    void *temporaries[OPERANDS] = {NULL};
    wk_status status = WK_OK;
    for (int i = 0; i < (has_addend(args) ? OPERANDS : ADDEND) && status == WK_OK; i++) {
        wki_array given = *arrays[i];
        if (i == OUT || given.dtype != loops->dtype) {
            temporaries[i] = replace_with_temporary(arrays[i], strides[i], loops);
            status = temporaries[i] ? WK_OK : WK_ERROR_MEMORY;
        }
        if (temporaries[i] && i != OUT) {
            copy_array(arrays[i], &given, loops->dtype);
        }
    }
    if (status == WK_OK) {
        status = multiply(&usable);
    }
    if (status == WK_OK) {
        copy_array(&args->out, &usable.out, loops->dtype);
    }
    for (int i = 0; i < OPERANDS; i++) {
        wki_free(temporaries[i]);
    }
    return status;
}

/* With an inner size of 0, out = beta * addend. */
static wk_status scale_addend(const wki_matmul_args *args, wk_dtype compute) {
    double factor = has_addend(args) ? args->beta : 0;
    const int64_t none = 0;
    wki_array number = {.data = &factor, .sizes = &none, .strides = &none, .dtype = WK_F64};
    wki_map_job job = {args->out, {has_addend(args) ? args->addend : number, number}, compute};
    return wki_cpu_map(WKI_FORMULA_MUL, 0, &job, 1);
}

wk_status wki_cpu_matmul(const wki_matmul_args *args) {
    const wki_loops *loops = wki_loops_for[args->out.dtype];
    int last = args->out.rank - 1;
    if (wki_array_numel(&args->out) == 0) {
        return WK_OK;
    }
    if (args->a.sizes[last] == 0) {
        return scale_addend(args, loops->dtype);
    }
    wki_matrix out = matrix_of(&args->out);
    bool has_contiguous_dim = has_contiguous_rows(out, args->out.sizes[last]) || out.row_stride == 1;
    return args->out.dtype == loops->dtype && has_contiguous_dim ? multiply(args)
                                                                 : multiply_through_temporaries(args, loops);
}
