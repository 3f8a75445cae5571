/* What hangs on a node's outputs: users' hooks, and the accumulators of retained gradients. */
#ifndef WICK_CORE_AUTOGRAD_HOOKS_H
#define WICK_CORE_AUTOGRAD_HOOKS_H

#include "core/autograd/node.h"

/* Passes a gradient, which the scope owns, through one output's hooks, and returns what comes out, or NULL. */
wk_tensor *wki_run_hooks(wki_node *node, size_t output, wk_tensor *grad);

/* The link that points to the node's entry for this accumulator, or to NULL. */
wki_hook **wki_find_retained(wki_node *node, const wki_node *accumulator);

/* Moves that entry, if there is one. */
void wki_move_retained(const wki_node *accumulator, wki_node *from, wki_edge to);

#endif
