/* The small value types that every other header uses, and the library's own settings. */
#ifndef WICK_BASE_H
#define WICK_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <wick/cxx.h>

#define WK_VERSION_MAJOR 1
#define WK_VERSION_MINOR 0
#define WK_VERSION_PATCH 0

#ifdef __cplusplus
#define WK_API extern "C" __attribute__((visibility("default")))
#else
#define WK_API __attribute__((visibility("default")))
#endif
#define WK_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

typedef struct wk_tensor wk_tensor;

typedef enum { WK_F32, WK_F64, WK_BF16, WK_I64, WK_U8, WK_BOOL } wk_dtype;

typedef enum { WK_DEVICE_CPU = 0, WK_DEVICE_CUDA } wk_device_type;

/* All zero is the CPU. Write WK_CPU or WK_CUDA(index). */
typedef struct {
    wk_device_type type;
    int index;
} wk_device;

#define WK_MAX_RANK 8

/* A shape, strides or a list of dimensions. It is a value, so it cannot dangle. Write WK_INTS(2, 3) or WK_NO_DIMS. */
typedef struct {
    int n;
    int64_t v[WK_MAX_RANK];
} wk_ints;

/* A borrowed list: whoever keeps it copies it. Write WK_TENSORS(a, b) or WK_NO_TENSORS. In C the first lasts to the end
 * of the block. In C++ it lasts to the end of the statement, unless you keep it: auto list = WK_TENSORS(a, b). */
typedef struct wk_tensors {
    wk_tensor *const *v;
    size_t n;
    WK_NO_TEMPORARIES
} wk_tensors;

/* The same for texts: WK_STRINGS("height", "weight"). A list that a call returns belongs to the innermost scope, and is
 * empty on failure. */
typedef struct wk_strings {
    const char *const *v;
    size_t n;
    WK_NO_TEMPORARIES
} wk_strings;

#ifdef __cplusplus
#define WK_CPU (wk_device{WK_DEVICE_CPU, 0})
#define WK_CUDA(index) (wk_device{WK_DEVICE_CUDA, static_cast<int>(index)})
#define WK_INTS(...) (wk_ints(::wk_detail::ints<wk_ints>{__VA_ARGS__}.value))
#define WK_NO_DIMS (wk_ints{0, {0}})
#define WK_TENSORS(...) (::wk_detail::make_list<wk_tensors, wk_tensor *>({__VA_ARGS__}))
#define WK_NO_TENSORS (wk_tensors{nullptr, 0})
#define WK_STRINGS(...) (::wk_detail::make_list<wk_strings, const char *>({__VA_ARGS__}))
#define WK_NO_STRINGS (wk_strings{nullptr, 0})
#else
#define WK_CPU ((wk_device){WK_DEVICE_CPU, 0})
#define WK_CUDA(index) ((wk_device){WK_DEVICE_CUDA, (index)})
#define WK_INTS(...) ((wk_ints){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define WK_NO_DIMS ((wk_ints){0, {0}})
#define WK_TENSORS(...) \
    ((wk_tensors){(wk_tensor *const[]){__VA_ARGS__}, sizeof((wk_tensor *[]){__VA_ARGS__}) / sizeof(wk_tensor *)})
#define WK_NO_TENSORS ((wk_tensors){NULL, 0})
#define WK_STRINGS(...) \
    ((wk_strings){(const char *const[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *)})
#define WK_NO_STRINGS ((wk_strings){NULL, 0})
#endif

/* The version of the library that is loaded, such as "1.0.0". */
WK_API const char *wk_library_version(void);

/* "float32", "float64", "bfloat16", "int64", "uint8" or "bool"; "invalid" for anything else. */
WK_API const char *wk_dtype_name(wk_dtype dtype);
/* Bytes in one element; 0 for an invalid dtype. */
WK_API size_t wk_dtype_size(wk_dtype dtype);
WK_API bool wk_dtype_is_floating_point(wk_dtype dtype);

/* How many threads the calling thread's CPU kernels may use. 0, the default, follows OpenMP's setting, which Wick
 * never changes, up to this rank's share of the cores (comm.h). Results do not depend on it. */
WK_API void wk_set_num_threads(int count);
WK_API int wk_get_num_threads(void);

/* The kernels in use: "avx512" or "avx2", on an x86-64 processor that has them, "neon" on 64-bit Arm, or "portable".
 * The environment variable WICK_CPU_ISA, read once, overrides the choice; if it names kernels that this machine cannot
 * run, this returns NULL and every op fails. */
WK_API const char *wk_cpu_isa(void);

/* Optional: gives cached memory back to the system, and ends MPI if Wick started it, as exit also does. MPI cannot
 * start again. Tensors that are still held stay valid. */
WK_API void wk_shutdown(void);

#endif
