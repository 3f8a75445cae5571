/* Rounding to whole numbers. */
#include "core/ops/elementwise.h"

static const wki_op floor_op = {WKI_ELEMENTWISE("floor", FLOOR, WKI_NOT_BOOL), .gradient = wki_zero_gradient};
static const wki_op ceil_op = {WKI_ELEMENTWISE("ceil", CEIL, WKI_NOT_BOOL), .gradient = wki_zero_gradient};
static const wki_op round_op = {WKI_ELEMENTWISE("round", ROUND, WKI_NOT_BOOL), .gradient = wki_zero_gradient};

wk_tensor *wk_floor(wk_tensor *t) {
    return WKI_CALL(floor_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_floor_(wk_tensor *self) {
    return WKI_CALL_(floor_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_floor_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(floor_op, out, WKI_NO_ATTRIBUTES, t);
}

wk_tensor *wk_ceil(wk_tensor *t) {
    return WKI_CALL(ceil_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_ceil_(wk_tensor *self) {
    return WKI_CALL_(ceil_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_ceil_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(ceil_op, out, WKI_NO_ATTRIBUTES, t);
}

wk_tensor *wk_round(wk_tensor *t) {
    return WKI_CALL(round_op, WKI_NO_ATTRIBUTES, t);
}
wk_tensor *wk_round_(wk_tensor *self) {
    return WKI_CALL_(round_op, WKI_NO_ATTRIBUTES, self);
}
wk_tensor *wk_round_out(wk_tensor *out, wk_tensor *t) {
    return WKI_CALL_OUT(round_op, out, WKI_NO_ATTRIBUTES, t);
}
