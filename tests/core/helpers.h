/* Shorthand for the tests of core. */
#ifndef WICK_TESTS_CORE_HELPERS_H
#define WICK_TESTS_CORE_HELPERS_H

#include <pthread.h>

#include "tests/support/test.h"

/* A non-leaf with t's values. */
static inline wk_tensor *times_one(wk_tensor *t) {
    return wk_mul_scalar(t, 1);
}

static inline void backward_with(wk_tensor *t, wk_tensor *upstream) {
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.upstream = WK_TENSORS(upstream);
    wk_autograd_backward(WK_TENSORS(t), WK_NO_TENSORS, &options);
}

/* The gradient of sum(y) for x, with a history of its own. */
static inline wk_tensor *derivative(wk_tensor *y, wk_tensor *x) {
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = true;
    wk_tensor *grad = NULL;
    wk_autograd_grad(&grad, WK_TENSORS(wk_sum(y)), WK_TENSORS(x), &options);
    return grad;
}

static inline size_t live_bytes(void) {
    return wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
}

/* Two hooks. */
static inline wk_tensor *double_in_place(wk_tensor *grad, void *calls) {
    ++*(int *)calls;
    wk_mul_scalar_(grad, 2);
    return NULL;
}

static inline wk_tensor *overwrite(wk_tensor *grad, void *victim) {
    wk_zero_(victim);
    return grad;
}

/* Runs `body` on that many new threads at once, and waits for them. */
static inline void on_threads(int count, void *(*body)(void *), void *argument) {
    pthread_t threads[4];
    ck_assert_int_le(count, 4);
    for (int i = 0; i < count; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, body, argument), 0);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
}

#endif
