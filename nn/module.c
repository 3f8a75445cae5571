/* Building a tree of modules, its modes, and freeing it. */
#include "nn/module.h"

#include <string.h>
#include <wick/autograd.h>
#include <wick/tensor.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "core/tensor/access.h"

wk_status wki_module_check(const wk_module *module, const char *call) {
    return module ? wk_error() : wk_error_set(WK_ERROR_ARGUMENT, "%s(): the module is NULL", call);
}

wk_status wki_module_check_dtype(wk_dtype dtype) {
    if (!wk_dtype_is_floating_point(dtype)) {
        return wki_fail(WK_ERROR_DTYPE, "parameters need a floating-point dtype, not %s", wk_dtype_name(dtype));
    }
    return wk_error();
}

wk_module *wk_module_new(const char *type_name, wk_forward_fn forward, const void *data, size_t data_size) {
    if (!type_name) {
        wk_error_set(WK_ERROR_ARGUMENT, "module_new(): the type name is NULL");
    } else if (data_size > 0 && !data) {
        wk_error_set(WK_ERROR_ARGUMENT, "module_new(): the data is NULL, but its size is %zu", data_size);
    } else if (data_size > PTRDIFF_MAX) {
        wk_error_set(WK_ERROR_MEMORY, "module_new(): %zu bytes of data are too many", data_size);
    }
    const char *lasting_name = wk_error() ? NULL : wki_intern(type_name);
    wk_module *module = lasting_name ? wki_alloc(sizeof(wk_module) + data_size) : NULL;
    if (!module) {
        return NULL;
    }
    *module = (wk_module){.type_name = lasting_name,
                          .forward = forward,
                          .output_count = 1,
                          .holds = 1,
                          .unclaimed = true,
                          .training = true};
    if (data) {
        memcpy(module->data, data, data_size);
    }
    return module;
}

wk_module *wk_module_new_many(const char *type_name, wk_forward_many_fn forward, size_t output_count, const void *data,
                              size_t data_size) {
    if (!forward || output_count == 0) {
        wk_error_set(WK_ERROR_ARGUMENT, "module_new_many(): it needs a forward, and at least one output");
    }
    wk_module *module = wk_module_new(type_name, NULL, data, data_size);
    if (module) {
        module->forward_many = forward;
        module->output_count = output_count;
    }
    return module;
}

void *wk_module_data(wk_module *module) {
    wki_module_check(module, "module_data");
    return module ? module->data : NULL;
}

const char *wk_module_type_name(const wk_module *module) {
    wki_module_check(module, "module_type_name");
    return module ? module->type_name : NULL;
}

static void free_if_unused(wk_module *module) {
    if (module->holds > 0 || module->parents > 0) {
        return;
    }
    for (int kind = 0; kind < WKI_MEMBER_KINDS; kind++) {
        wki_members members = module->members[kind];
        for (size_t i = 0; i < members.n; i++) {
            if (kind == WKI_CHILD) {
                members.v[i].child->parents--;
                free_if_unused(members.v[i].child);
            } else {
                wki_unref(members.v[i].tensor);
            }
        }
        wki_free(members.v);
    }
    wki_free(module);
}

void wk_module_free(wk_module *module) {
    if (!module) {
        return;
    }
    if (module->holds == 0) {
        wk_error_set(WK_ERROR_OWNERSHIP,
                     "module_free(): this %s belongs to its parent. Free the outermost module only.",
                     module->type_name);
        return;
    }
    module->holds--;
    free_if_unused(module);
}

wk_module *wk_module_retain(wk_module *module) {
    if (module) {
        module->holds++;
    }
    return module;
}

wk_module *wk_module_finish(wk_module *module) {
    if (wki_module_check(module, "module_finish")) {
        wk_module_free(module);
        return NULL;
    }
    return module;
}

wki_member *wki_module_find(const wk_module *module, wki_member_kind kind, const char *name, size_t length) {
    wki_members members = module->members[kind];
    for (size_t i = 0; i < members.n; i++) {
        if (strncmp(members.v[i].name, name, length) == 0 && members.v[i].name[length] == '\0') {
            return &members.v[i];
        }
    }
    return NULL;
}

/* Checks the name and makes room. The member that it returns counts once the caller raises `n`. */
static wki_member *prepare_member(wk_module *module, wki_member_kind kind, const char *name, const char *call) {
    if (wki_module_check(module, call)) {
        return NULL;
    }
    if (!name || !*name || strpbrk(name, "./")) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): '%s' cannot be a name, which is not empty and holds no '.' or '/'", call,
                     name ? name : "");
        return NULL;
    }
    for (int other = 0; other < WKI_MEMBER_KINDS; other++) {
        if (wki_module_find(module, other, name, strlen(name))) {
            wk_error_set(WK_ERROR_ARGUMENT, "%s(): this %s has a member '%s' already", call, module->type_name, name);
            return NULL;
        }
    }
    wki_members *members = &module->members[kind];
    if (wki_reserve(&members->v, &members->capacity, members->n + 1, sizeof(wki_member))) {
        return NULL;
    }
    wki_member *member = &members->v[members->n];
    member->name = wki_intern(name);
    return member->name ? member : NULL;
}

