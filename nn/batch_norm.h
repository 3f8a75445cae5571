/* Where a package above this one, which knows of ranks, joins the BatchNorm layer. */
#ifndef WICK_NN_BATCH_NORM_H
#define WICK_NN_BATCH_NORM_H

#include <wick/module.h>

#include "core/ops/batch_norm.h"

/* A layer's forward in training mode. It is called even if x's shape has been refused, to tell the other ranks. */
typedef wk_tensor *(*wki_batch_norm_trainer)(wk_tensor *x, const wki_batch_norm_state *state, void *user);

/* Gives that forward, and an interned name, to every BatchNorm in the tree. */
void wki_replace_batch_norm_training(wk_module *module, const char *type_name, wki_batch_norm_trainer trainer,
                                     void *user);

#endif
