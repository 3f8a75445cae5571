/* The caching allocators: the host's, behind every graph, module and CPU tensor, and one for each GPU. All threads
 * share them. */
#ifndef WICK_MEMORY_H
#define WICK_MEMORY_H

#include <wick/error.h>

typedef enum {
    WK_MEMORY_LIVE_BYTES,         /* in use now */
    WK_MEMORY_PEAK_BYTES,         /* the most in use since wk_memory_reset_peak */
    WK_MEMORY_CACHED_BYTES,       /* free, and kept for reuse */
    WK_MEMORY_SYSTEM_ALLOCATIONS, /* how often the system was asked; a steady training step adds none */
} wk_memory_counter;

WK_API size_t wk_memory_stat(wk_device device, wk_memory_counter counter);
WK_API void wk_memory_reset_peak(wk_device device);
WK_API void wk_memory_empty_cache(wk_device device);

/* Makes an allocation fail, with WK_ERROR_MEMORY, if it would take the live bytes past `bytes`. 0 lifts the limit. */
WK_API wk_status wk_memory_set_limit(wk_device device, size_t bytes);

/* With caching off, each block of host memory comes from the system and goes straight back, which is what sanitizers
 * and Valgrind need. It starts off under AddressSanitizer or with WICK_NO_CACHING=1. Returns what it was. For GPUs, set
 * WICK_CUDA_NO_CACHING=1. */
WK_API bool wk_memory_set_caching(bool on);

/* Replaces the source of host memory; two NULLs restore the C library's. `allocate` returns `bytes` bytes on a multiple
 * of `alignment`, or NULL. Neither may call Wick. A block goes back to the `release` that came with its `allocate`, so
 * the source can change at any time. */
typedef void *(*wk_allocate_fn)(size_t bytes, size_t alignment, void *user);
typedef void (*wk_release_fn)(void *block, void *user);
WK_API wk_status wk_set_allocator(wk_allocate_fn allocate, wk_release_fn release, void *user);

#endif
