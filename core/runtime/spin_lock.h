/* A lock that is mostly free and mostly held for nanoseconds. It costs one atomic instruction, where a mutex needs a
 * second to learn whether anyone is waiting. */
#ifndef WICK_CORE_RUNTIME_SPIN_LOCK_H
#define WICK_CORE_RUNTIME_SPIN_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

typedef atomic_bool wki_spin_lock;

static inline void wki_lock(wki_spin_lock *lock) {
    /* After about a microsecond the holder is in a system call, or has lost its core. A sleep lets it run whatever the
     * threads' priorities, which a yield would not. */
    enum { SPINS = 2000, SLEEP_NANOSECONDS = 10000 };
    while (atomic_exchange_explicit(lock, true, memory_order_acquire)) {
        for (int spins = 0; atomic_load_explicit(lock, memory_order_relaxed); spins += spins < SPINS) {
            if (spins == SPINS) {
                nanosleep(&(struct timespec){0, SLEEP_NANOSECONDS}, NULL);
            }
        }
    }
}

static inline void wki_unlock(wki_spin_lock *lock) {
    atomic_store_explicit(lock, false, memory_order_release);
}

#endif
