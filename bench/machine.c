/* wick-bench-machine: the two limits that a step can meet, measured with no library in the way. It prints one line of
 * JSON: float32 multiply-adds in registers, and the bandwidth of an optimizer's pattern of access over so much memory.
 * It uses the widest vectors that the processor has, unless WICK_CPU_ISA is avx2. */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "measure.h"

/* More independent chains than any processor needs to keep its multiply-add units busy, and no more than fit in its
 * registers. */
#ifdef __aarch64__
enum { CHAINS = 24 };
#else
enum { CHAINS = 12 };
#endif
enum { ROUNDS = 1 << 20, STREAMS = 4, TRIES = 5 };

static volatile float factor = 0.5F;

typedef struct {
    float *values;
    size_t length; /* of each stream */
} streams;

/* Returns its floating-point operations. The build lets the compiler fuse the multiply and the add. */
#define DEFINE_BURN(isa, attributes, bytes) \
    attributes static double burn_##isa(void) { \
        typedef float vector __attribute__((vector_size(bytes))); \
        const vector half = (vector){0} + factor; \
        vector chains[CHAINS]; \
        for (int i = 0; i < CHAINS; i++) { \
            chains[i] = half + (float)i; \
        } \
        for (int round = 0; round < ROUNDS; round++) { \
            _Pragma("GCC unroll 24") for (int i = 0; i < CHAINS; i++) { \
                chains[i] = chains[i] * half + half; \
            } \
        } \
        volatile vector sink = half; \
        for (int i = 0; i < CHAINS; i++) { \
            sink = sink + chains[i]; \
        } \
        return 2.0 * ROUNDS * CHAINS * (bytes) / sizeof(float); \
    }

/* Reads a part of four streams and writes three of them back. */
#define DEFINE_STREAM(isa, attributes) \
    attributes static void stream_##isa(streams s, size_t first, size_t end) { \
        _Pragma("omp simd") for (size_t i = first; i < end; i++) { \
            float term = s.values[3 * s.length + i]; \
            s.values[i] += term; \
            s.values[s.length + i] += term; \
            s.values[2 * s.length + i] += term; \
        } \
    }

#define DEFINE_LOOPS(isa, attributes, bytes) DEFINE_BURN(isa, attributes, bytes) DEFINE_STREAM(isa, attributes)

DEFINE_LOOPS(baseline, , 16)
#ifdef __x86_64__
DEFINE_LOOPS(avx2, __attribute__((target("avx2,fma"))), 32)
DEFINE_LOOPS(avx512, __attribute__((target("avx512f"))), 64)
#endif

typedef struct {
    double (*burn)(void);
    void (*stream)(streams s, size_t first, size_t end);
} loops;

static loops widest_loops(void) {
#ifdef __x86_64__
    const char *limit = getenv("WICK_CPU_ISA");
    if (__builtin_cpu_supports("avx512f") && !(limit && strcmp(limit, "avx2") == 0)) {
        return (loops){burn_avx512, stream_avx512};
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return (loops){burn_avx2, stream_avx2};
    }
#endif
    return (loops){burn_baseline, stream_baseline};
}

static bool burn_on_all_threads(void *user) {
    double flops = 0;
#pragma omp parallel reduction(+ : flops)
    flops += widest_loops().burn();
    *(double *)user = flops;
    return true;
}

static bool stream_on_all_threads(void *user) {
    const streams *s = user;
#pragma omp parallel
    {
        size_t part = (size_t)omp_get_thread_num();
        size_t parts = (size_t)omp_get_num_threads();
        widest_loops().stream(*s, s->length * part / parts, s->length * (part + 1) / parts);
    }
    return true;
}

/* A peak is the best of several tries, since whatever else the machine does can only slow one down. */
static double best_ms(bench_task task) {
    double best = INFINITY;
    for (int i = 0; i < TRIES; i++) {
        best = fmin(best, bench_median_ms(task, 0.05));
    }
    return best;
}

static const char usage[] =
    "Usage: wick-bench-machine THREADS MIB\n"
    "Measures this machine's two limits, with no library in the way, and prints one line of JSON: the rate of float32\n"
    "multiply-adds in registers, and the bandwidth of an optimizer's pattern of access over MIB mebibytes.\n";

int main(int argc, char **argv) {
    if (bench_answers_help(argv, usage)) {
        return EXIT_SUCCESS;
    }
    double threads = 0;
    double mib = 0;
    if (argc != 3 || !bench_parse("THREADS", argv[1], 1, BENCH_MAX_THREADS, true, &threads) ||
        !bench_parse("MIB", argv[2], 0.01, 1e6, false, &mib)) {
        fputs(usage, stderr);
        return BENCH_EXIT_USAGE;
    }
    omp_set_num_threads((int)threads);
    double flops = 0;
    double burn_ms = best_ms((bench_task){.step = burn_on_all_threads, .user = &flops});

    /* Streams a quarter of a page apart do not compete for the same cache sets. */
    streams s = {NULL, (size_t)(mib * 1024 * 1024 / STREAMS / 4096) * 1024 + 256};
    s.values = aligned_alloc(64, STREAMS * s.length * sizeof(float));
    if (!s.values) {
        fprintf(stderr, "wick-bench-machine: cannot allocate %g MiB\n", mib);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < STREAMS * s.length; i++) {
        s.values[i] = 1;
    }
    double stream_ms = best_ms((bench_task){.step = stream_on_all_threads, .user = &s});
    double bytes = (2.0 * STREAMS - 1) * (double)s.length * sizeof(float);
    printf("{\"gflops\": %.1f, \"gb_per_s\": %.1f}\n", flops / burn_ms / 1e6, bytes / stream_ms / 1e6);
    free(s.values);
    return EXIT_SUCCESS;
}
