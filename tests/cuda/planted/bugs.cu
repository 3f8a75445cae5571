/* The planted bugs. Most of them would give the right result on a real GPU, most of the time. */
#include "tests/cuda/planted/bugs.h"

#include <cublas_v2.h>

#include "cuda/elements.cuh"

extern __shared__ __align__(16) unsigned char wki_dynamic_shared[];

namespace {

constexpr int N = 64;

/* A stream, and N floats on the device that count from 0. */
struct Scene {
    cudaStream_t stream, other;
    cudaEvent_t event;
    float *data, *out, *pinned;

    Scene() {
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
        cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
        cudaEventCreate(&event);
        cudaMalloc(&data, N * sizeof(float));
        cudaMalloc(&out, N * sizeof(float));
        cudaMallocHost(&pinned, N * sizeof(float));
        for (int i = 0; i < N; i++) {
            pinned[i] = i;
        }
        cudaMemcpyAsync(data, pinned, N * sizeof(float), cudaMemcpyHostToDevice, stream);
        cudaStreamSynchronize(stream);
    }

    template <typename... Parameters, typename... Arguments>
    void launch(void (*kernel)(Parameters...), int blocks, int threads, size_t shared_bytes, Arguments... arguments) {
        cudaLaunchConfig_t config = {dim3(blocks), dim3(threads), shared_bytes, stream};
        cudaLaunchKernelEx(&config, kernel, arguments...);
    }

    void make_wait(cudaStream_t waiter, cudaStream_t awaited) {
        cudaEventRecord(event, awaited);
        cudaStreamWaitEvent(waiter, event, 0);
    }

