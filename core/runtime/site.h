/* The running call, for the parts of core that record or replace it. error.h has the everyday calls. */
#ifndef WICK_CORE_RUNTIME_SITE_H
#define WICK_CORE_RUNTIME_SITE_H

#include <string.h>

#include "core/runtime/error.h"

extern WKI_THREAD_LOCAL wki_site wki_running_site;
/* How many of the user's callbacks are running on this thread. */
extern WKI_THREAD_LOCAL int wki_callback_depth;

static inline const wki_site *wki_current_site(void) {
    return &wki_running_site;
}

/* Starts another in its place, and returns what it was, for the second call to put back. */
wki_site wki_swap_site(wki_site site);
void wki_restore_site(wki_site site);

/* wki_enter for one variant of an op. */
bool wki_enter_variant(const char *name, const char *suffix, const void *caller);

/* wki_enter for an op that reads its options before it goes to the driver, which is where the profiler counts it. */
bool wki_enter_checks(const char *name, const void *caller);

static inline bool wki_is_out_site(const wki_site *site) {
    return strcmp(site->suffix, "_out") == 0;
}

#endif
