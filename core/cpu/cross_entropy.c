/* Cross-entropy from logits, and its gradient. Forward saves each row's softmax terms, and then the divisor. */
#include <inttypes.h>
#include <math.h>

#include "core/backend/loss.h"
#include "core/cpu/lines.h"
#include "core/cpu/loss_loops.h"
#include "core/cpu/stream.h"
#include "core/runtime/allocator.h"
#include "core/runtime/error.h"

enum { CLASS_DIM = 1, CYCLES_PER_LOGIT = 3 };

typedef struct {
    const wki_cross_entropy_args *args;
    const wki_loops *loops;
    const wki_loss_loops *smoothing; /* NULL for none */
    int64_t rows, classes;
    wki_softmax_terms *terms; /* a row */
    double *divisor;
    /* One allocation, which starts at `targets`. */
    int64_t *targets;
    double *losses; /* a row; in backward, their gradients */
    void *weights;  /* in the compute type; NULL for all ones, but never with smoothing */
} loss_pass;

static double get_value(const loss_pass *pass, const void *values, int64_t i) {
    return pass->loops->dtype == WK_F32 ? ((const float *)values)[i] : ((const double *)values)[i];
}

static double weight_of(const loss_pass *pass, int64_t class_index) {
    return pass->weights ? get_value(pass, pass->weights, class_index) : 1;
}

static void subtract_from_value(const loss_pass *pass, void *values, int64_t i, double amount) {
    if (pass->loops->dtype == WK_F32) {
        ((float *)values)[i] -= (float)amount;
    } else {
        ((double *)values)[i] -= amount;
    }
}

static wk_status check_targets(const loss_pass *pass) {
    for (int64_t row = 0; row < pass->rows; row++) {
        int64_t target = pass->targets[row];
        if (target != pass->args->ignore_index && (target < 0 || target >= pass->classes)) {
            return wki_fail(WK_ERROR_INDEX,
                            "target %" PRId64 " at position %" PRId64 " is out of range for %" PRId64 " classes",
                            target, row, pass->classes);
        }
    }
    return WK_OK;
}

/* Whatever it returns, the caller frees pass->targets. */
static wk_status begin_pass(loss_pass *pass, const wki_cross_entropy_args *args) {
    int64_t rows = wki_array_numel(&args->target);
    int64_t classes = args->logits.sizes[CLASS_DIM];
    bool has_weights = wki_array_present(&args->weight) || args->label_smoothing != 0;
    *pass = (loss_pass){
        .args = args,
        .loops = wki_loops_for[args->logits.dtype],
        .smoothing = args->label_smoothing != 0 ? wki_loss_loops_for(args->logits.dtype) : NULL,
        .rows = rows,
        .classes = classes,
        .terms = args->saved.data,
        .divisor = (double *)args->saved.data + 2 * rows,
        .targets = wki_alloc_array((size_t)(2 * rows + (has_weights ? classes : 0)), sizeof(wki_wide)),
    };
    if (!pass->targets) {
        return WK_ERROR_MEMORY;
    }
    pass->losses = (double *)(pass->targets + rows);
    wki_array_load(&args->target, WK_I64, pass->targets);
    pass->weights = has_weights ? pass->losses + rows : NULL;
    if (wki_array_present(&args->weight)) {
        wki_array_load(&args->weight, pass->loops->dtype, pass->weights);
    } else if (has_weights) {
        pass->loops->load(pass->weights, &(double){1}, WK_F64, 0, classes);
    }
    return check_targets(pass);
}

static wk_status for_each_row(const loss_pass *pass, const wki_array *out,
                              void (*body)(const void *context, const wki_line *line)) {
    return wki_for_each_line(&(wki_line_pass){
        out, {&pass->args->logits}, pass->loops, pass->loops, CLASS_DIM, CYCLES_PER_LOGIT, body, pass});
}

static void forward_row(const void *context, const wki_line *line) {
    const loss_pass *pass = context;
    int64_t target = pass->targets[line->index];
    if (target == pass->args->ignore_index) {
        pass->terms[line->index] = (wki_softmax_terms){0, 0};
        pass->losses[line->index] = 0;
        return;
    }
    const void *x = line->in[0];
    wki_softmax_terms terms = pass->loops->softmax_terms(x, pass->classes);
    double log_sum = log(terms.sum);
    double share = (1 - pass->args->label_smoothing) * weight_of(pass, target);
    double minus_log_softmax = terms.max - get_value(pass, x, target) + log_sum;
    double loss = share == 0 && minus_log_softmax > 0 ? 0 : share * minus_log_softmax;
    if (pass->smoothing) {
        double sum = pass->smoothing->shortfall(x, pass->weights, pass->classes, terms.max) +
                     pass->smoothing->weight_sum(x, pass->weights, pass->classes) * log_sum;
        loss += sum * pass->args->label_smoothing / pass->smoothing->count(x, pass->classes);
    }
    pass->terms[line->index] = terms;
    pass->losses[line->index] = loss;
}

static void write_loss(const loss_pass *pass) {
    double total = 0;
    double counted = 0;
    for (int64_t row = 0; row < pass->rows; row++) {
        total += pass->losses[row];
        counted += pass->targets[row] == pass->args->ignore_index ? 0 : weight_of(pass, pass->targets[row]);
    }
    *pass->divisor = pass->args->reduction == WK_REDUCTION_MEAN ? counted : 1;
    total /= *pass->divisor;
    wki_array_store(&pass->args->loss, WK_F64, pass->args->reduction == WK_REDUCTION_NONE ? pass->losses : &total);
}

static wk_status cross_entropy(const wki_cross_entropy_args *args) {
    loss_pass pass;
    wk_status status = begin_pass(&pass, args);
    if (status == WK_OK) {
        status = for_each_row(&pass, NULL, forward_row);
    }
    if (status == WK_OK) {
        write_loss(&pass);
    }
    wki_free(pass.targets);
    return status;
}

static void backward_row(const void *context, const wki_line *line) {
    const loss_pass *pass = context;
    int64_t target = pass->targets[line->index];
    if (target == pass->args->ignore_index) {
        pass->loops->load(line->out, &(double){0}, WK_F64, 0, pass->classes);
        return;
    }
    double grad = pass->losses[pass->args->reduction == WK_REDUCTION_NONE ? line->index : 0] / *pass->divisor;
    double target_share = (1 - pass->args->label_smoothing) * weight_of(pass, target);
    const void *x = line->in[0];
    double all_shares = target_share;
    double smooth_share = 0;
    if (pass->smoothing) {
        smooth_share = pass->args->label_smoothing / pass->smoothing->count(x, pass->classes);
        all_shares += smooth_share * pass->smoothing->weight_sum(x, pass->weights, pass->classes);
    }
    pass->loops->scaled_softmax(line->out, x, pass->classes, pass->terms[line->index], grad * all_shares);
    subtract_from_value(pass, line->out, target, grad * target_share);
    if (pass->smoothing) {
        pass->smoothing->subtract_weights(line->out, x, pass->weights, pass->classes, grad * smooth_share);
    }
}

static wk_status cross_entropy_backward(const wki_cross_entropy_args *args) {
    loss_pass pass;
    wk_status status = begin_pass(&pass, args);
    if (status == WK_OK && pass.rows > 0) {
        wki_array_load(&args->loss, WK_F64, pass.losses);
        status = for_each_row(&pass, &args->grad_logits, backward_row);
    }
    wki_free(pass.targets);
    return status;
}

const wki_loss_kernels wki_cpu_loss = {
    .cross_entropy = cross_entropy,
    .cross_entropy_backward = cross_entropy_backward,
};
