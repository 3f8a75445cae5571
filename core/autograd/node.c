/* Making and freeing the graph's nodes. */
#include "core/autograd/node.h"

#include <stdalign.h>
#include <string.h>
#include <wick/device.h>

#include "core/autograd/history.h"
#include "core/autograd/saved.h"
#include "core/runtime/allocator.h"
#include "core/runtime/site.h"

static uint64_t next_sequence(void) {
    static _Atomic uint64_t sequence;
    return atomic_fetch_add_explicit(&sequence, 1, memory_order_relaxed);
}

wki_node *wki_node_new(const wki_op *op, size_t input_count, size_t output_count, const void *attributes,
                       size_t attributes_size) {
    size_t arrays = input_count * sizeof(wki_edge) + (input_count + output_count) * sizeof(wki_type);
    size_t attributes_offset = (sizeof(wki_node) + arrays + alignof(max_align_t) - 1) & -alignof(max_align_t);
    wki_node *node = wki_alloc_zeroed(1, attributes_offset + attributes_size);
    if (!node) {
        return NULL;
    }
    atomic_init(&node->references, 1);
    node->op = op;
    node->site = *wki_current_site();
    node->sequence = next_sequence();
    node->input_count = input_count;
    node->output_count = output_count;
    node->edges = (wki_edge *)(node + 1);
    node->input_types = (wki_type *)(node->edges + input_count);
    node->output_types = node->input_types + input_count;
    node->attributes = (char *)node + attributes_offset;
    if (attributes) {
        memcpy(node->attributes, attributes, attributes_size);
    }
    return node;
}

wki_node *wki_node_for(const wki_op *op, wk_tensors inputs, size_t output_count, const void *attributes,
                       size_t attributes_size) {
    wki_node *node = wki_node_adopt(wki_node_new(op, inputs.n, output_count, attributes, attributes_size));
    for (size_t i = 0; node && i < inputs.n; i++) {
        if (inputs.v[i]) {
            wki_node_connect(node, i, wki_edge_of(inputs.v[i]));
            node->input_types[i] = wki_type_of(inputs.v[i]);
        }
    }
    return node;
}

void wki_node_connect(wki_node *node, size_t input, wki_edge edge) {
    node->edges[input] = edge;
    if (wki_node_ref(edge.node) && edge.node->sequence > node->sequence) {
        node->sequence = next_sequence();
    }
}

wki_node *wki_node_ref(wki_node *node) {
    if (node) {
        wki_count_up(&node->references);
    }
    return node;
}

/* Freeing a node lets go of other nodes, directly or through tensors. They wait in this list for the outermost call. */
static WKI_THREAD_LOCAL struct {
    wki_node *waiting;
    bool is_running;
} freeing;

static void free_node(wki_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        wki_node_unref(node->edges[i].node);
    }
    while (node->hooks) {
        wki_hook *hook = node->hooks;
        node->hooks = hook->next;
        wki_node_unref(hook->accumulator);
        wki_free(hook);
    }
    wki_free_saved(node);
    if (node->op->destroy) {
        node->op->destroy(node->attributes);
    }
    wki_free(node);
}

void wki_node_unref(wki_node *node) {
    if (!node || !wki_count_down(&node->references)) {
        return;
    }
    node->next_to_free = freeing.waiting;
    freeing.waiting = node;
    if (freeing.is_running) {
        return;
    }
    freeing.is_running = true;
    while (freeing.waiting) {
        node = freeing.waiting;
        freeing.waiting = node->next_to_free;
        free_node(node);
    }
    freeing.is_running = false;
}

static void drop_node(void *node) {
    wki_node_unref(node);
}

wki_node *wki_node_adopt(wki_node *node) {
    return wki_scope_own(node, drop_node);
}

bool wki_has_type(const wk_tensor *t, const wki_type *type) {
    return t->dtype == type->dtype && wki_same_shape(wki_shape(t), &type->shape) &&
           wk_device_equal(t->storage->device, type->device);
}

const wk_ints *wki_input_shape(const wki_backward *backward, size_t input) {
    return &backward->node->input_types[input].shape;
}
