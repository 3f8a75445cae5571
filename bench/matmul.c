/* wick-bench-matmul: the float32 matrix product over many shapes, beside OpenBLAS's if the build found it. It prints a
 * Markdown table. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <wick/wick.h>
#if HAVE_OPENBLAS
#include <cblas.h>
#endif

#include "measure.h"

/* [m, k] times [k, n]. */
typedef struct {
    const char *name;
    int m, k, n;
} shape;

static const shape shapes[] = {
    {"square", 64, 64, 64},
    {"square", 256, 256, 256},
    {"square", 1024, 1024, 1024},
    {"square", 2048, 2048, 2048},
    {"`tiny`", 32, 64, 64},
    {"`mlp`", 128, 784, 512},
    {"`mlp`, a weight's gradient", 512, 128, 784},
    {"`mlp`, the last layer", 128, 256, 10},
    {"`gpt`", 2048, 128, 512},
    {"`gpt`, a weight's gradient", 512, 2048, 128},
    {"`gpt2`", 1024, 768, 3072},
    {"one row", 1, 784, 512},
    {"few rows", 8, 1024, 1024},
    {"few columns", 4096, 256, 16},
    {"shallow", 1024, 16, 1024},
    {"deep", 32, 16384, 32},
    {"odd", 37, 41, 43},
    {"odd", 97, 619, 333},
    {"odd", 1001, 999, 1003},
};

/* A linear layer has three of the four orders: x W' forward, dy W for the input's gradient, dy' x for the weight's. */
enum { TRANSPOSE_B = 1, TRANSPOSE_A = 2, ORDERS = 4 };
enum { SHAPES = sizeof shapes / sizeof *shapes, ROUNDS = 5, SIDES = HAVE_OPENBLAS ? 2 : 1 };
static const double seconds = 0.02;

typedef struct {
    const shape *shape;
    int order;
    wk_tensor *a, *b, *out;
    double ms[SIDES][ROUNDS];
} product;

static bool multiply_with_wick(void *user) {
    const product *p = user;
    return wk_matmul_out(p->out, p->a, p->b) != NULL;
}

#if HAVE_OPENBLAS
static bool multiply_with_openblas(void *user) {
    const product *p = user;
    const shape *s = p->shape;
    bool transpose_a = p->order & TRANSPOSE_A;
    bool transpose_b = p->order & TRANSPOSE_B;
    cblas_sgemm(CblasRowMajor, transpose_a ? CblasTrans : CblasNoTrans, transpose_b ? CblasTrans : CblasNoTrans, s->m,
                s->n, s->k, 1, wk_data_ptr(p->a), transpose_a ? s->m : s->k, wk_data_ptr(p->b),
                transpose_b ? s->k : s->n, 0, wk_data_ptr(p->out), s->n);
    return true;
}
#endif

static bool (*const multipliers[SIDES])(void *) = {
    multiply_with_wick,
#if HAVE_OPENBLAS
    multiply_with_openblas,
#endif
};

static wk_tensor *matrix_of(wk_tensor *values, int rows, int columns, bool transposed) {
    return transposed ? wk_transpose(wk_view(values, WK_INTS(columns, rows)), 0, 1)
                      : wk_view(values, WK_INTS(rows, columns));
}

static void make_products(product products[ORDERS], const shape *s) {
    wk_tensor *a = wk_randn(WK_INTS(s->m, s->k), WK_F32, WK_CPU, NULL);
    wk_tensor *b = wk_randn(WK_INTS(s->k, s->n), WK_F32, WK_CPU, NULL);
    wk_tensor *out = wk_empty(WK_INTS(s->m, s->n), WK_F32, WK_CPU);
    for (int order = 0; order < ORDERS; order++) {
        products[order] = (product){.shape = s,
                                    .order = order,
                                    .a = matrix_of(a, s->m, s->k, order & TRANSPOSE_A),
                                    .b = matrix_of(b, s->k, s->n, order & TRANSPOSE_B),
                                    .out = out};
    }
}

static void measure_in_turns(product products[ORDERS]) {
    for (int turn = 0; turn < SIDES * ROUNDS && !wk_error(); turn++) {
        /* The other side's threads spin for a while before they sleep. */
        nanosleep(&(struct timespec){.tv_nsec = 120000000}, NULL);
        for (product *p = products; p < products + ORDERS; p++) {
            p->ms[turn % SIDES][turn / SIDES] =
                bench_median_ms((bench_task){.step = multipliers[turn % SIDES], .user = p}, seconds);
        }
    }
}

static void print_rates(const double rates[SIDES]) {
    for (int side = 0; side < SIDES; side++) {
        printf("%s %.0f", side > 0 ? "," : "", rates[side]);
    }
    printf(" |");
}

/* Prints the median rates, and multiplies them into the geometric means. */
static void print_row(product products[ORDERS], double means[ORDERS][SIDES]) {
    const shape *s = products->shape;
    printf("| %s | %d, %d, %d |", s->name, s->m, s->k, s->n);
    for (int order = 0; order < ORDERS; order++) {
        double rates[SIDES];
        for (int side = 0; side < SIDES; side++) {
            rates[side] = 2e-6 * s->m * s->k * s->n / bench_median(products[order].ms[side], ROUNDS);
            means[order][side] *= pow(rates[side], 1.0 / SHAPES);
        }
        print_rates(rates);
    }
    printf("\n");
}

static const char usage[] =
    "Usage: wick-bench-matmul THREADS\n"
    "Times the float32 matrix product over many shapes, and prints a Markdown table in GFLOP/s. OpenBLAS is\n"
    "timed beside it, if the build found it.\n";

int main(int argc, char **argv) {
    if (bench_answers_help(argv, usage)) {
        return EXIT_SUCCESS;
    }
    double threads = 0;
    if (argc != 2 || !bench_parse("THREADS", argv[1], 1, BENCH_MAX_THREADS, true, &threads)) {
        fputs(usage, stderr);
        return BENCH_EXIT_USAGE;
    }
    wk_set_num_threads((int)threads);
    const char *isa = wk_cpu_isa();
    printf("GFLOP/s of Wick (%s)", isa ? isa : "no kernels");
#if HAVE_OPENBLAS
    openblas_set_num_threads((int)threads);
    printf(", and then of%s(%s kernels)", OPENBLAS_VERSION, openblas_get_corename());
#endif
    printf(".\n\n| Product | m, k, n | a b | a b' | a' b | a' b' |\n|---|---|---|---|---|---|\n");
    double means[ORDERS][SIDES];
    for (int i = 0; i < ORDERS * SIDES; i++) {
        means[i / SIDES][i % SIDES] = 1;
    }
    for (const shape *s = shapes; s < shapes + SHAPES; s++) {
        wk_scope scope = wk_scope_begin();
        product products[ORDERS];
        make_products(products, s);
        measure_in_turns(products);
        wk_scope_end(scope, NULL);
        if (wk_error()) {
            fprintf(stderr, "wick-bench-matmul: %s\n", wk_error_message());
            return EXIT_FAILURE;
        }
        print_row(products, means);
    }
    printf("| geometric mean | |");
    for (int order = 0; order < ORDERS; order++) {
        print_rates(means[order]);
    }
    printf("\n");
    return EXIT_SUCCESS;
}
