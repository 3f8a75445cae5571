/* The CPU's back-end table, and the choice of an instruction set for its loops. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/cpu/kernels.h"
#include "core/runtime/allocator.h"
#include "core/runtime/error.h"

typedef struct {
    const char *name;
    bool (*is_supported)(void);
    const wki_loops *f32, *f64, *i64;
} instruction_set;

static bool has_portable(void) {
    return true;
}

#ifdef __x86_64__
static bool has_avx2(void) {
    __builtin_cpu_init(); /* a host's constructor may get here before the runtime's own has run */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
}

/* Integer work is too small a part of training to be worth a third copy of its loops. */
#define wki_loops_avx512_i64 wki_loops_avx2_i64
#elif defined(__aarch64__)
/* NEON is in the baseline, and its integer loops would be the portable ones. */
#define has_neon has_portable
#define wki_loops_neon_i64 wki_loops_portable_i64
#endif

#define DECLARE_TABLES(isa, _) \
    extern const wki_loops wki_loops_##isa##_f32, wki_loops_##isa##_f64, wki_loops_##isa##_i64;
#define DESCRIBE(isa, _) {#isa, has_##isa, &wki_loops_##isa##_f32, &wki_loops_##isa##_f64, &wki_loops_##isa##_i64},

WKI_EACH_ISA(DECLARE_TABLES, )
static const instruction_set instruction_sets[] = {WKI_EACH_ISA(DESCRIBE, )};

size_t wki_isa;

const wki_loops *wki_loops_for[WK_BOOL + 1];

static pthread_once_t choice_made = PTHREAD_ONCE_INIT;
static const instruction_set *chosen;
static char refusal[256];

static void choose_instruction_set(void) {
    const char *wanted = getenv("WICK_CPU_ISA");
    wanted = wanted ? wanted : "";
    int length = snprintf(refusal, sizeof refusal,
                          "WICK_CPU_ISA is '%.40s'. Unset it, or name kernels that can run here:", wanted);
    for (size_t i = 0; i < sizeof instruction_sets / sizeof *instruction_sets; i++) {
        const instruction_set *set = &instruction_sets[i];
        if (!set->is_supported()) {
            continue;
        }
        if (wanted[0] == '\0' || strcmp(wanted, set->name) == 0) {
            wki_loops_for[WK_F32] = wki_loops_for[WK_BF16] = set->f32;
            wki_loops_for[WK_F64] = set->f64;
            wki_loops_for[WK_I64] = wki_loops_for[WK_U8] = wki_loops_for[WK_BOOL] = set->i64;
            wki_isa = i;
            chosen = set;
            return;
        }
        length += snprintf(refusal + length, sizeof refusal - (size_t)length, " %s", set->name);
    }
}

static void *allocate(int device_index, size_t bytes) {
    (void)device_index;
    return wki_alloc(bytes);
}

static void release(int device_index, void *data) {
    (void)device_index;
    wki_free(data);
}

static wk_status copy_bytes(void *to, const void *from, size_t bytes) {
    if (bytes > 0) {
        memmove(to, from, bytes);
    }
    return WK_OK;
}

extern const struct wki_attention_kernels wki_cpu_attention;
extern const struct wki_batch_norm_kernels wki_cpu_batch_norm;
extern const struct wki_convolution_kernels wki_cpu_convolution;
extern const struct wki_dropout_kernels wki_cpu_dropout;
extern const struct wki_embedding_kernels wki_cpu_embedding;
extern const struct wki_loss_kernels wki_cpu_loss;
extern const struct wki_normalization_kernels wki_cpu_normalization;
extern const struct wki_optimizer_kernels wki_cpu_optimizer;
extern const struct wki_pooling_kernels wki_cpu_pooling;
extern const struct wki_recurrent_kernels wki_cpu_recurrent;

static const wki_backend backend = {
    .allocate = allocate,
    .release = release,
    .upload = copy_bytes,
    .download = copy_bytes,
    .map = wki_cpu_map,
    .arange = wki_cpu_arange,
    .random = wki_cpu_random,
    .reduce = wki_cpu_reduce,
    .norms = wki_cpu_norms,
    .cumsum = wki_cpu_cumsum,
    .topk = wki_cpu_topk,
    .softmax = wki_cpu_softmax,
    .softmax_backward = wki_cpu_softmax_backward,
    .search_sorted = wki_cpu_search_sorted,
    .check_index = wki_cpu_check_index,
    .check_flags = wki_cpu_check_flags,
    .gather = wki_cpu_gather,
    .scatter_add = wki_cpu_scatter_add,
    .accumulate = wki_cpu_accumulate,
    .digest = wki_cpu_digest,
    .matmul = wki_cpu_matmul,
    .attention = &wki_cpu_attention,
    .batch_norm = &wki_cpu_batch_norm,
    .convolution = &wki_cpu_convolution,
    .dropout = &wki_cpu_dropout,
    .embedding = &wki_cpu_embedding,
    .loss = &wki_cpu_loss,
    .normalization = &wki_cpu_normalization,
    .optimizer = &wki_cpu_optimizer,
    .pooling = &wki_cpu_pooling,
    .recurrent = &wki_cpu_recurrent,
};

const wki_backend *wki_cpu_backend(void) {
    pthread_once(&choice_made, choose_instruction_set);
    if (!chosen) {
        wki_fail(WK_ERROR_UNSUPPORTED, "%s", refusal);
        return NULL;
    }
    return &backend;
}

const char *wk_cpu_isa(void) {
    return wki_cpu_backend() ? chosen->name : NULL;
}
