/* A tree's parameters, buffers and children: by path, as lists and as state. */
#include <stdio.h>
#include <string.h>
#include <wick/autograd.h>
#include <wick/tensor.h>

#include "core/runtime/error.h"
#include "core/runtime/pointer_set.h"
#include "core/runtime/scope.h"
#include "core/tensor/access.h"
#include "core/tensor/geometry.h"
#include "nn/module.h"

static const char *const kind_names[WKI_MEMBER_KINDS] = {"parameter", "buffer", "child"};

/* For a message: "'weight', 'bias'", cut short if there are many; or "none". */
static wki_text names_text(wki_members members) {
    static const char more[] = "...";
    wki_text names = {"none"};
    size_t room = sizeof names.text - sizeof more;
    size_t length = 0;
    for (size_t i = 0; i < members.n && length < room; i++) {
        length += (size_t)snprintf(names.text + length, room - length, "%s'%s'", i ? ", " : "", members.v[i].name);
    }
    if (length >= room) {
        memcpy(names.text + room - 1, more, sizeof more);
    }
    return names;
}

static wki_member *find_by_path(const wk_module *module, wki_member_kind kind, const char *path, const char *call) {
    if (wki_module_check(module, call)) {
        return NULL;
    }
    if (!path) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): the path is NULL", call);
        return NULL;
    }
    for (const char *name = path;;) {
        size_t length = strcspn(name, ".");
        bool last = name[length] == '\0';
        wki_member_kind sought = last ? kind : WKI_CHILD;
        wki_member *member = wki_module_find(module, sought, name, length);
        if (!member) {
            wk_error_set(WK_ERROR_NOT_FOUND, "%s(): there is no '%s': the %s has no %s '%.*s'. It has %s.", call, path,
                         module->type_name, kind_names[sought], (int)length, name,
                         names_text(module->members[sought]).text);
        }
        if (!member || last) {
            return member;
        }
        module = member->child;
        name += length + 1;
    }
}

wk_tensor *wk_get_parameter(const wk_module *module, const char *path) {
    wki_member *member = find_by_path(module, WKI_PARAMETER, path, "get_parameter");
    return member ? wki_share(member->tensor) : NULL;
}

wk_tensor *wk_get_buffer(const wk_module *module, const char *path) {
    wki_member *member = find_by_path(module, WKI_BUFFER, path, "get_buffer");
    return member ? wki_share(member->tensor) : NULL;
}

wk_module *wk_get_submodule(wk_module *module, const char *path) {
    if (path && !*path) {
        return wki_module_check(module, "get_submodule") ? NULL : module;
    }
    wki_member *member = find_by_path(module, WKI_CHILD, path, "get_submodule");
    return member ? member->child : NULL;
}

wk_modules wk_children(const wk_module *module) {
    static wk_module *const nulls[WKI_FAILED_LIST_NULLS] = {NULL};
    if (wki_module_check(module, "children")) {
        return (wk_modules){nulls, 0};
    }
    wki_members members = module->members[WKI_CHILD];
    wk_module **children = wki_scope_alloc(members.n, sizeof *children);
    for (size_t i = 0; children && i < members.n; i++) {
        children[i] = members.v[i].child;
    }
    return children ? (wk_modules){children, members.n} : (wk_modules){nulls, 0};
}

wk_status wk_set_parameter(wk_module *module, const char *path, wk_tensor *parameter) {
    wki_member *member = find_by_path(module, WKI_PARAMETER, path, "set_parameter");
    if (!member) {
        return wk_error();
    }
    if (!parameter || !wk_is_leaf(parameter) || !wk_dtype_is_floating_point(wk_dtype_of(parameter))) {
        return wk_error_set(WK_ERROR_ARGUMENT, "set_parameter(): '%s' needs a floating-point leaf", path);
    }
    wk_ints wanted = wk_shape(member->tensor);
    wk_ints given = wk_shape(parameter);
    if (!wki_same_shape(&given, &wanted)) {
        return wk_error_set(WK_ERROR_SHAPE, "set_parameter(): '%s' has shape %s, not %s", path,
                            wki_ints_text(wanted).text, wki_ints_text(given).text);
    }
    wk_tensor *old = member->tensor;
    member->tensor = wki_ref(parameter);
    wki_unref(old);
    return WK_OK;
}

/* A walk over the tree's tensors in the order of a state_dict, which meets a tied one once for each of its names. */
typedef struct walk {
    bool kinds[WKI_CHILD]; /* whether to visit parameters, and buffers */
    bool named;            /* whether `visit` wants the path, which takes memory */
    void (*visit)(struct walk *walk, const char *path, wk_tensor *tensor);
} walk;

