/* The caching allocator on a GPU, and uploads through pinned memory. */
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdlib.h>

#include "tests/cuda/support/helpers.h"

#define MIB ((int64_t)1 << 20)

static size_t stat_of(wk_memory_counter counter) {
    return wk_memory_stat(GPU, counter);
}

static void take_and_free(int64_t bytes) {
    wk_scope scope = wk_scope_begin();
    wk_empty(WK_INTS(bytes), WK_U8, GPU);
    wk_scope_end(scope, NULL);
}

static void assert_never_waited_or_allocated(sim_counters start) {
    sim_counters used = sim_counters_since(start);
    ck_assert_uint_eq(used.synchronizations, 0);
    ck_assert_uint_eq(used.allocations + used.pinned_allocations, 0);
}

TEST(freed_memory_is_counted_reused_and_given_back) {
    take_and_free(MIB);
    ck_assert_uint_eq(stat_of(WK_MEMORY_LIVE_BYTES), 0);
    ck_assert_uint_eq(stat_of(WK_MEMORY_PEAK_BYTES), MIB);
    ck_assert_uint_eq(stat_of(WK_MEMORY_CACHED_BYTES), MIB);
    ck_assert_uint_eq(wk_memory_stat(WK_CUDA(1), WK_MEMORY_PEAK_BYTES), 0);

    sim_counters start = sim_get_counters();
    take_and_free(MIB - 100);
    assert_never_waited_or_allocated(start);
    ck_assert_uint_eq(stat_of(WK_MEMORY_SYSTEM_ALLOCATIONS), 1);

    wk_memory_reset_peak(GPU);
    wk_shutdown();
    ck_assert_uint_eq(stat_of(WK_MEMORY_PEAK_BYTES) + stat_of(WK_MEMORY_CACHED_BYTES), 0);
    ck_assert_uint_eq(sim_get_counters().live_bytes, 0);
}

TEST(a_full_gpu_gives_up_its_cache_and_then_refuses) {
    sim_get_settings()->memory_bytes = 4 * MIB;
    take_and_free(3 * MIB);
    wk_tensor *kept = wk_empty(WK_INTS(2 * MIB), WK_U8, GPU);
    assert_ok();
    ck_assert_ptr_null(wk_empty_like(wk_expand(kept, WK_INTS(2, -1))));
    assert_error(WK_ERROR_MEMORY, "out of memory", "cuda:0", "4194304", "2097152 in use");
    assert_values(wk_ones(WK_INTS(2), WK_F32, GPU), 1, 1);
}

TEST(a_limit_bounds_the_live_and_the_cached_bytes) {
    wk_memory_set_limit(GPU, 4 * MIB);
    take_and_free(3 * MIB);
    wk_empty(WK_INTS(2 * MIB), WK_U8, GPU);
    ck_assert_uint_eq(sim_get_counters().live_bytes, 2 * MIB);
    take_and_free(3 * MIB);
    assert_error(WK_ERROR_MEMORY, "cuda:0", "limit");
    wk_memory_set_limit(GPU, 0);
    take_and_free(3 * MIB);
}

/* With no caching, and when the cache is emptied, memory goes back while kernels that use it are still queued. */
TEST_EACH(memory_goes_back_only_after_its_last_kernel, 2) {
    setenv("WICK_CUDA_NO_CACHING", _i ? "1" : "0", 1);
    wk_scope scope = wk_scope_begin();
    wk_tensor *doubled = wk_scope_end(scope, wk_mul(wk_prefetch(F32(1, 2, 3), GPU), wk_scalar(2)));
    ck_assert_uint_eq(stat_of(WK_MEMORY_LIVE_BYTES), _i ? 12 : 64);
    wk_memory_empty_cache(GPU);
    assert_values(doubled, 2, 4, 6);
}

