/* bfloat16 products on tensor cores, for kernels that keep a product's result in registers. A warp holds a strip of 16
 * rows, and multiplies it with rows that lie in shared memory. All 32 lanes must make each call.
 *
 * A strip is made of cells of 8 x 8. In each cell, lane l has columns 2 * (l % 4) and the next of row l / 4. */
#ifndef WICK_CUDA_TENSOR_CORES_CUH
#define WICK_CUDA_TENSOR_CORES_CUH

#include "cuda/block.cuh"

/* The instructions. The simulator has doubles of them. */
#ifdef __CUDACC__
constexpr int ARCHITECTURES[] = {__CUDA_ARCH_LIST__}; /* the oldest comes first */
constexpr bool HAS_TENSOR_CORES = ARCHITECTURES[0] >= 800;

/* sums [16, 8] += a [16, 16] b [16, 8]. The cells of a go down and then across, and those of b are transposed. */
DEVICE void multiply_cells(float (&sums)[2][2], const uint32_t (&a)[4], uint32_t upper_b, uint32_t lower_b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[1][0]), "+f"(sums[1][1])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(upper_b), "r"(lower_b));
}

/* Four cells from shared memory. Lane l says where row l % 8 of cell l / 8 is. */
template <bool TRANSPOSES> DEVICE void load_cells(uint32_t (&cells)[4], const void *row) {
    auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
    if constexpr (TRANSPOSES) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(cells[0]), "=r"(cells[1]), "=r"(cells[2]), "=r"(cells[3])
                     : "r"(address)
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(cells[0]), "=r"(cells[1]), "=r"(cells[2]), "=r"(cells[3])
                     : "r"(address)
                     : "memory");
    }
}

/* Starts to copy 16 bytes, or zeros, from global to shared memory, past the registers. */
DEVICE void start_copy(void *to, const void *from, bool reads) {
    auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(reads ? 16 : 0)
                 : "memory");
}

/* Waits for the thread's own copies. */
DEVICE void finish_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
}
#endif

constexpr int CELL = 8, STRIP = 2 * CELL, LANES_IN_A_ROW = 4;

/* A lane's place in a strip: its row in each half, and the first of its two columns in each cell. */
DEVICE int strip_row(int half) {
    return half * CELL + threadIdx.x % WARP / LANES_IN_A_ROW;
}

DEVICE int strip_column(int cell) {
    return cell * CELL + threadIdx.x % LANES_IN_A_ROW * 2;
}

/* A matrix in global memory, whose rows are whole aligned packs. It reads as zeros beyond its edges. */
template <typename T> struct Matrix {
    T *data;
    int64_t row_stride;
    int rows, columns;

    DEVICE bool has(int row, int column) const {
        return row < rows && column < columns;
    }
    template <int N> DEVICE Pack<T, N> load(int row, int column) const {
        return has(row, column) ? load_pack<N>(data + row * row_stride + column) : Pack<T, N>{};
    }
};

/* A matrix's rows in shared memory, from a multiple of ROWS on. One more pack in each puts a cell's rows in different
 * banks. */
template <int ROWS, int WIDTH> struct alignas(16) Tile {
    bfloat16 v[ROWS][WIDTH + CELL];

    /* By the whole block. The rows are there after finish_copies and a barrier. */
    template <int THREADS> DEVICE void start_filling(const Matrix<bfloat16> &from, int first_row) {
        constexpr int ACROSS = WIDTH / CELL, DOWN = THREADS / ACROSS;
        int row = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * CELL;
        const bfloat16 *source = from.data + (first_row + row) * from.row_stride + column;
#pragma unroll
        for (int i = 0; i < ROWS; i += DOWN) {
            bool has = from.has(first_row + row + i, column);
            start_copy(&v[row + i][column], has ? source + i * from.row_stride : from.data, has);
        }
    }
};

