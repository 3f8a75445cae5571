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

/* How the gradient of a tensor with that geometry lies: dense, with the same order of dimensions. */
wki_geometry wki_grad_layout_for(const wki_geometry *geometry);
/* Before t takes another order in memory, with the same shape and dtype. */
void wki_set_grad_layout(wk_tensor *t, const wki_geometry *geometry);
/* Before t takes the shape, dtype or device of `model`. The first makes an accumulator that fits, which the scope owns,
 * holding `grad`, which is private or NULL. It returns NULL if t needs none, or on failure. The second puts that in
 * place and cannot fail. Graphs that lead to the old one are refused from then on. */
wki_node *wki_prepare_accumulator(const wk_tensor *t, const wk_tensor *model, wk_tensor *grad);
void wki_replace_accumulator(wk_tensor *t, wki_node *fitting);

/* Note "Gradients across ranks". While data parallelism shares a leaf, its gradient is at one of these stages. A sum
 * that is not cleared must count once in the next, so one rank keeps it, and the others start again from zero. */
typedef enum {
    WKI_GRAD_OWN,         /* none, or set by hand */
    WKI_GRAD_PARTIAL,     /* backward has added this rank's part, so optimizers refuse it */
    WKI_GRAD_IN_FLIGHT,   /* a collective is writing it, so nobody may read it or add to it */
    WKI_GRAD_SUM,         /* on the rank that keeps it */
    WKI_GRAD_COPY_OF_SUM, /* on the others */
} wki_grad_stage;

/* These calls pair up, and nest if they name the same `ranks`, for which alone a stage has a meaning. The rest are for
 * a leaf between the two, and cannot fail. */
wk_status wki_share_leaf(wk_tensor *t, const void *ranks);
void wki_unshare_leaf(wk_tensor *t);
wki_grad_stage wki_stage_of_grad(const wk_tensor *t);
/* Makes `grad` itself, which may be NULL, t's gradient. If the old one was spoiled, so is this. */
void wki_place_grad(wk_tensor *t, wk_tensor *grad, wki_grad_stage stage);
/* wki_grad_is_incomplete, for a reason that a sum over the ranks cannot mend. */
bool wki_grad_is_spoiled(const wk_tensor *t);

/* A gradient that the scope owns, as one whose elements nobody else can reach: itself if it is, else a clone. */
wk_tensor *wki_make_private(wk_tensor *grad);

#endif