    float result(int index) {
        float value = 0;
        cudaMemcpyAsync(&value, out + index, sizeof value, cudaMemcpyDeviceToHost, stream);
        cudaStreamSynchronize(stream);
        return value;
    }
};

using Kernel = void(float *out, float *in, bool mended);

/* A bug in a kernel that leaves EXPECTED in out[0]. */
template <Kernel KERNEL, int EXPECTED, int BLOCKS = 1, int THREADS = N> bool in_kernel(bool mended) {
    Scene s;
    s.launch(KERNEL, BLOCKS, THREADS, 0, s.out, s.data, mended);
    return s.result(0) == EXPECTED;
}

template <typename T> __global__ void missing_barrier(T *out, T *in, bool mended) {
    __shared__ T tile[N];
    tile[threadIdx.x] = in[threadIdx.x];
    if (mended) {
        __syncthreads();
    }
    out[threadIdx.x] = tile[N - 1 - threadIdx.x];
}

__global__ void missing_barrier_before_reuse(float *out, float *in, bool mended) {
    __shared__ float broadcast;
    float sum = 0;
    for (int turn = 1; turn <= 2; turn++) {
        if (threadIdx.x == N - 1) {
            broadcast = in[turn];
        }
        __syncthreads();
        sum += broadcast;
        if (mended) {
            __syncthreads();
        }
    }
    out[threadIdx.x] = sum;
}

__global__ void warp_in_lockstep(float *out, float *in, bool mended) {
    __shared__ float tile[N];
    tile[threadIdx.x] = in[threadIdx.x];
    if (mended) {
        __syncwarp();
    }
    out[threadIdx.x] = tile[threadIdx.x ^ 1];
}

/* The last block would find the first one's value. */
__global__ void stale_shared_memory(float *out, float *in, bool mended) {
    __shared__ float kept;
    if (mended || blockIdx.x == 0) {
        kept = in[5];
    }
    if (blockIdx.x == gridDim.x - 1) {
        out[0] = kept;
    }
}

__global__ void unwritten_device_memory(float *out, float *in, bool mended) {
    out[0] = (mended ? 0 : out[0]) + in[5];
}

__global__ void return_before_barrier(float *out, float *in, bool mended) {
    if (!mended && threadIdx.x >= 50) {
        return;
    }
    __syncthreads();
    out[threadIdx.x] = in[1];
}

__global__ void two_barriers(float *out, float *in, bool mended) {
    if (mended || threadIdx.x < 32) {
        __syncthreads();
    } else {
        __syncthreads();
    }
    out[threadIdx.x] = in[1];
}

__global__ void shuffle_in_a_branch(float *out, float *in, bool mended) {
    if (threadIdx.x < 16) {
        out[threadIdx.x] = __shfl_xor_sync(mended ? 0xFFFFU : ~0U, in[threadIdx.x], 1);
    }
}

__global__ void shuffle_from_outside_the_mask(float *out, float *in, bool mended) {
    if (mended || threadIdx.x < 16) {
        out[threadIdx.x] = __shfl_xor_sync(mended ? ~0U : 0xFFFFU, in[threadIdx.x], 16);
    }
}

__global__ void overrun(float *out, float *in, bool mended) {
    unsigned next = threadIdx.x + 1;
    out[threadIdx.x] = next < N || !mended ? in[next] : 0;
}

__global__ void misaligned_load(float *out, float *in, bool mended) {
    float values[4];
    if (mended) {
        load_values<1>(values, in + 2);
    } else {
        load_values<4>(values, in + 2);
    }
    out[0] = values[0];
}

__global__ void misaligned_cast(float *out, float *in, bool mended) {
    out[0] = mended ? in[1] : reinterpret_cast<float2 *>(in + 1)->x;
    *reinterpret_cast<double *>(out + (mended ? 2 : 3)) = 0;
}

__global__ void count(int *counter, bool mended) {
    if (mended) {
        atomicAdd(counter, 1);
    } else {
        *counter += 1;
    }
}

template <int BLOCKS, int THREADS> bool plain_addition(bool mended) {
    Scene s;
    int total = 0;
    cudaMemsetAsync(s.out, 0, sizeof total, s.stream);
    s.launch(count, BLOCKS, THREADS, 0, reinterpret_cast<int *>(s.out), mended);
    float bits = s.result(0);
    memcpy(&total, &bits, sizeof total);
    return total == BLOCKS * THREADS;
}

/* in[0] starts as 0, and counts the blocks. */
__global__ void missing_fence(float *out, float *in, bool mended) {
    out[1 + blockIdx.x] = 3;
    if (mended) {
        __threadfence();
    }
    if (atomicAdd(reinterpret_cast<unsigned *>(in), 1U) == 1) {
        out[0] = out[1] + out[2];
    }
}

__global__ void copy(float *out, const float *in) {
    out[threadIdx.x] = in[threadIdx.x];
}

__global__ void copy_through_shared(float *out, const float *in) {
    float *tile = reinterpret_cast<float *>(wki_dynamic_shared);
    tile[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = tile[threadIdx.x];
}

bool too_little_shared_memory(bool mended) {
    Scene s;
    s.launch(copy_through_shared, 1, N, (mended ? N : N - 1) * sizeof(float), s.out, s.data);
    return s.result(5) == 5;
}

__global__ void __launch_bounds__(N) mark_bounded(float *out, float *, bool) {
    if (threadIdx.x == 0) {
        *out = 1;
    }
}

__global__ void mark_unbounded(float *out, float *, bool) {
    if (threadIdx.x == 0) {
        *out = 1;
    }
}

template <Kernel KERNEL, int MOST> bool too_many_threads(bool mended) {
    return mended ? in_kernel<KERNEL, 1, 1, MOST>(true) : in_kernel<KERNEL, 1, 1, MOST + 1>(false);
}

bool read_before_upload(bool mended) {
    Scene s;
    s.pinned[5] = 42;
    cudaMemcpyAsync(s.data, s.pinned, N * sizeof(float), cudaMemcpyHostToDevice, s.other);
    if (mended) {
        s.make_wait(s.stream, s.other);
    }
    s.launch(copy, 1, N, 0, s.out, s.data);
    return s.result(5) == 42;
}

bool overwrite_before_read(bool mended) {
    Scene s;
    s.launch(copy, 1, N, 0, s.out, s.data);
    if (mended) {
        s.make_wait(s.other, s.stream);
    }
    cudaMemsetAsync(s.data, 0, N * sizeof(float), s.other);
    return s.result(5) == 5;
}

bool staging_reused_early(bool mended) {
    Scene s;
    cudaMemcpyAsync(s.out, s.pinned, N * sizeof(float), cudaMemcpyHostToDevice, s.stream);
    if (mended) {
        cudaStreamSynchronize(s.stream);
    }
    s.pinned[5] = 0;
    return s.result(5) == 5;
}

bool host_read(bool mended) {
    Scene s;
    s.launch(copy, 1, N, 0, s.out, s.data);
    cudaStreamSynchronize(s.stream);
    return (mended ? s.result(5) : s.out[5]) == 5;
}

bool host_pointer_in_kernel(bool mended) {
    Scene s;
    float pageable[N] = {0, 1};
    s.launch(copy, 1, N, 0, s.out, mended ? s.pinned : pageable);
    return s.result(1) == 1;
}

bool use_after_free(bool mended) {
    Scene s;
    s.launch(copy, 1, N, 0, s.out, s.data);
    if (mended) {
        cudaStreamSynchronize(s.stream);
    }
    cudaFree(s.data);
    return s.result(5) == 5;
}

bool memory_of_another_device(bool mended) {
    Scene s;
    cudaSetDevice(1);
    Scene far;
    far.launch(copy, 1, N, 0, far.out, mended ? far.data : s.data);
    return far.result(5) == 5;
}

/* Column-major out [4, 2] = data [4, 16] ones [16, 2], so out[1] is 1 + 5 + ... + 61. */
bool product(int lda, bool in_place) {
    Scene s;
    float *ones, one = 1, zero = 0;
    cudaMalloc(&ones, 32 * sizeof(float));
    for (int i = 0; i < 32; i++) {
        s.pinned[i] = 1;
    }
    cudaMemcpyAsync(ones, s.pinned, 32 * sizeof(float), cudaMemcpyHostToDevice, s.stream);
    s.out = in_place ? ones : s.out;
    cublasHandle_t handle;
    cublasCreate(&handle);
    cublasSetStream(handle, s.stream);
    cublasStatus_t status =
        cublasGemmEx_64(handle, CUBLAS_OP_N, CUBLAS_OP_N, 4, 2, 16, &one, s.data, CUDA_R_32F, lda, ones, CUDA_R_32F, 16,
                        &zero, s.out, CUDA_R_32F, 4, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    return status == CUBLAS_STATUS_SUCCESS && s.result(1) == 496;
}

template <int LDA> bool wrong_leading_dimension(bool mended) {
    return product(mended ? 4 : LDA, false);
}

bool product_in_place(bool mended) {
    return product(4, !mended);
}

constexpr const char *RACE = "race: a kernel", *POISONED = "use-after-poison";

} // namespace

const planted_bug planted_bugs[] = {
    {"a missing barrier", in_kernel<missing_barrier<float>, N - 1>, RACE, WRONG_RESULT},
    {"a missing barrier before reuse", in_kernel<missing_barrier_before_reuse, 3>, RACE, WRONG_RESULT},
    {"a warp taken to run in lockstep", in_kernel<warp_in_lockstep, 1>, RACE, WRONG_RESULT},
    {"stale shared memory", in_kernel<stale_shared_memory, 5, 2, 1>, WRONG_RESULT, WRONG_RESULT},
    {"unwritten device memory", in_kernel<unwritten_device_memory, 5, 1, 1>, WRONG_RESULT, WRONG_RESULT},
    {"a return before a barrier", in_kernel<return_before_barrier, 1>, "only 50 of 64", "only 50 of 64"},
    {"a barrier in each branch", in_kernel<two_barriers, 1>, "two barriers", "two barriers"},
    {"a shuffle in a branch", in_kernel<shuffle_in_a_branch, 1>, "lanes 0xffff0000", "lanes 0xffff0000"},
    {"a shuffle from outside its mask", in_kernel<shuffle_from_outside_the_mask, 16>, WRONG_RESULT, WRONG_RESULT},
    {"an overrun by one element", in_kernel<overrun, 1>, "byte 256 of an allocation of 256 bytes", POISONED},
    {"a misaligned vector load", in_kernel<misaligned_load, 2, 1, 1>, "assertion failed", "assertion failed"},
    {"a misaligned cast", in_kernel<misaligned_cast, 1, 1, 1>, "misaligned", nullptr},
    {"+= for an atomic, in a block", plain_addition<1, N>, RACE, nullptr},
    {"+= for an atomic, across blocks", plain_addition<N, 1>, "of another block", nullptr},
    {"a missing fence", in_kernel<missing_fence, 6, 2, 1>, "of another block", nullptr},
    {"too little shared memory", too_little_shared_memory, "outside its shared memory", nullptr},
    {"more threads than the launch bounds", too_many_threads<mark_bounded, N>, WRONG_RESULT, WRONG_RESULT},
    {"more threads than are sure of registers", too_many_threads<mark_unbounded, 256>, WRONG_RESULT, WRONG_RESULT},
    {"a missing event wait before a read", read_before_upload, WRONG_RESULT, WRONG_RESULT},
    {"a missing event wait before a write", overwrite_before_read, WRONG_RESULT, WRONG_RESULT},
    {"pinned memory reused before its upload", staging_reused_early, WRONG_RESULT, WRONG_RESULT},
    {"a host read of device memory", host_read, "the host touches device memory", "the host touches device memory"},
    {"a host pointer in a kernel", host_pointer_in_kernel, "in host memory", nullptr},
    {"a free before the kernel has run", use_after_free, "a freed allocation", POISONED},
    {"memory of another device", memory_of_another_device, "on device 1 reads", nullptr},
    {"too small a leading dimension", wrong_leading_dimension<2>, WRONG_RESULT, WRONG_RESULT},
    {"too large a leading dimension", wrong_leading_dimension<16>, "cuBLAS, as A,", "cuBLAS, as A,"},
    {"a product onto its operand", product_in_place, "race: cuBLAS, as C,", "race: cuBLAS, as C,"},
};
