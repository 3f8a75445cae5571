/* Checking a function's gradients against central differences. */
#include <math.h>

#include "core/autograd/history.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_gradcheck_options, rtol);

typedef struct {
    wk_tensor_fn fn;
    void *user;
    wk_tensors inputs;
    const wk_gradcheck_options *options;
    const char *order;
    uint64_t seed, offset; /* of the thread's generator: every call of fn draws the same numbers */
} problem;

wk_status wk_gradcheck_options_init(wk_gradcheck_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_gradcheck_options)WK_GRADCHECK_DEFAULTS, "wk_gradcheck_options");
}

static bool is_checked(const wk_tensor *t) {
    return t && wki_requires_grad(t);
}

static double *values_of(const wk_tensor *t) {
    size_t count = t ? (size_t)wk_numel(t) : 0;
    double *values = t ? wki_scope_alloc(count, sizeof *values) : NULL;
    return values && wk_to_array(t, values, count, WK_F64) == WK_OK ? values : NULL;
}

/* Calls fn on clones, which it may write, with `replacement` standing for input `replaced`. */
static wk_tensor *evaluate(const problem *p, wk_tensor *const *leaves, size_t replaced, wk_tensor *replacement) {
    wk_tensor **clones = wki_scope_alloc(p->inputs.n, sizeof *clones);
    for (size_t i = 0; clones && i < p->inputs.n; i++) {
        wk_tensor *t = replacement && i == replaced ? replacement : leaves[i];
        clones[i] = !t ? NULL : t->is_number ? wki_snapshot(t) : wk_clone(t);
    }
    if (wk_error()) {
        return NULL;
    }
    wk_generator_set(NULL, p->seed, p->offset);
    wki_site site = wki_suspend();
    wk_tensor *result = p->fn((wk_tensors){clones, p->inputs.n}, p->user);
    wki_resume(site);
    wki_check_argument(result, "the function's result");
    return wk_error() || wki_require_dtype(result, WK_F64, "the function's result") ? NULL : result;
}

/* Row r, of as many columns as the leaf has elements, is the gradient of the result's element r. */
static double *jacobian(wk_tensor *result, wk_tensor *leaf) {
    size_t rows = (size_t)wk_numel(result);
    size_t columns = (size_t)wk_numel(leaf);
    double *matrix = wki_scope_alloc(rows, columns * sizeof *matrix);
    for (size_t r = 0; r < rows && wki_requires_grad(result) && !wk_error(); r++) {
        wk_scope scope = wk_scope_begin();
        wk_tensor *upstream = wk_zeros(*wki_shape(result), WK_F64, wk_device_of(result));
        wk_fill_(wk_select(wk_view(upstream, WK_INTS(-1)), 0, (int64_t)r), 1);
        wk_backward_options options = WK_BACKWARD_DEFAULTS;
        options.retain_graph = options.allow_unused = true;
        options.upstream = (wk_tensors){&upstream, 1};
        wk_tensor *grad = NULL;
        if (wk_autograd_grad(&grad, WK_TENSORS(result), WK_TENSORS(leaf), &options) == WK_OK && grad) {
            wk_to_array(grad, matrix + r * columns, columns, WK_F64);
        }
        wk_scope_end(scope, NULL);
    }
    return wk_error() ? NULL : matrix;
}

static double *nudged_result(const problem *p, wk_tensor *const *leaves, size_t input, size_t element, double step,
                             const wk_tensor *expected) {
    const wk_tensor *leaf = leaves[input];
    double *values = values_of(leaf);
    if (!values) {
        return NULL;
    }
    values[element] += step;
    wk_tensor *nudged =
        wk_copy_(wk_empty_like(leaf), wk_from_array(values, *wki_shape(leaf), WK_F64, wk_device_of(leaf)));
    const wk_tensor *result = evaluate(p, leaves, input, wk_requires_grad_(nudged, true));
    if (result && !wki_same_shape(wki_shape(result), wki_shape(expected))) {
        wki_fail(WK_ERROR_SHAPE, "the result's shape changed from %s to %s when an input was nudged",
                 wki_shape_text(expected).text, wki_shape_text(result).text);
    }
    return values_of(result);
}

static void check_input(const problem *p, wk_tensor *const *leaves, size_t input, wk_tensor *result) {
    const wk_gradcheck_options *o = p->options;
    size_t columns = (size_t)wk_numel(leaves[input]);
    const double *analytic = jacobian(result, leaves[input]);
    for (size_t c = 0; analytic && c < columns && !wk_error(); c++) {
        wk_scope scope = wk_scope_begin();
        const double *above = nudged_result(p, leaves, input, c, o->eps, result);
        const double *below = nudged_result(p, leaves, input, c, -o->eps, result);
        for (size_t r = 0; above && below && r < (size_t)wk_numel(result); r++) {
            double numeric = (above[r] - below[r]) / (2 * o->eps);
            if (!(fabs(analytic[r * columns + c] - numeric) <= o->atol + o->rtol * fabs(numeric))) {
                wki_fail(WK_ERROR_AUTOGRAD,
                         "the %sderivative of result element %zu by element %zu of input %zu is %.9g, but differences "
                         "give %.9g",
                         p->order, r, c, input, analytic[r * columns + c], numeric);
                break;
            }
        }
        wk_scope_end(scope, NULL);
    }
}

