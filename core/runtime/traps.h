/* A host may have floating-point exceptions end the process, as gfortran's -ffpe-trap does. Wick raises them on good
 * data too: its kernels compute both sides of a choice, and a mask is an infinity. So traps are off while it works. */
#ifndef WICK_CORE_RUNTIME_TRAPS_H
#define WICK_CORE_RUNTIME_TRAPS_H

/* wki_disable_traps returns those that were on, or 0, for wki_enable_traps. */

#ifdef __x86_64__

#include <xmmintrin.h>

/* Programs set this register directly too, which fegetexcept does not see. */
static inline unsigned wki_disable_traps(void) {
    unsigned mode = _mm_getcsr(), traps = ~mode & _MM_MASK_MASK;
    if (traps) {
        _mm_setcsr(mode | traps);
    }
    return traps;
}

static inline void wki_enable_traps(unsigned traps) {
    _mm_setcsr(_mm_getcsr() & ~traps);
}

#else

#include <fenv.h>

static inline unsigned wki_disable_traps(void) {
    int traps = fegetexcept();
    if (traps) {
        fedisableexcept(traps);
    }
    return (unsigned)traps;
}

static inline void wki_enable_traps(unsigned traps) {
    feenableexcept((int)traps);
}

#endif

#endif
