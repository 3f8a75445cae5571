/* The dtypes as C++ types: converting, loading and storing them, singly or 16 bytes at a time. */
#ifndef WICK_CUDA_ELEMENTS_CUH
#define WICK_CUDA_ELEMENTS_CUH

#include <assert.h>
#include <cuda_runtime.h>
#include <type_traits>

#include "core/backend/scalars.h"
#include "cuda/runtime.h"

#define DEVICE __device__ __forceinline__
#define HOST_DEVICE __host__ __device__ __forceinline__

/* These two have no arithmetic, so a conversion cannot be forgotten. */
struct bfloat16 {
    uint16_t bits;
};
struct boolean {
    uint8_t byte;
};

template <typename T> constexpr bool is_floating = std::is_floating_point_v<T> || std::is_same_v<T, bfloat16>;

/* The type in which to compute on T: float, double or int64_t. */
template <typename T>
using compute_t = std::conditional_t<is_floating<T>, std::conditional_t<sizeof(T) == 8, double, float>, int64_t>;

template <typename T>
constexpr wk_dtype dtype_of = std::is_same_v<T, float>      ? WK_F32
                              : std::is_same_v<T, double>   ? WK_F64
                              : std::is_same_v<T, bfloat16> ? WK_BF16
                              : std::is_same_v<T, int64_t>  ? WK_I64
                              : std::is_same_v<T, uint8_t>  ? WK_U8
                                                            : WK_BOOL;

/* By the rules in backend.h. */
template <typename To, typename From> HOST_DEVICE To convert(From x) {
    if constexpr (std::is_same_v<To, From>) {
        return x;
    } else if constexpr (std::is_same_v<From, bfloat16>) {
        return convert<To>(wki_bfloat16_to_float(x.bits));
    } else if constexpr (std::is_same_v<From, boolean>) {
        return convert<To>(x.byte != 0 ? 1.0F : 0.0F);
    } else if constexpr (std::is_same_v<To, boolean>) {
        return {static_cast<uint8_t>(x != 0)};
    } else if constexpr (std::is_same_v<To, bfloat16> && std::is_same_v<From, float>) {
        return {wki_float_to_bfloat16(x)};
    } else if constexpr (std::is_same_v<To, bfloat16>) {
        return {wki_double_to_bfloat16(static_cast<double>(x))};
    } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
        return static_cast<To>(wki_double_to_int64(x));
    } else {
        return static_cast<To>(x);
    }
}

/* Calls body(T()) with the dtype's type: dispatch_floating(dtype, [&](auto zero) { using T = decltype(zero); ... }). */
template <typename Body> void dispatch_floating(wk_dtype dtype, Body body) {
    if (dtype == WK_F32) {
        body(float());
    } else if (dtype == WK_F64) {
        body(double());
    } else {
        body(bfloat16());
    }
}

/* The same with the dtype's compute_t, for a kernel that reads and writes through load_as and store_as. */
template <typename Body> void dispatch_compute(wk_dtype dtype, Body body) {
    if (dtype == WK_F32 || dtype == WK_BF16) {
        body(float());
    } else if (dtype == WK_F64) {
        body(double());
    } else {
        body(int64_t());
    }
}

/* For a dtype that is known only at run time. All threads take the same branch, so it costs little, and one kernel
 * serves every dtype. */
template <typename Value> HOST_DEVICE Value load_as(const void *data, wk_dtype dtype, int64_t at) {
    switch (dtype) {
    case WK_F32:
        return convert<Value>(static_cast<const float *>(data)[at]);
    case WK_F64:
        return convert<Value>(static_cast<const double *>(data)[at]);
    case WK_BF16:
        return convert<Value>(static_cast<const bfloat16 *>(data)[at]);
    case WK_I64:
        return convert<Value>(static_cast<const int64_t *>(data)[at]);
    case WK_U8:
        return convert<Value>(static_cast<const uint8_t *>(data)[at]);
    default:
        return convert<Value>(static_cast<const boolean *>(data)[at]);
    }
}

template <typename Value> HOST_DEVICE void store_as(void *data, wk_dtype dtype, int64_t at, Value value) {
    switch (dtype) {
    case WK_F32:
        static_cast<float *>(data)[at] = convert<float>(value);
        break;
    case WK_F64:
        static_cast<double *>(data)[at] = convert<double>(value);
        break;
    case WK_BF16:
        static_cast<bfloat16 *>(data)[at] = convert<bfloat16>(value);
        break;
    case WK_I64:
        static_cast<int64_t *>(data)[at] = convert<int64_t>(value);
        break;
    case WK_U8:
        static_cast<uint8_t *>(data)[at] = convert<uint8_t>(value);
        break;
    default:
        static_cast<boolean *>(data)[at] = convert<boolean>(value);
    }
}

/* A vector of any dtype and stride, such as a bias, which may be absent. */
struct Vector {
    void *data;
    int64_t stride;
    wk_dtype dtype;

    template <typename Value> DEVICE Value get(int64_t i, Value if_absent = 0) const {
        return data ? load_as<Value>(data, dtype, i * stride) : if_absent;
    }
    template <typename Value> DEVICE void set(int64_t i, Value value) const {
        if (data) {
            store_as(data, dtype, i * stride, value);
        }
    }
};

/* For an array of rank 0 or 1. */
inline Vector vector_of(const wki_array &array) {
    bool is_present = wki_array_present(&array);
    return {is_present ? array.data : nullptr, is_present && array.rank > 0 ? array.strides[0] : 0, array.dtype};
}

/* Neighbouring elements that move in one instruction, of at most 16 bytes. */
template <typename T> constexpr int PACK_WIDTH = 16 / sizeof(T);

template <typename T, int N = PACK_WIDTH<T>> struct alignas(sizeof(T) * N) Pack { T v[N]; };

template <int N> using Width = std::integral_constant<int, N>;

/* Calls body(T(), Width<N>()) with the dtype's type, and with N the elements of a pack if `is_packed`, or else 1. */
template <typename Body> void dispatch_packs(wk_dtype dtype, bool is_packed, Body body) {
    dispatch_floating(dtype, [&](auto zero) {
        if (is_packed) {
            body(zero, Width<PACK_WIDTH<decltype(zero)>>());
        } else {
            body(zero, Width<1>());
        }
    });
}

inline int pack_width(wk_dtype dtype) {
    return static_cast<int>(16 / element_size(dtype));
}

/* A view can start anywhere, so test each pointer, and each stride that leads to a pack. */
HOST_DEVICE bool is_aligned(const void *data, size_t bytes = 16) {
    return reinterpret_cast<uintptr_t>(data) % bytes == 0;
}

template <int N, typename T> DEVICE Pack<T, N> load_pack(const T *data) {
    assert(is_aligned(data, sizeof(Pack<T, N>)));
    return *reinterpret_cast<const Pack<T, N> *>(data);
}

template <int N, typename T> DEVICE void store_pack(T *data, Pack<T, N> pack) {
    assert(is_aligned(data, sizeof pack));
    *reinterpret_cast<Pack<T, N> *>(data) = pack;
}

/* N elements to or from an array of values, converted. With N of 1 they need no alignment. */
template <int N, typename Value, typename T> DEVICE void load_values(Value *values, const T *data) {
    Pack<T, N> pack = load_pack<N>(data);
#pragma unroll
    for (int i = 0; i < N; i++) {
        values[i] = convert<Value>(pack.v[i]);
    }
}

template <int N, typename Value, typename T> DEVICE void store_values(T *data, const Value *values) {
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < N; i++) {
        pack.v[i] = convert<T>(values[i]);
    }
    store_pack<N>(data, pack);
}

#endif
