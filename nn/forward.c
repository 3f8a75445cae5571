/* Running a module: a scope of its own, and its path for errors and graph nodes. */
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "nn/module.h"

static WKI_THREAD_LOCAL wki_forward_watcher *watcher;

wki_forward_watcher *wki_watch_forwards(wki_forward_watcher *next) {
    wki_forward_watcher *before = watcher;
    watcher = next;
    return before;
}

/* Fills `outputs` through whichever forward the module has. */
static wk_status run(wk_module *module, wk_tensors inputs, wk_tensor **outputs) {
    wki_site outer = wki_suspend();
    if (module->path) { /* a root that another module calls keeps that module's path */
        wki_set_module_path(module->path);
    }
    if (module->forward_many) {
        wk_status status = module->forward_many(module, inputs, outputs);
        if (status) {
            wk_error_set(status, "forward(): %s failed and gave no reason", module->type_name);
        }
    } else if (!module->forward) {
        wk_error_set(WK_ERROR_ARGUMENT, "forward(): this %s has no forward", module->type_name);
    } else if (inputs.n != 1) {
        wk_error_set(WK_ERROR_ARGUMENT, "forward(): %s takes one input, not %zu", module->type_name, inputs.n);
    } else if (!inputs.v[0]) {
        wk_error_set(WK_ERROR_ARGUMENT, "forward(): the input of %s is NULL", module->type_name);
    } else {
        outputs[0] = module->forward(module, inputs.v[0]);
        if (!outputs[0]) {
            wk_error_set(WK_ERROR_USER, "forward(): %s returned NULL and gave no reason", module->type_name);
        }
    }
    wki_resume(outer);
    if (watcher && !wk_error()) {
        watcher->saw(watcher, module, (wk_tensors){outputs, module->output_count});
    }
    return wk_error();
}

wk_tensor *wk_forward(wk_module *module, wk_tensor *x) {
    if (wki_module_check(module, "forward")) {
        return NULL;
    }
    if (module->output_count != 1) {
        wk_error_set(WK_ERROR_ARGUMENT, "forward(): %s has %zu outputs. Use wk_forward_many.", module->type_name,
                     module->output_count);
        return NULL;
    }
    wk_scope scope = wk_scope_begin();
    wk_tensor *output = NULL;
    if (!wk_error() && !run(module, WK_TENSORS(x), &output) && !output) {
        wk_error_set(WK_ERROR_USER, "forward(): %s left its output NULL", module->type_name);
    }
    return wk_scope_end(scope, wk_error() ? NULL : output);
}

wk_tensors wk_forward_many(wk_module *module, wk_tensors inputs) {
    if (inputs.n > 0 && !inputs.v) {
        wk_error_set(WK_ERROR_ARGUMENT, "forward_many(): the list of inputs is NULL");
    }
    if (wki_module_check(module, "forward_many")) {
        return wki_failed_list();
    }
    wk_scope scope = wk_scope_begin();
    wk_tensor **outputs = wki_scope_alloc(module->output_count, sizeof *outputs);
    if (!outputs || run(module, inputs, outputs)) {
        wk_scope_end(scope, NULL);
        return wki_failed_list();
    }
    return wk_scope_end_many(scope, (wk_tensors){outputs, module->output_count});
}
