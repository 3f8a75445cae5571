/* An exponential moving average of weights. It calls the back end itself, because putting the trained values back must
 * work while an error is pending and memory is short. */
#include <stdio.h>
#include <wick/ema.h>
#include <wick/tensor.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "optim/parameters.h"

struct wk_ema {
    double decay;
    int64_t n_averaged;
    bool applied;
    size_t count;
    wk_tensor **parameters, **averages;
    wk_tensor **trained; /* the parameters' own values while the averages are applied; otherwise each is NULL */
    wki_map_job *jobs;
};

static void release_all(wk_tensor **tensors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        wki_unref(tensors[i]);
        tensors[i] = NULL;
    }
}

void wk_ema_free(wk_ema *ema) {
    if (!ema) {
        return;
    }
    wk_tensor **lists[] = {ema->parameters, ema->averages, ema->trained};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        release_all(lists[i], ema->count);
        wki_free(lists[i]);
    }
    wki_free(ema->jobs);
    wki_free(ema);
}

/* Fails unless each of `tensors` still has the shape of its parameter, and all are on one device. */
static bool fit_parameters(const wk_ema *ema, wk_tensor *const *tensors) {
    for (size_t i = 0; i < ema->count; i++) {
        if (!wki_on_one_device(ema->parameters[i], ema->parameters[0]) ||
            !wki_on_one_device(tensors[i], ema->parameters[0])) {
            wki_fail(WK_ERROR_DEVICE, "parameter %zu is no longer on the device of the others and of their copies", i);
            return false;
        }
        wki_array parameter = wki_array_of(ema->parameters[i]);
        wki_array other = wki_array_of(tensors[i]);
        if (!wki_arrays_have_one_shape(&parameter, &other)) {
            wki_fail(WK_ERROR_SHAPE, "parameter %zu had shape %s, and now has %s", i,
                     wki_ints_text(wk_shape(tensors[i])).text, wki_ints_text(wk_shape(ema->parameters[i])).text);
            return false;
        }
    }
    return true;
}

static wk_dtype dtype_of_average(const wk_tensor *parameter) {
    return wk_dtype_of(parameter) == WK_F64 ? WK_F64 : WK_F32;
}

static wk_status follow_parameters(const wk_ema *ema) {
    for (size_t i = 0; i < ema->count && !wk_error(); i++) {
        wki_follow(ema->averages[i], ema->parameters[i], dtype_of_average(ema->parameters[i]));
    }
    return wk_error();
}

/* Moves each of `to` toward its counterpart in `from` by `weight`, in one pass. A weight of 1 copies. */
static void blend(wk_ema *ema, wk_tensor *const *to, wk_tensor *const *from, double weight) {
    static const int64_t no_dims[1];
    wki_array number = {&weight, no_dims, no_dims, 0, WK_F64, true};
    for (size_t i = 0; i < ema->count; i++) {
        wki_array out = wki_array_of(to[i]);
        wki_array in = wki_array_of(from[i]);
        wk_dtype compute = dtype_of_average(to[i]);
        ema->jobs[i] = weight == 1 ? (wki_map_job){out, {in}, compute} : (wki_map_job){out, {out, in, number}, compute};
    }
    wki_backend_for(wk_device_of(to[0]))
        ->map(weight == 1 ? WKI_FORMULA_COPY : WKI_FORMULA_LERP, 0, ema->jobs, ema->count);
    for (size_t i = 0; i < ema->count; i++) {
        wki_bump_version(to[i]);
    }
}

static wk_ema *make(wk_tensors parameters, double decay) {
    if (!(decay >= 0 && decay <= 1)) {
        wki_fail(WK_ERROR_ARGUMENT, "decay must lie in [0, 1], not %g", decay);
    } else if (parameters.n == 0) {
        wki_fail(WK_ERROR_ARGUMENT, "the list of parameters is empty");
    }
    size_t count = 0;
    wk_tensor **distinct = wki_distinct_parameters(parameters, &count);
    wk_ema *ema =
        !distinct || wki_check_writable_together((wk_tensors){distinct, count}) ? NULL : wki_alloc(sizeof *ema);
    if (!ema) {
        return NULL;
    }
    *ema = (wk_ema){.decay = decay,
                    .parameters = wki_alloc_zeroed(count, sizeof *distinct),
                    .averages = wki_alloc_zeroed(count, sizeof *distinct),
                    .trained = wki_alloc_zeroed(count, sizeof *distinct),
                    .jobs = wki_alloc_array(count, sizeof(wki_map_job))};
    for (; ema->count < count && !wk_error(); ema->count++) {
        wk_tensor *parameter = distinct[ema->count];
        ema->parameters[ema->count] = wki_ref(parameter);
        ema->averages[ema->count] =
            wki_ref(wk_dtype_of(parameter) == WK_BF16 ? wk_empty(wk_shape(parameter), WK_F32, wk_device_of(parameter))
                                                      : wk_empty_like(parameter));
    }
    if (wk_error()) {
        wk_ema_free(ema);
        return NULL;
    }
    blend(ema, ema->averages, ema->parameters, 1);
    return ema;
}

