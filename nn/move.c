/* Moving a module's parameters and buffers to another device or dtype. */
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "core/tensor/access.h"
#include "nn/module.h"

static wk_status convert_module(wk_module *module, const wk_device *device, const wk_dtype *dtype) {
    if (!module) {
        return wki_fail(WK_ERROR_ARGUMENT, "the module is NULL");
    }
    if (wk_error() || (dtype && wki_module_check_dtype(*dtype)) || (device && !wki_backend_for(*device))) {
        return wk_error();
    }
    wk_scope scope = wk_scope_begin();
    wk_tensors parameters = wk_parameters(module);
    wk_tensors buffers = wk_buffers(module);
    wk_tensor **all = wk_error() ? NULL : wki_scope_alloc(parameters.n + buffers.n, sizeof *all);
    for (size_t i = 0; all && i < parameters.n + buffers.n; i++) {
        all[i] = i < parameters.n ? parameters.v[i] : buffers.v[i - parameters.n];
    }
    if (all) {
        wki_convert_leaves((wk_tensors){all, parameters.n + buffers.n}, device, dtype);
    }
    wk_scope_end(scope, NULL);
    return wk_error();
}

wk_status wk_module_to(wk_module *module, wk_device device) {
    bool entered = wki_enter("module_to", WKI_CALLER);
    wk_status status = convert_module(module, &device, NULL);
    wki_leave(entered);
    return status;
}

wk_status wk_module_to_dtype(wk_module *module, wk_dtype dtype) {
    bool entered = wki_enter("module_to_dtype", WKI_CALLER);
    wk_status status = convert_module(module, NULL, &dtype);
    wki_leave(entered);
    return status;
}