/* Returns fn's result, or NULL if the check fails. */
static wk_tensor *check(const problem *p) {
    wk_tensor **leaves = wki_scope_alloc(p->inputs.n, sizeof *leaves);
    if (!leaves) {
        return NULL;
    }
    size_t checked = 0;
    for (size_t i = 0; i < p->inputs.n; i++) {
        leaves[i] = p->inputs.v[i];
        if (is_checked(leaves[i]) && !wki_require_dtype(leaves[i], WK_F64, "an input that requires grad")) {
            leaves[i] = wk_requires_grad_(wki_snapshot(leaves[i]), true);
            checked++;
        }
    }
    if (checked == 0) {
        wki_fail(WK_ERROR_ARGUMENT, "no input requires grad, so there is nothing to check");
    }
    wk_tensor *result = wk_error() ? NULL : evaluate(p, leaves, 0, NULL);
    for (size_t i = 0; result && i < p->inputs.n; i++) {
        if (is_checked(leaves[i])) {
            check_input(p, leaves, i, result);
        }
    }
    return wk_error() ? NULL : result;
}

/* All of fn's gradients as one vector: a function of its inputs and, last, of the upstream gradient. */
static wk_tensor *gradients_of(wk_tensors inputs, void *first_order) {
    const problem *p = first_order;
    wk_tensor **wanted = wki_scope_alloc(inputs.n, 2 * sizeof *wanted);
    wk_tensor *result = wanted && inputs.v ? evaluate(p, inputs.v, 0, NULL) : NULL;
    if (!result) {
        return NULL;
    }
    wk_tensor **grads = wanted + inputs.n;
    size_t count = 0;
    for (size_t i = 0; i < p->inputs.n; i++) {
        if (is_checked(inputs.v[i])) {
            wanted[count++] = inputs.v[i];
        }
    }
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = options.allow_unused = true;
    options.upstream = (wk_tensors){inputs.v + p->inputs.n, 1};
    if (wki_requires_grad(result)) {
        wk_autograd_grad(grads, WK_TENSORS(result), (wk_tensors){wanted, count}, &options);
    }
    for (size_t i = 0; i < count; i++) {
        grads[i] = wk_flatten(grads[i] ? grads[i] : wk_zeros_like(wanted[i]), 0, -1);
    }
    return wk_cat((wk_tensors){grads, count}, 0);
}

static void check_second_order(problem *first_order, const wk_tensor *result) {
    size_t count = first_order->inputs.n;
    wk_tensor **inputs = wki_scope_alloc(count + 1, sizeof *inputs);
    if (!inputs) {
        return;
    }
    for (size_t i = 0; i <= count; i++) {
        inputs[i] = i < count ? first_order->inputs.v[i]
                              : wk_requires_grad_(wk_uniform_(wk_empty_like(result), 0.5, 1.5, NULL), true);
    }
    problem second_order = *first_order;
    second_order.fn = gradients_of;
    second_order.user = first_order;
    second_order.inputs = (wk_tensors){inputs, count + 1};
    second_order.order = "second ";
    if (!wk_error()) {
        check(&second_order);
    }
}

wk_status wk_gradcheck(wk_tensor_fn fn, wk_tensors inputs, void *user, const wk_gradcheck_options *options) {
    bool entered = wki_enter("gradcheck", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    bool was_enabled = wk_set_grad_enabled(true);
    wk_gradcheck_options o = WK_GRADCHECK_DEFAULTS;
    problem p = {fn, user, inputs, &o, "", wk_generator_get_seed(NULL), wk_generator_get_offset(NULL)};
    wki_options_read(&o, options, "wk_gradcheck_options");
    if (!fn || (inputs.n && !inputs.v)) {
        wki_fail(WK_ERROR_ARGUMENT, "the %s is NULL", fn ? "list of inputs" : "function");
    } else if (!(o.eps > 0 && o.atol >= 0 && o.rtol >= 0)) {
        wki_fail(WK_ERROR_ARGUMENT, "eps must be positive, and atol and rtol not negative");
    } else if (!wk_error()) {
        const wk_tensor *result = check(&p);
        if (result && o.second_order) {
            check_second_order(&p, result);
        }
    }
    wk_generator_set(NULL, p.seed, p.offset);
    wk_set_grad_enabled(was_enabled);
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return wk_error();
}
