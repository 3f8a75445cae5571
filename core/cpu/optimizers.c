/* The optimizers' kernels: one pass over all parameters, of any strides and floating-point dtypes. */
#include <math.h>

#include "core/cpu/optimizer_loops.h"
#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"

enum { PARAMETER, GRAD, STATE, MAX_OPERANDS = STATE + 2 };

/* Roughly, an element. */
enum { STEP_CYCLES = 2 };

typedef struct step_pass step_pass;
struct step_pass {
    const wki_step_job *jobs;
    int operands;
    void (*update)(const step_pass *pass, const wki_loops *loops, void *const *values, int64_t count, int64_t step);
    const wki_sgd_args *sgd;
    const wki_adam_args *adam;
    /* Parameters mostly share one step count, whose terms are worked out once. */
    int64_t common_step;
    wki_adam_terms common_terms;
};

static void step_strided(const step_pass *pass, const wki_array *const *arrays, int64_t step, int64_t begin,
                         int64_t end) {
    const wki_loops *loops = wki_loops_for[arrays[PARAMETER]->dtype];
    wki_order order = {0};
    wki_order_by_stride(&order, arrays[PARAMETER], WKI_ALL_DIMS);
    wki_stream streams[MAX_OPERANDS];
    for (int i = 0; i < pass->operands; i++) {
        wki_stream_open(&streams[i], arrays[i], arrays[PARAMETER], &order, loops);
    }
    wki_buffer buffers[MAX_OPERANDS];
    void *values[MAX_OPERANDS] = {NULL};
    for (int64_t first = begin; first < end; first += WKI_BLOCK) {
        int64_t count = wki_min(WKI_BLOCK, end - first);
        for (int i = 0; i < pass->operands; i++) {
            values[i] = wki_stream_read(&streams[i], first, count, &buffers[i]);
        }
        pass->update(pass, loops, values, count, step);
        for (int i = 0; i < pass->operands; i++) {
            if (i != GRAD && values[i] == &buffers[i]) {
                wki_stream_write(&streams[i], first, count, values[i]);
            }
        }
    }
}

static void step_range(void *context, size_t index, int64_t begin, int64_t end) {
    const step_pass *pass = context;
    const wki_step_job *job = &pass->jobs[index];
    const wki_array *arrays[MAX_OPERANDS] = {&job->parameter, &job->grad, &job->state[0], &job->state[1]};
    const wki_loops *loops = wki_loops_for[job->parameter.dtype];
    void *values[MAX_OPERANDS] = {NULL};
    for (int i = 0; i < wki_min(pass->operands, MAX_OPERANDS); i++) {
        if (!wki_array_is_plain(arrays[i], loops)) {
            step_strided(pass, arrays, *job->step, begin, end);
            return;
        }
        values[i] = (char *)arrays[i]->data + begin * loops->size;
    }
    pass->update(pass, loops, values, end - begin, *job->step);
}

static wk_status run_step(step_pass *pass, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ++*pass->jobs[i].step;
    }
    wki_parallel_jobs(&(wki_job_list){pass->jobs, sizeof *pass->jobs, count, pass->operands, STEP_CYCLES, WKI_BLOCK},
                      step_range, pass);
    return WK_OK;
}

static wki_adam_terms adam_terms(const wki_adam_args *args, int64_t step) {
    return (wki_adam_terms){
        .parameter_scale = args->decoupled ? 1 - args->lr * args->weight_decay : 1,
        .grad_decay = args->decoupled ? 0 : args->weight_decay,
        .beta1 = args->beta1,
        .beta2 = args->beta2,
        .eps = args->eps,
        .step_size = args->lr / (1 - pow(args->beta1, (double)step)),
        .root_correction = 1 / sqrt(1 - pow(args->beta2, (double)step)),
    };
}

static void adam_update(const step_pass *pass, const wki_loops *loops, void *const *values, int64_t count,
                        int64_t step) {
    wki_adam_terms terms = step == pass->common_step ? pass->common_terms : adam_terms(pass->adam, step);
    wki_optimizer_loops_for(loops->dtype)
        ->adam(values[PARAMETER], values[GRAD], values[STATE], values[STATE + 1], count, &terms);
}

static wk_status adam(const wki_adam_args *args, const wki_step_job *jobs, size_t count) {
    step_pass pass = {.jobs = jobs, .operands = STATE + 2, .update = adam_update, .adam = args};
    pass.common_step = count > 0 ? *jobs[0].step + 1 : 1;
    pass.common_terms = adam_terms(args, pass.common_step);
    return run_step(&pass, count);
}

static void sgd_update(const step_pass *pass, const wki_loops *loops, void *const *values, int64_t count,
                       int64_t step) {
    wki_optimizer_loops_for(loops->dtype)
        ->sgd(values[PARAMETER], values[GRAD], values[STATE], count, pass->sgd, step == 1);
}

static wk_status sgd(const wki_sgd_args *args, const wki_step_job *jobs, size_t count) {
    int operands = args->momentum != 0 ? STATE + 1 : STATE;
    return run_step(&(step_pass){.jobs = jobs, .operands = operands, .update = sgd_update, .sgd = args}, count);
}

const wki_optimizer_kernels wki_cpu_optimizer = {
    .adam = adam,
    .sgd = sgd,
};
