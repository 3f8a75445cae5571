/* The public ways to run backward: their arguments, and where the gradients go. */
#include "core/autograd/accumulator.h"
#include "core/autograd/engine.h"
#include "core/autograd/history.h"
#include "core/autograd/region.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_backward_options, upstream);

typedef struct {
    wk_tensors outputs, inputs;
    wk_backward_options options;
    wk_tensor **captured; /* one for each input: its gradient, which the scope owns, or NULL */
    bool accumulates;
    wki_pass pass;
} request;

wk_status wk_backward_options_init(wk_backward_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_backward_options)WK_BACKWARD_DEFAULTS, "wk_backward_options");
}

/* The gradient that output i starts from. */
static wk_tensor *upstream_for(const request *r, size_t i) {
    const wk_tensor *output = r->outputs.v[i];
    wk_tensor *given = r->options.upstream.n ? r->options.upstream.v[i] : NULL;
    if (!wki_requires_grad(output)) {
        wki_fail(WK_ERROR_AUTOGRAD,
                 "output %zu does not require grad: no tensor behind it does, or it was made with gradients off", i);
    } else if (!given && wki_numel(wki_shape(output)) != 1) {
        wki_fail(WK_ERROR_SHAPE, "output %zu has shape %s. Reduce it to one element, or give an upstream gradient.", i,
                 wki_shape_text(output).text);
    } else if (given && !wki_same_shape(wki_shape(given), wki_shape(output))) {
        wki_fail(WK_ERROR_SHAPE, "output %zu has shape %s, but its upstream gradient has shape %s", i,
                 wki_shape_text(output).text, wki_shape_text(given).text);
    }
    /* A copy, since the pass itself may write the one given: it can be a leaf's gradient. */
    return given ? wk_copy_(wk_empty_like(output), given) : wk_ones_like(output);
}

static wk_status check_arguments(const request *r) {
    if (wki_check_list(r->outputs, "the outputs") || wki_check_list(r->inputs, "the inputs")) {
        return wk_error();
    }
    if (r->outputs.n == 0 || (r->inputs.n == 0 && !r->accumulates)) {
        return wki_fail(WK_ERROR_ARGUMENT, "the list of %s is empty", r->outputs.n ? "inputs" : "outputs");
    }
    wk_tensors upstream = r->options.upstream;
    if (upstream.n && (upstream.n != r->outputs.n || !upstream.v)) {
        return wki_fail(WK_ERROR_ARGUMENT, "%zu outputs need as many upstream gradients, not %zu", r->outputs.n,
                        upstream.v ? upstream.n : 0);
    }
    if (wki_region_is_open()) {
        return wki_fail(WK_ERROR_AUTOGRAD, "backward cannot run inside a function under wk_activation_checkpoint");
    }
    return WK_OK;
}

/* Marks the inputs' tasks as wanted, and notes their edges: a hook could change an input's history meanwhile. */
static wk_status want_inputs(request *r, wki_edge *edges) {
    for (size_t i = 0; i < r->inputs.n; i++) {
        wk_tensor *input = r->inputs.v[i];
        if (!wki_requires_grad(input)) {
            return wki_fail(WK_ERROR_AUTOGRAD, "input %zu does not require grad", i);
        }
        if (wki_refresh_history(input) || (r->accumulates && !wki_accumulator_of(input))) {
            return wk_error();
        }
        wki_task *task = wki_graph_find(&r->pass.graph, wki_edge_of(input).node);
        if (task) {
            task->is_wanted = true;
            edges[i] = wki_edge_of(input);
        } else if (!r->accumulates && !r->options.allow_unused) {
            return wki_fail(WK_ERROR_AUTOGRAD,
                            "input %zu, as it is now, was not used to compute the outputs. Set allow_unused if that "
                            "is as it should be.",
                            i);
        }
    }
    return WK_OK;
}

static wk_status seed(request *r) {
    for (size_t i = 0; i < r->outputs.n && !wk_error(); i++) {
        wk_scope scope = wk_scope_begin();
        wk_tensor *grad = wki_claim(upstream_for(r, i));
        wk_scope_end(scope, NULL);
        wki_edge edge = wki_edge_of(r->outputs.v[i]);
        const wki_task *task = wki_graph_find(&r->pass.graph, edge.node);
        if (grad && task) {
            wki_pass_deliver(&r->pass, task, edge.output, grad);
        } else {
            wki_unref(grad);
        }
    }
    return wk_error();
}

static void collect(request *r, const wki_edge *edges) {
    for (size_t i = 0; edges && i < r->inputs.n && !wk_error(); i++) {
        const wki_task *task = wki_graph_find(&r->pass.graph, edges[i].node);
        if (!task) {
            continue;
        }
        wk_tensor **slot = &r->pass.grads[task->first_output + edges[i].output];
        wk_tensor *grad = wki_adopt(*slot);
        *slot = NULL;
        if (r->accumulates) {
            if (grad) {
                wki_accumulate(r->inputs.v[i]->accumulator, grad); /* an input listed twice finds nothing more */
            }
            continue;
        }
        const wki_type *type = &task->node->output_types[edges[i].output];
        r->captured[i] = grad ? wki_make_private(grad) : wk_zeros(type->shape, type->dtype, type->device);
        *slot = wki_ref(r->captured[i]); /* an input listed twice gets a copy */
    }
}

