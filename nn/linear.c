/* The Linear layer. */
#include <inttypes.h>
#include <wick/matmul.h>

#include "core/runtime/error.h"
#include "nn/module.h"
#include "nn/tensors.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_linear_options, generator);

enum { WEIGHT, BIAS };

wk_status wk_linear_options_init(wk_linear_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_linear_options)WK_LINEAR_DEFAULTS, "wk_linear_options");
}

static wk_tensor *linear_forward(wk_module *self, wk_tensor *x) {
    return wk_linear(x, wki_module_tensor(self, WKI_PARAMETER, WEIGHT), wki_module_tensor(self, WKI_PARAMETER, BIAS));
}

wk_module *wk_linear_new(int64_t in_features, int64_t out_features, const wk_linear_options *options) {
    bool entered = wki_enter("linear_new", WKI_CALLER);
    wk_linear_options o = WK_LINEAR_DEFAULTS;
    wki_options_read(&o, options, "wk_linear_options");
    wki_module_check_dtype(o.dtype);
    if (in_features < 0 || out_features < 0) {
        wki_fail(WK_ERROR_SHAPE, "a size is negative: %" PRId64 " features in, %" PRId64 " out", in_features,
                 out_features);
    }
    wk_module *self = wk_module_new("Linear", linear_forward, NULL, 0);
    wk_module_set_extra_repr(self, "in_features=%" PRId64 ", out_features=%" PRId64 ", bias=%s", in_features,
                             out_features, wki_repr_bool(o.bias));
    wki_register_linear_tensors(self, WK_INTS(out_features, in_features), out_features, &o);
    wki_leave(entered);
    return wk_module_finish(self);
}
