/* The graph: a node for each recorded call, with an edge to what made each of its inputs. */
#ifndef WICK_CORE_AUTOGRAD_NODE_H
#define WICK_CORE_AUTOGRAD_NODE_H

#include "core/ops/op.h"

typedef struct wki_saved wki_saved;

/* What a gradient must look like. */
typedef struct {
    wk_ints shape;
    wk_dtype dtype;
    wk_device device;
} wki_type;

/* Either a user's hook, or the accumulator of a non-leaf that retains its gradient. */
typedef struct wki_hook {
    struct wki_hook *next;
    uint64_t id;
    size_t output;
    wk_hook function;
    void *user;
    wki_node *accumulator;
} wki_hook;

struct wki_node {
    wki_refcount references;
    const wki_op *op;
    wki_site site;
    uint64_t sequence; /* above that of every node that its edges lead to */
    size_t input_count, output_count, saved_count;
    wki_edge *edges;
    wki_type *input_types, *output_types;
    void *attributes;
    wki_saved *saved;
    atomic_size_t saved_holds; /* the node's own until it frees them, and one for each pass that is using them */
    atomic_bool saved_were_freed;
    wki_hook *hooks; /* in order of id */
    wki_node *next_to_free;
};

/* A node with no edges or types yet, and a copy of the attributes; they are zeroed for NULL. The caller holds its
 * reference. */
wki_node *wki_node_new(const wki_op *op, size_t input_count, size_t output_count, const void *attributes,
                       size_t attributes_size);

/* The same with edges to these inputs, whose histories must be fresh. The scope holds the reference. */
wki_node *wki_node_for(const wki_op *op, wk_tensors inputs, size_t output_count, const void *attributes,
                       size_t attributes_size);

/* Sets one edge, taking a reference, and puts the node after that edge's node in the order. No edge may lead to `node`
 * yet. */
void wki_node_connect(wki_node *node, size_t input, wki_edge edge);

wki_node *wki_node_ref(wki_node *node);
/* Frees without recursion, however long the chain behind it. */
void wki_node_unref(wki_node *node);
/* Gives the caller's reference to the scope. */
wki_node *wki_node_adopt(wki_node *node);

static inline wki_type wki_type_of(const wk_tensor *t) {
    return (wki_type){t->geometry.shape, t->dtype, t->storage->device};
}

/* Whether t has that shape, dtype and device. */
bool wki_has_type(const wk_tensor *t, const wki_type *type);

#endif
