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

/* Reached when the stream has run `count` pieces of work. With no stream, it always is. */
typedef struct {
    cudaStream_t stream;
    uint64_t count;
} sim_point;

sim_point sim_end_of(cudaStream_t stream);

/* Queues work that depends on other ranks. Once `after` is reached, `attempt` is called until it returns true. */
void *sim_enqueue_attempts(cudaStream_t stream, sim_point after, bool (*attempt)(void *payload), size_t bytes);

/* Runs what the point needs, until it is reached or another rank holds it up. Returns whether it is reached. */
bool sim_try_to_reach(sim_point goal);
/* Runs the stream until it would have to wait for another. */
void sim_run_on(cudaStream_t stream);
/* Runs all that the stream holds. */
void sim_finish(cudaStream_t stream);

#endif
