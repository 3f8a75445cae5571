/* Included before each .cu file, so that a host compiler takes it: CUDA's built-in variables and functions, and the
 * launch. The toolkit's headers already blank __global__ and __device__ for such a compiler. */
#ifndef WICK_TESTS_CUDA_SIM_DEVICE_CUH
#define WICK_TESTS_CUDA_SIM_DEVICE_CUH

/* The gap that the alignment leaves behind most variables catches an overrun. See image.h. */
#define __shared__ __attribute__((aligned(256))) thread_local
/* A launch has only the kernel's address, so the bound is a run of no-ops before that, one for each thread. In a
 * template, gcc takes an expression there but not a name. */
#define __launch_bounds__(...) SIM_BOUND(__VA_ARGS__, 0)
#define SIM_BOUND(threads, ...) __attribute__((patchable_function_entry(+(threads), +(threads))))
#define __assert_fail sim_assert_failed

#include <assert.h>
#include <cuda_runtime.h>
#include <math.h>
#include <string.h>
#include <type_traits>

#define __noinline__ __attribute__((noinline))

#pragma GCC visibility push(hidden)
#include "tests/cuda/sim/grid.h"
/* A dim3 has a constructor, so the compiler would not take one for a constant, and would call a hook at each read. */
extern "C" const uint3 threadIdx, blockIdx, blockDim, gridDim;
#pragma GCC visibility pop
constexpr int warpSize = SIM_WARP;

#define SIM_INLINE static inline __attribute__((always_inline))
#define SIM_UNHOOKED __attribute__((no_sanitize("thread")))

/* The launch. The real template hands on untyped pointers, which no host code could call a kernel with. */

template <typename Closure> SIM_UNHOOKED void sim_call(const void *closure) {
    (*static_cast<const Closure *>(closure))();
}

template <typename T> struct sim_as_given { using type = T; };

template <typename... Parameters>
cudaError_t sim_launch_kernel(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                              typename sim_as_given<Parameters>::type... arguments) {
    auto closure = [=]() SIM_UNHOOKED { kernel(arguments...); };
    static_assert(std::is_trivially_copyable_v<decltype(closure)>, "a kernel's arguments are copied as bytes");
    size_t bytes = 0;
    ((bytes = (bytes + alignof(Parameters) - 1) / alignof(Parameters) * alignof(Parameters) + sizeof(Parameters)), ...);
    const void *entry = reinterpret_cast<const void *>(kernel);
    return sim_launch(config, entry, sim_call<decltype(closure)>, &closure, sizeof closure, bytes);
}
#define cudaLaunchKernelEx sim_launch_kernel

/* Barriers and warp functions. */

#define __syncthreads() static_cast<void>(sim_barrier(0, __LINE__))
#define __syncthreads_count(vote) sim_barrier(vote, __LINE__)
#define __syncthreads_or(vote) static_cast<int>(sim_barrier(vote, __LINE__) != 0)
#define __syncthreads_and(vote) static_cast<int>(sim_barrier(!(vote), __LINE__) == 0)
#define __threadfence() sim_fence()
#define __threadfence_system() sim_fence()

