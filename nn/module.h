/* A module's insides, for the built-in layers and the training loop. */
#ifndef WICK_NN_MODULE_H
#define WICK_NN_MODULE_H

#include <wick/layers.h>
#include <wick/summary.h>

#include "core/runtime/error.h"

typedef enum { WKI_PARAMETER, WKI_BUFFER, WKI_CHILD, WKI_MEMBER_KINDS } wki_member_kind;

typedef struct {
    const char *name; /* interned */
    union {
        wk_tensor *tensor;
        wk_module *child;
    };
} wki_member;

typedef struct {
    wki_member *v; /* in the order of registration */
    size_t n, capacity;
} wki_members;

struct wk_module {
    const char *type_name;  /* interned */
    const char *extra_repr; /* interned, or NULL */
    /* Where the module was last put, interned; NULL for a root. It is kept up as the tree is built, so that a forward
     * neither builds a string nor writes to the module. */
    const char *path;
    wk_forward_fn forward;
    wk_forward_many_fn forward_many;
    size_t output_count;
    wki_members members[WKI_MEMBER_KINDS];
    size_t parents, holds; /* references from parents, and from the caller */
    bool unclaimed;        /* the constructor's reference is among the holds, and the first parent takes it */
    bool training;
    max_align_t data[];
};

/* The pending error, or a new one from `call` if the module is NULL. */
wk_status wki_module_check(const wk_module *module, const char *call);

/* The module's own member whose name is the `length` bytes at `name`, or NULL. */
wki_member *wki_module_find(const wk_module *module, wki_member_kind kind, const char *name, size_t length);

/* The tensor that was registered as number `index` of its kind, borrowed; NULL if there are not so many. */
static inline wk_tensor *wki_module_tensor(const wk_module *module, wki_member_kind kind, size_t index) {
    return index < module->members[kind].n ? module->members[kind].v[index].tensor : NULL;
}

/* "path.name", or the name alone for a NULL path, interned; NULL on failure. */
const char *wki_module_join(const char *path, const char *name);

/* Fails unless parameters can have that dtype. */
wk_status wki_module_check_dtype(wk_dtype dtype);

/* Values as Python prints them, for wk_module_set_extra_repr: True; 0.0 and 1e-05; (3, 3) and (3,). */
static inline const char *wki_repr_bool(bool value) {
    return value ? "True" : "False";
}
wki_text wki_repr_float(double value);
wki_text wki_repr_tuple(const int64_t *values, int count);

/* Sees the outputs of each forward that this thread finishes. The call takes NULL for none, and returns what it was. */
typedef struct wki_forward_watcher {
    void (*saw)(struct wki_forward_watcher *self, const wk_module *module, wk_tensors outputs);
} wki_forward_watcher;
wki_forward_watcher *wki_watch_forwards(wki_forward_watcher *next);

/* Each module's mode, in memory that the scope owns; NULL on failure. Restoring works with an error pending. */
typedef struct wki_module_modes wki_module_modes;
const wki_module_modes *wki_module_save_modes(wk_module *module);
void wki_module_restore_modes(const wki_module_modes *modes);

#endif
