/* Matrix products as a GPU may round them: fused multiply-adds into one sum of the compute type, in an order that the
 * CPU's kernels do not use. */
#include "tests/cuda/sim/gemm.h"

#include <stdlib.h>

#include "tests/cuda/sim/access.h"
#include "tests/cuda/sim/memory.h"
#include "tests/cuda/sim/reals.h"

static int64_t size_of(cudaDataType type) {
    return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

cudaDataType sim_compute_type(const sim_gemm *gemm) {
    return gemm->c.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F;
}

/* TF32 keeps 10 bits of the fraction. */
static double to_tf32(double value) {
    return isfinite(value) ? wki_float_from_bits((wki_float_bits((float)value) + 0x1000U) & ~0x1FFFU) : value;
}

/* One matrix of the batch, after checking that all of it is the device's. Reads and writes are told apart as two
 * threads, and matrices as blocks, so a result that overlaps an operand or another result is a race. */
static void *matrix_of(const sim_gemm *g, const sim_operand *o, int64_t index, int64_t rows, int64_t columns) {
    bool write = o == &g->c;
    const char *who = write ? "cuBLAS, as C," : o == &g->a ? "cuBLAS, as A," : "cuBLAS, as B,";
    int64_t size = size_of(o->type), height = o->transposed ? columns : rows, width = o->transposed ? rows : columns;
    if (height == 0 || width == 0) {
        return NULL;
    }
    sim_running_thread = write;
    char *matrix = (char *)o->data + index * o->stride * size;
    size_t extent = (size_t)(((width - 1) * o->leading + height) * size);
    if ((uintptr_t)matrix % (size_t)size != 0 || sim_device_of(matrix, extent) != g->device) {
        sim_fault("%s gets %zu bytes that are misaligned or not all its own: %s", who, extent,
                  sim_describe_address(matrix));
    }
    for (int64_t column = 0; column < width; column++) {
        sim_check_range(who, matrix + column * o->leading * size, (size_t)(height * size), write);
    }
    return matrix;
}

static void pack(double *packed, const sim_gemm *g, const sim_operand *o, int64_t index, int64_t rows,
                 int64_t columns) {
    const void *matrix = matrix_of(g, o, index, rows, columns);
    for (int64_t j = 0; matrix && j < columns; j++) {
        for (int64_t i = 0; i < rows; i++) {
            double value = sim_load(matrix, o->type, o->transposed ? j + i * o->leading : i + j * o->leading);
            *packed++ = g->tf32 ? to_tf32(value) : value;
        }
    }
}

static void add_multiple(double *restrict sums, const double *restrict column, double factor, int64_t count,
                         bool narrow) {
    for (int64_t i = 0; narrow && i < count; i++) {
        sums[i] = (float)(sums[i] + column[i] * factor);
    }
    for (int64_t i = 0; !narrow && i < count; i++) {
        sums[i] += column[i] * factor;
    }
}

void sim_run_gemm(void *gemm) {
    const sim_gemm *g = gemm;
    int64_t m = g->m, n = g->n, k = g->k;
    double *a = sim_new((size_t)(m * k + k * n + m) * sizeof(double)), *b = a + m * k, *sums = b + k * n;
    sim_note_launch(g->device, 0);
    for (int64_t index = 0; index < g->batch; index++) {
        sim_note_block();
        pack(a, g, &g->a, index, m, k);
        pack(b, g, &g->b, index, k, n);
        void *c = matrix_of(g, &g->c, index, m, n);
        for (int64_t j = 0; c && j < n; j++) {
            memset(sums, 0, (size_t)m * sizeof(double));
            for (int64_t p = k; p-- > 0;) {
                add_multiple(sums, a + p * m, b[p + j * k], m, sim_compute_type(g) == CUDA_R_32F);
            }
            for (int64_t i = 0, at = j * g->c.leading; i < m; i++, at++) {
                sim_store(c, g->c.type, at,
                          g->alpha * sums[i] + (g->beta == 0 ? 0 : g->beta * sim_load(c, g->c.type, at)));
            }
        }
    }
    free(a);
}