/* Each batch is overwritten on the host, and freed on the device, before any of its work has run. */
TEST_EACH(batches_arrive_in_order_with_no_wait_and_no_allocation, 2) {
    wk_tensor *(*move)(wk_tensor *, wk_device) = _i ? wk_prefetch : wk_to_device;
    wk_tensor *total = wk_zeros(WK_INTS(3), WK_F64, GPU);
    wk_tensor *batch = F64(1, 2, 3);
    sim_counters start = {0};
    void *previous[2] = {NULL};
    for (int step = 0; step < 20; step++) {
        start = step == 1 ? sim_get_counters() : start;
        wk_scope scope = wk_scope_begin();
        wk_tensor *inputs = move(batch, GPU);
        wk_tensor *targets = move(wk_add_(batch, wk_scalar(1)), GPU);
        wk_add_(total, wk_mul(inputs, targets));
        /* A prefetch into the last step's memory would have to wait for that step. */
        void *now[] = {wk_data_ptr(inputs), wk_data_ptr(targets)};
        for (int i = 0; i < 2 && move == wk_prefetch; i++) {
            ck_assert(now[i] != previous[0] && now[i] != previous[1]);
        }
        previous[0] = now[0];
        previous[1] = now[1];
        wk_scope_end(scope, NULL);
    }
    assert_never_waited_or_allocated(start);
    assert_values(total, 3080, 3540, 4040);
}

TEST_EACH(an_upload_larger_than_the_pinned_ring_arrives_whole, 2) {
    wk_to_device(F32(1), GPU); /* so that the pieces start off the segments' edges */
    wk_tensor *numbers = wk_arange(0, 4.5 * MIB + 1, 1, WK_I64, WK_CPU);
    wk_tensor *back = wk_to_device((_i ? wk_prefetch : wk_to_device)(numbers, GPU), WK_CPU);
    assert_ok();
    ck_assert_mem_eq(wk_data_ptr(back), wk_data_ptr(numbers), (size_t)wk_numel(numbers) * sizeof(int64_t));
    ck_assert_uint_le(sim_get_counters().pinned_allocations, 2);
}

TEST(host_memory_passed_off_as_a_gpus_is_an_error) {
    float values[2] = {0};
    wk_fill_(wk_from_blob(values, WK_INTS(2), WK_NO_DIMS, WK_F32, GPU, NULL, NULL), 1);
    assert_error(WK_ERROR_DEVICE, "fill_()", "no GPU's memory");
}

static void free_on_the_gpu(void *data, void *count) {
    *(int *)count += cudaFree(data) == cudaSuccess;
}

TEST(a_programs_own_buffer_is_released_only_after_its_last_kernel) {
    void *data = NULL;
    int released = 0;
    ck_assert_int_eq(cudaMalloc(&data, 2 * sizeof(float)), cudaSuccess);
    wk_scope scope = wk_scope_begin();
    wk_tensor *wrapped = wk_from_blob(data, WK_INTS(2), WK_NO_DIMS, WK_F32, GPU, free_on_the_gpu, &released);
    wk_tensor *negated = wk_scope_end(scope, wk_neg(wk_fill_(wrapped, 3)));
    ck_assert_int_eq(released, 1);
    assert_values(negated, -3, -3);
}

typedef struct {
    int number;
    double result;
} worker;

static void *work(void *argument) {
    worker *w = argument;
    wk_device device = WK_CUDA(w->number % 2);
    wk_scope scope = wk_scope_begin();
    wk_tensor *x = wk_full(WK_INTS(2, 2), w->number, WK_F64, device);
    for (int step = 0; step < 50; step++) {
        wk_scope inner = wk_scope_begin();
        wk_copy_(x, wk_addmm(wk_prefetch(F64(1, 1), device), x, wk_eye(2, 2, WK_F64, device), 1, 1));
        wk_scope_end(inner, NULL);
    }
    w->result = wk_item(wk_select(wk_flatten(x, 0, -1), 0, 3));
    wk_scope_end(scope, NULL);
    return NULL;
}

TEST(threads_share_gpus) {
    pthread_t threads[4];
    worker workers[COUNT_OF(threads)];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        workers[i].number = (int)i;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        ck_assert_double_eq(workers[i].result, 50 + (double)i);
    }
    ck_assert_uint_eq(stat_of(WK_MEMORY_LIVE_BYTES), 0);
}