/* A strip of bfloat16, which is a product's left side. */
template <int WIDTH> struct Factors {
    uint32_t squares[WIDTH / STRIP][4];

    DEVICE uint32_t &pair(int cell, int half) {
        return squares[cell / 2][cell % 2 * 2 + half];
    }
    DEVICE Factors() {
    }
    DEVICE Factors(const Matrix<bfloat16> &from, int first_row) {
#pragma unroll
        for (int i = 0; i < WIDTH / CELL * 2; i++) {
            Pack<bfloat16, 2> values = from.load<2>(first_row + strip_row(i % 2), strip_column(i / 2));
            memcpy(&pair(i / 2, i % 2), &values, sizeof values);
        }
    }
};

/* A strip of float32, which is a product's result. */
template <int WIDTH> struct Strip {
    float v[WIDTH / CELL][2][2] = {}; /* by cell, half and column */

    /* Calls visit(value, half, column) with each of the lane's values, and those in its place in the other strips. */
    template <typename Visit, typename... Others> DEVICE void for_each(Visit visit, Others &...others) {
#pragma unroll
        for (int i = 0; i < WIDTH / CELL * 4; i++) {
            int cell = i / 4, half = i / 2 % 2;
            visit(v[cell][half][i % 2], half, strip_column(cell) + i % 2, others.v[cell][half][i % 2]...);
        }
    }

    /* Adds a b', where b is the matrix's WIDTH rows from `first` on, which the tile holds. */
    template <int ROWS, int DEPTH>
    DEVICE void add_dots(const Factors<DEPTH> &a, const Tile<ROWS, DEPTH> &tile, int first) {
        int row = unsigned(first) % ROWS + threadIdx.x % CELL + threadIdx.x % WARP / STRIP * CELL;
        int column = threadIdx.x % STRIP / CELL * CELL;
        add_squares<false>(a, [&](int k, int j) { return &tile.v[row + j * STRIP][column + k * STRIP]; });
    }

    /* Adds a b, where b is the matrix's DEPTH rows from `first` on, likewise. */
    template <int ROWS, int DEPTH>
    DEVICE void add_rows(const Factors<DEPTH> &a, const Tile<ROWS, WIDTH> &tile, int first) {
        int row = unsigned(first) % ROWS + threadIdx.x % STRIP;
        int column = threadIdx.x % WARP / STRIP * CELL;
        add_squares<true>(a, [&](int k, int j) { return &tile.v[row + k * STRIP][column + j * STRIP]; });
    }

    template <bool TRANSPOSES, int DEPTH, typename Locate>
    DEVICE void add_squares(const Factors<DEPTH> &a, Locate locate) {
#pragma unroll
        for (int k = 0; k < DEPTH / STRIP; k++) {
#pragma unroll
            for (int j = 0; j < WIDTH / STRIP; j++) {
                uint32_t b[4];
                load_cells<TRANSPOSES>(b, locate(k, j));
                multiply_cells(v[2 * j], a.squares[k], b[0], b[1]);
                multiply_cells(v[2 * j + 1], a.squares[k], b[2], b[3]);
            }
        }
    }

    DEVICE Factors<WIDTH> rounded() const {
        Factors<WIDTH> factors;
#pragma unroll
        for (int i = 0; i < WIDTH / CELL * 2; i++) {
            factors.pair(i / 2, i % 2) = round_pair(v[i / 2][i % 2][0], v[i / 2][i % 2][1]);
        }
        return factors;
    }

    /* Stores what lies within the matrix, with each half times its factor. */
    template <typename T> DEVICE void store(const Matrix<T> &to, int first_row, const float (&factors)[2]) const {
#pragma unroll
        for (int i = 0; i < WIDTH / CELL * 2; i++) {
            int cell = i / 2, half = i % 2, row = first_row + strip_row(half);
            const float pair[] = {v[cell][half][0] * factors[half], v[cell][half][1] * factors[half]};
            if (to.has(row, strip_column(cell))) {
                store_values<2>(to.data + row * to.row_stride + strip_column(cell), pair);
            }
        }
    }
};

#endif
