/* Each thread's own variables, where every op reads them. */
#ifndef WICK_CORE_RUNTIME_THREAD_LOCAL_H
#define WICK_CORE_RUNTIME_THREAD_LOCAL_H

#include <limits.h> /* for __GLIBC__ */

/* A shared library finds a thread's variable by a call into the loader, and those calls would take a tenth of a small
 * model's step. With this model it lies at a fixed offset, as a program's does and as libgomp's do.
 *
 * dlopen must then fit all of the library's thread-local variables into a reserve of about 1.6 KiB that glibc shares
 * among such libraries, so they have to stay small: whatever is large belongs on the heap. Other C libraries keep no
 * reserve. */
#ifdef __GLIBC__
#define WKI_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#else
#define WKI_THREAD_LOCAL __thread
#endif

#endif
