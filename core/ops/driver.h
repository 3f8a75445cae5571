/* The driver's first stage alone, for calls that check a whole list of ops before they run any. */
#ifndef WICK_CORE_OPS_DRIVER_H
#define WICK_CORE_OPS_DRIVER_H

#include "core/ops/op.h"

/* Every check that the call makes, and its plan. The scope owns any fresh outputs, and nothing else has changed. */
wk_status wki_admit(wki_call *call);

#endif
