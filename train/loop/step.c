/* A batch's loss and metrics, by the user's functions or by the built-in ones. */
#include "train/loop/step.h"

#include <math.h>
#include <string.h>
#include <wick/precision.h>
#include <wick/wick.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/state/list.h"
#include "train/data/dataset.h"
#include "train/loop/words.h"

typedef struct {
    wk_step visible;
    wki_model_task *task;
    bool has_accuracy;
} running_step;

wk_status wki_task_prepare(wki_model_task *task) {
    const wk_evaluate_options *o = &task->options;
    if (o->step_fn && o->loss_fn) {
        return wki_fail(WK_ERROR_ARGUMENT, "a step function gives the loss itself, so it cannot go with `loss_fn`");
    }
    if ((unsigned)o->class_dim > WK_CLASS_DIM_LAST) {
        return wki_fail(WK_ERROR_ARGUMENT, "class_dim is not a wk_class_dim");
    }
    if (o->precision != WK_F32 && o->precision != WK_BF16) {
        return wki_fail(WK_ERROR_ARGUMENT, "precision is WK_F32 or WK_BF16, not %s", wk_dtype_name(o->precision));
    }
    task->options.comm = wk_comm_size(o->comm) > 1 ? o->comm : NULL;
    wk_scope scope = wk_scope_begin();
    wk_tensors tensors = wk_parameters(task->model);
    tensors = tensors.n ? tensors : wk_buffers(task->model);
    task->device = tensors.n ? wk_device_of(tensors.v[0]) : WK_CPU;
    wk_scope_end(scope, NULL);
    return wk_error();
}

uint64_t wki_task_take_loader(const wki_model_task *task, wk_loader *loader) {
    wki_loader_view view = wki_loader_view_of(loader);
    view.device = task->device.type == WK_DEVICE_CPU ? view.device : WK_CPU;
    wki_loader_set_view(loader, view);
    bool entered = wki_enter(task->call, NULL);
    uint64_t hash = wki_ranks_share_loader(task->options.comm, loader, task->options.own_data);
    wki_leave(entered);
    return hash;
}

static bool holds_classes(const wk_tensor *targets) {
    return targets && (wk_dtype_of(targets) == WK_I64 || wk_dtype_of(targets) == WK_U8);
}

static wk_tensor *count_classes(wk_tensor *targets) {
    return wk_sum(wk_ge(targets, wk_scalar_int(0)));
}

/* Passes on what a user's function returned, if that is one number. */
static wk_tensor *checked(const wki_model_task *task, wk_tensor *result, const char *what) {
    if (!result) {
        wk_error_set(WK_ERROR_USER, "%s(): the %s function returned NULL and gave no reason", task->call, what);
    } else if (wk_numel(result) != 1) {
        wk_error_set(WK_ERROR_SHAPE, "%s(): the %s function must return one element, not shape %s. Take its %s.",
                     task->call, what, wki_ints_text(wk_shape(result)).text, strcmp(what, "weight") ? "mean" : "sum");
    }
    return wk_error() ? NULL : result;
}

static double users_weight(const wki_model_task *task, wk_batch batch) {
    wki_site site = wki_suspend();
    wk_tensor *result = task->options.weight_fn(batch, task->options.user);
    wki_resume(site);
    double weight = wk_item(checked(task, result, "weight"));
    if (!(weight >= 0 && weight < INFINITY)) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): the weight function gave %g, but a weight is finite and not negative",
                     task->call, weight);
    }
    return weight;
}

double wki_task_weight(const wki_model_task *task, wk_batch batch) {
    const wk_evaluate_options *o = &task->options;
    double weight = wk_error() ? 0 : (double)wk_size(batch.inputs, 0);
    wk_scope scope = wk_scope_begin();
    if (weight > 0 && o->weight_fn) {
        weight = users_weight(task, batch);
    } else if (weight > 0 && !o->loss_fn && !o->step_fn && holds_classes(batch.targets)) {
        weight = wk_item(count_classes(batch.targets));
    }
    wk_scope_end(scope, NULL);
    return weight;
}

