/* What the simulator promises the tests that use it. planted/ shows what it catches, and the contracts what it mimics.
 */
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cuda/support/helpers.h"

TEST(work_runs_only_when_the_host_waits) {
    int *pinned = NULL;
    void *data = NULL;
    cudaMallocHost((void **)&pinned, sizeof *pinned);
    cudaMalloc(&data, sizeof *pinned);
    *pinned = 7;
    cudaMemcpyAsync(pinned, data, sizeof *pinned, cudaMemcpyDeviceToHost, NULL);
    ck_assert_int_eq(cudaStreamQuery(NULL), cudaErrorNotReady);
    ck_assert_int_eq(*pinned, 7);
    ck_assert_int_eq(cudaDeviceSynchronize(), cudaSuccess);
    ck_assert_int_eq(*pinned, -1);
}

TEST(each_call_that_may_block_is_counted) {
    char pageable[8] = "";
    void *data = NULL, *pinned = NULL;
    cudaEvent_t event = NULL;
    cudaMalloc(&data, 8);
    cudaMallocHost(&pinned, 8);
    cudaEventCreate(&event);
    cudaMemcpyAsync(data, pinned, 8, cudaMemcpyHostToDevice, NULL);
    cudaMemsetAsync(data, 0, 8, NULL);
    cudaEventRecord(event, NULL);
    cudaEventQuery(event);
    sim_counters start = sim_get_counters();
    ck_assert(start.allocations == 1 && start.pinned_allocations == 1 && start.uploads == 1 && start.memsets == 1);
    ck_assert(start.live_bytes == 8 && start.synchronizations == 0);

    cudaMemcpyAsync(data, pageable, 8, cudaMemcpyHostToDevice, NULL);
    cudaMemcpy(pinned, data, 8, cudaMemcpyDeviceToHost);
    cudaEventSynchronize(event);
    cudaStreamSynchronize(NULL);
    cudaDeviceSynchronize();
    cudaFree(data);
    cudaFreeHost(pinned);
    sim_counters since = sim_counters_since(start);
    ck_assert_uint_eq(since.synchronizations, 7);
    ck_assert(since.allocations == 0 && since.frees == 1 && since.downloads == 1 && since.live_bytes == 0);
}

TEST(each_device_has_its_own_memory_limit) {
    void *first = NULL, *second = NULL;
    sim_get_settings()->memory_bytes = 1000;
    ck_assert_int_eq(cudaMalloc(&first, 600), cudaSuccess);
    ck_assert_int_eq(cudaMalloc(&second, 401), cudaErrorMemoryAllocation);
    cudaSetDevice(1);
    ck_assert_int_eq(cudaMalloc(&second, 1000), cudaSuccess);
    cudaSetDevice(0);
    ck_assert_int_eq(cudaFree(first), cudaSuccess);
    ck_assert_int_eq(cudaFree(first), cudaErrorInvalidValue);
    ck_assert_int_eq(cudaMalloc(&first, 1000), cudaSuccess);
}

TEST(a_child_forked_after_first_use_has_no_cuda) {
    int count = 0, status = -1;
    ck_assert_int_eq(cudaGetDeviceCount(&count), cudaSuccess);
    pid_t child = fork();
    if (child == 0) {
        _exit(cudaGetDeviceCount(&count));
    }
    waitpid(child, &status, 0);
    ck_assert_int_eq(WEXITSTATUS(status), cudaErrorInitializationError);
}

/* A product of integers is a kernel with barriers and shared memory. One thread's wait may run another's. */
static void *multiply_often(void *right) {
    wk_scope scope = wk_scope_begin();
    wk_tensor *ones = wk_ones(WK_INTS(20, 20), WK_I64, GPU);
    for (int turn = 1; turn <= 20; turn++) {
        int64_t product[20 * 20];
        wk_to_array(wk_matmul(ones, wk_full(WK_INTS(20, 20), turn, WK_I64, GPU)), product, COUNT_OF(product), WK_I64);
        *(int *)right += !wk_error() && product[0] == 20L * turn && product[399] == 20L * turn;
    }
    wk_scope_end(scope, NULL);
    return NULL;
}

TEST(several_host_threads_share_it) {
    pthread_t threads[3];
    int right[3] = {0};
    for (int i = 0; i < 3; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, multiply_often, &right[i]), 0);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_int_eq(right[i], 20);
    }
}
