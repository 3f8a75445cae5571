/* A tensor's history, and how writes and views change it. */
#ifndef WICK_CORE_AUTOGRAD_HISTORY_H
#define WICK_CORE_AUTOGRAD_HISTORY_H

#include "core/autograd/node.h"

static inline bool wki_requires_grad(const wk_tensor *t) {
    /* The base comes first: another thread may be refreshing the history of a view whose base requires grad. */
    return (t->base && (t->base->wants_grad || t->base->history.node)) || t->wants_grad || t->history.node;
}

/* Brings a view's history up to date with its base's, or fails if it is restricted and cannot be. Call it before
 * wki_edge_of. */
wk_status wki_refresh_history(wk_tensor *t);

/* Where t's gradient goes; no node if nowhere. */
wki_edge wki_edge_of(const wk_tensor *t);

/* Makes t an output of `node`. A retained gradient follows. */
void wki_set_history(wk_tensor *t, wki_node *node, size_t output);

typedef enum { WKI_WRITE_YES, WKI_WRITE_LEAF, WKI_WRITE_VIEW_OF_LEAF, WKI_WRITE_RESTRICTED } wki_write_verdict;

/* May t be written now? The one answer for every caller. */
wki_write_verdict wki_may_write(const wk_tensor *t, bool operands_require_grad);
/* Raises the error for anything but yes. */
wk_status wki_check_may_write(const wk_tensor *t, bool operands_require_grad);
/* Fails unless t's elements can be written at all: it is not a number, and does not overlap itself. */
wk_status wki_check_destination(const wk_tensor *t);
/* The error for an out argument. */
wk_status wki_fail_out_requires_grad(void);

/* A recorded write in two steps, so that nothing can fail once the data has changed. */
typedef struct {
    wk_tensor *destination;
    wki_node *splice; /* for a view: puts the new values into the base's history. The scope holds it. */
} wki_write;
wk_status wki_prepare_write(wki_write *write, wk_tensor *destination);
void wki_commit_write(const wki_write *write, wki_node *node, size_t output);

/* t, which has no history, starts to require grad. */
void wki_become_leaf(wk_tensor *t);
/* t stops being a view, or a leaf over another tensor's elements. */
void wki_forget_base(wk_tensor *t);

/* If t retains its gradient, that goes to `accumulator` from now on. */
void wki_retarget_retained(wk_tensor *t, wki_node *accumulator);

#endif
