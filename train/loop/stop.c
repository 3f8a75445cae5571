/* The process-wide request that training loops save and stop. */
#include <stdatomic.h>
#include <wick/fit.h>

_Static_assert(ATOMIC_INT_LOCK_FREE == 2, "a signal handler may touch only lock-free atomics");

static atomic_int requested;

void wk_request_stop(void) {
    atomic_store(&requested, 1);
}

bool wk_stop_requested(void) {
    return atomic_load(&requested) != 0;
}

void wk_clear_stop_request(void) {
    atomic_store(&requested, 0);
}