wk_ema *wk_ema_new(wk_tensors parameters, double decay) {
    bool entered = wki_enter("ema_new", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_ema *ema = make(parameters, decay);
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return ema;
}

/* Whether an update or an application can go ahead. */
static bool is_ready(const wk_ema *ema) {
    if (!ema) {
        wki_fail(WK_ERROR_ARGUMENT, "the EMA is NULL");
    } else if (ema->applied) {
        wki_fail(WK_ERROR_ARGUMENT, "the parameters hold the averages. Call wk_ema_restore first.");
    }
    return ema && !follow_parameters(ema) && fit_parameters(ema, ema->averages);
}

wk_status wk_ema_update(wk_ema *ema) {
    bool entered = wki_enter("ema_update", WKI_CALLER);
    if (is_ready(ema)) {
        blend(ema, ema->averages, ema->parameters, ema->n_averaged == 0 ? 1 : 1 - ema->decay);
        ema->n_averaged++;
    }
    wki_leave(entered);
    return wk_error();
}

static void apply(wk_ema *ema) {
    wki_check_writable_together((wk_tensors){ema->parameters, ema->count});
    wk_scope scope = wk_scope_begin();
    for (size_t i = 0; i < ema->count; i++) {
        ema->trained[i] = wki_ref(wk_empty_like(ema->parameters[i]));
    }
    wk_scope_end(scope, NULL);
    if (wk_error()) {
        release_all(ema->trained, ema->count);
        return;
    }
    blend(ema, ema->trained, ema->parameters, 1);
    if (ema->n_averaged > 0) {
        blend(ema, ema->parameters, ema->averages, 1);
    }
    ema->applied = true;
}

wk_status wk_ema_apply(wk_ema *ema) {
    bool entered = wki_enter("ema_apply", WKI_CALLER);
    if (is_ready(ema)) {
        apply(ema);
    }
    wki_leave(entered);
    return wk_error();
}

void wk_ema_restore(wk_ema *ema) {
    bool entered = wki_enter("ema_restore", WKI_CALLER);
    for (size_t i = 0; ema && ema->applied && i < ema->count; i++) {
        wki_follow(ema->trained[i], ema->parameters[i], wk_dtype_of(ema->trained[i]));
    }
    if (ema && ema->applied && fit_parameters(ema, ema->trained)) {
        blend(ema, ema->parameters, ema->trained, 1);
        release_all(ema->trained, ema->count);
        ema->applied = false;
    }
    wki_leave(entered);
}

wk_tensors wk_ema_averages(const wk_ema *ema) {
    if (!ema) {
        wk_error_set(WK_ERROR_ARGUMENT, "ema_averages(): the EMA is NULL");
    }
    return !ema || follow_parameters(ema) ? wki_failed_list() : wki_share_list((wk_tensors){ema->averages, ema->count});
}

wk_status wk_ema_state(wk_ema *ema, wk_state *state, const char *prefix) {
    if (!ema) {
        return wk_error_set(WK_ERROR_ARGUMENT, "ema_state(): the EMA is NULL");
    }
    wk_state_add_double(state, prefix, "decay", &ema->decay);
    wk_state_set_range(state, prefix, "decay", 0, 1);
    wki_state_add_count(state, prefix, "n_averaged", &ema->n_averaged);
    follow_parameters(ema);
    for (size_t i = 0; i < ema->count; i++) {
        char name[32];
        snprintf(name, sizeof name, "averages/%zu", i);
        wk_state_add_tensor(state, prefix, name, ema->averages[i]);
    }
    return wk_error();
}
