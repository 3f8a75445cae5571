/* Handing objects to the innermost scope. */
#ifndef WICK_CORE_RUNTIME_SCOPE_H
#define WICK_CORE_RUNTIME_SCOPE_H

#include <wick/scope.h>

/* The scope calls `drop` on `object` when it ends. On failure it is dropped at once. Returns it, or NULL; NULL passes
 * through. */
void *wki_scope_own(void *object, void (*drop)(void *));

/* Zeroed memory that the scope frees. */
void *wki_scope_alloc(size_t count, size_t size);

/* Gives the caller's reference to the scope (adopt), or a new one (share). Returns t, or NULL. */
wk_tensor *wki_adopt(wk_tensor *t);
wk_tensor *wki_share(wk_tensor *t);

/* wki_ref, for a caller that keeps the reference until the innermost scope has ended. If t is among the last things
 * that the scope was given, the reference is the scope's own, which saves raising and lowering the count. */
wk_tensor *wki_claim(wk_tensor *t);

/* What a call that gives a list returns on failure: an empty one with NULLs behind it, so that its first items can be
 * read with no check, as error.h promises. */
enum { WKI_FAILED_LIST_NULLS = 64 };
wk_tensors wki_failed_list(void);

/* A copy of the list, which the scope owns together with a reference to each tensor; or wki_failed_list. */
wk_tensors wki_share_list(wk_tensors list);

#endif