static wk_status register_tensor(wk_module *module, wki_member_kind kind, const char *name, wk_tensor *tensor,
                                 const char *call) {
    wki_member *member = prepare_member(module, kind, name, call);
    if (!member) {
        return wk_error();
    }
    if (!tensor) {
        return wk_error_set(WK_ERROR_ARGUMENT, "%s(): '%s' is NULL", call, name);
    }
    if (!wk_is_leaf(tensor)) {
        return wk_error_set(WK_ERROR_AUTOGRAD, "%s(): '%s' has a recorded history. Detach it first.", call, name);
    }
    if (kind == WKI_BUFFER && wk_requires_grad(tensor)) {
        return wk_error_set(WK_ERROR_AUTOGRAD, "%s(): '%s' requires grad. Register it as a parameter.", call, name);
    }
    if (kind == WKI_PARAMETER && !wk_dtype_is_floating_point(wk_dtype_of(tensor))) {
        return wk_error_set(WK_ERROR_DTYPE, "%s(): '%s' is %s, which can have no gradient. Register it as a buffer.",
                            call, name, wk_dtype_name(wk_dtype_of(tensor)));
    }
    if (kind == WKI_BUFFER || wk_requires_grad_(tensor, true)) {
        member->tensor = wki_ref(tensor);
        module->members[kind].n++;
    }
    return wk_error();
}

wk_status wk_register_parameter(wk_module *module, const char *name, wk_tensor *parameter) {
    return register_tensor(module, WKI_PARAMETER, name, parameter, "register_parameter");
}

wk_status wk_register_buffer(wk_module *module, const char *name, wk_tensor *buffer) {
    return register_tensor(module, WKI_BUFFER, name, buffer, "register_buffer");
}

const char *wki_module_join(const char *path, const char *name) {
    if (!path) {
        return name;
    }
    size_t size = strlen(path) + strlen(name) + 2;
    char *joined = wki_alloc(size);
    if (!joined) {
        return NULL;
    }
    snprintf(joined, size, "%s.%s", path, name);
    const char *lasting = wki_intern(joined);
    wki_free(joined);
    return lasting;
}

static wk_status set_paths(wk_module *module, const char *parent_path, const char *name) {
    const char *path = wki_module_join(parent_path, name);
    if (path) {
        module->path = path;
    }
    wki_members children = module->members[WKI_CHILD];
    for (size_t i = 0; i < children.n && !wk_error(); i++) {
        set_paths(children.v[i].child, path, children.v[i].name);
    }
    return wk_error();
}

static bool contains(const wk_module *tree, const wk_module *module) {
    bool found = tree == module;
    wki_members children = tree->members[WKI_CHILD];
    for (size_t i = 0; i < children.n && !found; i++) {
        found = contains(children.v[i].child, module);
    }
    return found;
}

wk_status wk_add_module(wk_module *module, const char *name, wk_module *child) {
    if (!child) {
        return wk_error_set(WK_ERROR_ARGUMENT, "add_module(): the child '%s' is NULL", name ? name : "");
    }
    if (contains(child, module)) {
        return wk_error_set(WK_ERROR_ARGUMENT, "add_module(): a %s cannot be put inside itself", child->type_name);
    }
    child->holds -= child->unclaimed;
    child->unclaimed = false;
    wki_member *member = prepare_member(module, WKI_CHILD, name, "add_module");
    if (!member || set_paths(child, module->path, member->name)) {
        free_if_unused(child);
        return wk_error();
    }
    member->child = child;
    child->parents++;
    module->members[WKI_CHILD].n++;
    return WK_OK;
}

static void set_mode(wk_module *module, bool training) {
    module->training = training;
    for (size_t i = 0; i < module->members[WKI_CHILD].n; i++) {
        set_mode(module->members[WKI_CHILD].v[i].child, training);
    }
}

wk_status wk_module_train(wk_module *module, bool on) {
    if (!wki_module_check(module, on ? "module_train" : "module_eval")) {
        set_mode(module, on);
    }
    return wk_error();
}

wk_status wk_module_eval(wk_module *module) {
    return wk_module_train(module, false);
}

bool wk_module_is_training(const wk_module *module) {
    wki_module_check(module, "module_is_training");
    return module && module->training;
}

/* An array of these ends with a NULL module. */
struct wki_module_modes {
    wk_module *module;
    bool training;
};

/* Writes the tree's modes from modes[count] on, unless `modes` is NULL, and returns the count after them. */
static size_t list_modes(wk_module *module, wki_module_modes *modes, size_t count) {
    if (modes) {
        modes[count] = (wki_module_modes){module, module->training};
    }
    count++;
    for (size_t i = 0; i < module->members[WKI_CHILD].n; i++) {
        count = list_modes(module->members[WKI_CHILD].v[i].child, modes, count);
    }
    return count;
}

const wki_module_modes *wki_module_save_modes(wk_module *module) {
    wki_module_modes *modes = wki_scope_alloc(list_modes(module, NULL, 0) + 1, sizeof *modes);
    if (modes) {
        list_modes(module, modes, 0);
    }
    return modes;
}

void wki_module_restore_modes(const wki_module_modes *modes) {
    for (; modes && modes->module; modes++) {
        modes->module->training = modes->training;
    }
}
