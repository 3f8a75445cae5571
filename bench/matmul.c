/* wick-bench-matmul: the float32 matrix product on the workloads' shapes, beside OpenBLAS's if the build found it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <wick/wick.h>
#if HAVE_OPENBLAS
#include <cblas.h>
#endif

#include "measure.h"

enum { ROUNDS = 5, SIDES = HAVE_OPENBLAS ? 2 : 1 };
static const double seconds = 0.05;

/* A linear layer's three products: x W' forward, dy W for the input's gradient, and dy' x for the weight's. */
typedef struct {
    const char *name;
    int m, k, n;
    bool transpose_a, transpose_b;
} shape;

static const shape shapes[] = {
    {"tiny 64-64 forward", 32, 64, 64, false, true},    {"mlp 784-512 forward", 128, 784, 512, false, true},
    {"mlp 784-512 weight", 512, 128, 784, true, false}, {"mlp 512-256 forward", 128, 512, 256, false, true},
    {"mlp 512-256 input", 128, 256, 512, false, false}, {"mlp 512-256 weight", 256, 128, 512, true, false},
    {"mlp 256-10 forward", 128, 256, 10, false, true},  {"mlp 784-512 one sample", 1, 784, 512, false, true},
    {"square", 1024, 1024, 1024, false, false},
};

typedef struct {
    const shape *shape;
    wk_tensor *a, *b, *out;
} product;

static bool multiply_with_wick(void *user) {
    const product *p = user;
    return wk_matmul_out(p->out, p->a, p->b) != NULL;
}

#if HAVE_OPENBLAS
static bool multiply_with_openblas(void *user) {
    const product *p = user;
    const shape *s = p->shape;
    cblas_sgemm(CblasRowMajor, s->transpose_a ? CblasTrans : CblasNoTrans, s->transpose_b ? CblasTrans : CblasNoTrans,
                s->m, s->n, s->k, 1, wk_data_ptr(p->a), s->transpose_a ? s->m : s->k, wk_data_ptr(p->b),
                s->transpose_b ? s->k : s->n, 0, wk_data_ptr(p->out), s->n);
    return true;
}
#endif

static bool (*const multipliers[SIDES])(void *) = {
    multiply_with_wick,
#if HAVE_OPENBLAS
    multiply_with_openblas,
#endif
};

static wk_tensor *random_matrix(int rows, int columns, bool transposed) {
    wk_tensor *stored = wk_randn(transposed ? WK_INTS(columns, rows) : WK_INTS(rows, columns), WK_F32, WK_CPU, NULL);
    return transposed ? wk_transpose(stored, 0, 1) : stored;
}

/* The median GFLOP/s of each side, over alternating rounds. */
static void measure_shape(const shape *s, double rates[SIDES]) {
    wk_scope scope = wk_scope_begin();
    product p = {s, random_matrix(s->m, s->k, s->transpose_a), random_matrix(s->k, s->n, s->transpose_b),
                 wk_empty(WK_INTS(s->m, s->n), WK_F32, WK_CPU)};
    double times[SIDES][ROUNDS] = {{0}};
    for (int turn = 0; turn < SIDES * ROUNDS && !wk_error(); turn++) {
        /* The other side's threads spin for a while before they sleep. */
        nanosleep(&(struct timespec){.tv_nsec = 150000000}, NULL);
        times[turn % SIDES][turn / SIDES] =
            bench_median_ms((bench_task){.step = multipliers[turn % SIDES], .user = &p}, seconds);
    }
    for (int side = 0; side < SIDES; side++) {
        rates[side] = 2e-6 * s->m * s->k * s->n / bench_median(times[side], ROUNDS);
    }
    wk_scope_end(scope, NULL);
}

static void print_rates(const double rates[SIDES]) {
    for (int side = 0; side < SIDES; side++) {
        printf(" %9.1f", rates[side]);
    }
    printf("\n");
}

int main(int argc, char **argv) {
    double threads = 0;
    if (argc != 2 || !bench_parse("THREADS", argv[1], 1, BENCH_MAX_THREADS, true, &threads)) {
        fputs("usage: wick-bench-matmul THREADS\n", stderr);
        return BENCH_EXIT_USAGE;
    }
    wk_set_num_threads((int)threads);
#if HAVE_OPENBLAS
    openblas_set_num_threads((int)threads);
#endif
    printf("%-24s %5s %5s %5s %9s%s\n", "product, in GFLOP/s", "m", "k", "n", "Wick",
           HAVE_OPENBLAS ? "  OpenBLAS" : "");
    const size_t count = sizeof shapes / sizeof *shapes;
    double means[] = {1, 1};
    for (const shape *s = shapes; s < shapes + count; s++) {
        double rates[SIDES];
        measure_shape(s, rates);
        if (wk_error()) {
            fprintf(stderr, "wick-bench-matmul: %s\n", wk_error_message());
            return EXIT_FAILURE;
        }
        printf("%-24s %5d %5d %5d", s->name, s->m, s->k, s->n);
        print_rates(rates);
        for (int side = 0; side < SIDES; side++) {
            means[side] *= pow(rates[side], 1.0 / (double)count);
        }
    }
    printf("%-42s", "geometric mean");
    print_rates(means);
    return EXIT_SUCCESS;
}
