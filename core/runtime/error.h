/* Raising errors inside the library, and the frames that say which public call is running. */
#ifndef WICK_CORE_RUNTIME_ERROR_H
#define WICK_CORE_RUNTIME_ERROR_H

#include <wick/error.h>

#include "core/runtime/thread_local.h"

/* An op asks for the pending error dozens of times, so inside the library that is a read and not a call. */
extern WKI_THREAD_LOCAL wk_status wki_pending_status;
#define wk_error() ((wk_status)wki_pending_status)

/* A public call, and where it was made. The strings are static or interned. */
typedef struct {
    const char *name;   /* without wk_, such as "add"; NULL outside any call */
    const char *suffix; /* "", "_" or "_out" */
    const char *path;   /* of the running module, or NULL */
    const void *caller; /* the return address */
} wki_site;

/* Use it in the public function itself. */
#define WKI_CALLER __builtin_return_address(0)

/* Names the running public call, unless one is running already: errors, version counters and graph nodes then speak of
 * the call that the user made, not of its parts. Pass the result to wki_leave. */
bool wki_enter(const char *name, const void *caller);
void wki_leave(bool entered);

/* Around a user's callback, whose calls are the user's own again, and which cannot end the scopes open so far. */
wki_site wki_suspend(void);
void wki_resume(wki_site site);

/* Sets the running module's path, an interned string or NULL, and returns what it was. */
const char *wki_set_module_path(const char *path);

/* wk_error_set, with "name(): " of the running call in front. */
wk_status wki_fail(wk_status status, const char *format, ...) WK_PRINTF(2, 3);

/* A number that no other error of any thread has, for the one that is pending; or 0. */
uint64_t wki_error_serial(void);

/* Small texts for messages, by value: wki_fail(..., "%s", wki_ints_text(shape).text). */
typedef struct {
    char text[256];
} wki_text;
wki_text wki_ints_text(wk_ints ints);         /* [2, 3] */
wki_text wki_site_text(wki_site site);        /* add_ in 'encoder.2' */
wki_text wki_caller_text(const void *caller); /* train.c:88, or an address for addr2line */

/* Overlays the caller's options, which may be NULL or from an older header, on the defaults that `options` holds. Both
 * start with their size. A struct with no size, or with a larger one than the library knows, is refused. */
wk_status wki_options_read(void *options, const void *given, const char *type_name);
/* The body of an options struct's _init function. */
wk_status wki_options_init(void *options, size_t size, const void *defaults, const char *type_name);
/* A new field would hide in tail padding, where an old program's size already covers it. */
#define WKI_ASSERT_NO_TAIL_PADDING(type, last_field) \
    _Static_assert(sizeof(type) == offsetof(type, last_field) + sizeof(__typeof__(((type *)0)->last_field)), \
                   #type " has tail padding")

#endif
