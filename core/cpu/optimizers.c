/* The optimizers' kernels: one pass over all parameters, of any strides and floating-point dtypes. */
#include "core/cpu/norms.h"
#include "core/cpu/optimizer_loops.h"
#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"

/* Roughly, an element. */
enum { STEP_CYCLES = 2 };

static wk_status measure(const wki_array *norm, const wki_array *in, size_t count, const wki_measure_args *args) {
    double total = 0;
    if (wki_cpu_total_norm(&total, in, count, args->p)) {
        return wk_error();
    }
    wki_array_store(norm, WK_F64, &total);
    wki_array_load(norm, WK_F64, &total);
    double factor = wki_clip_factor(total, args->max_norm);
    if (args->clip_factor) {
        *args->clip_factor = factor;
    }
    if (args->skipped) {
        *args->skipped += isnan(factor) ? 1 : 0;
    }
    return WK_OK;
}

typedef struct {
    const wki_step_args *args;
    const wki_step_job *jobs;
    int arrays;
    bool writes_state;
    wki_update_fn *function; /* in place of the update that `args` names */
    const void *context;

    double clip_factor;
    /* Parameters mostly share one step count. Its terms are worked out once, and other cores need not fetch theirs. */
    bool steps_differ;
    int64_t common_step;
    wki_step_terms common_terms;
} step_pass;

static int64_t step_of(const step_pass *pass, const wki_step_job *job) {
    if (!pass->steps_differ) {
        return pass->common_step;
    }
    return job->step ? *job->step : 1;
}

static void update(const step_pass *pass, const wki_step_job *job, void *const *values, int64_t count,
                   const wki_step_terms *terms) {
    wk_dtype dtype = job->arrays[WKI_PARAMETER].dtype;
    if (pass->function) {
        pass->function(pass->context, dtype, values, count, step_of(pass, job));
    } else {
        wki_optimizer_loops_for(dtype)->update[pass->args->update](values, count, terms);
    }
}

/* The gradient is clipped in its buffer here, where it can be rounded to bfloat16 and handed to a function. */
static void step_in_blocks(const step_pass *pass, const wki_step_job *job, wki_step_terms terms, int64_t begin,
                           int64_t end) {
    const wki_array *parameter = &job->arrays[WKI_PARAMETER];
    const wki_loops *loops = wki_loops_for[parameter->dtype];
    wki_order order = {0};
    wki_order_by_stride(&order, parameter, WKI_ALL_DIMS);
    wki_stream streams[WKI_MAX_STEP_ARRAYS];
    for (int i = 0; i < pass->arrays; i++) {
        wki_stream_open(&streams[i], &job->arrays[i], parameter, &order, loops);
    }
    terms.grad_scale = pass->args->maximize ? -1 : 1;
    wki_buffer buffers[WKI_MAX_STEP_ARRAYS];
    void *values[WKI_MAX_STEP_ARRAYS] = {NULL};
    for (int64_t first = begin; first < end; first += WKI_BLOCK) {
        int64_t count = wki_min(WKI_BLOCK, end - first);
        for (int i = 0; i < pass->arrays; i++) {
            values[i] = wki_stream_read(&streams[i], first, count, &buffers[i]);
        }
        if (pass->clip_factor != 1) {
            wki_optimizer_loops_for(parameter->dtype)
                ->clip(&buffers[WKI_GRAD], values[WKI_GRAD], count, pass->clip_factor, parameter->dtype);
            values[WKI_GRAD] = &buffers[WKI_GRAD];
        }
        update(pass, job, values, count, &terms);
        for (int i = 0; i < (pass->writes_state ? pass->arrays : 1); i++) {
            if (i != WKI_GRAD && values[i] == &buffers[i]) {
                wki_stream_write(&streams[i], first, count, values[i]);
            }
        }
    }
}

static void step_range(void *context, size_t index, int64_t begin, int64_t end) {
    const step_pass *pass = context;
    const wki_step_job *job = &pass->jobs[index];
    const wki_loops *loops = wki_loops_for[job->arrays[WKI_PARAMETER].dtype];
    const wki_step_terms *terms = &pass->common_terms;
    wki_step_terms own_terms;
    if (step_of(pass, job) != pass->common_step) {
        own_terms = wki_step_terms_of(pass->args, pass->clip_factor, step_of(pass, job));
        terms = &own_terms;
    }
    bool in_place = !pass->function || pass->clip_factor == 1;
    void *values[WKI_MAX_STEP_ARRAYS] = {NULL};
    for (int i = 0; i < wki_min(pass->arrays, WKI_MAX_STEP_ARRAYS) && in_place; i++) {
        in_place = wki_array_is_plain(&job->arrays[i], loops);
        values[i] = in_place ? (char *)job->arrays[i].data + begin * loops->size : NULL;
    }
    if (in_place) {
        update(pass, job, values, end - begin, terms);
    } else {
        step_in_blocks(pass, job, *terms, begin, end);
    }
}

static wk_status run_step(step_pass *pass, size_t count) {
    double factor = pass->args->clip_factor ? *pass->args->clip_factor : 1;
    if (count == 0 || !wki_step_runs(pass->args, isnan(factor))) {
        return WK_OK;
    }
    for (size_t i = 0; i < count; i++) {
        int64_t step = pass->jobs[i].step ? ++*pass->jobs[i].step : 1;
        pass->common_step = i == 0 ? step : pass->common_step;
        pass->steps_differ = pass->steps_differ || step != pass->common_step;
    }
    pass->clip_factor = pass->args->clipping == WKI_CLIP_OR_SKIP ? factor : 1;
    pass->common_terms = wki_step_terms_of(pass->args, pass->clip_factor, pass->common_step);
    wki_parallel_jobs(&(wki_job_list){pass->jobs, sizeof *pass->jobs, count, pass->arrays, STEP_CYCLES, WKI_BLOCK},
                      step_range, pass);
    return WK_OK;
}

#define LIST_STATE(constant, name, states, writes_state) {states, writes_state},

static wk_status step(const wki_step_args *args, const wki_step_job *jobs, size_t count) {
    static const struct {
        int count;
        bool is_written;
    } state[] = {WKI_EACH_UPDATE(LIST_STATE)};
    step_pass pass = {args, jobs, WKI_STATE + state[args->update].count,
                      .writes_state = state[args->update].is_written};
    return run_step(&pass, count);
}

static wk_status step_with(wki_update_fn *function, const void *context, int states, const wki_step_args *args,
                           const wki_step_job *jobs, size_t count) {
    return run_step(&(step_pass){args, jobs, WKI_STATE + states, true, function, .context = context}, count);
}

const wki_optimizer_kernels wki_cpu_optimizer = {
    .measure = measure,
    .step = step,
    .step_with = step_with,
};
