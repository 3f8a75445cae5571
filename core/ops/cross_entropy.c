/* Cross-entropy against classes, fused with its log-softmax. */
#include "core/backend/loss.h"
#include "core/ops/losses.h"
#include "core/runtime/site.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_cross_entropy_options, label_smoothing);

enum { LOGITS = WKI_LOSS_INPUT, TARGET = WKI_LOSS_TARGET, WEIGHT = WKI_LOSS_WEIGHT };
enum { LOSS, SAVED };

wk_status wk_cross_entropy_options_init(wk_cross_entropy_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_cross_entropy_options)WK_CROSS_ENTROPY_DEFAULTS,
                            "wk_cross_entropy_options");
}

/* The kernel's [N, C, M]. */
static wk_ints as_three_dims(const wk_ints *shape) {
    wk_ints result = shape->n == 1 ? WK_INTS(1, shape->v[0], 1) : WK_INTS(shape->v[0], shape->v[1], 1);
    for (int d = 2; d < shape->n; d++) {
        result.v[2] *= shape->v[d];
    }
    return result;
}

typedef struct {
    wk_cross_entropy_options options;
    /* Under autocast. The kernel computes in float32 anyway, so the logits need no converted copy. */
    bool widens_loss;
} settings;

static wk_status plan_cross_entropy(wki_call *call) {
    const settings *s = call->attributes;
    if (wki_check_class_inputs(call, false)) {
        return wk_error();
    }
    const wk_ints *rows = wki_shape(call->inputs.v[TARGET]);
    wk_dtype dtype = call->inputs.v[LOGITS]->dtype;
    wki_result_row_major(call, s->options.reduction == WK_REDUCTION_NONE ? *rows : WK_NO_DIMS,
                         s->widens_loss ? wki_compute_dtype(dtype) : dtype);
    return wk_error() ? wk_error() : wki_result_row_major(call, WK_INTS(2 * wki_numel(rows) + 1), WK_F64);
}

/* The kernel's arguments, and the geometries that they point to. */
typedef struct {
    wki_cross_entropy_args args;
    wki_geometry logits, target, loss, grad_logits;
} kernel_call;

/* t in another shape, through a row-major copy if its strides ask for one. A fresh output never needs that. */
static wki_array reshaped(wk_tensor *t, wk_ints shape, wki_geometry *geometry) {
    if (t && !wki_try_view(&t->geometry, &shape, geometry) && (t = wk_contiguous(t)) != NULL) {
        wki_try_view(&t->geometry, &shape, geometry);
    }
    return t ? wki_array_as(t, geometry) : wki_array_of(NULL);
}

static wk_status prepare(kernel_call *k, const wk_cross_entropy_options *o, wk_tensor *const *in, wk_tensor *loss,
                         const wk_tensor *saved, wk_tensor *grad_logits) {
    wk_ints shape = as_three_dims(wki_shape(in[LOGITS]));
    wk_ints rows = WK_INTS(shape.v[0], shape.v[2]);
    k->args = (wki_cross_entropy_args){
        .logits = reshaped(in[LOGITS], shape, &k->logits),
        .target = reshaped(in[TARGET], rows, &k->target),
        .loss = reshaped(loss, o->reduction == WK_REDUCTION_NONE ? rows : WK_NO_DIMS, &k->loss),
        .grad_logits = reshaped(grad_logits, shape, &k->grad_logits),
        .weight = wki_array_of(in[WEIGHT]),
        .saved = wki_array_of(saved),
        .reduction = o->reduction,
        .ignore_index = o->ignore_index,
        .label_smoothing = o->label_smoothing};
    return wk_error();
}

static wk_status run_cross_entropy(const wki_call *call) {
    kernel_call k;
    prepare(&k, call->attributes, call->inputs.v, call->outputs[LOSS], call->outputs[SAVED], NULL);
    return wk_error() ? wk_error() : call->backend->loss->cross_entropy(&k.args);
}

static wk_tensor *cross_entropy_gradient(const wki_backward *b, size_t input) {
    if (b->recording) {
        return wki_composed_cross_entropy_gradient(b, b->attributes);
    }
    kernel_call k;
    wk_tensor *result = wk_empty(*wki_input_shape(b, input), b->in[LOGITS]->dtype, wk_device_of(b->grad));
    if (prepare(&k, b->attributes, b->in, b->grad, b->out[SAVED], result) ||
        b->grad->storage->backend->loss->cross_entropy_backward(&k.args)) {
        return NULL;
    }
    return result;
}

static const wki_op cross_entropy_op = {"cross_entropy",
                                        .optional = WKI_IN(WEIGHT),
                                        .constant = WKI_IN(WEIGHT),
                                        .statistics = WKI_OUT(SAVED),
                                        .plan = plan_cross_entropy,
                                        .run = run_cross_entropy,
                                        .saves = {WKI_IN(LOGITS) | WKI_IN(TARGET) | WKI_IN(WEIGHT) | WKI_OUT(SAVED)},
                                        .gradient = cross_entropy_gradient};

wk_tensor *wk_cross_entropy(wk_tensor *logits, wk_tensor *target, const wk_cross_entropy_options *options) {
    settings s = {WK_CROSS_ENTROPY_DEFAULTS, wk_get_autocast() != WK_F32};
    wk_cross_entropy_options *o = &s.options;
    bool entered = wki_enter_checks(cross_entropy_op.name, WKI_CALLER);
    wki_options_read(o, options, "wk_cross_entropy_options");
    wki_check_reduction(o->reduction);
    if (!(o->label_smoothing >= 0 && o->label_smoothing <= 1)) {
        wki_fail(WK_ERROR_ARGUMENT, "label_smoothing must be from 0 to 1, not %g", o->label_smoothing);
    }
    wki_leave(entered);
    const wki_op *op = target && wki_is_floating(target) ? &wki_soft_cross_entropy_op : &cross_entropy_op;
    return wki_run(WKI_CALL_OF(*op, .attributes = &s, .attributes_size = sizeof s,
                               .inputs = WK_TENSORS(logits, target, o->weight)));
}