template <typename To, typename From> SIM_INLINE To sim_bits(From from) {
    To to = 0;
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

/* As in CUDA, a narrow integer is promoted, and a struct or a pointer is refused. */
#define SIM_DEFINE_SHUFFLE(name, op) \
    template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>> \
    SIM_INLINE auto name(unsigned mask, T value, unsigned operand, int width = warpSize) { \
        return sim_bits<decltype(+value)>(sim_meet(op, mask, sim_bits<int64_t>(+value), operand, width)); \
    }
SIM_DEFINE_SHUFFLE(__shfl_sync, SIM_SHUFFLE)
SIM_DEFINE_SHUFFLE(__shfl_up_sync, SIM_SHUFFLE_UP)
SIM_DEFINE_SHUFFLE(__shfl_down_sync, SIM_SHUFFLE_DOWN)
SIM_DEFINE_SHUFFLE(__shfl_xor_sync, SIM_SHUFFLE_XOR)

SIM_INLINE int64_t sim_combine(sim_warp_op op, unsigned mask, int64_t value) {
    return sim_meet(op, mask, value, 0, warpSize);
}
SIM_INLINE void __syncwarp(unsigned mask = ~0U) {
    sim_combine(SIM_SYNC, mask, 0);
}
SIM_INLINE unsigned __ballot_sync(unsigned mask, int vote) {
    return static_cast<unsigned>(sim_combine(SIM_BALLOT, mask, vote));
}
SIM_INLINE int __any_sync(unsigned mask, int vote) {
    return __ballot_sync(mask, vote) != 0;
}
SIM_INLINE int __all_sync(unsigned mask, int vote) {
    return __ballot_sync(mask, vote) == mask;
}
template <typename T> SIM_INLINE unsigned __match_any_sync(unsigned mask, T value) {
    return static_cast<unsigned>(sim_combine(SIM_MATCH, mask, sim_bits<int64_t>(+value)));
}

#define SIM_REDUCE(name, op, T) \
    SIM_INLINE T name(unsigned mask, T value) { \
        return static_cast<T>(sim_combine(op, mask, value)); \
    }
#define SIM_REDUCTIONS(T) \
    SIM_REDUCE(__reduce_add_sync, SIM_SUM, T) \
    SIM_REDUCE(__reduce_min_sync, SIM_MIN, T) SIM_REDUCE(__reduce_max_sync, SIM_MAX, T)
SIM_REDUCTIONS(int)
SIM_REDUCTIONS(unsigned)

/* Atomic functions, on the integer types that CUDA has them for. Those on floats are left out, since their results
 * depend on the schedule. */

#define SIM_ATOMIC(name, T, result, ...) \
    SIM_UNHOOKED static inline T name(T *address, ##__VA_ARGS__, T value) { \
        sim_check_atomic(address, sizeof(T)); \
        T old = *address; \
        *address = static_cast<T>(result); \
        return old; \
    }
#define SIM_ATOMIC_EXTREMES(T) \
    SIM_ATOMIC(atomicMin, T, value < old ? value : old) SIM_ATOMIC(atomicMax, T, value > old ? value : old)
#define SIM_ATOMICS(T) \
    SIM_ATOMIC(atomicAdd, T, static_cast<unsigned long long>(old) + value) \
    SIM_ATOMIC(atomicAnd, T, (old & value)) \
    SIM_ATOMIC(atomicOr, T, old | value) \
    SIM_ATOMIC(atomicXor, T, old ^ value) \
    SIM_ATOMIC(atomicExch, T, value) \
    SIM_ATOMIC(atomicCAS, T, old == expected ? value : old, T expected) SIM_ATOMIC_EXTREMES(T)
SIM_ATOMICS(int)
SIM_ATOMICS(unsigned)
SIM_ATOMICS(unsigned long long)
SIM_ATOMIC_EXTREMES(long long)
SIM_ATOMIC(atomicSub, int, static_cast<unsigned>(old) - value)
SIM_ATOMIC(atomicSub, unsigned, old - value)
SIM_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)

/* Arithmetic. The fast approximations are exact here. */

#define SIM_FUNCTION(Result, name, parameters, result) \
    SIM_INLINE Result name parameters { \
        return result; \
    }
SIM_FUNCTION(int, __popc, (unsigned x), __builtin_popcount(x))
SIM_FUNCTION(int, __popcll, (unsigned long long x), __builtin_popcountll(x))
SIM_FUNCTION(int, __ffs, (int x), __builtin_ffs(x))
SIM_FUNCTION(int, __ffsll, (long long x), __builtin_ffsll(x))
SIM_FUNCTION(int, __clz, (int x), x ? __builtin_clz(x) : 32)
SIM_FUNCTION(int, __clzll, (long long x), x ? __builtin_clzll(x) : 64)
SIM_FUNCTION(unsigned, __umulhi, (unsigned a, unsigned b), static_cast<uint64_t>(a) * b >> 32)
SIM_FUNCTION(unsigned long long, __umul64hi, (uint64_t a, uint64_t b), static_cast<unsigned __int128>(a) * b >> 64)
SIM_FUNCTION(unsigned, __float_as_uint, (float x), sim_bits<unsigned>(x))
SIM_FUNCTION(int, __float_as_int, (float x), sim_bits<int>(x))
SIM_FUNCTION(float, __uint_as_float, (unsigned x), sim_bits<float>(x))
SIM_FUNCTION(float, __int_as_float, (int x), sim_bits<float>(x))
SIM_FUNCTION(long long, __double_as_longlong, (double x), sim_bits<long long>(x))
SIM_FUNCTION(double, __longlong_as_double, (long long x), sim_bits<double>(x))
SIM_FUNCTION(float, __fadd_rn, (float a, float b), a + b)
SIM_FUNCTION(float, __fsub_rn, (float a, float b), a - b)
SIM_FUNCTION(float, __fmul_rn, (float a, float b), (a * b))
SIM_FUNCTION(double, __dadd_rn, (double a, double b), a + b)
SIM_FUNCTION(double, __dmul_rn, (double a, double b), (a * b))
SIM_FUNCTION(float, __fdividef, (float a, float b), a / b)
SIM_FUNCTION(float, rsqrtf, (float x), 1 / sqrtf(x))
SIM_FUNCTION(double, rsqrt, (double x), 1 / sqrt(x))
#define __expf expf
#define __logf logf

template <typename T> SIM_INLINE T __ldg(const T *address) {
    return *address;
}

/* A NaN loses, as in CUDA. */
template <typename A, typename B> SIM_INLINE std::common_type_t<A, B> min(A a, B b) {
    std::common_type_t<A, B> x = a, y = b;
    return y < x || x != x ? y : x;
}
template <typename A, typename B> SIM_INLINE std::common_type_t<A, B> max(A a, B b) {
    std::common_type_t<A, B> x = a, y = b;
    return y > x || x != x ? y : x;
}

#endif
