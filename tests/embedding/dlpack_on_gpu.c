/* DLPack on the simulated GPU, whose work runs only when the host waits. */
#include <cuda_runtime_api.h>

#include "core/tensor/dlpack_abi.h"
#include "tests/cuda/support/helpers.h"

/* As another library would, on a stream that nothing orders with Wick's. */
static float first_value(const void *data) {
    cudaStream_t stream;
    float value = NAN;
    ck_assert(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    ck_assert(cudaMemcpyAsync(&value, data, sizeof value, cudaMemcpyDeviceToHost, stream) == cudaSuccess);
    ck_assert(cudaStreamSynchronize(stream) == cudaSuccess && cudaStreamDestroy(stream) == cudaSuccess);
    return value;
}

TEST(a_lent_tensor_is_ready_for_any_stream_and_names_its_gpu) {
    wk_tensor *t = wk_add_scalar(wk_ones(WK_INTS(3), WK_F32, WK_CUDA(1)), 2);
    DLManagedTensor *lent = wk_to_dlpack(t);
    ck_assert(lent->dl_tensor.device.device_type == kDLCUDA && lent->dl_tensor.device.device_id == 1);
    ck_assert(cudaSetDevice(1) == cudaSuccess && first_value(lent->dl_tensor.data) == 3);
    ck_assert(wk_shares_storage(wk_from_dlpack(lent), t));
}

static void read_and_free(DLManagedTensor *self) {
    *(float *)self->manager_ctx = first_value(self->dl_tensor.data);
    ck_assert(cudaFree(self->dl_tensor.data) == cudaSuccess);
}

TEST(the_deleter_runs_after_the_queued_work) {
    float seen = 0;
    DLManagedTensor source = {{NULL, {kDLCUDA, 0}, 0, {kDLFloat, 32, 1}, NULL, NULL, 0}, &seen, read_and_free};
    ck_assert(cudaMalloc(&source.dl_tensor.data, sizeof(float)) == cudaSuccess);
    wk_scope scope = wk_scope_begin();
    wk_fill_(wk_from_dlpack(&source), 7);
    wk_scope_end(scope, NULL);
    ck_assert(seen == 7);
}