/* Whether the targets are classes, or probabilities of them, for scores along `dim`. */
static bool fits(const wk_step *step, int dim) {
    wk_ints scores = wk_shape(step->outputs);
    wk_ints targets = wk_shape(step->batch.targets);
    if (!holds_classes(step->batch.targets)) {
        return scores.n >= 2 && wki_ints_equal(scores, targets);
    }
    bool fit = targets.n > 0 && scores.n == targets.n + 1;
    for (int d = 0; fit && d < targets.n; d++) {
        fit = targets.v[d] == scores.v[d < dim ? d : d + 1];
    }
    return fit;
}

/* The dimension of the outputs that holds the scores, or 0 if the shapes leave two open. */
static int class_dim(const running_step *self) {
    int last = wk_dim(self->visible.outputs) - 1;
    wk_class_dim classes = self->task->options.class_dim;
    if (last <= 1 || classes != WK_CLASS_DIM_AUTO) {
        return last > 1 && classes == WK_CLASS_DIM_LAST ? last : 1;
    }
    return !fits(&self->visible, last) ? 1 : fits(&self->visible, 1) ? 0 : last;
}

static wk_tensor *refuse_shapes(const running_step *self, const char *problem) {
    wk_error_set(WK_ERROR_SHAPE, "%s(): with outputs %s and targets %s, %s", self->task->call,
                 wki_ints_text(wk_shape(self->visible.outputs)).text,
                 wki_ints_text(wk_shape(self->visible.batch.targets)).text, problem);
    return NULL;
}

static const char AMBIGUOUS[] = "the classes may lie along dimension 1 or the last. Set the option `class_dim`: a "
                                "language model's is WK_CLASS_DIM_LAST.";

static wk_tensor *cross_entropy(const running_step *self) {
    wk_tensor *outputs = self->visible.outputs;
    wk_tensor *targets = self->visible.batch.targets;
    if (!targets) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): the dataset has no targets, so it needs a loss of its own",
                     self->task->call);
        return NULL;
    }
    int dim = class_dim(self);
    if (dim > 0 && fits(&self->visible, dim) && wk_size(outputs, dim) == 1) {
        return refuse_shapes(self,
                             "the built-in loss, a cross-entropy over one class, is always 0. For a regression or "
                             "a binary label, set the option `loss_fn`.");
    }
    if (dim == 1) {
        return wk_cross_entropy(outputs, targets, NULL);
    }
    if (dim == 0 || !fits(&self->visible, dim)) {
        return refuse_shapes(self, dim ? "the classes cannot lie along the last dimension" : AMBIGUOUS);
    }
    return wk_cross_entropy(wk_flatten(outputs, 0, dim - 1), wk_flatten(targets, 0, dim - 1), NULL);
}

static void log_accuracy(running_step *self, bool is_required) {
    wk_step *step = &self->visible;
    if (!step->outputs || !holds_classes(step->batch.targets)) {
        if (is_required) {
            wk_error_set(WK_ERROR_ARGUMENT,
                         "log_accuracy(): it needs the step's outputs, and targets that are classes");
        }
        return;
    }
    int dim = class_dim(self);
    /* A single output is a score, not a choice among classes. */
    if (dim > 0 && fits(step, dim) && wk_size(step->outputs, dim) > 1) {
        wk_tensor *correct = wk_sum(wk_eq(wk_argmax_dim(step->outputs, dim, false), step->batch.targets));
        wk_step_log_ratio(step, "accuracy", correct, count_classes(step->batch.targets));
    } else if (is_required) {
        refuse_shapes(self, dim ? "there is no accuracy" : AMBIGUOUS);
    }
}

void wk_step_log_accuracy(wk_step *step, void *user) {
    (void)user;
    if (step) {
        log_accuracy((running_step *)step, true);
    } else {
        wk_error_set(WK_ERROR_ARGUMENT, "log_accuracy(): the step is NULL");
    }
}

static bool is_reserved(const char *name) {
    static const char *const RESERVED[] = {"step", "epoch", "loss", "lr", "grad_norm", "skipped_steps"};
    for (size_t i = 0; i < sizeof RESERVED / sizeof *RESERVED; i++) {
        if (strcmp(name, RESERVED[i]) == 0) {
            return true;
        }
    }
    return wki_starts_with(name, WKI_VALIDATION_PREFIX);
}

