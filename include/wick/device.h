/* Devices, and moving tensors between them. docs/cuda.md has the whole story.
 *
 * Work on a GPU is queued, and a call returns before it has run. So an error that only a kernel can find, such as an
 * index out of range, is raised by the thread's next read from a GPU: wk_item, wk_to_array, a move to the CPU, a save
 * or wk_device_synchronize. Until then, optimizer steps and running statistics on that GPU leave their state alone.
 *
 * The CUDA plug-in is loaded by the first call that needs a GPU or counts them. */
#ifndef WICK_DEVICE_H
#define WICK_DEVICE_H

#include <wick/error.h>

/* Reads "cpu", "cuda", which is "cuda:0", or "cuda:N". It does not ask whether the device exists. */
WK_API wk_status wk_device_parse(const char *text, wk_device *device);
/* "cpu" or "cuda:N", in memory that lasts; "invalid" for what cannot be a device. */
WK_API const char *wk_device_name(wk_device device);
WK_API bool wk_device_equal(wk_device a, wk_device b);

/* 0 and false, with no error, where there is no plug-in, driver or GPU. A call on WK_CUDA(0) then says which. */
WK_API int wk_cuda_device_count(void);
WK_API bool wk_cuda_is_available(void);
/* The card's own name, in memory that lasts; NULL on failure. */
WK_API const char *wk_cuda_get_device_name(int index);
/* The cudaStream_t on which Wick queues all that reads or writes this GPU's tensors; NULL on failure. A program's own
 * kernels on wk_data_ptr or wk_from_blob memory go on it, or are ordered with it by events. */
WK_API void *wk_cuda_stream(int index);

/* Waits until the device has done all that was queued, as a benchmark must before it reads the clock. */
WK_API wk_status wk_device_synchronize(wk_device device);

/* t itself if it is on that device, else a copy, through which gradients flow back. A copy to a GPU does not wait for
 * it, and t may be written as soon as the call returns. wk_copy_ also crosses devices, and an element-wise op on a GPU
 * takes CPU tensors of rank 0. Any other mix of devices is an error. */
WK_API wk_tensor *wk_to_device(wk_tensor *t, wk_device device);
/* The same, but a copy from the CPU to a GPU runs beside the work that is queued already, and not behind it. Call it on
 * the next batch after queueing a step and before reading from it. It keeps a few spare buffers of each size. */
WK_API wk_tensor *wk_prefetch(wk_tensor *t, wk_device device);

/* Lets float32 matrix products on GPUs round their inputs to TensorFloat-32, which has 10 bits of fraction. It holds
 * for all threads, and starts off. Returns what it was. */
WK_API bool wk_set_tf32(bool on);
WK_API bool wk_get_tf32(void);

#endif
