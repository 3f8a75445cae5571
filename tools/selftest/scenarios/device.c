/* A GPU's memory, faults and streams, while it is really full or busy. */
#include <stdio.h>
#include <string.h>

#include "tools/selftest/scenarios.h"

/* Clears the error if it is the expected one. */
static bool has_failed_with(wk_status status, const char *words) {
    bool has = wk_error() == status && strstr(wk_error_message(), words);
    if (has) {
        printf("    %s\n", wk_error_message());
        wk_error_clear();
    }
    return has;
}

/* Queues some milliseconds of work, which gives ones. */
static wk_tensor *slow_ones(wk_device device) {
    enum { SIZE = 4096 };
    wk_tensor *ones = wk_ones(WK_INTS(SIZE, SIZE), WK_F32, device);
    return wk_div_scalar(wk_select(wk_select(wk_matmul(ones, ones), 0, -1), 0, -1), SIZE);
}

static bool a_full_card_is_survived(wk_device device, const void *details) {
    (void)details;
    const int64_t gib = 1 << 30;
    int64_t held = 0;
    wk_scope scope = wk_scope_begin();
    while (wk_zeros(WK_INTS(gib), WK_U8, device)) {
        held++;
    }
    bool refuses = has_failed_with(WK_ERROR_MEMORY, "out of memory");
    wk_scope_end(scope, NULL);
    /* Only the cache's blocks can make room for this. */
    wk_tensor *most = wk_ones(WK_INTS(held * gib / 4 * 3), WK_U8, device);
    return refuses && held > 0 && wk_item(wk_sum(most)) == (double)wk_numel(most) && wk_item(slow_ones(device)) == 1;
}

static bool a_fault_moves_no_weight(wk_device device, const void *details) {
    (void)details;
    wk_tensor *weights = wk_requires_grad_(wk_ones(WK_INTS(4, 3), WK_F32, device), true);
    wk_optimizer *optimizer = wk_adamw_new(WK_TENSORS(weights), NULL);
    bool passes = true;
    for (int last = 4; last >= 3; last--) {
        wk_optimizer_zero_grad(optimizer);
        wk_tensor *rows = wk_embedding(wk_arange(0, last + 1, 1, WK_I64, device), weights, -1);
        wk_backward(wk_mul(wk_sum(rows), slow_ones(device)));
        passes &= wk_optimizer_step(optimizer) == WK_OK;
        wk_device_synchronize(device);
        passes &= last == 3 || has_failed_with(WK_ERROR_INDEX, "an earlier embedding");
        passes &= last == 3 ? wk_item(wk_max(weights)) < 1 : wk_item(wk_min(weights)) == 1;
    }
    wk_optimizer_free(optimizer);
    return passes;
}

/* The host runs ahead and writes its one buffer again at once, and each batch is larger than the ring of uploads. */
static bool batches_arrive_whole(wk_device device, const void *details) {
    (void)details;
    enum { BATCHES = 24, SIZE = 5 << 20 };
    wk_tensor *buffer = wk_empty(WK_INTS(SIZE), WK_F32, WK_CPU);
    wk_tensor *wrong = wk_zeros(WK_NO_DIMS, WK_I64, device);
    for (int i = 0; i < BATCHES; i++) {
        wk_scope scope = wk_scope_begin();
        wk_tensor *batch = (i % 8 == 7 ? wk_to_device : wk_prefetch)(wk_fill_(buffer, i), device);
        wk_add_(wrong, wk_sum(wk_ne(batch, wk_scalar(i))));
        wk_add_(wrong, wk_sum(wk_ne(batch, wk_mul_scalar(slow_ones(device), i))));
        wk_scope_end(scope, NULL);
    }
    return wk_item(wrong) == 0;
}

const scenario device_scenarios[] = {
    {"running out of memory is an error, and work goes on", a_full_card_is_survived, NULL},
    {"a bad index is reported by the next read, and moves no weight", a_fault_moves_no_weight, NULL},
    {"prefetched batches arrive whole while the GPU is busy", batches_arrive_whole, NULL},
    {0},
};
