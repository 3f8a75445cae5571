/* The matrix product for the integer dtypes, which cuBLAS lacks. Sums wrap around. */
#include "cuda/call.cuh"

namespace {

constexpr int TILE = 16;

enum { OUT, A, B, ADDEND, OPERANDS };

struct Product {
    void *data[OPERANDS]; /* the addend's may be NULL */
    wk_dtype dtype;
    int64_t m, n, k;
    uint64_t alpha, beta;
    int64_t row_strides[OPERANDS], column_strides[OPERANDS];
    Layout<OPERANDS> batches;

    DEVICE int64_t offset(int operand, const Offsets<OPERANDS> &batch, int64_t row, int64_t column) const {
        return batch[operand] + row * row_strides[operand] + column * column_strides[operand];
    }
    DEVICE uint64_t get(int operand, const Offsets<OPERANDS> &batch, int64_t row, int64_t column) const {
        return load_as<int64_t>(data[operand], dtype, offset(operand, batch, row, column));
    }
};

/* A block takes one tile of the result at a time, and a thread one element of it. */
__global__ void __launch_bounds__(TILE *TILE) multiply(const __grid_constant__ Product p, int64_t tiles) {
    __shared__ uint64_t a[TILE][TILE], b[TILE][TILE];
    int64_t across = divide_up(p.n, TILE), down = divide_up(p.m, TILE);
    int x = threadIdx.x, y = threadIdx.y;
    for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        int64_t column = tile % across * TILE + x;
        int64_t row = tile / across % down * TILE + y;
        Offsets<OPERANDS> batch = p.batches.at(tile / across / down);
        uint64_t sum = 0;
        for (int64_t first = 0; first < p.k; first += TILE) {
            a[y][x] = row < p.m && first + x < p.k ? p.get(A, batch, row, first + x) : 0;
            b[y][x] = first + y < p.k && column < p.n ? p.get(B, batch, first + y, column) : 0;
            __syncthreads();
            for (int i = 0; i < TILE; i++) {
                sum += a[y][i] * b[i][x];
            }
            __syncthreads();
        }
        if (row < p.m && column < p.n) {
            sum = p.alpha * sum + (p.data[ADDEND] ? p.beta * p.get(ADDEND, batch, row, column) : 0);
            store_as(p.data[OUT], p.dtype, p.offset(OUT, batch, row, column), static_cast<int64_t>(sum));
        }
    }
}

} // namespace

wk_status wki_cuda_multiply_integers(wki_cuda_call *call, const wki_matmul_args *args) {
    const wki_array &out = args->out;
    int rows = out.rank - 2, columns = out.rank - 1;
    Product p = {};
    p.dtype = out.dtype;
    p.m = out.sizes[rows];
    p.n = out.sizes[columns];
    p.k = args->a.sizes[columns];
    p.alpha = convert<int64_t>(args->alpha);
    p.beta = convert<int64_t>(args->beta);
    p.batches = layout_of(out, (1U << rows) - 1, MEMORY_ORDER, out, args->a, args->b, args->addend);
    const wki_array *const arrays[OPERANDS] = {&out, &args->a, &args->b, &args->addend};
    for (int i = 0; i < OPERANDS; i++) {
        const wki_array &array = *arrays[i];
        auto stride_of = [&](int dim) { return dim >= 0 && array.sizes[dim] != 1 ? array.strides[dim] : 0; };
        if (wki_array_present(&array)) {
            p.data[i] = array.data;
            p.row_strides[i] = stride_of(array.rank - 2);
            p.column_strides[i] = stride_of(array.rank - 1);
        }
    }
    int64_t tiles = p.batches.count * divide_up(p.m, TILE) * divide_up(p.n, TILE);
    launch_in(call, multiply, {smaller(tiles, MAX_BLOCKS), dim3(TILE, TILE)}, p, tiles);
    return call->status;
}
