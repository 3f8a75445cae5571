/* The one-thread kernels around a collective, which tell the host of its progress and carry faults across it. */
#include "cuda/call.cuh"
#include "cuda/collectives.h"

namespace {

__global__ void mark_progress(volatile wki_cuda_beacon *beacon, uint64_t progress, Fault fault) {
    beacon->progress = progress;
    if (progress % 2 == 0 && beacon->is_aborted) {
        fault.raise(0, 0, 0);
    }
}

__global__ void confess(int64_t *culprit, int rank, FaultFlag flag) {
    *culprit = flag.is_raised() ? rank : INT64_MAX;
}

__global__ void blame(const int64_t *culprit, Fault fault) {
    if (*culprit != INT64_MAX) {
        fault.raise(*culprit, 0, 0);
    }
}

} // namespace

void wki_cuda_mark_progress(wki_cuda_call *call, wki_cuda_beacon *beacon, uint64_t progress) {
    Fault fault = {wki_cuda_allow_fault(call, WK_ERROR_RANK, "its communicator was aborted")};
    launch_in(call, mark_progress, {1, 1}, beacon, progress, fault);
}

void wki_cuda_confess(wki_cuda_call *call, int64_t *culprit, int rank) {
    launch_in(call, confess, {1, 1}, culprit, rank, FaultFlag{wki_cuda_possible_fault(call)});
}

void wki_cuda_blame(wki_cuda_call *call, const int64_t *culprit) {
    Fault fault = {wki_cuda_allow_fault(call, WK_ERROR_RANK, "a kernel on rank %" PRId64 " found an error")};
    launch_in(call, blame, {1, 1}, culprit, fault);
}
