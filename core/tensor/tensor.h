/* The tensor handle, and the ways to make one inside core. */
#ifndef WICK_CORE_TENSOR_TENSOR_H
#define WICK_CORE_TENSOR_TENSOR_H

#include <wick/tensor.h>

#include "core/tensor/access.h"
#include "core/tensor/dtype.h"
#include "core/tensor/geometry.h"
#include "core/tensor/storage.h"

typedef struct wki_node wki_node;

/* Where a gradient goes: to one output of a node. */
typedef struct {
    wki_node *node;
    size_t output;
} wki_edge;

/* Why a view cannot take part in rewriting its base's history. */
typedef enum { WKI_UNRESTRICTED, WKI_MADE_WITHOUT_GRAD, WKI_ONE_OF_SEVERAL, WKI_FROM_CUSTOM_FUNCTION } wki_restriction;

/* What an optimizer reads of each parameter comes first, to lie in few cache lines. */
struct wk_tensor {
    wki_refcount references;
    wki_storage *storage;
    wki_version *version;
    wki_node *accumulator; /* holds the gradient, and knows nothing of this handle */
    uint64_t moves;        /* how often the storage, the geometry or the dtype has been replaced */
    wk_dtype dtype;
    bool is_number;  /* from wk_scalar */
    bool wants_grad; /* a leaf that requires grad */
    wki_geometry geometry;

    wki_edge history;      /* what made the current values; no node for a leaf */
    atomic_size_t retains; /* the references that are the user's to release */

    /* See the note "Views" in autograd/history.c. A base is never a view itself. */
    wk_tensor *base;
    wki_restriction restriction;
    uint64_t version_at_creation;
    _Atomic uint64_t rewrites; /* of a base, how often its history changed; of a view, the count that it has seen */
    uint64_t rebinds;          /* the same for wk_set_data */
    wk_tensor *former_base;    /* of a view that was made a leaf */
    atomic_size_t leaf_views;  /* how many tensors name this one as former_base */
};

/* These return a tensor that the scope owns, or NULL with an error raised. */

/* Fresh, unset storage for a valid geometry. */
wk_tensor *wki_new(const wki_geometry *geometry, wk_dtype dtype, wk_device device);
wk_tensor *wki_new_row_major(const wk_ints *shape, wk_dtype dtype, wk_device device);
/* Dense, with t's order of dimensions. */
wk_tensor *wki_new_like(const wk_tensor *t, wk_dtype dtype);
/* Another handle on t's storage, with no history and not a view. It shares t's version counter. */
wk_tensor *wki_alias(const wk_tensor *t, const wki_geometry *geometry);
/* The same with a counter of its own. */
wk_tensor *wki_carve(const wk_tensor *t, const wki_geometry *geometry, wk_dtype dtype);
/* A view of t, with no history yet. It inherits t's restriction unless given one. */
wk_tensor *wki_new_view(wk_tensor *t, const wki_geometry *geometry, wki_restriction restriction);

/* Takes over one reference to each of storage and version, either of which may be NULL after a failure, and gives the
 * caller the handle's reference. */
wk_tensor *wki_handle(wki_storage *storage, wki_version *version, const wki_geometry *geometry, wk_dtype dtype);

/* wki_alias with t's own geometry, for which the caller gets the reference. */
wk_tensor *wki_private_alias(const wk_tensor *t);

/* Fails if an error is pending or t is NULL. */
wk_status wki_check_argument(const wk_tensor *t, const char *name);
/* The same for a list and each tensor in it. */
wk_status wki_check_list(wk_tensors list, const char *name);

static inline const wk_ints *wki_shape(const wk_tensor *t) {
    return &t->geometry.shape;
}

static inline int wki_rank(const wk_tensor *t) {
    return t->geometry.shape.n;
}

static inline wki_text wki_shape_text(const wk_tensor *t) {
    return wki_ints_text(t->geometry.shape);
}

static inline bool wki_is_floating(const wk_tensor *t) {
    return wki_dtypes[t->dtype].kind == WKI_KIND_FLOAT;
}

static inline wk_tensor *wki_root(wk_tensor *t) {
    return t->base ? t->base : t;
}

/* t's storage under another geometry, which must outlive the array. */
static inline wki_array wki_array_as(const wk_tensor *t, const wki_geometry *geometry) {
    /* An empty view's offset can lie past the end of its storage. */
    size_t skip = (size_t)geometry->offset * wki_dtypes[t->dtype].size;
    return (wki_array){.data = (char *)t->storage->data + (skip < t->storage->bytes ? skip : 0),
                       .sizes = geometry->shape.v,
                       .strides = geometry->strides,
                       .rank = geometry->shape.n,
                       .dtype = t->dtype,
                       .is_number = t->is_number};
}

#endif