static void walk_tree(walk *self, const wk_module *module, const char *path) {
    for (int kind = 0; kind < WKI_MEMBER_KINDS; kind++) {
        wki_members members = module->members[kind];
        for (size_t i = 0; i < members.n && (kind == WKI_CHILD || self->kinds[kind]); i++) {
            const char *member_path = self->named ? wki_module_join(path, members.v[i].name) : NULL;
            if (self->named && wk_error()) {
                return;
            }
            if (kind == WKI_CHILD) {
                walk_tree(self, members.v[i].child, member_path);
            } else {
                self->visit(self, member_path, members.v[i].tensor);
            }
        }
    }
}

static size_t count_members(const wk_module *module, wki_member_kind kind) {
    size_t count = module->members[kind].n;
    for (size_t i = 0; i < module->members[WKI_CHILD].n; i++) {
        count += count_members(module->members[WKI_CHILD].v[i].child, kind);
    }
    return count;
}

typedef struct {
    walk walk;
    wki_pointer_set seen;
    wk_tensor **tensors;
    const char **names;
    size_t count;
} listing;

static void add_to_listing(walk *self, const char *path, wk_tensor *tensor) {
    listing *list = (listing *)self;
    if (wki_pointer_set_insert(list->seen, tensor)) {
        if (list->names) {
            list->names[list->count] = path;
        }
        list->tensors[list->count++] = tensor;
    }
}

static wk_tensors list_members(const wk_module *module, wki_member_kind kind, wk_strings *names, const char *call) {
    listing list = {.walk = {.named = names != NULL, .visit = add_to_listing}};
    list.walk.kinds[kind] = true;
    if (!wki_module_check(module, call)) {
        size_t most = count_members(module, kind);
        list.seen = wki_pointer_set_make(most);
        list.tensors = wki_alloc_array(most, sizeof *list.tensors);
        list.names = names ? wki_scope_alloc(most, sizeof *list.names) : NULL;
    }
    if (list.tensors && !wk_error()) {
        walk_tree(&list.walk, module, NULL);
    }
    wk_tensors result = wk_error() ? wki_failed_list() : wki_share_list((wk_tensors){list.tensors, list.count});
    if (names) {
        *names = (wk_strings){wk_error() ? NULL : list.names, result.n};
    }
    wki_free(list.seen.slots);
    wki_free(list.tensors);
    return result;
}

wk_tensors wk_parameters(const wk_module *module) {
    return list_members(module, WKI_PARAMETER, NULL, "parameters");
}

wk_tensors wk_buffers(const wk_module *module) {
    return list_members(module, WKI_BUFFER, NULL, "buffers");
}

wk_tensors wk_named_parameters(const wk_module *module, wk_strings *names) {
    return list_members(module, WKI_PARAMETER, names, "named_parameters");
}

wk_tensors wk_named_buffers(const wk_module *module, wk_strings *names) {
    return list_members(module, WKI_BUFFER, names, "named_buffers");
}

wk_status wk_module_requires_grad_(wk_module *module, bool on) {
    wk_scope scope = wk_scope_begin();
    wk_tensors parameters = list_members(module, WKI_PARAMETER, NULL, "module_requires_grad_");
    for (size_t i = 0; i < parameters.n; i++) {
        if (wk_requires_grad_(parameters.v[i], on) && !on) {
            wk_set_grad(parameters.v[i], NULL);
        }
    }
    wk_scope_end(scope, NULL);
    return wk_error();
}

static void clear_grad(walk *self, const char *path, wk_tensor *tensor) {
    (void)self;
    (void)path;
    wk_set_grad(tensor, NULL);
}

void wk_module_zero_grad(wk_module *module) {
    wki_module_check(module, "module_zero_grad");
    if (module) {
        walk_tree(&(walk){.kinds[WKI_PARAMETER] = true, .visit = clear_grad}, module, NULL);
    }
}

typedef struct {
    walk walk;
    wk_state *state;
    const char *prefix;
} binding;

static void bind_tensor(walk *self, const char *path, wk_tensor *tensor) {
    binding *target = (binding *)self;
    wk_state_add_tensor(target->state, target->prefix, path, tensor);
}

wk_status wk_module_state(const wk_module *module, wk_state *state, const char *prefix) {
    if (!state) {
        return wk_error_set(WK_ERROR_ARGUMENT, "module_state(): the state is NULL");
    }
    if (!wki_module_check(module, "module_state")) {
        binding target = {{{true, true}, true, bind_tensor}, state, prefix};
        walk_tree(&target.walk, module, NULL);
    }
    return wk_error();
}

wk_status wk_module_copy_state(wk_module *twin, const wk_module *source) {
    if (wki_module_check(twin, "module_copy_state") || wki_module_check(source, "module_copy_state")) {
        return wk_error();
    }
    bool entered = wki_enter("module_copy_state", WKI_CALLER);
    wk_state *from = wk_state_new();
    wk_state *to = wk_state_new();
    wk_module_state(source, from, NULL);
    wk_module_state(twin, to, NULL);
    wk_state_copy_(to, from, NULL);
    wk_state_free(to);
    wk_state_free(from);
    wki_leave(entered);
    return wk_error();
}
