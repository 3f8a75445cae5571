/* Accumulators: the nodes at which gradients end.
 *
 * A tensor holds its accumulator, and the accumulator holds the gradient but not the tensor. So there is no weak
 * pointer to race on, and a gradient whose own graph leads back to the accumulator still goes when the tensor does. */
#ifndef WICK_CORE_AUTOGRAD_ACCUMULATOR_H
#define WICK_CORE_AUTOGRAD_ACCUMULATOR_H

#include "core/autograd/node.h"

/* t's accumulator, which is made if there is none. */
wki_node *wki_accumulator_of(wk_tensor *t);
bool wki_is_accumulator(const wki_node *node);

/* Adds a gradient of the right type, which the scope owns. If nobody else does, it may be kept with no copy. */
wk_status wki_accumulate(wki_node *accumulator, wk_tensor *grad);

/* Fails if the tensor has changed its shape, dtype or device since the graph that leads here was recorded. */
wk_status wki_check_accumulator(const wki_node *accumulator);
void wki_mark_incomplete(wki_node *accumulator);

/* The tensor is gone: drops the gradient and the tensor's reference. */
void wki_accumulator_abandon(wki_node *accumulator);

/* Before t takes another order in memory, with the same shape and dtype. */
void wki_set_grad_layout(wk_tensor *t, const wki_geometry *geometry);
/* Before t takes the shape, dtype or device of `model`. The first makes an accumulator that fits, which the scope owns,
 * holding `grad`, which is private or NULL. It returns NULL if t needs none, or on failure. The second puts that in
 * place and cannot fail. Graphs that lead to the old one are refused from then on. */
wki_node *wki_prepare_accumulator(const wk_tensor *t, const wk_tensor *model, wk_tensor *grad);
void wki_replace_accumulator(wk_tensor *t, wki_node *fitting);

/* A gradient that the scope owns, as one whose elements nobody else can reach: itself if it is, else a clone. */
wk_tensor *wki_make_private(wk_tensor *grad);

#endif
