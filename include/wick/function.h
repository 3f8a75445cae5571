/* Custom functions: an op of the user's own, held to the same rules as the built-in ones. */
#ifndef WICK_FUNCTION_H
#define WICK_FUNCTION_H

#include <wick/error.h>

/* What an output's memory is. wk_set_check_aliasing holds the function to it. */
typedef enum {
    WK_ALIAS_FRESH,         /* it owns its storage alone */
    WK_ALIAS_VIEW,          /* a view of an input, or that input; the caller gets a restricted view */
    WK_ALIAS_VIEW_OR_FRESH, /* either, as from wk_reshape */
    WK_ALIAS_IN_PLACE,      /* an input that forward reads and writes: PyTorch's dirty input */
    WK_ALIAS_OUT,           /* an input that forward only writes, as an _out op does */
    WK_ALIAS_SHARED         /* separate elements of one fresh buffer, shared with the other such outputs */
} wk_alias_kind;

typedef struct {
    wk_alias_kind kind;
    int input; /* which input, where the kind speaks of one */
} wk_alias;

/* One call of a custom function, from its forward to its backward. */
typedef struct wk_context wk_context;

typedef struct wk_function {
    size_t size;
    const char *name;
    /* Runs with recording off and fills `outputs`. Inputs may be NULL. An output that is a written input is filled in
     * already. Writing an input that `aliases` does not declare is an error; declare a buffer, such as a running
     * statistic, as a written input with no gradient. If forward fails, the inputs that it was to write count as
     * written. */
    wk_status (*forward)(wk_context *context, wk_tensors inputs, wk_tensor **outputs);
    /* Stores a gradient for each input that wk_context_needs_grad names; NULL means zero. `grads` are its own to
     * change, and are zeros for unused outputs. With no backward, the function still runs, and a backward pass that
     * reaches it is an error that names it. */
    wk_status (*backward)(wk_context *context, wk_tensors grads, wk_tensor **input_grads);
    /* Whether backward is made of recordable ops on saved inputs and outputs, and so can be differentiated again. */
    bool differentiable_backward;
    size_t output_count;
    const wk_alias *aliases; /* one for each output, or NULL if all are fresh */
} wk_function;
#define WK_FUNCTION_DEFAULTS \
    { sizeof(wk_function), NULL, NULL, NULL, false, 1, NULL }
WK_API wk_status wk_function_init(wk_function *function, size_t size);

/* Calls the function and returns its outputs, or an empty list on failure. The `data_size` bytes at `data` are copied
 * into the context. `function` need not outlive the call. */
WK_API wk_tensors wk_function_apply(const wk_function *function, wk_tensors inputs, const void *data, size_t data_size);

/* The context's copy of the data, which forward may change for backward to read. */
WK_API void *wk_context_data(wk_context *context);
WK_API bool wk_context_needs_grad(const wk_context *context, size_t input);

/* In forward: keeps these tensors, as they are when forward returns. Any may be NULL. */
WK_API wk_status wk_context_save(wk_context *context, wk_tensors tensors);
/* In forward: this output has no gradient. Outputs that are not floating point never have one. */
WK_API wk_status wk_context_mark_non_differentiable(wk_context *context, size_t output);
/* In backward: a saved tensor, counted in the order of saving. */
WK_API wk_tensor *wk_context_saved(wk_context *context, size_t index);

#endif
