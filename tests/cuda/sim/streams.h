/* Streams: queues of work that run only when the host waits. The double of any library queues its work here. */
#ifndef WICK_TESTS_CUDA_SIM_STREAMS_H
#define WICK_TESTS_CUDA_SIM_STREAMS_H

#include "tests/cuda/sim/state.h"

/* The stream behind a handle, which for NULL is the current device's null stream. NULL if there is none. */
cudaStream_t sim_find_stream(cudaStream_t handle);
int sim_stream_device(cudaStream_t stream);

/* Queues a call of `run` on `bytes` of zeros, which the caller fills in through the pointer that is returned. They are
 * aligned for any type. `run` holds the lock, and may touch device memory. */
void *sim_enqueue(cudaStream_t stream, void (*run)(void *payload), size_t bytes);

/* Runs all that the stream holds. */
void sim_finish(cudaStream_t stream);

#endif
