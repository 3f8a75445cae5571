/* The parts of the driver that other files of core/ops use. */
#ifndef WICK_CORE_OPS_DRIVER_H
#define WICK_CORE_OPS_DRIVER_H

#include "core/ops/op.h"

/* Every check that the call makes, and its plan, for calls that check a whole list of ops before they run any. The
 * scope owns any fresh outputs, and nothing else has changed. */
wk_status wki_admit(wki_call *call);

/* Puts in the place of each input that is not NULL what the rule gives for it: itself, another, or NULL after a
 * failure. The caller's list stays as it was. */
typedef wk_tensor *wki_input_rule(const wki_call *call, size_t input, const void *context);
wk_status wki_replace_inputs(wki_call *call, wki_input_rule *rule, const void *context);

#endif
