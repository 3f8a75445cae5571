/* An op is a descriptor, and one driver runs them all: it validates, allocates or checks the destination, resolves
 * overlap, runs the kernel, bumps versions and records history. docs/adding-an-op.md walks through adding one. */
#ifndef WICK_CORE_OPS_OP_H
#define WICK_CORE_OPS_OP_H

#include <wick/activations.h>
#include <wick/autograd.h>
#include <wick/batch_norm.h>
#include <wick/elementwise.h>
#include <wick/foreach.h>
#include <wick/function.h>
#include <wick/indexing.h>
#include <wick/matmul.h>
#include <wick/precision.h>
#include <wick/random.h>
#include <wick/reductions.h>
#include <wick/views.h>

#include "core/runtime/scope.h"
#include "core/tensor/dtype.h"
#include "core/tensor/elements.h"
#include "core/tensor/tensor.h"

typedef struct wki_call wki_call;
typedef struct wki_backward wki_backward;

/* A descriptor's masks speak of the first inputs and outputs only. */
enum { WKI_NAMED_INPUTS = 8, WKI_NAMED_OUTPUTS = 4, WKI_MAX_DESTINATIONS = 2 };
#define WKI_IN(i) (1U << (i))
#define WKI_OUT(i) (1U << (WKI_NAMED_INPUTS + (i)))

typedef struct wki_op {
    const char *name;
    wk_alias_kind alias;  /* of the outputs, when the call has no destination; a view is of input 0 */
    unsigned optional;    /* the inputs that may be NULL */
    unsigned constant;    /* the inputs that have no gradient, and so may not require one */
    unsigned updates;     /* the inputs that the kernel also writes, such as running statistics */
    unsigned same_as_out; /* the inputs that the kernel can read while it writes the very same elements */
    unsigned statistics;  /* the outputs that are by-products with no history */
    unsigned lowers;      /* the inputs that autocast converts from float32 to bfloat16 */
    unsigned widens;      /* and those that it converts from bfloat16 to float32 */

    /* Checks the inputs and declares each output through a wki_result call. Then `run`, if any, fills them. Both run
     * inside a scope with recording off, so they may call other ops. */
    wk_status (*plan)(wki_call *call);
    wk_status (*run)(const wki_call *call);
    /* A composed op has only `plan`, which runs with recording as it was: its parts make its history. */
    bool is_composed;
    bool takes_numbers; /* its kernel is `map`, which alone can read a number from the host's memory */

    /* For each input, the inputs and outputs that its gradient needs. They are saved only if it is wanted. */
    unsigned saves[WKI_NAMED_INPUTS];
    bool saves_every_input; /* instead, for an op on a list */
    /* One input's gradient, which may still be broadcast or of another dtype. */
    wk_tensor *(*gradient)(const wki_backward *backward, size_t input);
    /* Instead of that, for gradients that share their work: fills backward->results. */
    wk_status (*backward)(const wki_backward *backward);
    bool once_differentiable;          /* its backward is a kernel that cannot be recorded */
    bool is_users;                     /* a custom function, whose gradients others may still hold */
    void (*destroy)(void *attributes); /* frees what a node's attributes own */

    const void *detail; /* for the plan and run that a family of ops shares */
} wki_op;

typedef enum { WKI_FRESH, WKI_IN_PLACE, WKI_INTO } wki_variant;

struct wki_call {
    const wki_op *op;
    wki_variant variant;
    const void *caller;
    wk_tensor *destinations[WKI_MAX_DESTINATIONS]; /* WKI_INTO: one for each of the first outputs */
    size_t destination_count;
    wk_tensors inputs; /* `run` may find private copies here */
    void *attributes;  /* the arguments that are not tensors; `plan` may tidy them, and a node copies them */
    size_t attributes_size;