/* After a failure midway, some gradients have their share and others do not. */
static void mark_incomplete(const request *r) {
    for (size_t t = 0; t < r->pass.graph.task_count; t++) {
        const wki_task *task = &r->pass.graph.tasks[t];
        if (task->is_wanted && wki_is_accumulator(task->node)) {
            wki_mark_incomplete(task->node);
        }
    }
}

static void run_request(request *r) {
    wki_pass *pass = &r->pass;
    pass->to_all_leaves = r->inputs.n == 0;
    pass->create_graph = r->options.create_graph;
    pass->retain_graph = r->options.retain_graph || r->options.create_graph;
    bool was_enabled = wk_set_grad_enabled(pass->create_graph);
    wki_edge *edges = r->inputs.n ? wki_scope_alloc(r->inputs.n, sizeof *edges) : NULL;
    r->captured = r->inputs.n ? wki_scope_alloc(r->inputs.n, sizeof *r->captured) : NULL;

    if (!wk_error() && !wki_graph_walk(&pass->graph, r->outputs) && !want_inputs(r, edges) && !wki_pass_check(pass) &&
        (pass->grads = wki_scope_alloc(pass->graph.output_count, sizeof *pass->grads)) != NULL && !seed(r)) {
        wki_pass_run(pass);
        collect(r, edges);
        if (wk_error() && r->accumulates) {
            mark_incomplete(r);
        }
    }
    for (size_t i = 0; pass->grads && i < pass->graph.output_count; i++) {
        wki_unref(pass->grads[i]);
    }
    wki_graph_free(&pass->graph);
    wk_set_grad_enabled(was_enabled);
}

/* `grads` is NULL to accumulate. */
static wk_status backward(wk_tensor **grads, wk_tensors outputs, wk_tensors inputs,
                          const wk_backward_options *options) {
    request r = {.outputs = outputs, .inputs = inputs, .options = WK_BACKWARD_DEFAULTS, .accumulates = !grads};
    wk_scope scope = wk_scope_begin();
    if (!wki_options_read(&r.options, options, "wk_backward_options") && !check_arguments(&r)) {
        run_request(&r);
    }
    wk_tensors kept =
        wk_scope_end_many(scope, grads && !wk_error() ? (wk_tensors){r.captured, inputs.n} : WK_NO_TENSORS);
    for (size_t i = 0; grads && i < inputs.n; i++) {
        grads[i] = i < kept.n ? kept.v[i] : NULL;
    }
    return wk_error();
}

wk_status wk_backward(wk_tensor *loss) {
    bool entered = wki_enter("backward", WKI_CALLER);
    wk_status status = wki_check_argument(loss, "the loss");
    status = status ? status : backward(NULL, WK_TENSORS(loss), WK_NO_TENSORS, NULL);
    wki_leave(entered);
    return status;
}

wk_status wki_backward_scaled(wk_tensor *loss, double scale, wki_pass_watcher *watcher) {
    if (wki_check_argument(loss, "the loss")) {
        return wk_error();
    }
    if (wki_numel(wki_shape(loss)) != 1) {
        return wki_fail(WK_ERROR_SHAPE, "the loss has shape %s. Reduce it to one element.", wki_shape_text(loss).text);
    }
    wk_scope scope = wk_scope_begin();
    wk_tensor *upstream = wki_fill_elements(wki_new_like(loss, loss->dtype), scale);
    request r = {.outputs = {&loss, 1},
                 .options = WK_BACKWARD_DEFAULTS,
                 .accumulates = true,
                 .pass = {.drops_nan = scale == 0, .watcher = watcher}};
    r.options.upstream = (wk_tensors){&upstream, 1};
    if (upstream && !check_arguments(&r)) {
        run_request(&r);
    }
    wk_scope_end(scope, NULL);
    return wk_error();
}

wk_status wk_autograd_backward(wk_tensors outputs, wk_tensors inputs, const wk_backward_options *options) {
    bool entered = wki_enter("backward", WKI_CALLER);
    wk_status status = backward(NULL, outputs, inputs, options);
    wki_leave(entered);
    return status;
}

wk_status wk_autograd_grad(wk_tensor **grads, wk_tensors outputs, wk_tensors inputs,
                           const wk_backward_options *options) {
    bool entered = wki_enter("autograd_grad", WKI_CALLER);
    wk_status status = grads ? backward(grads, outputs, inputs, options)
                             : wki_fail(WK_ERROR_ARGUMENT, "the array for the gradients is NULL");
    wki_leave(entered);
    return status;
}
