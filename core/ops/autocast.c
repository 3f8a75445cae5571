/* Mixed precision: the thread's setting, and converting a call's inputs by it. */
#include "core/ops/autocast.h"

#include "core/ops/driver.h"

static WKI_THREAD_LOCAL wk_dtype autocast = WK_F32;

wk_dtype wk_get_autocast(void) {
    return autocast;
}

wk_dtype wk_set_autocast(wk_dtype dtype) {
    wk_dtype before = autocast;
    if (dtype == WK_F32 || dtype == WK_BF16) {
        autocast = dtype;
    } else {
        wk_error_set(WK_ERROR_ARGUMENT, "set_autocast(): it takes WK_BF16 for on or WK_F32 for off, not %s",
                     wk_dtype_name(dtype));
    }
    return before;
}

static wk_tensor *converted(const wki_call *call, size_t input, const void *unused) {
    (void)unused;
    const wki_op *op = call->op;
    wk_tensor *t = call->inputs.v[input];
    if (input >= WKI_NAMED_INPUTS || t->is_number) {
        return t;
    }
    if ((op->lowers & WKI_IN(input)) && t->dtype == WK_F32) {
        return wk_to_dtype(t, WK_BF16);
    }
    return (op->widens & WKI_IN(input)) && t->dtype == WK_BF16 ? wk_to_dtype(t, WK_F32) : t;
}

wk_status wki_autocast_inputs(wki_call *call) {
    if (call->variant != WKI_FRESH || !(call->op->lowers | call->op->widens) || wk_error()) {
        return wk_error();
    }
    return wki_replace_inputs(call, converted, NULL);
}
