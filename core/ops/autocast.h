/* The driver's side of mixed precision. */
#ifndef WICK_CORE_OPS_AUTOCAST_H
#define WICK_CORE_OPS_AUTOCAST_H

#include "core/ops/op.h"

/* Swaps in converted inputs, as the op's `lowers` and `widens` ask. */
wk_status wki_autocast_inputs(wki_call *call);

#endif