static void log_metric(running_step *self, const char *name, wk_tensors values) {
    if (!self || !wki_is_metric_name(name)) {
        wki_fail(WK_ERROR_ARGUMENT, "it needs a step, and a name " WKI_NAME_RULE);
        return;
    }
    if (is_reserved(name)) {
        wki_fail(WK_ERROR_ARGUMENT, "the loop keeps the name '%s' for itself. Choose another.", name);
    }
    for (size_t i = 0; i < values.n; i++) {
        if (!values.v[i] || wk_numel(values.v[i]) != 1) {
            wki_fail(values.v[i] ? WK_ERROR_SHAPE : WK_ERROR_ARGUMENT, "'%s' must be one element, not %s", name,
                     values.v[i] ? wki_ints_text(wk_shape(values.v[i])).text : "NULL");
        }
    }
    /* An activation checkpoint's second run would count the batch twice. */
    name = wk_error() || wk_is_recomputing() ? NULL : wki_intern(name);
    if (name) {
        if (values.n > 1) {
            wki_tally_add(&self->task->tally, WKI_DENOMINATOR, name, values.v[1]);
        }
        wki_tally_add(&self->task->tally, values.n > 1 ? WKI_NUMERATOR : WKI_MEAN, name, values.v[0]);
        self->has_accuracy |= strcmp(name, "accuracy") == 0;
    }
}

wk_status wk_step_log(wk_step *step, const char *name, wk_tensor *value) {
    bool entered = wki_enter("step_log", WKI_CALLER);
    log_metric((running_step *)step, name, WK_TENSORS(value));
    wki_leave(entered);
    return wk_error();
}

wk_status wk_step_log_ratio(wk_step *step, const char *name, wk_tensor *numerator, wk_tensor *denominator) {
    bool entered = wki_enter("step_log_ratio", WKI_CALLER);
    log_metric((running_step *)step, name, WK_TENSORS(numerator, denominator));
    wki_leave(entered);
    return wk_error();
}

static wk_tensor *compute_loss(running_step *self) {
    const wk_evaluate_options *o = &self->task->options;
    wk_step *step = &self->visible;
    if (o->step_fn) {
        return checked(self->task, o->step_fn(step, o->user), "step");
    }
    step->outputs = wk_forward(step->model, step->batch.inputs);
    if (!step->outputs) {
        return NULL;
    }
    return o->loss_fn ? checked(self->task, o->loss_fn(step->outputs, step->batch.targets, o->user), "loss")
                      : cross_entropy(self);
}

/* It is made in the scope, and in the autocast and grad modes, that the caller puts back. */
static wk_tensor *measure(running_step *self) {
    const wk_evaluate_options *o = &self->task->options;
    if (o->precision != WK_F32) {
        wk_set_autocast(o->precision);
    }
    wk_tensor *loss = compute_loss(self);
    wk_set_autocast(WK_F32);
    wk_set_grad_enabled(false);
    wki_tally_add(&self->task->tally, WKI_MEAN, "loss", loss);
    bool has_rows = wk_size(self->visible.batch.inputs, 0) > 0;
    if (o->metrics_fn && has_rows && !wk_error()) {
        o->metrics_fn(&self->visible, o->user);
    }
    if (!self->visible.training && !self->has_accuracy && has_rows && !wk_error()) {
        log_accuracy(self, false);
    }
    return wk_error() ? NULL : loss;
}

wk_tensor *wki_task_run(wki_model_task *task, wk_batch batch, double weight, bool training, int64_t step) {
    batch = task->device.type == WK_DEVICE_CPU ? batch : wki_batch_to(batch, task->device);
    if (wki_tally_add_number(&task->tally, WKI_WEIGHT, NULL, weight)) {
        return NULL;
    }
    running_step self = {{task->model, batch, training, step, NULL}, task, false};
    wk_dtype autocast = wk_get_autocast();
    bool grad_enabled = wk_set_grad_enabled(training);
    wki_site site = wki_suspend();
    wk_tensor *loss = measure(&self);
    wki_resume(site);
    wk_set_grad_enabled(grad_enabled);
    wk_set_autocast(autocast);
    return loss;
}
