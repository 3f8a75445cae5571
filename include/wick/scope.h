/* Ownership: reference counts under scopes.
 *
 * Arguments are borrowed. Every tensor or list that a function returns belongs to the thread's innermost scope, so
 * wk_relu(wk_linear(x, w, b)) does not leak. An in-place or _out call returns its destination and adds no reference.
 * With no scope open, a root scope owns the result until the thread ends. Once its scope has ended, a pointer dangles,
 * as after free(), and Wick cannot detect its use: to keep a tensor, make it the survivor or retain it. */
#ifndef WICK_SCOPE_H
#define WICK_SCOPE_H

#include <wick/error.h>

typedef struct {
    size_t mark;
    uint64_t serial;
} wk_scope;

WK_API wk_scope wk_scope_begin(void);

/* Drops what the scope, and any scope still open inside it, owns. `survivor`, unless NULL, moves to the outer scope
 * and is returned. Ending a scope twice, on another thread, or from a callback of a call made inside it, is an
 * error. */
WK_API wk_tensor *wk_scope_end(wk_scope scope, wk_tensor *survivor);

/* The same with several survivors, of which any may be NULL. Returns them as a list that the outer scope owns. */
WK_API wk_tensors wk_scope_end_many(wk_scope scope, wk_tensors survivors);

/* How many objects this thread's root scope holds. If it grows from step to step, the loop lacks a scope. */
WK_API size_t wk_root_scope_size(void);

/* Keeps `t` alive until a matching wk_release, which any thread may call. A release with no retain is an error. Both
 * pass NULL through. */
WK_API wk_tensor *wk_retain(wk_tensor *t);
WK_API void wk_release(wk_tensor *t);

#endif