    /* The driver fills the rest. */
    wk_device device;
    const wki_backend *backend;
    bool grad_enabled; /* for the caller */
    bool recording;    /* and an input requires grad */
    wk_tensor **outputs;
    size_t output_count;
    wk_tensor *named_outputs[WKI_NAMED_OUTPUTS];
};

/* What a backward formula gets. */
struct wki_backward {
    const wki_node *node;
    const void *attributes;
    wk_tensor *grad;                                          /* of output 0 */
    wk_tensor **grads;                                        /* of each output; NULL where nothing came */
    wk_tensor *in[WKI_NAMED_INPUTS], *out[WKI_NAMED_OUTPUTS]; /* what was saved */
    wk_tensor **saved;                                        /* the same in the order of saving */
    const bool *needs;
    wk_tensor **results;
    bool recording;
};

const wk_ints *wki_input_shape(const wki_backward *backward, size_t input);

/* For `plan`: each declares the next output. */

/* A result that `run` will fill: the destination, once checked, or else a fresh tensor with this geometry. */
wk_status wki_result(wki_call *call, const wki_geometry *geometry, wk_dtype dtype);
wk_status wki_result_row_major(wki_call *call, wk_ints shape, wk_dtype dtype);
wk_status wki_result_like(wki_call *call, const wk_tensor *model, wk_dtype dtype);
/* A result computed already, or NULL after a failure. The driver copies it into any destination. */
wk_status wki_result_is(wki_call *call, wk_tensor *result);
/* A view of input 0. */
wk_status wki_result_view(wki_call *call, const wki_geometry *geometry);
/* Call it first in an op that returns a list. Views among its results are restricted. */
wk_status wki_expect_outputs(wki_call *call, size_t count);

/* Checks for `plan`. NULL passes. */
wk_status wki_require_floating(const wk_tensor *t, const char *name);
wk_status wki_require_dtype(const wk_tensor *t, wk_dtype dtype, const char *name);

/* A new shape over a row-major buffer that nothing else holds: a result that is not a view. NULL passes. */
wk_tensor *wki_unsafe_view(wk_tensor *t, wk_ints shape);
/* wki_array_of, with rank 0 seen as a vector of one element, for the kernels that work along a dimension. */
wki_array wki_vector_array_of(const wk_tensor *t);

/* Runs the call. The first returns output 0; the second all outputs, of which there may be none. */
wk_tensor *wki_run(wki_call *call);
wk_tensors wki_run_many(wki_call *call);

/* The whole body of a public op: WKI_CALL(add_op, WKI_NO_ATTRIBUTES, a, b). In place, the first input is the
 * destination. */
#define WKI_NO_ATTRIBUTES .attributes = NULL
#define WKI_WITH(type, ...) .attributes = &(type){__VA_ARGS__}, .attributes_size = sizeof(type)
#define WKI_CALL_OF(descriptor, ...) (&(wki_call){.op = &(descriptor), .caller = WKI_CALLER, __VA_ARGS__})
#define WKI_CALL(descriptor, with, ...) wki_run(WKI_CALL_OF(descriptor, with, .inputs = WK_TENSORS(__VA_ARGS__)))
#define WKI_CALL_(descriptor, with, ...) \
    wki_run(WKI_CALL_OF(descriptor, with, .variant = WKI_IN_PLACE, .inputs = WK_TENSORS(__VA_ARGS__)))
#define WKI_TO(out) .variant = WKI_INTO, .destinations = {out}, .destination_count = 1
#define WKI_CALL_OUT(descriptor, out, with, ...) \
    wki_run(WKI_CALL_OF(descriptor, with, WKI_TO(out), .inputs = WK_TENSORS(__VA_ARGS__)))

/* The second parameter of a gradient function that has only one input to serve. */
#define WKI_ONLY_INPUT size_t input __attribute__((unused))

/* Gradients that many ops have. */
wk_tensor *wki_same_gradient(const wki_backward *backward, size_t input);
wk_tensor *wki_zero_gradient(const wki_backward *backward, size_t input);

#endif
