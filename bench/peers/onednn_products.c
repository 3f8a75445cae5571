/* Preloaded into a peer, this sends PyTorch's float32 matrix products to the oneDNN at the path ONEDNN_LIBRARY. MKL
 * keeps its best kernels for Intel's processors, and oneDNN goes by what a processor can do. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static int (*onednn_sgemm)(char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k, float alpha,
                           const float *a, int64_t lda, const float *b, int64_t ldb, float beta, float *c, int64_t ldc);

/* PyTorch has a copy of oneDNN inside it. If the two bind to each other's symbols, products take a slow path. */
static void load_onednn(void) {
    const char *path = getenv("ONEDNN_LIBRARY");
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND) : NULL;
    *(void **)&onednn_sgemm = library ? dlsym(library, "dnnl_sgemm") : NULL;
    if (!onednn_sgemm) {
        fprintf(stderr, "cannot load oneDNN: %s\n", path ? dlerror() : "ONEDNN_LIBRARY is not set");
        exit(EXIT_FAILURE);
    }
}

void sgemm_(const char *transpose_a, const char *transpose_b, const int *m, const int *n, const int *k,
            const float *alpha, const float *a, const int *lda, const float *b, const int *ldb, const float *beta,
            float *c, const int *ldc);

/* BLAS is column major and oneDNN row major, so the operands change places. */
void sgemm_(const char *transpose_a, const char *transpose_b, const int *m, const int *n, const int *k,
            const float *alpha, const float *a, const int *lda, const float *b, const int *ldb, const float *beta,
            float *c, const int *ldc) {
    static pthread_once_t loaded = PTHREAD_ONCE_INIT; /* not at start-up: a peer's compilers get this library too */
    pthread_once(&loaded, load_onednn);
    if (onednn_sgemm(*transpose_b, *transpose_a, *n, *m, *k, *alpha, b, *ldb, a, *lda, *beta, c, *ldc) != 0) {
        abort();
    }
}
