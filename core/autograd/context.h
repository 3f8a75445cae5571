/* What a custom function's node holds, and the context through which its forward and backward reach that. */
#ifndef WICK_CORE_AUTOGRAD_CONTEXT_H
#define WICK_CORE_AUTOGRAD_CONTEXT_H

#include <stdalign.h>

#include "core/autograd/history.h"
#include "core/ops/checks.h"

/* A node's attributes. It carries its own descriptor, since the user's need not last. */
typedef struct {
    wki_op op;
    wk_status (*backward)(wk_context *context, wk_tensors grads, wk_tensor **input_grads);
    wk_dtype autocast;     /* as it was for forward */
    bool *has_no_gradient; /* for each output; it lies behind the data */
    alignas(max_align_t) unsigned char data[];
} wki_function_attributes;

typedef struct {
    wk_alias alias;
    wki_place before; /* of a written input */
    wki_write write;
} wki_function_output;

struct wk_context {
    const wki_node *node;
    const wki_backward *backward; /* NULL during forward */
    wki_function_output *outputs;
    wk_tensor **to_save; /* the context holds a reference to each */
    size_t save_count, save_capacity;
};

static inline wki_function_attributes *wki_function_of(const wki_node *node) {
    return node->attributes;
}

/* The node's backward, which calls the user's. */
wk_status wki_function_backward(const wki_backward *b);

#endif
