/* Element-wise ops over lists. The driver admits each entry as it would the single op, and then all run as one pass.
 * Entries that must be recorded, or whose destinations overlap, run one after another instead. */
#include "core/autograd/history.h"
#include "core/autograd/region.h"
#include "core/ops/checks.h"
#include "core/ops/driver.h"
#include "core/ops/elementwise.h"
#include "core/runtime/site.h"
#include "core/tensor/overlap.h"

typedef struct {
    const char *name;
    const void *caller;
    const wki_op *op;
    wki_variant variant;
    wk_tensor **results;
    wk_tensors lists[WKI_MAP_MAX_INPUTS];
    size_t arity;
    wki_parameter parameter;

    size_t count;
    wk_tensor **operands; /* `arity` for each entry */
    wk_tensor **outputs;
} foreach_call;

static wki_call entry(foreach_call *f, size_t i) {
    return (wki_call){.op = f->op,
                      .variant = f->variant,
                      .inputs = {f->operands + i * f->arity, f->arity},
                      .attributes = &f->parameter,
                      .attributes_size = sizeof f->parameter};
}

/* Lays the operands out by entry, and tells whether any needs recording. */
static wk_status gather_operands(foreach_call *f, bool *recording) {
    for (size_t l = 0; l < f->arity; l++) {
        if (wki_check_list(f->lists[l], l == 0 ? "the first list" : l == 1 ? "the second list" : "the third list")) {
            return wk_error();
        }
        if (f->lists[l].n != f->count && f->lists[l].n != 1) {
            return wki_fail(WK_ERROR_ARGUMENT,
                            "the first list has %zu tensors, so the others need as many or one, not %zu", f->count,
                            f->lists[l].n);
        }
    }
    if (f->variant == WKI_FRESH && f->count && !f->results) {
        return wki_fail(WK_ERROR_ARGUMENT, "the array for the results is NULL");
    }
    f->operands = wki_scope_alloc(f->count, (f->arity + 1) * sizeof *f->operands);
    f->outputs = f->operands ? f->operands + f->count * f->arity : NULL;
    for (size_t i = 0; f->operands && i < f->count; i++) {
        for (size_t l = 0; l < f->arity; l++) {
            wk_tensor *t = f->lists[l].v[f->lists[l].n == 1 ? 0 : i];
            f->operands[i * f->arity + l] = t;
            *recording = *recording || (wk_is_grad_enabled() && wki_requires_grad(t));
        }
    }
    return wk_error();
}

/* Shell sort: the C library's qsort would ask the system for memory in every step. */
static void sort_extents(wki_extent *extents, size_t count) {
    for (size_t gap = count; gap > 1;) {
        gap = gap < 5 ? 1 : gap * 5 / 11;
        for (size_t i = gap; i < count; i++) {
            wki_extent moving = extents[i];
            size_t j = i;
            for (; j >= gap && extents[j - gap].begin > moving.begin; j -= gap) {
                extents[j] = extents[j - gap];
            }
            extents[j] = moving;
        }
    }
}

/* `extents` are sorted, and each ends no earlier than the one before it. */
static bool meets_any(const wki_extent *extents, size_t count, wki_extent extent) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (extents[middle].begin < extent.end) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return extent.begin < extent.end && low > 0 && extents[low - 1].end > extent.begin;
}

/* While recording, a write reaches every view of the same base through its version and history, so all of the storage
 * counts. The extra byte gives an empty one an extent too. */
static wki_extent reach_of(const wk_tensor *t, bool whole_storage) {
    uintptr_t begin = (uintptr_t)t->storage->data;
    return whole_storage ? (wki_extent){begin, begin + t->storage->bytes + 1} : wki_extent_of(t);
}

