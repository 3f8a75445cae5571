/* What all parts of the simulator share: one lock, the settings, the counters, and the ways to fail. */
#ifndef WICK_TESTS_CUDA_SIM_STATE_H
#define WICK_TESTS_CUDA_SIM_STATE_H

#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include "tests/cuda/sim/sim.h"

extern sim_settings sim_setting;
extern sim_counters sim_counted;
extern _Thread_local int sim_device;

/* The devices are those of the machine's cards that CUDA_VISIBLE_DEVICES lists, or all. */
int sim_device_count(void);
int sim_card_of(int device);

/* Takes the lock, and returns the error that any call would now give. */
cudaError_t sim_enter(void);
void sim_leave(const cudaError_t *unused);

/* Gives up the lock for a moment, while waiting for another rank. */
enum { SIM_SHORT_PAUSE = 100 };
void sim_pause(unsigned microseconds);

/* Makes `error` the thread's last, and returns it. */
cudaError_t sim_error(cudaError_t error);

/* The first statement of a double: holds the lock until the function returns, and returns `refusal` at once if there is
 * no working device. */
#define SIM_ENTER_OR(refusal) \
    __attribute__((cleanup(sim_leave))) const cudaError_t entered = sim_enter(); \
    if (entered != cudaSuccess) { \
        return refusal; \
    } \
    (void)0
#define SIM_ENTER() SIM_ENTER_OR(sim_error(entered))

/* Reports what a real device would get wrong silently or only sometimes, with the call stack, and aborts. */
_Noreturn void sim_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory for the simulator's own use: from the heap, or address space that costs nothing until it is touched. */
void *sim_new(size_t bytes);
void *sim_reserve(size_t bytes);
/* Makes room for one more element behind the `count` that `array` has. */
void *sim_grow(void *array, size_t count, size_t element_bytes);

#endif
