/* Gradients: what is recorded, running backward, and looking into it. */
#ifndef WICK_AUTOGRAD_H
#define WICK_AUTOGRAD_H

#include <stdio.h>
#include <wick/error.h>

/* Marks a floating-point leaf as wanting a gradient, or freezes it. Returns t. */
WK_API wk_tensor *wk_requires_grad_(wk_tensor *t, bool on);
WK_API bool wk_requires_grad(const wk_tensor *t);
/* Whether t has no recorded history. */
WK_API bool wk_is_leaf(const wk_tensor *t);

/* Turns recording on or off for this thread, and returns what it was. It starts on. */
WK_API bool wk_set_grad_enabled(bool on);
WK_API bool wk_is_grad_enabled(void);

/* t's gradient: NULL, with no error, where there is none. It shares no element with any other tensor. */
WK_API wk_tensor *wk_grad(wk_tensor *t);
/* Replaces t's gradient by a copy of `grad`, of the same shape and dtype. NULL clears it, even with an error pending.
 */
WK_API wk_status wk_set_grad(wk_tensor *t, wk_tensor *grad);
/* Has backward keep the gradient of a non-leaf too. It follows t through in-place writes. */
WK_API wk_status wk_retain_grad(wk_tensor *t);

/* Adds the gradient of `loss`, which has one element, to every leaf's, and frees what the graph saved. The whole graph
 * is checked first, so a refusal changes nothing. After a failure midway (memory, a hook), optimizers refuse the
 * gradients that it was to reach until they are cleared. */
WK_API wk_status wk_backward(wk_tensor *loss);

typedef struct wk_backward_options {
    size_t size;
    bool retain_graph;   /* keep what was saved, for another backward */
    bool create_graph;   /* record backward itself, for gradients of gradients; keeps the graph too */
    bool allow_unused;   /* wk_autograd_grad gives NULL, not an error, for an input that nothing reaches */
    wk_tensors upstream; /* a gradient for each output; an output of one element can do without */
} wk_backward_options;
#define WK_BACKWARD_DEFAULTS \
    { \
        sizeof(wk_backward_options), false, false, false, { \
            NULL, 0 \
        } \
    }
WK_API wk_status wk_backward_options_init(wk_backward_options *options, size_t size);

/* wk_backward from several outputs. Unless `inputs` is empty, only those tensors' gradients are added to. */
WK_API wk_status wk_autograd_backward(wk_tensors outputs, wk_tensors inputs, const wk_backward_options *options);

/* Stores the gradient for each of `inputs` in `grads`, and changes no leaf's. */
WK_API wk_status wk_autograd_grad(wk_tensor **grads, wk_tensors outputs, wk_tensors inputs,
                                  const wk_backward_options *options);

/* A hook sees the gradient of t as t is now, and returns one to use instead, or NULL to keep it. `grad` is the hook's
 * own, so it may also change it in place. It fails by wk_error_set. Hooks run in the order of registration.
 * wk_register_hook returns an id for wk_remove_hook, or 0 on failure. */
typedef wk_tensor *(*wk_hook)(wk_tensor *grad, void *user);
WK_API uint64_t wk_register_hook(wk_tensor *t, wk_hook hook, void *user);
WK_API wk_status wk_remove_hook(wk_tensor *t, uint64_t id);

/* A computation from tensors to one tensor. */
typedef wk_tensor *(*wk_tensor_fn)(wk_tensors inputs, void *user);

/* Activation checkpointing: runs `fn` and keeps none of the tensors that it makes for backward, which runs it again.
 * The second run draws the same random numbers and skips writes to outside tensors, running statistics among them. If
 * a tensor that fn read has changed by then, or a recomputed one differs in any bit, backward fails. `user`, and every
 * tensor that fn reaches through it, must last until then. fn cannot run backward, or record a write to the outside. */
WK_API wk_tensor *wk_activation_checkpoint(wk_tensor_fn fn, wk_tensors inputs, void *user);
/* Whether this thread is in such a second run. */
WK_API bool wk_is_recomputing(void);

/* While on, for this thread, the first op that makes a NaN from inputs that hold none fails, forward or backward.
 * WICK_DETECT_NAN=1 starts it on. Returns what it was. */
WK_API bool wk_set_detect_nan(bool on);

/* While on, for this thread, every op is held to its alias declaration. WICK_CHECK_ALIASING=1 starts it on. Returns
 * what it was. */
WK_API bool wk_set_check_aliasing(bool on);

typedef struct wk_gradcheck_options {
    size_t size;
    bool second_order; /* check the gradients of the gradients too */
    double eps, atol, rtol;
} wk_gradcheck_options;
#define WK_GRADCHECK_DEFAULTS \
    { sizeof(wk_gradcheck_options), false, 1e-6, 1e-5, 1e-3 }
WK_API wk_status wk_gradcheck_options_init(wk_gradcheck_options *options, size_t size);

/* Compares fn's whole Jacobian with central differences, for the inputs that require grad, which must be float64. fn
 * gets copies, and the inputs stay as they are. A difference is WK_ERROR_AUTOGRAD, with the entry and both values. */
WK_API wk_status wk_gradcheck(wk_tensor_fn fn, wk_tensors inputs, void *user, const wk_gradcheck_options *options);

/* Writes the graph behind `outputs` in Graphviz's DOT language. */
WK_API wk_status wk_graph_write_dot(wk_tensors outputs, FILE *file);

#endif