/* Copies each operand that a write may reach, and sets *in_turn if destinations may overlap each other. */
static wk_status protect_operands(foreach_call *f, bool *in_turn) {
    bool whole_storage = *in_turn;
    wki_extent *extents = wki_scope_alloc(f->count, sizeof *extents);
    size_t count = 0;
    for (size_t i = 0; extents && i < f->count; i++) {
        extents[count] = reach_of(f->lists[0].v[i], whole_storage);
        count += extents[count].begin < extents[count].end;
    }
    sort_extents(extents, count);
    for (size_t i = 1; i < count; i++) {
        *in_turn = *in_turn || extents[i].begin < extents[i - 1].end;
        extents[i].end = extents[i].end > extents[i - 1].end ? extents[i].end : extents[i - 1].end;
    }
    for (size_t k = 0; k < f->count * f->arity && !wk_error(); k++) {
        if (k % f->arity != 0 && meets_any(extents, count, reach_of(f->operands[k], whole_storage))) {
            f->operands[k] = wk_clone(f->operands[k]);
        }
    }
    return wk_error();
}

/* Checks each write as it will be checked in its turn, when earlier ones may have made its base require grad. */
static void admit_writes(foreach_call *f) {
    bool *records = wki_scope_alloc(f->count, sizeof *records);
    for (size_t i = 0; records && i < f->count; i++) {
        wki_call call = entry(f, i);
        if (wki_admit(&call)) {
            return;
        }
        wk_tensor *self = call.destinations[0];
        records[i] = call.recording;
        for (size_t j = 0; self->base && !records[i] && j < i; j++) {
            records[i] = records[j] && wki_root(f->lists[0].v[j]) == self->base;
        }
        wki_write write;
        if (records[i] && (wki_check_may_write(self, true) || wki_prepare_write(&write, self))) {
            return;
        }
    }
}

static void run_one_by_one(foreach_call *f) {
    if (f->variant == WKI_IN_PLACE) {
        admit_writes(f);
    }
    for (size_t i = 0; i < f->count && !wk_error(); i++) {
        wki_call call = entry(f, i);
        f->outputs[i] = wki_run(&call);
    }
}

static void run_as_one_pass(foreach_call *f) {
    wki_map_job *jobs = wki_scope_alloc(f->count, sizeof *jobs);
    const wki_backend *backend = NULL;
    for (size_t i = 0; jobs && i < f->count; i++) {
        wki_call call = entry(f, i);
        call.backend = backend; /* so that the driver holds every entry to the first one's device */
        call.device = wk_device_of(f->lists[0].v[0]);
        if (wki_admit(&call)) {
            return;
        }
        backend = call.backend;
        jobs[i] = wki_elementwise_job(&call);
        f->outputs[i] = call.outputs[0];
    }
    wki_formula formula = ((const wki_elementwise *)f->op->detail)->formula;
    if (!backend || backend->map(formula, f->parameter.value, jobs, f->count)) {
        return;
    }
    for (size_t i = 0; i < f->count; i++) {
        if (f->variant == WKI_IN_PLACE) {
            wki_bump_version(f->outputs[i]);
        } else if (wki_checks_aliasing()) {
            wki_check_alias((wk_alias){f->op->alias, 0}, entry(f, i).inputs, (wk_tensors){&f->outputs[i], 1}, 0, NULL,
                            0);
        }
    }
}

static wk_status run_foreach(foreach_call *f) {
    bool entered = wki_enter_variant(f->name, f->variant == WKI_IN_PLACE ? "_" : "", f->caller);
    wk_scope scope = wk_scope_begin();
    bool in_turn = wki_region_is_open();
    f->count = f->lists[0].n;
    if (!gather_operands(f, &in_turn) && f->operands &&
        !(f->variant == WKI_IN_PLACE && protect_operands(f, &in_turn))) {
        bool watch_for_nan =
            entered && wki_detects_nan() && !wki_any_nan((wk_tensors){f->operands, f->count * f->arity});
        (in_turn ? run_one_by_one : run_as_one_pass)(f);
        if (watch_for_nan && wki_any_nan((wk_tensors){f->outputs, f->count})) {
            wki_fail_made_nan();
        }
    }
    bool returns_results = f->variant == WKI_FRESH && !wk_error();
    wk_tensors kept = wk_scope_end_many(scope, returns_results ? (wk_tensors){f->outputs, f->count} : WK_NO_TENSORS);
    for (size_t i = 0; f->results && i < f->count; i++) {
        f->results[i] = i < kept.n ? kept.v[i] : NULL;
    }
    wki_leave(entered);
    return wk_error();
}

