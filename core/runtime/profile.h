/* What the rest of the library tells the profiler. */
#ifndef WICK_CORE_RUNTIME_PROFILE_H
#define WICK_CORE_RUNTIME_PROFILE_H

#include <stdatomic.h>

#include "core/runtime/error.h"
#include "core/runtime/settings.h"

extern _Atomic wki_switch wki_profiling;

/* All that a call costs while the profiler is off. */
static inline bool wki_may_be_profiling(void) {
    return atomic_load_explicit(&wki_profiling, memory_order_relaxed) != WKI_SWITCH_OFF;
}

typedef enum { WKI_CALL_STARTS, WKI_CALL_GOES_ON } wki_switch_cause;

/* The thread now works for this call, or for none if it has no name. */
void wki_profile_switch(const wki_site *site, wki_switch_cause cause);

/* The running call has made a tensor's storage. */
void wki_profile_note_storage(wk_device device, size_t bytes);

#endif
