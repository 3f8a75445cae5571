/* Changing which elements a handle stands for. */
#ifndef WICK_CORE_OPS_REBIND_H
#define WICK_CORE_OPS_REBIND_H

#include "core/ops/op.h"

/* The in-place form of a view op that keeps every element: its input becomes that view, and is returned. */
wk_tensor *wki_become_view(wki_call *view_call);

#endif