#define FOREACH(op_name, how, destinations, value, ...) \
    run_foreach(&(foreach_call){.name = "foreach_" #op_name, \
                                .caller = WKI_CALLER, \
                                .op = &wki_##op_name##_op, \
                                .variant = (how), \
                                .results = (destinations), \
                                .lists = {__VA_ARGS__}, \
                                .arity = sizeof((wk_tensors[]){__VA_ARGS__}) / sizeof(wk_tensors), \
                                .parameter = {value}})

wk_status wk_foreach_add(wk_tensor **results, wk_tensors a, wk_tensors b) {
    return FOREACH(add, WKI_FRESH, results, 0, a, b);
}
wk_status wk_foreach_add_(wk_tensors self, wk_tensors other) {
    return FOREACH(add, WKI_IN_PLACE, NULL, 0, self, other);
}

wk_status wk_foreach_sub(wk_tensor **results, wk_tensors a, wk_tensors b) {
    return FOREACH(sub, WKI_FRESH, results, 0, a, b);
}
wk_status wk_foreach_sub_(wk_tensors self, wk_tensors other) {
    return FOREACH(sub, WKI_IN_PLACE, NULL, 0, self, other);
}

wk_status wk_foreach_mul(wk_tensor **results, wk_tensors a, wk_tensors b) {
    return FOREACH(mul, WKI_FRESH, results, 0, a, b);
}
wk_status wk_foreach_mul_(wk_tensors self, wk_tensors other) {
    return FOREACH(mul, WKI_IN_PLACE, NULL, 0, self, other);
}

wk_status wk_foreach_div(wk_tensor **results, wk_tensors a, wk_tensors b) {
    return FOREACH(div, WKI_FRESH, results, 0, a, b);
}
wk_status wk_foreach_div_(wk_tensors self, wk_tensors other) {
    return FOREACH(div, WKI_IN_PLACE, NULL, 0, self, other);
}

wk_status wk_foreach_lerp(wk_tensor **results, wk_tensors start, wk_tensors end, wk_tensors weight) {
    return FOREACH(lerp, WKI_FRESH, results, 0, start, end, weight);
}
wk_status wk_foreach_lerp_(wk_tensors self, wk_tensors end, wk_tensors weight) {
    return FOREACH(lerp, WKI_IN_PLACE, NULL, 0, self, end, weight);
}

wk_status wk_foreach_addcmul(wk_tensor **results, wk_tensors t, wk_tensors a, wk_tensors b, double value) {
    return FOREACH(addcmul, WKI_FRESH, results, value, t, a, b);
}
wk_status wk_foreach_addcmul_(wk_tensors self, wk_tensors a, wk_tensors b, double value) {
    return FOREACH(addcmul, WKI_IN_PLACE, NULL, value, self, a, b);
}

wk_status wk_foreach_addcdiv(wk_tensor **results, wk_tensors t, wk_tensors a, wk_tensors b, double value) {
    return FOREACH(addcdiv, WKI_FRESH, results, value, t, a, b);
}
wk_status wk_foreach_addcdiv_(wk_tensors self, wk_tensors a, wk_tensors b, double value) {
    return FOREACH(addcdiv, WKI_IN_PLACE, NULL, value, self, a, b);
}

wk_status wk_foreach_sqrt(wk_tensor **results, wk_tensors t) {
    return FOREACH(sqrt, WKI_FRESH, results, 0, t);
}
wk_status wk_foreach_sqrt_(wk_tensors self) {
    return FOREACH(sqrt, WKI_IN_PLACE, NULL, 0, self);
}

wk_status wk_foreach_clamp_(wk_tensors self, wk_tensors min, wk_tensors max) {
    return FOREACH(clamp, WKI_IN_PLACE, NULL, 0, self, min, max);
}

wk_status wk_foreach_copy_(wk_tensors self, wk_tensors source) {
    return FOREACH(copy, WKI_IN_PLACE, NULL, 0, self, source);
}

wk_status wk_foreach_zero_(wk_tensors self) {
    bool entered = wki_enter_variant("foreach_zero", "_", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_status status = wk_foreach_copy_(self, WK_TENSORS(wk_scalar(0)));
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return status;
}
