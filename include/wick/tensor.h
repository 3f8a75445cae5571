/* Making tensors, asking about them, and getting data in and out. */
#ifndef WICK_TENSOR_H
#define WICK_TENSOR_H

#include <wick/memory.h>

/* Factories. wk_empty leaves the elements unset. A _like tensor has t's shape, dtype and device, and t's order of
 * dimensions in memory. */
WK_API wk_tensor *wk_empty(wk_ints shape, wk_dtype dtype, wk_device device);
WK_API wk_tensor *wk_zeros(wk_ints shape, wk_dtype dtype, wk_device device);
WK_API wk_tensor *wk_ones(wk_ints shape, wk_dtype dtype, wk_device device);
WK_API wk_tensor *wk_full(wk_ints shape, double value, wk_dtype dtype, wk_device device);
WK_API wk_tensor *wk_empty_like(const wk_tensor *t);
WK_API wk_tensor *wk_zeros_like(const wk_tensor *t);
WK_API wk_tensor *wk_ones_like(const wk_tensor *t);
WK_API wk_tensor *wk_full_like(const wk_tensor *t, double value);
/* start, start + step, ... up to but without stop. */
WK_API wk_tensor *wk_arange(double start, double stop, double step, wk_dtype dtype, wk_device device);
/* `count` evenly spaced values, both ends included. */
WK_API wk_tensor *wk_linspace(double start, double stop, int64_t count, wk_dtype dtype, wk_device device);
WK_API wk_tensor *wk_eye(int64_t rows, int64_t columns, wk_dtype dtype, wk_device device);

/* A number to pass where an element-wise op takes a tensor: wk_sub(wk_scalar(1), x). Like a Python float or int in
 * PyTorch, it goes with any device and does not widen a dtype of its own kind. It cannot be written. */
WK_API wk_tensor *wk_scalar(double value);
WK_API wk_tensor *wk_scalar_int(int64_t value);

/* Copies `data`, which holds elements of `dtype` in row-major order. */
WK_API wk_tensor *wk_from_array(const void *data, wk_ints shape, wk_dtype dtype, wk_device device);

/* Wraps the caller's buffer with no copy. Strides count elements; WK_NO_DIMS means row-major. `release`, unless NULL,
 * is called with `data` and `user` once nothing uses the buffer, and never if this call fails. Wick cannot see the
 * caller's own writes: follow them with wk_increment_version. On a GPU, Wick waits for its queued work before it calls
 * `release`; with none, call wk_device_synchronize before freeing the buffer. */
WK_API wk_tensor *wk_from_blob(void *data, wk_ints shape, wk_ints strides, wk_dtype dtype, wk_device device,
                               wk_release_fn release, void *user);

/* Copies the elements out in row-major order, converted to `dtype`. `count` must be their number. */
WK_API wk_status wk_to_array(const wk_tensor *t, void *out, size_t count, wk_dtype dtype);
/* The value of a tensor of one element; NaN on failure. */
WK_API double wk_item(const wk_tensor *t);

/* Given NULL, these raise an error and return zero. A negative `dim` counts from the end, here and in every op. */
WK_API int wk_dim(const wk_tensor *t);
WK_API int64_t wk_numel(const wk_tensor *t);
WK_API wk_ints wk_shape(const wk_tensor *t);
WK_API wk_ints wk_strides(const wk_tensor *t);
WK_API int64_t wk_size(const wk_tensor *t, int dim);
WK_API int64_t wk_stride(const wk_tensor *t, int dim);
WK_API int64_t wk_storage_offset(const wk_tensor *t);
WK_API wk_dtype wk_dtype_of(const wk_tensor *t);
WK_API wk_device wk_device_of(const wk_tensor *t);
WK_API bool wk_is_contiguous(const wk_tensor *t);
WK_API bool wk_is_view(const wk_tensor *t);
WK_API bool wk_shares_storage(const wk_tensor *a, const wk_tensor *b);
/* The address of the first element. Follow a write through it with wk_increment_version. */
WK_API void *wk_data_ptr(const wk_tensor *t);

/* How often t, its views and its detached aliases have been written. */
WK_API uint64_t wk_version(const wk_tensor *t);
/* Tells Wick of a write that it could not see, so that backward refuses what was saved before it. */
WK_API wk_status wk_increment_version(wk_tensor *t);

#endif
